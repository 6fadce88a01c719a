"""How one column of a table becomes features. A coding is plain data, so it can be stored.

None is a number. A list is a category of few values: a 0/1 column for each, or one if there are just two.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from prompt_opt.common.matrices import is_sparse
from prompt_opt.common.types import Matrix
from prompt_opt.features.cells import MISSING, CellError, by_text, dates, distinct, find_date_order, is_missing, numbers

MAX_WORDS = 50_000
MIN_ROWS = 3  # of a value that gets a column of its own, in a category of many values
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


class Coder(ABC):
    role: str
    thin = True  # its features are sparse and already on one scale

    @abstractmethod
    def names(self, column: str) -> list[str]: ...

    @abstractmethod
    def __call__(self, cells: pd.Series) -> Matrix: ...


@dataclass(frozen=True)
class Pooled(Coder):
    """A 0/1 column for each frequent value, and one for all rare and new ones."""

    values: list[str]
    role = "category, rare values pooled"

    @classmethod
    def of(cls, cells: pd.Series, values: list[str]) -> "Pooled":
        words, places = distinct(cells)
        counts = dict(zip(words, np.bincount(places, minlength=len(words)), strict=True))
        return cls([value for value in values if counts.get(value, 0) >= MIN_ROWS])

    def names(self, column: str) -> list[str]:
        return [f"{column}={value}" for value in (*self.values, "(rare)")]

    def __call__(self, cells: pd.Series) -> Matrix:
        place = {value: k for k, value in enumerate(self.values)}
        rare = len(self.values)
        codes = by_text(cells, lambda word: place.get(word, -1 if word in MISSING else rare), int)
        rows = np.flatnonzero(codes >= 0)
        return sparse.csr_matrix((np.ones(len(rows)), (rows, codes[rows])), (len(codes), rare + 1))


def _documents(cells: pd.Series) -> np.ndarray:
    return by_text(cells, lambda word: "" if word in MISSING else word, object)


@dataclass(frozen=True)
class Words(Coder):
    """scikit-learn's TF-IDF of lower-case words, with the logarithm of counts and rows of unit length."""

    vocabulary: list[str]
    idf: list[float]
    role = "text"

    @classmethod
    def of(cls, cells: pd.Series) -> "Words":
        """The words that occur in two or more rows."""
        try:
            fitted = TfidfVectorizer(min_df=2, max_features=MAX_WORDS).fit(_documents(cells))
        except ValueError:  # there is no such word
            return cls([], [])
        return cls(fitted.get_feature_names_out().tolist(), fitted.idf_.tolist())

    def names(self, column: str) -> list[str]:
        return [f"{column}: {word}" for word in self.vocabulary]

    def __call__(self, cells: pd.Series) -> Matrix:
        if not self.vocabulary:
            return sparse.csr_matrix((len(cells), 0))
        vectoriser = TfidfVectorizer(vocabulary=self.vocabulary, sublinear_tf=True)
        vectoriser.idf_ = np.array(self.idf)
        return vectoriser.transform(_documents(cells))


