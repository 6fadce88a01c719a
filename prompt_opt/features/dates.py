"""Dates as people write them."""

import re
import warnings

import pandas as pd

from prompt_opt.common.cells import by_text, distinct, is_missing, refuse_first

DATE_ORDERS = ("dmy", "mdy")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_TIME = r"(?:[T ,]+\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m)? ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?"
_YEAR_LAST = r"(\d{1,2})([-/.]) ?(\d{1,2})[-/.] ?(\d{4}|\d\d)"
_DATE = re.compile(
    rf"(?:\d{{4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}|(?!\d\.\d+\.\d\d$|\d+\.\d\.\d\d$){_YEAR_LAST}|(?:[a-z]{{3,9}},? )?"
    rf"(?:\d{{1,2}}(?:st|nd|rd|th|\.)?[- ]{_MONTH},?[- ]|{_MONTH} \d{{1,2}}(?:st|nd|rd|th)?,? )"
    rf"(?:\d{{4}}|\d\d)){_TIME}",
    re.IGNORECASE,
)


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
