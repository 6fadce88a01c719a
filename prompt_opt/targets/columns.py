"""What a table's label columns mean: tags, tags in several columns, grades or ranks."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from prompt_opt.common.cells import (
    MISSING,
    CellError,
    are_numbers,
    as_number,
    by_text,
    distinct,
    is_blank,
    is_missing,
    is_numeric,
    refuse_first,
    texts,
)
from prompt_opt.common.checks import check_choice
from prompt_opt.common.matrices import dense, is_sparse
from prompt_opt.common.tables import is_sparse_column, sparse_columns
from prompt_opt.common.types import Matrix
from prompt_opt.targets.grades import HOLDS_GRADES, NAN_IS_UNKNOWN, Grades, SparseGrades, as_grades, grades_from_ranks
from prompt_opt.targets.label_checks import BLANK_ADVICE, check_blanks, check_direction, check_outer_rows, check_shared
from prompt_opt.targets.ratings import cut_off
from prompt_opt.targets.tag_text import COLLECTIONS, tag_reader, tags_in
from prompt_opt.targets.tags import NO_TAGS, tag_matrix, with_unknown_rows

BLANKS = ("unknown", "irrelevant")
_PLACE_NAME = re.compile(r"(?i)choice|rank|pref|place|best|first|primary|major|(?<![a-z])main|1st")


@dataclass(frozen=True)
class LabelStyle:
    """How labels are written. None means that nobody has said. The first five are arguments of `read_dataset`."""

    ranks: bool | None = None
    tag_separator: str | None = None
    ordered_tags: bool | None = None
    relevant_from: float | None = None
    blank: str | None = None
    holds_tags: bool | None = None  # rows list their labels, so one that no row has gets no column
    ordered_lists: bool | None = None  # a list is best first in Python, and in no order in a file

    def over(self, earlier: "LabelStyle") -> "LabelStyle":
        """What this one says, and for the rest what the earlier one does."""
        return replace(earlier, **{name: value for name, value in vars(self).items() if value is not None})


class Labels(NamedTuple):
    """Grades, with the style in which they turned out to be written, and what a user should check."""

    grades: Grades
    style: LabelStyle
    notes: Sequence[str] = ()
    columns: Sequence[str] = ()  # of the features' own table, if they stood there


def looks_like_tags(cells: pd.Series, decimal_comma: bool = False) -> bool:
    """Whether the only label column lists tags, where it might also be one label's grades.

    Whole numbers are tags under a name such as `labels`, or if commas join them in a table of decimal points.
    """
    if cells.dtype == object and any(isinstance(cell, (Mapping, *COLLECTIONS)) for cell in cells.to_numpy()):
        return True
    written = set(distinct(cells)[0]) - set(MISSING)
    if all(re.fullmatch(r"\d+(, *\d+)*", cell) for cell in written):
        is_named = str(cells.name).lower() in ("labels", "tags") and not written <= {"0", "1"}
        return is_named or (not decimal_comma and any("," in cell and not cell.startswith("0,") for cell in written))
    return not are_numbers([cell.replace(",", ".") for cell in written])


def matrix_grades(Y: Matrix, names: list[str], style: LabelStyle) -> Grades:
    """Validate grades or ranks in which NaN is unknown, and apply the cut-off. They stay sparse if they can."""
    if not Y.shape[1]:
        return Grades(np.zeros(Y.shape), [])
    if is_sparse(Y) and not style.ranks and style.relevant_from is None:
        cells = sparse.csr_matrix(Y, dtype=np.float64)
        cells.sum_duplicates()
        cells.eliminate_zeros()
        if not (np.isinf(cells.data) | (cells.data < 0)).any():
            return SparseGrades(cells, names)
    values = (SparseGrades(Y).values if is_sparse(Y) else dense(Y)).astype(np.float64)  # it refuses what is too large
    if (cut := style.relevant_from) is not None:
        values = np.where(cut < values, 0, values) if style.ranks else cut_off(values, cut)
    unknown = np.isnan(values)
    may_be_signs = not style.ranks and (np.abs(values[~unknown]) == 1).all()
    for row, k in np.argwhere(np.isinf(values) | ((values < 0) & (not may_be_signs)))[:1]:
        raise CellError(names[k], row, f"{values[row, k]:g} is no grade. Grades are 0 or more, unless all are -1 or +1")
    return Grades(as_grades(grades_from_ranks(values) if style.ranks else values, unknown), names)


def labels_in_matrix(Y: Matrix, names: list[str], style: LabelStyle, holds_grades: bool = False) -> Labels:
    """A user's numbers as grades. Unless their source `holds_grades`, or the user has said, they must not be ranks."""
    own = replace(style, ranks=False) if holds_grades else style
    largest = np.nanmax(Y.data if is_sparse(Y) else Y, initial=0)
    if own.ranks is None and largest > 1:  # labels of 0 and 1 have no direction
        check_direction(Y, names)
    grades = matrix_grades(Y, names, own)
    if largest <= 1 or own.ranks:
        return Labels(grades, style)
    note = f"labels go up to {largest:g} and are read as grades, where larger is more relevant"
    return Labels(grades, replace(style, ranks=bool(style.ranks)), [note])  # a later file may look like ranks by chance


