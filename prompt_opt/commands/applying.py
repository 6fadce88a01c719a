"""Applying a model to a file, which is what `prompt-opt predict`, `evaluate` and `explain` do."""

import copy
import json
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags

from prompt_opt.commands.evaluation import evaluate
from prompt_opt.common.cells import CellError
from prompt_opt.common.output import check_output, csv_text, write_atomically
from prompt_opt.common.tables import brief
from prompt_opt.common.types import MatrixLike
from prompt_opt.datasets.dataset import Dataset
from prompt_opt.datasets.examples import Examples, Layout, located
from prompt_opt.datasets.reading import Reading
from prompt_opt.datasets.sources import check_labelled, input_files, load_examples
from prompt_opt.features.columns import coded, typed_table
from prompt_opt.features.roles import is_named_as_identifier
from prompt_opt.features.slots import NUMBER, Verbatim
from prompt_opt.features.table_encoder import TableEncoder
from prompt_opt.models.explanation import explain
from prompt_opt.models.table_ranker import TableRanker
from prompt_opt.persistence.model_files import load_model
from prompt_opt.persistence.nodes import KEPT
from prompt_opt.targets.grades import grades_from_scores
from prompt_opt.targets.learners import scores_by_rows, top_labels
from prompt_opt.targets.names import fitted_label_names
from prompt_opt.targets.tag_text import format_tags

MAX_SCORES = 500_000_000
Model: TypeAlias = BaseEstimator | str | Path


def _loaded(model: Model, reading: dict[str, Any]) -> BaseEstimator:
    """The model itself. It takes `encoder`, the new place of its encoder, out of `reading`."""
    encoder = reading.pop("encoder", None)
    return load_model(model, encoder=encoder) if isinstance(model, str | Path) else model


def _layout_of(model: BaseEstimator) -> Layout | None:
    """A model that was fitted in Python has one only if it was fitted to a DataFrame."""
    if hasattr(model, "layout_"):
        return model.layout_
    first = model[0] if isinstance(model, Pipeline | TableRanker) else model
    labels = fitted_label_names(model) or []
    if isinstance(first, TableEncoder):
        style = {
            name: getattr(model, name)
            for name in ("ranks", "tag_separator", "ordered_tags", "relevant_from")
            if hasattr(model, name)
        }
        return Layout(first.columns_, labels, getattr(model, "tags_column_", None), tuple(first.identifiers_), **style)
    names = getattr(first, "feature_names_in_", None)
    return (
        None if names is None else Layout(dict.fromkeys(names, NUMBER if type(first) in KEPT else Verbatim()), labels)
    )


def _features(model: BaseEstimator, examples: Examples, layout: Layout | None) -> MatrixLike:
    """What the model takes of the data: the table itself, its one text, or coded features."""
    first = model[0] if isinstance(model, Pipeline | TableRanker) else model
    if not isinstance(examples.X, pd.DataFrame):
        return examples.X
    if layout is not None:
        if absent := [name for name in layout.columns if name not in examples.X.columns]:
            raise ValueError(f"it lacks {len(absent)} of the model's feature columns: {brief(absent)}")
        if isinstance(first, TableEncoder):
            return examples.X
        is_verbatim = any(isinstance(slot, Verbatim) for slot in layout.columns.values())
        return (typed_table if is_verbatim else coded)(examples.X, layout.columns)
    data = Dataset.of(examples)
    if not (get_tags(first).input_tags.string and not hasattr(first, "n_features_in_")):
        warnings.warn("The model has no column names, so features are matched by position.", stacklevel=5)
        return data.X
    if len(text := data.roles()["text"]) != 1 or data.table is None:
        raise ValueError(f"the model takes one column of text, and it has {len(text)}")
    return data.table[text[0]]


@contextmanager
def _opened(
    model: Model, data: str | Path, reading: dict[str, Any], labelled: bool
) -> Iterator[tuple[BaseEstimator, Examples, MatrixLike]]:
    """The model, the file's examples, and their features in the form that the model takes."""
    fitted = _loaded(model, reading)
    layout = _layout_of(fitted)
    part = reading.pop("part", None)
    verbose = reading.pop("verbose", False)
    if layout and not labelled and reading.get("labels") is None:
        reading["labels"] = []
    examples = load_examples(data, Reading(layout=layout, **reading), part)
    if verbose:
        print(examples.describe(), file=sys.stderr)
    with located(data, examples.X):
        X = _features(fitted, examples, layout)
    with located(data, examples.X, CellError), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")  # they were matched on reading
        # The features are coded once here, and not again for each block of rows or each kind of answer.
        yield fitted, examples, fitted.encoder_.unscaled(X) if isinstance(fitted, TableRanker) else X


def _ranked_columns(model: BaseEstimator, X: MatrixLike, names: list[str], k: int) -> list[tuple[str, Any]]:
    """Each of the k best tags with its confidence or, from a model that has none, its score."""
    best, scores, confidences = top_labels(model, X, len(names), k)
    kind, values = ("top_score", scores) if confidences is None else ("confidence", confidences)
    columns: list[tuple[str, Any]] = []
    for place in range(best.shape[1]):
        columns.append((f"tag_{place + 1}", [names[label] for label in best[:, place]]))
        columns.append((f"{kind}_{place + 1}", values[:, place]))
    return columns


