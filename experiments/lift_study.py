"""The LIFT paper's comparison of methods: Tables 3 to 9 and Fig. 1. lift_tables.py makes Table 2."""

from typing import Any

import pandas as pd
from harness import PAPER_SPLITS, parser, publish, study
from protocol import LARGE_SETS, LIFT_DATA_NOTE, PUBLISHED, REGULAR_SETS, published_lift, published_means

from lift import LIFT, BinaryLIFT, InformationGainFeatures, LinearSVM, MetaLevelFeatures
from prompt_opt import TunedByPROLoss
from prompt_opt.baselines import MLLS, BinaryRelevance, CalibratedLabelRanking, EnsembleOfChains, RAkEL
from prompt_opt.metrics import HIGHER_IS_BETTER, LIFT_METRICS
from prompt_opt.plotting import save_figure
from prompt_opt.study import Summary, Table, bonferroni_dunn, comparison_table, friedman_test, wilcoxon_table
from prompt_opt.study.methods import INNER_FOLDS
from prompt_opt.study.plots import cd_figure
from prompt_opt.study.records import read_plan
from prompt_opt.study.summary import metric_title
from prompt_opt.study.tables import save_tables

# Every regular set, and the two large ones of Table 8.
SPLITS = {**dict.fromkeys(REGULAR_SETS, PAPER_SPLITS), "corel5k": 1, "rcv1-s2": 1, "corel16k-s2": 1}
CHAINS, PAPER_CHAINS = 10, 100
MAIN = ["LIFT", "BR", "CLR", "ECC", "RAkEL"]
HARD = "BR, hard outputs"
LIFTED_PAIRS = [("LIFT", "BR"), ("LIFT", HARD), ("LIFTed-CLR", "CLR"), ("LIFTed-ECC", "ECC")]
VARIANT_PAIRS = [("LIFT", "LIFT-IG"), ("LIFT", "LIFT-MLF"), ("LIFT", "MLLS")]


def methods(chains: int) -> dict[str, Any]:
    by_ranking_loss: dict[str, Any] = {"cv": INNER_FOLDS, "term_weights": (1, 0, 0, 0)}
    return {
        "LIFT": LIFT(progress=False),
        "BR": BinaryRelevance(LinearSVM()),
        HARD: BinaryRelevance(LinearSVM(calibrate=False), hard_outputs=True),
        "CLR": CalibratedLabelRanking(),
        "ECC": EnsembleOfChains(n_chains=chains),
        "RAkEL": RAkEL(),
        "LIFTed-CLR": CalibratedLabelRanking(BinaryLIFT(estimator=LinearSVM(calibrate=False))),
        "LIFTed-ECC": EnsembleOfChains(BinaryLIFT(), n_chains=chains),
        "LIFT-IG": LIFT(features=InformationGainFeatures(), progress=False),
        "LIFT-MLF": LIFT(features=MetaLevelFeatures(), progress=False),
        "MLLS": TunedByPROLoss(MLLS(), "beta", [10.0**power for power in range(-4, 2)], **by_ranking_loss),
    }


def friedman_table(records: pd.DataFrame) -> Table:
    def row(values: pd.DataFrame, metric: str) -> list[str]:
        if len(values) < 2:
            return ["needs two data sets", ""]
        test = friedman_test(values, metric not in HIGHER_IS_BETTER)
        limits = f"{test.critical_value:.4f}; {bonferroni_dunn(values).critical_difference:.4f}; {len(values)}"
        return [f"{test.statistic:.4f}", limits]

    printed, paper, rows = (pd.read_csv(PUBLISHED / "lift_table_5.csv", index_col="metric"), published_lift(), [])
    for metric in LIFT_METRICS:
        means = paper[paper["metric"] == metric].pivot(index="dataset", columns="method", values="mean")
        ours = row(Summary(records, metric, MAIN).complete, metric)
        rows.append([metric_title(metric), *ours, f"{printed['statistic'][metric]:.4f}", *row(means[MAIN], metric)])
    limits = "Critical value; CD; sets"
    header = ["Metric", "Ours", limits, "Paper", "Recomputed from the paper's means", limits]
    notes = [f"The methods are {', '.join(MAIN)}.", *Summary(records, "coverage", MAIN).unranked_note]
    return Table("Table 5: Friedman statistics", header, rows, notes)


