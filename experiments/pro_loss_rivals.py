"""PROMPT with its representation chosen by cross-validation, against the strongest simple rivals."""

from collections import Counter

import pandas as pd
from harness import parser, publish, study
from protocol import ORDERS_NOTE, PRO_SETS, ordered
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import Pipeline

from lift import LIFTFeatures
from prompt_opt.baselines import BinaryRelevance, GradeRegression
from prompt_opt.solvers.paths import DEFAULT_LAMS
from prompt_opt.study import Summary, Table, comparison_table
from prompt_opt.study.methods import TUNING_NOTE, tuned, tuned_prompt
from prompt_opt.study.tables import save_tables

REPRESENTATIONS: list[dict] = [
    {},
    {"features": LIFTFeatures()},
    {"features": LIFTFeatures(append_original=True)},
    {"kernel": "rbf"},
]
FORESTS = [
    GradeRegression(ExtraTreesRegressor(200, min_samples_leaf=leaf, max_features="sqrt"), targets, random_state=0)
    for targets in ("relevance", "grades")
    for leaf in (1, 5)
]
METHODS = {
    "PROMPT, best representation": tuned_prompt(candidates=REPRESENTATIONS, gammas=["0.25*scale", "scale", "2*scale"]),
    "Logistic BR": tuned(
        BinaryRelevance(LogisticRegression(max_iter=2000)), "estimator__C", DEFAULT_LAMS[::2], threshold=True
    ),
    "Extra trees": tuned(Pipeline([("forest", FORESTS[0])]), "forest", FORESTS, threshold=True),
    "Ridge on grades": tuned(
        GradeRegression(Ridge()), "estimator__alpha", [10 / lam for lam in DEFAULT_LAMS], threshold=True
    ),
}


def choices_table(records: pd.DataFrame) -> Table:
    def representation(chosen: dict) -> str:
        if "features" in chosen:
            return "LIFT with the original features" if "append_original" in chosen["features"] else "LIFT"
        return "RBF" if "kernel" in chosen else "linear"

    ours = records[(records["method"] == next(iter(METHODS))) & (records["status"] == "ok")]
    rows = [
        [
            str(name),
            ", ".join(f"{kind} {count}" for kind, count in Counter(map(representation, runs["chosen"])).most_common()),
        ]
        for name, runs in ours.groupby("dataset", sort=False)
    ]
    return Table("The representation that cross-validation chose", ["Data set", "Splits won"], rows)


def main() -> None:
    args = parser(__doc__).parse_args()
    records = study(args, "pro_loss_rivals", dict.fromkeys(PRO_SETS, 5), METHODS, ordered)
    rivals_note = "Each rival has a tuned threshold. The 200 trees fit relevance or grades, as validation chooses."
    losses = comparison_table(
        Summary(records, "pro_loss"), "PRO loss against simple rivals", notes=[TUNING_NOTE, rivals_note, ORDERS_NOTE]
    )
    print(losses)
    publish(
        args, "pro_loss_rivals", save_tables([losses, choices_table(records)], args.out / "pro_loss_rivals"), records
    )


if __name__ == "__main__":
    main()
