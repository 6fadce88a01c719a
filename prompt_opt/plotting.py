"""Plots of a model. Each helper draws on the matplotlib axes given, or on new ones, and returns them."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.base import BaseEstimator

from prompt_opt.common.checks import check_choice
from prompt_opt.common.output import write_atomically
from prompt_opt.common.types import ArrayLike
from prompt_opt.metrics import TERM_NAMES
from prompt_opt.objective import LinearPredictor, Problem
from prompt_opt.selection.criteria import loss_title
from prompt_opt.solvers import Solution
from prompt_opt.solvers.solution import Check

# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
SHADES = ("#08306B", "#9ECAE1", "#3182BD", "#DEEBF7")  # for parts of a whole: they stay apart in greyscale


def literal(text: object) -> str:
    """Keep matplotlib from reading a user's text as mathematics."""
    return str(text).replace("$", r"\$")


def _axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def save_figure(figure: Figure, stem: str | Path, formats: Sequence[str] = ("pdf", "png")) -> list[Path]:
    """Write `stem.pdf` and `stem.png`, with no date in them, so that the same figure gives the same bytes.

    Parameters
    ----------
    figure : Figure
    stem : str or Path
    formats : sequence of str

    Returns
    -------
    list of Path

    Examples
    --------
    >>> [path.name for path in save_figure(Figure(), "empty")]
    ['empty.pdf', 'empty.png']
    """
    paths = []
    for suffix in formats:
        content = io.BytesIO()
        stamps = {"CreationDate": None, "Creator": None} if suffix == "pdf" else {"Software": None}
        with rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):  # TrueType, since many venues reject Type 3
            figure.savefig(content, format=suffix, dpi=200, metadata=stamps)
        paths.append(write_atomically(f"{stem}.{suffix}", content.getvalue()))
    return paths


_CLOCKS = {"n_iter": "iteration", "seconds": "seconds", "passes": "passes over the data"}


def _checks(solved: object) -> Sequence[Check]:
    checks = getattr(solved, "trace", None) or getattr(solved, "history", None) or getattr(solved, "history_", None)
    if not checks:
        raise ValueError("Give a Solution or a fitted PROMPT; this has no history of checks.")
    return checks


def _racing(place: int, count: int) -> dict[str, Any]:
    """Lines that differ without their colours. Later ones are thinner, so that none hides another."""
    share = place / max(count - 1, 1)
    return {
        "linestyle": ("-", "--", ":", "-.")[place % 4],
        "linewidth": 2.2 - 1.3 * share,
        "marker": "osD^vPX"[place % 7],
        "markersize": 7 - 3.5 * share,
        "markerfacecolor": "none",
        "markevery": (0.12 * place / count, 0.12),
    }


