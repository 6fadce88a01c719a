"""xlsx workbooks, through openpyxl."""

import io
import re
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

import pandas as pd
from openpyxl import load_workbook
from openpyxl.worksheet.worksheet import Worksheet

from prompt_opt.common.tables import brief
from prompt_opt.datasets.readers.files import DataError, Writing, check_archive, check_shape, composed
from prompt_opt.datasets.readers.grid import check_widths, finished
from prompt_opt.datasets.readers.header import CellRows, head_of


def _value(cell: Any) -> object:
    """A number as it is stored, to which no decimal mark applies, and anything else as text."""
    if cell.data_type == "e":
        return "?"
    if isinstance(cell.value, int | float) and not isinstance(cell.value, bool):
        return cell.value
    # openpyxl has removed the guard before a literal _xHHHH_, so only Excel's carriage return can be told from one.
    return "" if cell.value is None else composed(str(cell.value).replace("_x000D_", "\r"))


def _rows(page: Worksheet) -> CellRows:
    """The rows that are not empty. A merged cell's value stands in all its cells, unless it is a title."""
    check_shape(page.max_row, page.max_column)
    grid = [list(map(_value, row)) for row in page.iter_rows(min_row=1, min_col=1)]
    for merged in page.merged_cells.ranges:
        first = grid[merged.min_row - 1]
        value = first[merged.min_col - 1]
        is_title = sum(cell != "" for cell in first) == 1 and merged.max_col > merged.min_col
        for row, column in () if is_title else merged.cells:
            grid[row - 1][column - 1] = value
    return [(line, row) for line, row in enumerate(grid, 1) if any(str(cell).strip() for cell in row)]


def _check_formulas(content: bytes, page: Worksheet) -> None:
    """A formula's value is stored only by a program that computes it, and would otherwise pass for an empty cell."""
    with closing(load_workbook(io.BytesIO(content), read_only=True)) as book:
        written = book[page.title]
        written.reset_dimensions()  # some programs declare them wrongly
        for cell in (cell for row in written.rows for cell in row if cell.data_type == "f"):
            stored = page[cell.coordinate]
            if stored.value is None and stored.data_type == "n":
                raise DataError(
                    f"cell {cell.coordinate} is a formula with no stored value. Open the workbook in a spreadsheet "
                    "program and save it, or write the values"
                )


def _table(rows: CellRows, writing: Writing) -> pd.DataFrame:
    head = head_of(rows, writing)
    body = rows[head.n_rows :]
    check_widths(body, width := len(head.names))
    lines = pd.Index([line for line, _ in body], name="line")
    table = pd.DataFrame([cells[:width] for _, cells in body], lines, range(width), object)
    if writing.model_columns is not None and body:  # an empty row between the header and the last row gets an answer
        first = rows[head.n_rows - 1][0] + 1 if head.n_rows else lines[0]
        table = table.reindex(pd.RangeIndex(first, lines[-1] + 1, name="line"), fill_value="")
    return finished(table, head, writing)


def _data_sheets(
    sheets: dict[str, CellRows], labels_among: Callable[[list[str]], list[str]], writing: Writing
) -> list[str]:
    """Of several sheets, those that are tables. Of several tables, those that have the labels and are no notes."""
    tables = {}
    for title, rows in sheets.items():
        with suppress(DataError):
            if len(grid := _table(rows, writing)) and grid.shape[1] > 1:
                tables[title] = grid
    labelled = [title for title, grid in tables.items() if labels_among(list(grid.columns))] or list(tables)
    notes = re.compile(r"(?i)notes?|read ?me|about|info(rmation)?|legend|codebook|(data )?dictionary")
    # A sheet that is no table but is the longest may be the data, with a fault in it.
    longest = max(map(len, tables.values()), default=0)
    faulty = [title for title, rows in sheets.items() if title not in tables and len(rows) > 50 + longest]
    return ([title for title in labelled if not notes.fullmatch(title.strip())] or labelled) + faulty


def read_workbook(content: bytes, writing: Writing, labels_among: Callable[[list[str]], list[str]]) -> pd.DataFrame:
    """Read one sheet. A cell that shows an error is missing or unknown, with a note."""
    check_archive(content)
    sheet = writing.sheet
    book = load_workbook(io.BytesIO(content), data_only=True)
    pages = [book[sheet]] if sheet in book.sheetnames else book.worksheets
    sheets = {page.title: rows for page in pages if (rows := _rows(page))}
    titles = _data_sheets(sheets, labels_among, writing) if len(sheets) > 1 else list(sheets)
    if len(titles) != 1 or sheet not in (None, *sheets):
        raise DataError(f"its sheets with data are {list(sheets)}; choose one with --sheet")
    page = book[titles[0]]
    _check_formulas(content, page)
    table = _table(sheets[page.title], writing)
    table.attrs["notes"] += [f"the table is the sheet {page.title!r}"] * (len(sheets) > 1)
    if errors := [f"{cell.coordinate} ({cell.value})" for row in page.rows for cell in row if cell.data_type == "e"]:
        table.attrs["notes"].append(f"cells that show an error count as missing or unknown: {brief(errors)}")
    return table
