"""A file's named columns, before any is taken for a label or a feature."""

import fnmatch
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from prompt_opt.common.matrices import dense
from prompt_opt.common.types import Matrix
from prompt_opt.datasets.dataset import brief
from prompt_opt.datasets.files import DataError, composed

Columns = Mapping[str, list[str] | None]
ColumnSpec: TypeAlias = int | str | Sequence[str]  # see `select`
MISSING = ("", "?", "NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "#N/A")
_TRUTH = {"no": 0.0, "yes": 1.0, "false": 0.0, "true": 1.0, "n": 0.0, "y": 1.0, "f": 0.0, "t": 1.0}


@dataclass
class Frame:
    """A file's cells as numbers: a text cell holds its place in `categories[column]`, and NaN is missing."""

    values: Matrix
    names: list[str]
    categories: dict[int, list[str]]
    locate: Callable[[int], str]  # a row's place in the file, such as "line 7"
    declared_labels: ColumnSpec | None = None  # what the file itself says its labels are
    types_declared: bool = True  # false where text and numbers were told apart by their look
    spellings: Callable[[int], list[str]] | None = None  # a column's cells as they were typed
    notes: list[str] = field(default_factory=list)
    free_text: Collection[int] = ()  # declared as text, with no list of values
    lists_tags: bool = False  # the only label column holds tags, though they may look like numbers

    def __post_init__(self) -> None:
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise DataError(f"more than one column is named {repeated[0]!r}")

    def column(self, j: int) -> np.ndarray:
        return np.ravel(dense(self.values[:, [j]]))

    def texts(self, j: int) -> list[str]:
        """A column as text, with "" for a missing cell."""
        if self.spellings is not None:
            return self.spellings(j)
        words = self.categories.get(j)
        return ["" if np.isnan(v) else words[int(v)] if words else f"{v:.15g}" for v in self.column(j)]

    def words(self, j: int) -> list[str]:
        """The values of a text column: those declared, or for free text those that occur."""
        words = self.categories.get(j, [])
        if j not in self.free_text:
            return words
        cells = self.column(j)
        return [words[code] for code in np.unique(cells[~np.isnan(cells)]).astype(int)]

    def error(self, row: int, j: int, problem: str) -> DataError:
        return DataError(f"{self.locate(int(row))}, column {self.names[j]!r}: {problem}")


def select(spec: ColumnSpec, names: Sequence[str], role: str = "labels") -> list[int]:
    """The columns that `spec` names: a count (negative from the end), "first 5", "last:5", or names,
    in a list or between commas, each of which may be a pattern like `tag_*` or a range like `a..f`."""
    place = {name: j for j, name in enumerate(names)}
    if isinstance(spec, str) and spec not in place:
        counted = re.fullmatch(r"(?i)(?:the )?(first|last|-|\+)?[ :=]*(\d+)", spec.strip())
        sign = -1 if counted and (counted[1] or "").lower() in ("last", "-") else 1
        spec = sign * int(counted[2]) if counted else [item.strip() for item in spec.split(",")]
    if isinstance(spec, int | np.integer):
        if not 0 < abs(int(spec)) < len(names):
            raise DataError(f"{abs(spec)} {role} were asked for, but there are {len(names)} columns in all")
        return list(range(spec) if spec > 0 else range(len(names) + spec, len(names)))
    chosen: list[int] = []
    for item in [spec] if isinstance(spec, str) else spec:
        item = composed(str(item))
        start, _, stop = item.partition("..")
        if item in place:
            found = [place[item]]
        elif start in place and stop in place:
            found = list(range(place[start], place[stop] + 1))
        else:
            found = [j for j, name in enumerate(names) if fnmatch.fnmatchcase(name, item)]
        if not found:
            raise DataError(
                f"no column is named {item!r}, which was given as {role}. The columns are {brief(names, 12)}"
            )
        chosen += found
    return list(dict.fromkeys(chosen))


def as_number(word: str) -> float | None:
    """The value of a number, or of a word like yes or false."""
    try:
        value = float(word)
    except ValueError:
        return _TRUTH.get(word.lower())
    return value if np.isfinite(value) else None
