"""CSV, TSV and xlsx."""

import io
import re
from contextlib import closing, suppress

import numpy as np
from openpyxl import load_workbook
from openpyxl.cell import Cell

from prompt_opt.datasets.cells import Cells, Stored, find_separator, header_and_body, split_rows
from prompt_opt.datasets.dataset import brief
from prompt_opt.datasets.files import DataError, check_archive, check_shape, composed
from prompt_opt.datasets.frame import ColumnSpec, Frame
from prompt_opt.datasets.grid import Grid, Marks, label_places, to_frame
from prompt_opt.datasets.regular_csv import regular_grid
from prompt_opt.features.cells import MISSING

__all__ = ["MISSING", "Cells", "read_delimited", "read_workbook"]


def _grid(rows: Cells, header: bool, ragged: bool = False) -> Grid:
    notes: list[str] = []
    names, body = header_and_body(rows, notes, ragged, header)
    lines = [line for line, _ in body]
    columns = list(zip(*(cells for _, cells in body), strict=True)) or [()] * len(names)
    return Grid(names, len(lines), columns.__getitem__, lambda row: f"line {lines[row]}", notes=notes)


def read_delimited(
    text: str, decimal: str | None, labels: ColumnSpec | None = None, header: bool = True, thousands: str | None = None
) -> Frame:
    """Read a CSV or TSV table."""
    separator = find_separator(text)
    marks = Marks(decimal, thousands)
    grid = regular_grid(text, separator, marks, labels, header) or _grid(split_rows(text, separator), header)
    return to_frame(grid, marks, labels)


def _cell_text(cell: Cell) -> str:
    if cell.data_type == "e":
        return "?"
    if isinstance(cell.value, int | float) and not isinstance(cell.value, bool):
        return Stored(int(cell.value) if cell.value % 1 == 0 else cell.value)
    return "" if cell.value is None else composed(str(cell.value))


def _data_sheets(sheets: dict[str, Cells], labels: ColumnSpec | None, header: bool) -> list[str]:
    """Of several sheets, those that are tables. Of several tables, those that have the labels and are no notes."""
    tables = {}
    for title, rows in sheets.items():
        with suppress(DataError):
            if (grid := _grid(rows, header, ragged=True)).n_rows:
                tables[title] = grid
    labelled = [title for title, grid in tables.items() if label_places(grid.names, labels)] or list(tables)
    notes = re.compile(r"(?i)notes?|read ?me|about|info(rmation)?|legend|codebook|(data )?dictionary")
    # A sheet that is no table but is the longest may be the data, with a fault in it.
    faulty = [
        t
        for t in sheets
        if t not in tables and len(sheets[t]) > 50 + max((g.n_rows for g in tables.values()), default=0)
    ]
    return ([title for title in labelled if not notes.fullmatch(title.strip())] or labelled) + faulty


def read_workbook(
    content: bytes,
    sheet: str | None,
    decimal: str | None,
    labels: ColumnSpec | None = None,
    header: bool = True,
    thousands: str | None = None,
) -> Frame:
    """Read one sheet of an xlsx file. A cell that shows an error is missing or unknown, with a note."""
    check_archive(content)
    sheets = {}
    errors = {}
    with closing(load_workbook(io.BytesIO(content), read_only=True, data_only=True)) as book:
        for page in [book[sheet]] if sheet in book.sheetnames else book.worksheets:
            check_shape(page.max_row or 1, page.max_column or 1)
            page.reset_dimensions()  # some programs declare them wrongly
            grid = list(page.rows)
            errors[page.title] = [f"{c.coordinate} ({c.value})" for row in grid for c in row if c.data_type == "e"]
            width = max(map(len, grid), default=0)
            texts = ([*map(_cell_text, row), *[""] * (width - len(row))] for row in grid)
            if rows := [(i, row) for i, row in enumerate(texts, 1) if "".join(row).strip()]:
                sheets[page.title] = rows
    titles = _data_sheets(sheets, labels, header) if len(sheets) > 1 else list(sheets)
    if len(titles) != 1 or sheet not in (None, *sheets):
        raise DataError(f"its sheets with data are {list(sheets)}; choose one with --sheet")
    table = _grid(sheets[titles[0]], header, ragged=True)
    table.stored = {
        j: np.array([float(text) if isinstance(text, Stored) else np.nan for text in table.texts(j)])
        for j in range(len(table.names))
    }
    table.notes += [f"the table is the sheet {titles[0]!r}"] * (len(sheets) > 1)
    if faults := errors[titles[0]]:
        table.notes.append(f"cells that show an error count as missing or unknown: {brief(faults)}")
    return to_frame(table, Marks(decimal, thousands), labels)


def is_one_column(text: str, header: bool) -> bool:
    """Whether a file of labels has just a cell a line. Without a header, lines of tags differ in their commas."""
    widths = [len(cells) for _, cells in split_rows(text, find_separator(text), 50)]
    under_a_title = len(set(widths[1:])) == 1 and widths[1] > 1
    return bool(widths) and (
        widths[0] == 1 and not under_a_title if header else set(widths) == {1} or len(set(widths)) > 1
    )


def read_one_column(text: str, header: bool) -> Frame:
    """Each line is a row, even an empty one."""
    lines = [line.strip() for line in text.removesuffix("\n").split("\n")]
    cells = [line[1:-1].replace('""', '"') if re.fullmatch(r'"([^"]|"")*"', line) else line for line in lines]
    name, cells = (cells[0], cells[1:]) if header else ("labels", cells)
    return to_frame(Grid([name], len(cells), lambda _: cells, lambda row: f"line {row + 1 + header}"), Marks(), [name])
