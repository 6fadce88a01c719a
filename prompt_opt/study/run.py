"""`run_study`: every method on every split of every data set."""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from prompt_opt.common.checks import check_choice, check_count, check_positive
from prompt_opt.common.progress import progress_bar
from prompt_opt.common.tables import brief
from prompt_opt.common.types import Folds
from prompt_opt.common.workers import worker_count
from prompt_opt.datasets.registry import load_dataset
from prompt_opt.metrics import METRICS, NAMED_METRICS, Metric
from prompt_opt.metrics.registry import as_metric
from prompt_opt.study.executors import run_locally, run_on_dask
from prompt_opt.study.keys import describe, metric_identity
from prompt_opt.study.planning import DataSource, Plan, as_data, feature_step, plan_study
from prompt_opt.study.records import (
    Record,
    Store,
    compact_records,
    library_versions,
    plan_path,
    stored_columns,
    tidy,
    write_record,
)
from prompt_opt.study.trial import Trial, metric_values
from prompt_opt.targets import Preferences, takes_grades
from prompt_opt.targets.grades import has_orders
from prompt_opt.targets.weights import as_groups


def _reusable(store: Store, trial: Trial, Y: np.ndarray) -> Record | None:
    """The stored record, if it is sound and has every metric or the test scores to compute the others from."""
    record = store.find(trial.key)
    if record is None or record["status"] != "ok":
        return None
    lacking = {name: metric for name, metric in trial.metrics.items() if not stored_columns(record["metrics"], name)}
    if lacking:
        if (scores := store.scores(trial.key)) is None:
            return None
        record = {**record, "metrics": record["metrics"] | metric_values(lacking, trial.grades(Y)[trial.test], scores)}
    store.hold(trial.key, record)
    return record


def _kept(store: Store | None, key: str, record: Record) -> Record:
    """Store a new record, and return it as `load_study` will give it. A failure replaces no sound record."""
    scores = record.pop("scores", None)
    if store is None:
        return record
    if record["status"] != "ok":
        if (store.find(key) or {}).get("status") != "ok":
            store.keep(key, record)
        return record
    store.keep(key, record, scores)
    return store.find(key) or record


def _usable_by_version(others: Mapping[str, Record], metrics: Iterable[str]) -> dict[str, set[str]]:
    """The keys of the sound runs that have all these metrics, by the version of this package that made them."""
    keys = defaultdict(set)
    for key, record in others.items():
        if record["status"] == "ok" and all(stored_columns(record["metrics"], name) for name in metrics):
            keys[record["versions"]["prompt-multilabel"]].add(key)
    return keys


def _from_other_studies(others: Mapping[str, Record], plan: Plan, found: Mapping[str, Record]) -> dict[str, Record]:
    """The sound runs of other studies that this one still lacks, where they have all its metrics."""
    return {
        key: others[key]
        for key, trial in plan.trials.items()
        if key not in found and others.get(key, {}).get("status") == "ok"
        if all(stored_columns(others[key]["metrics"], name) for name in trial.metrics)
    }


def _refits(plan: Plan, reused: Mapping[str, Record], find: Callable[[str], Any]) -> Iterator[str]:
    """Say which finished runs must be fitted again, because they lack a metric and their scores were not kept."""
    methods = Counter[str]()
    lacking = set[str]()
    for run in plan.runs:
        if run["key"] not in reused and (record := find(run["key"])) and record["status"] == "ok":
            methods[run["method"]] += 1
            lacking |= {name for name in plan.trials[run["key"]].metrics if not stored_columns(record["metrics"], name)}
    if methods:
        names = brief(sorted(name.partition("@")[0] for name in lacking))
        cause = f"{methods.total()} stored runs lack {names} and have no test scores"
        yield f"{cause}, so they are fitted again: {brief(list(methods))}."


def _remarks(
    plan: Plan, estimators: Mapping[str, BaseEstimator], reused: Mapping[str, Record], store: Store | None
) -> Iterator[str]:
    """What decides a result, and would otherwise pass in silence."""
    if classifiers := [method for method, estimator in estimators.items() if not takes_grades(estimator)]:
        yield f"scikit-learn classifiers are trained on 0/1 relevance, without the order: {brief(classifiers)}."
    if store and plan.without_source:
        methods = brief(plan.without_source)
        yield f"Stored runs are not reused for code with no source file; move it to a module: {methods}."
    if store and reused:
        counts = Counter(run["method"] for run in plan.runs if run["key"] in reused)
        listed = ", ".join(f"{method} {count}" for method, count in counts.items())
        yield f"Reused {counts.total()} of {len(plan.runs)} runs from {store.folder}: {listed}."
        then = {item for record in reused.values() for item in record["versions"].items()}
        if older := sorted(then - library_versions().items()):
            yield f"Some were made with {', '.join(map(' '.join, older))}. To measure again, use a new store."