def _write_table(path: Path, table: pd.DataFrame) -> None:
    header = list(table.columns)
    rows = table.astype(object).to_numpy().tolist()
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        text = "".join(json.dumps(dict(zip(header, row, strict=True)), ensure_ascii=False) + "\n" for row in rows)
    else:
        text = csv_text([header, *rows])
    write_atomically(path, text)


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
    out : path, optional
        Where to write the table: as CSV, or as JSON Lines if it ends in .jsonl.
    top : int, optional
        Give the k best tags whatever the threshold, with their confidences. A model that has none gives scores.
    scores : bool
        Add a column of scores for each label.
    add_tags : sequence or mapping
        Tags with no example, as in `TableRanker.add_tags`. The model itself is not changed.
    **reading
        `part` and `verbose` as in `fit_file`, `encoder` as in `load_model`, and the arguments of `read_dataset`.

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
    if out is not None:
        check_output(out, *input_files(Reading(labels_file=reading.get("labels_file")), model, data))
    if add_tags:
        extended = _loaded(model, reading) if isinstance(model, str | Path) else copy.deepcopy(model)
        if not isinstance(extended, TableRanker):
            raise ValueError("Only a model of a table, with an encoder, can take new tags.")
        model = extended.add_tags(add_tags)
    with _opened(model, data, reading, labelled=False) as (fitted, examples, X):
        layout = _layout_of(fitted)
        found = scores_by_rows(fitted, X, len(getattr(fitted, "classes_", [0])))
        if scores and np.prod(found.shape) > MAX_SCORES:
            raise ValueError(f"--scores would write more than {MAX_SCORES:,} numbers. Use --top, or fewer rows.")
        names = fitted_label_names(fitted) or [str(k) for k in range(found.shape[1])]
        tags = [format_tags(row, names) for block in found.blocks() for row in grades_from_scores(block, top)]
        usual = layout.identifiers if layout else filter(is_named_as_identifier, getattr(examples.X, "columns", ()))
        identifiers = examples.identifiers([*examples.roles.get("ids", usual), *examples.roles.get("drop", ())])
        columns: list[tuple[str, Any]] = [*identifiers.items(), ((layout and layout.tags_column) or "labels", tags)]
        if top:
            columns += _ranked_columns(fitted, X, names, top)
        if scores:
            columns += zip((f"score_{name}" for name in names), np.asarray(found).T, strict=True)
    table = pd.concat([pd.Series(cells, name=name) for name, cells in columns], axis=1)
    if out is not None:
        _write_table(Path(out), table)
    return table


def evaluate_file(model: Model, data: str | Path, *, top: int = 3, **reading: Any) -> dict[str, Any]:
    """A model's metrics on a file, beside those of a model with no features.

    Where every known label is relevant, there are only those that can be wrong: Kendall's tau, NDCG, and how often
    the best label is first.

    Parameters
    ----------
    model, data, **reading
        As in `predict_file`.
    top : int
        The k of precision at k.

    Returns
    -------
    dict
        Each metric, the same under `no_features`, each tag's counts under `tags`, and `notes`.

    Examples
    --------
    >>> from prompt_opt import fit_file
    >>> from prompt_opt.datasets import make_tickets
    >>> make_tickets(60).to_csv("tickets.csv", index=False)
    >>> report = evaluate_file(fit_file("tickets.csv"), "tickets.csv")
    >>> report["ndcg"] > report["no_features"]["ndcg"]
    True
    """
    with _opened(model, data, reading, labelled=True) as (fitted, examples, X):
        check_labelled(data, examples.grades)
        report = evaluate(fitted, X, examples.grades, top)
    report["notes"] += ["Every row counts alike here, whatever its weight."] * (examples.weights is not None)
    return report


def explain_file(
    model: Model,
    data: str | Path | None = None,
    *,
    rows: Sequence[int] | None = None,
    tags: Sequence[str] | None = None,
    top: int = 5,
    training: str | Path | None = None,
    **reading: Any,
) -> pd.DataFrame:
    """`explain`, for some rows of a file or, without one, for the model.

    Parameters
    ----------
    model, data, **reading
        As in `predict_file`.
    rows : sequence of int, optional
        Counted from 1. By default, the first.
    training : path, optional
        The training file, in which the rows with the nearest embeddings are found.
    tags, top
        As in `explain`.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> from prompt_opt import fit_file
    >>> from prompt_opt.datasets import make_tickets
    >>> make_tickets(60).to_csv("tickets.csv", index=False)
    >>> set(explain_file(fit_file("tickets.csv"), "tickets.csv", rows=[2])["row"])
    {2}
    """
    if data is None:
        if rows:
            raise ValueError("--row needs a data file.")
        return explain(_loaded(model, reading), None, tags, top)
    numbers = np.array(rows or [1])
    with _opened(model, data, reading, labelled=False) as (fitted, examples, X):
        known = None if training is None else load_examples(training, Reading(layout=_layout_of(fitted), **reading)).X
        if not ((numbers >= 1) & (numbers <= len(examples.grades))).all():
            raise ValueError(f"--row must be from 1 to {len(examples.grades)}.")
        chosen = _safe_indexing(X, numbers - 1)
        found = explain(
            fitted, chosen.reset_index(drop=True) if isinstance(chosen, pd.DataFrame) else chosen, tags, top, known
        )
    return found.assign(row=numbers[found["row"].to_numpy(int)])
