"""The LIFT paper's comparison of methods: Tables 3 to 9 and Fig. 1. lift_tables.py makes Table 2."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from lift import LIFT, BinaryLIFT, InformationGainFeatures, LinearSVM, MetaLevelFeatures
from prompt_opt import TunedByPROLoss
from prompt_opt.baselines import MLLS, BinaryRelevance, CalibratedLabelRanking, EnsembleOfChains, RAkEL
from prompt_opt.metrics import LIFT_METRICS
from prompt_opt.metrics.registry import metric_title
from prompt_opt.plotting import save_figure
from prompt_opt.study import Summary, Table, bonferroni_dunn, comparison_table, friedman_test, wilcoxon_table
from prompt_opt.study.methods import INNER_FOLDS
from prompt_opt.study.plots import cd_figure
from prompt_opt.study.records import read_plan
from prompt_opt.study.report.tables import save_tables
from support.harness import EVERY_SPLIT, PAPER_SPLITS, parser, publish, study
from support.protocol import (
    LARGE_SETS,
    PUBLISHED,
    REGULAR_SETS,
    absent_note,
    lift_data_note,
    published_cell,
    published_lift,
    published_values,
)

SPLITS = dict.fromkeys(REGULAR_SETS + LARGE_SETS, PAPER_SPLITS)
# On the large sets, every method but LIFT and BR gets one split of the two sets of Table 8, and none of the others.
COSTLY_SPLITS = {**dict.fromkeys(LARGE_SETS, 0), "rcv1-s2": 1, "corel16k-s2": 1}
CHAINS = 10
PAPER_CHAINS = 100
MAIN = ["LIFT", "BR", "CLR", "ECC", "RAkEL"]
HARD = "BR, hard outputs"
TUNING = "As in the paper, SVMs are linear at C = 1 on unscaled features. MLLS alone is tuned, on ranking loss."
GROUPS = {
    "Regular": REGULAR_SETS,
    "Large": LARGE_SETS,
    "Text": ("langlog", "enron", "slashdot", "rcv1-s1", "rcv1-s2", "bibtex", "tmc2007-500"),
    "Images": ("image", "scene", "corel5k", "corel16k-s1", "corel16k-s2"),
}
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


def shared_splits(records: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """These methods' runs, on the splits of each set that all of them have."""
    chosen = records[records["method"].isin(names)]
    counts = chosen.groupby(["dataset", "split"])["method"].transform("size")
    return chosen[counts == counts.groupby(chosen["dataset"]).transform("max")]


def reduction_note(records: pd.DataFrame, names: Sequence[str], chains: int) -> list[str]:
    """What falls short of the paper's protocol in a comparison of these methods."""
    runs = shared_splits(records, names).groupby("dataset", sort=False)
    counts = runs["split"].nunique()
    present = runs["method"].nunique()
    notes = [
        f"{', '.join(sets.index)}: {count} split{'s' * (count > 1)}, where the paper has {PAPER_SPLITS}."
        for count, sets in counts[counts < PAPER_SPLITS].groupby(counts)
    ]
    if len(lacking := present[present < len(set(names))]):
        notes.append(f"{', '.join(lacking.index)}: only LIFT and BR were run.")
    if chains < PAPER_CHAINS and any(name.endswith("ECC") for name in names):
        notes.append(f"ECC has {chains} chains, where the paper's has {PAPER_CHAINS}.")
    return [f"Reduced protocol. {' '.join(notes)}"] if notes else []


def metric_tables(records: pd.DataFrame, names: list[str], title: str, chains: int) -> list[Table]:
    """Our table for each metric."""
    chosen = shared_splits(records, names)
    notes = [*reduction_note(records, names, chains), TUNING, *lift_data_note(records), *absent_note(records)]
    return [
        comparison_table(Summary(chosen, metric, names), f"{metric_title(metric)} of {title}", notes=notes)
        for metric in LIFT_METRICS
    ]


def paper_tables(records: pd.DataFrame, names: list[str]) -> list[Table]:
    """The paper's table for each metric, on the sets in these records."""
    tables = []
    for metric in LIFT_METRICS:
        paper = published_values(metric)
        quoted = [name for name in names if name in paper.index.get_level_values("method")]
        rows = [[each, *(published_cell(paper, each, name) for name in quoted)] for each in records["dataset"].unique()]
        heading = f"{metric_title(metric)} as the LIFT paper prints it: mean ± deviation over ten splits"
        tables.append(Table(heading, ["Data set", *quoted], [row for row in rows if any(row[1:])]))
    return tables


def friedman_table(records: pd.DataFrame, notes: list[str]) -> Table:
    def row(values: pd.DataFrame, metric: str) -> list[str]:
        if len(values) < 2:
            return ["", "", "", str(len(values))]
        test = friedman_test(values, not LIFT_METRICS[metric].higher_is_better)
        figures = test.statistic, test.critical_value, bonferroni_dunn(values).critical_difference
        return [*(f"{figure:.4f}" for figure in figures), str(len(values))]

    printed = pd.read_csv(PUBLISHED / "lift_table_5.csv", index_col="metric")
    paper = published_lift()
    rows = []
    for metric in LIFT_METRICS:
        means = paper[paper["metric"] == metric].pivot(index="dataset", columns="method", values="mean")
        ours = row(Summary(records, metric, MAIN).complete, metric)
        rows.append([metric_title(metric), *ours, f"{printed['statistic'][metric]:.4f}", *row(means[MAIN], metric)])
    limits = ["Critical value", "CD", "Sets"]
    header = ["Metric", "Ours", *limits, "The paper's", "From its means", *limits]
    notes = [f"The methods are {', '.join(MAIN)}.", *notes, *Summary(records, "coverage", MAIN).unranked_note]
    return Table("Friedman statistics at the 5% level (Table 5 of the LIFT paper)", header, rows, notes)


