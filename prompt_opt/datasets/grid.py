"""From a table's columns of text to numbers and categories: the step that CSV, xlsx, JSON and Parquet share."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from prompt_opt.datasets.cells import NUMBER
from prompt_opt.datasets.files import DataError, check_shape
from prompt_opt.datasets.frame import ColumnSpec, Frame, select
from prompt_opt.datasets.tag_column import is_tag_column
from prompt_opt.features.cells import MISSING

THOUSANDS = {",": ",", ".": r"\.", " ": "[ \xa0\u202f]", "'": "['’]"}
WITH_COMMA, WITH_POINT = (re.compile(rf"[-+−]?\d*{mark}\d+(?:[eE][-+]?\d+)?") for mark in (",", r"\."))
EITHER = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")


class Marks(NamedTuple):
    """How numbers are written, as far as the user has said."""

    decimal: str | None = None
    thousands: str | None = None

    def settled(self) -> "Marks":
        """Each of the comma and the point implies the other."""
        if self.decimal not in (None, ".", ",") or self.thousands not in (None, *THOUSANDS):
            raise DataError(f"decimal must be '.' or ',', and thousands one of {list(THOUSANDS)}; got {tuple(self)}")
        if self.decimal and self.decimal == self.thousands:
            raise DataError("the decimal mark and the thousands mark must differ")
        other: dict[str | None, str] = {",": ".", ".": ","}
        return Marks(self.decimal or other.get(self.thousands), self.thousands or other.get(self.decimal))


@dataclass
class Grid:
    """Named columns of cells, of which some may be numbers already."""

    names: list[str]
    n_rows: int
    texts: Callable[[int], Sequence[str]]  # a column as it was typed
    locate: Callable[[int], str]
    numbers: Mapping[int, np.ndarray] = field(default_factory=dict)  # whole columns, whose texts need no look
    stored: Mapping[int, np.ndarray] = field(default_factory=dict)  # single cells, with NaN for the others
    seen: Sequence[str] = ()  # how some of `numbers` were typed, which may show the decimal mark
    notes: list[str] = field(default_factory=list)


def label_places(names: Sequence[str], labels: ColumnSpec | None) -> list[int]:
    """The label columns, as far as they are there: a file to predict on may lack them, and others are told later."""
    with suppress(DataError):
        return select(
            [name for name in names if name.lower() in ("labels", "tags")] if labels is None else labels, names
        )
    return []


def _decimal_mark(grid: Grid, columns: Mapping[int, tuple[np.ndarray, np.ndarray]]) -> str:
    """A comma, if cells need one and none needs a point. `1,234` alone could be either."""
    words = {j: found for j, (_, found) in columns.items()} | {-1: np.array(grid.seen, dtype=object)}
    commas = [(j, word) for j in words for word in words[j] if "," in word and WITH_COMMA.fullmatch(word)]
    if not commas or any(WITH_POINT.fullmatch(word) for found in words.values() for word in found):
        return "."
    if all(EITHER.fullmatch(word) for _, word in commas):
        j, word = commas[0]
        raise DataError(
            f"{grid.locate(list(grid.texts(j)).index(word))}, column {grid.names[j]!r}: {word!r} may hold a decimal "
            "comma or a thousands mark. Say which with --decimal , or --thousands ,"
        )
    return ","


def _values(words: Iterable[str], mark: str, thousands: str | None) -> np.ndarray:
    """Each word's value, or NaN if it is no number."""
    forms = [NUMBER.format(re.escape(mark)), "[-+]?(?i:inf|infinity)"]
    group = THOUSANDS.get(thousands or "")
    forms += [rf"[-+]?\d{{1,3}}(?:{group}\d{{3}})+(?:{re.escape(mark)}\d*)?"] * bool(group)
    is_number = re.compile("|".join(forms)).fullmatch
    plain = (word if is_number(word) else "nan" for word in (word.replace("\u2212", "-") for word in words))
    return np.array([float((re.sub(group, "", word) if group else word).replace(",", ".")) for word in plain])


def _without_guard(text: str) -> str:
    """Drop the apostrophe that keeps a spreadsheet from running a cell as a formula."""
    return text[1:] if text[1:2] in ("=", "+", "-", "@") else str(text)


def to_frame(grid: Grid, marks: Marks, labels: ColumnSpec | None) -> Frame:
    """Tell numbers from text. Each different word of a column is looked at once."""
    check_shape(grid.n_rows, len(grid.names))
    decimal, thousands = marks.settled()
    chosen = label_places(grid.names, labels)
    columns = {}
    for j in sorted(set(range(len(grid.names))) - set(grid.numbers)):
        texts = np.array(grid.texts(j), dtype=object)
        columns[j] = pd.factorize(np.where(np.isnan(grid.stored[j]), texts, "") if j in grid.stored else texts)
    if thousands and not decimal:  # spaces and apostrophes go with either decimal mark
        grouped = re.compile(rf"[-+]?\d{{1,3}}({THOUSANDS[thousands]}\d{{3}})+,\d+")
        decimal = "," if any(grouped.fullmatch(word) for _, words in columns.values() for word in words) else None
    # One label column may hold tags such as 3,7, so only the other columns can show a decimal comma.
    mark = decimal or _decimal_mark(grid, {j: column for j, column in columns.items() if [j] != chosen})
    lists_tags = len(chosen) == 1 and is_tag_column(grid.names[chosen[0]], set(grid.texts(chosen[0])), mark == ",")
    mark = mark if lists_tags or decimal or len(chosen) != 1 else _decimal_mark(grid, columns)
    values = np.empty((grid.n_rows, len(grid.names)), order="F")
    categories = {}
    for j, numbers in grid.numbers.items():
        values[:, j] = numbers
    for j, (places, words) in columns.items():
        numbers = _values(words, mark, thousands)
        if set(words[np.isnan(numbers)]) <= set(MISSING):
            values[:, j] = np.fmax(numbers[places], grid.stored.get(j, np.nan))
            continue
        places, words = pd.factorize(np.array(list(map(str, grid.texts(j))), dtype=object), sort=True)
        present = np.array([word not in MISSING for word in words])
        categories[j] = words[present].tolist()
        values[:, j] = np.where(present, present.cumsum() - 1, np.nan)[places]
    declared = [name for name in grid.names if name.lower() in ("labels", "tags")]
    return Frame(
        values,
        grid.names,
        categories,
        grid.locate,
        declared_labels=declared if len(declared) == 1 else None,
        types_declared=False,
        spellings=lambda j: [_without_guard(text) if text[:1] == "'" else str(text) for text in grid.texts(j)],
        notes=grid.notes + ["numbers are read with a decimal comma"] * (mark == ","),
        lists_tags=lists_tags,
    )
