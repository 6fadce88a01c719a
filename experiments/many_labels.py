"""Thousands of labels: the default fit, with all its tuning, beside other methods on the same features."""

import json
import os
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from default_fit import by_svm
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from prompt_opt import TableRanker, fit_file
from prompt_opt.common.matrices import dense
from prompt_opt.datasets import load_dataset
from prompt_opt.metrics import Metric, label_propensities, precision_at_k, propensity_scored_precision_at_k
from prompt_opt.models import TableEncoder
from prompt_opt.models.table_ranker import default_learner
from prompt_opt.study import Table
from prompt_opt.study.report.tables import Bold, save_tables
from prompt_opt.targets import grades_from_tags
from prompt_opt.targets.tags import tag_matrix
from support.benchmark import Benchmark, Result, parser, peak_mb
from support.generated import tagged_texts
from support.protocol import PUBLISHED
from support.speed_problems import SHARED

SETS = {
    "debian-common": "39,907 short texts of Debian packages, with the 1,940 packages that they need, in order.",
    "debian": "42,959 such texts, with 8,478 labels.",
    "codiesp": "750 medical reports. Only the 2,194 codes of those reports count.",
    "delicious": "12,920 web pages with 500 words and 983 tags. Loading them takes about 700 MB.",
}
FILES = {
    "debian-common": "user-files/debian-dependencies-common.csv.gz",
    "debian": "user-files/debian-dependencies.csv.gz",
    "codiesp": "user-files/codiesp.csv.gz",
    "arxiv": "more-sets/arxiv.csv.gz",
}
PLACES = (1, 3, 5)
MEASURES = [f"{kind}@{k}" for kind in ("P", "PSP") for k in PLACES]
MOST_CELLS = 20_000_000  # of Y, past which a method that needs it dense is not run
Scorer = Callable[[Any], np.ndarray]


def table_of(name: str) -> tuple[pd.DataFrame, np.ndarray]:
    """A table of `text` and `tags`, and which rows are for training. Without a split, the last 30% are for the test."""
    table = pd.read_csv(SHARED / FILES[name], keep_default_na=False)
    is_train = table["split"] != "test" if "split" in table else table.index < 0.7 * len(table)
    return table[["text", "tags"]], np.asarray(is_train)


def split(name: str) -> tuple[Any, sparse.csr_matrix, Any, sparse.csr_matrix]:
    """The official training and test rows, with features of unit length."""
    if name == "delicious":
        data = load_dataset(name)
        X, Y, end = normalize(data.X), sparse.csr_matrix(data.Y), data.n_train
        return X[:end], Y[:end], X[end:], Y[end:]
    table, train = table_of(name)
    Y, _ = tag_matrix(table["tags"])
    Y = Y[:, Y[train].getnnz(axis=0) > 0]
    X = TableEncoder(text="text").fit(table.loc[train, ["text"]]).transform(table[["text"]])
    return X[train], Y[train], X[~train], Y[~train]


def by_default(X: Any, Y: sparse.csr_matrix) -> Scorer:
    return TableRanker(scale=False).fit(X, Y).decision_function


def by_default_for_p5(X: Any, Y: sparse.csr_matrix) -> Scorer:
    metric = Metric(partial(precision_at_k, k=5), higher_is_better=True)
    return TableRanker(default_learner(metric=metric), scale=False).fit(X, Y).decision_function


def by_one_vs_rest(X: Any, Y: sparse.csr_matrix) -> Scorer:
    models = (LinearSVC(random_state=0).fit(X, column.toarray().ravel() > 0) for column in Y.T.tocsr())
    rows, intercepts = zip(*((sparse.csr_matrix(model.coef_), model.intercept_[0]) for model in models), strict=True)
    return lambda new: dense(new @ sparse.vstack(rows, "csr").T) + intercepts


def by_ridge(X: Any, Y: sparse.csr_matrix) -> Scorer:
    """The strength is the one whose leave-one-out scores have the best P@5."""
    relevant = Y.sign().toarray()
    mean = relevant.mean(axis=0)
    is_wide = X.shape[0] < X.shape[1]
    eigenvalues, vectors = np.linalg.eigh(dense(X @ X.T if is_wide else X.T @ X))
    is_kept = eigenvalues > 1e-9
    eigenvalues, vectors = eigenvalues[is_kept], vectors[:, is_kept]
    U = vectors if is_wide else X @ vectors / np.sqrt(eigenvalues)
    projected = U.T @ (relevant - mean)

    def left_out(strength: float) -> float:
        shares = eigenvalues / (eigenvalues + strength)
        residuals = relevant - mean - U @ (shares[:, None] * projected)
        return precision_at_k(relevant, relevant - residuals / (1 - U**2 @ shares)[:, None], 5)

    strength = max(np.logspace(-2, 2, 9), key=left_out)
    weights = (X.T @ U) @ (projected / (eigenvalues + strength)[:, None])
    return lambda new: new @ weights + mean


