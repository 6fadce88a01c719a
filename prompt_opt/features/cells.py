"""A table's cells as numbers, text or dates, whether a file or pandas gave them."""

import re
import unicodedata
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd

MISSING = ("", "?", "NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "#N/A")
AS_READ = "as_read"  # in `attrs`: the cells are text from a reader, in which spaces may be meant
DATE_ORDERS = ("dmy", "mdy")
_TRUTH = {"no": 0.0, "yes": 1.0, "false": 0.0, "true": 1.0, "n": 0.0, "y": 1.0, "f": 0.0, "t": 1.0}
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_TIME = r"(?:[T ,]+\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m)? ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?"
_YEAR_LAST = r"(\d{1,2})([-/.]) ?(\d{1,2})[-/.] ?(\d{4}|\d\d)"
_DATE = re.compile(
    rf"(?:\d{{4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}|(?!\d\.\d+\.\d\d$|\d+\.\d\.\d\d$){_YEAR_LAST}|(?:[a-z]{{3,9}},? )?"
    rf"(?:\d{{1,2}}(?:st|nd|rd|th|\.)?[- ]{_MONTH},?[- ]|{_MONTH} \d{{1,2}}(?:st|nd|rd|th)?,? )"
    rf"(?:\d{{4}}|\d\d)){_TIME}",
    re.IGNORECASE,
)


class CellError(ValueError):
    """A cell that cannot be read. A file's reader turns its row into a line number."""

    def __init__(self, column: object, row: int, problem: str) -> None:
        super().__init__(column, row, problem)
        self.column = str(column)
        self.row = int(row)
        self.problem = problem

    def __str__(self) -> str:
        return f"Row {self.row + 1}, column {self.column!r}: {self.problem}."


def refuse_first(cells: pd.Series, wrong: np.ndarray, problem: str) -> None:
    """Raise for the first cell that is `wrong`, if any."""
    for row in np.flatnonzero(wrong)[:1]:
        raise CellError(cells.name, row, f"{str(cells.iloc[row])[:60]!r} {problem}")


def as_number(word: str) -> float | None:
    """The value of a number, or of a word like yes or false."""
    try:
        value = float(word)
    except ValueError:
        return _TRUTH.get(word.lower())
    return value if np.isfinite(value) and "_" not in word else None


def _text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, list | tuple | np.ndarray):
        return ", ".join(map(_text, value))
    return unicodedata.normalize("NFC", str(value)).strip()


def distinct(cells: pd.Series) -> tuple[list[str], np.ndarray]:
    """The different texts of a column, and each cell's place among them. An empty cell is ""."""
    tidy = str if cells.attrs.get(AS_READ) else _text
    if cells.dtype == object and tidy is _text:
        cells = cells.map(_text, na_action="ignore")  # lists cannot be hashed
    places, values = pd.factorize(cells)
    merged, words = pd.factorize(np.array([*map(tidy, values), ""], dtype=object))
    merged = merged[places]
    return (list(words) if (merged == len(words) - 1).any() or words[-1] else list(words[:-1])), merged


def by_text(cells: pd.Series, function: Callable[[str], object], dtype: type = float) -> np.ndarray:
    """`function` of each cell's text, computed once for each different one."""
    words, places = distinct(cells)
    return np.array([function(word) for word in words], dtype=dtype)[places]


def is_missing(cells: pd.Series) -> np.ndarray:
    return by_text(cells, MISSING.__contains__, bool)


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


def looks_like_date(word: str) -> bool:
    return bool(_DATE.fullmatch(word))


def find_date_order(cells: pd.Series) -> str | None:
    """Whether dates that end with the year have the day or the month first, or None if there are none such."""
    found = [match for word in distinct(cells)[0] if (match := re.match(_YEAR_LAST, word))]
    if not found:
        return None
    if any(int(match[1]) > 12 for match in found):
        return "dmy"
    if any(int(match[3]) > 12 for match in found):
        return "mdy"
    if all(match[2] == "." for match in found):  # no country writes the month first with dots
        return "dmy"
    doubtful = by_text(cells, lambda word: bool(re.match(_YEAR_LAST, word)), bool)
    refuse_first(cells, doubtful, "may have the day or the month first. Give --date-order (date_order=), dmy or mdy")
    return None


def dates(cells: pd.Series, order: str | None) -> pd.Series:
    """The column as times with no zone. One that names its zone is taken in UTC."""
    if cells.dtype.kind == "M":
        return pd.to_datetime(cells, utc=True).dt.tz_localize(None)
    words, places = distinct(cells)
    order = order or find_date_order(cells)

    def year_first(match: re.Match) -> str:
        day, month, year = match.group(1, 3, 4) if order == "dmy" else match.group(3, 1, 4)
        century = "" if len(year) == 4 else "20" if int(year) < 69 else "19"
        return f"{century}{year}-{month:0>2}-{day:0>2}" if int(month) <= 12 else "no date"

    texts = pd.Series(
        [re.sub(f"^{_YEAR_LAST}", year_first, w) if looks_like_date(w) else None for w in words], dtype=object
    )
    times = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True).dt.as_unit("us")
    worded = times.isna() & texts.str.contains("[A-Za-z]{2}", na=False)  # the slow parser, only where it is needed
    with warnings.catch_warnings(action="ignore"):
        times[worded] = pd.to_datetime(texts[worded], format="mixed", errors="coerce", utc=True).dt.as_unit("us")
    times = times.dt.tz_localize(None).iloc[places]
    refuse_first(cells, times.isna().to_numpy() & ~is_missing(cells), "is no date, though the column holds dates")
    return times
