"""Which of the first rows of a CSV file or a sheet are its header. A row is judged by its likeness to those below."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from prompt_opt.common.cells import MISSING, cell_text, is_blank, is_numeric, plain_number
from prompt_opt.common.tables import distinct_names
from prompt_opt.datasets.readers.files import DataError, Writing

CellRows: TypeAlias = list[tuple[int, list[Any]]]  # each row with its line number; a cell is text, or a stored value
SAMPLE_ROWS = 200
MOST_HEADER_ROWS = 4


class Head(NamedTuple):
    count: int  # of the rows above the data, titles included
    names: list[str]  # an unnamed column has ""
    notes: list[str]


def is_filled(cell: object) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def _is_numeric(cell: str) -> bool:
    """A number, a date or a time, in any spelling."""
    return bool(re.fullmatch(r"[^\w]*\d[\d\W]*", cell)) or plain_number(cell) is not None


def _words(cell: str) -> set[str]:
    """With all numbers alike, so that R_0017 and R_0018 have a word in common."""
    return set(re.findall(r"\w+", re.sub(r"\d+", "0", cell.lower())))


def _unlikeness(cell: str, below: Sequence[str]) -> int:
    """2 for a word above numbers, or for a sentence above short values that recur; 1 for a cell with new words only."""
    below = [each for each in below if each not in MISSING]
    if cell in MISSING or not below or _is_numeric(cell):
        return 0
    if all(map(_is_numeric, below)):
        return 2
    words = list(map(_words, below))
    counts = Counter(word for each in words for word in each)
    is_regular = len(below) >= 10 and np.mean([any(counts[word] > 1 for word in each) for each in words]) >= 0.9
    if not is_regular or 2 * len(_words(cell) & counts.keys()) >= len(_words(cell)):
        return 0
    return 1 + (2 * len(set(below)) < len(below) and len(cell.split()) > 2 + max(len(each.split()) for each in below))


def _further_header_rows(header: list[str], body: list[list[str]]) -> int:
    """How many of the first rows are unlike the rest in half of their cells, or name the columns that have no name."""
    count = 0
    for place, row in enumerate(body[: min(MOST_HEADER_ROWS - 1, len(body) - 2)]):
        below = body[MOST_HEADER_ROWS - 1 if len(body) > 12 else place + 1 :]
        filled = [j for j, cell in enumerate(row[:50]) if cell]
        unlike = [_unlikeness(row[j], [cells[j] for cells in below]) for j in filled]
        unnamed = [j for j in filled if j and not header[j] and not _is_numeric(row[j]) and not place]
        is_spoilt_number = (
            len(filled) > 1 and np.count_nonzero(unlike) == 1 and any(re.search(r"\d", cell) for cell in row)
        )
        if not is_spoilt_number and sum(unlike) + len(unnamed) >= max(2, len(filled) / 2):
            count = place + 1
    return count


def _recurs(name: str, below: set[str]) -> bool:
    """Whether a word, or each tag of a list, is one of several values that stand below it."""
    own, others = (set(re.split(r"\s*[>|,;]\s*", text)) for text in (name, ",".join(below)))
    return own <= others and len(others) > 1 and not _is_numeric(name)


def _is_data(header: list[str], body: list[list[str]]) -> bool:
    """Whether the row that should name the columns is like those below, and has nothing to mark it as names."""
    numbers = [name for name in header if _is_numeric(name)]
    are_numbered = all(name.isdecimal() for name in numbers) and len(set(numbers)) == len(numbers)
    if 2 * len(numbers) > len(header) and not are_numbered:
        return True
    if {"labels", "tags"} & {name.lower() for name in header}:
        return False
    is_alike = not are_numbered or bool(numbers and any(re.search("[>|]", name) for name in header))
    for j, name in enumerate(header):
        below = {cells[j] for cells in body} - set(MISSING)
        if name and below and not _is_numeric(name) and all(map(_is_numeric, below)):
            return False
        is_alike = is_alike or (len(header) > 1 and bool(name) and _recurs(name, below))
    return is_alike


def _names(rows: list[list[str]]) -> list[str]:
    """The first row's. Where one name spans several columns, as a survey's question does, the next row has theirs."""
    if len(rows) == 1:
        return rows[0]
    first, second = rows[:2]
    questions = pd.Series(first).replace("", None).ffill().fillna("").tolist()
    spans, options = Counter(questions), Counter(second)
    return [
        name
        if not option or (name and spans[name] == 1)
        else option
        if options[option] == 1
        else f"{question} - {option}"
        for name, question, option in zip(first, questions, second, strict=True)
    ]


def head_of(rows: CellRows, writing: Writing) -> Head:
    """From the first rows that are not empty. A title fills under half of the table's width."""
    if not rows:
        raise DataError("it has no table")
    rows = rows[:SAMPLE_ROWS]
    width = max(len(cells) for _, cells in rows)
    grid = [[*map(cell_text, cells), *[""] * (width - len(cells))] for _, cells in rows]
    filled = [sum(map(bool, cells)) for cells in grid]
    usual = Counter(len(cells) for _, cells in rows).most_common(1)[0][0]
    is_wide = [
        2 * count > max(filled) and count > 1 and len(cells) >= usual - 1
        for count, (_, cells) in zip(filled, rows, strict=True)
    ]
    top = is_wide.index(True) if any(is_wide) else 0
    if top and not all(grid[top][: np.argmax(list(map(bool, grid[top - 1]))) + 1]) and filled[top - 1] > 1:
        top -= 1  # a survey's questions, each above several options
    count = 0 if writing.header_rows is None and writing.usual_header_rows == 0 else writing.header_rows
    if count is None:
        further = _further_header_rows(grid[top], grid[top + 1 :])
        count = top + 1 + further
        if further and count != writing.usual_header_rows:
            raise DataError(
                f"line {rows[count - 1][0]} is unlike the rows below it, so there may be {further + 1} header rows. "
                f"Give --header-rows {count} (header_rows=) if so, or --header-rows {top + 1} if it is data"
            )
        if _is_data(grid[top], grid[count:]) and grid[top] not in grid[count:]:
            flag = f"--header-rows {top} (header_rows=)" if top else "--no-header (header=False)"
            raise DataError(
                f"line {rows[top][0]} holds numbers or values, where a header row should name the columns. Give "
                f"{flag} if it is data, or --header-rows {top + 1} if it is not"
            )
    if count <= top:
        used = np.flatnonzero(np.array(grid[count:], dtype=bool).reshape(-1, width).any(axis=0))
        names = [""] * used.min(initial=width) + [f"x{j + 1}" for j in range(np.ptp(used) + 1 if len(used) else 0)]
        return Head(count, names, [f"the first {count} rows are skipped, and name no column"] * bool(count))
    names = _names(grid[top:count])
    notes = [f"the header is on line {rows[top][0]}; what stands above it is skipped as a title"] * bool(top)
    notes += [f"{count - top} rows are the header"] * (count - top > 1)
    return Head(count, names[: max((j for j, name in enumerate(names) if name), default=0) + 1], notes)


