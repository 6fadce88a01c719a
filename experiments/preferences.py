"""Rankings with ties beside published results, and rankings from a few comparisons beside pairwise classifiers."""

import warnings
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.ensemble import RandomForestRegressor
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, RepeatedKFold, cross_val_predict

from prompt_opt import PROMPT, PROMPTCV, Preferences, Problem, TableRanker, solve
from prompt_opt.common.matrices import dense
from prompt_opt.datasets import load_dataset
from prompt_opt.metrics import average_precision, f1, kendall_tau, preference_loss, tau_x
from prompt_opt.models import Standardiser
from prompt_opt.plotting import save_figure
from prompt_opt.study import Table
from prompt_opt.study.plots import PAGE_INCHES, for_print
from prompt_opt.study.report.tables import Bold, save_tables
from prompt_opt.targets.grades import all_above_zero, grades_from_scores
from support.benchmark import Benchmark, Result, in_turn, parser
from support.protocol import PUBLISHED

WITH_TIES = {"political-ties": (10, 5), "political-strict": (10, 5), "water-quality": (5, 1), "painting": (5, 1)}
WITH_TIES["emotion6"] = (5, 1)  # folds, and their repeats
RANKED = ("authorship", "glass", "housing", "stock", "vehicle", "vowel")
SHARES = (0.05, 0.1, 0.3, 1.0)
PEER_CS = (0.1, 1, 10, 100, 1000)
TIE_METHODS = ("No ties", "ties=True", "Ridge, merged", "Forest, merged")


def _merged_regression(models: list[Any], X: np.ndarray, Y: np.ndarray, X_test: np.ndarray) -> np.ndarray:
    """The model, the gap and the cut are those with the best out-of-fold tau_x. It is fitted to each row's ranks."""
    ranks = pd.DataFrame(Y).rank(axis=1).to_numpy()

    def graded(scores: np.ndarray, gap: float, cut: float) -> np.ndarray:
        return grades_from_scores(all_above_zero(scores) * (scores > cut), gap=gap)

    trials = []
    for model in models:
        held_out = cross_val_predict(model, X, ranks, cv=KFold(3, shuffle=True, random_state=0))
        cuts = [-np.inf, *np.quantile(held_out, np.linspace(0.1, 0.8, 8) if (Y == 0).any() else [])]
        settings = [(gap, cut) for gap in np.linspace(0, 1, 21) for cut in cuts]
        trials += [(tau_x(Y, graded(held_out, *each)), model, each) for each in settings]
    _, model, best = max(trials, key=lambda trial: trial[0])
    return graded(model.fit(X, ranks).predict(X_test), *best)


def with_ties(name: str, method: str) -> Result:
    data = load_dataset(name)
    n_folds, repeats = WITH_TIES[name]
    found = []
    for train, test in RepeatedKFold(n_splits=n_folds, n_repeats=repeats, random_state=0).split(data.Y):
        scaler = Standardiser().fit(data.X[train])
        X, X_test = (dense(scaler.transform(data.X[side])) for side in (train, test))
        if method == "Ridge, merged":
            grades = _merged_regression([Ridge(each) for each in np.logspace(0, 4, 5)], X, data.Y[train], X_test)
        elif method == "Forest, merged":
            forest = RandomForestRegressor(100, min_samples_leaf=3, max_features=0.33, random_state=0)
            grades = _merged_regression([forest], X, data.Y[train], X_test)
        else:
            grades = TableRanker(ties=method == "ties=True").fit(X, data.Y[train]).predict_grades(X_test)
        found.append(tau_x(data.Y[test], grades))
    return {"tau_x": float(np.mean(found))}


