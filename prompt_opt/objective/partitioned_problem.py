"""A problem whose instances lie elsewhere."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from prompt_opt.common.matrices import SPARSE_DENSITY, is_sparse
from prompt_opt.common.partitions import Partitions
from prompt_opt.common.workers import Workers
from prompt_opt.objective.grade_pairs import pairs_from_grades
from prompt_opt.objective.losses import as_loss
from prompt_opt.objective.penalties import as_penalty
from prompt_opt.objective.problem import Problem
from prompt_opt.objective.row_blocks import RowBlock
from prompt_opt.objective.shared_design import InPlaceDesign, SharedDesign
from prompt_opt.targets.instances import Instances, outline
from prompt_opt.targets.weights import as_term_weights


def _row_block(options: dict[str, Any], rows: Instances) -> RowBlock:
    pairs = pairs_from_grades(rows.grades, as_term_weights(options["term_weights"]), rows.weights, options["surrogate"])
    design = InPlaceDesign([rows.X], pairs.n_outputs, bool(options["fit_intercept"]))
    return RowBlock(design, pairs, as_loss(options["loss"]))


def _sizes(block: RowBlock) -> np.ndarray:
    X = block.design.given
    nonzeros = X.nnz if is_sparse(X) else np.count_nonzero(X)
    return np.array([X.shape[0], len(block.pairs), block.pairs.total_cost, nonzeros])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PartitionedProblem(Problem):
    """`design` and `pairs` have no instances, and give only the shape of the weights."""

    parts: Partitions[RowBlock]
    sizes: tuple[float, ...]  # instances, rows of A, their cost, and the non-zeros of X
    is_local: ClassVar[bool] = False

    @classmethod
    def of(cls, data: Partitions[Instances], **options: Any) -> "PartitionedProblem":
        """The options are those of `Problem.from_data`."""
        empty = _row_block(options, outline(data)[:0])
        design = SharedDesign(empty.design.given, empty.pairs.n_outputs, empty.design.fit_intercept)
        blocks = data.map(partial(_row_block, options))
        penalty = as_penalty(options["penalty"])
        sizes = tuple(blocks.total(_sizes).tolist())
        return cls(design, empty.pairs, 1.0, empty.loss, penalty, options["penalty_ratio"], parts=blocks, sizes=sizes)

    @property
    def n_instances(self) -> int:
        return int(self.sizes[0])

    @property
    def n_constraints(self) -> int:
        return int(self.sizes[1])

    @property
    def total_cost(self) -> float:
        return self.sizes[2]

    @property
    def is_sparse(self) -> bool:
        """Whether X is mostly zeros."""
        return self.sizes[3] < SPARSE_DENSITY * self.n_instances * self.design.widths[0]

    @property
    def is_large(self) -> bool:
        return True

    def thread_blocks(self, workers: Workers | None = None) -> Partitions[RowBlock]:
        return self.parts
