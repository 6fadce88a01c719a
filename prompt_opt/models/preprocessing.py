"""Imputation and scaling, learned from training data and kept as plain arrays."""

from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from prompt_opt.common.cluster import ClusterPartitions, client_for
from prompt_opt.common.estimator import all_or_nothing
from prompt_opt.common.frames import as_in_training, check_same_order, column_names
from prompt_opt.common.matrices import compact, dense, is_sparse
from prompt_opt.common.types import Matrix, MatrixLike
from prompt_opt.models.column_stats import ColumnStats
from prompt_opt.models.partitionwise import partitionwise
from prompt_opt.targets import GradesLike


class Standardiser(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Replace NaN by the column's training mean, then with `scale` standardise each column.

    Data that is sparse or mostly zeros is divided by each column's largest magnitude instead, with no
    centring, so that it stays sparse.

    Parameters
    ----------
    scale : bool
        False only fills the missing values.

    Attributes
    ----------
    fill_, centre_, scale_ : ndarray
        For each column: what replaces NaN, what is subtracted, and the divisor.

    Examples
    --------
    >>> Standardiser().fit_transform([[1.0], [3.0]]).tolist()
    [[-1.0], [1.0]]
    """

    def __init__(self, scale: bool = True) -> None:
        self.scale = scale

    def _checked(self, X: MatrixLike, reset: bool) -> Matrix:
        return validate_data(
            self,
            as_in_training(self, X),
            accept_sparse="csr",
            dtype=np.float64,
            ensure_all_finite="allow-nan",
            reset=reset,
            copy=True,
        )

    def _imputed(self, X: Matrix) -> Matrix:
        if self.fill_ is None:  # it stands in for a scaler, which passes NaN on
            return X
        if is_sparse(X):
            X.data = np.where(np.isnan(X.data), self.fill_[X.indices], X.data)
            return X
        return np.where(np.isnan(X), self.fill_, X)

    @all_or_nothing
    def fit(self, X: MatrixLike, y: GradesLike | None = None) -> Self:
        self.__dict__.pop("column_names_", None)
        if client := client_for(X):
            stats = ClusterPartitions.of(X, client).total(ColumnStats.of)
            return self.adopt(stats, column_names(X))
        check_same_order(X, y)
        X = compact(self._checked(X, reset=True))
        with np.errstate(all="ignore"):  # a column may be wholly missing
            self.fill_ = np.nan_to_num(StandardScaler(with_mean=False).fit(X).mean_)
        X = self._imputed(X)
        self.centre_, self.scale_ = np.zeros(X.shape[1]), np.ones(X.shape[1])
        if self.scale and is_sparse(X):
            self.scale_ = MaxAbsScaler().fit(X).scale_
        elif self.scale:
            self.centre_, self.scale_ = self.fill_, StandardScaler().fit(X).scale_
        return self

    def adopt(self, stats: ColumnStats, names: list[str] | None = None) -> Self:
        """Fit to the summed statistics of partitions."""
        self._checked(pd.DataFrame([stats.mean], columns=names), reset=True)
        self.fill_, self.centre_, self.scale_ = stats.mean, np.zeros_like(stats.mean), np.ones_like(stats.mean)
        if self.scale and stats.is_mostly_zeros:
            self.scale_ = np.where(stats.largest < 10 * np.finfo(float).eps, 1, stats.largest)
        elif self.scale:
            self.centre_, self.scale_ = stats.mean, stats.deviation
        return self

    @partitionwise
    def transform(self, X: MatrixLike) -> Matrix:
        check_is_fitted(self)
        X = self._imputed(self._checked(X, reset=False))
        if self.centre_.any() or not is_sparse(X):
            return (dense(X) - self.centre_) / self.scale_
        X.data *= (1 / self.scale_)[X.indices]  # as scikit-learn's scalers do, to the last bit
        return X

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


def as_standardiser(step: BaseEstimator) -> Standardiser:
    """The `Standardiser` that does what a fitted StandardScaler, MaxAbsScaler or SimpleImputer does."""
    from sklearn.impute import SimpleImputer

    if type(step) not in (StandardScaler, MaxAbsScaler, SimpleImputer) or getattr(step, "clip", False):
        raise TypeError(
            f"The step {step!r} cannot be saved. Use Standardiser, StandardScaler, MaxAbsScaler or SimpleImputer."
        )
    twin, d = Standardiser(not isinstance(step, SimpleImputer)), step.n_features_in_
    twin.n_features_in_ = d
    if hasattr(step, "feature_names_in_"):
        twin.feature_names_in_ = step.feature_names_in_
    twin.centre_ = step.mean_ if getattr(step, "with_mean", False) else np.zeros(d)
    twin.scale_ = np.ones(d) if getattr(step, "scale_", None) is None else step.scale_
    twin.fill_ = step.statistics_.astype(np.float64) if isinstance(step, SimpleImputer) else None
    if twin.fill_ is not None and (
        step.add_indicator or step.missing_values == step.missing_values or np.isnan(twin.fill_).any()
    ):
        raise ValueError("A SimpleImputer can be saved only if it fills NaN and neither adds nor drops columns.")
    return twin
