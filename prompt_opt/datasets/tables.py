"""CSV, TSV and xlsx: from cells to numbers and categories."""

import io
import re
from contextlib import closing, suppress

import numpy as np
import pandas as pd
from openpyxl import load_workbook
from openpyxl.cell import Cell

from prompt_opt.datasets.cells import NUMBER, Cells, Stored, find_separator, header_and_body, split_rows
from prompt_opt.datasets.dataset import brief
from prompt_opt.datasets.files import DataError, check_archive, check_shape, composed
from prompt_opt.datasets.frame import MISSING, ColumnSpec, Frame, select
from prompt_opt.datasets.tag_column import is_tag_column


def _decimal_mark(cells: pd.Series, lines: list[int], names: list[str]) -> str:
    """A comma, if cells need one and none needs a point. `1,234` alone could be either."""
    with_comma = cells[cells.str.fullmatch(r"[-+]?\d*,\d+(?:[eE][-+]?\d+)?")]
    if with_comma.empty or cells.str.fullmatch(r"[-+]?\d*\.\d+(?:[eE][-+]?\d+)?").any():
        return "."
    if with_comma.str.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}").all():
        row, j = divmod(int(with_comma.index[0]), len(names))
        raise DataError(
            f"line {lines[row]}, column {names[j]!r}: {with_comma.iloc[0]!r} may hold a decimal comma or a "
            "thousands separator. Say which with --decimal , or --decimal ."
        )
    return ","


def _frame(rows: Cells, decimal: str | None, labels: ColumnSpec | None, header: bool, ragged: bool = False) -> Frame:
    notes: list[str] = []
    names, body = header_and_body(rows, notes, ragged, header)
    check_shape(len(body), len(names))
    lines = [line for line, _ in body]
    texts = np.array([cells for _, cells in body], dtype=object).reshape(len(body), len(names))
    cells = pd.Series(texts.ravel(), dtype=str).str.replace("\u2212", "-")
    stored = np.array([isinstance(text, Stored) for text in texts.ravel()], dtype=bool)
    declared = [name for name in names if name.lower() in ("labels", "tags")]
    chosen = []
    with suppress(DataError):  # a file to predict on may lack them; any other is told so later
        chosen = select(declared if labels is None else labels, names)
    # One label column may hold tags such as 3,7, so only the other columns can show a decimal comma.
    doubtful = np.tile(np.isin(np.arange(len(names)), chosen) & (len(chosen) == 1), len(body))
    mark = decimal or _decimal_mark(cells[~stored & ~doubtful], lines, names)
    lists_tags = len(chosen) == 1 and is_tag_column(names[chosen[0]], set(texts[:, chosen[0]]), mark == ",")
    if (mark if lists_tags or decimal else _decimal_mark(cells[~stored], lines, names)) == ",":
        notes.append("numbers are read with a decimal comma")
        grouped = cells.str.fullmatch(r"[-+]?\d{1,3}(\.\d{3})+(,\d*)?") & (decimal == ",")
        is_number = cells.str.fullmatch(NUMBER.format(",")) | grouped
        plain = cells.str.replace(".", "").str.replace(",", ".")
    else:
        grouped = cells.str.fullmatch(r"[-+]?\d{1,3}(,\d{3})+(\.\d*)?") & (decimal == ".")
        is_number = cells.str.fullmatch(NUMBER.format(r"\.") + "|[-+]?(?i:inf|infinity)") | grouped
        plain = cells.str.replace(",", "")
    values = plain.where(is_number, "nan").mask(stored, cells).to_numpy(dtype=object).astype(float).reshape(texts.shape)
    missing = cells.isin(MISSING).to_numpy().reshape(texts.shape)
    categories = {}
    for j in np.flatnonzero((np.isnan(values) & ~missing).any(axis=0)):
        words, codes = np.unique(texts[~missing[:, j], j], return_inverse=True)
        categories[int(j)], values[~missing[:, j], j] = words.tolist(), codes
    return Frame(
        values,
        names,
        categories,
        lambda row: f"line {lines[row]}",
        declared_labels=declared if len(declared) == 1 else None,
        types_declared=False,
        spellings=lambda j: [_without_guard(text) for text in texts[:, j]],
        notes=notes,
        lists_tags=lists_tags,
    )


def _without_guard(text: str) -> str:
    """Drop the apostrophe that keeps a spreadsheet from running a cell as a formula."""
    return text[1:] if re.match(r"'[=+\-@]", text) else str(text)


def read_delimited(text: str, decimal: str | None, labels: ColumnSpec | None = None, header: bool = True) -> Frame:
    """Read a CSV or TSV table."""
    separator = find_separator(text)
    return _frame(split_rows(text, separator), decimal, labels, header)


def _cell_text(cell: Cell) -> str:
    if cell.data_type == "e":
        return "?"
    if isinstance(cell.value, int | float) and not isinstance(cell.value, bool):
        return Stored(int(cell.value) if cell.value % 1 == 0 else cell.value)
    return "" if cell.value is None else composed(str(cell.value))


def read_workbook(
    content: bytes, sheet: str | None, decimal: str | None, labels: ColumnSpec | None = None, header: bool = True
) -> Frame:
    """Read one sheet of an xlsx file. A cell that shows an error is missing or unknown, with a note."""
    check_archive(content)
    sheets, errors = {}, []
    with closing(load_workbook(io.BytesIO(content), read_only=True, data_only=True)) as book:
        for page in [book[sheet]] if sheet in book.sheetnames else book.worksheets:
            check_shape(page.max_row or 1, page.max_column or 1)
            page.reset_dimensions()  # some programs declare them wrongly
            grid = list(page.rows)
            errors += [f"{cell.coordinate} ({cell.value})" for row in grid for cell in row if cell.data_type == "e"]
            width = max(map(len, grid), default=0)
            texts = ([*map(_cell_text, row), *[""] * (width - len(row))] for row in grid)
            if rows := [(i, row) for i, row in enumerate(texts, 1) if "".join(row).strip()]:
                sheets[page.title] = rows
    if len(sheets) != 1 or sheet not in (None, *sheets):
        raise DataError(f"its sheets with data are {list(sheets)}; choose one with --sheet")
    frame = _frame(sheets.popitem()[1], decimal, labels, header, ragged=True)
    if errors:
        frame.notes.append(f"cells that show an error count as missing or unknown: {brief(errors)}")
    return frame
