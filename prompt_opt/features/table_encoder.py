"""From a DataFrame to scaled features."""

import operator
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from itertools import islice
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from prompt_opt.common.cells import CellError, merging_notes, texts
from prompt_opt.common.checks import check_choice
from prompt_opt.common.estimator import atomic_fit
from prompt_opt.common.frames import as_in_training, check_same_order, weights_like
from prompt_opt.common.matrices import dense, is_sparse, side_by_side
from prompt_opt.common.partitions import Partitions
from prompt_opt.common.tables import ColumnSpec, column_list, table_or_matrix, unnested
from prompt_opt.common.types import ArrayLike, Matrix, MatrixLike
from prompt_opt.features.calendar import Calendar
from prompt_opt.features.column_stats import ColumnStats
from prompt_opt.features.columns import (
    NumberedColumns,
    coded,
    describe_columns,
    feature_count,
    feature_names,
    lookalikes,
    other_slots,
)
from prompt_opt.features.dates import DATE_ORDERS, counts_time, find_date_order
from prompt_opt.features.new_rows import as_rows
from prompt_opt.features.pretrained import EmbeddedText, Picture, encoded_slot
from prompt_opt.features.roles import find_slot, holds_image_paths, is_named_as_identifier
from prompt_opt.features.scaling import Standardiser
from prompt_opt.features.slots import MAX_WORDS, Category, Columns, Joined, NewValueWarning, RichText, Slot, Words
from prompt_opt.features.words import word_count
from prompt_opt.targets import GradesLike
from prompt_opt.targets.weights import as_counts, as_sample_weight

Names: TypeAlias = ColumnSpec
WeightedTable: TypeAlias = tuple[Any, np.ndarray]  # a table or a matrix, and its rows' weights
LONGEST_SHORT_TEXT = 100  # words, on average. Longer texts gain nothing from character n-grams
EXTRAPOLATION = 0.25  # how far a number may go past either end of its training range, as a share of that range
SAMPLE_ROWS = 20_000  # of several partitions together, from which the roles are found


