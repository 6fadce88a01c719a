"""The quick way through a long CSV file that has nothing odd in it. Any doubt leaves it to the careful way."""

import io
import re
import warnings
from functools import cache

import numpy as np
import pandas as pd

from prompt_opt.datasets.cells import NUMBER, check_no_total, header_and_body, split_rows
from prompt_opt.datasets.files import DataError, check_shape
from prompt_opt.datasets.frame import ColumnSpec
from prompt_opt.datasets.grid import EITHER, WITH_COMMA, WITH_POINT, Grid, Marks, label_places
from prompt_opt.features.cells import MISSING
from prompt_opt.features.roles import is_named_as_identifier

HEAD = 200  # rows that go the careful way, and show what the columns are
_ROUNDS_LONG_NUMBERS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)


def _separators(body: bytes, separator: bytes) -> int | None:
    """Their count outside quotes, or None if a quote is open at the end of a line."""
    bare = re.sub(rb'"[^"\n]*"', b"", body) if b'"' in body else body
    return None if b'"' in bare else _count(bare, separator)


def _count(content: bytes, character: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord(character)))  # far faster than bytes.count


def _decimal_mark(cells: list[str], marks: Marks) -> str:
    sure = any(WITH_COMMA.fullmatch(cell) and not EITHER.fullmatch(cell) for cell in cells)
    return marks.settled().decimal or ("," if sure and not any(map(WITH_POINT.fullmatch, cells)) else ".")


def regular_grid(text: str, separator: str, marks: Marks, labels: ColumnSpec | None, header: bool) -> Grid | None:
    """The table through pandas' parser, or None if it is short or may not be regular."""
    rows = split_rows(text, separator, HEAD)[:-1]
    notes = list[str]()
    if len(rows) < HEAD - 1 and len(text) < 2_000_000 or not separator.isascii():
        return None
    try:
        names, head = header_and_body(rows, notes, False, header)
        first = head[0][0]
    except (DataError, IndexError):
        return None
    start = sum(len(line) + 1 for line in text[:2_000_000].split("\n", first)[: first - 1])
    body = text[start : len(text) - len(text[-1000:]) + len(text[-1000:].rstrip("\n"))].encode()
    n = _count(body, b"\n") + 1
    # pandas refuses a long row but pads a short one in silence. With no long one, the total rules those out.
    if _separators(body, separator.encode()) != n * (len(names) - 1):
        return None
    check_shape(n, len(names))
    chosen = label_places(names, labels)
    typed = {
        j: [cells[j] for _, cells in head]
        for j, name in enumerate(names)
        if [j] != chosen and not is_named_as_identifier(name)
    }
    mark = _decimal_mark([cell for cells in typed.values() for cell in cells], marks)
    is_number = re.compile(NUMBER.format(re.escape(mark))).fullmatch
    numeric = [j for j, cells in typed.items() if all(cell in MISSING or is_number(cell) for cell in cells)]
    seen = [cell for j in numeric for cell in typed[j]]
    options = {"sep": separator, "header": None, "skipinitialspace": True, "keep_default_na": False}
    if _ROUNDS_LONG_NUMBERS and any(len(cell) > 15 or "e" in cell.lower() for cell in seen):
        options["float_precision"] = "round_trip"
    try:
        # Numbers are left to be inferred, which is far faster than to name their type.
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            table = pd.read_csv(
                io.BytesIO(body),
                dtype=dict.fromkeys(set(range(len(names))) - set(numeric), object),
                na_values=dict.fromkeys(numeric, MISSING),
                decimal=mark,
                **options,
            )
    except ValueError:
        return None
    if table.shape != (n, len(names)) or any(table[j].dtype.kind not in "iuf" for j in numeric):
        return None

    @cache
    def texts(j: int) -> list[str]:
        column = pd.read_csv(io.BytesIO(body), usecols=[j], dtype=object, **options)[j] if j in numeric else table[j]
        return [cell.strip() for cell in column.tolist()]

    if not numeric and all(name in texts(j) for j, name in enumerate(names)):  # the header may be repeated
        return None
    blank = np.arange(n)
    for j in range(len(names)):
        blank = blank[np.isnan(table[j].to_numpy()[blank]) if j in numeric else [not texts(j)[row] for row in blank]]
    if len(blank):
        return None
    if 0 not in numeric:
        check_no_total(texts(0), first + n - 1)
    numbers = {j: table[j].to_numpy(np.float64) for j in numeric}
    return Grid(names, n, texts, lambda row: f"line {first + row}", numbers, seen=seen, notes=notes)
