"""A file's named columns, before any is taken for a label or a feature."""

import fnmatch
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import pandas as pd

from prompt_opt.common.matrices import dense
from prompt_opt.common.types import Matrix
from prompt_opt.datasets.dataset import brief
from prompt_opt.datasets.files import DataError, composed
from prompt_opt.features.cells import AS_READ, MISSING, CellError, as_number
from prompt_opt.features.codings import Coding

__all__ = ["MISSING", "ColumnSpec", "Columns", "Frame", "as_number", "select"]

Columns: TypeAlias = Mapping[str, Coding]
ColumnSpec: TypeAlias = int | str | Sequence[str]  # see `select`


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
    weights: np.ndarray | None = None  # of the rows, where the format has them
    declared_text: Sequence[str] = ()  # columns that the format says are prose

    def __post_init__(self) -> None:
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise DataError(f"more than one column is named {repeated[0]!r}")

    def column(self, j: int) -> np.ndarray:
        return np.ravel(dense(self.values[:, [j]]))

    def texts(self, j: int) -> list[str]:
        """A column as text, with "" for a missing cell."""
        if self.spellings is not None:
            return self.spellings(j)
        if words := self.categories.get(j):
            return np.array([*words, ""], dtype=object)[np.nan_to_num(self.column(j), nan=-1).astype(int)].tolist()
        return ["" if np.isnan(v) else f"{v:.15g}" for v in self.column(j)]

    def cells(self, j: int) -> pd.Series:
        """A column as text, or as numbers if it has nothing else."""
        return self.spelled(j) if j in self.categories else pd.Series(self.column(j), name=self.names[j])

    def spelled(self, j: int) -> pd.Series:
        cells = pd.Series(self.texts(j), dtype=object, name=self.names[j])
        cells.attrs[AS_READ] = True
        return cells

    def words(self, j: int) -> list[str]:
        """The values of a text column: those declared, or for free text those that occur."""
        words = self.categories.get(j, [])
        if j not in self.free_text:
            return words
        cells = self.column(j)
        return [words[code] for code in np.unique(cells[~np.isnan(cells)]).astype(int)]

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Give an error in a cell its place in the file."""
        try:
            yield
        except CellError as error:
            raise self.located(error) from None

    def located(self, error: CellError) -> DataError:
        return self.error(error.row, self.names.index(error.column), error.problem)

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
