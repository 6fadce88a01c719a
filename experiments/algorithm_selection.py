"""Choosing a solver for each instance, on ten ASlib scenarios and their official folds, beside two kinds of forest."""

import time
from collections.abc import Callable
from itertools import combinations
from typing import cast

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer

from prompt_opt import AutoPROMPT, TableRanker
from prompt_opt.datasets import Scenario, dataset_names, load_dataset
from prompt_opt.models.table_ranker import default_learner
from prompt_opt.study import Table, wilcoxon_test
from prompt_opt.study.report.tables import Bold, save_tables
from support.benchmark import Benchmark, Result, parser

SCENARIOS = [name for name in dataset_names() if name.startswith("aslib-")]
TREES = 100
TREES_AMONG_MANY = 30  # for each pair, where there are over 100 pairs


def by_auto(X: np.ndarray, grades: np.ndarray, par10: np.ndarray, X_test: np.ndarray, seed: int) -> np.ndarray:
    return AutoPROMPT(seed, cv=3).fit(X, grades).decision_function(X_test)


def by_default(X: np.ndarray, grades: np.ndarray, par10: np.ndarray, X_test: np.ndarray, seed: int) -> np.ndarray:
    return TableRanker(default_learner(random_state=seed)).fit(X, grades).decision_function(X_test)


def by_forest(X: np.ndarray, grades: np.ndarray, par10: np.ndarray, X_test: np.ndarray, seed: int) -> np.ndarray:
    return -RandomForestRegressor(TREES, max_features="sqrt", random_state=seed).fit(X, par10).predict(X_test)


def by_pairs(X: np.ndarray, grades: np.ndarray, par10: np.ndarray, X_test: np.ndarray, seed: int) -> np.ndarray:
    """As in SATzilla 2011: for each pair of solvers, a forest whose rows weigh as much as the two differ."""
    pairs = list(combinations(range(par10.shape[1]), 2))
    votes = np.zeros((len(X_test), par10.shape[1]))
    for first, second in pairs:
        lead = par10[:, second] - par10[:, first]
        if not (differs := lead != 0).any():
            continue
        forest = RandomForestClassifier(TREES if len(pairs) <= 100 else TREES_AMONG_MANY, random_state=seed)
        chance = forest.fit(X[differs], lead[differs] > 0, abs(lead[differs])).predict_proba(X_test) @ forest.classes_
        won = (chance > 0.5) + 1e-3 * chance  # the chances only break ties
        votes[:, first] += won
        votes[:, second] += 1.001 - won
    return votes


METHODS: dict[str, Callable[..., np.ndarray]] = {
    "AutoPROMPT": by_auto,
    "Our default fit": by_default,
    "Forest on PAR10": by_forest,
    "Pairwise forests": by_pairs,
}
SEEDS = dict(zip(METHODS, (1, 3, 3, 1), strict=True))


def selected(name: str, method: str, seed: int = 0) -> Result:
    data = cast(Scenario, load_dataset(name))
    scores = np.empty(data.Y.shape)
    began = time.process_time()
    for train, test in data.folds:
        X = (
            make_pipeline(SimpleImputer(keep_empty_features=True), QuantileTransformer(n_quantiles=100))
            .fit(data.X[train])
            .transform(data.X)
        )
        scores[test] = METHODS[method](X[train], data.Y[train], data.par10()[train], X[test], seed)
    return {"par10": data.normalised_par10(scores), "seconds": (time.process_time() - began) / len(data.folds)}


def _marked(values: list[float]) -> list[str]:
    return [(Bold if round(value, 3) == round(min(values), 3) else str)(f"{value:.3f}") for value in values]


def _over_seeds(bench: Benchmark, name: str, method: str) -> Result:
    # The first seed is the default, so it is no part of a case's name.
    runs = [bench.result(selected, name, method, *[seed] * bool(seed), seconds=3000) for seed in range(SEEDS[method])]
    failures = [found for found in runs if "failure" in found]
    return failures[0] if failures else {key: [found[key] for found in runs] for key in ("par10", "seconds")}


def _footer(by_method: list[list[Result]]) -> list[list[str]]:
    by_seed = [np.array([each["par10"] for each in found]) for found in by_method]  # scenarios × seeds
    means = [each.mean(axis=1) for each in by_seed]
    medians = [np.median(each, axis=0) for each in by_seed]
    return [
        ["Mean", *_marked([float(each.mean()) for each in means])],
        ["p against AutoPROMPT", "", *(f"{wilcoxon_test(means[0], each, True).p_value:.2f}" for each in means[1:])],
        ["Median, by seed", *(" to ".join(f"{end:.3f}" for end in sorted({min(each), max(each)})) for each in medians)],
        ["Seeds", *map(str, SEEDS.values())],
        ["Mean seconds a fit", *(f"{np.mean([each['seconds'] for each in found]):.1f}" for found in by_method)],
    ]


def main() -> None:
    bench = Benchmark(args := parser(__doc__).parse_args(), "algorithm_selection")
    by_method = [[_over_seeds(bench, name, method) for name in SCENARIOS] for method in METHODS]
    rows = []
    for name, found in zip(SCENARIOS, zip(*by_method, strict=True), strict=True):
        if any("failure" in each for each in found):
            cells = [each.get("failure") or f"{np.mean(each['par10']):.3f}" for each in found]
        else:
            cells = _marked([float(np.mean(each["par10"])) for each in found])
        rows.append([name.removeprefix("aslib-").upper(), *cells])
    is_complete = not any("failure" in each for found in by_method for each in found)
    footer = _footer(by_method) if is_complete else []
    notes = [
        "0 is an oracle, and 1 the solver that is best on each fold's training instances. A run past the time limit "
        "counts ten times that limit. Every selector pays for all the features, and none runs a presolver.",
        "All have the same features, with missing values at their mean and each turned into its quantile. Ours choose "
        "their settings within the training folds, and AutoPROMPT has three inner folds. The forests are untuned, with "
        f"{TREES} trees, or {TREES_AMONG_MANY} for each pair where there are over 100 pairs.",
        "A cell is the mean over the seeds, of which the two costly methods have one. p is from Wilcoxon's test over "
        "the scenarios, uncorrected.",
        bench.note,
    ]
    table = Table("Normalised PAR10 on the official folds", ["Scenario", *METHODS], rows + footer, notes, len(footer))
    print(table)
    bench.publish(save_tables([table], args.out / "algorithm_selection"))


if __name__ == "__main__":
    main()
