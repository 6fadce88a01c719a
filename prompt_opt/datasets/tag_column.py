"""A file's one column of tags."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from prompt_opt.datasets.files import DataError
from prompt_opt.datasets.frame import MISSING, Frame, as_number
from prompt_opt.targets import as_masked, grades_from_tags, tag_grades
from prompt_opt.targets.tag_text import tag_parser

NO_TAGS = (*filter(None, MISSING), "None", "<NA>")


class TagStyle(NamedTuple):
    """How a file's tags are written, beyond what its cells show, and the tags that a model already has."""

    separator: str | None = None
    ordered: bool = False
    known: Sequence[str] = ()


def is_tag_column(name: str, cells: Collection[str], decimal_comma: bool = False) -> bool:
    """Whether the only label column lists tags, where it might also be one label's grades.

    Whole numbers are tags under a name such as `labels`, or if commas join them in a file of decimal points.
    """
    written = set(cells) - set(MISSING)
    numbers = {cell for cell in written if re.fullmatch(r"\d+(, *\d+)*", cell)}
    if numbers == written:
        named = name.lower() in ("labels", "tags") and not written <= {"0", "1"}
        return named or (not decimal_comma and any("," in cell and not cell.startswith("0,") for cell in numbers))
    return any(as_number(cell.replace("\u2212", "-").replace(",", ".")) is None for cell in written)


def read_tags(frame: Frame, j: int, style: TagStyle, notes: list[str]) -> tuple[np.ndarray, list[str]]:
    """Grades and label names. A row is unknown if it is `?`, or a word like `NA` that is no tag anywhere else."""
    cells = frame.texts(j)
    if frame.types_declared:
        cells = ["?" if missing else cell for cell, missing in zip(cells, np.isnan(frame.column(j)), strict=True)]
    try:
        parse = tag_parser(set(cells) - set(NO_TAGS), style.separator, style.ordered, style.known)
    except ValueError as error:
        raise DataError(f"column {frame.names[j]!r}: {error}") from error
    rows = []
    for row, cell in enumerate(cells):
        try:
            rows.append([] if cell in NO_TAGS else parse(cell))
            tag_grades(rows[-1])
        except ValueError as error:
            raise frame.error(row, j, str(error)) from error
    tags = {tag for groups in rows for group in groups for tag in group} | set(style.known)
    absent = set(cells) & set(NO_TAGS) - tags
    grades, names = grades_from_tags(
        [[cell]] if cell in tags else groups for cell, groups in zip(cells, rows, strict=True)
    )
    grades[np.isin(cells, list(absent))] = np.nan
    if worded := sorted(absent - {"?"}):
        notes.append(f"rows whose tags are {' or '.join(map(repr, worded))} count as unknown; as a tag, quote it")
    if (grades > 0).sum(axis=1).max() > 1 and not (grades > 1).any():
        notes.append("the tags are in no order; if each row lists its best first, give --ordered-tags")
    return as_masked(grades), names
