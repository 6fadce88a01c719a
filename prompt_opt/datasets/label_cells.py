"""A file's labels as a CSR matrix, in which NaN is unknown."""

from typing import Any

import numpy as np
from scipy import sparse

from prompt_opt.common.matrices import is_sparse
from prompt_opt.datasets.files import check_shape
from prompt_opt.targets import Grades, as_masked
from prompt_opt.targets.grades import SparseGrades


def as_labels(cells: sparse.csr_matrix, keep_sparse: bool) -> Any:
    """The Y of a `Dataset`. A bare matrix cannot mark unknown labels, so it comes as a masked array or as `Grades`."""
    if not keep_sparse:
        check_shape(*cells.shape, advice="Give sparse_labels=True")
        return as_masked(cells.toarray())
    return SparseGrades(cells) if np.isnan(cells.data).any() else cells


def grades_of(Y: Any, names: list[str] | None = None) -> Grades:
    """Undo `as_labels`."""
    if isinstance(Y, SparseGrades) or is_sparse(Y):
        return SparseGrades(getattr(Y, "cells", Y), names)
    return Grades(np.ma.filled(np.ma.asarray(Y, dtype=np.float64), np.nan), names)


def cells_of(grades: Grades) -> sparse.csr_matrix:
    start, label, grade = grades.listed()
    return sparse.csr_matrix((grade, label, start), grades.shape)


def with_unknown_rows(cells: sparse.csr_matrix, unknown: np.ndarray) -> sparse.csr_matrix:
    check_shape(unknown.sum(), cells.shape[1], advice="Drop the rows whose labels are unknown")
    return cells + sparse.csr_matrix(unknown[:, None]) @ sparse.csr_matrix(np.full((1, cells.shape[1]), np.nan))


def with_more_labels(grades: Grades, names: list[str]) -> Grades:
    """Listed labels under all these names. A row lacks the new ones, unless nothing is known of it."""
    start, label, grade = grades.listed()
    n, q = grades.shape
    place = {name: k for k, name in enumerate(names)}
    places = np.array([place[name] for name in grades.label_names or ()], dtype=np.int64)
    cells = sparse.csr_matrix((grade, places[label], start), (n, len(names))).sorted_indices()
    unknown = np.bincount(np.repeat(np.arange(n), np.diff(start)), np.isnan(grade), n) == (q or -1)
    return SparseGrades(with_unknown_rows(cells, unknown), names)