def _pairwise_scores(X: np.ndarray, y: Preferences, X_test: np.ndarray, C: float) -> np.ndarray:
    """Ranking by pairwise comparison: a logistic regression for each pair of labels, and the sums of their votes."""
    votes = np.zeros((len(X_test), y.shape[1]))
    for first, second in combinations(range(y.shape[1]), 2):
        entries = np.flatnonzero((np.minimum(y.higher, y.lower) == first) & (np.maximum(y.higher, y.lower) == second))
        wins = y.higher[entries] == first
        chance = (wins.sum() + 1) / (len(wins) + 2)
        if 0 < wins.sum() < len(wins):
            chance = LogisticRegression(C=C).fit(X[y.instance[entries]], wins).predict_proba(X_test)[:, 1]
        votes[:, first] += chance
        votes[:, second] += 1 - chance
    return votes


def from_few(name: str, share: float) -> Result:
    """Both have the same Nyström features, and are tuned on the same three folds for the comparisons' accuracy."""
    warnings.simplefilter("ignore")
    data = load_dataset(f"kebi-{name}")
    found = []
    for seed, (train, test) in enumerate(KFold(5, shuffle=True, random_state=0).split(data.Y)):
        scaled = Standardiser().fit(data.X[train]).transform(data.X)
        features = Nystroem(n_components=min(300, len(train)), random_state=0).fit(scaled[train]).transform(scaled)
        X, X_test, Y = features[train], features[test], data.Y[train]
        entries = np.argwhere(Y[:, :, None] > Y[:, None, :])
        taken = np.random.default_rng(seed).random(len(entries)) < share
        rows, higher, lower = entries[taken].T
        y = Preferences(rows, higher, lower, Y.shape)
        folds = list(KFold(3, shuffle=True, random_state=0).split(X))
        ours = PROMPTCV(PEER_CS, loss="logistic", cv=folds).fit(X, y).decision_function(X_test)
        losses = [sum(preference_loss(y[b], _pairwise_scores(X[a], y[a], X[b], C)) for a, b in folds) for C in PEER_CS]
        theirs = _pairwise_scores(X, y, X_test, PEER_CS[int(np.argmin(losses))])
        found.append([kendall_tau(data.Y[test], scores) for scores in (ours, theirs)])
    return {"tau": np.mean(found, axis=0).tolist()}


def single_positive(name: str) -> Result:
    """Training keeps one relevant label of each row. The others count as irrelevant, in full or at a lower weight."""
    data = load_dataset(name)
    rng = np.random.default_rng(0)
    X = dense(Standardiser().fit_transform(data.X))
    is_test = rng.random(len(X)) < 0.3
    train = ~is_test & (data.Y > 0).any(axis=1)
    seen = np.eye(data.Y.shape[1])[(rng.random(data.Y.shape) * (data.Y > 0)).argmax(axis=1)][train]
    found = []
    for weight in (1, 0.3, 0.1):
        model = PROMPTCV(loss="logistic").fit(X[train], Preferences.from_grades(seen, np.where(seen, 1, weight)))
        scores = model.set_threshold("pro_loss").decision_function(X[is_test])
        found.append([average_precision(data.Y[is_test], scores), f1(data.Y[is_test], scores)])
    return {"measures": found}


def at_a_million(name: str) -> Result:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50_000, 20))
    scores = X @ rng.normal(size=(20, 20)) + rng.normal(size=(50_000, 20))
    rows, first = rng.integers(50_000, size=1_000_000), rng.integers(20, size=1_000_000)
    second = (first + rng.integers(1, 20, size=1_000_000)) % 20
    higher, lower = np.where(scores[rows, first] > scores[rows, second], [first, second], [second, first])
    seconds, _ = in_turn(
        lambda: PROMPT(0.01, loss=name).fit(X, Preferences(rows, higher, lower, scores.shape)),
        lambda: solve(Problem.from_rows(X, rows, higher, lower, np.ones(len(rows)), n_labels=20, lam=0.01, loss=name)),
    )
    return {"seconds": seconds}


def _best_in_bold(values: list[float | None]) -> list[str]:
    best = max((value for value in values if value is not None), default=None)
    return ["" if value is None else (Bold if value == best else str)(f"{value:.3f}") for value in values]


