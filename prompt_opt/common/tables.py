"""The one table type, a pandas DataFrame: making one, and naming its columns."""

import fnmatch
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence, Sized
from contextlib import suppress
from itertools import count, takewhile
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from prompt_opt.common.cells import CellError, refuse_first
from prompt_opt.common.frames import as_pandas, column_names
from prompt_opt.common.matrices import canonical, is_sparse

ColumnSpec: TypeAlias = int | str | Sequence[str]  # see `column_list`


def brief(names: Sequence[Any], most: int = 6) -> str:
    """List names, leaving out the middle of a long list."""
    shown = names if len(names) <= most else [*names[: most - 2], "...", names[-1]]
    return ", ".join(map(str, shown)) or "none"


def column_list(spec: ColumnSpec | None, names: Sequence[str], role: str) -> list[str]:
    """The columns that `spec` names: a count (negative from the end), "first 5", "last:5", or names.

    Names stand in a list or between commas. Each may be a pattern like `tag_*` or a range like `a..f`, and one that
    the table repeats means all its columns.
    """
    if spec is None or (isinstance(spec, Sized) and not len(spec)):
        return []
    place = {name: j for j, name in enumerate(names)}
    if isinstance(spec, str) and spec not in place:
        counted = re.fullmatch(r"(?i)(?:the )?(first|last|-|\+)?[ :=]*(\d+)", spec.strip())
        sign = -1 if counted and (counted[1] or "").lower() in ("last", "-") else 1
        spec = sign * int(counted[2]) if counted else [item.strip() for item in spec.split(",")]
    if isinstance(spec, int | np.integer):
        if not 0 < abs(int(spec)) < len(names):
            raise ValueError(f"{abs(spec)} {role} were asked for, but there are {len(names)} columns in all")
        return list(names[:spec] if spec > 0 else names[spec:])
    chosen: list[str] = []
    for item in [spec] if isinstance(spec, str) else spec:
        item = unicodedata.normalize("NFC", str(item))
        start, _, stop = item.partition("..")
        if item in place:
            found = list(takewhile(place.__contains__, (_repeat(item, k) for k in count(1))))
        elif start in place and stop in place:
            found = list(names[place[start] : place[stop] + 1])
        else:
            found = [name for name in names if fnmatch.fnmatchcase(name, item)]
        if not found:
            raise ValueError(
                f"no column is named {item!r}, which was given as {role}. The columns are {brief(names, 12)}"
            )
        chosen += found
    return list(dict.fromkeys(chosen))


def present_columns(spec: ColumnSpec | None, names: Sequence[str]) -> list[str]:
    """As `column_list`, but none where that would fail."""
    with suppress(ValueError):
        return column_list(spec, names, "")
    return []


def _repeat(name: str, count: int) -> str:
    return name if count == 1 else f"{name} #{count}"


def distinct_names(names: Iterable[str]) -> list[str]:
    """A repeated name is numbered: `Labels`, `Labels #2` and so on."""
    seen: Counter[str] = Counter()
    found = []
    for name in names:
        seen[name] += 1
        found.append(_repeat(name, seen[name]))
    return found


def table_or_matrix(X: Any) -> Any:
    """A matrix of numbers as it is, and anything else as a DataFrame whose columns have different names, as text.

    Columns without names are x1, x2 and so on.
    """
    X = as_pandas(X)
    if is_sparse(X):
        return canonical(sparse.csr_matrix(X))
    names = column_names(X)
    if names is None and (values := np.asarray(X)).dtype.kind in "biuf" and values.ndim == 2:
        return values
    table = pd.DataFrame(X)
    names = names or [f"x{j + 1}" for j in range(table.shape[1])]
    return table.set_axis(distinct_names(unicodedata.normalize("NFC", name) for name in names), axis=1)


def _is_vector(cell: object) -> bool:
    return isinstance(cell, list | np.ndarray) and len(cell) > 0 and np.asarray(cell[0]).dtype.kind in "if"


def _as_columns(cells: pd.Series) -> pd.DataFrame | None:
    """The fields of a column of objects, or the entries of a column of equally long lists of numbers."""
    present = (cell for cell in cells if isinstance(cell, str | dict | list | np.ndarray) and len(cell))
    if isinstance(first := next(present, ""), dict) and all(isinstance(cell, dict) for cell in present):
        fields = pd.json_normalize([cell if isinstance(cell, dict) else {} for cell in cells])
        return unnested(fields.add_prefix(f"{cells.name}.").set_axis(cells.index))
    if not _is_vector(first):
        return None
    gap = np.full(len(first), np.nan)
    vectors = [cell if isinstance(cell, list | np.ndarray) and len(cell) else gap for cell in cells]
    is_odd = np.array([len(vector) != len(first) for vector in vectors])
    if not (np.asarray(first, dtype=float) % 1).any() and is_odd.any():
        return None  # lists of codes
    refuse_first(cells, is_odd, f"is not as long as the column's first vector, which has {len(first)} entries")
    return pd.DataFrame(np.array(vectors, dtype=float), cells.index).add_prefix(f"{cells.name}[").add_suffix("]")


def unnested(table: pd.DataFrame, keep: Collection[str] = ()) -> pd.DataFrame:
    """The table with a column for each field of an object, such as `user.plan`, and each entry of a vector."""
    loose = [name for name, kind in table.dtypes.items() if kind == np.dtype(object) and name not in keep]
    nested = {name: wide for name in loose if (wide := _as_columns(table[name])) is not None}
    return pd.concat([nested.get(name, cells) for name, cells in table.items()], axis=1) if nested else table


def sparse_columns(table: pd.DataFrame) -> sparse.csr_matrix:
    """A table of pandas' sparse columns, whose fill value is 0, as a matrix."""
    arrays = [cells.array for _, cells in table.items()]
    starts = np.cumsum([0, *(each.npoints for each in arrays)])
    values = np.concatenate([each.sp_values for each in arrays], dtype=np.float64)
    rows = np.concatenate([each.sp_index.indices for each in arrays])
    for entry in np.flatnonzero(np.isinf(values))[:1]:
        raise CellError(
            table.columns[np.searchsorted(starts, entry, "right") - 1], rows[entry], "the value is infinite"
        )
    return sparse.csc_matrix((values, rows, starts), table.shape).tocsr()


def is_sparse_column(kind: object) -> bool:
    return isinstance(kind, pd.SparseDtype) and kind.fill_value == 0
