"""CSV and TSV. The first rows show the separator and the header, and one call of pandas then splits the file.

pandas gives no line numbers, and is silent about a short row or a stray quote. So where its counts of rows and of
separators do not match the text's, the csv module goes through the records to find their lines and any fault.
"""

import csv
import io
import re
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from itertools import islice

import numpy as np
import pandas as pd

from prompt_opt.common.cells import MISSING, is_blank, is_numeric, mark_named
from prompt_opt.common.tables import distinct_names
from prompt_opt.datasets.readers.files import DataError, Writing, check_shape
from prompt_opt.datasets.readers.grid import check_widths, finished, is_filled
from prompt_opt.datasets.readers.header import SAMPLE_ROWS, CellRows, Head, head_of

SEPARATORS = "\t;,|"
ONE_COLUMN = "\x1f"  # a separator that no text has
_EXACT_FLOATS = {"float_precision": "round_trip"} if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else {}


def lines_of(text: str) -> Iterator[str]:
    return (match[0] for match in re.finditer(r".*\n|.+", text))


def _is_whole_row(line: str, n_tabs: int) -> bool:
    try:
        return len(next(csv.reader([line], delimiter="\t", skipinitialspace=True, strict=True))) == n_tabs + 1
    except csv.Error:
        return False


def with_stray_quotes_escaped(text: str, separator: str) -> str:
    """A plain TSV has no quoting. So quotes are text in a line that is a whole row only if they are."""
    if separator != "\t" or '"' not in text:
        return text
    lines = text.split("\n")
    filled = [place for place, line in enumerate(lines) if line]
    tabs = [lines[place].count("\t") for place in filled]
    for k, place in enumerate(filled):
        is_like_neighbours = tabs[k] > 0 and len(set(tabs[max(k - 1, 0) : k + 2])) == 1
        if '"' in lines[place] and is_like_neighbours and not _is_whole_row(lines[place], tabs[k]):
            lines[place] = '"' + lines[place].replace('"', '""').replace("\t", '"\t"') + '"'
    return "\n".join(lines)


def records(text: str, separator: str, first_line: int = 1) -> Iterator[tuple[int, list[str]]]:
    """Each record with the number of its first line."""
    csv.field_size_limit(max(csv.field_size_limit(), 10_000_000))  # a cell may hold a whole document
    reader = csv.reader(lines_of(text), delimiter=separator, skipinitialspace=True)
    line = first_line
    try:
        for cells in reader:
            yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        raise DataError(f"line {line}: {error}; a quote may be left open") from error


def _first_rows(text: str, separator: str) -> CellRows:
    return list(islice((row for row in records(text, separator) if any(map(is_filled, row[1]))), SAMPLE_ROWS))


def _separator(text: str, writing: Writing, may_be_one_column: bool) -> str:
    """The mark under which a row names a model's columns, or else most of the first rows have one number of cells."""
    if hint := re.match(r'"?sep=(.)"?\n', text):  # Excel's way to say it
        return hint[1]
    widths = {}
    for mark in filter(text.__contains__, SEPARATORS):
        with suppress(DataError):
            rows = [cells for _, cells in _first_rows(with_stray_quotes_escaped(text, mark), mark)]
            widths[mark] = list(map(len, rows))
            is_named = writing.model_columns and writing.model_columns <= set(map(str.strip, rows[0] if rows else ()))
            if is_named and len(rows[0]) > 1:
                return mark
    shares = {
        mark: max(Counter(n for n in found if n > 1).values(), default=0) / len(found)
        for mark, found in widths.items()
        if found
    }
    best = [mark for mark, share in shares.items() if share == max(shares.values()) > 0]
    if not best:
        return ONE_COLUMN
    first, *others = widths[best[0]]
    has_title = first == 1 and len(others) > 1 and len(set(others)) == 1
    if may_be_one_column and (first == 1 and not has_title if writing.has_header else shares[best[0]] < 1):
        return ONE_COLUMN
    if best[:2] == [";", ","] and re.search(r"\n.*(\D,|,\D)", text[:10_000]):  # they are not just decimal commas
        raise DataError("both ';' and ',' divide every row evenly. Say which is meant with --separator (separator=)")
    return best[0]


def separator_and_head(text: str, writing: Writing, may_be_one_column: bool) -> tuple[str, Head, int]:
    """How the text is divided, its head, and the number of the line after that."""
    separator = mark_named(writing.separator) or writing.guessed.get("separator")
    separator = writing.guessed["separator"] = separator or _separator(text, writing, may_be_one_column)
    if len(separator) != 1:
        raise DataError(f"the separator must be one character, or tab or space; got {separator!r}")
    text = with_stray_quotes_escaped(text, separator)
    rows = _first_rows(text, separator)
    head = head_of(rows, writing)
    if separator not in (",", ONE_COLUMN) and not writing.separator:
        head.notes.append(f"the separator is {separator!r}")
    last_line = rows[: head.n_rows][-1][0] if head.n_rows else 0
    return separator, head, next((line for line, _ in records(text, separator) if line > last_line), sys.maxsize)


