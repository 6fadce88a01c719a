"""Turning columns of text into numbers, under a file's decimal and thousands marks."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_string_dtype

from prompt_opt.common.cells import MISSING, CellError, plain_number
from prompt_opt.datasets.readers.files import DataError
from prompt_opt.targets.columns import looks_like_tags

THOUSANDS = {",": ",", ".": r"\.", " ": "[ \xa0\u202f]", "'": "['’]"}
_WITH_COMMA = re.compile(r"\s*[-+−]?\d*,\d+(?:[eE][-+]?\d+)?\s*")
_WITH_POINT = re.compile(r"\s*[-+−]?\d*\.\d+(?:[eE][-+]?\d+)?\s*")
_EITHER = re.compile(r"\s*[-+−]?[1-9]\d{0,2},\d{3}\s*")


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


def _plain_floats(cells: np.ndarray) -> np.ndarray | None:
    """The usual case in one step: every cell is a finite number as Python writes it."""
    try:
        values = cells.astype(np.float64)
    except (ValueError, TypeError):
        return None
    return values if np.isfinite(values).all() and "_" not in "".join(map(str, cells)) else None


def _decimal_mark(table: pd.DataFrame, loose: Sequence[str], others: Sequence[str], thousands: str | None) -> str:
    """A comma, if some of the `loose` columns need one and no column needs a point. `1,234` alone could be either."""
    words = {name: [cell for cell in table[name] if isinstance(cell, str) and "," in cell] for name in loose}
    if thousands:  # spaces and apostrophes go with either decimal mark
        grouped = re.compile(rf"[-+]?\d{{1,3}}({THOUSANDS[thousands]}\d{{3}})+,\d+")
        if any(grouped.fullmatch(word.strip()) for found in words.values() for word in found):
            return ","
    commas = [(name, word) for name in loose for word in words[name] if _WITH_COMMA.fullmatch(word)]
    cells = (cell for name in (*loose, *others) for cell in table[name] if isinstance(cell, str))
    if not commas or any(map(_WITH_POINT.fullmatch, cells)):
        return "."
    if all(_EITHER.fullmatch(word) for _, word in commas):
        name, word = commas[0]
        problem = f"{word!r} may hold a decimal comma or a thousands mark. Say which with --decimal , or --thousands ,"
        raise CellError(name, list(table[name]).index(word), problem)
    return ","


def _rewritten(cells: pd.Series, mark: str, thousands: str | None) -> tuple[np.ndarray, np.ndarray] | None:
    """Each cell's number, and which cells are missing; or None if any cell is neither."""
    group = THOUSANDS.get(thousands or "")
    grouped = re.compile(rf"[-+−]?\d{{1,3}}(?:{group}\d{{3}})+(?:{re.escape(mark)}\d*)?")
    places, words = pd.factorize(cells, use_na_sentinel=False)
    values = np.full(len(words), np.nan)
    for j, word in enumerate(words):
        if not isinstance(word, str):
            if not (isinstance(word, Real) or word is None):
                return None
            values[j] = np.nan if word is None else word
        elif (word := word.strip()) not in MISSING:
            word = re.sub(group, "", word) if group and grouped.fullmatch(word) else word
            number = None if mark == "," and "." in word else plain_number(word.replace(mark, "."))
            if number is None:
                return None
            values[j] = number
    return values[places], np.isnan(values[places])


def with_numbers(
    table: pd.DataFrame, marks: Marks, keep: Collection[str], labels: Sequence[str], notes: list[str]
) -> tuple[pd.DataFrame, bool]:
    """The table with floats in each column of numbers, but for those to `keep` as typed.

    Label columns keep the cells that are missing, since an empty one and `?` differ. Also return whether the only
    label column holds tags, which may look like 3,7.
    """
    decimal, thousands = marks.settled()
    texts = [name for name, kind in table.dtypes.items() if is_string_dtype(kind) and name not in keep]
    only = labels[0] if len(labels) == 1 else None
    found = {}
    for name in texts if decimal != "," else ():
        if name != only and (values := _plain_floats(table[name].to_numpy(object))) is not None:
            found[name] = values
    loose = [name for name in texts if name not in found and name != only]
    mark = decimal or _decimal_mark(table, loose, list(found), thousands)
    holds_tags = only is not None and looks_like_tags(table[only], mark == ",")
    if only in texts and not holds_tags:
        loose.append(only)
        mark = decimal or _decimal_mark(table, loose, list(found), thousands)
    for name in loose:
        with suppress(TypeError):  # a list stands among the cells
            if rewritten := _rewritten(table[name], mark, thousands):
                values, missing = rewritten
                found[name] = np.where(missing, table[name], values) if name in labels and missing.any() else values
    notes += ["numbers are read with a decimal comma"] * (mark == ",")
    if found:
        table = pd.DataFrame({name: found.get(name, cells) for name, cells in table.items()}, table.index)
    return table, holds_tags
