"""Parquet, JSON and JSON Lines, whose cells have types."""

import io
import json
from typing import cast

import numpy as np
import pandas as pd

from prompt_opt.common.extras import extra
from prompt_opt.datasets.readers.files import DataError, check_bytes, check_shape


def read_parquet(content: bytes, skipped: int) -> pd.DataFrame:
    """A named index becomes a column. These rows follow `skipped` others of the same table."""
    file = extra("parquet", "Reading Parquet", "pyarrow.parquet").ParquetFile(io.BytesIO(content))
    check_shape(file.metadata.num_rows, file.metadata.num_columns)
    check_bytes(sum(file.metadata.row_group(k).total_byte_size for k in range(file.num_row_groups)))
    table = file.read().to_pandas(integer_object_nulls=True)
    for index in (file.schema_arrow.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict):  # a range, of which only the ends are stored
            table.index = pd.Index(
                index["start"] + index["step"] * (skipped + np.arange(len(table))), name=index["name"]
            )
    table = table.reset_index(drop=not any(table.index.names))
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="row")).rename(columns=lambda name: str(name).strip())


def _parsed(text: str, first_line: int) -> object:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise DataError(f"line {first_line + error.lineno - 1} is no JSON ({error.msg})") from error


def read_json(text: str) -> pd.DataFrame:
    """One array of objects, or an object on each line."""
    if text.lstrip().startswith("["):
        unit = "row"
        records = dict(enumerate(cast(list, _parsed(text, 1)), 1))
    else:
        unit = "line"
        records = {number: _parsed(line, number) for number, line in enumerate(text.split("\n"), 1) if line.strip()}
    for number, record in records.items():
        if not isinstance(record, dict):
            raise DataError(f'{unit} {number} must hold one object, such as {{"text": "...", "tags": ["a"]}}')
    check_shape(len(records), len({key for record in records.values() for key in record}))
    return pd.DataFrame(list(records.values()), pd.Index(list(records), name=unit), dtype=object).rename(
        columns=str.strip
    )
