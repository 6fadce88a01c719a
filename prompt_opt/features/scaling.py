"""Imputation and scaling, learned from training data and kept as plain arrays."""

import copy
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from prompt_opt.cluster.data import paired
from prompt_opt.cluster.partitions import client_for
from prompt_opt.cluster.prediction import partitionwise
from prompt_opt.common.estimator import atomic_fit
from prompt_opt.common.frames import as_in_training, check_same_order, column_names, weights_like
from prompt_opt.common.matrices import dense, is_sparse, row_count
from prompt_opt.common.types import ArrayLike, Matrix, MatrixLike
from prompt_opt.features.column_stats import ColumnStats
from prompt_opt.targets import GradesLike
from prompt_opt.targets.weights import as_sample_weight, some_weights


def _partition_stats(X: MatrixLike, weights: ArrayLike | None) -> ColumnStats:
    return ColumnStats.of(X, some_weights(weights, row_count(X)))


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

    limits_: np.ndarray | None = None  # each column's least and largest value, where a `TableEncoder` has set them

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

    @atomic_fit
    def fit(self, X: MatrixLike, y: GradesLike | None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn each column's mean and scale. A row counts as often as its weight says."""
        self.__dict__.pop("column_names_", None)
        check_same_order(X, y)
        if client := client_for(X):
            features, (weights,) = paired(client, X, sample_weight=sample_weight)
            return self.adopt(features.map(_partition_stats, weights).total(copy.copy), column_names(X))
        sample_weight = weights_like(sample_weight, X, y)
        X = self._checked(X, reset=True)
        return self._learn(ColumnStats.of(X, as_sample_weight(sample_weight, X.shape[0])))

    def adopt(self, stats: ColumnStats, names: list[str] | None = None) -> Self:
        """Fit to the summed statistics of partitions."""
        self._checked(stats.mean[None] if names is None else pd.DataFrame([stats.mean], columns=names), reset=True)
        return self._learn(stats)

    def _learn(self, stats: ColumnStats) -> Self:
        self.fill_ = stats.mean
        self.centre_ = np.zeros_like(stats.mean)
        self.scale_ = np.ones_like(stats.mean)
        if self.scale and stats.is_mostly_zeros:
            self.scale_ = np.where(stats.largest < 10 * np.finfo(float).eps, 1, stats.largest)
        elif self.scale:
            self.centre_ = stats.mean
            self.scale_ = stats.deviation
        return self

    @partitionwise
    def transform(self, X: MatrixLike) -> Matrix:
        return self.scaled(X)

    def scaled(self, X: MatrixLike) -> Matrix:
        """`transform` that gives a matrix, whatever output scikit-learn is set to give."""
        check_is_fitted(self)
        X = self._imputed(self._checked(X, reset=False))
        if self.limits_ is not None:
            X = np.clip(dense(X), *self.limits_)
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
    twin = Standardiser(not isinstance(step, SimpleImputer))
    d = step.n_features_in_
    twin.n_features_in_ = d
    if hasattr(step, "feature_names_in_"):
        twin.feature_names_in_ = step.feature_names_in_
    if output := getattr(step, "_sklearn_output_config", {}).get("transform"):
        twin.set_output(transform=output)
    twin.centre_ = step.mean_ if getattr(step, "with_mean", False) else np.zeros(d)
    twin.scale_ = np.ones(d) if getattr(step, "scale_", None) is None else step.scale_
    twin.fill_ = cast(Any, step.statistics_.astype(np.float64) if isinstance(step, SimpleImputer) else None)
    if twin.fill_ is not None and (
        step.add_indicator or step.missing_values == step.missing_values or np.isnan(twin.fill_).any()
    ):
        raise ValueError("A SimpleImputer can be saved only if it fills NaN and neither adds nor drops columns.")
    return twin
