"""Turning columns of text into numbers, under a file's decimal and thousands marks."""

import re
from collections.abc import Collection, Sequence
from numbers import Real

import numpy as np
import pandas as pd
from pandas.api.types import is_string_dtype

from prompt_opt.common.cells import MISSING, CellError, mark_named, plain_number
from prompt_opt.datasets.readers.files import Writing
from prompt_opt.targets.columns import looks_like_tags

THOUSANDS = {",": ",", ".": r"\.", " ": "[ \xa0\u202f]", "'": "['’]"}
_WITH_POINT = re.compile(r"\s*[-+−]?\d*\.\d+(?:[eE][-+]?\d+)?\s*")
_EITHER = re.compile(r"\s*[-+−]?[1-9]\d{0,2},\d{3}\s*")


def _given_marks(writing: Writing) -> tuple[str | None, str | None]:
    """The decimal and the thousands mark. Each of the comma and the point implies the other."""
    decimal, thousands = writing.decimal, mark_named(writing.thousands)
    if decimal not in (None, ".", ",") or thousands not in (None, *THOUSANDS) or (decimal and decimal == thousands):
        raise ValueError(f"decimal must be '.' or ',', and thousands another of {list(THOUSANDS)}")
    other: dict[str | None, str] = {",": ".", ".": ","}
    return decimal or other.get(thousands), thousands or other.get(decimal)


def _as_numbers(cells: pd.Series, mark: str, thousands: str | None) -> np.ndarray | None:
    """Each cell's number, with NaN if it is missing; or None if any cell is neither."""
    group = THOUSANDS.get(thousands or "")
    grouped = re.compile(rf"[-+−]?\d{{1,3}}(?:{group}\d{{3}})+(?:{re.escape(mark)}\d*)?")
    values = []
    for cell in cells.to_numpy(object):
        if not isinstance(cell, str):
            number = np.nan if cell is None else cell if isinstance(cell, Real) else None
        elif (word := cell.strip()) in MISSING:
            number = np.nan
        else:
            word = re.sub(group, "", word) if group and grouped.fullmatch(word) else word
            number = None if mark == "," and "." in word else plain_number(word.replace(mark, "."))
        if number is None:
            return None
        values.append(number)
    return np.array(values, dtype=np.float64)


def _decimal_mark(table: pd.DataFrame, loose: Sequence[str], thousands: str | None) -> str:
    """A comma, if some of the `loose` columns need one and no column needs a point. `1,234` alone could be either."""
    written = [(name, cell) for name in loose for cell in table[name].to_numpy(object) if isinstance(cell, str)]
    with_comma = re.compile(rf"\s*[-+−]?(?:\d|{THOUSANDS.get(thousands or '', '0')})*+,\d+([eE][-+]?\d+| ?%)?\s*")
    if not (commas := [(name, word) for name, word in written if "," in word and with_comma.fullmatch(word)]):
        return "."
    has_fractions = any((cells % 1 > 0).any() for _, cells in table.items() if cells.dtype.kind == "f")
    if has_fractions or any(_WITH_POINT.fullmatch(word) for _, word in written):
        return "."
    if all(_EITHER.fullmatch(word) for _, word in commas):
        name, word = commas[0]
        problem = f"{word!r} may hold a decimal comma or a thousands mark. Say which with --decimal , or --thousands ,"
        raise CellError(name, list(table[name]).index(word), problem)
    return ","


def with_numbers(
    table: pd.DataFrame, writing: Writing, keep: Collection[str], labels: Sequence[str], notes: list[str]
) -> pd.DataFrame:
    """The table with floats in each column of numbers, but for those to `keep` as typed.

    Label columns keep the cells that are missing, since an empty one and `?` differ. A single label column may hold
    tags that look like 3,7.
    """
    decimal, thousands = _given_marks(writing)
    loose = [name for name, kind in table.dtypes.items() if is_string_dtype(kind) and name not in keep]
    others = [name for name in loose if [name] != labels]
    mark = decimal or _decimal_mark(table, others, thousands)
    if len(others) < len(loose):
        is_tags = looks_like_tags(table[labels[0]], mark == ",")
        loose, mark = (others, mark) if is_tags else (loose, decimal or _decimal_mark(table, loose, thousands))
    found = {name: values for name in loose if (values := _as_numbers(table[name], mark, thousands)) is not None}
    for name in found.keys() & set(labels):
        if (is_missing := np.isnan(found[name])).any():
            found[name] = np.where(is_missing, table[name].to_numpy(object), found[name])
    notes += ["numbers are read with a decimal comma"] * (mark == ",")
    if not found:
        return table
    return pd.DataFrame({name: found.get(name, cells) for name, cells in table.items()}, table.index)