def plot_convergence(
    solved: Solution | BaseEstimator | Mapping[str, Solution | Sequence[Solution]],
    ax: Axes | None = None,
    *,
    against: str = "n_iter",
    show: str = "gap",
    optimum: float | None = None,
    **style: Any,
) -> Axes:
    """How a `Solution` or a fitted model converged: each raw iterate if it has a trace, and else the best so far.

    Parameters
    ----------
    solved : Solution, estimator or mapping
        A mapping from names, as from `time_solvers`, gives a line for each. Several seeds give their median, in a
        band from the best to the worst.
    ax : Axes, optional
    against : str
        "n_iter", "seconds" or, for a trace, "passes" over the data.
    show : str
        "gap" for (P − D)/P, or "excess" for P − P*.
    optimum : float, optional
        P*. By default it is the highest lower bound of all the runs, so that no excess is understated.
    **style
        Passed to matplotlib.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from prompt_opt import PROMPT
    >>> model = PROMPT(10).fit([[1, 0], [0, 1]], ["oak", "elm"])
    >>> plot_convergence(model, Figure().subplots()).get_xlabel()
    'iteration'
    """
    check_choice("against", against, _CLOCKS)
    check_choice("show", show, ("gap", "excess"))
    named = solved if isinstance(solved, Mapping) else {None: solved}
    runs = {
        name: [_checks(one) for one in (each if isinstance(each, Sequence) else [each])] for name, each in named.items()
    }
    if optimum is None:
        optimum = max(check.lower_bound for seeds in runs.values() for checks in seeds for check in checks)
    ax = _axes(ax)
    for place, (name, seeds) in enumerate(runs.items()):
        curves = []
        for checks in seeds:
            x = np.array([getattr(check, against) for check in checks], dtype=float)
            if np.isnan(x).any():
                raise ValueError(
                    "Passes are counted only by time_solvers(raw=True), and not for ipm or the cvxpy solvers."
                )
            shown = [min(check.gap, 1) if show == "gap" else check.objective - optimum for check in checks]
            curves.append((x, np.maximum(shown, 1e-16)))
        x, heights = curves[0]
        if len(curves) > 1:
            x = np.unique(np.concatenate([each for each, _ in curves]))
            band = np.exp([np.interp(x, own, np.log(values)) for own, values in curves])
            heights = np.median(band, axis=0)
        own = (
            {"marker": "." if len(x) < 50 else ""}
            if name is None
            else _racing(place, len(runs)) | {"label": literal(name)}
        )
        (line,) = ax.semilogy(x, heights, **own | style)
        if len(curves) > 1:
            ax.fill_between(x, band.min(axis=0), band.max(axis=0), color=line.get_color(), alpha=0.2, linewidth=0)
    ax.set(xlabel=_CLOCKS[against], ylabel="duality gap (P − D)/P" if show == "gap" else "P − P*")
    if isinstance(solved, Mapping):
        ax.set_xscale("log")
        ax.legend(frameon=False)
    return ax


def plot_path(
    problem: Problem,
    path: Sequence[Solution],
    ax: Axes | None = None,
    *,
    label: int | None = None,
    feature_names: Sequence[str] | None = None,
) -> Axes:
    """A line for each feature's weight against lam. The five that end largest are coloured and named.

    Parameters
    ----------
    problem : Problem
        Its labels must share their features.
    path : sequence of Solution
        From `solve_path`.
    ax : Axes, optional
    label : int, optional
        Show this label's `coef`. By default a line is the norm of a feature's `coef` over all labels.
    feature_names : sequence of str, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from prompt_opt import Problem, solve_path
    >>> problem = Problem.from_data([[1.0, 0.2], [-1.0, 0.1]], [[1], [0]], loss="logistic", penalty="l1")
    >>> len(plot_path(problem, solve_path(problem), Figure().subplots()).lines)
    2
    """
    path = sorted(path, key=lambda found: found.lam)
    ax = _axes(ax)
    coefs = (LinearPredictor.from_weights(problem, found.w).coef for found in path)
    weights = np.array([np.linalg.norm(coef, axis=0) if label is None else coef[label] for coef in coefs])
    names = (problem.design.column_names or range(weights.shape[1])) if feature_names is None else feature_names
    for place, j in enumerate(np.argsort(-np.abs(weights[-1]), kind="stable")):
        style: dict[str, Any] = {"color": "#BBBBBB", "linewidth": 0.7, "zorder": 1}
        if place < 5:
            style = {"color": COLOURS[place], "label": literal(names[j])}
        ax.semilogx([found.lam for found in path], weights[:, j], **style)
    ax.set(xlabel="lam", ylabel="norm of a feature's weights" if label is None else f"weight for label {label}")
    ax.legend(frameon=False, title="feature", fontsize=8)
    return ax