def _grade_column(cells: pd.Series) -> np.ndarray:
    if is_numeric(cells):
        return cells.to_numpy(np.float64, na_value=np.nan)
    values = by_text(cells, as_number)
    advice = "Replace the words of a scale by numbers, or give --tag-separator if these columns hold tags"
    refuse_first(cells, np.isnan(values) & ~is_missing(cells), "is no grade. " + advice)
    return values


def _meaning_of_blanks(style: LabelStyle, declared: Mapping[Any, Any]) -> str | None:
    return style.blank or ("unknown" if declared.get(NAN_IS_UNKNOWN) else None)


def _from_grades(table: pd.DataFrame, declared: Mapping[Any, Any], style: LabelStyle) -> Labels:
    names = list(table.columns)
    style = replace(style, holds_tags=False)
    holds_grades = bool(declared.get(HOLDS_GRADES))
    if len(names) > 1 and all(map(is_sparse_column, table.dtypes)):
        return labels_in_matrix(sparse_columns(table), names, style, holds_grades)
    values = np.column_stack([_grade_column(cells) for _, cells in table.items()])
    blank = np.column_stack([is_blank(cells) for _, cells in table.items()])
    meaning = _meaning_of_blanks(style, declared)
    if meaning == "irrelevant":
        values[blank] = 0
    elif meaning is None and style.ranks:
        # A label that was left unranked is irrelevant. But a row with no rank at all was skipped, and is unknown.
        values[blank & ~blank.all(axis=1, keepdims=True)] = 0
    if style.ranks is None and not holds_grades:
        check_outer_rows(values, names)
    labels = labels_in_matrix(values, names, style, holds_grades)
    if meaning is None and not style.ranks:
        for row, k in np.argwhere(blank & ~blank.all(axis=0))[:1]:
            raise CellError(names[k], row, f"an empty label is ambiguous. {BLANK_ADVICE}")
    return labels


def _are_places(words: set[str], n_columns: int) -> bool:
    """Whether these count from 1 to at most the number of columns, as `1st`, `#2` or `Rank 3` do."""
    counted = {"".join(re.findall(r"\d", word)) for word in words}
    return len(words) <= n_columns and counted == {str(place + 1) for place in range(len(words))}


def _across_columns(table: pd.DataFrame, style: LabelStyle, known: Sequence[str]) -> list[Any] | None:
    """Each row's tags, in a group for each column. None if these columns are no tags: they have numbers, or repeat."""
    if any(is_numeric(cells) and cells.notna().any() for _, cells in table.items()):
        return None
    cells = np.column_stack([texts(each) for _, each in table.items()])
    words = [set(column) - {""} for column in cells.T]
    every = set.union(*words)
    if not every or any(as_number(word) is not None for word in every):
        return None
    if all(len(each) <= 1 for each in words) and not style.tag_separator:
        # Each column is one option. Its cells hold that option, or else a mark such as x.
        is_named = len(every) == sum(map(len, words))
        return [[[word if is_named else name] for name, word in zip(table, row, strict=True) if word] for row in cells]
    is_said = style.holds_tags or style.tag_separator or style.ordered_tags is not None
    single = [(name, min(each)) for name, each in zip(table, words, strict=True) if len(each) == 1]
    are_options = all(word in name for name, word in single) or len({word for _, word in single}) == 1
    if not is_said and are_options and len(single) >= max(2, len(words) / 2):
        odd = table.columns[np.argmax(list(map(len, words)))]
        raise ValueError(
            f"each label column holds one option, but {odd!r} holds several texts. Correct it, or leave it out of "
            "--labels and name it with --drop if it holds write-in answers. Give --unordered-tags if all are tags"
        )
    if not (is_said or _PLACE_NAME.search(table.columns[0])) and _are_places(every, table.shape[1]):
        raise ValueError(
            f"{min(every)!r} may be a rank or a tag. Write ranks as plain numbers, or give --ordered-tags or "
            "--unordered-tags if these columns hold tags"
        )
    read = tag_reader(every, style.tag_separator, known, [])
    tags = {word: tags_in(read(word)) for word in every}
    rows = [[tags[word] for word in row if word] for row in cells]
    repeats = sum(len(set().union(*row)) < sum(map(len, row)) for row in rows)
    if repeats > len(rows) / 10 and not style.tag_separator:  # as with "agree" and "disagree"
        return None
    return [
        [[tag for tag in group if not any(tag in each for each in row[:k])] for k, group in enumerate(row)]
        for row in rows
    ]


