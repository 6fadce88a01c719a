"""Pairing DataFrames and Series by their index and columns, in place of by position."""

import re
from collections.abc import Sequence
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

Value = TypeVar("Value")


def _axis(table: object, name: str) -> "pd.Index | None":
    return getattr(table, name, None) if hasattr(table, "iloc") else None


def _only_counts(axis: "pd.Index") -> bool:
    """Whether this is pandas' default 0, 1, 2 …, which may name rows or may be left over from a reset."""
    return getattr(axis, "start", None) == 0 and axis.step == 1


def _places(given: "pd.Index | None", wanted: "pd.Index | None", subject: str) -> np.ndarray | None:
    """Where each of `wanted` stands in `given`, or None if they pair by position."""
    if given is None or wanted is None or len(given) != len(wanted) or given.equals(wanted):
        return None
    ours, theirs = (axis.to_flat_index().map(str) for axis in (given, wanted))
    shared = ours.isin(theirs)
    unnamed = _only_counts(given) or _only_counts(wanted)
    same_names = shared.all() and theirs.isin(ours).all()
    if ours.equals(theirs) or not shared.any() or (unnamed and not same_names):
        return None
    if same_names and ours.is_unique and not unnamed:
        return ours.get_indexer(theirs)
    raise ValueError(
        f"{subject} are named differently or stand in another order, so it is not clear which belong together. "
        "Put them in one order, as Y.loc[X.index] does, or pair them by position with .reset_index(drop=True)."
    )


def rows_like(value: Value, reference: object, subject: str) -> Value:
    """`value` with its rows in the order of `reference`'s index, if both have one. `subject` names the two."""
    places = _places(_axis(value, "index"), _axis(reference, "index"), f"The rows of {subject}")
    return value if places is None else cast("pd.DataFrame", value).iloc[places]


def cells_like(value: Value, reference: object, subject: str) -> Value:
    """As `rows_like`, for the columns too."""
    value = rows_like(value, reference, subject)
    places = _places(_axis(value, "columns"), _axis(reference, "columns"), f"The columns of {subject}")
    return value if places is None else cast("pd.DataFrame", value).iloc[:, places]


def columns_named(table: Value, names: Sequence[str], subject: str) -> Value:
    """A DataFrame's columns in the order of `names`. Anything without column names passes as it is."""
    if (found := column_names(table)) is None or found == list(names):
        return table
    if absent := [name for name in names if name not in found]:
        raise ValueError(f"{subject} lacks {len(absent)} of the columns that are needed, such as {absent[0]!r}.")
    return cast("pd.DataFrame", table).iloc[:, [found.index(name) for name in names]]


def column_names(table: object) -> list[str] | None:
    """A DataFrame's column names as text, unless it only counts its columns."""
    is_arrow = hasattr(type(table), "column_names")  # pyarrow's `columns` are the data
    columns = getattr(table, "column_names" if is_arrow else "columns", None)
    if columns is None or list(columns) == list(range(len(columns))):
        return None
    return [str(name) for name in columns]


def check_same_order(X: object, Y: object) -> None:
    """For a step that drops X's index, after which nothing could put the rows of Y right."""
    if rows_like(Y, X, "X and Y") is not Y:
        raise ValueError("The rows of X and Y stand in different orders. Inside a Pipeline, pass Y.loc[X.index].")


def weights_like(value: Value, X: object, Y: object) -> Value:
    """A Series of one value a row, in the order of X's index or, if X has none, of Y's."""
    return rows_like(value, X if hasattr(X, "iloc") else Y, "the data and its weights or groups")


def as_in_training(estimator: object, X: Value) -> Value:
    """A DataFrame's columns by name, for an estimator that was fitted to a file and so has `column_names_`."""
    names = getattr(estimator, "column_names_", None)
    found = column_names(X)
    if names is None or found is None:
        return X
    if all(re.fullmatch(r"[xf]\d+", name) for name in names) and not set(names) & set(found):
        return cast(Value, np.asarray(X))  # the file's columns had no names of their own
    return cast(Value, np.asarray(columns_named(X, names, "X")))


def as_pandas(value: Value) -> Value:
    """A table or column of polars or pyarrow as one of pandas, with its names. Anything else passes as it is."""
    return cast(Any, value).to_pandas() if hasattr(type(value), "to_pandas") else value
