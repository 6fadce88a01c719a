"""From a DataFrame to scaled features."""

import warnings
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from prompt_opt.common.checks import check_choice
from prompt_opt.common.estimator import atomic_fit
from prompt_opt.common.frames import as_in_training, check_same_order, column_names
from prompt_opt.common.matrices import dense, is_sparse
from prompt_opt.common.partitions import Partitions
from prompt_opt.common.types import Matrix, MatrixLike
from prompt_opt.features.cells import DATE_ORDERS, CellError
from prompt_opt.features.codings import Coding, Columns, Words, coded, coded_names, describe_columns, joined
from prompt_opt.features.column_stats import ColumnStats
from prompt_opt.features.roles import find_coding, named_category
from prompt_opt.features.scaling import Standardiser
from prompt_opt.targets import GradesLike

Names = str | Sequence[str]


def listed(names: Names | None) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in ([] if names is None else names)]


def as_table(X: MatrixLike) -> pd.DataFrame:
    """A DataFrame whose columns have different names, as text. Columns without names are x1, x2 and so on."""
    table = pd.DataFrame(X).infer_objects()
    table = table.set_axis(column_names(table) or [f"x{j + 1}" for j in range(table.shape[1])], axis=1)
    if table.columns.has_duplicates:
        raise ValueError(f"More than one column is named {table.columns[table.columns.duplicated()][0]!r}.")
    return table