def _is_blank_cell(cell: object) -> bool:
    """An empty list is not blank: it says that no tag applies."""
    return not cell.strip() if isinstance(cell, str) else pd.isna(cell) is True


def _from_tags(
    table: pd.DataFrame, rows: Any, declared: Mapping[Any, Any], style: LabelStyle, known: Sequence[str]
) -> Labels:
    """`rows` are the table's one column, or what `_across_columns` made of its several."""
    if style.relevant_from is not None:
        raise ValueError("--relevant-from applies to grades, ratings or ranks, and these labels are tags")
    notes: list[str] = []
    ordered, ordered_lists = bool(style.ordered_tags), style.ordered_lists is not False
    if table.shape[1] > 1:
        are_places = _PLACE_NAME.search(table.columns[0]) and len(set(texts(table.iloc[:, 0])) - {""}) > 1
        if are_places and style.ordered_tags is None:
            ordered = True
            notes.append(
                "the columns of tags are read as an order, best first; if they are none, give --unordered-tags"
            )
        ordered_lists = ordered
    cells, names = tag_matrix(rows, known, style.tag_separator, ordered, ordered_lists, notes)
    if not (style.tag_separator or known) and table.shape[1] == 1 and isinstance(rows.iloc[0], str):
        check_shared(cells, names)

    is_untagged = cells.getnnz(axis=1) == 0
    blank = is_untagged.copy()
    blank[blank] = [all(map(_is_blank_cell, row)) for row in table[blank].to_numpy(object)]
    if style.ordered_lists is False and not blank.any():  # an export may write [] for a row that nobody tagged
        blank = is_untagged
    meaning = _meaning_of_blanks(style, declared)
    if meaning is None and blank.any():
        check_blanks(blank)
        notes.append(f"{blank.sum()} blank rows mean that no tag applies; if they are unknown, give --blank unknown")
        style = replace(style, blank="irrelevant")
    cells = with_unknown_rows(cells, blank & (meaning == "unknown"))

    if table.shape[1] == 1 and (worded := sorted(set(distinct(rows)[0]) & set(NO_TAGS) - {"?", *names})):
        notes.append(f"rows whose tags are {' or '.join(map(repr, worded))} count as unknown; as a tag, quote it")
    if (cells > 0).getnnz(axis=1).max(initial=0) > 1 and not (cells.data > 1).any():
        notes.append("the tags are in no order; if each row lists its best first, give --ordered-tags")
    return Labels(SparseGrades(cells, names), replace(style, holds_tags=True), notes)


def read_labels(table: pd.DataFrame, style: LabelStyle, known: Sequence[str] = ()) -> Labels:
    """The labels in these columns. Tags get a column for each of the `known` ones, and then one for each other."""
    if style.blank is not None:
        check_choice("blank", style.blank, BLANKS)
    declared = table.attrs
    table = pd.DataFrame(table)  # without its attrs, which pandas would copy for every column
    if table.shape[1] > 1:
        rows = _across_columns(table, style, known)
    else:
        holds_tags = looks_like_tags(table.iloc[:, 0]) if style.holds_tags is None else style.holds_tags
        rows = table.iloc[:, 0] if holds_tags or style.tag_separator or style.ordered_tags else None
    return _from_grades(table, declared, style) if rows is None else _from_tags(table, rows, declared, style, known)
