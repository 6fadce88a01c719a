"""A table's cells as numbers or text, whether a file or pandas gave them."""

import json
import math
import unicodedata
from collections.abc import Callable, Collection, Mapping

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

MISSING = ("", "?", "NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "#N/A")
_TRUTH = {"no": 0.0, "yes": 1.0, "false": 0.0, "true": 1.0, "n": 0.0, "y": 1.0, "f": 0.0, "t": 1.0}
_MARKS = {"space": " ", "tab": "\t", "\\t": "\t", "newline": "\n", "comma": ",", "semicolon": ";", "bar": "|"}


class CellError(ValueError):
    """A cell that cannot be read. A file's reader turns its row into a line number."""

    def __init__(self, column: object, row: int, problem: str) -> None:
        super().__init__(column, row, problem)
        self.column = str(column)
        self.row = int(row)
        self.problem = problem

    def __str__(self) -> str:
        return f"Row {self.row + 1}, column {self.column!r}: {self.problem}."


class AmbiguousCell(CellError):
    """A cell that has two readings, between which another cell of its file might decide."""


def refuse_first(cells: pd.Series, wrong: np.ndarray, problem: str, error: type[CellError] = CellError) -> None:
    """Raise for the first cell that is `wrong`, if any."""
    for row in np.flatnonzero(wrong)[:1]:
        raise error(cells.name, row, f"{by_text(cells.iloc[[row]], str, object)[0][:60]!r} {problem}")


def mark_named(word: str | None) -> str | None:
    """A separator, given as itself or by a name that is easier to type."""
    return _MARKS.get(word or "", word)


def plain_number(word: str) -> float | None:
    """The one syntax of numbers: Python's, with a true minus sign or a percent sign, and with no underscore or NaN."""
    try:
        value = float(word.replace("\u2212", "-").removesuffix("%")) / (100 if word.endswith("%") else 1)
    except ValueError:
        return None
    return None if "_" in word or math.isnan(value) else value


def as_number(word: str) -> float | None:
    """The value of a finite number, or of a word like yes or false."""
    value = _TRUTH.get(word.lower(), plain_number(word))
    return None if value is None or math.isinf(value) else value


def are_numbers(words: Collection[str]) -> bool:
    """Whether a column of these words is numeric. Single letters count only as the pair y and n, or t and f."""
    letters = {word.lower() for word in words if len(word) == 1 and word.isalpha()}
    return (letters <= set("yn") or letters <= set("tf")) and all(as_number(word) is not None for word in words)


def cell_text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, dict):
        return json.dumps(value, default=str, ensure_ascii=False)
    if isinstance(value, list | tuple | np.ndarray):
        return ", ".join(map(cell_text, value))
    text = str(value).strip()
    # Half of a character, as in a text that was cut to length, becomes "?".
    return text if text.isascii() else unicodedata.normalize("NFC", text).encode(errors="replace").decode()


def distinct(cells: pd.Series) -> tuple[list[str], np.ndarray]:
    """The different texts of a column, and each cell's place among them. An empty cell is ""."""
    tidy = str if isinstance(cells.dtype, pd.CategoricalDtype) else cell_text  # a declared value keeps its spaces
    if cells.dtype == object and tidy is cell_text:
        is_plain = infer_dtype(cells) == "string" and all(map(str.isascii, cells.dropna().to_numpy()))
        cells = cells if is_plain else cells.map(cell_text, na_action="ignore")  # lists cannot be hashed
    places, values = pd.factorize(cells)
    merged, words = pd.factorize(np.array([*map(tidy, values.tolist()), ""], dtype=object))
    merged = merged[places]
    return (list(words) if (merged == len(words) - 1).any() or words[-1] else list(words[:-1])), merged


def commonest_spellings(counts: Mapping[str, float]) -> dict[str, str]:
    """For each word, the commonest of those that differ from it at most in case."""
    commonest: dict[str, str] = {}
    for word in sorted(counts, key=lambda word: (-counts[word], word)):
        commonest.setdefault(word.casefold(), word)
    return {word: commonest[word.casefold()] for word in counts}


def merging_notes(spellings: Mapping[str, str]) -> list[str]:
    merged = [f"{word!r} as {usual!r}" for word, usual in spellings.items() if word != usual]
    more = f", and {len(merged) - 3} more" * (len(merged) > 3)
    return [f"spellings that differ only in case are merged: {', '.join(merged[:3])}{more}"] * bool(merged)


def by_text(cells: pd.Series, function: Callable[[str], object], dtype: type = float) -> np.ndarray:
    """`function` of each cell's text, computed once for each different one."""
    words, places = distinct(cells)
    return np.array([function(word) for word in words], dtype=dtype)[places]


def is_missing(cells: pd.Series) -> np.ndarray:
    return by_text(cells, MISSING.__contains__, bool)


def is_blank(cells: pd.Series) -> np.ndarray:
    """Empty cells, as against those that say `?` or `NA`."""
    return cells.isna().to_numpy() if is_numeric(cells) else by_text(cells, "".__eq__, bool)


def is_numeric(cells: pd.Series) -> bool:
    return cells.dtype.kind in "biuf"


def numbers(cells: pd.Series) -> np.ndarray:
    """The column as floats, with NaN where missing."""
    if is_numeric(cells):
        values = cells.to_numpy(np.float64, na_value=np.nan)
        refuse_first(cells, np.isinf(values), "is infinite")
        return values
    if cells.dtype.kind == "m":
        return cells.dt.total_seconds().to_numpy()
    values = by_text(cells, as_number)
    if np.isnan(values).any():
        refuse_first(cells, np.isnan(values) & ~is_missing(cells), "is no number")
    return values


def texts(cells: pd.Series) -> np.ndarray:
    """The column as text, with "" where it is missing."""
    return by_text(cells, lambda word: "" if word in MISSING else word, object)
