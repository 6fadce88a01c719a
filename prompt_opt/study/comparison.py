"""`compare`, which is what `prompt-opt compare` does: a study, with its tables and figures in one folder."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from prompt_opt.common.checks import check_choice
from prompt_opt.common.matrices import dense, is_sparse
from prompt_opt.common.output import check_output
from prompt_opt.common.types import Fold
from prompt_opt.datasets.dataset import Dataset
from prompt_opt.datasets.reading import Reading
from prompt_opt.datasets.sources import check_labelled, input_files, load_coded
from prompt_opt.models.prompt_cv import PROMPTCV
from prompt_opt.selection.splits import make_splits
from prompt_opt.study import benchmark as ours
from prompt_opt.study.benchmark import with_rivals
from prompt_opt.study.methods import is_tuned_by_us, named_methods
from prompt_opt.study.outputs import OUTPUTS, Comparison, write_comparison
from prompt_opt.study.planning import split_groups
from prompt_opt.study.run import run_study
from prompt_opt.targets.grades import as_masked

DEFAULT_METHODS = ("PROMPT", "RankSVM", "BSVM", "BSVM-threshold")


def _with_test_part(train: Dataset, test: Dataset) -> Dataset:
    if not (test.layout and test.layout.style.holds_tags) and set(test.label_names) != set(train.label_names):
        raise ValueError(f"{test.name} does not have the labels of {train.name}.")
    names = list(dict.fromkeys([*train.label_names, *test.label_names]))
    Y = np.vstack([part.grades.with_labels(names).values for part in (train, test)])
    X = sparse.vstack([train.X, test.X], "csr") if is_sparse(train.X) else np.vstack([train.X, dense(test.X)])
    table = None if train.table is None else pd.concat([train.table, test.table], ignore_index=True)
    return replace(train, X=X, Y=as_masked(Y), label_names=names, table=table, n_train=len(train.Y), groups=None)


def _datasets(
    sources: Sequence[str | Path], test: str | Path | None, how: Reading, part: str | None
) -> dict[str, Dataset]:
    if not sources or (len(sources) > 1 and (test or how.labels_file)):
        raise ValueError("Name the data to compare on: with --test, --labels-file or --ratings, exactly one file.")
    datasets: dict[str, Dataset] = {}
    for source in dict.fromkeys(sources):
        data = load_coded(source, how, part)
        print(data.describe(), file=sys.stderr)
        check_labelled(source, data.grades)
        if test:
            data = _with_test_part(data, load_coded(test, how.like(data.layout)))
        datasets[str(source) if data.name in datasets else data.name] = data
    return datasets


def _orders_note(datasets: dict[str, Dataset], simulate: bool) -> list[str]:
    """A note on the sets that have no orders of their own."""
    unordered = ", ".join(name for name, data in datasets.items() if not data.has_orders)
    if not unordered:
        return []
    if simulate:
        return [f"The orders of {unordered} are model-labelled, in each split from its training rows."]
    print("--simulate-orders adds model-labelled orders to data that has none.", file=sys.stderr)
    return [
        f"No orders in {unordered}: the PRO loss has no order term there, and is not comparable with tables that use "
        "simulated orders."
    ]


def _own_split(data: Dataset, stratify: bool) -> list[Fold]:
    if data.n_train is None:
        raise ValueError(f"{data.name} is not divided into training and test parts. For two files, give --test.")
    if stratify or data.groups is not None:
        raise ValueError("A split that is given cannot be stratified or grouped.")
    return [(np.arange(data.n_train), np.arange(data.n_train, len(data.Y)))]


def _method_notes(methods: Mapping[str, BaseEstimator], datasets: Mapping[str, Dataset]) -> list[str]:
    notes = []
    for name, method in methods.items():
        last = method[-1] if isinstance(method, Pipeline) else method
        if isinstance(last, PROMPTCV) and (last.loss, last.penalty) != ("hinge", "l2"):
            terms = f"the {str(last.loss).replace('_', ' ')} loss and the {last.penalty} penalty"
            notes.append(f"{name} has {terms}, at a ratio of {last.penalty_ratio:g}.")
    if own := [name for name, method in methods.items() if not is_tuned_by_us(method)]:
        notes.append(f"Run as given, with no scaling or tuning of ours: {', '.join(own)}.")
    if weighted := [name for name, data in datasets.items() if data.weights is not None]:
        notes.append(f"The rows' weights are not used: {', '.join(weighted)}.")
    return notes


def compare(
    data: Sequence[str | Path] = (),
    methods: Mapping[str, BaseEstimator] | Sequence[str] | None = None,
    out: str | Path = "comparison",
    *,
    benchmark: bool | Sequence[str] = False,
    splits: int | None = None,
    folds: int | None = None,
    own_split: bool = False,
    test: str | Path | None = None,
    stratify: bool = False,
    simulate_orders: bool = False,
    part: str | None = None,
    latex_names: Mapping[str, str] | None = None,
    width: float | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    time_limit: float | None = None,
    **reading: Any,
) -> Comparison:
    """Compare methods on files or public sets, and write tables and figures. A rerun resumes.

    Parameters
    ----------
    data : sequence of paths or names
    methods : mapping or sequence, optional
        Estimators by name, or the names that `prompt-opt compare --help` lists.
    out : path
        The folder for the records, tables and figures.
    benchmark : bool or sequence of str
        Join our stored comparison, with its sets, orders and splits. A sequence names the rivals to show.
    splits, folds, own_split, test
        One of: a number of random halves (by default 5), a number of folds, the data's own split, or a test file.
    stratify : bool
        Spread each label evenly over the halves or folds.
    simulate_orders : bool
        Give model-labelled orders to data that has none.
    latex_names : mapping, optional
        From a method's name to LaTeX for it.
    width : float, optional
        Of the LaTeX tables in points, for a page of one column. By default they suit a page of two.
    seed, n_jobs, scheduler, time_limit
        As in `run_study`.
    part, **reading
        As in `fit_file`.

    Returns
    -------
    Comparison
        With the `records`, the main `tables`, and the `paths` that were written.

    Examples
    --------
    >>> from prompt_opt.datasets import make_tickets
    >>> make_tickets(60).to_csv("tickets.csv", index=False)
    >>> len(compare(["tickets.csv"], ["BSVM"], splits=1).records)
    1
    """
    out = Path(out)
    how = Reading.of(**reading)
    data = [data] if isinstance(data, str | Path) else data
    if not isinstance(methods, Mapping):
        methods = named_methods(methods or (() if benchmark else DEFAULT_METHODS))
    if benchmark:
        methods = with_rivals(methods, None if benchmark is True else benchmark)
    for name in latex_names or ():
        check_choice("The method of --latex-name", name, methods)
    for name in OUTPUTS:
        check_output(out / name, *input_files(how, *data, test))

    datasets = _datasets(data or (ours.DATASETS if benchmark else ()), test, how, part)
    simulate_orders = simulate_orders or bool(benchmark)
    notes = _orders_note(datasets, simulate_orders)
    if own_split or test:
        divisions = {name: _own_split(each, stratify or bool(how.roles.groups)) for name, each in datasets.items()}
        notes.append("The split is the data's own.")
    else:
        count = next(each for each in (folds, splits, ours.SPLITS if benchmark else 5) if each is not None)
        split = partial(make_splits, count=count, folds=folds is not None, stratify=stratify, seed=seed)
        divisions = {}
        for name, each in datasets.items():
            has_stored_splits = benchmark and name in ours.DATASETS
            groups = each.groups if has_stored_splits else split_groups(each.X, each.groups, folds or 2)
            divisions[name] = split(each.Y, groups=groups)
            if groups is not None and each.groups is None:
                notes.append(f"Rows of {name} with the same features stay on one side.")
        kinds = ["stratified"] * stratify + [f"grouped by {how.roles.groups}"] * bool(how.roles.groups)
        notes.append(f"The splits are {'folds' if folds else 'halves'}, {' and '.join(kinds) or 'at random'}.")
    notes += _method_notes(methods, datasets)

    records = run_study(
        datasets,
        methods,
        divisions,
        ours.MEASURES,
        store=out / "records",
        seed=seed,
        n_jobs=n_jobs,
        scheduler=scheduler,
        time_limit=time_limit,
        features={name: ours.TEXT_FEATURES for name, each in datasets.items() if each.X.ndim == 1},
        reuse=ours.stored_runs(),
        simulate_orders=simulate_orders,
    )
    has_irrelevant = any(each.grades.has_irrelevant for each in datasets.values())
    shown = (
        [name for name in ours.MEASURES if name != "pro_loss_terms"]
        if has_irrelevant
        else ["pro_loss", "kendall_tau", "ndcg"]
    )
    return write_comparison(records, out, shown, notes, 1 / (folds or 2), latex_names, width)