def plot_cv_curve(model: BaseEstimator, ax: Axes | None = None) -> Axes:
    """A fitted `PROMPTCV`'s held-out loss against lam, ± one standard deviation over folds.

    Parameters
    ----------
    model : PROMPTCV
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from prompt_opt import PROMPTCV
    >>> from prompt_opt.datasets import load_ranked_digits
    >>> data = load_ranked_digits(60)
    >>> plot_cv_curve(PROMPTCV([0.1, 1], cv=2).fit(data.X, data.Y), Figure().subplots()).get_xlabel()
    'lam'
    """
    if not hasattr(model, "lams_"):
        raise ValueError("Give a fitted PROMPTCV.")
    ax = _axes(ax)
    for candidate, losses in zip(model.candidates_, model.cv_losses_, strict=True):
        losses = np.where(np.isfinite(losses), losses, np.nan)  # the search skipped the others
        mean = losses.mean(axis=1)
        spread = losses.std(axis=1)
        label = ", ".join(f"{name}={value}" for name, value in candidate.items()) or "PROMPT"
        (line,) = ax.semilogx(model.lams_, mean, marker=".", label=literal(label))
        ax.fill_between(model.lams_, mean - spread, mean + spread, color=line.get_color(), alpha=0.15, linewidth=0)
    ax.axvline(model.lam_, color="grey", linestyle="--", label=f"chosen lam = {model.lam_:.3g}")
    ax.set(xlabel="lam", ylabel=f"cross-validated {literal(loss_title(model.metric_, model.metric))}")
    ax.legend(frameon=False)
    return ax


def plot_loss_terms(terms: Mapping[str, ArrayLike] | ArrayLike, ax: Axes | None = None, *, legend: bool = True) -> Axes:
    """A stacked bar of `pro_loss_terms` for each name in a mapping, or for one set of terms.

    Parameters
    ----------
    terms : mapping or array-like
    ax : Axes, optional
    legend : bool

    Returns
    -------
    Axes

    Examples
    --------
    >>> len(plot_loss_terms({"mine": [0.1, 0.2, 0.2, 0.3]}, Figure().subplots()).patches)
    4
    """
    named = terms if isinstance(terms, Mapping) else {"": terms}
    values = np.array(list(named.values()), dtype=float).reshape(len(named), 4)
    ax = _axes(ax)
    places = np.arange(len(named))
    totals = values.sum(axis=1)
    bars: list[dict[str, Any]] = [{"color": shade, "edgecolor": SHADES[0], "linewidth": 0.3} for shade in SHADES]
    for term, name in enumerate(TERM_NAMES):
        ax.barh(places, values[:, term], left=values[:, :term].sum(axis=1), label=name, **bars[term])
    for place, total in enumerate(totals):
        ax.text(
            np.nan_to_num(total),
            place,
            " no result" if np.isnan(total) else f" {total:.3f}",
            va="center",
            fontsize="small",
        )
    ax.set_yticks(places, [literal(name) for name in named])
    ax.set(xlabel="PRO loss", xlim=(0, 1.35 * np.nan_to_num(totals).max() or 1), ylim=(len(named) - 0.5, -0.5))
    if legend:
        ax.legend(frameon=False, fontsize=8, ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.18))
    return ax


def plot_instance(
    scores: ArrayLike,
    grades: ArrayLike | None = None,
    label_names: Sequence[str] | None = None,
    ax: Axes | None = None,
    *,
    top: int = 20,
) -> Axes:
    """One instance's `top` scores against the threshold. With its true `grades`, relevant labels are blue.

    Parameters
    ----------
    scores, grades : array-like of shape (q,)
    label_names : sequence of str, optional
    ax : Axes, optional
    top : int

    Returns
    -------
    Axes

    Examples
    --------
    >>> len(plot_instance([1.5, -1], [1, 0], ["oak", "elm"], Figure().subplots()).patches)
    2
    """
    scores = np.ravel(scores)
    grades = np.zeros(len(scores)) if grades is None else np.ma.filled(np.ma.ravel(grades), 0)
    names = range(len(scores)) if label_names is None else label_names
    if not len(scores) == len(grades) == len(names):
        raise ValueError("Give one instance's scores, with as many grades and label names.")
    ax = _axes(ax)
    shown = np.argsort(-scores, kind="stable")[:top]
    ax.barh(range(len(shown)), scores[shown], color=np.where(grades[shown] > 0, COLOURS[0], "#BBBBBB"))
    ticks = [literal(names[k]) + (f" (grade {grades[k]:.3g})" if grades[k] > 0 else "") for k in shown]
    ax.set_yticks(range(len(shown)), ticks)
    ax.axvline(0, color="black", linewidth=1)
    ax.set(xlabel="score (the threshold is 0)", ylim=(len(shown) - 0.5, -0.5))
    return ax
