"""The comparison behind the README's claims: its data sets, orders, splits, features and methods."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import TfidfVectorizer

from prompt_opt.datasets import load_dataset
from prompt_opt.datasets.registry import REAL_ORDERS
from prompt_opt.metrics import METRICS
from prompt_opt.selection.splits import half_splits
from prompt_opt.study.methods import ABLATIONS, BLENDS, named_methods
from prompt_opt.study.run import run_study

SIMULATED_ORDERS = ("emotions", "enron", "scene", "slashdot", "yeast")
DATASETS = (*REAL_ORDERS, *SIMULATED_ORDERS)
SPLITS = 5  # of the ten half splits, unless the user asks for more
RECORDS = ("pro_loss_rivals.jsonl", "pro_loss.jsonl")
DEFAULT_RIVALS = ("PROMPT", *(name for name in BLENDS if name not in ABLATIONS))
MEASURES = (*METRICS, "ndcg", "kendall_tau", "f1")
# Headlines are too short for whole words to recur.
TEXT_FEATURES = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), min_df=2, sublinear_tf=True)


def text_features(datasets: Iterable[str]) -> dict[str, BaseEstimator]:
    """The `features` of `run_study` for those of these public sets that are raw text."""
    return {name: TEXT_FEATURES for name in datasets if name == "semeval2007"}


def stored_runs() -> list[Path]:
    """The files of our own runs: in the checkout, or where an installation put it."""
    package = Path(__file__).parents[2]
    places = (
        package / "paper_figs" / "records",
        *(Path(root, "share", "prompt-opt") for root in (package, sys.prefix)),
    )
    folder = next((place for place in places if (place / RECORDS[0]).is_file()), None)
    return [folder / name for name in RECORDS] if folder else []


def with_rivals(methods: Mapping[str, BaseEstimator], rivals: Sequence[str] | None) -> dict[str, BaseEstimator]:
    """The user's methods, and then ours."""
    others = named_methods(DEFAULT_RIVALS if rivals is None else rivals)
    return {**methods, **{name: method for name, method in others.items() if name not in methods}}


def run_benchmark(
    methods: Mapping[str, BaseEstimator],
    datasets: Sequence[str] = DATASETS,
    splits: int = SPLITS,
    rivals: Sequence[str] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Run your methods beside ours, with the same orders, splits, text features and seeds.

    Our stored runs are reused, and standard error says which version made them. Those that are not stored for these
    very rows and orders are run.

    Parameters
    ----------
    methods : mapping
        From a name to an estimator. It gets the features unscaled: see `tuned`.
    datasets : sequence of str
        By default all eleven.
    splits : int
        The first so many of the ten half splits. The rivals' runs are stored for all ten.
    rivals : sequence of str, optional
        Our methods to show. By default they are PROMPT, AutoPROMPT and its eight rivals.
    **options
        Those of `run_study`, such as `store` and `n_jobs`.

    Returns
    -------
    DataFrame
        As from `run_study`, with your methods first.

    Examples
    --------
    >>> from prompt_opt import PROMPT
    >>> from prompt_opt.datasets import is_cached
    >>> if is_cached("painting"):
    ...     assert len(run_benchmark({"Mine": PROMPT(0.01)}, ["painting"], 1, progress=False)) == 11
    """
    if taken := [name for name in methods if name in (DEFAULT_RIVALS if rivals is None else rivals)]:
        raise ValueError(f"{taken[0]!r} is the name of one of the benchmark's own methods. Choose another.")
    data = {name: load_dataset(name) for name in ([datasets] if isinstance(datasets, str) else datasets)}
    halves = {name: half_splits(len(each.Y), splits, options.get("seed", 0)) for name, each in data.items()}
    settings: dict[str, Any] = {"metrics": MEASURES, "features": text_features(data), "reuse": stored_runs()}
    return run_study(data, with_rivals(methods, rivals), halves, simulate_orders=True, **settings | options)
