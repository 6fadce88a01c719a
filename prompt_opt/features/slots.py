"""A slot for each kind of column, which turns that column into features. A slot is plain data, so it can be stored.

A slot learns in two steps: it `count`s each partition of the rows, and is `fitted` to the sum of those counts. So
several files or workers give what one table would.
"""

import math
import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, TypeAlias, cast

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from prompt_opt.common.cells import (
    MISSING,
    CellError,
    by_text,
    commonest_spellings,
    distinct,
    is_missing,
    numbers,
    texts,
)
from prompt_opt.common.types import Matrix
from prompt_opt.features.words import letter_counts, tokens

MAX_WORDS = 50_000
FEW_VALUES = 50  # a category with more is pooled, and kept sparse
MIN_ROWS = 3  # of a pooled category's value, if it is to get a feature of its own


@dataclass(frozen=True)
class Slot:
    """The plain slot is a number. The others are its subclasses."""

    is_scaled: ClassVar[bool] = False  # its features are sparse or of unit length, and need no scaling

    @property
    def role(self) -> str:
        return "number"

    def cells_in(self, table: pd.DataFrame, column: str) -> pd.Series:
        return table[column]

    def count(self, cells: pd.Series, weights: np.ndarray) -> Counter:
        return Counter()

    def fitted(self, counts: Counter) -> "Slot":
        return self

    def names(self, column: str) -> list[str]:
        """Of the features that the column becomes."""
        return [column]

    def __call__(self, cells: pd.Series) -> Matrix:
        """The features, with NaN where a dense one is missing."""
        return numbers(cells)[:, None]


NUMBER = Slot()
Columns: TypeAlias = Mapping[str, Slot]


def _text_counts(cells: pd.Series, weights: np.ndarray) -> Counter:
    words, places = distinct(cells)
    totals = np.bincount(places, weights, len(words))
    return Counter({word: total for word, total in zip(words, totals.tolist(), strict=True) if total})


@dataclass(frozen=True)
class Category(Slot):
    """A 0/1 feature for each value, or just one if there are two values. A new value counts as missing."""

    values: list[str] = field(default_factory=list)
    missing: tuple[str, ...] = field(default=MISSING, compare=False)  # the words that are no value
    spellings: dict[str, str] | None = field(default=None, compare=False)  # that were merged. With None, case matters

    role = "category"

    def count(self, cells: pd.Series, weights: np.ndarray) -> Counter:
        return _text_counts(cells, weights)

    def fitted(self, counts: Counter) -> Slot:
        totals = Counter({word: counts[word] for word in {*self.values, *counts} - set(self.missing)})
        merged = None
        if not self.values:  # declared values are different, however they are spelled
            merged = {word: usual for word, usual in commonest_spellings(totals).items() if word != usual}
            for word, usual in merged.items():
                totals[usual] += totals.pop(word)
        if len(totals) <= FEW_VALUES:
            return Category(sorted(totals), spellings=merged)
        return Pooled(sorted(value for value in totals if totals[value] >= MIN_ROWS), merged)

    def names(self, column: str) -> list[str]:
        return [f"{column}={value}" for value in (self.values[-1:] if len(self.values) <= 2 else self.values)]

    def __call__(self, cells: pd.Series) -> Matrix:
        codes = _places(self, cells, -1)
        for row in np.flatnonzero((codes < 0) & ~is_missing(cells))[:1]:
            problem = f"{str(cells.iloc[row])!r} is new, and such values count as missing"
            warnings.warn(NewValueWarning(cells.name, row, problem), stacklevel=2)
        wanted = np.arange(len(self.values))[-1 if len(self.values) <= 2 else 0 :]
        return np.where(codes[:, None] < 0, np.nan, codes[:, None] == wanted)


class NewValueWarning(CellError, UserWarning):
    """A category has a value that training did not see."""


@dataclass(frozen=True)
class Pooled(Slot):
    """A sparse 0/1 feature for each frequent value, and one for all the rare and new ones."""

    values: list[str]
    spellings: dict[str, str] | None = None  # as in `Category`

    role = "category, rare values pooled"
    is_scaled = True

    def names(self, column: str) -> list[str]:
        return [f"{column}={value}" for value in (*self.values, "(rare)")]

    def __call__(self, cells: pd.Series) -> Matrix:
        rare = len(self.values)
        codes = _places(self, cells, rare)
        rows = np.flatnonzero(codes >= 0)
        return sparse.csr_matrix((np.ones(len(rows)), (rows, codes[rows])), (len(codes), rare + 1))


def _places(slot: Category | Pooled, cells: pd.Series, new: int) -> np.ndarray:
    """Each cell's place among the slot's values. It is `new` for any other value, and −1 where the cell is missing."""
    fold = str if slot.spellings is None else str.casefold
    place = {fold(value): k for k, value in enumerate(slot.values)}
    missing = set(MISSING) - set(slot.values)
    return by_text(cells, lambda word: -1 if word in missing else place.get(fold(word), new), int)


