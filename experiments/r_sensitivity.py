"""Fig. 2 of the LIFT paper, and the PRO loss of PROMPT on LIFT features, as the ratio r grows."""

import pandas as pd
from harness import PAPER_SPLITS, parser, publish, study
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lift import LIFT, LIFTFeatures
from prompt_opt.datasets.registry import REAL_ORDERS
from prompt_opt.metrics import LIFT_METRICS
from prompt_opt.plotting import COLOURS, save_figure
from prompt_opt.study import Summary, comparison_table
from prompt_opt.study.benchmark import with_orders
from prompt_opt.study.methods import tuned_prompt
from prompt_opt.study.plots import panels
from prompt_opt.study.summary import metric_title
from prompt_opt.study.tables import save_tables

RATIOS = {f"r = {ratio}": ratio for ratio in (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5)}
LIFT_SPLITS = {"image": PAPER_SPLITS, "yeast": PAPER_SPLITS, "rcv1-s2": 2, "corel16k-s2": 2}
PROMPT_SPLITS = {"emotions": 3, "image": 3, "yeast": 3}
LINEAR = "linear PROMPT"


def plot_against_ratio(summary: Summary, name: str, ax: Axes, colour: str, label: str) -> None:
    mean, spread = (values.loc[name, list(RATIOS)] for values in (summary.means, summary.stds))
    ax.errorbar(list(RATIOS.values()), mean, spread, color=colour, marker=".", capsize=2, label=label)
    ax.set(xlabel="r", ylabel=metric_title(summary.metric))
    ax.spines[["top", "right"]].set_visible(False)


def caption(summary: Summary) -> str:
    splits = ", ".join(f"{name} {count:.0f}" for name, count in summary.planned.max(axis=1).items())
    holes = [name for name in summary.datasets if name not in summary.complete.index]
    missing = f" Failed or missing runs leave gaps: {', '.join(holes)}." if holes else ""
    return f"Mean ± std over half splits: {splits}.{missing}"


def lift_figure(records: pd.DataFrame) -> Figure:
    summaries = [Summary(records, metric) for metric in LIFT_METRICS]
    figure, axes = panels(6, 3, (3.6, 2.8), f"{caption(summaries[0])} The paper has ten splits of each.")
    for ax, summary in zip(axes, summaries, strict=True):
        for place, name in enumerate(summary.datasets):
            plot_against_ratio(summary, name, ax, COLOURS[place % len(COLOURS)], name)
    axes[0].legend(frameon=False, fontsize=8, ncols=2, loc="center")
    return figure


def prompt_figure(summary: Summary, note: str) -> Figure:
    figure, axes = panels(len(summary.datasets), 3, (3.6, 2.8), f"{caption(summary)} {note}")
    for ax, name in zip(axes, summary.datasets, strict=True):
        plot_against_ratio(summary, name, ax, COLOURS[0], "PROMPT on LIFT")
        ax.axhline(summary.means.loc[name, LINEAR], color="grey", linestyle="--", label=LINEAR)
        ax.set_title(name)
    axes[0].legend(frameon=False, fontsize=8)
    return figure


def main() -> None:
    args = parser(__doc__).parse_args()
    methods = {name: LIFT(ratio, progress=False) for name, ratio in RATIOS.items()}
    records = study(args, "r_sensitivity", LIFT_SPLITS, methods)
    stem = args.out / "r_sensitivity"
    tables = [comparison_table(Summary(records, metric)) for metric in LIFT_METRICS]
    publish(args, "r_sensitivity", save_figure(lift_figure(records), stem) + save_tables(tables, stem), records)

    methods = {name: tuned_prompt(features=LIFTFeatures(ratio)) for name, ratio in RATIOS.items()}
    records = study(args, "r_sensitivity_prompt", PROMPT_SPLITS, {**methods, LINEAR: tuned_prompt()}, with_orders)
    summary, stem = Summary(records, "pro_loss"), args.out / "r_sensitivity_prompt"
    simulated = ", ".join(name for name in summary.datasets if name not in REAL_ORDERS) or "none"
    note = f"lam is cross-validated. Sets with model-labelled orders: {simulated}."
    outputs = save_figure(prompt_figure(summary, note), stem) + comparison_table(summary, notes=[note]).save(stem)
    publish(args, "r_sensitivity_prompt", outputs, records)


if __name__ == "__main__":
    main()
