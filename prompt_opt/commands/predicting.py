"""`predict_file`, which is what `prompt-opt predict` does. The file goes through in blocks of rows."""

import copy
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from prompt_opt.commands.opening import Model, OpenedModel
from prompt_opt.commands.writing import check_table_output, write_table
from prompt_opt.common.cells import is_blank
from prompt_opt.common.row_blocks import row_spans
from prompt_opt.common.types import MatrixLike
from prompt_opt.datasets.readers.grid import rows_where
from prompt_opt.datasets.reading import read_in_blocks
from prompt_opt.datasets.sources import input_files, is_public
from prompt_opt.features.columns import other_slots
from prompt_opt.features.examples import Examples
from prompt_opt.features.slots import Verbatim
from prompt_opt.models.table_ranker import TableRanker
from prompt_opt.targets.grades import best_labels, grades_from_scores
from prompt_opt.targets.learners import label_answers
from prompt_opt.targets.names import fitted_label_names
from prompt_opt.targets.tag_text import format_tags


def _answers(
    model: BaseEstimator, X: MatrixLike, title: str, top: int | None, with_scores: bool
) -> list[tuple[str, Any]]:
    """The columns of tags, of the `top` best with their confidences or else their scores, and of all scores."""
    ranking, scores, confidences = label_answers(model, X)
    names = fitted_label_names(model) or [str(k) for k in range(scores.shape[1])]
    graded = getattr(model[-1] if isinstance(model, Pipeline) else model, "_graded", grades_from_scores)
    grades = graded(scores if top is None else ranking, top)
    columns: list[tuple[str, Any]] = [(title, [format_tags(row, names) for row in grades])]
    if top:
        kind, values = ("top_score", scores) if confidences is None else ("confidence", confidences)
        for place, labels in enumerate(best_labels(ranking, top).T, 1):
            columns.append((f"tag_{place}", [names[label] for label in labels]))
            columns.append((f"{kind}_{place}", values[np.arange(len(labels)), labels]))
    if with_scores:
        columns += zip((f"score_{name}" for name in names), scores.T, strict=True)
    return columns


def _fields_of(opened: OpenedModel, data: str | Path, first: Examples) -> list[str]:
    """The fields of a JSON file. It is read ahead until each one that the model knows has been seen."""
    names = dict.fromkeys(first.X.columns)
    wanted = {*opened.layout.columns, *opened.layout.identifiers} if opened.layout else set()
    if not wanted <= names.keys() and Path(data).is_file():
        for block in read_in_blocks(data, opened.unlabelled()):
            names |= dict.fromkeys(block.X.columns)
            if wanted <= names.keys():
                break
    elif opened.layout and not names.keys().isdisjoint(opened.layout.columns):  # any field may yet come down a pipe
        names |= dict.fromkeys(opened.layout.columns)
    return list(names)


def _blocks(opened: OpenedModel, data: str | Path) -> Iterator[Examples]:
    columns = other_slots(opened.layout.columns) if opened.layout else {}
    needs_whole_columns = any(isinstance(slot, Verbatim) for slot in columns.values())  # to tell numbers from text
    if is_public(data) or opened.part or opened.how.labels_file or needs_whole_columns:
        yield opened.examples(data, labelled=False)
        return
    fields: list[str] = []
    unseen = set(opened.layout.columns if opened.layout else ())
    for place, block in enumerate(read_in_blocks(data, opened.unlabelled())):
        if opened.verbose and not place:
            print(*(f"note: {note}\n" for note in block.notes), sep="", end="", file=sys.stderr)
        if block.has_optional_fields:
            fields = fields or _fields_of(opened, data, block)
            unseen -= set(block.X.columns)
            block = replace(block, X=block.X.reindex(columns=list(dict.fromkeys([*fields, *block.X.columns]))))
        yield block
    if unseen & set(fields):
        raise ValueError(f"{data}: no row had the field {min(unseen & set(fields))!r}, which the model needs.")


