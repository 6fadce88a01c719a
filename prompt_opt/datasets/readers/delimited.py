"""CSV and TSV. CleverCSV finds the separator, and the csv module splits the cells, which all stay text.

pandas' reader is not used, since it gives no line numbers and pads a short row in silence.
"""

import csv
import io
import re
from functools import lru_cache
from itertools import islice

import pandas as pd
from clevercsv import Detector

from prompt_opt.datasets.readers.files import DataError
from prompt_opt.datasets.readers.grid import CellRows, table_of


def _separator(text: str) -> str:
    if hint := re.match(r'"?sep=(.)"?\n', text):  # Excel's way to say it
        return hint[1]
    sample = "".join(islice(io.StringIO(text[:100_000]), 50))
    dialect = Detector().detect(sample, delimiters=list(",;\t|")) if sample.strip() else None
    return (dialect and dialect.delimiter) or ","


def _split(lines: list[str], separator: str) -> CellRows:
    """The rows that are not empty."""
    csv.field_size_limit(max(csv.field_size_limit(), 10_000_000))  # a cell may hold a whole document
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    shared = lru_cache(2**16)(str)  # one object for equal cells, which spares memory and cache misses
    rows = []
    line = 1
    try:
        for cells in reader:
            if reader.line_num > line:  # a stray quote would swallow the next rows in silence, so be strict here
                record = [re.sub(r'"[ ]+(?=[,;|\t]|$)', '"', each) for each in lines[line - 1 : reader.line_num]]
                list(csv.reader(record, delimiter=separator, skipinitialspace=True, strict=True))
            if any(map(str.strip, cells)):
                rows.append((line, list(map(shared, cells))))
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"line {line}: {error}; a quote may be left open") from error
    return rows


def _is_one_column(rows: CellRows, header: bool) -> bool:
    """Whether each line is one cell, though some hold commas. Without a header, lines differ in their commas."""
    first, *others = [len(cells) for _, cells in rows[:50]]
    if not header:
        return {first, *others} == {1} or len({first, *others}) > 1
    return first == 1 and not (len(others) > 1 and len(set(others)) == 1 and others[0] > 1)


def read_delimited(text: str, header: bool = True, may_be_one_column: bool = False) -> pd.DataFrame:
    """Read a table. In a file of one column, every line after the header is a row, even an empty one."""
    lines = io.StringIO(text).readlines()
    rows = _split(lines, _separator(text))
    if rows and (all(len(cells) == 1 for _, cells in rows) or (may_be_one_column and _is_one_column(rows, header))):
        records = csv.reader(lines, delimiter="\0", skipinitialspace=True)
        rows = [(records.line_num, cells or [""]) for cells in records]
        rows = rows[next(place for place, (_, cells) in enumerate(rows) if cells[0].strip() or not header) :]
    return table_of(rows, header)
