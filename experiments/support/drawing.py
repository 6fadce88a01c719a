"""One colour and marker for each method, in every figure; and the figure that two experiments share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from prompt_opt.plotting import literal
from prompt_opt.study.plots import PAGE_INCHES, for_print, panels
from prompt_opt.study.report.summary import paired_differences
from support.protocol import SIMULATED, orders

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


@for_print
def lead_figure(records: pd.DataFrame, first: str, rivals: Sequence[str]) -> Figure:
    """Each rival's PRO loss less the first method's, as the mean and deviation of that difference over splits."""
    kinds = orders(records)
    names = list(kinds)
    figure, (ax,) = panels(1, 1, (PAGE_INCHES, 0.9 + len(names) * (0.1 + 0.055 * len(rivals))))
    for place, rival in enumerate(rivals):
        found = paired_differences(records, "pro_loss", rival, first)
        differences = [pd.Series(found.get(name), dtype=float) for name in names]
        heights = np.arange(len(names)) + 0.84 * ((place + 0.5) / len(rivals) - 0.5)
        means = [each.mean() for each in differences]
        spreads = [each.std() for each in differences]
        ax.errorbar(means, heights, xerr=spreads, linestyle="", elinewidth=0.7, **style(rival))
    rule_differences(ax, len(names))
    ticks = [literal(name) + "\n(model-labelled)" * (kinds[name] == SIMULATED) for name in names]
    ax.set_yticks(range(len(names)), ticks)
    ax.set(xlabel=f"The rival's PRO loss less {first}'s: right of 0, {first} is better", ylim=(len(names) - 0.5, -0.5))
    figure.legend(loc="outside upper center", ncols=min(len(rivals), 6), columnspacing=1.2, handletextpad=0.4)
    return figure
