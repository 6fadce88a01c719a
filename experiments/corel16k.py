"""Why LIFT's one-error on corel16k differs from its paper's: each part of the method is changed in turn."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from lift import LIFT, LIFTFeatures, LinearSVM
from prompt_opt.datasets import Dataset
from prompt_opt.metrics.registry import metric_title
from prompt_opt.study import Summary, Table, half_splits
from prompt_opt.study.records import read_record, write_record
from prompt_opt.study.report.summary import paired_differences
from support.harness import EVERY_SPLIT, dataset, parser, publish, study

SPLITS = {"corel16k-s2": 3}
SHOWN = ("one_error", "average_precision", "ranking_loss")
LIBSVM = "LIBSVM with its own calibration"
METHODS = {
    "LIFT": LIFT(progress=False),
    "k-means from random rows": LIFT(features=LIFTFeatures(clusterer=KMeans(init="random", n_init=1)), progress=False),
    "SVM stopped at a gap of 5%": LIFT(estimator=LinearSVM(tol=0.05), progress=False),
    "SVM stopped at a gap of 0.02%": LIFT(estimator=LinearSVM(tol=2e-4), progress=False),
    LIBSVM: LIFT(estimator=SVC(kernel="linear", probability=True), progress=False),
    "Logistic regression": LIFT(estimator=LogisticRegression(max_iter=300), progress=False),
}


def labels_with_no_weights(data: Dataset) -> list[int]:
    """On the first split: the labels whose best SVM is at most 0.1% better than w = 0, and all that vary.

    At w = 0 the best intercept leaves a hinge loss of 2 on each row of the smaller class.
    """
    train = half_splits(len(data.Y), 1)[0][0]
    X = data.X[train]
    Y = data.Y[train] > 0
    flat = []
    for block, y in zip(LIFTFeatures(random_state=0).fit(X, Y).iter_blocks(X), Y.T, strict=True):
        if block.shape[1]:
            svm = LinearSVM(calibrate=False, tol=1e-4).fit(block, y)
            objective = (svm.coef_**2).sum() / 2 + np.maximum(0, 1 - (2 * y - 1) * svm.decision_function(block)).sum()
            flat.append(objective * (1 - svm.tol) >= 0.999 * 2 * min(y.sum(), (~y).sum()))
    return [int(sum(flat)), len(flat)]


def main() -> None:
    args = parser(__doc__).parse_args()

    def most_splits(name: str, method: str) -> int:
        return 1 if method == LIBSVM and not args.paper else EVERY_SPLIT  # it takes fifty times as long

    records = study(args, "corel16k", SPLITS, METHODS, most_splits=most_splits)
    names = records["dataset"].unique()
    path = args.out / "records" / "flat_labels.json"
    if not args.draw_only:
        write_record(path, {name: labels_with_no_weights(dataset(args, name)) for name in names})
    summaries = [Summary(records, metric) for metric in SHOWN]
    flat = read_record(path)
    rows = []
    for name in names:
        for method in METHODS:
            count = summaries[0].planned.loc[name, method]
            paired = records[records["split"] < count]
            changes = [paired_differences(paired, metric, method, "LIFT").get(name) for metric in SHOWN]
            cells = ["no result" if each is None else f"{each.mean():+.3f}" for each in changes]
            rows.append(
                [
                    name,
                    method,
                    f"{count:.0f}",
                    *([each.cell(name, method) for each in summaries] if method == "LIFT" else cells),
                ]
            )
    notes = [
        "Below LIFT's own values stands each variant's mean change from them, on the same splits. LIFT's SVMs stop "
        "at a duality gap of 0.5%.",
        *(
            "On {}, zero weights are within 0.1% of the optimum for {} of {} labels.".format(name, *flat[name])
            for name in names
        ),
    ]
    table = Table(
        "LIFT with one part changed", ["Data set", "Method", "Splits", *map(metric_title, SHOWN)], rows, notes
    )
    print(table)
    publish(args, "corel16k", table.save(args.out / "corel16k"), records)


if __name__ == "__main__":
    main()
