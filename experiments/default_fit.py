"""The default fit beside scikit-learn's tuned SVM, how it grows with the rows, and AutoPROMPT beside forests."""

import time
import tracemalloc
import warnings
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC

from prompt_opt import AutoPROMPT, TableRanker
from prompt_opt.datasets import load_dataset, make_tickets
from prompt_opt.metrics import f1, kendall_tau, ndcg, precision_at_k
from prompt_opt.models import TableEncoder
from prompt_opt.models.table_ranker import default_learner
from prompt_opt.selection.cuts import best_cut
from prompt_opt.study import Table
from prompt_opt.study.report.tables import save_tables
from support.benchmark import Benchmark, Result, parser
from support.text_sets import BRIGHTER, SPLITS_NOTE, text_split

TEXT_SETS = ("goemotions", "cooking", *BRIGHTER)
GROWTH = {"tickets": 5000, "goemotions": 4300}
SMALL_SETS = ("iris", "wine", "wisconsin", "glass", "bodyfat", "housing", "vowel", "authorship", "vehicle", "stock")
RANKED_SETS = ("kebi-calhousing", "kebi-fried")
PEER_CS = (0.03, 0.1, 0.3, 1, 3)


def by_default(X: pd.DataFrame, Y: pd.DataFrame, X_test: pd.DataFrame) -> np.ndarray:
    return np.asarray(TableRanker(text="text").fit(X, Y).decision_function(X_test))


def by_svm(X: pd.DataFrame, Y: pd.DataFrame, X_test: pd.DataFrame, ngrams: bool = False) -> np.ndarray:
    """TF-IDF of our tokens, and one SVM a label. C and one cut are those of the best out-of-fold micro-F1."""
    words = TableEncoder(text="text", ngrams=ngrams)
    features = words.fit_transform(X)
    relevant = (Y.to_numpy() > 0).astype(int)
    warnings.filterwarnings("ignore", "Label .* is present in all")
    folds = list(KFold(3, shuffle=True, random_state=0).split(relevant))

    def scores(C: float, train: Any, new: Any) -> np.ndarray:
        model = OneVsRestClassifier(LinearSVC(C=C, random_state=0)).fit(features[train], relevant[train])
        # scikit-learn scores a label with no example 0, which is above most SVMs' scores.
        return np.where(relevant[train].any(axis=0), model.decision_function(new), -2.0)

    trials = []
    for C in PEER_CS:
        held_out = np.empty(relevant.shape)
        for train, test in folds:
            held_out[test] = scores(C, train, features[test])
        cut = best_cut(relevant, held_out, "f1")
        trials.append((f1(relevant, held_out - cut), C, cut))
    _, C, cut = max(trials)
    return scores(C, slice(None), words.transform(X_test)) - cut


def _timed(call: Any, *arguments: Any) -> tuple[float, Any]:
    began = time.process_time()
    found = call(*arguments)
    return time.process_time() - began, found


def beside_svm(name: str) -> Result:
    X, Y, X_test, Y_test = text_split(name)
    by_default(X[:200], Y[:200], X_test[:5])  # loads the compiled loops
    result = {}
    for who, method in {"ours": by_default, "peer": by_svm}.items():
        seconds, scores = _timed(method, X, Y, X_test)
        result[who] = [precision_at_k(Y_test, scores, 1), f1(Y_test, scores), ndcg(Y_test, scores), seconds]
    return result


def svm_on_ngrams(name: str) -> Result:
    X, Y, X_test, Y_test = text_split(name)
    seconds, scores = _timed(by_svm, X, Y, X_test, True)
    return {"peer": [precision_at_k(Y_test, scores, 1), f1(Y_test, scores), ndcg(Y_test, scores), seconds]}


def numbers(name: str) -> Result:
    """Ten folds of the default fit and of a linear one. AutoPROMPT is timed on the first."""
    data = load_dataset(name)
    folds = list(KFold(10, shuffle=True, random_state=0).split(data.Y))
    TableRanker().fit(data.X[::3], data.Y[::3])  # loads the compiled loops
    by_auto(data.X[:60], data.Y[:60], data.X[:5])
    result = {}
    for kernel in ("auto", "linear"):
        found = []
        for train, test in folds:
            seconds, model = _timed(TableRanker(default_learner(kernel=kernel)).fit, data.X[train], data.Y[train])
            found.append([kendall_tau(data.Y[test], model.decision_function(data.X[test])), seconds])
        result[kernel] = np.mean(found, axis=0).tolist()
    train, test = folds[0]
    return result | {"blend": [_timed(by_auto, data.X[train], data.Y[train], data.X[test])[0]]}


def growth(name: str, rows: int) -> Result:
    """The second fit counts the memory that it allocates, which slows it."""
    X, Y = (make_tickets(rows), "tags") if name == "tickets" else (part[:rows] for part in text_split(name)[:2])
    TableRanker().fit(X[:200], Y if isinstance(Y, str) else Y[:200])
    seconds, _ = _timed(TableRanker().fit, X, Y)
    tracemalloc.start()
    TableRanker().fit(X, Y)
    return {"seconds": seconds, "allocated_mb": tracemalloc.get_traced_memory()[1] / 1e6}


