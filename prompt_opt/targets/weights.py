"""The weights of Eq. 1's terms, and the weights and groups of the instances."""

from typing import Any

import numpy as np
import pandas as pd

from prompt_opt.common.types import ArrayLike


def as_term_weights(term_weights: ArrayLike | None) -> np.ndarray:
    """Return the four weights of Eq. 1's terms. None stands for the paper's, which are all 1."""
    if term_weights is None:
        return np.ones(4)
    try:
        weights = np.asarray(term_weights, dtype=np.float64)
    except (TypeError, ValueError):
        weights = np.empty(0)
    if weights.shape != (4,) or not np.isfinite(weights).all() or (weights < 0).any() or not weights.any():
        raise ValueError(f"term_weights must be four finite numbers, 0 or more, not all 0; got {term_weights!r}.")
    return weights


def as_sample_weight(sample_weight: ArrayLike | None, n_rows: int) -> np.ndarray:
    """Return one weight per instance."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight must have shape ({n_rows},), got {weights.shape}.")
    if not np.isfinite(weights).all() or (weights < 0).any():
        raise ValueError("sample_weight must be finite and not negative.")
    if not weights.any():
        raise ValueError("sample_weight is zero for every row.")
    return weights


def some_weights(weights: Any, n: int) -> np.ndarray:
    """`as_sample_weight` for some of the rows, whose weights may all be 0."""
    if weights is None:
        return np.ones(n)
    weights = np.asarray(weights, dtype=np.float64)
    if weights.shape == (n,) and not weights.any():
        return weights
    return as_sample_weight(weights, n)


def as_counts(weights: np.ndarray) -> np.ndarray:
    """The weights, scaled so that their sum is the number of rows that they stand for.

    A row stands for as many rows as its weight, and for at least one. So whole numbers stay as they are, and act
    as repeated rows, while weights that sum to 1 do not pass for a single observation.
    """
    return weights * (np.maximum(weights[weights > 0], 1).sum() / weights.sum())


def as_groups(groups: ArrayLike | None) -> Any:
    """Number the groups. They may mix numbers and text, and a missing value is a group of its own."""
    if groups is None:
        return None
    values = np.asarray(groups, dtype=None if hasattr(groups, "dtype") else object)
    if values.ndim != 1:
        raise ValueError(f"groups must have one value for each row, got shape {values.shape}.")
    return pd.factorize(values, sort=True, use_na_sentinel=False)[0]
