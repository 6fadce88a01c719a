"""A feature that is a label again makes validation perfect, and the model useless on new rows."""

import re

import numpy as np
import pandas as pd
from scipy import sparse

from prompt_opt.common.cells import are_numbers, as_number, by_text, is_numeric, texts
from prompt_opt.common.tables import brief
from prompt_opt.targets.grades import Grades

SAMPLE_ROWS = 2000
FEWEST_ROWS = 5  # with a label and without it, if a likeness is to be more than chance
LEAST_SHARE = 0.95


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.lower()))


def _marks_a_label(values: np.ndarray, relevant: sparse.csr_matrix) -> bool:
    """Whether the column is at its least, or missing, in just those rows that lack some label or that have it."""
    is_marked = values > max(0, np.nan_to_num(values).min())
    if min(is_marked.sum(), (~is_marked).sum()) < FEWEST_ROWS or len(np.unique(values[values <= 0])) > 1:
        return False
    counts = relevant.getnnz(axis=0)
    mismatches = counts + is_marked.sum() - 2 * relevant[is_marked].getnnz(axis=0)
    mismatches = np.minimum(mismatches, len(values) - mismatches)
    return bool((mismatches <= (1 - LEAST_SHARE) / 2 * np.minimum(counts, len(values) - counts)).any())


def _copies_labels(cells: pd.Series, relevant: sparse.csr_matrix, names: list[str]) -> bool:
    if is_numeric(cells):
        return _marks_a_label(cells.to_numpy(np.float64, na_value=np.nan), relevant)
    written = texts(cells)
    if are_numbers(set(written) - {""}):
        return _marks_a_label(by_text(cells, as_number), relevant)
    rows = np.flatnonzero(written != "")[:100]
    is_made_of_tags = []
    for i in rows:
        words = _words(written[i])
        tags = (_words(names[k]) for k in relevant.indices[relevant.indptr[i] : relevant.indptr[i + 1]])
        is_made_of_tags.append(bool(words) and words == set().union(*(tag for tag in tags if tag <= words)))
    return len(rows) >= 2 * FEWEST_ROWS and bool(np.mean(is_made_of_tags) >= LEAST_SHARE)


def check_no_copies(table: pd.DataFrame, grades: Grades) -> None:
    """Refuse columns that mark one label's rows, or whose cells are made of their rows' tags."""
    rows = np.arange(0, len(table), -(-len(table) // SAMPLE_ROWS) or 1)
    cells = grades[rows].as_csr()
    is_known = ~np.isnan(np.asarray(cells.sum(axis=1)).ravel())
    relevant = sparse.csr_matrix(cells[is_known] > 0)
    if relevant.shape[0] < 4 * FEWEST_ROWS:
        return
    names = grades.label_names or [""] * grades.shape[1]
    is_dense = [not isinstance(kind, pd.SparseDtype) for kind in table.dtypes]
    sample = table.loc[:, is_dense].iloc[rows[is_known]]
    if copies := [str(name) for name, column in sample.items() if _copies_labels(column, relevant, names)]:
        raise ValueError(
            f"these columns repeat the labels: {brief(copies)}. Leave them out with --drop (drop=), or name them with "
            "--nominal or --text if new rows will have them too"
        )