def by_napkinxc(X: Any, Y: sparse.csr_matrix) -> Scorer:
    from napkinxc.models import PLT

    folder = tempfile.TemporaryDirectory()
    model = PLT(folder.name, threads=1, seed=0)
    model.fit(sparse.csr_matrix(X, dtype=np.float32), [sorted(row.indices.tolist()) for row in Y])  # or it crashes

    def scores(new: Any) -> np.ndarray:
        found = np.zeros((new.shape[0], Y.shape[1]))
        with folder:
            for row, best in enumerate(model.predict_proba(sparse.csr_matrix(new, dtype=np.float32), top_k=10)):
                found[row, [label for label, _ in best]] = [chance for _, chance in best]
        return found

    return scores


METHODS: dict[str, Callable[[Any, sparse.csr_matrix], Scorer]] = {
    "Our default fit": by_default,
    "Ours, tuned for P@5": by_default_for_p5,
    "One-vs-rest SVM, untuned": by_one_vs_rest,
    "Ridge, tuned for P@5": by_ridge,
    "napkinXC, untuned": by_napkinxc,
}
PECOS = """
import json, resource, time
from pecos.xmc import Indexer, LabelEmbeddingFactory
from pecos.xmc.xlinear.model import XLinearModel
from scipy import sparse
X, Y, X_test = (sparse.load_npz(f"{name}.npz") for name in ("X", "Y", "X_test"))
began = time.process_time()
tree = Indexer.gen(LabelEmbeddingFactory.create(Y, X, method="pifa", threads=1), threads=1)
model = XLinearModel.train(X, Y, C=tree, threads=1)
seconds = time.process_time() - began
sparse.save_npz("scores.npz", model.predict(X_test, threads=1))
print(json.dumps({"seconds": seconds, "peak_mb": round(resource.getrusage(0).ru_maxrss * 1024 / 1e6)}))
"""


def _precisions(Y: sparse.csr_matrix, Y_test: sparse.csr_matrix, scores: np.ndarray) -> list[float]:
    scored = (propensity_scored_precision_at_k(Y_test, scores, k, label_propensities(Y)) for k in PLACES)
    return [*(precision_at_k(Y_test, scores, k) for k in PLACES), *scored]


def measured(name: str, method: str) -> Result:
    X, Y, X_test, Y_test = split(name)
    if METHODS[method] is by_ridge and np.prod(Y.shape) > MOST_CELLS:
        return {"failure": "too large"}
    warnings.simplefilter("ignore", UserWarning)
    small_X, small_Y = tagged_texts(700, 900, 130)
    METHODS[method](small_X, small_Y.sign())  # loads the libraries and the compiled loops
    began = time.process_time()
    scorer = METHODS[method](X, Y)
    seconds = time.process_time() - began
    return {"seconds": seconds, "peak_mb": peak_mb(), "precision": _precisions(Y, Y_test, scorer(X_test))}


def pecos(name: str) -> Result:
    """It needs an older NumPy than ours, so it runs under the Python that PECOS_PYTHON names."""
    X, Y, X_test, Y_test = split(name)
    with tempfile.TemporaryDirectory() as folder:
        for part, matrix in {"X": X, "Y": Y.sign(), "X_test": X_test}.items():
            sparse.save_npz(Path(folder, part), sparse.csr_matrix(matrix, dtype=np.float32).sorted_indices())
        printed = subprocess.check_output([os.environ["PECOS_PYTHON"], "-c", PECOS], cwd=folder)
        scores = sparse.load_npz(Path(folder, "scores.npz")).toarray()
    return {**json.loads(printed), "precision": _precisions(Y, Y_test, scores)}