def _frequent(counts: Mapping[str, float], n_rows: float, most: int) -> tuple[list[str], list[float]]:
    """The commonest of the terms that are in two or more rows, with their inverse document frequencies."""
    frequent = sorted((-count, term) for term, count in counts.items() if count >= 2)
    terms = sorted(term for _, term in frequent[:most])
    return terms, [1 + math.log((1 + n_rows) / (1 + counts[term])) for term in terms]


@dataclass(frozen=True)
class Words(Slot):
    """TF-IDF of the words that occur in two or more rows, with the logarithm of counts and rows of unit length."""

    vocabulary: list[str] = field(default_factory=list)
    idf: list[float] = field(default_factory=list)
    any_script: bool = True  # a model file of format 2 was cut by scikit-learn's rule, and not by `tokens`

    role = "text"
    is_scaled = True

    def count(self, cells: pd.Series, weights: np.ndarray) -> Counter:
        """How many rows have each word. The key None counts all rows."""
        counts: dict[str | None, float] = defaultdict(float, {None: weights.sum()})
        for text, weight in _text_counts(cells, weights).items():
            for word in () if text in MISSING else set(tokens(text)):
                counts[word] += weight
        return Counter(counts)

    def fitted(self, counts: Counter) -> "Words":
        words = {word: count for word, count in counts.items() if isinstance(word, str)}
        vocabulary, idf = _frequent(words, counts[None], MAX_WORDS)
        return replace(self, vocabulary=vocabulary, idf=idf)

    def names(self, column: str) -> list[str]:
        return [f"{column}: {word}" for word in self.vocabulary]

    def __call__(self, cells: pd.Series) -> Matrix:
        if not self.vocabulary:
            return sparse.csr_matrix((len(cells), 0))
        analyzer = tokens if self.any_script else "word"
        vectoriser = TfidfVectorizer(analyzer=analyzer, vocabulary=self.vocabulary, sublinear_tf=True)
        vectoriser.idf_ = np.array(self.idf)
        return vectoriser.transform(texts(cells))


@dataclass(frozen=True)
class RichText(Words):
    """Words of this column and of those `joined` to it, and then up to `most_ngrams` character n-grams.

    The words and the n-grams count alike, and together they have unit length.
    """

    joined: list[str] = field(default_factory=list)
    most_ngrams: int = 0
    ngrams: list[str] = field(default_factory=list)
    ngram_idf: list[float] = field(default_factory=list)

    @property
    def role(self) -> str:  # type: ignore[override]
        return "text" + ", with character n-grams" * bool(self.ngrams)

    def cells_in(self, table: pd.DataFrame, column: str) -> pd.Series:
        rows = zip(*(texts(table[name]) for name in (column, *self.joined)), strict=True)
        return pd.Series(list(map(" ".join, rows)), table.index, object, column) if self.joined else table[column]

    def count(self, cells: pd.Series, weights: np.ndarray) -> Counter:
        """An n-gram's key is a tuple, which no word's is."""
        counts = super().count(cells, weights)
        if self.most_ngrams and len(cells):
            matrix, ngrams = letter_counts(texts(cells).tolist())
            dict.update(counts, zip(zip(ngrams), (weights @ matrix.sign()).tolist(), strict=True))
        return counts

    def fitted(self, counts: Counter) -> "RichText":
        found = {key[0]: count for key, count in counts.items() if isinstance(key, tuple)}
        ngrams, idf = _frequent(found, counts[None], self.most_ngrams)
        return replace(cast(RichText, super().fitted(counts)), ngrams=ngrams, ngram_idf=idf)

    def names(self, column: str) -> list[str]:
        return super().names(column) + [f"{column}, letters: {ngram.replace(' ', '_')}" for ngram in self.ngrams]

    def __call__(self, cells: pd.Series) -> Matrix:
        words = super().__call__(cells)
        if not self.ngrams:
            return words
        letters = letter_counts(texts(cells).tolist(), self.ngrams)[0].astype(np.float64)
        letters.data = (1 + np.log(letters.data)) * np.array(self.ngram_idf)[letters.indices]
        letters.sort_indices()
        return sparse.hstack([words, normalize(letters, copy=False)], "csr") / np.sqrt(2)


@dataclass(frozen=True)
class Joined(Slot):
    """A column of text that another's `RichText` reads."""

    to: str
    is_scaled = True

    @property
    def role(self) -> str:
        return f"text, joined to {self.to}"

    def names(self, column: str) -> list[str]:
        return []

    def __call__(self, cells: pd.Series) -> Matrix:
        return np.empty((len(cells), 0))


@dataclass(frozen=True)
class Verbatim(Slot):
    """A column that a user's own pipeline codes."""

    role = "as it is"

    def names(self, column: str) -> list[str]:
        return []

    def __call__(self, cells: pd.Series) -> Matrix:
        return np.empty((len(cells), 0))
