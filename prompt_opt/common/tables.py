"""The one table type, a pandas DataFrame: making one, and naming its columns."""

import fnmatch
import re
import unicodedata
from collections.abc import Collection, Sequence, Sized
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from prompt_opt.common.frames import as_pandas, column_names

ColumnSpec: TypeAlias = int | str | Sequence[str]  # see `select`


def brief(names: Sequence[Any], most: int = 6) -> str:
    """List names, leaving out the middle of a long list."""
    shown = names if len(names) <= most else [*names[: most - 2], "...", names[-1]]
    return ", ".join(map(str, shown)) or "none"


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
            raise ValueError(f"{abs(spec)} {role} were asked for, but there are {len(names)} columns in all")
        return list(range(spec) if spec > 0 else range(len(names) + spec, len(names)))
    chosen: list[int] = []
    for item in [spec] if isinstance(spec, str) else spec:
        item = unicodedata.normalize("NFC", str(item))
        start, _, stop = item.partition("..")
        if item in place:
            found = [place[item]]
        elif start in place and stop in place:
            found = list(range(place[start], place[stop] + 1))
        else:
            found = [j for j, name in enumerate(names) if fnmatch.fnmatchcase(name, item)]
        if not found:
            raise ValueError(
                f"no column is named {item!r}, which was given as {role}. The columns are {brief(names, 12)}"
            )
        chosen += found
    return list(dict.fromkeys(chosen))


def column_list(spec: ColumnSpec | None, names: Sequence[str], role: str) -> list[str]:
    """The names of the columns that `select` finds. None names no column."""
    if spec is None or (isinstance(spec, Sized) and not len(spec)):
        return []
    return [names[j] for j in select(spec, names, role)]


def as_table(X: Any) -> pd.DataFrame:
    """A DataFrame whose columns have different names, as text. Columns without names are x1, x2 and so on."""
    table = pd.DataFrame(as_pandas(X))
    names = column_names(table) or [f"x{j + 1}" for j in range(table.shape[1])]
    table = table.set_axis([unicodedata.normalize("NFC", name) for name in names], axis=1)
    if table.columns.has_duplicates:
        raise ValueError(f"more than one column is named {table.columns[table.columns.duplicated()][0]!r}")
    return table


def _as_columns(cells: pd.Series) -> pd.DataFrame | None:
    """The fields of a column of objects, or the entries of a column of equally long lists of numbers."""
    if len(cells) and isinstance(cells.iloc[0], str):
        return None
    present = cells.dropna()
    if len(present) and isinstance(present.iloc[0], dict) and all(isinstance(cell, dict) for cell in present):
        fields = pd.json_normalize([cell if isinstance(cell, dict) else {} for cell in cells])
        return unnested(fields.add_prefix(f"{cells.name}.").set_axis(cells.index))
    if len(present) and isinstance(cells.iloc[0], list | np.ndarray):
        with suppress(ValueError):
            if (values := np.array(cells.tolist())).dtype.kind in "if" and values.ndim == 2 and values.size:
                return pd.DataFrame(values, cells.index).add_prefix(f"{cells.name}[").add_suffix("]")
    return None


def unnested(table: pd.DataFrame, keep: Collection[str] = ()) -> pd.DataFrame:
    """The table with a column for each field of an object, such as `user.plan`, and each entry of a vector."""
    loose = [name for name, kind in table.dtypes.items() if kind == np.dtype(object) and name not in keep]
    nested = {name: wide for name in loose if (wide := _as_columns(table[name])) is not None}
    if not nested:
        return table
    flat = pd.concat([nested.get(name, cells) for name, cells in table.items()], axis=1)
    flat.attrs = table.attrs
    return flat


def expected_labels(names: Sequence[str], labels: ColumnSpec | None) -> list[str]:
    """The label columns, as far as they are there. By default that is any called `labels` or `tags`."""
    if labels is None:
        return [name for name in names if name.lower() in ("labels", "tags")]
    if isinstance(labels, OptionalColumns):
        wanted = set(labels)
        return [name for name in names if name in wanted]
    with suppress(ValueError):
        return column_list(labels, names, "labels")
    return []


class OptionalColumns(tuple):
    """Names of columns, of which a table may have all, some or none."""