def _check_quotes(line: int, lines: list[str], separator: str) -> None:
    """The lines of one record must be quoted properly."""
    trimmed = (re.sub(r'" +(?=[,;|\t]|$)', '"', each) for each in lines)
    try:
        list(csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise DataError(f"line {line}: {error}; a quote may be left open") from error


def _are_rows(lines: list[str], separator: str, width: int, outer_cells: set[str]) -> bool:
    """Whether each line of one record looks like a row.

    Two lines may have the right width by chance, so where they meet there must be a first or last cell of another row.
    """
    cells = [line.split(separator) for line in lines]
    is_wide_enough = width > 1 and set(map(len, cells)) == {width}
    return is_wide_enough and (len(lines) > 2 or bool({cells[0][-1], cells[1][0]} & outer_cells - {""}))


def _checked_lines(body: str, separator: str, first_line: int, width: int, trusts_quotes: bool) -> list[int]:
    """Each record's line. It raises for a row of the wrong width, and for a quote that has swallowed rows."""
    lines = body.split("\n")
    numbers = []
    long_records = {}
    outer_cells: set[str] = set()
    for line, cells in records(body, separator, first_line):
        numbers.append(line)
        if breaks := "".join(cells).count("\n"):
            long_records[line] = lines[line - first_line : line - first_line + breaks + 1]
            _check_quotes(line, long_records[line], separator)
        else:
            outer_cells.update(cells[:1], cells[-1:])
        check_widths([(line, cells)], width)
    for line, own in () if trusts_quotes else long_records.items():
        if _are_rows(own, separator, width, outer_cells):
            raise DataError(
                f"line {line}: a quote joins {len(own)} lines that each look like a row. Correct it, or give "
                f"--separator {separator!r} if they are one cell"
            )
    return numbers


def _count(body: memoryview, mark: str) -> int:
    """`bytes.count`, which NumPy does several times faster."""
    if not mark.isascii():
        return bytes(body).count(mark.encode())
    chunks = np.array_split(np.frombuffer(body, np.uint8), 1 + len(body) // 250_000)  # each fits in the cache
    return sum(int(np.count_nonzero(chunk == ord(mark))) for chunk in chunks)


def _is_full(table: pd.DataFrame, body: memoryview, separator: str, has_quotes: bool) -> bool:
    """Whether each row had a cell for each column."""
    if is_blank(table.iloc[:, -1]).any():
        return False
    worded = (cells.dropna().astype(str) for _, cells in table.items() if not is_numeric(cells))
    in_cells = sum("".join(cells.tolist()).count(separator) for cells in worded) if has_quotes else 0
    return _count(body, separator) - in_cells == len(table) * (table.shape[1] - 1)


def read_delimited(
    text: str,
    writing: Writing,
    as_typed: Callable[[list[str]], tuple[Collection[str], Collection[str]]],
    may_be_one_column: bool,
) -> pd.DataFrame:
    """Read a table. In a file of one column, every line after the header is a row, even an empty one.

    From the columns' names, `as_typed` gives those that stay text, and those whose words such as `NA` are kept.
    """
    separator, head, first_line = separator_and_head(text, writing, may_be_one_column)
    text = with_stray_quotes_escaped(text, separator)
    above = "".join(islice(lines_of(text), first_line - 1))
    is_one_column_to_predict = separator == ONE_COLUMN and writing.model_columns is not None
    if not re.compile("(?s)." if is_one_column_to_predict else r"[^ \n]").search(text, len(above)):
        raise DataError("it has no data rows")
    names = distinct_names(head.names)
    stream = io.BytesIO(content := text.encode())
    body = memoryview(content)[stream.seek(len(above.encode())) :]
    has_quotes = '"' in text
    n_lines = _count(body, "\n") + (not text.endswith("\n"))
    check_shape(min(n_lines, len(body) // len(names)), len(names))
    typed, worded = as_typed(names)
    decimal = writing.decimal or (writing.guessed.get("marks") or ".")[0]
    has_decimal_comma = decimal == "," or writing.thousands == "."  # then 2.000 is not 2

    def checked_lines() -> list[int]:
        return _checked_lines(text[len(above) :], separator, first_line, len(names), bool(writing.separator))

    try:
        table = pd.read_csv(
            stream,
            delimiter=separator,
            skipinitialspace=separator == " " or (has_quotes and ' "' in text),  # elsewhere it only costs time
            names=range(len(names)),
            usecols=range(len(names)),
            index_col=False,
            dtype={j: str for j, name in enumerate(names) if name in typed or has_decimal_comma},
            keep_default_na=False,
            na_values={j: MISSING for j, name in enumerate(names) if name not in typed and name not in worded},
            skip_blank_lines=False,
            low_memory=False,
            **_EXACT_FLOATS,
        )
    except ValueError:
        checked_lines()
        raise
    is_regular = len(table) == n_lines and _is_full(table, body, separator, has_quotes)
    table.index = pd.Index(first_line + np.arange(len(table)) if is_regular else checked_lines(), name="line")
    if len(spanning := table.index[:-1][np.diff(table.index) > 1]):
        head.notes.append(f"{len(spanning)} rows have a cell of several lines, the first on line {spanning[0]}")
    if writing.model_columns is not None and separator != ONE_COLUMN and not is_regular:
        lines = text.split("\n")  # a line with no separator is no row, but one of empty cells is
        table = table[[bool(lines[line - 1].strip(" ")) for line in table.index]]
    return finished(table, head, writing, keep_empty_rows=separator == ONE_COLUMN)
