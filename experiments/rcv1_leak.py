"""How much LIFT and BR owe to the columns of rcv1 that give a label away."""

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import make_pipeline

from lift import LIFT, LinearSVM
from prompt_opt.baselines import BinaryRelevance
from prompt_opt.datasets.registry import LEAKS
from prompt_opt.metrics import LIFT_METRICS
from prompt_opt.metrics.registry import metric_title
from prompt_opt.study import Table, corrected_t_test
from prompt_opt.study.report.summary import paired_differences
from support.harness import EVERY_SPLIT, PAPER_SPLITS, parser, publish, study

METHODS = {"LIFT": LIFT(progress=False), "BR": BinaryRelevance(LinearSVM())}


def without(name: str) -> ColumnTransformer:
    return ColumnTransformer([("leak", "drop", list(LEAKS[name][0]))], remainder="passthrough")


def changes_table(records: pd.DataFrame) -> Table:
    def cell(name: str, method: str, metric: str) -> str:
        changes = paired_differences(records, metric, f"{method} without {name}", method).get(name)
        if changes is None:
            return "no result"
        spread = f" ± {np.std(changes, ddof=1):.4f}" if len(changes) > 1 else ""
        return f"{changes.mean():+.4f}{spread}" + "•" * (corrected_t_test(changes) < 0.05)

    rows = [
        [name, method, *(cell(name, method, metric) for metric in LIFT_METRICS)]
        for name in records["dataset"].unique()
        for method in METHODS
    ]
    dropped = ", ".join(f"{len(LEAKS[name][0])} of {name}" for name in records["dataset"].unique())
    return Table(
        "The change from dropping the columns of rcv1 that give a label away: mean ± deviation",
        ["Data set", "Method", *map(metric_title, LIFT_METRICS)],
        rows,
        [
            f"Over {records['split'].nunique()} half splits. Columns dropped: {dropped}.",
            "• marks a significant change (corrected resampled t-test, at 5% for each cell).",
        ],
    )


def main() -> None:
    flags = parser(__doc__)
    args = flags.parse_args()
    if set(args.datasets or ()) - set(LEAKS) or args.copy:
        flags.error(f"leaking columns are known only for our copies of {', '.join(LEAKS)}")
    methods = METHODS | {
        f"{method} without {name}": make_pipeline(without(name), learner)
        for name in LEAKS
        for method, learner in METHODS.items()
    }

    def most_splits(dataset: str, method: str) -> int:
        return EVERY_SPLIT if method in METHODS or method.endswith(dataset) else 0

    records = study(args, "rcv1_leak", dict.fromkeys(LEAKS, PAPER_SPLITS), methods, most_splits=most_splits)
    print(table := changes_table(records))
    publish(args, "rcv1_leak", table.save(args.out / "rcv1_leak"), records)


if __name__ == "__main__":
    main()