def check_widths(rows: Iterable[tuple[int, list[Any]]], width: int) -> None:
    for line, cells in rows:
        if len(cells) != width and any(map(is_filled, cells[width:] if len(cells) > width else cells)):
            raise DataError(
                f"line {line} has {len(cells)} cells, but the header has {width}. Correct it, or give --separator or "
                "--header-rows if they were misjudged"
            )


def _check_totals(table: pd.DataFrame) -> None:
    """A last row that holds the sums or the count of the others, or that only says Total."""
    last = [cell_text(cell) if pd.notna(cell) else "" for cell in table.iloc[-1]]
    numeric = [j for j, cell in enumerate(last[:50]) if plain_number(cell.replace(",", "."))]
    sums = 0
    for j in numeric:
        column = table.iloc[:, j]
        values = pd.to_numeric(
            column if is_numeric(column) else column.astype(str).str.replace(",", "."), errors="coerce"
        )
        sums += bool(
            values.iloc[:-1].max() < values.iloc[-1] and np.isclose(values.iloc[:-1].sum(), values.iloc[-1], 1e-3)
        )
    says_total = bool(re.fullmatch(r"(?i)(grand )?(totals?|sum):?", last[0]))
    has_no_words = all(cell in ("", str(len(table) - 1)) for cell in last[1:]) and len(last) > 1
    if (2 * sums > len(numeric) and len(table) > 5) or (says_total and (sums or has_no_words)):
        raise DataError(f"line {table.index[-1]} looks like a row of totals; delete it")


def finished(table: pd.DataFrame, head: Head, keep_empty_rows: bool = False) -> pd.DataFrame:
    """The cells below the head, under its names, less the rows and the unnamed columns that are empty."""
    table = table[[j for j, name in enumerate(head.names) if name or not is_blank(table[j]).all()]]
    names = [head.names[j] or f"Unnamed: {j}" for j in table.columns]
    empty = np.arange(0 if keep_empty_rows else len(table))
    repeats = np.arange(len(table) if len(names) > 1 else 0)
    for j, cells in sorted(table.items(), key=lambda item: not is_numeric(item[1])):  # numbers settle it soonest
        empty = empty[is_blank(cells.iloc[empty])] if len(empty) else empty
        repeats = (
            repeats[(cells.iloc[repeats] == head.names[j]).to_numpy()] if len(repeats) and head.names[j] else repeats
        )
    if len(repeats) and any(head.names):
        raise DataError(f"line {table.index[repeats[0]]} repeats the header. If there is none, give --no-header")
    table = table.set_axis(distinct_names(names), axis=1)
    table = table.drop(index=table.index[empty]) if len(empty) else table
    if len(table) > 1:
        _check_totals(table)
    table.attrs = {"notes": head.notes, "header_rows": head.count}
    return table
