"""AutoPROMPT against eight rivals that have its kernels, folds, blend and threshold."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
from harness import parser, publish, study
from matplotlib.figure import Figure
from protocol import ORDERS_NOTE

from prompt_opt.datasets.registry import REAL_ORDERS
from prompt_opt.metrics import NAMED_METRICS
from prompt_opt.plotting import COLOURS, save_figure
from prompt_opt.study import Summary, Table, bonferroni_dunn, comparison_table, friedman_test, paired_table
from prompt_opt.study.benchmark import ABLATIONS, DATASETS, METHODS, SPLITS, with_orders
from prompt_opt.study.summary import metric_title, paired_differences, wilcoxon_table
from prompt_opt.study.tables import Bold, save_tables

MAIN = [name for name in METHODS if name not in ABLATIONS]
OURS, *RIVALS = MAIN
MEASURES = ("pro_loss", "ndcg", "kendall_tau", "f1")
PROTOCOL_NOTE = (
    "Every method has the same scaling, folds, blend, label coupling and threshold, and all but the trees have the "
    "same kernels. All choices are made within the training half, for the PRO loss."
)


def by_orders(records: pd.DataFrame, metric: str, methods: Sequence[str], title: str = "") -> list[Table]:
    """One table for the sets with people's orders, and one for the others."""
    real = records["dataset"].isin(REAL_ORDERS)
    parts = {"people's orders": records[real], "model-labelled orders": records[~real]}
    return [
        comparison_table(Summary(part, metric, methods), f"{title or metric_title(metric)}, {orders}")
        for orders, part in parts.items()
        if len(part)
    ]


def ranks_table(records: pd.DataFrame) -> Table:
    """Each method's mean rank under each measure, with the Friedman test."""
    summaries, notes = [Summary(records, metric, MAIN) for metric in MEASURES], [ORDERS_NOTE]
    ranks = [summary.ranks().mean() for summary in summaries]
    rows = [[name, *((Bold if r[name] == r.min() else str)(f"{r[name]:.2f}") for r in ranks)] for name in MAIN]
    if all(len(summary.complete) > 1 for summary in summaries):
        tests = [friedman_test(summary.complete, summary.lower_is_better) for summary in summaries]
        rows.append(["Friedman p", *(f"{test.p_value:.1g}" for test in tests)])
        needed = bonferroni_dunn(summaries[0].complete).critical_difference
        notes.insert(0, f"By Bonferroni-Dunn at the 5% level, a mean rank differs from {OURS}'s past {needed:.2f}.")
    title = f"Mean rank over {len(summaries[0].complete)} data sets"
    return Table(title, ["Method", *map(metric_title, MEASURES)], rows, notes + summaries[0].unranked_note)


def lead_table(records: pd.DataFrame) -> Table:
    means, tests = Summary(records, "pro_loss", MAIN).complete, paired_table(records, OURS)
    best, rows = means[RIVALS].idxmin(axis=1), {row[0]: dict(zip(tests.header, row, strict=True)) for row in tests.rows}
    return Table(
        f"{OURS} against the best rival on each set, by PRO loss",
        ["Data set", OURS, "Best rival", "Its loss", "Difference"],
        [
            [name, f"{means[OURS][name]:.3f}", rival, f"{means[rival][name]:.3f}", rows[name][rival]]
            for name, rival in best.items()
        ],
        [*tests.notes, "The best rival is picked after the fact, which favours it."],
    )


def outcomes_table(records: pd.DataFrame) -> Table:
    tests = paired_table(records, OURS)
    counts = {
        method: Counter(cell.split()[1] for cell in cells)
        for method, *cells in list(zip(tests.header, *tests.rows, strict=True))[1:]
    }
    rows = [[method, *(str(count[each]) for each in ("win", "tie", "loss"))] for method, count in counts.items()]
    title = f"Data sets on which {OURS}'s PRO loss is significantly lower, level or higher"
    return Table(title, ["Against", "Wins", "Ties", "Losses"], rows, tests.notes)


def lead_figure(records: pd.DataFrame) -> Figure:
    """The three rivals of the best mean rank, and any other that is the best on some set."""
    summary = Summary(records, "pro_loss", MAIN)
    ranked, winners = summary.ranks().mean()[RIVALS].sort_values().index, set(summary.complete.idxmin(axis=1))
    shown = [rival for place, rival in enumerate(ranked) if place < 3 or rival in winners]
    figure = Figure((6.8, 4.8), layout="constrained")
    ax, names = figure.subplots(), list(summary.complete.index)
    for place, rival in enumerate(shown):
        differences = paired_differences(records, "pro_loss", rival, OURS)
        means, spreads = (
            [measure(pd.Series(differences[name])) for name in names] for measure in (pd.Series.mean, pd.Series.std)
        )
        heights = np.arange(len(names)) + 0.7 * ((place + 0.5) / len(shown) - 0.5)
        style = {"marker": "osD^vP<>"[place], "color": COLOURS[place % len(COLOURS)], "label": rival}
        ax.errorbar(means, heights, xerr=spreads, linestyle="", markersize=3.5, elinewidth=0.8, **style)
    for row in range(0, len(names), 2):
        ax.axhspan(row - 0.5, row + 0.5, color="0.95", zorder=0)
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set_yticks(range(len(names)), [name + " (model-labelled)" * (name not in REAL_ORDERS) for name in names])
    ax.set(xlabel=f"The rival's PRO loss less {OURS}'s, mean ± deviation over splits", ylim=(len(names) - 0.5, -0.5))
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="lower right", fontsize=9)
    return figure


def main() -> None:
    args = parser(__doc__).parse_args()
    records = study(args, "pro_loss_rivals", dict.fromkeys(DATASETS, SPLITS), METHODS, with_orders, NAMED_METRICS)
    losses = by_orders(records, "pro_loss", MAIN)
    losses[0].notes = [PROTOCOL_NOTE, *losses[0].notes]
    ablations = by_orders(records, "pro_loss", [OURS, *ABLATIONS, "Kernel ridge"], "What each part is worth")
    ablations[0].notes = [
        f"{OURS} blends margin models and kernel ridge. The method with no order term has margin models alone, and "
        "uses no order in its blend or its tuning either.",
        *ablations[0].notes,
    ]
    tables = [
        *losses,
        lead_table(records),
        ranks_table(records),
        wilcoxon_table(records, [(OURS, rival) for rival in RIVALS], MEASURES, "Wilcoxon tests over the data sets"),
        outcomes_table(records),
        *ablations,
        *(table for metric in MEASURES[1:] for table in by_orders(records, metric, MAIN)),
    ]
    print(*tables[:8], sep="\n\n")
    stem = args.out / "pro_loss_rivals"
    publish(args, "pro_loss_rivals", save_tables(tables, stem) + save_figure(lead_figure(records), stem), records)


if __name__ == "__main__":
    main()
