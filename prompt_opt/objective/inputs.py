"""Checking the data from which a problem is made."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from prompt_opt.common.frames import rows_like, weights_like
from prompt_opt.common.types import Matrix, MatrixLike
from prompt_opt.objective.grade_pairs import pairs_from_grades
from prompt_opt.objective.pairs import Pairs
from prompt_opt.targets import Grades, GradesLike, as_sample_weight, as_term_weights
from prompt_opt.targets.offsets import as_offset


def checked_features(X: MatrixLike, name: str = "X", least: int = 1, dtype: object = np.float64) -> Matrix:
    # Arrays that are already right skip scikit-learn's checks, which cost as much as a small solve's step.
    if type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2 and X.size and np.isfinite(X.sum()):
        return X
    return check_array(X, accept_sparse="csr", dtype=dtype, input_name=name, ensure_min_features=least)


def graded_pairs(
    X: MatrixLike,
    Y: GradesLike,
    mask: ArrayLike | None,
    term_weights: ArrayLike,
    weights: ArrayLike | None,
    surrogate: str,
    offset: ArrayLike | None,
) -> Pairs:
    grades = Grades.of(Y, mask, X=X)
    row_weights = as_sample_weight(weights_like(weights, X, Y), len(grades))
    offset = rows_like(offset, X, "X and offset")
    pairs = pairs_from_grades(grades, as_term_weights(term_weights), row_weights, surrogate)
    return pairs.with_offset(as_offset(offset, grades.shape, grades.label_names))
