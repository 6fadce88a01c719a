"""From a table's text to its header and its rows of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from prompt_opt.datasets.files import DataError
from prompt_opt.features.cells import MISSING

NUMBER = r"[-+]?(?:\d+{0}?\d*|{0}\d+)(?:[eE][-+]?\d+)?"

Cells = list[tuple[int, list[str]]]  # each row with its line number


class Stored(str):
    """A number that a workbook stores as one, to which no decimal mark applies."""


def split_rows(text: str, separator: str, most: int | None = None) -> Cells:
    """The csv module splits, since pandas gives no line numbers and pads short rows in silence."""
    csv.field_size_limit(max(csv.field_size_limit(), 10_000_000))  # a cell may hold a whole document
    lines: Iterable[str] = (
        (line[0] for line in re.finditer(r".*\n|.+", text[:2_000_000]))
        if most
        else (whole := io.StringIO(text).readlines())
    )
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = []
    line = 1
    try:
        for cells in reader:
            if most is None and reader.line_num > line:  # a stray quote would swallow the next rows in silence
                record = [re.sub(r'"[ ]+(?=[,;|\t]|$)', '"', each) for each in whole[line - 1 : reader.line_num]]
                list(csv.reader(record, delimiter=separator, skipinitialspace=True, strict=True))
            if any(cell.strip() for cell in cells):
                rows.append((line, cells))
            if len(rows) == most:
                break
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"line {line}: {error}; a quote may be left open") from error
    return rows


def find_separator(text: str) -> str:
    """The one that cuts the most of the first rows into one number of cells, above one."""
    if hint := re.match(r'"?sep=(.)"?\n', text):
        return hint[1]

    def evenness(separator: str) -> int:
        widths = Counter(len(cells) for _, cells in split_rows(text, separator, 50) if len(cells) > 1)
        return max(widths.values(), default=0)

    return max("\t;,|", key=evenness)


def _looks_like_data(header: list[str], body: Cells) -> bool:
    """Whether the first row has numbers over the columns of numbers, and nothing to mark it as names."""
    numbers = [j for j, name in enumerate(header) if re.fullmatch(NUMBER.format("[.,]"), name)]
    counting = all(re.fullmatch(r"\d+", header[j]) and header.count(header[j]) == 1 for j in numbers)
    if 2 * len(numbers) > len(header) and not counting:
        return True
    if not numbers or {"labels", "tags"} & {name.lower() for name in header}:
        return False
    below = {j: {cells[j].strip() for _, cells in body} - set(MISSING) for j in range(len(header)) if j not in numbers}
    if any(all(re.fullmatch(NUMBER.format("[.,]"), cell) for cell in cells) for cells in below.values()):
        return False
    return not counting or any(header[j] in cells or re.search("[>|]", header[j]) for j, cells in below.items())


def check_no_total(first_column: Sequence[str], last_line: int) -> None:
    last = first_column[-1]
    if re.fullmatch(r"(?i)\s*(grand )?(totals?|sum):?\s*", last) and sum(cell == last for cell in first_column) == 1:
        raise DataError(f"line {last_line} looks like a row of totals; delete it")


def header_and_body(rows: Cells, notes: list[str], ragged: bool, has_header: bool = True) -> tuple[list[str], Cells]:
    """Skip title rows, which fill under half of the table's width, and drop columns that are wholly empty."""
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in rows[:50]]
    if not filled or max(filled) < 2:
        raise DataError("it has no table of two or more columns; separate them by commas, semicolons or tabs")
    if not has_header:
        first = min(j for _, cells in rows for j, cell in enumerate(cells) if cell.strip())
        end = max(j for _, cells in rows for j, cell in enumerate(cells) if cell.strip()) + 1
        rows = [(rows[0][0], [""] * first + [f"x{j + 1}" for j in range(end - first)]), *rows]
        filled.insert(0, end - first)
    typical = Counter(len(cells) for _, cells in rows[:50] if len(cells) > 1).most_common(1)[0][0]
    top = next(
        (
            i
            for i, count in enumerate(filled)
            if count > 1 and 2 * count > max(filled) and (ragged or len(rows[i][1]) >= typical - 1)
        ),
        0,
    )
    if top:
        notes.append(f"the header is on line {rows[top][0]}; what stands above it is skipped as a title")
    header = [cell.strip() for cell in rows[top][1]]
    body = rows[top + 1 :]
    width = max(j for j, name in enumerate(header) if name) + 1
    for line, cells in body:
        if len(cells) < width or any(cell.strip() for cell in cells[width:]):
            raise DataError(f"line {line} has {len(cells)} cells, but the header on line {rows[top][0]} has {width}")
        if [cell.strip() for cell in cells[:width]] == header[:width]:
            raise DataError(f"line {line} repeats the header")
    if _looks_like_data(header[:width], body):
        raise DataError(
            f"line {rows[top][0]} holds numbers, where a header row should name the columns. If there is none, "
            "give --no-header (header=False in Python)"
        )
    if body:
        check_no_total([cells[0] for _, cells in body], body[-1][0])
    kept = [j for j in range(width) if header[j] or any(cells[j].strip() for _, cells in body)]
    names = [header[j] or f"Unnamed: {j}" for j in kept]
    return names, [
        (line, [cells[j] if isinstance(cells[j], Stored) else cells[j].strip() for j in kept]) for line, cells in body
    ]
