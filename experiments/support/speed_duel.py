"""solve(problem) and LIBLINEAR in turn, with the same number of runs; and `auto` on sparse features at large lam."""

import math
from functools import partial
from statistics import geometric_mean

import numpy as np
from sklearn.svm import LinearSVC

from prompt_opt import PROMPTCV, Problem, solve
from prompt_opt.common.types import MatrixLike
from prompt_opt.datasets import load_dataset
from prompt_opt.study import Table, half_splits
from support.benchmark import Benchmark, Result, in_turn
from support.speed_peers import signed_rows
from support.speed_problems import MAIN_SETS, training_half, warm_up

TOL = 1e-3
LIBLINEAR_TOLS = (10, 3, 1, 0.3, 0.1, 0.03, 0.01, 1e-3, 1e-4)
SPARSE_CASES = (("enron", 100), ("enron", 1000), ("slashdot", 100), ("slashdot", 1000), ("langlog", 100))


def by_liblinear(X: MatrixLike, Y: np.ndarray, lam: float, tol: float) -> tuple[Problem, np.ndarray]:
    """The authors' later route."""
    problem = Problem.from_data(X, Y, lam)
    A, costs = signed_rows(problem)
    model = LinearSVC(loss="hinge", C=lam, fit_intercept=False, tol=tol, max_iter=10**8, random_state=0)
    return problem, model.fit(A, np.sign(costs), np.abs(costs)).coef_[0]


def duel(name: str, loose: float, tight: float, lam: float = 1) -> Result:
    """LIBLINEAR misses TOL at its `loose` tolerance and passes it at the `tight` one. Its time is interpolated."""
    X, Y = training_half(name)
    warm_up()
    best = solve(Problem.from_data(X, Y, lam), tol=5e-5).objective
    fits = (partial(by_liblinear, X, Y, lam, tol) for tol in (loose, tight))
    (ours, *theirs), (found, *fitted) = in_turn(lambda: solve(Problem.from_data(X, Y, lam)), *fits)
    errors = [max(1 - best / problem.objective(w), 1e-6) for problem, w in fitted]
    at_tol = float(np.interp(-math.log(TOL), -np.log(errors), theirs))
    return {"ours": ours, "theirs": at_tol, "ends": theirs, **({} if found.converged else {"failure": "stalled"})}


def tuned_duel(name: str) -> Result:
    """At the lam that `PROMPTCV` chooses. The search for LIBLINEAR's two tolerances is not charged."""
    X, Y = training_half(name)
    lam = PROMPTCV().fit(X, Y).lam_
    best = solve(Problem.from_data(X, Y, lam), tol=5e-5).objective
    for place, tol in enumerate(LIBLINEAR_TOLS):
        problem, w = by_liblinear(X, Y, lam, tol)
        if 1 - best / problem.objective(w) <= TOL:
            return duel(name, LIBLINEAR_TOLS[max(place - 1, 0)], tol, lam) | {"lam": lam}
    return {"failure": "stalled"}


def choice(name: str, lam: float) -> Result:
    data = load_dataset(name)
    train = half_splits(len(data.Y), 1)[0][0]
    warm_up()

    def run(solver: str) -> bool:
        return solve(Problem.from_data(data.X[train], data.Y[train], lam), solver).converged

    seconds, converged = in_turn(*(partial(run, solver) for solver in ("auto", "dcd", "admm")))
    return {"seconds": [each if done else None for each, done in zip(seconds, converged, strict=True)]}


def _duel_table(title: str, results: dict[str, Result], note: str) -> Table:
    rows = []
    ratios = []
    for name, found in results.items():
        if "failure" in found:
            rows.append([name, found["failure"], "", "", "", ""])
            continue
        ratios.append(found["theirs"] / found["ours"])
        ends = " and ".join(f"{each:.3g}" for each in found["ends"])
        times = (f"{found[key]:.3g}" for key in ("ours", "theirs"))
        rows.append([name, f"{found.get('lam', 1):.2g}", *times, ends, f"{ratios[-1]:.0f}"])
    notes = [
        "Set-up is included. The runs are made in turn, as many of each, and each time is the median of up to five. "
        f"LIBLINEAR's is interpolated to an error of {TOL:g}, between its two nearest tolerances.",
        note,
    ]
    if ratios:
        mean = geometric_mean(ratios)
        notes.insert(0, f"Over {len(ratios)} problems: geometric mean {mean:.0f}×, least {min(ratios):.0f}×.")
    return Table(title, ["Problem", "λ", "Ours", "LIBLINEAR", "Between", "Times faster"], rows, notes)


def duel_tables(bench: Benchmark, brackets: dict[str, tuple[float, ...]]) -> list[Table]:
    """`brackets` has the two tolerances for each problem on which LIBLINEAR reached TOL at a lam of 1."""
    at_one = {
        name: bench.result(duel, name, *brackets[name], seconds=1800) if name in brackets else {"failure": "not run"}
        for name in MAIN_SETS
    }
    tuned = {name: bench.result(tuned_duel, name, seconds=1800) for name in MAIN_SETS}
    choices = []
    for name, lam in SPARSE_CASES:
        found = bench.result(choice, name, lam)
        auto, *named = seconds = found.get("seconds", [None] * 3)
        ratio = f"{auto / min(filter(None, named)):.2f}" if auto and any(named) else ""
        choices.append(
            [name, str(lam), *(f"{s:.3g}" if s else found.get("failure", "stalled") for s in seconds), ratio]
        )
    return [
        _duel_table("Seconds beside LIBLINEAR, at λ = 1", at_one, bench.note),
        _duel_table("Seconds beside LIBLINEAR, at the λ that validation chooses", tuned, bench.note),
        Table(
            "Seconds on sparse features, with no orders",
            ["Problem", "λ", "Automatic", "DCD", "ADMM", "Automatic / the better"],
            choices,
        ),
    ]
