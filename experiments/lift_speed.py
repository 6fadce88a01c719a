"""Time LIFT against a plain loop of KMeans and calibrated SVC, on one thread, and measure its memory."""

import time
import warnings
from typing import Any

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.metrics import euclidean_distances
from sklearn.svm import SVC

from lift import LIFT
from lift.features import cluster_count
from prompt_opt.common.binary import CERTAIN, binary_scores
from prompt_opt.common.types import Matrix
from prompt_opt.datasets import load_dataset
from prompt_opt.metrics import LIFT_METRICS
from prompt_opt.metrics.registry import metric_title
from prompt_opt.study import Table, half_splits
from support.benchmark import Benchmark, parser


def plain_scores(X: Matrix, Y: np.ndarray, X_test: Matrix) -> np.ndarray:
    """LIFT as one would write it with scikit-learn alone."""
    scores = np.full((X_test.shape[0], Y.shape[1]), -CERTAIN)
    for k, y in enumerate((Y > 0).T):
        if count := cluster_count(0.1, y.sum(), (~y).sum()):
            centres = np.vstack([KMeans(count, random_state=k).fit(X[side]).cluster_centers_ for side in (y, ~y)])
            rows = np.arange(len(y))
            cv = min(5, y.sum()) if y.sum() > 1 else [(rows, rows)]
            model = CalibratedClassifierCV(SVC(kernel="linear"), cv=cv, ensemble=False if y.sum() > 1 else "auto")
            model.fit(euclidean_distances(X, centres), y)
            scores[:, k] = binary_scores(model, euclidean_distances(X_test, centres))
    return scores


def our_scores(X: Matrix, Y: np.ndarray, X_test: Matrix) -> np.ndarray:
    return LIFT(random_state=0).fit(X, Y).decision_function(X_test)


def trial(name: str, method: str) -> dict[str, Any]:
    warnings.simplefilter("ignore")
    data = load_dataset(name)
    scorer = {"LIFT": our_scores, "plain loop": plain_scores}[method]
    train, test = half_splits(len(data.Y), 1)[0]
    scorer(data.X[train], data.Y[train][:, :3], data.X[test])  # loads the compiled kernels
    began = time.perf_counter()
    scores = scorer(data.X[train], data.Y[train], data.X[test])
    seconds = time.perf_counter() - began
    return {"seconds": seconds, **{metric: f(data.Y[test], scores) for metric, f in LIFT_METRICS.items()}}


def main() -> None:
    args = parser(__doc__).parse_args()
    bench = Benchmark(args, "lift_speed")
    rows = []
    for name in ("enron", "slashdot", "bibtex", "corel16k-s2"):
        methods = ["LIFT"] if name == "corel16k-s2" else ["LIFT", "plain loop"]
        results = {method: bench.result(trial, name, method, seconds=900) for method in methods}
        plain = results.get("plain loop", {}).get("seconds")
        for method, result in results.items():
            if "failure" in result:
                rows.append([name, method, result["failure"], *[""] * 8])
                continue
            ratio = f"{plain / result['seconds']:.1f}" if plain and method == "LIFT" else ""
            metrics = [f"{result[metric]:.3f}" for metric in LIFT_METRICS]
            rows.append([name, method, f"{result['seconds']:.2f}", ratio, str(result["peak_mb"]), *metrics])
    header = ["Data set", "Method", "Seconds", "Times faster", "Peak MB", *map(metric_title, LIFT_METRICS)]
    table = Table("LIFT's fit and predict on one half split, one thread", header, rows, [bench.note])
    print(table)
    bench.publish(table.save(args.out / "lift_speed"))


if __name__ == "__main__":
    main()
