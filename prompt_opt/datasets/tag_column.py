"""A file's one column of tags."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from prompt_opt.datasets.files import DataError
from prompt_opt.datasets.frame import Frame
from prompt_opt.datasets.label_cells import as_labels, with_unknown_rows
from prompt_opt.features.cells import MISSING, as_number
from prompt_opt.targets import tag_grades
from prompt_opt.targets.tag_text import tag_parser
from prompt_opt.targets.tags import graded_matrix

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


def read_tags(
    frame: Frame, j: int, style: TagStyle, notes: list[str], keep_sparse: bool = False
) -> tuple[np.ndarray, list[str]]:
    """Grades and label names. A row is unknown if it is `?`, or a word like `NA` that is no tag anywhere else."""
    cells = frame.texts(j)
    if frame.types_declared:
        cells = ["?" if missing else cell for cell, missing in zip(cells, np.isnan(frame.column(j)), strict=True)]
    try:
        parse = tag_parser(set(cells) - set(NO_TAGS), style.separator, style.ordered, style.known)
    except ValueError as error:
        raise DataError(f"column {frame.names[j]!r}: {error}") from error
    places, distinct = pd.factorize(np.array(cells, dtype=object))
    rows = []
    for cell in distinct:
        try:
            rows.append({} if cell in NO_TAGS else tag_grades(parse(cell)))
        except ValueError as error:
            raise frame.error(cells.index(cell), j, str(error)) from error
    tags = {tag for row in rows for tag in row} | set(style.known)
    absent = set(distinct) & set(NO_TAGS) - tags
    grades, names = graded_matrix(
        [{cell: 1} if cell in tags else row for cell, row in zip(distinct, rows, strict=True)]
    )
    if worded := sorted(absent - {"?"}):
        notes.append(f"rows whose tags are {' or '.join(map(repr, worded))} count as unknown; as a tag, quote it")
    if grades.getnnz(axis=1).max() > 1 and not (grades.data > 1).any():
        notes.append("the tags are in no order; if each row lists its best first, give --ordered-tags")
    unknown = np.array([cell in absent for cell in distinct])
    return as_labels(with_unknown_rows(grades[places], unknown[places]), keep_sparse), names
