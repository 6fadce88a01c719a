"""What a table's column is: a number, a category, a date, free text or an identifier."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from prompt_opt.common.cells import MISSING, are_numbers, as_number, distinct, is_numeric, numbers, refuse_first, texts
from prompt_opt.features.calendar import Calendar
from prompt_opt.features.dates import find_date_order, looks_like_date
from prompt_opt.features.slots import FEW_VALUES, NUMBER, Category, Slot, Words
from prompt_opt.features.words import tokens, word_count

_LOOKS_NUMERIC = re.compile(r"[-+(<>~]?[$€£]?[\d.,'’ \xa0\u202f]*\d\.?([eE][-+]?\d+)?\)? ?[%€$]?")
_IDENTIFIER_NAME = re.compile(r"(?i:^(id|index|uuid|row|unnamed: \d+)$|[_ .-]id$)|[a-z]I[dD]$")
_SERIAL_NAME = re.compile(r"(?i)(^|[_ .-])(number|no\.?|nr|#)$")
_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".gif", ".bmp", ".webp", ".tif", ".tiff")


def is_named_as_identifier(name: str) -> bool:
    return bool(_IDENTIFIER_NAME.search(name))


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


def _is_prose(values: Sequence[str], seldom_repeats: bool) -> bool:
    """Whether these different values are free text, with words in common."""
    sample = values[:: -(-len(values) // 1000)]
    length = np.mean(list(map(word_count, sample)))
    is_long = (seldom_repeats and length >= 2) or length >= (3 if len(values) > FEW_VALUES else 5)
    is_many = len(values) >= 10 or (len(values) >= 3 and length >= 4)
    words = [word for text in sample for word in set(tokens(text))]
    return bool(is_long and is_many) and len(set(words)) < len(words)


def _could_number_rows(cells: pd.Series) -> bool:
    """Whether these numbers are whole, and not mostly zeros, as the count of the word `id` in texts would be."""
    entries = numbers(cells)
    return bool(not (entries % 1 > 0).any() and np.mean(entries == 0) <= 0.5)


def find_slot(cells: pd.Series, date_order: str | None, find_ids: bool = True) -> Slot | None:
    """A column's slot, not yet fitted, or None for an identifier. docs/tables.md has the rules."""
    is_named = find_ids and is_named_as_identifier(str(cells.name))
    if find_ids and _SERIAL_NAME.search(str(cells.name)) and len(cells) >= 10:  # unlike a count, it does not repeat
        is_named = is_named or len(distinct(cells)[0]) >= 0.98 * len(cells)
    if find_ids and holds_image_paths(cells):
        return None
    if cells.dtype.kind == "M":
        return Calendar(date_order)
    if is_numeric(cells) or cells.dtype.kind == "m":
        return None if is_named and is_numeric(cells) and _could_number_rows(cells) else NUMBER
    if isinstance(cells.dtype, pd.CategoricalDtype):
        declared = list(map(str, cells.cat.categories))
        if are_numbers(declared) and set(map(as_number, declared)) <= {0, 1}:
            return NUMBER
        return None if find_ids and len(cells) >= 3 and cells.is_unique else Category(declared, ("",))
    words, places = distinct(cells)
    present = np.array([word not in MISSING for word in words], dtype=bool)
    values = [word for word in words if word not in MISSING]
    counts = np.bincount(places, minlength=len(words))[present]
    if are_numbers(values):
        return None if is_named and _could_number_rows(cells) else NUMBER
    if is_named:
        return None
    if 2 * counts[list(map(looks_like_date, values))].sum() > counts.sum():
        return Calendar(date_order or find_date_order(cells))
    _refuse_spoilt_number(cells, words, places, present[places])
    seldom_repeats = len(values) >= 10 and 2 * (counts == 1).sum() > counts.sum()
    if _is_prose(values, seldom_repeats):
        return Words()
    return None if find_ids and (seldom_repeats or len(values) >= max(len(cells), 3)) else Category()


def holds_image_paths(cells: pd.Series) -> bool:
    """Whether nine in ten of a column's first cells end as the names of images do."""
    if cells.dtype.kind != "O":
        return False
    endings = [text.lower().endswith(_IMAGE_SUFFIXES) for text in texts(cells.iloc[:200]) if text]
    return bool(endings) and bool(np.mean(endings) >= 0.9)
