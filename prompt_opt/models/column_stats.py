"""What scaling needs to know of each column, in a form that partitions can add up."""

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.utils import check_array

from prompt_opt.common.matrices import SPARSE_DENSITY, is_sparse
from prompt_opt.common.types import MatrixLike


@dataclass(frozen=True, eq=False)
class ColumnStats:
    """`known`, `mean`, `squares` about the mean and the `largest` magnitude leave NaN out."""

    n_rows: int
    nonzeros: int  # 0 for a sparse matrix
    known: np.ndarray
    mean: np.ndarray
    squares: np.ndarray
    largest: np.ndarray

    @classmethod
    def of(cls, X: MatrixLike) -> "ColumnStats":
        X = check_array(X, "csr", dtype=np.float64, ensure_all_finite="allow-nan", ensure_min_samples=0, input_name="X")
        if not X.shape[0]:
            return cls(0, 0, *np.zeros((4, X.shape[1])))
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):  # a column may be wholly missing
            moments, largest = StandardScaler(with_mean=False).fit(X), MaxAbsScaler().fit(X).max_abs_
        known = moments.n_samples_seen_ * np.ones(X.shape[1])
        found = map(np.nan_to_num, (moments.mean_, known * moments.var_, largest))
        return cls(X.shape[0], 0 if is_sparse(X) else int(np.count_nonzero(X)), known, *found)

    def __add__(self, other: "ColumnStats") -> "ColumnStats":
        """Chan's update, which loses nothing to a large mean."""
        known, gap = self.known + other.known, other.mean - self.mean
        share = other.known / np.maximum(known, 1)
        return ColumnStats(
            self.n_rows + other.n_rows,
            self.nonzeros + other.nonzeros,
            known,
            self.mean + share * gap,
            self.squares + other.squares + self.known * share * gap**2,
            np.maximum(self.largest, other.largest),
        )

    @property
    def is_mostly_zeros(self) -> bool:
        return self.nonzeros < SPARSE_DENSITY * self.n_rows * len(self.mean)

    @property
    def deviation(self) -> np.ndarray:
        """With missing values at the mean; 1 for a column that is constant but for rounding."""
        deviation = np.sqrt(self.squares / self.n_rows)
        return np.where(deviation > self.n_rows * np.abs(self.mean) * np.finfo(float).eps, deviation, 1)
