"""AutoPROMPT against eight rivals that have its kernels, folds, blend and threshold."""

from collections import Counter

import pandas as pd

from prompt_opt.metrics import NAMED_METRICS
from prompt_opt.metrics.registry import metric_title
from prompt_opt.plotting import save_figure
from prompt_opt.study import Summary, Table, bonferroni_dunn, friedman_test, paired_table
from prompt_opt.study.benchmark import DATASETS
from prompt_opt.study.methods import ABLATIONS, BLENDS, named_methods
from prompt_opt.study.report.summary import wilcoxon_table
from prompt_opt.study.report.tables import Bold, save_tables
from support.drawing import BARS, lead_figure
from support.harness import PAPER_SPLITS, parser, publish, study
from support.protocol import by_orders, orders_note

METHODS = named_methods(BLENDS)
MAIN = [name for name in METHODS if name not in ABLATIONS]
OURS, *RIVALS = MAIN
MEASURES = ("pro_loss", "ndcg", "kendall_tau", "f1")

STORED = dict(list(NAMED_METRICS.items())[:13])
RANKED = [name for name in STORED if name != "pro_loss_terms"]
PROTOCOL_NOTE = (
    "Every method has the same scaling, folds, blend, label coupling and threshold, and all but the trees have the "
    "same kernels. All choices are made within the training half, for the PRO loss."
)


def ranks_table(records: pd.DataFrame) -> Table:
    """Each method's mean rank under each measure, with the Friedman test."""
    summaries = [Summary(records, metric, MAIN) for metric in RANKED]
    notes = orders_note(records)
    ranks = [summary.ranks().mean() for summary in summaries]
    rows = [[name, *((Bold if r[name] == r.min() else str)(f"{r[name]:.2f}") for r in ranks)] for name in MAIN]
    if all(len(summary.complete) > 1 for summary in summaries):
        tests = [friedman_test(summary.complete, summary.lower_is_better) for summary in summaries]
        rows.append(["Friedman p", *(f"{test.p_value:.1g}" for test in tests)])
        needed = bonferroni_dunn(summaries[0].complete).critical_difference
        notes.insert(0, f"By Bonferroni-Dunn at the 5% level, a mean rank differs from {OURS}'s past {needed:.2f}.")
    title = f"Mean rank over {len(summaries[0].complete)} data sets"
    header = ["Method", *map(metric_title, RANKED)]
    notes = notes + summaries[0].unranked_note
    return Table(title, header, rows, notes, footer=len(rows) - len(MAIN))


def rival_tests(records: pd.DataFrame) -> Table:
    """Ours against each rival on each set. The ablations are left out, since Holm's correction counts every test."""
    return paired_table(records[records["method"].isin(MAIN)], OURS)


def lead_table(records: pd.DataFrame) -> Table:
    means = Summary(records, "pro_loss", MAIN).complete
    tests = rival_tests(records)
    best = means[RIVALS].idxmin(axis=1)
    rows = {row[0]: dict(zip(tests.header, row, strict=True)) for row in tests.rows}

    def cell(name: str, method: str) -> str:
        return f"{means[method][name]:.3f}"

    return Table(
        f"{OURS} against the best rival on each set, by PRO loss",
        ["Data set", OURS, "Best rival", "Its loss", "Difference"],
        [[name, cell(name, OURS), rival, cell(name, rival), rows[name][rival]] for name, rival in best.items()],
        [*tests.notes, "The best rival is picked after the fact, which favours it."],
    )


def outcomes_table(records: pd.DataFrame) -> Table:
    tests = rival_tests(records)
    counts = {
        method: Counter(cell.split()[1] for cell in cells)
        for method, *cells in list(zip(tests.header, *tests.rows, strict=True))[1:]
    }
    rows = [[method, *(str(count[each]) for each in ("win", "tie", "loss"))] for method, count in counts.items()]
    title = f"Data sets on which {OURS}'s PRO loss is significantly lower, level or higher"
    return Table(title, ["Against", "Wins", "Ties", "Losses"], rows, tests.notes)


def strongest_rivals(records: pd.DataFrame) -> list[str]:
    """The three rivals of the best mean rank, and any other that is the best on some set."""
    summary = Summary(records, "pro_loss", MAIN)
    ranked = summary.ranks().mean()[RIVALS].sort_values().index
    winners = set(summary.complete.idxmin(axis=1))
    return [rival for place, rival in enumerate(ranked) if place < 3 or rival in winners]


def main() -> None:
    args = parser(__doc__).parse_args()
    records = study(
        args, "pro_loss_rivals", dict.fromkeys(DATASETS, PAPER_SPLITS), METHODS, metrics=STORED, simulate_orders=True
    )
    losses = by_orders(records, "pro_loss", MAIN, notes=[PROTOCOL_NOTE])
    parts = (
        f"{OURS} blends margin models, kernel ridge and, on dense features, extra trees. The method with no order "
        "term has margin models alone, and uses no order in its blend or its tuning either."
    )
    ablations = by_orders(records, "pro_loss", [OURS, *ABLATIONS, "Kernel ridge"], "Parts by PRO loss", notes=[parts])
    tables = [
        *losses,
        lead_table(records),
        ranks_table(records),
        wilcoxon_table(records, [(OURS, rival) for rival in RIVALS], MEASURES, "Wilcoxon tests over the data sets"),
        outcomes_table(records),
        *ablations,
        *(table for metric in MEASURES[1:] for table in by_orders(records, metric, MAIN)),
    ]
    if (fewest := records.groupby("dataset")["split"].nunique().min()) < PAPER_SPLITS:
        for table in tables:
            table.notes = [f"A reduced run, with {fewest} of the {PAPER_SPLITS} half splits.", *table.notes]
    print(*tables[:8], sep="\n\n")
    stem = args.out / "pro_loss_rivals"
    outputs = save_tables(tables, stem) + save_figure(lead_figure(records, OURS, strongest_rivals(records), MAIN), stem)
    caption = (
        f"{OURS} against the three rivals of the best mean rank, and any other that is best on some set: the mean "
        f"difference over {records['split'].nunique()} half splits. {BARS} {PROTOCOL_NOTE}"
    )
    publish(args, "pro_loss_rivals", outputs, records, {stem.name: caption})


if __name__ == "__main__":
    main()
