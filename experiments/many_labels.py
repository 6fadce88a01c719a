"""Thousands of labels: the default fit, with all its tuning, beside other methods on Delicious and CodiEsp."""

import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import MultiLabelBinarizer, normalize
from sklearn.svm import LinearSVC

from prompt_opt import TableRanker
from prompt_opt.datasets import load_dataset
from prompt_opt.metrics import precision_at_k
from prompt_opt.models import TableEncoder
from prompt_opt.study import Table
from prompt_opt.study.report.tables import save_tables
from support.benchmark import Benchmark, Result, parser
from support.generated import tagged_texts
from support.speed_problems import SHARED

SETS = ("codiesp", "delicious")
PLACES = (1, 3, 5)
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


def by_one_vs_rest(X: Any, Y: sparse.csr_matrix) -> Scorer:
    models = [LinearSVC(random_state=0).fit(X, column.toarray().ravel()) for column in Y.T.tocsr()]
    return lambda new: np.column_stack([model.decision_function(new) for model in models])


METHODS: dict[str, Callable[[Any, sparse.csr_matrix], Scorer]] = {
    "Our default fit": by_default,
    "One-vs-rest SVM, untuned": by_one_vs_rest,
}


def measured(name: str, method: str) -> Result:
    X, Y, X_test, Y_test = split(name)
    warnings.simplefilter("ignore", UserWarning)
    METHODS[method](*(each.sign() if place else each for place, each in enumerate(tagged_texts(700, 900, 130))))
    began = time.process_time()
    scorer = METHODS[method](X, Y)
    seconds = time.process_time() - began
    scores = scorer(X_test)
    return {"seconds": seconds, "precision": [precision_at_k(Y_test, scores, k) for k in PLACES]}


def table(bench: Benchmark, name: str) -> Table:
    rows = []
    for method in METHODS:
        found = bench.result(measured, name, method)
        if "failure" in found:
            rows.append([method, found["failure"], *[""] * 4])
            continue
        precision = [f"{100 * each:.1f}" for each in found["precision"]]
        rows.append([method, *precision, f"{found['seconds']:.1f}", f"{found['peak_mb']:,}"])
    return Table(name, ["Method", *(f"P@{k}" for k in PLACES), "Seconds", "Peak MB"], rows, [bench.note])


def main() -> None:
    bench = Benchmark(args := parser(__doc__).parse_args(), "many_labels")
    print(*(tables := [table(bench, name) for name in SETS]), sep="\n\n")
    bench.publish(save_tables(tables, args.out / "many_labels"))


if __name__ == "__main__":
    main()
