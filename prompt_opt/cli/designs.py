"""The design of a comparison, from the flags of `compare`: its methods, data, orders, features and splits."""

import os
import sys
from argparse import Namespace
from dataclasses import replace
from pkgutil import resolve_name

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator

from prompt_opt.cli.data import read_labelled
from prompt_opt.common.checks import check_choice
from prompt_opt.common.matrices import dense, is_sparse
from prompt_opt.common.types import Fold
from prompt_opt.datasets import Dataset, simulate_order
from prompt_opt.datasets.reading import Layout
from prompt_opt.models import Standardiser, TableEncoder
from prompt_opt.study import benchmark, make_splits
from prompt_opt.study.methods import NAMED_METHODS
from prompt_opt.targets import as_grades, as_masked

DEFAULT_METHODS = ("PROMPT", "RankSVM", "BSVM", "BSVM-threshold")


def _own_method(name: str) -> BaseEstimator:
    """`module:name` is an estimator, or a class or function that makes one. The working folder is searched."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        found = resolve_name(name.replace(".py:", ":"))
        method = found() if isinstance(found, type) or not hasattr(found, "fit") else found
    except (AttributeError, TypeError, ImportError, SyntaxError) as error:
        raise ValueError(f"The method {name!r} cannot be made: {error}.") from error
    if not hasattr(method, "fit"):
        raise ValueError(f"The method {name!r} has no fit.")
    return method


def chosen_methods(args: Namespace) -> dict[str, BaseEstimator]:
    spelled = {name.lower(): name for name in NAMED_METHODS}
    methods = dict[str, BaseEstimator]()
    objective = {"loss": args.loss, "penalty": args.penalty, "penalty_ratio": args.penalty_ratio}
    for word in ",".join(args.methods or (() if args.benchmark else DEFAULT_METHODS)).split(","):
        if ":" in word:
            short = word.rpartition(":")[2]
            methods[word if short in (*methods, *NAMED_METHODS) else short] = _own_method(word)
        elif word:
            name = check_choice("Each of --methods", spelled.get(word.lower(), word), NAMED_METHODS)
            methods[name] = NAMED_METHODS[name](**objective if name.startswith("PROMPT") else {})
    if not args.benchmark:
        return methods
    ours = {name.replace(" ", "-") for name in benchmark.METHODS}
    return {name: method for name, method in methods.items() if name not in ours} | benchmark.METHODS


def _with_test_part(train: Dataset, args: Namespace) -> Dataset:
    layout = Layout.of(train, args.ranks, args.tag_separator, args.ordered_tags, args.relevant_from)
    test = read_labelled(args.test, args, layout=layout)
    if not test.labels_are_listed and set(test.label_names) != set(train.label_names):
        raise ValueError(f"{args.test} does not have the labels of {train.name}.")
    parts = [pd.DataFrame(as_grades(part.Y), columns=part.label_names) for part in (train, test)]
    names = list(dict.fromkeys([*train.label_names, *test.label_names]))
    Y = np.vstack([part.reindex(columns=names, fill_value=0).mask(part.isna().all(axis=1)) for part in parts])
    X = sparse.vstack([train.X, test.X], "csr") if is_sparse(train.X) else np.vstack([train.X, dense(test.X)])
    table = None if train.table is None else pd.concat([train.table, test.table], ignore_index=True)
    return replace(train, X=X, Y=as_masked(Y), label_names=names, table=table, n_train=len(train.Y), groups=None)


def chosen_data(args: Namespace) -> dict[str, Dataset]:
    sources = list(dict.fromkeys(args.data or (benchmark.DATASETS if args.benchmark else ())))
    if not sources or (len(sources) > 1 and (args.test or args.labels_file or args.ratings)):
        raise ValueError("Name the data to compare on: with --test, --labels-file or --ratings, exactly one file.")
    datasets: dict[str, Dataset] = {}
    for source in sources:
        data = read_labelled(source, args)
        datasets[source if data.name in datasets else data.name] = _with_test_part(data, args) if args.test else data
    return datasets


def settle_orders(datasets: dict[str, Dataset], simulate: bool) -> list[str]:
    """Simulate the missing orders if asked, and return a note on the sets that have none of their own."""
    unordered = [name for name, data in datasets.items() if not data.has_orders]
    if not unordered:
        return []
    if not simulate:
        print("--simulate-orders adds model-labelled orders to data that has none.", file=sys.stderr)
        return [
            f"No orders in {', '.join(unordered)}: the PRO loss has no order term there, and is not comparable with "
            "tables that use simulated orders."
        ]
    for name in unordered:
        data = datasets[name]
        datasets[name] = replace(data, Y=simulate_order(Standardiser(scale=False).fit_transform(data.X), data.Y))
    return [f"The orders of {', '.join(unordered)} are model-labelled."]


def _has_gaps(data: Dataset) -> bool:
    return data.X.ndim == 2 and bool(np.isnan(data.X.data if is_sparse(data.X) else data.X).any())


def learned_features(datasets: dict[str, Dataset]) -> dict[str, BaseEstimator]:
    """Words, pooled values and the means that fill gaps are learned anew from each training part."""
    features = {name: benchmark.TEXT_FEATURES for name, data in datasets.items() if data.X.ndim == 1}
    features |= {name: Standardiser(scale=False) for name, data in datasets.items() if _has_gaps(data)}
    return features | {
        name: TableEncoder(ids=(), **data.roles()) for name, data in datasets.items() if data.table is not None
    }


def chosen_splits(data: Dataset, args: Namespace) -> list[Fold]:
    if not (args.own_split or args.test):
        count = next(
            each for each in (args.folds, args.splits, benchmark.SPLITS if args.benchmark else 5) if each is not None
        )
        options = {"groups": data.groups, "stratify": args.stratify, "seed": args.seed}
        return make_splits(data.Y, count, folds=args.folds is not None, **options)
    if data.n_train is None or args.part:
        raise ValueError(f"{data.name} is not divided into training and test parts. For two files, give --test.")
    if args.stratify or args.groups:
        raise ValueError("A split that is given cannot be stratified or grouped.")
    return [(np.arange(data.n_train), np.arange(data.n_train, len(data.Y)))]


def splits_note(args: Namespace) -> str:
    if args.own_split or args.test:
        return "The split is the data's own."
    kinds = ["stratified"] * args.stratify + [f"grouped by {args.groups}"] * bool(args.groups)
    return f"The splits are {'folds' if args.folds else 'halves'}, {' and '.join(kinds) or 'at random'}."