def _calendar(times: pd.Series, origin: float = 0) -> dict[str, np.ndarray]:
    days = (times.to_numpy("datetime64[s]") - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
    parts = {"days": days - origin}
    parts |= {day: times.dt.day_of_week.to_numpy() == k for k, day in enumerate(_WEEKDAYS)}
    for name, turns in (("year", times.dt.day_of_year.to_numpy(float) / 365.25), ("day", days % 1)):
        parts |= {f"time of {name}, {f.__name__}": f(2 * np.pi * turns) for f in (np.sin, np.cos)}
    return {name: np.where(np.isnan(days), np.nan, values) for name, values in parts.items()}


@dataclass(frozen=True)
class Calendar(Coder):
    """Days from `origin`, the weekday, and the times of year and of day as points on a circle, where they vary."""

    order: str | None
    parts: list[str]
    origin: float  # in days since 1970
    thin = False

    @property
    def role(self) -> str:  # type: ignore[override]
        return {"dmy": "date, day first", "mdy": "date, month first", None: "date"}[self.order]

    @classmethod
    def of(cls, cells: pd.Series, order: str | None) -> "Calendar":
        order = order or (None if cells.dtype.kind == "M" else find_date_order(cells))
        parts = _calendar(dates(cells, order))
        varying = [name for name, values in parts.items() if np.fmax.reduce(values) > np.fmin.reduce(values)]
        return cls(order, varying, float(np.nanmedian(parts["days"])) if varying else 0.0)

    @classmethod
    def spanning(cls, calendars: Sequence["Calendar"]) -> "Calendar":
        """For the dates of several files. A part that is constant in each may still differ between them."""
        parts = list(_calendar(pd.Series([], dtype="datetime64[s]")))
        timed = {part for each in calendars for part in each.parts if "time of day" in part}
        kept = [part for part in parts if "time of day" not in part or part in timed]
        return cls(calendars[0].order, kept, float(np.median([each.origin for each in calendars])))

    def names(self, column: str) -> list[str]:
        return [f"{column}: {part}" for part in self.parts]

    def __call__(self, cells: pd.Series) -> Matrix:
        parts = _calendar(dates(cells, self.order), self.origin)
        return np.array([parts[name] for name in self.parts]).reshape(len(self.parts), len(cells)).T


@dataclass(frozen=True)
class Verbatim(Coder):
    """A column that a user's own pipeline codes."""

    role = "as it is"

    def names(self, column: str) -> list[str]:
        return []

    def __call__(self, cells: pd.Series) -> Matrix:
        return np.empty((len(cells), 0))


Coding: TypeAlias = list[str] | Coder | None
Columns: TypeAlias = Mapping[str, Coding]


def coded_names(name: str, values: Coding) -> list[str]:
    """The columns of X that one column of a table becomes."""
    if isinstance(values, Coder):
        return values.names(name)
    return [name] if values is None else [f"{name}={value}" for value in (values[-1:] if len(values) <= 2 else values)]


def role_of(coding: Coding) -> str:
    return coding.role if isinstance(coding, Coder) else "number" if coding is None else "category"


def coded(cells: pd.Series, coding: Coding, remarks: list[CellError]) -> Matrix:
    """One column's features, with NaN where a dense one is missing."""
    if isinstance(coding, Coder):
        return coding(cells)
    if coding is None:
        return numbers(cells)[:, None]
    place = {value: k for k, value in enumerate(coding)}
    codes = by_text(cells, lambda word: place.get(word, -1), int)
    for row in np.flatnonzero((codes < 0) & ~is_missing(cells))[:1]:
        remarks.append(CellError(cells.name, row, f"{str(cells.iloc[row])!r} is new, and such values count as missing"))
    wanted = np.arange(len(coding))[-1 if len(coding) <= 2 else 0 :]
    return np.where(codes[:, None] < 0, np.nan, codes[:, None] == wanted)


def joined(parts: list[Matrix]) -> Matrix:
    """Features side by side, sparse if any part with columns is."""
    parts = [part for part in parts if part.shape[1]] or parts[:1]
    return sparse.hstack(list(map(sparse.csr_matrix, parts)), "csr") if any(map(is_sparse, parts)) else np.hstack(parts)


def describe_columns(columns: Columns, most: int = 40) -> list[str]:
    """A line for each column with its role and width. Past `most` columns, the numbers share one line."""
    lines = {
        name: f"{name}: {role_of(coding)}, width {len(coded_names(name, coding))}" for name, coding in columns.items()
    }
    if len(lines) <= most:
        return list(lines.values())
    others = [line for name, line in lines.items() if columns[name] is not None]
    more = [f"... and {len(others) - most} more that are no numbers"] * (len(others) > most)
    return [f"{len(lines) - len(others)} numbers, width 1 each"] * (len(others) < len(lines)) + others[:most] + more