def run_study(
    datasets: Mapping[str, DataSource] | Sequence[str],
    estimators: Mapping[str, BaseEstimator],
    splits: Folds | Mapping[str, Folds] = 10,
    metrics: Mapping[str, Metric] | Sequence[str] | None = None,
    *,
    store: str | Path | None = None,
    name: str = "study",
    seed: int = 0,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
    time_limit: float | None = None,
    features: Mapping[str, BaseEstimator] | None = None,
    reuse: Sequence[str | Path] = (),
    fewer_splits: Mapping[tuple[str, str], int] | None = None,
    simulate_orders: bool = False,
) -> pd.DataFrame:
    """Run every method on every split of every data set.

    Parameters
    ----------
    datasets : sequence or mapping
        Names of public sets, or a mapping from a name to a `Dataset` or to (X, Y). A `Dataset`'s groups stay on one
        side of every split, and its words and categories are learned on each training part.
    estimators : mapping
        From a name to anything with `fit`, and `decision_function` or `predict_proba`. Each `random_state`
        that is None gets the run's seed. `takes_grades` decides whether it is given grades or 0/1.
    splits : int, splitter, pairs or mapping
        A number of random half splits, a scikit-learn splitter or (train, test) pairs, or a mapping from each
        data set's name to one of those. Under a number, rows with the same features stay on one side.
    metrics : sequence or mapping, optional
        Names from `prompt_opt.metrics.NAMED_METRICS`, or a mapping from a name to f(Y, scores). By default, the
        PRO loss with its terms and the LIFT paper's six. To rank methods by a function of your own, say which way is
        better with `Metric(f, higher_is_better=...)`.
    store : path, optional
        A folder that gets each run as it ends. Runs found there are reused unless they failed, and standard
        error says which.
    name : str
        What `load_study` calls this study. Studies in one store share their runs.
    seed : int
        Of the splits and the runs.
    n_jobs, scheduler : optional
        Local processes, or the address of a Dask scheduler.
    progress : bool
        Show a bar.
    time_limit : float, optional
        Seconds after which a run is ended and recorded as failed.
    features : mapping, optional
        From a data set's name to a transformer that goes before every method, and is fitted on the training part.
    reuse : sequence of paths
        Compact studies whose runs are reused too, whichever version of this package made them. They are only read.
    fewer_splits : mapping, optional
        From (data set, method) to a count, for a costly method that is to run on the first splits only, or on none.
        Tables mark such a cell.
    simulate_orders : bool
        Give model-labelled orders to the sets that have none. Each split gets its own, from its training rows' labels.

    Returns
    -------
    DataFrame
        One row per run, with its status, metrics, times and warnings.

    Examples
    --------
    >>> from prompt_opt import PROMPT
    >>> from prompt_opt.datasets import load_ranked_digits
    >>> records = run_study({"digits": load_ranked_digits(40)}, {"PROMPT": PROMPT()}, splits=2, progress=False)
    >>> records["status"].tolist()
    ['ok', 'ok']
    """
    sources: Mapping[str, Any] = datasets if isinstance(datasets, Mapping) else {each: each for each in datasets}
    if not sources or not estimators:
        raise ValueError("A study needs at least one data set and one estimator.")
    if isinstance(splits, Iterator):
        splits = list(splits)
    seconds = None if time_limit is None else check_positive("time_limit", time_limit)
    kept = None if store is None else Store(store, name)
    sources = {each: load_dataset(source) if isinstance(source, str) else source for each, source in sources.items()}
    data = {each: as_data(source) for each, source in sources.items()}
    if not isinstance(metrics, Mapping):
        usual = ["preference_loss"] if any(isinstance(Y, Preferences) for _, Y in data.values()) else METRICS
        metrics = {each: NAMED_METRICS[check_choice("metric", each, NAMED_METRICS)] for each in metrics or usual}
    groups = {each: as_groups(getattr(source, "groups", None)) for each, source in sources.items()}
    steps = {each: feature_step(source) for each, source in sources.items()} | dict(features or {})
    metrics = {column: as_metric(metric) for column, metric in metrics.items()}
    directions = {column: metric.higher_is_better for column, metric in metrics.items()}
    identities = {column: metric_identity(metric) for column, metric in metrics.items()}
    if strangers := set(features or ()) - set(data):
        raise ValueError(f"features names data sets that are not in the study: {brief(sorted(strangers))}.")
    for (dataset, method), count in (fewer_splits or {}).items():
        check_choice("The data set in fewer_splits", dataset, data)
        check_choice("The method in fewer_splits", method, estimators)
        check_count("The count in fewer_splits", count, 0)
    stored_as = {identities[each]: metrics[each] for each in metrics}
    other_runs = {key: record for path in reuse for key, record in compact_records(Path(path)).items()}
    usable = _usable_by_version(other_runs, stored_as)
    unordered = {each: source for each, source in sources.items() if simulate_orders and not has_orders(data[each][1])}
    plan = plan_study(
        data, estimators, splits, stored_as, seed, bool(kept), steps, fewer_splits or {}, groups, usable, unordered
    )

    records: dict[str, Record] = {}
    if kept:
        head: Record = {"seed": seed, "metrics": identities, "higher_is_better": directions}
        head |= {"settings": describe(estimators), "runs": plan.runs}
        write_record(plan_path(kept.folder, name), head)
        records = {key: found for key, t in plan.trials.items() if (found := _reusable(kept, t, data[t.dataset][1]))}
    if shared := _from_other_studies(other_runs, plan, records):
        versions = sorted({record["versions"]["prompt-multilabel"] for record in shared.values()})
        origin = f"{brief([Path(each).name for each in reuse])}, made by version {brief(versions)}"
        print(f"{name}: Reused {len(shared)} runs from {origin}.", file=sys.stderr)
    shared = {key: _kept(kept, key, record) for key, record in shared.items()}
    for remark in _remarks(plan, estimators, records, kept):
        print(f"{name}: {remark}", file=sys.stderr)
    records |= shared
    for remark in _refits(plan, records, lambda key: other_runs.get(key) or (kept and kept.find(key))):
        print(f"{name}: {remark}", file=sys.stderr)
    todo = [trial for key, trial in plan.trials.items() if key not in records]
    if scheduler and todo:
        results = run_on_dask(todo, data, scheduler, seconds)
    else:
        results = run_locally(todo, data, worker_count(n_jobs), seconds)
    with closing(results):
        bar = progress_bar(name, results, len(plan.trials), initial=len(records), disable=not progress, smoothing=0)
        for key, record in bar:
            records[key] = _kept(kept, key, record)
    return tidy(plan.runs, records, identities, directions)
