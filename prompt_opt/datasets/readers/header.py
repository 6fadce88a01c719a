"""Which of the first rows of a CSV file or a sheet are its header. A row is judged by its likeness to those below."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from prompt_opt.common.cells import MISSING, cell_text, plain_number
from prompt_opt.datasets.readers.files import DataError, Writing

CellRows: TypeAlias = list[tuple[int, list[Any]]]  # each row with its line number; a cell is text, or a stored value
SAMPLE_ROWS = 200
MOST_HEADER_ROWS = 4


class Head(NamedTuple):
    n_rows: int  # above the data, titles included
    names: list[str]  # an unnamed column has ""
    notes: list[str]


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
    is_long = len(cell.split()) > 2 + max(len(each.split()) for each in below)
    return 2 if is_long and 2 * len(set(below)) < len(below) else 1


def _further_header_rows(header: list[str], body: list[list[str]]) -> int:
    """How many of the first rows are unlike the rest in half of their cells, or name the columns that have no name."""
    count = 0
    for place, row in enumerate(body[: min(MOST_HEADER_ROWS - 1, len(body) - 2)]):
        below = body[MOST_HEADER_ROWS - 1 if len(body) > 12 else place + 1 :]
        filled = [j for j, cell in enumerate(row[:50]) if cell]
        unlike = [_unlikeness(row[j], [cells[j] for cells in below]) for j in filled]
        unnamed = [j for j in filled if j and not header[j] and not _is_numeric(row[j]) and not place]
        # One word among a row's numbers is a fault in that cell, which a later check names.
        is_spoilt_number = np.count_nonzero(unlike) == 1 and len(filled) > 1 and re.search(r"\d", "".join(row))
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
    names = list(first)
    for j, (question, option) in enumerate(zip(questions, second, strict=True)):
        if option and not (first[j] and spans[question] == 1):
            names[j] = option if options[option] == 1 else f"{question} - {option}"
    return names


def _titles(rows: CellRows, grid: list[list[str]]) -> int:
    """How many of the first rows are titles, which fill under half of the table's width."""
    filled = np.array(grid, dtype=bool)
    counts = filled.sum(axis=1)
    widths = np.array([len(cells) for _, cells in rows])
    top = int(np.argmax((2 * counts > counts.max()) & (counts > 1) & (widths >= np.bincount(widths).argmax() - 1)))
    # A survey's questions fill few cells too, but the row of options below them has gaps.
    is_questions = top and counts[top - 1] > 1 and not filled[top, : filled[top - 1].argmax() + 1].all()
    return top - bool(is_questions)


def _checked_count(rows: CellRows, grid: list[list[str]], top: int, usual: int | None) -> int:
    """The rows above the data, if that is clear. `usual` is their number in a model's training file."""
    further = _further_header_rows(grid[top], grid[top + 1 :])
    count = top + 1 + further
    if further and count != usual:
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
    return count


def head_of(rows: CellRows, writing: Writing) -> Head:
    """From the first rows that are not empty."""
    if not (rows := rows[:SAMPLE_ROWS]):
        raise DataError("it has no table")
    width = max(len(cells) for _, cells in rows)
    grid = [[*map(cell_text, cells), *[""] * (width - len(cells))] for _, cells in rows]
    top = _titles(rows, grid)
    count = writing.header_rows
    if writing.model_columns and writing.has_header:  # the header is the row that names the model's columns
        naming = [place for place, cells in enumerate(grid) if writing.model_columns <= set(cells)]
        if naming and (count or writing.usual_header_rows or 0) <= naming[0] + 1:
            top = naming[0]
            count = count or top + 1
    if count is None:
        count = _checked_count(rows, grid, top, writing.usual_header_rows) if writing.has_header else 0
    if count <= top:
        used = np.flatnonzero(np.array(grid[count:], dtype=bool).reshape(-1, width).any(axis=0))
        names = [""] * used.min(initial=width) + [f"x{j + 1}" for j in range(np.ptp(used) + 1 if len(used) else 0)]
        return Head(count, names, [f"the first {count} rows are skipped, and name no column"] * bool(count))
    names = _names(grid[top:count])
    notes = [f"the header is on line {rows[top][0]}; what stands above it is skipped as a title"] * bool(top)
    notes += [f"{count - top} rows are the header"] * (count - top > 1)
    return Head(count, names[: max((j for j, name in enumerate(names) if name), default=0) + 1], notes)
