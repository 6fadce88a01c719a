"""The matrix A itself, which only cvxpy and its like need."""

import numpy as np
from scipy import sparse

from prompt_opt.common.matrices import row_nonzeros
from prompt_opt.objective.design import Design
from prompt_opt.objective.pairs import Pairs, Rows

LARGEST_MATRIX = 500_000_000  # non-zeros. Assembly peaks near 30 bytes for each


def count_nonzeros(design: Design, pairs: Pairs) -> int:
    """The non-zeros of A. A row has those of its higher output's features, and those of its lower one's."""
    per_instance = np.diff(pairs.row_start[pairs.run_start])
    if design.all_common:
        return int(2 * per_instance @ row_nonzeros(design.common))
    per_output = np.column_stack([row_nonzeros(block) for block in design.distinct_blocks()])
    per_slot = np.take_along_axis(per_output, pairs.label_at, axis=1)
    before = np.pad(per_slot.cumsum(axis=1), ((0, 0), (1, 0)))
    i = np.repeat(np.arange(design.n_instances), np.diff(pairs.run_start))
    higher, first, end = pairs.slots.T
    return int((per_slot[i, higher] * (end - first) + before[i, end] - before[i, first]).sum())


def difference_matrix(rows: Rows, n_instances: int, n_outputs: int) -> sparse.csr_matrix:
    """Each row is +1 at its higher output and −1 at its lower one. The outputs are in column-major order."""
    columns = np.column_stack([rows.higher, rows.lower]) * n_instances + rows.instance[:, None]
    return sparse.csr_matrix(
        (np.tile([1.0, -1.0], len(columns)), columns.ravel(), 2 * np.arange(len(columns) + 1)),
        shape=(len(columns), n_instances * n_outputs),
    )
