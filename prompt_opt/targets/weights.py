"""The weights of Eq. 1's terms and of the instances."""

import numpy as np
from numpy.typing import ArrayLike


def as_term_weights(term_weights: ArrayLike) -> np.ndarray:
    """Return the four weights of Eq. 1's terms."""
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