def table(bench: Benchmark, name: str) -> Table:
    results = {method: bench.result(measured, name, method, seconds=1800) for method in METHODS}
    has_pecos = "PECOS_PYTHON" in os.environ or f"pecos {name}" in bench.record
    results["PECOS, untuned"] = bench.result(pecos, name) if has_pecos else {"failure": "not run"}
    best = np.max([found.get("precision", np.zeros(6)) for found in results.values()], axis=0)
    rows = []
    for method, found in results.items():
        if "failure" in found:
            rows.append([method, found["failure"], *[""] * 7])
            continue
        pairs = zip(found["precision"], best, strict=True)
        precision = [(Bold if value == most else str)(f"{100 * value:.1f}") for value, most in pairs]
        rows.append([method, *precision, f"{found['seconds']:.1f}", f"{found['peak_mb']:,}"])
    notes = [
        SETS[name],
        "The official split, and one seed. All have the same features, of unit length. Seconds are CPU time on one "
        "thread, with all tuning. Memory is up to the end of the fit. "
        "PSP is precision scored by propensity, with A = 0.55 and B = 1.5.",
        bench.note,
    ]
    return Table(name, ["Method", *MEASURES, "Seconds", "Peak MB"], rows, notes)


def whole_fit(name: str, variant: str) -> Result:
    """`fit_file` on a CSV file, with its reading, its vocabulary and its saving."""
    table, train = table_of(name)
    if variant == "five columns":
        parts = [[" ".join(part) for part in np.array_split(text.split(), 5)] for text in table["text"]]
        table = pd.DataFrame(parts, columns=list("abcde")).assign(tags=table["tags"])
    rows = table[train]
    if variant == "ten times the rows":  # each copy loses other words, so that it is no duplicate
        rng = np.random.default_rng(0)
        rows = pd.concat([rows] * 10)
        rows["text"] = [" ".join(word for word in text.split() if rng.random() < 0.8) for text in rows["text"]]
    model = TableRanker(default_learner(n_jobs=2 if variant == "two threads" else None))
    with tempfile.TemporaryDirectory() as folder:
        data, saved = Path(folder, "data.csv"), Path(folder, "model")
        for some in (rows[:700], rows):  # the first loads the compiled loops
            some.to_csv(data, index=False)
            began, by_the_clock = time.process_time(), time.perf_counter()
            fitted = fit_file(data, model, saved)
        found = {"seconds": time.process_time() - began, "clock": time.perf_counter() - by_the_clock}
        found |= {"file_mb": saved.stat().st_size / 1e6, "peak_mb": peak_mb()}
    Y_test, _ = tag_matrix(table["tags"][~train], fitted.label_names_ or ())
    scores = np.asarray(fitted.decision_function(table[~train]))
    return {**found, "precision": [precision_at_k(Y_test[:, : scores.shape[1]], scores, k) for k in (1, 5)]}


def tuned_svm(name: str) -> Result:
    table, train = table_of(name)
    Y = grades_from_tags(table["tags"])[0]
    Y = Y[:, Y[train].any(axis=0)]
    began = time.process_time()
    scores = by_svm(table[["text"]][train], pd.DataFrame(Y[train]), table[["text"]][~train])
    seconds = time.process_time() - began
    return {"seconds": seconds, "precision": [precision_at_k(Y[~train], scores, k) for k in (1, 5)]}


def whole_fit_table(bench: Benchmark) -> Table:
    cases = [(name, "one thread") for name in FILES]
    cases += [("debian-common", "two threads"), ("debian", "two threads"), ("debian-common", "ten times the rows")]
    results = {case: bench.result(whole_fit, *case) for case in [*cases, ("codiesp", "five columns")]}
    results["arxiv", "a tuned SVM on words"] = bench.result(tuned_svm, "arxiv")
    rows = []
    for case, found in sorted(results.items(), key=lambda item: item[0][0]):
        if "failure" in found:
            rows.append([*case, found["failure"], *[""] * 5])
            continue
        costs = (f"{found[key]:.1f}" if key in found else "" for key in ("seconds", "clock", "file_mb"))
        rows.append([*case, *(f"{100 * each:.1f}" for each in found["precision"]), *costs, f"{found['peak_mb']:,}"])
    header = ["Table", "Run", "P@1", "P@5", "CPU seconds", "By the clock", "File MB", "Peak MB"]
    return Table("From a CSV file to a saved model", header, rows, [bench.note])


def published_table() -> Table:
    published = pd.read_csv(PUBLISHED / "many_labels.csv").sort_values("P@1", ascending=False)
    rows = [[row["method"], *(f"{row[each]:.1f}" for each in MEASURES)] for _, row in published.iterrows()]
    note = "From the Extreme Classification Repository of Bhatia et al. Its split may differ from the one above."
    return Table("Published for Delicious", ["Method", *MEASURES], rows, [note])


def main() -> None:
    bench = Benchmark(args := parser(__doc__).parse_args(), "many_labels")
    print(*(tables := [*(table(bench, name) for name in SETS), whole_fit_table(bench), published_table()]), sep="\n\n")
    bench.publish(save_tables(tables, args.out / "many_labels"))


if __name__ == "__main__":
    main()
