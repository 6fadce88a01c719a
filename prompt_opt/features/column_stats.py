"""What scaling needs to know of each column, in a form that partitions can add up."""

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_array
from sklearn.utils.sparsefuncs import min_max_axis

from prompt_opt.common.matrices import SPARSE_DENSITY, canonical, is_sparse
from prompt_opt.common.types import MatrixLike


@dataclass(frozen=True, eq=False)
class ColumnStats:
    """`known`, `mean`, `squares` about the mean, `least` and `most` leave NaN out. Rows count by weight."""

    n_rows: float
    nonzeros: float  # 0 for a sparse matrix
    known: np.ndarray
    mean: np.ndarray
    squares: np.ndarray
    least: np.ndarray  # NaN where no value is known
    most: np.ndarray

    @classmethod
    def of(cls, X: MatrixLike, weights: np.ndarray | None = None) -> "ColumnStats":
        X = check_array(X, "csr", dtype=np.float64, ensure_all_finite="allow-nan", ensure_min_samples=0, input_name="X")
        X = canonical(X)
        weights = np.ones(X.shape[0]) if weights is None else weights
        if not weights.any():
            return cls(0, 0, *np.zeros((3, X.shape[1])), *np.full((2, X.shape[1]), np.nan))
        if not weights.all():
            X = X[weights > 0]
            weights = weights[weights > 0]
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):  # a column may be wholly missing
            moments = StandardScaler(with_mean=False).fit(X, sample_weight=weights)
            ends = min_max_axis(X, 0, ignore_nan=True) if is_sparse(X) else (np.nanmin(X, 0), np.nanmax(X, 0))
        known = moments.n_samples_seen_ * np.ones(X.shape[1])
        nonzeros = 0 if is_sparse(X) else weights @ np.count_nonzero(X, axis=1)
        return cls(weights.sum(), nonzeros, known, *map(np.nan_to_num, (moments.mean_, known * moments.var_)), *ends)

    def __add__(self, other: "ColumnStats") -> "ColumnStats":
        """Chan's update, which loses nothing to a large mean."""
        known = self.known + other.known
        gap = other.mean - self.mean
        share = other.known / np.where(known > 0, known, 1)
        return ColumnStats(
            self.n_rows + other.n_rows,
            self.nonzeros + other.nonzeros,
            known,
            self.mean + share * gap,
            self.squares + other.squares + self.known * share * gap**2,
            np.fmin(self.least, other.least),
            np.fmax(self.most, other.most),
        )

    @property
    def largest(self) -> np.ndarray:
        """The largest magnitude."""
        return np.nan_to_num(np.maximum(-self.least, self.most))

    def limits(self, margin: float) -> np.ndarray:
        """The least and the most, each moved outward by this share of their distance."""
        reach = margin * (self.most - self.least)
        return np.nan_to_num([self.least - reach, self.most + reach])

    @property
    def is_mostly_zeros(self) -> bool:
        return self.nonzeros < SPARSE_DENSITY * self.n_rows * len(self.mean)

    @property
    def variance(self) -> np.ndarray:
        """With missing values at the mean."""
        return self.squares / self.n_rows

    @property
    def varies(self) -> np.ndarray:
        """False for a column that is constant but for rounding."""
        return np.sqrt(self.variance) > 1000 * np.finfo(float).eps * np.abs(self.mean)

    @property
    def deviation(self) -> np.ndarray:
        """With missing values at the mean, and 1 for a constant column."""
        return np.where(self.varies, np.sqrt(self.variance), 1)
