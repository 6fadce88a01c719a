"""Dates as people write them."""

import re

import numpy as np
import pandas as pd

from prompt_opt.common.cells import (
    AmbiguousCell,
    are_numbers,
    by_text,
    distinct,
    is_missing,
    is_numeric,
    numbers,
    plain_number,
    refuse_first,
    texts,
)

DATE_ORDERS = ("dmy", "mdy")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_ZONE = r" ?(?:Z|UTC|GMT)?([-+]\d\d?(?::?\d\d)?)?"
_TIME = rf"(?:(?:[T ,]+| at )(\d{{1,2}}):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s?([ap]m)?{_ZONE})?"
_YEAR_LAST = r"(\d{1,2})([-/.]) ?(\d{1,2})[-/.] ?(\d{4}|\d\d)"
_DATE = re.compile(
    rf"(\d{{4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}|(?!\d\.\d+\.\d\d$|\d+\.\d\.\d\d$){_YEAR_LAST}|(?:[a-z]{{3,9}},? )?"
    rf"(?:\d{{1,2}}(?:st|nd|rd|th|\.)?[-/ ]{_MONTH},?[-/ ]|{_MONTH} \d{{1,2}}(?:st|nd|rd|th)?,? )"
    rf"(?:\d{{4}}|\d\d)){_TIME}",
    re.IGNORECASE,
)
_TIME_NAME = re.compile(
    r"(?i)date|datum|fecha|time|when|day|created|updated|opened|closed|posted|[_ ](at|on)$|^(month|period|ts|dt)$"
)
# Ways to count time: the count at the start of 1970, and the count in a day. They are Excel's, and Unix's two.
_CLOCKS = ((25_569, 1), (0, 86_400), (0, 86_400_000))
_RUN_TOGETHER = {6: "%Y%m", 8: "%Y%m%d", 14: "%Y%m%d%H%M%S"}  # by the count of digits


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
    problem = "may have the day or the month first. Give --date-order (date_order=), dmy or mdy"
    refuse_first(cells, doubtful, problem, AmbiguousCell)
    return None


def _days_counted(counts: np.ndarray, first_year: int, last_year: int) -> np.ndarray:
    """Days since 1970, by the clock under which a count falls within these years, and NaN where there is none."""
    days = np.full(len(counts), np.nan)
    for start, in_a_day in _CLOCKS[::-1]:
        found = (counts - start) / in_a_day
        earliest = first_year if start else 1980  # a small count of seconds is no date
        days = np.where((found >= (earliest - 1970) * 365) & (found <= (last_year - 1970) * 365), found, days)
    for digits, form in _RUN_TOGETHER.items():
        years = counts // 10 ** (digits - 4)
        if (fits := (first_year <= years) & (years <= last_year) & (counts == counts.round())).any():
            times = pd.to_datetime(counts[fits].astype(np.int64).astype(str), format=form, errors="coerce")
            days[fits] = (times - pd.Timestamp(0)) / pd.Timedelta(days=1)
    return days


def counts_time(cells: pd.Series) -> bool:
    """Whether all the values of a column of numbers are recent dates.

    It must be named as a time is, unless they are many and as unmistakable as 20240131.
    """
    is_named = _TIME_NAME.search(str(cells.name))
    has_eight_digits = cells.dtype in (np.int64, np.float64) and any(1e7 < each < 1e8 for each in cells.to_numpy()[:5])
    if not (has_eight_digits or (is_named and (is_numeric(cells) or are_numbers(set(texts(cells)) - {""})))):
        return False
    counts = np.unique(numbers(cells))
    counts = counts[~np.isnan(counts)]
    if not is_named and (len(counts) < 10 or counts[0] < 1e7 or counts[-1] > 1e8):
        return False
    return bool(len(counts)) and not np.isnan(_days_counted(counts, 1990, 2070)).any()


def _as_iso(word: str, order: str | None) -> str | None:
    """The date in the one form that pandas reads quickly and without a guess."""
    if not (match := _DATE.fullmatch(word)):
        return None
    date, *_, hour, minute, second, half, zone = match.groups()
    parts = re.findall(r"\d+", date)
    if named := re.findall(_MONTH, date.lower()):
        (day, year), month = parts, _MONTHS.index(named[-1][:3]) + 1
    elif len(parts[0]) == 4:
        year, month, day = parts
    else:
        day, month, year = parts if order == "dmy" else (parts[1], parts[0], parts[2])
    century = "" if len(year) == 4 else "20" if int(year) < 69 else "19"
    hours = int(hour or 0) % 12 + 12 * (half.lower() == "pm") if half else int(hour or 0)
    offset = re.sub(r"^([-+])(\d)(?!\d)", r"\g<1>0\2", zone or "")
    time = f"{hours:02}:{minute or '00'}:{(second or '00').replace(',', '.')}"
    return f"{century}{year}-{month:0>2}-{day:0>2}T{time}{offset}"


def dates(cells: pd.Series, order: str | None) -> pd.Series:
    """The column as times with no zone. One that names its zone is taken in UTC."""
    if cells.dtype.kind == "M":
        return pd.to_datetime(cells, utc=True).dt.tz_localize(None)
    words, places = distinct(cells)
    order = order or find_date_order(cells)
    written = pd.Series([_as_iso(word, order) for word in words], dtype=object)
    times = pd.to_datetime(written, format="ISO8601", errors="coerce", utc=True).dt.tz_localize(None).dt.as_unit("us")
    days = _days_counted(np.array(list(map(plain_number, words)), dtype=float), 1910, 2200)
    times = times.fillna(pd.Series((days * 86_400).round().astype("datetime64[s]"))).iloc[places]
    refuse_first(cells, times.isna().to_numpy() & ~is_missing(cells), "is no date, though the column holds dates")
    return times