def firsts_table(records: pd.DataFrame, notes: list[str]) -> Table:
    ranks = pd.concat([Summary(records, metric, MAIN).ranks() for metric in LIFT_METRICS])
    firsts = ranks.eq(ranks.min(axis=1), axis=0)
    parts = {group: firsts[firsts.index.isin(names)] for group, names in GROUPS.items()}
    rows = [[group, str(len(part)), *map(str, part.sum())] for group, part in parts.items()]
    title = "How often each method is first: a case is one metric on one data set"
    return Table(title, ["Data sets", "Cases", *MAIN], rows, notes)


def wilcoxon_tables(
    records: pd.DataFrame, pairs: list[tuple[str, str]], title: str, number: int, chains: int
) -> list[Table]:
    """Ours and the paper's."""
    # The paper does not correct its tests, and these stand beside its own.
    parts = [
        wilcoxon_table(shared_splits(records, pair), [pair], list(LIFT_METRICS), title, holm=False) for pair in pairs
    ]
    notes = [*dict.fromkeys(note for part in parts for note in part.notes)]
    notes += reduction_note(records, [name for pair in pairs for name in pair], chains)
    if ("LIFT", "BR") in pairs and not reduction_note(records, ["LIFT", "BR", HARD], chains):
        notes.append("LIFT against BR has every split.")
    paper = pd.read_csv(PUBLISHED / "lift_tables_7_9.csv", index_col=["first", "second"])
    quoted = [[" versus ".join(pair), *paper.loc[pair]] for pair in pairs if pair in paper.index]
    return [
        Table(f"{title}: Wilcoxon tests at the 5% level", parts[0].header, [part.rows[0] for part in parts], notes),
        Table(f"{title} in the paper (Table {number} there): outcome and p-value", parts[0].header, quoted),
    ]


def time_tables(records: pd.DataFrame, chains: int) -> list[Table]:
    paper = pd.read_csv(PUBLISHED / "lift_table_8.csv", index_col=["dataset", "method"])
    timed = records["dataset"].isin(paper.index.get_level_values("dataset"))
    chosen = shared_splits(records[timed] if timed.any() else records, MAIN)
    notes = [
        "Ours ran on one thread with the other core busy. The paper's times (its Table 8) are those of MULAN on its "
        "authors' machine.",
        *reduction_note(chosen, MAIN, chains),
    ]
    phases = {"fit_seconds": paper["training_minutes"] * 60, "predict_seconds": paper["testing_seconds"]}
    return [
        comparison_table(Summary(chosen, column, MAIN), None, seconds.to_dict(), notes, digits=digits)
        for (column, seconds), digits in zip(phases.items(), (2, 3), strict=True)
    ]


def main() -> None:
    args = parser(__doc__).parse_args()

    def most_splits(dataset: str, method: str) -> int:
        costly = dataset in LARGE_SETS and method not in ("LIFT", "BR", HARD)
        return COSTLY_SPLITS[dataset] if costly and not (args.paper or args.splits) else EVERY_SPLIT

    records = study(
        args, "lift_study", SPLITS, methods(PAPER_CHAINS if args.paper else CHAINS), most_splits=most_splits
    )
    (ecc,) = read_plan(args.out / "records", "lift_study")["settings"]["ECC"].values()
    chains = ecc["n_chains"]
    main_runs = shared_splits(records, MAIN)
    reduction = reduction_note(records, MAIN, chains)
    variants = ["LIFT", "LIFTed-CLR", "LIFTed-ECC", "LIFT-IG", "LIFT-MLF", "MLLS"]
    files = {
        "lift_study_3_4": metric_tables(records, MAIN, "LIFT and four other methods", chains)
        + paper_tables(records, MAIN),
        "lift_study_br": metric_tables(records, ["LIFT", "BR", HARD], "LIFT and BR", chains),
        "lift_study_6": metric_tables(records, variants, "LIFT's variants", chains) + paper_tables(records, variants),
        "lift_study_5_7_9": [
            friedman_table(main_runs, reduction),
            firsts_table(main_runs, reduction),
            *wilcoxon_tables(records, LIFTED_PAIRS, "LIFTed methods against their originals", 7, chains),
            *wilcoxon_tables(records, VARIANT_PAIRS, "LIFT against other features", 9, chains),
        ],
        "lift_study_8": time_tables(records, chains),
    }
    print(*files["lift_study_5_7_9"], sep="\n\n")
    outputs = save_figure(cd_figure(main_runs, list(LIFT_METRICS), MAIN), args.out / "lift_study_cd")
    for name, tables in files.items():
        outputs += save_tables(tables, args.out / name)
    caption = [
        "Fig. 1 of the LIFT paper: mean ranks, with the best to the right. The bar joins the methods that do not "
        "differ from LIFT. BR has real scores.",
        *reduction,
        *Summary(main_runs, "coverage", MAIN).unranked_note,
    ]
    publish(args, "lift_study", outputs, records, {"lift_study_cd": " ".join(caption)})


if __name__ == "__main__":
    main()
