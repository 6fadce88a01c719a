"""The slot for a date: a trend, and the cycles of the week, the year and the day.

Most new rows are later than every training row, so nothing here is extrapolated. Where training did not see a value,
its features are missing, and so stand at their training means.
"""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from prompt_opt.common.types import Matrix
from prompt_opt.features.dates import dates
from prompt_opt.features.slots import Slot

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_PERIODS = {"year": 365.25, "day": 1.0}  # in days
LEAST_SPAN = 0.75  # of a cycle. Over a shorter time a cycle cannot be told from a trend
LEAST_WEEKDAY_SHARE = 1 / 28  # scaling would blow a rarer weekday up
WIDEST_GAP = 1 / 12  # of a cycle, across which its values are still interpolated


def _days(times: pd.Series) -> np.ndarray:
    """Since 1970."""
    return (times.to_numpy("datetime64[s]") - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")


def _turns(times: pd.Series) -> dict[str, np.ndarray]:
    """How far each time is through the year, and through the day."""
    return {"year": times.dt.day_of_year.to_numpy(float) / _PERIODS["year"], "day": _days(times) % 1}


def _circle(cycle: str) -> tuple[str, str]:
    return f"time of {cycle}, sin", f"time of {cycle}, cos"


def _widest_gap(turns: np.ndarray) -> list[float]:
    """The start and the length of the longest arc of a cycle in which there is none of these points."""
    points = np.unique(turns % 1)
    lengths = np.diff(points, append=points[0] + 1)
    return [float(points[lengths.argmax()]), float(lengths.max())]


@dataclass(frozen=True)
class Calendar(Slot):
    """Days from `origin`, the weekday, and the times of year and of day as points on a circle."""

    order: str | None
    parts: list[str] = field(default_factory=list)
    origin: float = 0.0  # in days since 1970
    span: list[float] | None = None  # the first and last training day. Up to format 3 there is none
    gaps: dict[str, list[float]] = field(default_factory=dict)  # by cycle: the `_widest_gap` that training did not see

    @property
    def role(self) -> str:
        return {"dmy": "date, day first", "mdy": "date, month first", None: "date"}[self.order]

    def count(self, cells: pd.Series, weights: np.ndarray) -> Counter:
        seconds = dates(cells, self.order).to_numpy("datetime64[s]")
        known = (weights > 0) & ~np.isnat(seconds)
        return Counter(pd.Series(weights[known]).groupby(seconds[known].astype(np.int64)).sum().to_dict())

    def fitted(self, counts: Counter) -> "Calendar":
        if len(counts) < 2:
            return Calendar(self.order)
        times = pd.Series(np.array(list(counts), dtype="datetime64[s]"))
        days = _days(times)
        length = np.ptp(days)
        parts = ["days"]
        shares = np.bincount(times.dt.day_of_week, list(counts.values()), 7) / counts.total()
        common = [name for name, share in zip(_WEEKDAYS, shares, strict=True) if share >= LEAST_WEEKDAY_SHARE]
        if length >= 7 * LEAST_SPAN and len(common) > 1:
            parts += common
        gaps = {cycle: _widest_gap(turns) for cycle, turns in _turns(times).items()}
        for cycle, (_, width) in gaps.items():
            if length >= LEAST_SPAN * _PERIODS[cycle] and width < 1 - WIDEST_GAP:
                parts += _circle(cycle)
        unseen = {cycle: gap for cycle, gap in gaps.items() if gap[1] > WIDEST_GAP}
        return Calendar(self.order, parts, float(np.median(days)), [float(days.min()), float(days.max())], unseen)

    def names(self, column: str) -> list[str]:
        return [f"{column}: {part}" for part in self.parts]

    def __call__(self, cells: pd.Series) -> Matrix:
        times = dates(cells, self.order)
        days = _days(times)
        weekday = times.dt.day_of_week.to_numpy()
        first, last = self.span or (-np.inf, np.inf)
        features = {"days": np.where((first <= days) & (days <= last), days - self.origin, np.nan)}

        seen_weekdays = [k for k, name in enumerate(_WEEKDAYS) if name in self.parts or self.span is None]
        is_seen = np.isin(weekday, seen_weekdays)
        features |= {name: np.where(is_seen, weekday == k, np.nan) for k, name in enumerate(_WEEKDAYS)}

        for cycle, turns in _turns(times).items():
            start, width = self.gaps.get(cycle, (0.0, 0.0))
            into_gap = (turns - start) % 1
            angles = np.where((into_gap > 1e-9) & (into_gap < width - 1e-9), np.nan, 2 * np.pi * turns)
            features |= dict(zip(_circle(cycle), (np.sin(angles), np.cos(angles)), strict=True))
        return np.array([features[name] for name in self.parts]).reshape(len(self.parts), len(cells)).T
