"""Derivatives of the solution: the layer beside cvxpylayers, leave-one-out beside refits, the audit beside cleanlab."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import average_precision_score
from sklearn.preprocessing import StandardScaler, normalize

from prompt_opt import PROMPT, Problem, TableRanker, audit, leave_one_out_scores, out_of_fold_scores
from prompt_opt.common.matrices import dense
from prompt_opt.datasets import load_dataset
from prompt_opt.models.auditing import surprise
from prompt_opt.selection.calibration import calibrate
from prompt_opt.study import Table
from prompt_opt.study.report.tables import save_tables
from support.benchmark import Benchmark, Result, in_turn, parser
from support.protocol import words
from support.speed_problems import generated

LAYERS = (("generated", 25, 5), ("generated", 100, 10), ("bibtex", 4880, 159))
LEFT_OUT = ("emotions", "yeast", "enron")
LOSSES = ("logistic", "squared_hinge")
REFITS = 20
AUDITED = ("slashdot", "scene", "enron", "emotions")
PLANTINGS = 3
WRONG_SHARE = 0.05


def _by_cvxpylayers(
    X: np.ndarray, Y: np.ndarray, loss: str, with_outputs: bool, solver: str | None
) -> Callable[[Any], Any]:
    """A function from X to the coefficients. The problem is compiled here, off the clock.

    `with_outputs` makes the outputs variables, which keeps the constraints sparse.
    """
    import cvxpy as cp
    import torch
    from cvxpylayers.torch import CvxpyLayer

    rows = Problem.from_data(X, Y).rows()
    features = cp.Parameter((len(X), X.shape[1] + 1))
    W = cp.Variable((X.shape[1] + 1, Y.shape[1] + 1))
    outputs = cp.Variable((len(X), Y.shape[1] + 1)) if with_outputs else features @ W
    margins = outputs[rows.instance, rows.higher] - outputs[rows.instance, rows.lower]
    if loss == "logistic":
        total = rows.cost @ cp.logistic(-margins)
    else:
        total = cp.sum_squares(cp.multiply(np.sqrt(rows.cost), cp.pos(1 - margins)))
    problem = cp.Problem(cp.Minimize(cp.sum_squares(W) / 2 + total), [outputs == features @ W] * with_outputs)
    layer = CvxpyLayer(problem, [features], [W], solver=solver)

    def coefficients(X: Any) -> Any:
        (W,) = layer(torch.cat([X, torch.ones(len(X), 1, dtype=X.dtype)], dim=1))
        return (W[:-1, :-1] - W[:-1, -1:]).T

    return coefficients


def layer(name: str, n: int, q: int, loss: str) -> Result:
    """Forward, and back to X, in double precision."""
    import torch

    from prompt_opt.torch import PROMPTLayer

    torch.set_num_threads(1)
    if name == "generated":
        X, Y = generated(n, 64, q, 3)
    else:
        data = load_dataset(name)
        X, Y = dense(normalize(data.X[:n])), np.asarray(data.Y[:n])

    def gradient(coefficients: Callable[[Any], Any]) -> np.ndarray:
        features = torch.tensor(X, requires_grad=True)
        coefficients(features).square().sum().backward()
        return np.asarray(features.grad)

    methods = [lambda features: PROMPTLayer(loss)(features, Y[: len(features)])[0]]
    if name == "generated":
        methods += [_by_cvxpylayers(X, Y, loss, True, solver) for solver in (None, "DIFFCP")]
        methods += [_by_cvxpylayers(X, Y, loss, False, "DIFFCP")]
    seconds, (ours, *theirs) = in_turn(*(lambda each=each: gradient(each) for each in methods))  # type: ignore[misc]
    difference = [float(np.linalg.norm(ours - each) / np.linalg.norm(ours)) for each in theirs]
    return {"seconds": seconds[0], "peer": seconds[1:], "difference": difference, "features": X.shape[1]}


def _scaled(name: str) -> tuple[Any, np.ndarray]:
    """Words have rows of unit length, and measurements are standardised."""
    data = load_dataset(name)
    is_text = name in ("enron", "slashdot")
    return normalize(data.X) if is_text else StandardScaler().fit_transform(dense(data.X)), np.asarray(data.Y)


def left_out(name: str, loss: str) -> Result:
    X, Y = _scaled(name)
    model = PROMPT(1 if name == "enron" else 0.1, loss=loss)
    (fit, seconds), (_, found) = in_turn(lambda: model.fit(X, Y), lambda: leave_one_out_scores(model, X, Y))
    exact = clone(model).set_params(tol=1e-7, warm_start=True)
    rows = np.random.default_rng(0).choice(len(Y), REFITS, replace=False)
    seen = exact.fit(X, Y).decision_function(X[rows])
    true = np.vstack([exact.fit(X, Y, np.arange(len(Y)) != i).decision_function(X[[i]]) for i in rows])
    error = np.linalg.norm(found[rows] - true) / np.linalg.norm(seen - true)
    return {
        "seconds": seconds,
        "fit": fit,
        "error": error,
        "method": found.attrs["method"],
        "weights": len(model.w_),
        "lam": model.lam,
    }


def _with_wrong_tags(Y: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Some rows have one of their tags swapped for another, which is drawn by how common it is."""
    rng = np.random.default_rng(seed)
    Y = (Y > 0).astype(int)
    shares = Y.mean(axis=0)
    wrong = rng.choice(np.flatnonzero(Y.any(axis=1) & ~Y.all(axis=1)), round(WRONG_SHARE * len(Y)), replace=False)
    for row in wrong:
        chances = shares * (1 - Y[row])
        Y[row, rng.choice(np.flatnonzero(Y[row]))] = 0
        Y[row, rng.choice(len(shares), p=chances / chances.sum())] = 1
    return Y, np.isin(np.arange(len(Y)), wrong)