def ties_table(bench: Benchmark) -> Table:
    published = pd.read_csv(PUBLISHED / "ties.csv").groupby("dataset")["score"].max()
    rows = []
    for name in WITH_TIES:
        results = [bench.result(with_ties, name, method) for method in TIE_METHODS]
        cells = _best_in_bold([*(found.get("tau_x") for found in results), published.get(name)])
        rows.append([name, *(found.get("failure", cell) for found, cell in zip([*results, {}], cells, strict=True))])
    note = (
        "The first two are TableRanker's default fit. The political sets have five times ten folds, as published, and "
        "the others five folds, in which irrelevant labels count as tied. The published methods were not tuned: see "
        "Thies, Alfaro and Bengs, Discovery Science 2024."
    )
    title = "Emond and Mason's tau for rankings with ties"
    return Table(title, ["Data set", *TIE_METHODS, "Best published"], rows, [note, bench.note])


def few_table(results: dict[tuple[str, float], Result]) -> Table:
    rows = [
        [name, f"{share:.0%}", *(_best_in_bold(found["tau"]) if "tau" in found else [found["failure"], ""])]
        for (name, share), found in results.items()
    ]
    note = "Five folds. Programs made these sets' orders. " + str(from_few.__doc__)
    return Table("Kendall's tau from some of the pairs", ["Data set", "Pairs", "PROMPTCV", "Pairwise"], rows, [note])


@for_print
def few_figure(results: dict[tuple[str, float], Result]) -> Figure:
    figure = Figure(figsize=(PAGE_INCHES, 3.8), layout="constrained")
    for name, axes in zip(RANKED, figure.subplots(2, 3, sharex=True).ravel(), strict=True):
        taus = np.array([results[name, share].get("tau", [np.nan] * 2) for share in SHARES])
        axes.plot(SHARES, taus[:, 0], "o-", label="PROMPTCV")
        axes.plot(SHARES, taus[:, 1], "s--", label="A classifier for each pair")
        axes.set(title=name, xscale="log")
        axes.set_xticks(SHARES, [f"{share:.0%}" for share in SHARES])
        axes.minorticks_off()
    figure.legend(handles=figure.axes[0].lines, loc="outside upper center", ncols=2)
    figure.supxlabel("Share of the pairs in training")
    figure.supylabel("Kendall's tau")
    return figure


def single_table(bench: Benchmark) -> Table:
    rows = []
    for name in ("yeast", "emotions", "enron"):
        found = bench.result(single_positive, name)
        cells = [f"{precision:.3f}, {sets:.3f}" for precision, sets in found.get("measures", [])]
        rows.append([name, *(cells or [found["failure"], "", ""])])
    note = "Average precision and micro-F1 on 30% of the rows, with all their labels, at the model's own threshold."
    return Table("One positive a row, by the weight of the other cells", ["Data set", "1", "0.3", "0.1"], rows, [note])


def speed_table(bench: Benchmark) -> Table:
    rows = []
    for loss in ("hinge", "squared_hinge", "logistic"):
        found = bench.result(at_a_million, loss)
        rows.append([loss, *([f"{each:.2f}" for each in found.get("seconds", [])] or [found["failure"], ""])])
    return Table("CPU seconds for a million comparisons", ["Loss", "Preferences", "from_rows"], rows)


def main() -> None:
    bench = Benchmark(args := parser(__doc__).parse_args(), "preferences")
    few = {(name, share): bench.result(from_few, name, share) for name in RANKED for share in SHARES}
    print(*(tables := [ties_table(bench), few_table(few), single_table(bench), speed_table(bench)]), sep="\n\n")
    figures = save_figure(few_figure(few), args.out / "preferences")
    caption = "Kendall's tau on six label-ranking sets, when training has only some of their pairs."
    bench.publish([*save_tables(tables, args.out / "preferences"), *figures], {"preferences": caption})


if __name__ == "__main__":
    main()
