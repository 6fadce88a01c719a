"""Figures of a study, drawn from its records."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rc_context, rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from prompt_opt.metrics.registry import metric_title
from prompt_opt.plotting import literal, plot_loss_terms
from prompt_opt.study.report.statistics import PostHocResult, bonferroni_dunn
from prompt_opt.study.report.summary import Summary

PAGE_INCHES = 6.5  # the width of a two-column paper's text, so that a figure goes in unscaled

MAX_INCHES = 7.0  # the height that leaves room on that page for a caption
_PRINT_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.linewidth": 1,
    "lines.markersize": 3.5,
}
for_print = rc_context(_PRINT_STYLE)  # a decorator of functions that make figures


def panels(count: int, columns: int, size: tuple[float, float], caption: str = "") -> tuple[Figure, list[Axes]]:
    """A grid of `count` panels, each of `size` inches, above a caption if there is one."""
    columns = min(columns, count)
    rows = -(-count // columns)
    lines = textwrap.wrap(literal(caption), int(15 * size[0] * columns))
    margin = 0.16 * len(lines)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows + margin))
    share = margin / figure.get_figheight()
    figure.set_layout_engine("constrained", rect=(0, share, 1, 1 - share))
    if lines:
        figure.text(0.01, 0.008, "\n".join(lines), fontsize=8, va="bottom")
    axes = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
    for ax in axes:  # ticks are made late, when the style may have ended
        ax.tick_params(labelsize=rcParams["xtick.labelsize"])
    return figure, axes


@for_print
def loss_terms_figure(records: pd.DataFrame, caption: str = "") -> Figure:
    """A panel per data set, in which each method's mean PRO loss is split into its four terms.

    Parameters
    ----------
    records : DataFrame
        From `run_study` or `load_study`.
    caption : str

    Returns
    -------
    Figure

    Examples
    --------
    >>> from prompt_opt import PROMPT
    >>> from prompt_opt.datasets import load_ranked_digits
    >>> from prompt_opt.study import run_study
    >>> methods = {"a": PROMPT(0.01), "b": PROMPT(1)}
    >>> records = run_study({"digits": load_ranked_digits(40)}, methods, 2, progress=False)
    >>> loss_terms_figure(records).axes[0].get_title()
    'digits'
    """
    terms = [Summary(records, f"pro_loss_terms_{term}").means for term in (1, 2, 3, 4)]
    datasets = terms[0].index
    methods = terms[0].columns
    columns = min(4, len(datasets))
    figure, axes = panels(len(datasets), columns, (PAGE_INCHES / columns, 0.95 + 0.13 * len(methods)), caption)
    for place, (ax, dataset) in enumerate(zip(axes, datasets, strict=True)):
        plot_loss_terms({method: [term.loc[dataset, method] for term in terms] for method in methods}, ax, legend=False)
        ax.set_title(literal(dataset))
        ax.tick_params(labelleft=place % columns == 0)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, columnspacing=1.2)
    return figure


def plot_cd_diagram(result: PostHocResult, methods: Sequence[str], ax: Axes) -> Axes:
    """Mean ranks on an axis, the best to the right, with a thick line joining each of `result.groups`.

    Parameters
    ----------
    result : PostHocResult
        From `bonferroni_dunn` or `nemenyi`.
    methods : sequence of str
    ax : Axes

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = plot_cd_diagram(bonferroni_dunn([[1, 2, 3], [1, 3, 2], [1, 2, 3]]), ["a", "b", "c"], Figure().subplots())
    """
    ranks = result.mean_ranks
    k = len(methods)
    groups = result.groups
    top = 0.5 + 0.3 * max(len(groups), 1)
    ax.plot([1, k], [0, 0], color="black", linewidth=1)
    for tick in range(1, k + 1):
        ax.plot([tick, tick], [0, -0.15], color="black", linewidth=1)
        if (tick - 1) % -(-k // 7) == 0:  # more than seven numbers would overprint
            ax.text(tick, -0.25, str(tick), ha="center", va="bottom", fontsize=8)
    ax.plot([k, k - result.critical_difference], [-1.1, -1.1], color="black", marker="|", linewidth=1)
    level = "" if result.alpha is None else f" at {100 * result.alpha:g}%"
    ax.text(k, -1.25, f"CD = {result.critical_difference:.2f}, {result.test}{level}", va="bottom", fontsize=7)
    # In a narrow panel, long names get a smaller font, so that they leave the axis a third of the width.
    panel_points = 72 * ax.bbox.width / ax.figure.dpi
    font_size = np.clip(0.78 * panel_points / (max(map(len, methods)) + 10), 4.5, 8)
    for place, j in enumerate(np.argsort(ranks, kind="stable")):
        right = place < k / 2
        height = top + 0.6 * (place if right else k - 1 - place)
        end = 0.8 if right else k + 0.2
        ax.plot([ranks[j], ranks[j], end], [0, height, height], color="grey", linewidth=0.8)
        label = f" {literal(methods[j])} ({ranks[j]:.2f}) "
        weight = "bold" if j == result.control else "normal"
        ax.text(end, height, label, ha="left" if right else "right", va="center", fontsize=font_size, weight=weight)
    for row, group in enumerate(groups):
        ends = [ranks[group[0]] - 0.04, ranks[group[-1]] + 0.04]
        ax.plot(ends, [0.35 + 0.3 * row] * 2, color="black", linewidth=3, solid_capstyle="butt", gid="group")
    ax.set(xlim=(k + 0.2, min(0.8, k - result.critical_difference)), ylim=(top + 0.3 * k + 0.2, -1.9))
    ax.axis("off")
    return ax


@for_print
def cd_figure(records: pd.DataFrame, metrics: Sequence[str], methods: Sequence[str], caption: str = "") -> Figure:
    """A Bonferroni-Dunn diagram per metric, with the first of `methods` as the control.

    Parameters
    ----------
    records : DataFrame
        From `run_study` or `load_study`.
    metrics, methods : sequence of str
    caption : str

    Returns
    -------
    Figure

    Examples
    --------
    >>> from prompt_opt import PROMPT
    >>> from prompt_opt.datasets import load_ranked_digits
    >>> from prompt_opt.study import run_study
    >>> methods = {"a": PROMPT(0.01), "b": PROMPT(1)}
    >>> records = run_study({"digits": load_ranked_digits(40)}, methods, 2, progress=False)
    >>> len(cd_figure(records, ["pro_loss"], ["a", "b"]).axes)
    1
    """
    summaries = [Summary(records, metric, methods) for metric in metrics]
    height = min(1.05 + 0.08 * len(methods), MAX_INCHES / -(-len(metrics) // 2))
    figure, axes = panels(len(metrics), 2, (PAGE_INCHES / 2, height), caption)
    for ax, summary in zip(axes, summaries, strict=True):
        left_out = f" of {len(summary.datasets)}" * bool(summary.unranked_note)
        ax.set_title(f"{metric_title(summary.metric)}, {len(summary.complete)}{left_out} data sets")
        if len(summary.complete) < 2:
            ax.axis("off")
            ax.text(0.5, 0.5, "needs two or more data sets", ha="center")
        else:
            plot_cd_diagram(bonferroni_dunn(summary.complete, 0, summary.lower_is_better), methods, ax)
    return figure
