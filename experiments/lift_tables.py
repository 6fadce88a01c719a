"""LIFT on 14 of its paper's 17 sets: Table 2, and its column of Tables 3 and 4."""

import pandas as pd

from lift import LIFT
from prompt_opt.metrics import LIFT_METRICS
from prompt_opt.metrics.registry import metric_title
from prompt_opt.study import Summary, Table
from prompt_opt.study.records import read_record, write_record
from prompt_opt.study.report.tables import Bold, save_tables
from support.harness import PAPER_SPLITS, dataset, parser, publish, study
from support.protocol import (
    LARGE_SETS,
    PUBLISHED,
    REGULAR_SETS,
    absent_note,
    lift_data_note,
    published_cell,
    published_values,
)

SPLITS = dict.fromkeys(REGULAR_SETS + LARGE_SETS, PAPER_SPLITS)
MARGIN = 0.015


def characteristics_table(statistics: dict[str, dict[str, float]]) -> Table:
    paper = pd.read_csv(PUBLISHED / "lift_table_2.csv", index_col="dataset")
    ours = pd.DataFrame(statistics).T[paper.columns].round(3)
    rows = [
        [name, *(f"{value:.3f}" if paper[key].dtype == float else f"{value:.0f}" for key, value in row.items())]
        for name, row in ours.iterrows()
    ]
    differences = [
        f"{name}, {metric_title(column).lower()} {theirs:g}"
        for (name, column), theirs in paper.stack().items()
        if name in ours.index and ours.loc[name, column] != theirs
    ]
    notes = [f"The paper has other values for {'; '.join(differences)}."] * bool(differences)
    return Table("The data sets (Table 2 of the LIFT paper)", ["Data set", *map(metric_title, paper)], rows, notes)


def results_tables(records: pd.DataFrame) -> list[Table]:
    """Ours, the paper's, and the differences."""
    summaries = [Summary(records, metric) for metric in LIFT_METRICS]
    first = summaries[0]
    paper = {metric: published_values(metric) for metric in LIFT_METRICS}

    def difference(summary: Summary, name: str) -> str:
        value = summary.means.loc[name, "LIFT"] - paper[summary.metric]["mean"][name, "LIFT"]
        worse = -value if LIFT_METRICS[summary.metric].higher_is_better else value
        return "no result" if pd.isna(value) else (Bold if round(worse, 3) > MARGIN else str)(f"{value:+.3f}")

    header = [metric_title(metric) for metric in LIFT_METRICS]
    notes = lift_data_note(records)
    quoted = [name for name in first.datasets if (name, "LIFT") in paper[first.metric].index]
    return [
        Table(
            "LIFT: mean ± deviation over half splits",
            ["Data set", "Splits", *header],
            [
                [name, f"{first.planned.loc[name, 'LIFT']:.0f}", *(each.cell(name, "LIFT") for each in summaries)]
                for name in first.datasets
            ],
            [*notes, *absent_note(records), *first.warning_note],
        ),
        Table(
            "LIFT in its paper (Tables 3 and 4 there): mean ± deviation over ten half splits",
            ["Data set", *header],
            [[name, *(published_cell(values, name, "LIFT") for values in paper.values())] for name in quoted],
        ),
        Table(
            "Our mean for LIFT less its paper's",
            ["Data set", *header],
            [[name, *(difference(each, name) for each in summaries)] for name in quoted],
            [f"Bold is worse than the paper by more than {MARGIN}.", *notes],
        ),
    ]


def left_out_table(records: pd.DataFrame, statistics: dict[str, dict[str, float]]) -> Table:
    rows = []
    for name, runs in records[records["status"] == "ok"].groupby("dataset", sort=False):
        skipped = pd.DataFrame(list(runs["left_out"]), runs.index)
        tested = -(-statistics[name]["examples"] // 2)
        if skipped.any(axis=None):
            as_zero = (runs["coverage"] * (1 - skipped["coverage"] / tested)).mean()
            rows.append([name, *(f"{skipped[m].mean():.1f}" for m in ("coverage", "macro_auc")), f"{as_zero:.3f}"])
    header = ["Data set", "Test rows with no label", "Labels constant in the test half", "Coverage, such rows as 0"]
    return Table("What the metrics leave out, averaged over splits", header, rows)


def main() -> None:
    args = parser(__doc__).parse_args()
    records = study(args, "lift_tables", SPLITS, {"LIFT": LIFT(progress=False)})
    path = args.out / "records" / "characteristics.json"
    if not args.draw_only:
        write_record(path, {name: dataset(args, name).statistics() for name in records["dataset"].unique()})
    statistics = {name: values for name, values in read_record(path).items() if name != "format"}
    tables = [characteristics_table(statistics), *results_tables(records), left_out_table(records, statistics)]
    print(tables[1], tables[3], sep="\n\n")
    publish(args, "lift_tables", save_tables(tables, args.out / "lift_tables"), records)


if __name__ == "__main__":
    main()
