"""solve(problem) and LIBLINEAR in turn, with the same number of runs; and `auto` on sparse features at large lam."""

import math
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np
from sklearn.svm import LinearSVC

from prompt_opt import Problem, solve
from prompt_opt.common.types import MatrixLike
from prompt_opt.datasets import load_dataset
from prompt_opt.study import Table, half_splits
from support.benchmark import Benchmark, Result, in_turn
from support.speed_peers import signed_rows
from support.speed_problems import MAIN_SETS, training_half, warm_up

TOL = 1e-3
SPARSE_CASES = (("enron", 100), ("enron", 1000), ("slashdot", 100), ("slashdot", 1000), ("langlog", 100))


def by_liblinear(X: MatrixLike, Y: np.ndarray, lam: float, tol: float) -> tuple[Problem, np.ndarray]:
    """The authors' later route."""
    problem = Problem.from_data(X, Y, lam)
    A, costs = signed_rows(problem)
    model = LinearSVC(loss="hinge", C=lam, fit_intercept=False, tol=tol, max_iter=10**8, random_state=0)
    return problem, model.fit(A, np.sign(costs), np.abs(costs)).coef_[0]


def duel(name: str, loose: float, tight: float) -> Result:
    """LIBLINEAR misses TOL at its `loose` tolerance and passes it at the `tight` one. Its time is interpolated."""
    X, Y = training_half(name)
    warm_up()
    best = solve(Problem.from_data(X, Y), tol=5e-5).objective
    fits = (partial(by_liblinear, X, Y, 1, tol) for tol in (loose, tight))
    (ours, *theirs), (found, *fitted) = in_turn(lambda: solve(Problem.from_data(X, Y)), *fits)
    errors = [max(1 - best / problem.objective(w), 1e-6) for problem, w in fitted]
    at_tol = float(np.interp(-math.log(TOL), -np.log(errors), theirs))
    return {"ours": ours, "theirs": at_tol, "ends": theirs, **({} if found.converged else {"failure": "stalled"})}


def choice(name: str, lam: float) -> Result:
    data = load_dataset(name)
    train = half_splits(len(data.Y), 1)[0][0]
    warm_up()

    def run(solver: str) -> bool:
        return solve(Problem.from_data(data.X[train], data.Y[train], lam), solver).converged

    seconds, converged = in_turn(*(partial(run, solver) for solver in ("auto", "dcd", "admm")))
    return {"seconds": [each if done else None for each, done in zip(seconds, converged, strict=True)]}


def duel_tables(bench: Benchmark, brackets: dict[str, tuple[float, ...]]) -> list[Table]:
    """`brackets` has the two tolerances for each problem on which LIBLINEAR reached TOL."""
    rows = []
    ratios = []
    for name in MAIN_SETS:
        found = (
            bench.result(duel, name, *brackets[name], seconds=1800)
            if name in brackets
            else dict[str, Any](failure="not run")
        )
        if "failure" in found:
            rows.append([name, found["failure"], "", "", ""])
            continue
        ratios.append(found["theirs"] / found["ours"])
        ends = " and ".join(f"{each:.3g}" for each in found["ends"])
        rows.append([name, f"{found['ours']:.3g}", f"{found['theirs']:.3g}", ends, f"{ratios[-1]:.0f}"])
    method = (
        "Set-up is included. The runs are made in turn, as many of each, and each time is the median of up to five."
    )
    notes = [
        f"{method} LIBLINEAR's is interpolated to an error of {TOL:g}, between its two nearest tolerances.",
        bench.note,
    ]
    if ratios:
        notes.insert(
            0, f"Over {len(ratios)} problems: geometric mean {geometric_mean(ratios):.0f}×, least {min(ratios):.0f}×."
        )
    choices = []
    for name, lam in SPARSE_CASES:
        found = bench.result(choice, name, lam)
        auto, *named = seconds = found.get("seconds", [None] * 3)
        ratio = f"{auto / min(filter(None, named)):.2f}" if auto and any(named) else ""
        choices.append(
            [name, str(lam), *(f"{s:.3g}" if s else found.get("failure", "stalled") for s in seconds), ratio]
        )
    return [
        Table(
            "Seconds beside LIBLINEAR, at λ = 1",
            ["Problem", "Ours", "LIBLINEAR", "Between", "Times faster"],
            rows,
            notes,
        ),
        Table(
            "Seconds on sparse features, with no orders",
            ["Problem", "λ", "Automatic", "DCD", "ADMM", "Automatic / the better"],
            choices,
        ),
    ]
