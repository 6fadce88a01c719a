"""Turning columns of text into numbers, under a file's decimal and thousands marks."""

import re
from collections.abc import Collection, Sequence
from numbers import Real

import numpy as np
import pandas as pd
from pandas.api.types import is_string_dtype

from prompt_opt.common.cells import MISSING, AmbiguousCell, mark_named, plain_number
from prompt_opt.datasets.readers.files import Writing
from prompt_opt.targets.columns import looks_like_tags

THOUSANDS = {",": ",", ".": r"\.", " ": "[ \xa0\u202f]", "'": "['’]"}
_WITH_POINT = re.compile(r"\s*[-+−]?\d*\.\d+(?:[eE][-+]?\d+)?\s*")
_GROUPED = {  # by decimal mark: numbers that no other marks can read
    mark: re.compile(rf"\s*[-+−]?[1-9]\d{{0,2}}(?:[{other}]\d{{3}})+[{mark}]\d+\s*") for mark, other in (".,", ",.")
}
_EITHER = re.compile(r"\s*[-+−]?[1-9]\d{0,2},\d{3}\s*")


def _given_marks(writing: Writing) -> tuple[str | None, str | None]:
    """The decimal and the thousands mark. Each of the comma and the point implies the other, and "" is no mark."""
    decimal, thousands = writing.decimal, mark_named(writing.thousands)
    if decimal not in (None, ".", ",") or thousands not in (None, "", *THOUSANDS) or (decimal and decimal == thousands):
        raise ValueError(f"decimal must be '.' or ',', and thousands another of {list(THOUSANDS)}")
    other: dict[str | None, str] = {",": ".", ".": ","}
    return decimal or other.get(thousands), other.get(decimal) if thousands is None else thousands


def _as_numbers(cells: pd.Series, mark: str, thousands: str | None) -> np.ndarray | None:
    """Each cell's number, with NaN if it is missing; or None if any cell is neither."""
    group = THOUSANDS.get(thousands or "")
    grouped = re.compile(rf"[-+−]?[1-9]\d{{0,2}}(?:{group}\d{{3}})+(?:{re.escape(mark)}\d*)?")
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


def _marks_in(table: pd.DataFrame, loose: Sequence[str], thousands: str | None) -> tuple[str, str] | None:
    """The decimal and the thousands mark that the cells call for, if any does. `1,234` alone could be either."""
    written = [(name, cell) for name in loose for cell in table[name].to_numpy(object) if isinstance(cell, str)]
    with_comma = re.compile(rf"\s*[-+−]?(?:\d|{THOUSANDS.get(thousands or '', '0')})*+,\d+([eE][-+]?\d+| ?%)?\s*")
    marked = [(name, word) for name, word in written if "," in word and len(word) < 100]
    commas = [(name, word) for name, word in marked if with_comma.fullmatch(word)]
    if any(_GROUPED["."].fullmatch(word) for _, word in marked):
        return ".", thousands or ","
    has_fractions = any((cells % 1 > 0).any() for _, cells in table.items() if cells.dtype.kind == "f")
    if has_fractions or any(_WITH_POINT.fullmatch(word) for _, word in written):
        return ".", thousands or ""
    if any(_GROUPED[","].fullmatch(word) for _, word in marked):
        return ",", thousands or "."
    if commas and all(_EITHER.fullmatch(word) for _, word in commas):
        name, word = commas[0]
        problem = f"{word!r} may hold a decimal comma or a thousands mark. Say which with --decimal , or --thousands ,"
        raise AmbiguousCell(name, list(table[name]).index(word), problem)
    return (",", thousands or "") if commas else None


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
    marks = (decimal, thousands or "") if decimal else writing.guessed.get("marks")
    marks = marks or _marks_in(table, others, thousands)
    if len(others) < len(loose) and looks_like_tags(table[labels[0]], bool(marks and marks[0] == ",")):
        loose = others
    elif len(others) < len(loose):
        marks = marks or _marks_in(table, loose, thousands)
    writing.guessed["marks"] = marks
    mark, thousands = marks or (".", thousands)
    found = {name: values for name in loose if (values := _as_numbers(table[name], mark, thousands)) is not None}
    for name in found.keys() & set(labels):
        if (is_missing := np.isnan(found[name])).any():
            found[name] = np.where(is_missing, table[name].to_numpy(object), found[name])
    notes += ["numbers are read with a decimal comma"] * (mark == ",")
    if not found:
        return table
    return pd.DataFrame({name: found.get(name, cells) for name, cells in table.items()}, table.index)