def audited(name: str) -> Result:
    from cleanlab.multilabel_classification.rank import get_label_quality_scores

    X, true = _scaled(name)
    found = []
    for seed in range(PLANTINGS):
        Y, is_wrong = _with_wrong_tags(true, seed)
        model = TableRanker(scale=False).fit(X, Y).learner_
        began = time.process_time()
        ours = audit(model, X, Y).sort_index()["score"]
        between = time.process_time()
        scores = out_of_fold_scores(model._chosen(), X, Y, random_state=0)
        log_odds = calibrate(Y, scores).log_odds(scores)
        seconds = [between - began, time.process_time() - between]
        theirs = -get_label_quality_scores([np.flatnonzero(row).tolist() for row in Y], expit(log_odds))
        found.append([*(average_precision_score(is_wrong, s) for s in (ours, surprise(Y, log_odds), theirs)), *seconds])
    return {"means": np.mean(found, axis=0).tolist()}


def _row(start: list[str], found: Result, width: int, cells: Callable[[Result], list[str]]) -> list[str]:
    return [*start, *([found["failure"], *[""] * (width - len(start) - 1)] if "failure" in found else cells(found))]


def layer_table(bench: Benchmark) -> Table:
    def cells(found: Result) -> list[str]:
        ours = [str(found["features"]), f"{found['seconds']:.3g}"]
        if not found["peer"]:
            return [*ours, "not tried", "", ""]
        peer = min(found["peer"])
        return [*ours, f"{peer:.3g}", f"{peer / found['seconds']:.0f}", f"{max(found['difference']):.0e}"]

    header = ["Data", "Rows", "Labels", "Loss", "Features", "Seconds", "cvxpylayers'", "Ratio", "Gradients differ by"]
    rows = [
        _row([*map(str, case), words(loss)], bench.result(layer, *case, loss), len(header), cells)
        for case in LAYERS
        for loss in LOSSES
    ]
    note = (
        "At λ = 1, forward and back to X, in double precision. Median CPU time on one thread. "
        "cvxpylayers is warm, and has the fastest of two formulations and two solvers. Its compilation is not counted. "
        "Where a pair is near the squared hinge's kink, its looser solution can put that pair on the other side."
    )
    return Table("PROMPTLayer beside cvxpylayers", header, rows, [note, bench.note])


def left_out_table(bench: Benchmark) -> Table:
    def cells(found: Result) -> list[str]:
        cost = [f"{found['seconds']:.3g}", f"{found['seconds'] / found['fit']:.1f}"]
        error = f"{found['error']:.1%}"
        return [f"{found['lam']:g}", f"{found['weights']:,}", found["method"], error, *cost]

    header = ["Data set", "Loss", "λ", "Weights", "Method", "Error", "Seconds", "In fits"]
    rows = [
        _row([name, words(loss)], bench.result(left_out, name, loss), len(header), cells)
        for name in LEFT_OUT
        for loss in LOSSES
    ]
    note = (
        f"The error is the distance to the scores of real refits, on {REFITS} random rows, as a share of how far "
        "those refits moved the scores. The time is for all rows. "
        "Folds move the scores further than the loss of one row does, so their error is large, but their loss is near."
    )
    return Table("Leave-one-out scores beside real refits", header, rows, [note])


def audit_table(bench: Benchmark) -> Table:
    def cells(found: Result) -> list[str]:
        return [*(f"{each:.3f}" for each in found["means"][:3]), *(f"{each:.2f}" for each in found["means"][3:])]

    header = ["Data set", "audit", "Its score on folds", "cleanlab on folds", "audit (s)", "Folds (s)"]
    rows = [_row([name], bench.result(audited, name), len(header), cells) for name in AUDITED]
    note = (
        f"In {WRONG_SHARE:.0%} of the rows, one tag is swapped for another. Means of {PLANTINGS} plantings. audit uses "
        "the default learner's Newton step or folds. The other two have the same probabilities, from five folds of "
        "that learner. Chance is 0.05, and any error that the sets had already counts as a miss."
    )
    return Table("Average precision in finding rows with a wrong tag", header, rows, [note])


def main() -> None:
    bench = Benchmark(args := parser(__doc__).parse_args(), "derivatives")
    print(*(tables := [layer_table(bench), left_out_table(bench), audit_table(bench)]), sep="\n\n")
    bench.publish(save_tables(tables, args.out / "derivatives"))


if __name__ == "__main__":
    main()
