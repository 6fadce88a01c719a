"""Parquet and JSON Lines, whose cells have types."""

import io
import json
from collections.abc import Callable
from contextlib import suppress
from functools import cache

import numpy as np
import pandas as pd

from prompt_opt.common.extras import extra
from prompt_opt.datasets.files import DataError, check_bytes, check_shape, composed
from prompt_opt.datasets.frame import ColumnSpec, Frame
from prompt_opt.datasets.grid import Grid, Marks, label_places, to_frame


def _text(value: object) -> str:
    if isinstance(value, list | np.ndarray):
        return composed(json.dumps([str(each) for each in value], ensure_ascii=False))
    if isinstance(value, float) and value.is_integer():
        return f"{value:.0f}"
    return "" if pd.isna(value) else composed(str(value)).strip()


def _vectors(cells: pd.Series) -> pd.DataFrame | None:
    """A column of equally long lists of numbers, such as embeddings, as columns of its own."""
    if cells.dtype == object and len(cells) and isinstance(cells.iloc[0], list | np.ndarray):
        with suppress(ValueError):
            if (values := np.array(cells.tolist())).dtype.kind in "if" and values.ndim == 2 and values.size:
                return pd.DataFrame(values).add_prefix(f"{cells.name}[").add_suffix("]")
    return None


def _frame(table: pd.DataFrame, locate: Callable[[int], str], marks: Marks, labels: ColumnSpec | None) -> Frame:
    table = table.rename(columns=lambda name: composed(str(name)).strip())
    chosen = label_places(list(table.columns), labels)
    parts = [table.iloc[:, j] for j in range(table.shape[1])]
    table = pd.concat(
        [part if j in chosen or (wide := _vectors(part)) is None else wide for j, part in enumerate(parts)], axis=1
    )
    names = list(table.columns)
    typed = [table.iloc[:, j].infer_objects() for j in range(table.shape[1])]
    numbers = {
        j: cells.to_numpy(np.float64, na_value=np.nan) for j, cells in enumerate(typed) if cells.dtype.kind in "biuf"
    }
    texts = cache(lambda j: list(map(_text, typed[j].astype(object))))
    return to_frame(Grid(names, len(table), texts, locate, numbers), marks, labels)


def read_parquet(content: bytes, marks: Marks, labels: ColumnSpec | None) -> Frame:
    """A named index becomes a column."""
    file = extra("parquet", "Reading Parquet", "pyarrow.parquet").ParquetFile(io.BytesIO(content))
    check_shape(file.metadata.num_rows, file.metadata.num_columns)
    check_bytes(sum(file.metadata.row_group(k).total_byte_size for k in range(file.num_row_groups)))
    table = file.read().flatten().to_pandas(integer_object_nulls=True)
    return _frame(table.reset_index(drop=not any(table.index.names)), lambda row: f"row {row + 1}", marks, labels)


def read_json_lines(text: str, marks: Marks, labels: ColumnSpec | None) -> Frame:
    """An object a line. A nested object's fields become columns such as `user.plan`."""
    lines = []
    records = []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            records.append(json.loads(line))
        except ValueError as error:
            raise DataError(f"line {number} is no JSON ({error}); each line must hold one whole object") from error
        if not isinstance(records[-1], dict):
            raise DataError(f'line {number} must hold one object, such as {{"text": "...", "tags": ["a"]}}')
        lines.append(number)
    if not any(records):
        raise DataError("it has no data rows")
    check_shape(len(records), len({key for record in records for key in record}))
    return _frame(pd.json_normalize(records), lambda row: f"line {lines[row]}", marks, labels)
