"""The roles of a frame's columns, and its features. What a file declares comes before the look of its cells."""

from collections.abc import Collection
from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse

from prompt_opt.common.matrices import is_sparse
from prompt_opt.common.types import Matrix
from prompt_opt.datasets.dataset import brief
from prompt_opt.datasets.files import DataError, check_shape
from prompt_opt.datasets.frame import Columns, Frame
from prompt_opt.features.cells import CellError, as_number, dates, is_missing, numbers
from prompt_opt.features.codings import Calendar, Coder, Coding, Verbatim, Words, coded, coded_names, joined
from prompt_opt.features.roles import IDENTIFIER, category, find_coding, is_named_as_identifier


def is_identifier(frame: Frame, j: int) -> bool:
    """Text that never repeats, or whole numbers under a name like `id` (which in ARFF must not repeat)."""
    named = is_named_as_identifier(frame.names[j])
    n = frame.values.shape[0]
    if not named and len(frame.categories.get(j, [])) < max(n, 3):
        return False
    cells = frame.column(j)
    return bool(((named and not frame.types_declared) or len(np.unique(cells)) == n) and not (cells % 1 > 0).any())


def nominal_values(frame: Frame, j: int) -> list[str] | None:
    """A feature's values, or None if it is numeric: `{0,1}` and yes/no are numbers in either order."""
    words = frame.words(j)
    return None if set(map(as_number, words)) <= {0, 1} else sorted(words)


def distinct_texts(frame: Frame, j: int) -> list[str]:
    """The values of a column that the user calls nominal. There `NA` is a value, and only empty or `?` is missing."""
    return sorted(set(frame.texts(j)) - {"", "?"})


def column_coding(
    frame: Frame, j: int, text: Collection[int], nominal: Collection[int], date_order: str | None, find_ids: bool
) -> Coding | Literal["identifier"]:
    if j in text:
        return Words.of(frame.spelled(j))
    if j in nominal:
        return category(frame.spelled(j), distinct_texts(frame, j))
    if j in frame.categories and (j in frame.free_text or not frame.types_declared):
        return find_coding(frame.cells(j), date_order, find_ids)
    if find_ids and is_identifier(frame, j):
        return IDENTIFIER
    values = nominal_values(frame, j)
    return values and category(frame.spelled(j), values)


def feature_matrix(frame: Frame, columns: Columns, notes: list[str]) -> tuple[Matrix, list[str]]:
    place = {name: j for j, name in enumerate(frame.names)}
    if absent := [name for name in columns if name not in place]:
        raise DataError(f"it lacks {len(absent)} of the model's feature columns: {brief(absent)}")
    # Numbers are taken from the frame's own matrix in one step, since there may be 50,000 columns of them.
    plain = {
        name
        for name in columns
        if columns[name] is None and frame.categories.get(place[name], ["0", "1"]) == ["0", "1"]
    }
    places = [place[name] for name in columns if name in plain]
    leading = places == list(range(len(places)))  # a slice spares a copy
    parts = [frame.values[:, : len(places)] if leading else frame.values[:, places]]
    remarks = list[CellError]()
    for name in (name for name in columns if name not in plain):
        if isinstance(values := columns[name], list):
            check_shape(frame.values.shape[0], len(values))
        parts.append(coded(frame.spelled(place[name]), values, remarks))
    notes += [str(frame.located(remark)) for remark in remarks]
    names = [(each, name not in plain) for name, values in columns.items() for each in coded_names(name, values)]
    X: Matrix = joined(parts) if len(parts) > 1 else parts[0]
    if len(parts) > 1:
        X = X[:, np.argsort(np.argsort([late for _, late in names], kind="stable"))]
    X = sparse.csr_matrix(X).sorted_indices() if is_sparse(X) or is_sparse(frame.values) else np.ascontiguousarray(X)
    return X, [each for each, _ in names]


def uncoded_table(frame: Frame, columns: Columns) -> pd.DataFrame | None:
    """The feature columns with their types, if a coding learns from them and so belongs inside a study's split."""
    if is_sparse(frame.values) or not any(isinstance(coding, Coder) for coding in columns.values()):
        return None

    def typed(j: int, coding: Coding) -> np.ndarray:
        if isinstance(coding, Calendar):
            return dates(frame.spelled(j), coding.order).to_numpy()
        if isinstance(coding, Verbatim):
            return frame.cells(j).mask(is_missing(frame.cells(j))).to_numpy()
        return numbers(frame.cells(j)) if coding is None else frame.spelled(j).to_numpy()

    place = {name: j for j, name in enumerate(frame.names)}
    return pd.DataFrame({name: typed(place[name], coding) for name, coding in columns.items()})
