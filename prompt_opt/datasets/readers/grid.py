"""The rows of a CSV file or a sheet below its header: their widths, and those that are no data."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from prompt_opt.common.cells import by_text, cell_text, is_blank, is_numeric, plain_number
from prompt_opt.common.tables import distinct_names
from prompt_opt.datasets.readers.files import DataError, Writing
from prompt_opt.datasets.readers.header import Head


def is_filled(cell: object) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def check_widths(rows: Iterable[tuple[int, list[Any]]], width: int) -> None:
    for line, cells in rows:
        if len(cells) != width and any(map(is_filled, cells[width:] if len(cells) > width else cells)):
            raise DataError(
                f"line {line} has {len(cells)} cells, but the header has {width}. Correct it, or give --separator or "
                "--header-rows if they were misjudged"
            )


def _number(word: str) -> float | None:
    return plain_number(word.replace(",", "."))


def _ends_in_its_sum(cells: pd.Series) -> bool:
    values = cells.to_numpy(float) if is_numeric(cells) else by_text(cells, _number)
    return bool(np.nanmax(values[:-1], initial=0) < values[-1] and np.isclose(np.nansum(values[:-1]), values[-1], 1e-4))


def _check_totals(table: pd.DataFrame) -> None:
    """A last row that holds the sums or the count of the others, or that only says Total."""
    last = [cell_text(cell) if pd.notna(cell) else "" for cell in table.iloc[-1]]
    are_sums = [_ends_in_its_sum(table.iloc[:, j]) for j, cell in enumerate(last[:50]) if _number(cell)]
    says_total = re.fullmatch(r"(?i)(grand )?(totals?|sum):?", last[0])
    has_no_more = len(last) > 1 and set(last[1:]) <= {"", str(len(table) - 1)}
    if (2 * sum(are_sums) > len(are_sums) and len(table) > 5) or (says_total and (any(are_sums) or has_no_more)):
        raise DataError(f"line {table.index[-1]} looks like a row of totals. Delete it or, if it is data, move it up")


def rows_where(table: pd.DataFrame, test: Callable[[pd.Series], np.ndarray]) -> pd.Index:
    """The lines on which every cell passes the test. Columns of numbers settle that soonest."""
    rows = np.arange(len(table))
    for _, cells in sorted(table.items(), key=lambda item: not is_numeric(item[1])):
        rows = rows[test(cells.iloc[rows])] if len(rows) else rows
    return table.index[rows]


def finished(table: pd.DataFrame, head: Head, writing: Writing, keep_empty_rows: bool = False) -> pd.DataFrame:
    """The cells below the head, under its names, less empty unnamed columns and, unless to predict, empty rows."""
    is_to_predict = writing.model_columns is not None
    named = table[[j for j, name in enumerate(head.names) if name]]
    repeats = rows_where(named, lambda cells: (cells == head.names[cells.name]).to_numpy(bool, na_value=False))
    if named.shape[1] > 1 and len(repeats):
        raise DataError(f"line {repeats[0]} repeats the header. If there is none, give --no-header")
    table = table[[j for j, name in enumerate(head.names) if name or not is_blank(table[j]).all()]]
    if not (keep_empty_rows or is_to_predict) and len(empty := rows_where(table, is_blank)):
        table = table.drop(index=empty)
    table = table.set_axis(distinct_names(head.names[j] or f"Unnamed: {j}" for j in table.columns), axis=1)
    if len(table) > 1 and not is_to_predict:
        _check_totals(table)
    table.attrs = {"notes": head.notes, "header_rows": head.n_rows}
    return table
