"""All the slots of a table together: their features, their names and their description."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pandas as pd

from prompt_opt.common.cells import by_text, is_missing, is_numeric, numbers, texts
from prompt_opt.common.matrices import side_by_side
from prompt_opt.common.tables import brief, is_sparse_column, sparse_columns
from prompt_opt.common.types import Matrix
from prompt_opt.features.calendar import Calendar
from prompt_opt.features.dates import dates
from prompt_opt.features.slots import NUMBER, Columns, Slot, Verbatim


@dataclass(frozen=True, eq=False)
class NumberedColumns(Mapping[str, Slot]):
    """The columns x1, x2 … of a matrix, which may be millions, without an entry for each."""

    width: int
    prefix: str = "x"
    first: int = 1

    def __len__(self) -> int:
        return self.width

    def __iter__(self) -> Iterator[str]:
        return (f"{self.prefix}{j}" for j in range(self.first, self.first + self.width))

    def __getitem__(self, name: str) -> Slot:
        number = name.removeprefix(self.prefix)
        if name == number or not number.isdecimal() or not 0 <= int(number) - self.first < self.width:
            raise KeyError(name)
        return NUMBER


def other_slots(columns: Columns) -> dict[str, Slot]:
    """The columns that are no plain numbers."""
    if isinstance(columns, NumberedColumns):
        return {}
    return {name: slot for name, slot in columns.items() if type(slot) is not Slot}


def feature_names(columns: Columns) -> list[str]:
    if not other_slots(columns):
        return list(columns)
    return [each for name, slot in columns.items() for each in slot.names(name)]


def feature_count(columns: Columns) -> int:
    return len(columns) + sum(len(slot.names(name)) - 1 for name, slot in other_slots(columns).items())


def coded(table: pd.DataFrame, columns: Columns) -> Matrix:
    """The features of all these columns, not yet scaled. They are sparse if any column's are."""
    if absent := [name for name in columns if name not in table.columns]:
        # A column of vectors or objects that is empty in all these rows could not be unnested.
        stems = {name for name, cells in table.items() if is_missing(cells).all()}
        if absent := [name for name in absent if re.split(r"[.[]", name)[0] not in stems]:
            raise ValueError(f"it lacks {len(absent)} of the model's feature columns: {brief(absent)}")
        table = table.reindex(columns=list(columns))
    kinds = table.dtypes.to_dict()
    parts: list[Matrix] = []
    # Sparse numbers are taken a run at a time, since there may be 50,000 columns of them.
    for in_bulk, run in groupby(columns, lambda name: type(columns[name]) is Slot and is_sparse_column(kinds[name])):
        names = list(run)
        parts += (
            [sparse_columns(table[names])]
            if in_bulk
            else [columns[name](columns[name].cells_in(table, name)) for name in names]
        )
    return side_by_side(*[part for part in parts if part.shape[1]] or [np.empty((len(table), 0))])


def describe_columns(columns: Columns, most: int = 40) -> list[str]:
    """A line for each column with its role and width. Past `most` columns, the numbers share one line."""
    shown = columns if len(columns) <= most else other_slots(columns)
    lines = [f"{name}: {slot.role}, width {len(slot.names(name))}" for name, slot in shown.items()]
    if len(lines) > most:
        lines[most:] = [f"... and {len(lines) - most} more that are no numbers"]
    if len(shown) < len(columns):
        lines.insert(0, f"{len(columns) - len(shown)} numbers, width 1 each")
    return lines


def lookalikes(words: Iterable[str]) -> Iterator[str]:
    """A note for each word that differs from an earlier one only in case, spacing or a full stop."""
    seen: dict[str, str] = {}
    for word in words:
        first = seen.setdefault("".join(unicodedata.normalize("NFKC", word).casefold().split()).rstrip("."), word)
        if first != word:
            yield f"{first!r} and {word!r} look alike, but are read as different"


def describe_features(columns: Columns, identifiers: Sequence[str]) -> list[str]:
    """Lines that say which columns are features, in which roles, and which are identifiers."""
    roles = [f"  {line}" for line in describe_columns(columns)] if other_slots(columns) else []
    return [f"features ({len(columns)}): {brief(list(columns))}", *roles, f"identifiers: {brief(identifiers)}"]


def typed_table(table: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    """These columns with their dates and numbers settled, so that any of their rows are read alike."""

    def typed(cells: pd.Series, slot: Slot) -> np.ndarray:
        if isinstance(slot, Calendar):
            return dates(cells, slot.order).to_numpy()
        if isinstance(slot, Verbatim):
            return cells.to_numpy() if is_numeric(cells) else np.where(is_missing(cells), np.nan, texts(cells))
        return numbers(cells) if type(slot) is Slot else by_text(cells, str, object)

    return pd.DataFrame({name: typed(table[name], slot) for name, slot in columns.items()})