def by_forests(X: np.ndarray, Y: np.ndarray, X_test: np.ndarray) -> np.ndarray:
    """A forest of 100 trees for each pair of labels. A label's score is the sum of its chances of winning."""
    scores = np.zeros((len(X_test), Y.shape[1]))
    for first, second in combinations(range(Y.shape[1]), 2):
        forest = RandomForestClassifier(100, random_state=0).fit(X, Y[:, first] > Y[:, second])
        chance = forest.predict_proba(X_test)[:, -1]
        scores[:, first] += chance
        scores[:, second] += 1 - chance
    return scores


def by_auto(X: np.ndarray, Y: np.ndarray, X_test: np.ndarray) -> np.ndarray:
    return AutoPROMPT(random_state=0).fit(X, Y).decision_function(X_test)


def beside_forests(name: str) -> Result:
    data = load_dataset(name)
    train, test = next(KFold(10, shuffle=True, random_state=0).split(data.Y))
    by_auto(data.X[train[:60]], data.Y[train[:60]], data.X[:5])
    result = {}
    for who, method in {"ours": by_auto, "peer": by_forests}.items():
        seconds, scores = _timed(method, data.X[train], data.Y[train], data.X[test])
        result[who] = [kendall_tau(data.Y[test], scores), seconds]
    return result


def _side_by_side(name: str, found: Result, columns: int) -> list[str]:
    """Each measure of ours and of the peer's, then their seconds and the ratio."""
    if "failure" in found:
        return [name, found["failure"], *[""] * (columns - 2)]
    *measures, (ours, peer) = zip(found["ours"], found["peer"], strict=True)
    return [
        name,
        *(f"{each:.3f}" for pair in measures for each in pair),
        f"{ours:.1f}",
        f"{peer:.1f}",
        f"{ours / peer:.2f}",
    ]


def svm_table(bench: Benchmark, ngrams: bool) -> Table:
    results = {name: bench.result(beside_svm, name) for name in TEXT_SETS}
    if ngrams:
        results = {name: found | bench.result(svm_on_ngrams, name, seconds=1800) for name, found in results.items()}
    complete = not any("failure" in found for found in results.values())
    if complete:
        results["Mean"] = {who: np.mean([found[who] for found in results.values()], axis=0) for who in ("ours", "peer")}
    header = ["Data set", "P@1", "SVM's", "F1", "SVM's", "NDCG", "SVM's", "Seconds", "SVM's", "Ratio"]
    notes = [
        "The default fit tries character n-grams beside the words. "
        "The SVM is scikit-learn's, one for each label, on our TF-IDF. Three folds choose among five "
        "values of C, and one cut, for micro-F1. Times are CPU seconds on one thread, from text to test scores.",
        SPLITS_NOTE,
        bench.note,
    ]
    rows = [_side_by_side(name, found, len(header)) for name, found in results.items()]
    title = f"The default fit beside a tuned one-vs-rest SVM on words{' and the same n-grams' * ngrams}"
    return Table(title, header, rows, notes, footer=int(complete))


def numbers_table(bench: Benchmark) -> Table:
    results = {name: bench.result(numbers, f"kebi-{name}") for name in SMALL_SETS}
    values = {
        name: [*each["auto"], *each["linear"], *each["blend"]] for name, each in results.items() if "auto" in each
    }
    if complete := len(values) == len(results):
        values["Mean"] = np.mean(list(values.values()), axis=0).tolist()
    forms = (".3f", ".2f", ".3f", ".2f", ".2f")
    rows = [
        [name, *(map(format, values[name], forms) if name in values else [results[name]["failure"], *[""] * 4])]
        for name in results | values
    ]
    header = ["Data set", "Kendall's tau", "Seconds", "Linear: tau", "Seconds", "AutoPROMPT's seconds"]
    note = "Means over the first ten folds of the label-ranking study, which has AutoPROMPT's tau. One thread."
    return Table("The default fit on the ten smallest label-ranking sets", header, rows, [note], footer=int(complete))


def growth_table(bench: Benchmark) -> Table:
    rows = []
    for name, count in GROWTH.items():
        small, large = (bench.result(growth, name, each) for each in (count, 10 * count))
        failure = small.get("failure") or large.get("failure")
        cells = [failure, "", "", ""] if failure else []
        for key in () if failure else ("seconds", "allocated_mb"):
            cells += [f"{small[key]:.3g} to {large[key]:.3g}", f"{large[key] / small[key]:.1f}"]
        rows.append([name, f"{count:,} to {10 * count:,}", *cells])
    header = ["Table", "Rows", "Seconds", "Times", "Peak MB", "Times"]
    note = "The tickets are generated. Memory is the most that the fit had allocated at once."
    return Table("The default fit on ten times the rows", header, rows, [note])


def forests_table(bench: Benchmark) -> Table:
    header = ["Data set", "Kendall's tau", "Forests'", "Seconds", "Forests'", "Ratio"]
    rows = [_side_by_side(name, bench.result(beside_forests, name, seconds=1800), len(header)) for name in RANKED_SETS]
    note = "One fold of ten. The peer is a random forest of 100 trees for each pair of labels."
    return Table("AutoPROMPT beside pairwise forests", header, rows, [note])


def main() -> None:
    bench = Benchmark(args := parser(__doc__).parse_args(), "default_fit")
    print(
        *(
            tables := [
                svm_table(bench, False),
                svm_table(bench, True),
                numbers_table(bench),
                growth_table(bench),
                forests_table(bench),
            ]
        ),
        sep="\n\n",
    )
    bench.publish(save_tables(tables, args.out / "default_fit"))


if __name__ == "__main__":
    main()