class TableEncoder(TransformerMixin, BaseEstimator):
    """Code each column by its role, fill missing values and scale. New tables are matched by column name.

    A numeric matrix is taken as already coded, as `read_dataset` gives it.

    Parameters
    ----------
    text, nominal, drop : str or sequence of str
        Columns of free text, categories, and columns to leave out. The others' roles are found by their look.
    ids : str or sequence of str, optional
        The identifiers, which are no features. By default they are found too.
    date_order : str, optional
        "dmy" or "mdy", for dates such as 01/02/2024.
    scale : bool
        False only fills the missing values.

    Attributes
    ----------
    columns_ : dict
        The coding of each column that is used. `describe()` prints their roles and widths.
    identifiers_ : list of str

    Examples
    --------
    >>> table = pd.DataFrame({"id": [7, 8, 9], "colour": ["red", "blue", "red"]})
    >>> TableEncoder().fit(table).get_feature_names_out().tolist()
    ['colour=red']
    """

    def __init__(
        self,
        *,
        text: Names = (),
        nominal: Names = (),
        drop: Names = (),
        ids: Names | None = None,
        date_order: str | None = None,
        scale: bool = True,
    ) -> None:
        self.text = text
        self.nominal = nominal
        self.drop = drop
        self.ids = ids
        self.date_order = date_order
        self.scale = scale

    def _find_columns(self, table: pd.DataFrame) -> tuple[dict[str, Coding], list[str]]:
        roles = {role: listed(getattr(self, role)) for role in ("text", "nominal", "drop", "ids")}
        for role, names in roles.items():
            if absent := [name for name in names if name not in table.columns]:
                raise ValueError(f"No column is named {absent[0]!r}, which was given as {role}.")
        order = self.date_order and check_choice("date_order", self.date_order, DATE_ORDERS)
        columns = {}
        identifiers = roles["ids"]
        for name, cells in table.drop(columns=roles["drop"] + roles["ids"]).items():
            chosen = Words.of if name in roles["text"] else named_category if name in roles["nominal"] else None
            if isinstance(coding := chosen(cells) if chosen else find_coding(cells, order, self.ids is None), str):
                identifiers.append(name)
            else:
                columns[name] = coding
        return columns, identifiers

    def _coded(self, X: MatrixLike) -> Matrix:
        if all(coding is None for coding in self.columns_.values()) and not set(column_names(X) or ()) & set(
            self.columns_
        ):
            X = as_in_training(self, X)
        if is_sparse(X) or (column_names(X) is None and np.asarray(X).dtype.kind in "biuf"):
            return X if is_sparse(X) else np.asarray(X)
        table = as_table(X)
        remarks = list[CellError]()
        if absent := [name for name in self.columns_ if name not in table.columns]:
            if set(self.column_names_) <= set(table.columns):
                return table[self.column_names_].to_numpy(np.float64)
            raise ValueError(f"X lacks {len(absent)} of the columns that are needed, such as {absent[0]!r}.")
        features = joined([coded(table[name], coding, remarks) for name, coding in self.columns_.items()])
        for remark in remarks:
            warnings.warn(str(remark), stacklevel=3)
        return features

    @property
    def column_names_(self) -> list[str]:
        return [each for name, coding in self.columns_.items() for each in coded_names(name, coding)]

    def _where(self, test: Callable[[Coding], bool]) -> np.ndarray:
        """For each feature, whether its column's coding passes the test."""
        return np.array([test(coding) for name, coding in self.columns_.items() for _ in coded_names(name, coding)])

    def _scaled_places(self) -> np.ndarray | None:
        """Beside words or pooled values, which are on one scale already, the places of the other features."""
        thin = self._where(lambda coding: getattr(coding, "thin", False))
        return np.flatnonzero(~thin) if thin.any() else None

    def _beside_words(self, stats: ColumnStats, places: np.ndarray) -> Standardiser:
        """Categories stay 0/1. The numbers are standardised, and together made as long as one text."""
        scaler = Standardiser(False).adopt(stats)
        if self.scale:
            numeric = self._where(lambda coding: not isinstance(coding, list))[places]
            spread = stats.deviation * np.sqrt(numeric.sum())
            scaler.centre_ = np.where(numeric, scaler.fill_, 0)
            scaler.scale_ = np.where(numeric, spread, 1)
        return scaler

    def fit_parts(self, parts: Partitions[Matrix], columns: Columns, identifiers: Sequence[str] = ()) -> Self:
        """Adopt the codings that made these partitions of X, and learn the scaling."""
        self.columns_ = dict(columns)
        self.identifiers_ = list(identifiers)
        self.n_features_in_ = len(columns)
        if not self.column_names_:
            raise ValueError("No column is left for features. Name text or categories with text= or nominal=.")
        places = self._scaled_places()
        self.scaler_: Standardiser | None = None
        if places is None:
            self.scaler_ = Standardiser(self.scale).adopt(parts.total(ColumnStats.of))
        elif len(places):
            self.scaler_ = self._beside_words(parts.total(lambda X: ColumnStats.of(dense(X[:, places]))), places)
        return self

    def fit_coded(self, X: Matrix, columns: Columns, identifiers: Sequence[str] = ()) -> Matrix:
        """`fit_parts` for one matrix. It returns the scaled features."""
        return self.fit_parts(Partitions([X]), columns, identifiers)._scaled(X)

    def _scaled(self, X: Matrix) -> Matrix:
        if (places := self._scaled_places()) is None and self.scaler_:
            return self.scaler_.scaled(X)
        X = sparse.csr_matrix(X)
        width = len(self.column_names_)
        if X.shape[1] != width:
            raise ValueError(f"X has {X.shape[1]} features, but the model's table is coded as {width}.")
        if places is None or self.scaler_ is None:
            return X
        others = np.setdiff1d(np.arange(width), places)
        both = joined([self.scaler_.scaled(dense(X[:, places])), X[:, others]])
        return sparse.csr_matrix(both)[:, np.argsort(np.r_[places, others])].sorted_indices()

    @atomic_fit
    def fit_transform(self, X: MatrixLike, y: GradesLike | None = None) -> Matrix:
        check_same_order(X, y)
        if is_sparse(X):
            return self.fit_coded(X, dict.fromkeys(f"x{j + 1}" for j in range(X.shape[1])))
        table = as_table(X)
        if table.empty:
            raise ValueError(f"The table is empty: its shape is {table.shape}.")
        columns, identifiers = self._find_columns(table)
        parts = [coded(table[name], coding, []) for name, coding in columns.items()]
        return self.fit_coded(joined(parts or [np.empty((len(table), 0))]), columns, identifiers)

    def fit(self, X: MatrixLike, y: GradesLike | None = None) -> Self:
        self.fit_transform(X, y)
        return self

    def transform(self, X: MatrixLike) -> Matrix:
        check_is_fitted(self)
        return self._scaled(self._coded(X))

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array(self.column_names_, dtype=object)

    def describe(self) -> str:
        """Each column's role and width."""
        check_is_fitted(self)
        return "\n".join([*describe_columns(self.columns_), *(f"{name}: identifier" for name in self.identifiers_)])
