"""What a table's column is: a number, a category, a date, free text or an identifier."""

import re
from typing import Literal

import numpy as np
import pandas as pd

from prompt_opt.features.cells import MISSING, as_number, distinct, is_numeric, looks_like_date, refuse_first
from prompt_opt.features.codings import Calendar, Coding, Pooled, Words

FEW_VALUES = 50  # a category with more is kept sparse
_LOOKS_NUMERIC = re.compile(r"[-+(<>~]?[$€£]?[\d.,'’ \xa0\u202f]*\d\.?([eE][-+]?\d+)?\)? ?[%€$]?")
_IDENTIFIER_NAME = re.compile(r"(?i:^(id|index|uuid|row|unnamed: \d+)$|[_ .-]id$)|[a-z]I[dD]$")
IDENTIFIER: Literal["identifier"] = "identifier"


def is_named_as_identifier(name: str) -> bool:
    return bool(_IDENTIFIER_NAME.search(name))


def category(cells: pd.Series, values: list[str]) -> Coding:
    return sorted(values) if len(values) <= FEW_VALUES else Pooled.of(cells, sorted(values))


def named_category(cells: pd.Series) -> Coding:
    """A column that the user calls nominal. There `NA` is a value, and only empty or `?` is missing."""
    return category(cells, [word for word in distinct(cells)[0] if word not in ("", "?")])


def _refuse_spoilt_number(cells: pd.Series, words: list[str], places: np.ndarray, known: np.ndarray) -> None:
    """Raise for the cell whose text keeps a column that is mostly numbers from being numeric."""
    numeric = np.array([bool(_LOOKS_NUMERIC.fullmatch(word)) for word in words])[places]
    if 2 * numeric[known].sum() >= known.sum():
        odd = known & np.array([as_number(word) is None for word in words])[places]
        advice = (
            "Correct it, empty it if it is missing, give --thousands or --decimal, or name the column with "
            "--nominal, --text or --drop"
        )
        first = odd & ~numeric if (odd & ~numeric).any() else odd
        refuse_first(cells, first, f"is no plain number, though the column looks numeric. {advice}")


def find_coding(cells: pd.Series, date_order: str | None, find_ids: bool = True) -> Coding | Literal["identifier"]:
    """A column's coding, by the look of its cells. docs/tables.md has the rules."""
    named = find_ids and is_named_as_identifier(str(cells.name))
    if cells.dtype.kind == "M":
        return Calendar.of(cells, date_order)
    if is_numeric(cells) or cells.dtype.kind == "m":
        return IDENTIFIER if named and is_numeric(cells) and not (cells.astype(float) % 1 > 0).any() else None
    words, places = distinct(cells)
    present = np.array([word not in MISSING for word in words], dtype=bool)
    values = [word for word in words if word not in MISSING]
    counts = np.bincount(places, minlength=len(words))[present]
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return category(cells, values)
    if all(as_number(word) is not None for word in values):
        return IDENTIFIER if named and all(word.lstrip("-").isdecimal() for word in values) else None
    if named:
        return IDENTIFIER
    if 2 * counts[list(map(looks_like_date, values))].sum() > counts.sum():
        return Calendar.of(cells, date_order)
    _refuse_spoilt_number(cells, words, places, present[places])
    seldom_repeats = len(values) >= 10 and 2 * (counts == 1).sum() > counts.sum()
    length = np.mean([len(re.findall(r"[^\s,;|]+", word)) for word in values[:: -(-len(values) // 1000)]])
    is_prose = (
        (seldom_repeats and length >= 2)
        or (len(values) > FEW_VALUES and length >= 3)
        or (len(values) >= 10 and length >= 5)
    )
    if is_prose and (text := Words.of(cells)).vocabulary:
        return text
    if find_ids and (seldom_repeats or len(values) >= max(len(cells), 3)):
        return IDENTIFIER
    return category(cells, values)
