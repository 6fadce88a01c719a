"""Judging a model on a file, which is what `prompt-opt evaluate`, `explain` and `audit` do."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from prompt_opt.commands.evaluation import evaluate
from prompt_opt.commands.opening import Model, OpenedModel
from prompt_opt.commands.writing import check_table_output, write_table
from prompt_opt.datasets.sources import check_labelled, input_files, load_examples
from prompt_opt.models.auditing import audit
from prompt_opt.models.explanation import explain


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
        Each metric, the same under `no_features`, each tag's counts under `tags`, precision and recall at several
        probabilities under `trade_off`, and `notes`.

    Examples
    --------
    >>> from prompt_opt import fit_file
    >>> from prompt_opt.datasets import make_tickets
    >>> make_tickets(60).to_csv("tickets.csv", index=False)
    >>> report = evaluate_file(fit_file("tickets.csv"), "tickets.csv")
    >>> report["ndcg"] > report["no_features"]["ndcg"]
    True
    """
    opened = OpenedModel(model, **reading)
    examples = opened.examples(data)
    with opened.features(data, examples) as X:
        check_labelled(data, examples.grades)
        report = evaluate(opened.model, X, examples.grades, top)
    if (examples.weights != 1).any():
        report["notes"].append("Every row counts alike here, whatever its weight.")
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
    opened = OpenedModel(model, **reading)
    if data is None:
        if rows:
            raise ValueError("--row needs a data file.")
        return explain(opened.model, None, tags, top)
    numbers = np.array(rows or [1])
    examples = opened.examples(data, labelled=False)
    with opened.features(data, examples) as X:
        known = None if training is None else load_examples(training, opened.unlabelled()).X
        if not ((numbers >= 1) & (numbers <= len(examples.grades))).all():
            raise ValueError(f"--row must be from 1 to {len(examples.grades)}.")
        chosen = _safe_indexing(X, numbers - 1)
        chosen = chosen.reset_index(drop=True) if isinstance(chosen, pd.DataFrame) else chosen
        found = explain(opened.model, chosen, tags, top, known)
    return found.assign(row=numbers[found["row"].to_numpy(int)])


def audit_file(
    model: Model, data: str | Path, out: str | Path | None = None, *, top: int | None = None, **reading: Any
) -> pd.DataFrame:
    """`audit`, for the file to which the model was fitted, or for one of new rows.

    Parameters
    ----------
    model, data, out, **reading
        As in `predict_file`.
    top : int, optional
        The most rows to list.

    Returns
    -------
    DataFrame
        The columns `row`, counted from 1, the identifiers, `given`, `suggested` and `score`.

    Examples
    --------
    >>> from prompt_opt import fit_file
    >>> from prompt_opt.datasets import make_tickets
    >>> make_tickets(60).to_csv("tickets.csv", index=False)
    >>> list(audit_file(fit_file("tickets.csv"), "tickets.csv", top=3))
    ['row', 'id', 'given', 'suggested', 'score']
    """
    opened = OpenedModel(model, **reading)
    if out is not None:
        check_table_output(out, *input_files(opened.how, model, data))
    roles = opened.how.roles
    opened.how = replace(
        opened.how, roles=replace(roles, weights=roles.weights or getattr(opened.model, "weights", None))
    )
    examples = opened.examples(data)
    with opened.features(data, examples) as X:
        check_labelled(data, examples.grades)
        X = X.reset_index(drop=True) if isinstance(X, pd.DataFrame | pd.Series) else X
        found = audit(opened.model, X, examples.grades, top, sample_weight=examples.weights)
    if opened.verbose:
        print(f"note: each row was judged by {found.attrs['method']}", file=sys.stderr)
    rows = found.index.to_numpy()
    names = pd.DataFrame(opened.identifiers(examples), range(len(examples.grades))).iloc[rows]
    table = pd.concat([pd.Series(rows + 1, rows, name="row"), names, found], axis=1).reset_index(drop=True)
    table.attrs = found.attrs
    if out is not None:
        write_table(out, [table])
    return table
