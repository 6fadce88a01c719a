"""What a table's label columns mean: tags, one tag for each place, grades or ranks."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from prompt_opt.common.cells import (
    MISSING,
    CellError,
    are_numbers,
    as_number,
    by_text,
    distinct,
    is_missing,
    is_numeric,
    refuse_first,
    texts,
)
from prompt_opt.targets.grades import HOLDS_GRADES, NAN_IS_UNKNOWN, Grades, SparseGrades, as_grades, grades_from_ranks
from prompt_opt.targets.ratings import cut_off
from prompt_opt.targets.tag_text import COLLECTIONS
from prompt_opt.targets.tags import NO_TAGS, tag_matrix

_PLACE_NAME = re.compile(r"(?i)choice|rank|pref|place|best|first|primary|1st")

MAX_RANKED = 200  # columns; nobody ranks more


@dataclass(frozen=True)
class LabelStyle:
    """How labels are written, beyond what their cells show."""

    ranks: bool | None = None  # None if the user has not said
    tag_separator: str | None = None
    ordered_tags: bool = False
    relevant_from: float | None = None
    holds_tags: bool | None = None  # whether a single label column lists tags, if that is known


def looks_like_tags(cells: pd.Series, decimal_comma: bool = False) -> bool:
    """Whether the only label column lists tags, where it might also be one label's grades.

    Whole numbers are tags under a name such as `labels`, or if commas join them in a table of decimal points.
    """
    if any(isinstance(cell, (Mapping, *COLLECTIONS)) for cell in cells):
        return True
    written = set(distinct(cells)[0]) - set(MISSING)
    if all(re.fullmatch(r"\d+(, *\d+)*", cell) for cell in written):
        is_named = str(cells.name).lower() in ("labels", "tags") and not written <= {"0", "1"}
        return is_named or (not decimal_comma and any("," in cell and not cell.startswith("0,") for cell in written))
    return not are_numbers([cell.replace(",", ".") for cell in written])


def numeric_grades(values: np.ndarray, names: list[str], style: LabelStyle) -> Grades:
    """Validate a matrix of grades or ranks in which NaN is unknown, and apply the cut-off."""
    if (cut := style.relevant_from) is not None:
        values = np.where(cut < values, 0, values) if style.ranks else cut_off(values, cut)
    unknown = np.isnan(values)
    may_be_signs = not style.ranks and (np.abs(values[~unknown]) == 1).all()
    for row, k in np.argwhere(np.isinf(values) | ((values < 0) & (not may_be_signs)))[:1]:
        raise CellError(names[k], row, f"{values[row, k]:g} is no grade. Grades are 0 or more, unless all are -1 or +1")
    return Grades(as_grades(grades_from_ranks(values) if style.ranks else values, unknown), names)


def _grade_column(cells: pd.Series, ranks: bool) -> tuple[np.ndarray, np.ndarray]:
    """The column's numbers, with NaN for unknown, and which of its cells are empty."""
    if is_numeric(cells):
        values = cells.to_numpy(np.float64, na_value=np.nan)
        blank = np.isnan(values)
    else:
        values = by_text(cells, as_number)
        refuse_first(cells, np.isnan(values) & ~is_missing(cells), "is no grade; a label column holds numbers")
        blank = by_text(cells, "".__eq__, bool)
    if blank.any() and not ranks and not blank.all():
        problem = "an empty label is ambiguous: write 0 for irrelevant or ? for unknown"
        raise CellError(cells.name, int(blank.argmax()), problem)
    return values, blank


def _check_direction(values: np.ndarray) -> None:
    """Refuse rows that each hold the numbers 1 to q once, since they would be learned backwards if they are ranks."""
    answered = values[~np.isnan(values).all(axis=1) & (values != 0).any(axis=1)]
    if len(answered) and values.shape[1] > 1 and (np.sort(answered) == np.arange(1, values.shape[1] + 1)).all():
        raise ValueError(
            f"every row of labels holds the numbers 1 to {values.shape[1]} once, so they may be ranks or grades. Give "
            "--ranks (ranks=True) if 1 is best, or --grades (ranks=False) if larger is better"
        )


def _from_grade_columns(table: pd.DataFrame, style: LabelStyle, notes: list[str]) -> Grades:
    is_declared = table.attrs.get(NAN_IS_UNKNOWN)
    is_grades = table.attrs.get(HOLDS_GRADES)
    style = replace(style, ranks=False) if is_grades else style
    if style.ranks is None and table.shape[1] <= MAX_RANKED:
        _check_direction(np.column_stack([_grade_column(cells, True)[0] for _, cells in table.items()]))
    columns = [_grade_column(cells, bool(style.ranks or is_declared)) for _, cells in table.items()]
    values, blank = map(np.column_stack, zip(*columns, strict=True))
    if style.ranks and not is_declared:
        # A label that was left unranked is irrelevant. But a row with no rank at all was skipped, and is unknown.
        values[blank & ~blank.all(axis=1, keepdims=True)] = 0
    if (values > 1).any() and not style.ranks:
        notes.append(f"labels go up to {np.nanmax(values):g} and are read as grades, where larger is more relevant")
    return numeric_grades(values, list(table.columns), style)


def _choices(table: pd.DataFrame) -> list[list[str]] | None:
    """Each row's tags, if the columns are places that each hold one: words, with none repeated and no place skipped."""
    if any(map(is_numeric, (cells for _, cells in table.items()))):
        return None
    cells = np.column_stack([texts(each) for _, each in table.items()])
    rows = [list(filter(None, row)) for row in cells]
    is_filled = cells != ""
    has_gaps = (is_filled[:, 1:] & ~is_filled[:, :-1]).any()
    has_numbers = any(as_number(word) is not None for word in set(cells.flat))
    return None if has_gaps or has_numbers or not any(rows) or any(len(set(row)) < len(row) for row in rows) else rows


def read_labels(
    table: pd.DataFrame,
    style: LabelStyle,
    known: Sequence[str] = (),
    notes: list[str] | None = None,
    lists_ordered: bool = True,
) -> tuple[Grades, bool]:
    """The grades in a table of label columns, and whether its rows list their labels.

    Tags get a column for each of the `known` ones, and then one for each other. `notes` gains what was decided.
    """
    notes = [] if notes is None else notes
    ordered = style.ordered_tags
    rows: Any = table.iloc[:, 0]
    if table.shape[1] > 1:
        rows = _choices(table)
        lists_ordered = ordered or bool(_PLACE_NAME.search(table.columns[0]))
    elif not (
        style.holds_tags or style.tag_separator or ordered or (style.holds_tags is None and looks_like_tags(rows))
    ):
        rows = None
    if rows is None:
        return _from_grade_columns(table, style, notes), False
    if style.relevant_from is not None:
        raise ValueError("--relevant-from applies to grades, ratings or ranks, and these labels are tags")
    cells, names = tag_matrix(rows, known, style.tag_separator, ordered, lists_ordered)
    if worded := sorted({cell for cell in rows if isinstance(cell, str)} & set(NO_TAGS) - {"?", *names}):
        notes.append(f"rows whose tags are {' or '.join(map(repr, worded))} count as unknown; as a tag, quote it")
    if (cells > 0).getnnz(axis=1).max(initial=0) > 1 and not (cells.data > 1).any():
        notes.append("the tags are in no order; if each row lists its best first, give --ordered-tags")
    return SparseGrades(cells, names), True
