"""One colour and marker for each method, in every figure; and the figure that two experiments share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from prompt_opt.plotting import literal
from prompt_opt.study import corrected_t_test
from prompt_opt.study.plots import PAGE_INCHES, for_print, panels
from prompt_opt.study.report.summary import paired_differences
from support.protocol import titles

# Methods that share a figure differ in marker too, which is what tells them apart in greyscale.
STYLES = {
    "PROMPT": ("#0072B2", "o"),
    "PROMPT on LIFT": ("#332288", "D"),
    "LIFT": ("#117733", "s"),
    "RankSVM": ("#882255", "s"),
    "BSVM": ("#999933", "^"),
    "BSVM, tuned threshold": ("#44AA99", "v"),
    "Kernel ridge": ("#000000", "o"),
    "SVM": ("#E69F00", "P"),
    "Pairwise": ("#D55E00", "s"),
    "LSEP": ("#56B4E9", "D"),
    "Max-ent LDL": ("#CC79A7", "v"),
    "Extra trees": ("#009E73", "^"),
    "Boosted trees": ("#661100", "<"),
    "LambdaMART": ("#888888", ">"),
    "LIBLINEAR": ("#AA4499", "s"),
    "OSQP": ("#CC6677", "^"),
    "ECOS": ("#DDAA33", "v"),
    "Clarabel": ("#225555", "D"),
}


def style(method: str) -> dict[str, Any]:
    """Settings for matplotlib. A method of a user's own is grey."""
    colour, marker = STYLES.get(method, ("#555555", "*"))
    return {"color": colour, "marker": marker, "label": literal(method)}


def rule_differences(ax: Axes, n_rows: int) -> None:
    """Shade every other row of a plot of differences, and draw the line at 0."""
    for row in range(0, n_rows, 2):
        ax.axhspan(row - 0.5, row + 0.5, color="0.95", zorder=0)
    ax.axvline(0, color="black", linewidth=0.8)


BARS = (
    "Bars are intervals of the corrected resampled t-test, at the level that Holm's method gives each comparison. So a "
    "bar excludes 0, and its marker is filled, just where the tables call the difference significant."
)


def half_widths(differences: dict[str, np.ndarray]) -> dict[str, float]:
    """Of each difference's interval over half splits, in a family of tests at 5% on one data set."""
    tested = {method: each for method, each in differences.items() if len(each) > 1}
    widths = {}
    left = len(tested)  # Holm's method divides the level by this, which falls with each rejection
    for method in sorted(tested, key=lambda method: corrected_t_test(tested[method])):
        each = tested[method]
        error = np.sqrt((1 / len(each) + 1) * each.var(ddof=1))
        widths[method] = stats.t.isf(0.025 / left, len(each) - 1) * error
        left -= abs(each.mean()) > widths[method]
    return widths


@for_print
def lead_figure(records: pd.DataFrame, first: str, rivals: Sequence[str], family: Sequence[str]) -> Figure:
    """Each rival's PRO loss less the first method's, with `BARS`. `family` has all the methods that are tested."""
    names = list(titles(records))
    figure, (ax,) = panels(1, 1, (PAGE_INCHES, 0.9 + len(names) * (0.1 + 0.055 * len(rivals))))
    found = {method: paired_differences(records, "pro_loss", method, first) for method in family if method != first}
    widths = {name: half_widths({m: each[name] for m, each in found.items() if name in each}) for name in names}
    for place, rival in enumerate(rivals):
        heights = np.arange(len(names)) + 0.84 * ((place + 0.5) / len(rivals) - 0.5)
        means = np.array([np.mean(found[rival].get(name, np.nan)) for name in names])
        bars = np.array([widths[name].get(rival, np.nan) for name in names])
        look = style(rival)
        ax.errorbar(means, heights, xerr=bars, linestyle="", elinewidth=0.7, **look)
        is_tie = ~(np.abs(means) > bars)
        hollow: dict[str, Any] = look | {"label": "", "markerfacecolor": "white"}
        ax.plot(means[is_tie], heights[is_tie], linestyle="", zorder=3, **hollow)
    rule_differences(ax, len(names))
    ax.set_yticks(range(len(names)), list(map(literal, titles(records).values())))
    ax.set(
        xlabel=f"The rival's PRO loss less {first}'s: right of 0, {first} is better. Hollow markers are ties",
        ylim=(len(names) - 0.5, -0.5),
    )
    figure.legend(loc="outside upper center", ncols=min(len(rivals), 6), columnspacing=1.2, handletextpad=0.4)
    return figure