def _sampled_rows(most: int | None, part: WeightedTable) -> np.ndarray:
    rows = np.flatnonzero(part[1])
    return rows if most is None else rows[:: max(1, -(-len(rows) // most))]


def _sample(most: int | None, part: WeightedTable) -> pd.DataFrame:
    rows = _sampled_rows(most, part)
    return part[0] if len(rows) == len(part[0]) else part[0].iloc[rows]


def _counts(slots: Columns, part: WeightedTable) -> dict[str, Counter]:
    table, weights = part
    return {name: slot.count(slot.cells_in(table, name), weights) for name, slot in slots.items()}


class TableEncoder(TransformerMixin, BaseEstimator):
    """Code each column by its role, fill missing values and scale. New tables are matched by column name.

    A numeric matrix is taken as already coded, as `read_dataset` gives it.

    Parameters
    ----------
    text, nominal, drop : str or sequence of str
        Columns of free text, categories, and columns to leave out. The others' roles are found by their look.
    ids : str or sequence of str, optional
        The identifiers, which are no features. By default they are found too.
    dates : str or sequence of str, optional
        Dates that are written as numbers, as Excel's days or Unix times are. By default they are found by their names.
    date_order : str, optional
        "dmy" or "mdy", for dates such as 01/02/2024.
    scale : bool
        False only fills the missing values. True also holds a number within a quarter of its training range past
        either end.
    encoder : str, optional
        A pretrained model's name on the Hugging Face hub, its folder, or "auto". Text then gets its embedding beside
        its words, and a column of paths to images gets theirs. It needs the `encoders` extra.
    ngrams : bool or int
        Give short texts character n-grams beside their words: up to 50,000, or up to this many.
    shared_vocabulary : bool
        Read all the columns of text as one.

    Attributes
    ----------
    columns_ : dict
        The slot of each column that is used. `describe()` prints their roles and widths.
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
        dates: Names | None = None,
        date_order: str | None = None,
        scale: bool = True,
        encoder: str | None = None,
        ngrams: bool | int = False,
        shared_vocabulary: bool = False,
    ) -> None:
        self.text = text
        self.nominal = nominal
        self.drop = drop
        self.ids = ids
        self.dates = dates
        self.date_order = date_order
        self.scale = scale
        self.encoder = encoder
        self.ngrams = ngrams
        self.shared_vocabulary = shared_vocabulary

    def _find_slots(self, table: pd.DataFrame) -> tuple[dict[str, Slot], list[str]]:
        """Each feature column's slot, not yet fitted, and the identifiers."""
        names = list(table.columns)
        text, nominal, dropped, identifiers, dates = (
            set(column_list(getattr(self, role), names, role)) for role in ("text", "nominal", "drop", "ids", "dates")
        )
        order = self.date_order and check_choice("date_order", self.date_order, DATE_ORDERS)
        slots = {}
        for name, cells in table.items():
            slot: Slot | None
            if name in dropped or name in identifiers:
                continue
            if name in text:
                slot = Words()
            elif name in nominal:  # here `NA` is a value
                slot = Category(missing=("", "?"))
            elif name in dates or (self.dates is None and counts_time(cells)):
                slot = Calendar(order or find_date_order(cells))
            else:
                slot = find_slot(
                    cells if infer_dtype(cells) == "string" else cells.infer_objects(), order, self.ids is None
                )
            if self.encoder and name not in nominal:
                slot = encoded_slot(slot, cells, str(self.encoder))
            if slot is None:
                identifiers.add(name)
            else:
                slots[name] = slot
        self.unread_images_ = [
            name for name in names if name in identifiers and not self.encoder and holds_image_paths(table[name])
        ]
        if self.encoder and not any(isinstance(slot, EmbeddedText | Picture) for slot in slots.values()):
            raise ValueError(
                f"no column has text or images for the encoder {self.encoder!r}. Name the text with --text"
            )
        return slots | self._richer_text(table, slots), [name for name in names if name in identifiers]

    def _richer_text(self, table: pd.DataFrame, slots: Columns) -> dict[str, Slot]:
        """The slots that `ngrams` and `shared_vocabulary` change."""
        names = [name for name, slot in slots.items() if type(slot) is Words]
        found: dict[str, Slot] = {}
        self.short_texts_: list[str] = []
        for first, *others in [names] if self.shared_vocabulary and names else zip(names):
            slot = RichText(joined=others)
            sample = texts(slot.cells_in(table.iloc[:: -(-len(table) // 200)], first))
            if np.mean(list(map(word_count, sample))) <= LONGEST_SHORT_TEXT:
                self.short_texts_.append(first)
                slot = replace(slot, most_ngrams=MAX_WORDS if self.ngrams is True else int(self.ngrams))
            found |= {first: slot, **dict.fromkeys(others, Joined(first))} if others or slot.most_ngrams else {}
        return found

    def fit_slots(self, parts: Partitions[WeightedTable]) -> Self:
        """Find each column's role, and learn its words or values. Each part is a table with its rows' weights."""
        shapes = parts.each(lambda part: (part[0].shape[1], isinstance(part[0], pd.DataFrame)))
        self.identifiers_: list[str] = []
        self.columns_: Columns = NumberedColumns(shapes[0][0])
        self.unread_images_ = []
        self.short_texts_ = []
        if self.encoder and not shapes[0][1]:
            raise ValueError("an encoder needs a table of text or images, and this is a matrix of numbers")
        if shapes[0][1]:
            most = None if len(parts.parts) == 1 else SAMPLE_ROWS // len(parts.parts) + 1
            samples = parts.each(partial(_sample, most))
            try:
                slots, self.identifiers_ = self._find_slots(pd.concat(samples) if most else samples[0])
            except CellError as error:  # its row is one of the sample's
                places = np.concatenate(parts.each(partial(_sampled_rows, most)))
                raise CellError(error.column, places[error.row], error.problem) from None
            learners = other_slots(slots)
            counts = parts.each(partial(_counts, learners))
            self.columns_ = slots | {
                name: slot.fitted(reduce(operator.iadd, (each[name] for each in counts)))
                for name, slot in learners.items()
            }
        self.n_features_in_ = len(self.columns_)
        if not feature_count(self.columns_):
            advice = (
                "Give --encoder to learn from images"
                if self.unread_images_
                else "Name text or categories with --text or --nominal"
            )
            raise ValueError(f"no column is left for features. {advice}")
        return self

    def fit_scaling(self, parts: Partitions[WeightedTable]) -> Partitions[Matrix]:
        """After `fit_slots`, learn the scaling. Return each partition's features where it lies."""
        with warnings.catch_warnings(action="ignore", category=NewValueWarning):  # in rows of no weight
            unscaled = parts.map(lambda part: (self._coded(part[0]), part[1]))
        places = self._unscaled_places()
        self.scaler_: Standardiser | None = None
        if places is None:
            stats = unscaled.total(lambda part: ColumnStats.of(*part))
            self.scaler_ = Standardiser(self.scale).adopt(stats)
        elif len(places):
            stats = unscaled.total(lambda part: ColumnStats.of(dense(part[0][:, places]), part[1]))
            self.scaler_ = self._beside_words(stats, places)
        if self.scaler_ is not None and self.scaler_.centre_.any():
            # A running number or a day of the year soon leaves its range, and would then outweigh all other columns.
            self.scaler_.limits_ = stats.limits(EXTRAPOLATION)
        return unscaled.map(lambda part: self._scaled(part[0]))

    def _coded(self, table: Any) -> Matrix:
        return coded(table, self.columns_) if isinstance(table, pd.DataFrame) else table

    def unscaled(self, X: MatrixLike) -> Matrix:
        """The coded features of new rows, as `read_dataset` gives them."""
        X = table_or_matrix(as_rows(X, self.columns_))
        if not isinstance(X, pd.DataFrame):
            return X
        X = unnested(X, self.columns_)
        if not other_slots(self.columns_) and not any(
            name in self.columns_ or f"{name}[0]" in self.columns_ for name in X
        ):
            return np.asarray(as_in_training(self, X), dtype=np.float64)
        if not set(self.columns_) <= set(X.columns) and set(self.column_names_) <= set(X.columns):
            return X[self.column_names_].to_numpy(np.float64)  # it is coded already
        return coded(X, self.columns_)

    @property
    def column_names_(self) -> list[str]:
        return feature_names(self.columns_)

    def where(self, test: Callable[[Slot], bool]) -> np.ndarray:
        """For each feature, whether its column's slot passes the test."""
        widths = [len(slot.names(name)) for name, slot in self.columns_.items()]
        return np.repeat([test(slot) for slot in self.columns_.values()], widths)

    def _unscaled_places(self) -> np.ndarray | None:
        """The places of the features that need scaling, or None if all do."""
        if not any(slot.is_scaled and slot.names("") for slot in other_slots(self.columns_).values()):
            return None
        return np.flatnonzero(self.where(lambda slot: not slot.is_scaled))

    def _beside_words(self, stats: ColumnStats, places: np.ndarray) -> Standardiser:
        """Categories stay 0/1. The numbers are scaled so that together they have unit norm, like one TF-IDF row."""
        scaler = Standardiser(False).adopt(stats)
        if self.scale:
            numeric = self.where(lambda slot: not isinstance(slot, Category))[places]
            scaler.centre_ = np.where(numeric, scaler.fill_, 0)
            scaler.scale_ = np.where(numeric, stats.deviation * np.sqrt(numeric.sum()), 1)
        return scaler

    def _scaled(self, X: Matrix) -> Matrix:
        if (places := self._unscaled_places()) is None and self.scaler_:
            return self.scaler_.scaled(X)
        X = sparse.csr_matrix(X)
        width = feature_count(self.columns_)
        if X.shape[1] != width:
            raise ValueError(f"X has {X.shape[1]} features, but the model's table is coded as {width}.")
        if places is None or self.scaler_ is None:
            return X
        others = np.setdiff1d(np.arange(width), places)
        both = side_by_side(self.scaler_.scaled(dense(X[:, places])), X[:, others])
        return sparse.csr_matrix(both)[:, np.argsort(np.r_[places, others])].sorted_indices()

    @atomic_fit
    def fit_transform(
        self, X: MatrixLike, y: GradesLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Matrix:
        check_same_order(X, y)
        table = table_or_matrix(X)
        table = unnested(table) if isinstance(table, pd.DataFrame) else table
        if not all(table.shape):
            raise ValueError(f"The table is empty: its shape is {table.shape}.")
        weights = as_counts(as_sample_weight(weights_like(sample_weight, X, y), table.shape[0]))
        parts: Partitions[WeightedTable] = Partitions([(table, weights)])
        return self.fit_slots(parts).fit_scaling(parts).parts[0]

    def fit(self, X: MatrixLike, y: GradesLike | None = None, sample_weight: ArrayLike | None = None) -> Self:
        with config_context(transform_output="default"):
            self.fit_transform(X, y, sample_weight)
        return self

    def features(self, X: MatrixLike) -> Matrix:
        """`transform` that gives a matrix, whatever output scikit-learn is set to give."""
        check_is_fitted(self)
        return self._scaled(self.unscaled(X))

    def transform(self, X: MatrixLike) -> Matrix:
        return self.features(X)

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array(self.column_names_, dtype=object)

    def describe(self) -> str:
        """Each column's role and width."""
        check_is_fitted(self)
        return "\n".join([*describe_columns(self.columns_), *(f"{name}: identifier" for name in self.identifiers_)])

    def notes(self) -> list[str]:
        """What a user should check."""
        notes = [
            f"{name!r} is text that seldom repeats, so it is an identifier and no feature. "
            "--text or --nominal would use it"
            for name in self.identifiers_
            if self.ids is None and not is_named_as_identifier(name) and name not in self.unread_images_
        ]
        notes += [
            f"{name!r} holds paths of images. Give --encoder auto to learn from them" for name in self.unread_images_
        ]
        for slot in other_slots(self.columns_).values():
            notes += islice(lookalikes(slot.values if isinstance(slot, Category) else ()), 3)
            notes += merging_notes(getattr(slot, "spellings", None) or {})
        return notes


def as_features(X: MatrixLike, **roles: object) -> Matrix:
    """X as numbers. A table is coded, so that rows which differ only in an identifier are copies."""
    table = table_or_matrix(X)
    if is_sparse(table) or isinstance(table, np.ndarray):
        return table
    try:
        return TableEncoder(**roles).fit(table).features(table)  # type: ignore[arg-type]
    except ValueError:  # only the learner knows how to read this table, so its cells are compared as they are
        return np.column_stack([cells.astype(str).factorize()[0] for _, cells in table.items()])
