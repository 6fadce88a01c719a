"""Checking the data from which a problem is made."""

import numpy as np
from sklearn.utils import check_array

from prompt_opt.common.types import ArrayLike, Matrix, MatrixLike
from prompt_opt.objective.grade_pairs import pairs_from_labels
from prompt_opt.objective.pairs import Pairs
from prompt_opt.targets import GradesLike, as_sample_weight, as_term_weights
from prompt_opt.targets.instances import Instances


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
    ties: bool = False,
) -> Pairs:
    rows = Instances.of(X, Y, weights, mask, offset=offset)
    row_weights = as_sample_weight(rows.weights, len(rows))
    pairs = pairs_from_labels(rows.grades, as_term_weights(term_weights), row_weights, surrogate, ties)
    return pairs.with_offset(rows.offset)