def _filled_rows(block: Examples, identifiers: dict[str, list[str]]) -> int:
    """How many rows stand before the wholly empty ones that end a block of a spreadsheet's items."""
    count = len(block)
    if identifiers and block.X.index.name == "line" and not block.has_optional_fields:
        empty = set(rows_where(block.X, is_blank)) if not any(each[-1] for each in identifiers.values()) else ()
        while count and block.X.index[count - 1] in empty:
            count -= 1
    return count


def predicted_blocks(
    model: Model,
    data: str | Path,
    out: str | Path | None = None,
    *,
    top: int | None = None,
    scores: bool = False,
    add_tags: Sequence[str] | Mapping[str, str] = (),
    **options: Any,
) -> Iterator[pd.DataFrame]:
    """`predict_file`'s table in pieces, each of a bounded size. `out` is only checked."""
    opened = OpenedModel(model, **options)
    if out is not None:
        check_table_output(out, *input_files(opened.how, model, data))
    if add_tags:
        if not isinstance(opened.model, TableRanker):
            raise ValueError("Only a model of a table, with an encoder, can take new tags.")
        opened.model = (copy.deepcopy(model) if opened.model is model else opened.model).add_tags(add_tags)
    title = (opened.layout and opened.layout.tags_column) or "labels"
    named: list[str] | None = None
    held: list[pd.DataFrame] = []  # answers for empty rows, which are no items unless a filled row follows
    for block in _blocks(opened, data):
        identifiers = opened.identifiers(block)
        named = list(identifiers) if named is None else named
        if late := identifiers.keys() - named:
            raise ValueError(f"{data}: the first rows had no {min(late)!r}, so the output has no column for it.")
        n_filled = _filled_rows(block, identifiers)
        with opened.features(data, block) as X:
            for span in row_spans(len(block), len(getattr(opened.model, "classes_", [0]))):
                columns = [(name, identifiers[name][span]) for name in named]
                columns += _answers(opened.model, _safe_indexing(X, span), title, top, scores)
                table = pd.DataFrame(dict(enumerate(cells for _, cells in columns)))
                table.columns = pd.Index([name for name, _ in columns])
                count = max(n_filled - span.start, 0)
                if count:
                    yield from (*held, table[:count])
                    held.clear()
                held += [table[count:]] * (count < len(table))


def predict_file(
    model: Model,
    data: str | Path,
    out: str | Path | None = None,
    *,
    top: int | None = None,
    scores: bool = False,
    add_tags: Sequence[str] | Mapping[str, str] = (),
    **reading: Any,
) -> pd.DataFrame:
    """Each row's identifiers and ordered tags.

    Parameters
    ----------
    model : estimator or path
    data : path
        Or "-" for standard input.
    out : path, optional
        Where to write the table: as CSV, or as the .tsv, .json or .jsonl that it ends in, perhaps with .gz.
    top : int, optional
        Give the k best tags whatever the threshold, with their confidences. A model that has none gives scores.
    scores : bool
        Add a column of scores for each label.
    add_tags : sequence or mapping
        Tags with no example, as in `TableRanker.add_tags`. The model itself is not changed.
    **reading
        `threshold` as in `PROMPTCV`, in place of the model's own; `part` and `verbose` as in `fit_file`; `encoder` as
        in `load_model`; and the arguments of `read_dataset`.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> from prompt_opt import fit_file
    >>> from prompt_opt.datasets import make_tickets
    >>> make_tickets(60).to_csv("tickets.csv", index=False)
    >>> list(predict_file(fit_file("tickets.csv"), "tickets.csv", top=1))
    ['id', 'tags', 'tag_1', 'confidence_1']
    """
    tables = list(predicted_blocks(model, data, out, top=top, scores=scores, add_tags=add_tags, **reading))
    if out is not None:
        write_table(out, tables)
    return pd.concat(tables, ignore_index=True)
