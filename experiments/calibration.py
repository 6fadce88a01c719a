"""The probabilities and the F1 threshold, beside logistic regression that is tuned alike."""

from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from prompt_opt import PROMPTCV, AutoPROMPT, out_of_fold_scores
from prompt_opt.baselines import BinaryRelevance
from prompt_opt.common.types import Matrix
from prompt_opt.datasets import load_dataset
from prompt_opt.ensemble.blend import Blend
from prompt_opt.metrics import f1
from prompt_opt.models import PROMPT, Standardiser
from prompt_opt.selection.cuts import best_cut
from prompt_opt.study import Table, half_splits
from prompt_opt.study.report.tables import save_tables
from support.benchmark import Benchmark, parser

SETS = ("emotions", "scene", "yeast", "enron")
SPLITS = 3
FOLDS = 3


class Logistic(BaseEstimator):
    """One logistic regression a label, with C by out-of-fold Brier score and one cut by out-of-fold F1."""

    def fit(self, X: Matrix, Y: np.ndarray) -> Self:
        models = [BinaryRelevance(LogisticRegression(C=C, max_iter=2000)) for C in np.logspace(-3, 1, 9)]
        held_out = [out_of_fold_scores(model, X, Y, FOLDS) for model in models]
        best = int(np.argmin([np.mean((expit(scores) - (Y > 0)) ** 2) for scores in held_out]))
        self.cut_ = best_cut(Y, held_out[best], "f1")
        self.model_ = models[best].fit(X, Y)
        return self

    def decision_function(self, X: Matrix) -> np.ndarray:
        return self.model_.decision_function(X) - self.cut_

    def predict_proba(self, X: Matrix) -> np.ndarray:
        return expit(self.model_.decision_function(X))


def trial(name: str, method: str) -> dict[str, Any]:
    data = load_dataset(name)
    brier = []
    micro = []
    for train, test in half_splits(len(data.Y), SPLITS):
        model = make_pipeline(Standardiser(), clone(METHODS[method])).fit(data.X[train], data.Y[train])
        brier.append(np.mean((model.predict_proba(data.X[test]) - data.Y[test]) ** 2))
        micro.append(f1(data.Y[test], model.decision_function(data.X[test])))
    return {"brier": float(np.mean(brier)), "f1": float(np.mean(micro))}


METHODS = {
    "Logistic regression": Logistic(),
    "PROMPTCV": PROMPTCV(cv=FOLDS, threshold="f1"),
    "Blend": Blend([PROMPT(0.01), PROMPT(0.1), PROMPT(3, kernel="rbf")], FOLDS, threshold="f1"),
    "AutoPROMPT": AutoPROMPT(cv=FOLDS, threshold="f1"),
}


def main() -> None:
    bench = Benchmark(parser(__doc__).parse_args(), "calibration")
    found = {name: [bench.result(trial, name, method, seconds=3000) for method in METHODS] for name in SETS}
    note = (
        f"Means over {SPLITS} half splits, with no orders. Every choice is made on {FOLDS} folds of the training half. "
        "Logistic regression and PROMPTCV are linear; Blend has two linear models and an RBF one."
    )
    tables = [
        Table(
            title,
            ["Data set", *METHODS],
            [[name, *(r.get("failure") or f"{r[key]:.4f}" for r in found[name])] for name in SETS],
            [note],
        )
        for key, title in (("brier", "Brier score, lower is better"), ("f1", "Micro-F1 at a threshold tuned for it"))
    ]
    print(*tables, sep="\n\n")
    bench.publish(save_tables(tables, bench.args.out / "calibration"))


if __name__ == "__main__":
    main()