def wilcoxon_with_paper(records: pd.DataFrame, pairs: list[tuple[str, str]], title: str) -> Table:
    paper = pd.read_csv(PUBLISHED / "lift_tables_7_9.csv", index_col=["first", "second"])
    table = wilcoxon_table(records, pairs, list(LIFT_METRICS), title)
    table.rows = [
        [
            name,
            *(
                f"{ours}; paper {theirs}"
                for ours, theirs in zip(cells, paper.loc[first, second.replace(HARD, "BR")], strict=True)
            ),
        ]
        for (first, second), (name, *cells) in zip(pairs, table.rows, strict=True)
    ]
    return table


def time_tables(records: pd.DataFrame, reduction: str) -> list[Table]:
    paper = pd.read_csv(PUBLISHED / "lift_table_8.csv", index_col=["dataset", "method"])
    phases = [
        ("fit_seconds", "training", paper["training_minutes"] * 60),
        ("predict_seconds", "testing", paper["testing_seconds"]),
    ]
    note = (
        "Ours ran on one thread with the other cores busy. Rows may come from different machines, so compare within "
        "a row. The paper's times are MULAN's on its authors' machine."
    )
    return [
        comparison_table(
            Summary(records, column, MAIN), f"Table 8: seconds of {phase}", seconds.to_dict(), [note, reduction]
        )
        for column, phase, seconds in phases
    ]


def main() -> None:
    args = parser(__doc__).parse_args()
    splits = dict.fromkeys(REGULAR_SETS + LARGE_SETS, PAPER_SPLITS) if args.paper else SPLITS
    records = study(args, "lift_study", splits, methods(PAPER_CHAINS if args.paper else CHAINS))
    (ecc,) = read_plan(args.out / "records", "lift_study")["settings"]["ECC"].values()
    split_counts = records.groupby("dataset", sort=False)["split"].nunique()
    fewer = ", ".join(f"{name} {count}" for name, count in split_counts.items() if count < PAPER_SPLITS)
    reduction = (
        f"ECC and LIFTed-ECC have {ecc['n_chains']} chains here, on {len(split_counts)} data sets. "
        f"The paper has {PAPER_CHAINS} chains, 17 sets and {PAPER_SPLITS} splits."
    ) + (f" Fewer splits here: {fewer}." if fewer else "")
    tuning = "As in the paper, SVMs are linear at C = 1 on unscaled features. MLLS alone is tuned, on ranking loss."

    def by_metric(title: str, columns: list[str]) -> list[Table]:
        return [
            comparison_table(
                Summary(records, metric, columns),
                f"{title}, {metric_title(metric)}",
                published_means(metric),
                [reduction],
            )
            for metric in LIFT_METRICS
        ]

    files = {
        "lift_study_3_4": by_metric("Tables 3 and 4", [*MAIN, HARD]),
        "lift_study_6": by_metric(
            "Table 6 and section 4.4.2", ["LIFT", "LIFTed-CLR", "LIFTed-ECC", "LIFT-IG", "LIFT-MLF", "MLLS"]
        ),
        "lift_study_5_7_9": [
            friedman_table(records),
            wilcoxon_with_paper(records, LIFTED_PAIRS, "Table 7: LIFTed methods against their originals"),
            wilcoxon_with_paper(records, VARIANT_PAIRS, "Table 9: LIFT against other features"),
        ],
        "lift_study_8": time_tables(records, reduction),
    }
    print(*files["lift_study_5_7_9"], sep="\n\n")
    outputs = save_figure(
        cd_figure(records, list(LIFT_METRICS), MAIN, f"BR has real scores. {reduction}"), args.out / "lift_study_cd"
    )
    for name, tables in files.items():
        tables[-1].notes = list(dict.fromkeys([*tables[-1].notes, reduction, tuning, LIFT_DATA_NOTE]))
        outputs += save_tables(tables, args.out / name)
    publish(args, "lift_study", outputs, records)


if __name__ == "__main__":
    main()
