"""Thousands of labels: the default fit, with all its tuning, beside other methods on Delicious and CodiEsp."""

import json
import os
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import MultiLabelBinarizer, normalize
from sklearn.svm import LinearSVC

from prompt_opt import TableRanker
from prompt_opt.common.matrices import dense
from prompt_opt.datasets import load_dataset
from prompt_opt.metrics import label_propensities, precision_at_k, propensity_scored_precision_at_k
from prompt_opt.models import TableEncoder
from prompt_opt.models.table_ranker import default_learner
from prompt_opt.study import Table
from prompt_opt.study.report.tables import Bold, save_tables
from support.benchmark import Benchmark, Result, parser
from support.generated import tagged_texts
from support.protocol import PUBLISHED
from support.speed_problems import SHARED

SETS = {
    "codiesp": "750 medical reports, as TF-IDF of their words. Only the 2,194 codes of those reports count.",
    "delicious": "12,920 web pages with 500 words and 983 tags. Loading them takes about 700 MB.",
}
PLACES = (1, 3, 5)
MEASURES = [f"{kind}@{k}" for kind in ("P", "PSP") for k in PLACES]
Scorer = Callable[[Any], np.ndarray]


def split(name: str) -> tuple[Any, sparse.csr_matrix, Any, sparse.csr_matrix]:
    """The official training and test rows, with features of unit length."""
    if name == "delicious":
        data = load_dataset(name)
        X, Y, end = normalize(data.X), sparse.csr_matrix(data.Y), data.n_train
        return X[:end], Y[:end], X[end:], Y[end:]
    table = pd.read_csv(SHARED / "user-files" / "codiesp.csv.gz")
    train = (table["split"] != "test").to_numpy()
    Y = MultiLabelBinarizer(sparse_output=True).fit_transform(table["tags"].str.split("|"))
    Y = Y[:, Y[train].getnnz(axis=0) > 0]
    X = TableEncoder(text="text").fit(table.loc[train, ["text"]]).transform(table[["text"]])
    return X[train], Y[train], X[~train], Y[~train]


def by_default(X: Any, Y: sparse.csr_matrix) -> Scorer:
    return TableRanker(scale=False).fit(X, Y).decision_function


def by_kernel(X: Any, Y: sparse.csr_matrix) -> Scorer:
    return TableRanker(default_learner(kernel="rbf"), scale=False).fit(X, Y).decision_function


def by_one_vs_rest(X: Any, Y: sparse.csr_matrix) -> Scorer:
    models = [LinearSVC(random_state=0).fit(X, column.toarray().ravel()) for column in Y.T.tocsr()]
    return lambda new: np.column_stack([model.decision_function(new) for model in models])


def by_ridge(X: Any, Y: sparse.csr_matrix) -> Scorer:
    return RidgeCV(np.logspace(-2, 2, 9)).fit(X if X.shape[0] < X.shape[1] else dense(X), Y.toarray()).predict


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
    "Ours with an RBF kernel": by_kernel,
    "One-vs-rest SVM, untuned": by_one_vs_rest,
    "Ridge, tuned by leave-one-out": by_ridge,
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
    warnings.simplefilter("ignore", UserWarning)
    small_X, small_Y = tagged_texts(700, 900, 130)
    METHODS[method](small_X, small_Y.sign())  # loads the libraries and the compiled loops
    began = time.process_time()
    scorer = METHODS[method](X, Y)
    seconds = time.process_time() - began
    return {"seconds": seconds, "precision": _precisions(Y, Y_test, scorer(X_test))}


def pecos(name: str) -> Result:
    """It needs an older NumPy than ours, so it runs under the Python that PECOS_PYTHON names."""
    X, Y, X_test, Y_test = split(name)
    with tempfile.TemporaryDirectory() as folder:
        for part, matrix in {"X": X, "Y": Y, "X_test": X_test}.items():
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
        "thread, with all tuning. PSP is precision scored by propensity, with A = 0.55 and B = 1.5.",
        bench.note,
    ]
    return Table(name, ["Method", *MEASURES, "Seconds", "Peak MB"], rows, notes)


def published_table() -> Table:
    published = pd.read_csv(PUBLISHED / "many_labels.csv").sort_values("P@1", ascending=False)
    rows = [[row["method"], *(f"{row[each]:.1f}" for each in MEASURES)] for _, row in published.iterrows()]
    note = "From the Extreme Classification Repository of Bhatia et al. Its split may differ from the one above."
    return Table("Published for Delicious", ["Method", *MEASURES], rows, [note])


def main() -> None:
    bench = Benchmark(args := parser(__doc__).parse_args(), "many_labels")
    print(*(tables := [*(table(bench, name) for name in SETS), published_table()]), sep="\n\n")
    bench.publish(save_tables(tables, args.out / "many_labels"))


if __name__ == "__main__":
    main()
