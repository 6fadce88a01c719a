"""Fig. 2 of the LIFT paper, and the PRO loss of PROMPT on LIFT features, as the ratio r grows."""

from argparse import Namespace
from collections.abc import Collection

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.pipeline import make_pipeline

from lift import LIFT, LIFTFeatures
from prompt_opt import PROMPT
from prompt_opt.metrics import LIFT_METRICS
from prompt_opt.metrics.registry import metric_title
from prompt_opt.models import Standardiser
from prompt_opt.plotting import literal, save_figure
from prompt_opt.study import Summary, comparison_table
from prompt_opt.study.methods import tuned_prompt
from prompt_opt.study.plots import PAGE_INCHES, for_print, panels
from prompt_opt.study.report.tables import save_tables
from support.drawing import style
from support.harness import EVERY_SPLIT, PAPER_SPLITS, parser, publish, study
from support.protocol import LARGE_SETS, lift_data_note, orders_note

RATIOS = {f"r = {ratio}": ratio for ratio in (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5)}
SPLITS = {"image": PAPER_SPLITS, "yeast": PAPER_SPLITS, "rcv1-s2": 3, "corel16k-s2": 3}
PROMPT_SPLITS = dict.fromkeys(SPLITS, 3)
LINEAR = "Linear PROMPT"
UNTUNED = ", untuned"


def plot_against_ratio(summary: Summary, name: str, ax: Axes, method: str) -> None:
    mean, spread = (values.loc[name, list(RATIOS)] for values in (summary.means, summary.stds))
    ax.errorbar(list(RATIOS.values()), mean, spread, capsize=1.5, elinewidth=0.6, markersize=2.5, **style(method))
    ax.set(xlim=(-0.02, 0.53), xticks=[0, 0.1, 0.2, 0.3, 0.4, 0.5])
    ax.locator_params(axis="y", nbins=4)


def spread_note(summary: Summary) -> list[str]:
    counts = summary.planned.max(axis=1).astype(int)
    splits = counts.iloc[0] if counts.nunique() == 1 else ", ".join(f"{n} ({name})" for name, n in counts.items())
    holes = [name for name in summary.datasets if name not in summary.complete.index]
    return [f"Mean ± deviation over {splits} half splits."] + [f"Failed runs leave gaps: {', '.join(holes)}."] * bool(
        holes
    )


def reduction_note(summary: Summary) -> list[str]:
    counts = summary.planned.max(axis=1)
    fewer = ", ".join(counts.index[counts < PAPER_SPLITS])
    return [f"A reduced run, with fewer than {PAPER_SPLITS} splits of {fewer}."] if fewer else []


@for_print
def lift_figure(summaries: list[Summary]) -> Figure:
    """A row for each metric and a column for each set, so that each curve has a scale that shows its spread."""
    names = summaries[0].datasets
    figure, axes = panels(len(summaries) * len(names), len(names), (PAGE_INCHES / len(names), 1.25))
    for place, ax in enumerate(axes):
        row, column = divmod(place, len(names))
        metric = summaries[row].metric
        is_last = row == len(summaries) - 1
        plot_against_ratio(summaries[row], names[column], ax, "LIFT")
        arrow = "↑" if LIFT_METRICS[metric].higher_is_better else "↓"
        label = f"{metric_title(metric).replace('-averaging ', '-')} {arrow}"
        ax.set(title=literal(names[column]) * (row == 0), ylabel=label * (column == 0), xlabel="$r$" * is_last)
        ax.tick_params(labelbottom=is_last)
    figure.align_ylabels()
    return figure


@for_print
def prompt_figure(summary: Summary, untuned: Collection[str]) -> Figure:
    columns = min(4, len(summary.datasets))
    figure, axes = panels(len(summary.datasets), columns, (PAGE_INCHES / columns, 2))
    for place, (ax, name) in enumerate(zip(axes, summary.datasets, strict=True)):
        plot_against_ratio(summary, name, ax, "PROMPT on LIFT")
        mean = summary.means.loc[name, LINEAR]
        spread = summary.stds.loc[name, LINEAR]
        colour = style("PROMPT")["color"]
        ax.axhline(mean, color=colour, linestyle="--", label=LINEAR)
        ax.fill_between(ax.get_xlim(), mean - spread, mean + spread, color=colour, alpha=0.15, linewidth=0)
        title = f"{literal(name)}\n{'λ fixed at 1' if name in untuned else 'λ tuned'}"
        ax.set(title=title, xlabel="$r$", ylabel="PRO loss ↓" * (place % columns == 0))
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, title="Model-labelled orders"
    )
    return figure


def default_first(records: pd.DataFrame, metric: str) -> Summary:
    """With r = 0.1 as the first method, so that a table's marks say what differs from it."""
    return Summary(records, metric, list(dict.fromkeys(["r = 0.1", *records["method"].unique()])))


def lift_part(args: Namespace) -> None:
    records = study(args, "r_sensitivity", SPLITS, {name: LIFT(r, progress=False) for name, r in RATIOS.items()})
    summaries = [default_first(records, metric) for metric in LIFT_METRICS]
    stem = args.out / "r_sensitivity"
    notes = [*reduction_note(summaries[0]), *lift_data_note(records)]
    tables = [comparison_table(each, f"{metric_title(each.metric)} of LIFT", notes=notes) for each in summaries]
    caption = " ".join(["Fig. 2 of the LIFT paper: LIFT as its ratio r grows.", *spread_note(summaries[0]), *notes])
    outputs = save_figure(lift_figure(summaries), stem) + save_tables(tables, stem)
    publish(args, stem.name, outputs, records, {stem.name: caption})


def prompt_part(args: Namespace) -> None:
    """On a large set, a search for lam at every r would cost ten times as much, so only --paper makes it."""
    features = {name: LIFTFeatures(ratio) for name, ratio in RATIOS.items()}
    methods = {name: tuned_prompt(features=each) for name, each in features.items()}
    methods |= {name + UNTUNED: make_pipeline(Standardiser(), PROMPT(features=each)) for name, each in features.items()}
    methods |= {LINEAR: tuned_prompt(), LINEAR + UNTUNED: make_pipeline(Standardiser(), PROMPT())}

    def most_splits(dataset: str, method: str) -> int:
        goes_untuned = dataset in LARGE_SETS and not args.paper
        return EVERY_SPLIT if method.endswith(UNTUNED) == goes_untuned else 0

    stem = args.out / "r_sensitivity_prompt"
    records = study(args, stem.name, PROMPT_SPLITS, methods, most_splits=most_splits, simulate_orders=True)
    untuned = ", ".join(records["dataset"][records["method"].str.endswith(UNTUNED)].unique())
    summary = default_first(records.assign(method=records["method"].str.removesuffix(UNTUNED)), "pro_loss")
    tuning = "λ is cross-validated on the training half" + f", but is fixed at 1 on {untuned}" * bool(untuned) + "."
    notes = [*reduction_note(summary), tuning, *orders_note(records)]
    table = comparison_table(summary, "PRO loss of PROMPT on LIFT features", notes=notes)
    caption = " ".join(["PROMPT on LIFT features as the ratio r grows.", *spread_note(summary), *notes])
    publish(
        args,
        stem.name,
        save_figure(prompt_figure(summary, untuned.split(", ")), stem) + table.save(stem),
        records,
        {stem.name: caption},
    )


def main() -> None:
    args = parser(__doc__).parse_args()
    lift_part(args)
    prompt_part(args)


if __name__ == "__main__":
    main()
