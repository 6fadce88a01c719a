"""From rows of cells, as CSV and xlsx give them, to a table with a header."""

import re
from collections import Counter
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from prompt_opt.common.cells import MISSING, cell_text, plain_number
from prompt_opt.datasets.readers.files import DataError, check_shape

CellRows: TypeAlias = list[tuple[int, list[Any]]]  # each row with its line number; a cell is text, or a stored value


def _is_filled(cell: object) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def _is_number(cell: object) -> bool:
    return plain_number(str(cell).replace(",", ".")) is not None


def _looks_like_data(header: list[str], body: CellRows) -> bool:
    """Whether the first row has numbers over the columns of numbers, and nothing to mark it as names."""
    numbers = [j for j, name in enumerate(header) if _is_number(name)]
    counting = all(header[j].isdecimal() and header.count(header[j]) == 1 for j in numbers)
    if 2 * len(numbers) > len(header) and not counting:
        return True
    if not numbers or {"labels", "tags"} & {name.lower() for name in header}:
        return False
    others = (j for j in range(len(header)) if j not in numbers)
    below = {j: {str(cells[j]).strip() for _, cells in body} - set(MISSING) for j in others}
    if any(all(map(_is_number, cells)) for cells in below.values()):
        return False
    return not counting or any(header[j] in cells or re.search("[>|]", header[j]) for j, cells in below.items())


def _header_place(rows: CellRows, ragged: bool) -> int:
    """The first row that is no title. A title fills under half of the table's width."""
    filled = [sum(map(_is_filled, cells)) for _, cells in rows[:50]]
    widths = Counter(len(cells) for _, cells in rows[:50] if len(cells) > 1)
    usual = max(widths, key=widths.__getitem__, default=1)
    for place, count in enumerate(filled):
        if count > 1 and 2 * count > max(filled) and (ragged or len(rows[place][1]) >= usual - 1):
            return place
    return 0


def _check_one_header(line: int, header: list[str], body: CellRows) -> None:
    """A survey's export has its questions in one row, with gaps after them, and their options in the next."""
    if len(body) < 2 or not all(len(cells) == len(header) for _, cells in body[:2]):
        return
    (_, second), (_, third) = body[:2]
    unnamed = [j for j, name in enumerate(header) if j and not name and _is_filled(second[j])]
    if unnamed and all(
        not _is_number(second[j]) and (_is_number(third[j]) or not _is_filled(second[0])) for j in unnamed
    ):
        raise DataError(f"lines {line} and {body[0][0]} look like two header rows. Merge them into one row of names")


def _check_body(line: int, header: list[str], body: CellRows) -> None:
    width = len(header)
    for number, cells in body:
        if len(cells) != width and (len(cells) < width or any(map(_is_filled, cells[width:]))):
            raise DataError(f"line {number} has {len(cells)} cells, but the header on line {line} has {width}")
        if width > 1 and str(cells[0]).strip() == header[0] and [str(cell).strip() for cell in cells[:width]] == header:
            raise DataError(f"line {number} repeats the header")
    last = str(body[-1][1][0]) if body else ""
    if re.fullmatch(r"(?i)\s*(grand )?(totals?|sum):?\s*", last) and sum(cells[0] == last for _, cells in body) == 1:
        raise DataError(f"line {body[-1][0]} looks like a row of totals; delete it")


def table_of(rows: CellRows, has_header: bool = True, ragged: bool = False) -> pd.DataFrame:
    """The table under its header, with no titles above it and no columns that are wholly empty.

    `ragged` says that the rows were padded to one length, so that their lengths show nothing.
    """
    if not rows:
        raise DataError("it has no table")
    if not has_header:
        used = [j for _, cells in rows for j, cell in enumerate(cells) if _is_filled(cell)] or [0]
        rows = [(rows[0][0], [""] * min(used) + [f"x{j + 1}" for j in range(max(used) + 1 - min(used))]), *rows]
    top = _header_place(rows, ragged)
    line = rows[top][0]
    header = [cell_text(cell) for cell in rows[top][1]]
    body = rows[top + 1 :]
    _check_one_header(line, header, body)
    header = header[: max((j for j, name in enumerate(header) if name), default=0) + 1]
    _check_body(line, header, body)
    if _looks_like_data(header, body):
        raise DataError(
            f"line {line} holds numbers, where a header row should name the columns. If there is none, "
            "give --no-header (header=False in Python)"
        )
    width = len(header)
    check_shape(len(body), width)
    cells = np.array([row if len(row) == width else row[:width] for _, row in body], dtype=object).reshape(-1, width)
    kept = [j for j in range(width) if header[j] or any(map(_is_filled, cells[:, j]))]
    lines = pd.Index([number for number, _ in body], name="line")
    table = pd.DataFrame(
        cells if len(kept) == width else cells[:, kept], lines, [header[j] or f"Unnamed: {j}" for j in kept], object
    )
    table.attrs["notes"] = [f"the header is on line {line}; what stands above it is skipped as a title"] * bool(top)
    return table
