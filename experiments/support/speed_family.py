"""The tables of speed.py for the other losses and penalties."""

from functools import partial
from itertools import product
from statistics import geometric_mean
from typing import Any

import numpy as np
from sklearn.preprocessing import StandardScaler

from prompt_opt import Problem, solve
from prompt_opt.common.matrices import dense
from prompt_opt.objective import LOSSES, PENALTIES
from prompt_opt.solvers.timing import fastest
from prompt_opt.study import Table
from support.benchmark import Benchmark, Result
from support.protocol import words
from support.speed_peers import race
from support.speed_problems import MAIN_SETS, timed_solve, training_half, warm_up

TOL = 1e-3
SMOOTH = ("squared_hinge", "logistic")
BACKENDS = {"group": ("clarabel", "ecos", "scs"), "nuclear": ("clarabel", "scs")}
CVXPY_CAP = 20
LAMS = np.logspace(-3, 2, 6)


def _terms(loss: str, penalty: str) -> dict[str, Any]:
    """The peers would penalise an intercept like any weight, so under l1 the problem has none."""
    return {"loss": loss, "penalty": penalty, "fit_intercept": penalty != "l1"}


def solving(name: str, loss: str, penalty: str, solver: str) -> Result:
    warm_up(*[solver] * (solver != "auto"), **_terms(loss, penalty))
    return {**timed_solve(*training_half(name), 1, solver, _terms(loss, penalty), tol=TOL), "curve": []}


def racing(name: str, loss: str, penalty: str) -> Result:
    """Ours and the peers in one go, so that the machine's speed is the same for both."""
    ours = solving(name, loss, penalty, "auto")
    X, Y = training_half(name)
    cap = float(np.clip(round(25 * ours["seconds"]), 15, 70))
    # This objective is above the optimum, so any error favours the peers.
    target = solve(Problem.from_data(X, Y, **_terms(loss, penalty)), tol=2e-4).objective / (1 - TOL)
    return {
        **ours,
        "cap": cap,
        "peers": race(lambda: Problem.from_data(X, Y, **_terms(loss, penalty)), loss, penalty, target, cap),
    }


def range_of_lam(name: str, loss: str, penalty: str) -> Result:
    X, Y = training_half(name)
    X = StandardScaler().fit_transform(dense(X))
    warm_up(loss=loss, penalty=penalty)
    runs = [fastest(partial(solve, Problem.from_data(X, Y, lam, loss=loss, penalty=penalty)), 1e-9) for lam in LAMS]
    return {"converged": sum(found.converged for _, found in runs), "slowest": max(seconds for seconds, _ in runs)}


def peers_table(bench: Benchmark) -> Table:
    rows = []
    notes = []
    for loss, penalty in product(SMOOTH, ("l2", "l1")):
        ratios = []
        for name in MAIN_SETS:
            if "failure" in (result := bench.result(racing, name, loss, penalty, seconds=1200)):
                rows.append([words(loss), words(penalty), name, result["failure"], "", "", "", ""])
                continue
            finished = {peer: seconds for peer, seconds in result["peers"].items() if seconds}
            best = min(finished, key=finished.__getitem__, default="none in time")
            seconds = finished.get(best, result["cap"])
            over = "" if finished else "> "
            ratios.append(seconds / result["seconds"])
            times = [
                f"{result['seconds']:.3g}",
                result["solver"].upper(),
                f"{over}{seconds:.3g}",
                best,
                f"{over}{ratios[-1]:.1f}",
            ]
            rows.append([words(loss), words(penalty), name, *times])
        if ratios:
            notes.append(
                f"{words(loss).capitalize()} with {words(penalty)}, on {len(ratios)} of {len(MAIN_SETS)} problems: "
                f"geometric mean {geometric_mean(ratios):.0f}×, least {min(ratios):.1f}×."
            )
    method = (
        "The peers are LIBLINEAR's primal and dual solvers and skglm, on the explicit A with its assembly. Each need "
        f"only come within {TOL:g} of the optimum, at the loosest tolerance that does; ours must certify that gap. "
        "A time cap counts as the peer's time. Under L1 there is no intercept, which the peers would penalise."
    )
    header = ["Loss", "Penalty", "Problem", "Ours", "Solver", "Fastest peer", "Which", "Times faster"]
    return Table("Seconds at λ = 1, beside the fastest peer", header, rows, [*notes, method, bench.note])


def cvxpy_table(bench: Benchmark) -> Table:
    rows = []
    for name, penalty, loss in product(("emotions", "yeast", "enron", "bibtex"), BACKENDS, LOSSES):
        if "failure" in (ours := bench.result(solving, name, loss, penalty, "auto", seconds=900)):
            rows.append([name, words(loss), words(penalty), ours["failure"], "", "", ""])
            continue
        rows.append(
            [name, words(loss), words(penalty), f"{ours['seconds']:.3g}", str(ours["peak_mb"]), "too large", ""]
        )
        if name in ("emotions", "yeast"):
            tried = {
                each: bench.result(solving, name, loss, penalty, each, seconds=CVXPY_CAP + 5)
                for each in BACKENDS[penalty]
            }
            finished = {each: result["seconds"] for each, result in tried.items() if "failure" not in result}
            best = min(finished, key=finished.__getitem__, default="")
            seconds = finished.get(best, CVXPY_CAP)
            over = "" if best else "> "
            rows[-1][-2:] = [f"{over}{seconds:.3g} {best}".strip(), f"{over}{seconds / ours['seconds']:.0f}"]
    header = ["Problem", "Loss", "Penalty", "Ours", "Peak MB", "cvxpy's best", "Times faster"]
    note = f"Clarabel, SCS and, where its cones allow, ECOS must each certify a gap of {TOL:g} within {CVXPY_CAP} s."
    return Table("Seconds at λ = 1, beside cvxpy", header, rows, [note])


def range_table(bench: Benchmark) -> Table:
    def cell(result: Result) -> str:
        return result.get("failure") or f"{result['converged']} of {len(LAMS)}; slowest {result['slowest']:.2g} s"

    names = ("emotions", "scene", "yeast")
    rows = [
        [*map(words, pair), *(cell(bench.result(range_of_lam, name, *pair)) for name in names)]
        for pair in product(LOSSES, PENALTIES)
    ]
    return Table(
        "Solves that converge, for λ from 0.001 to 100 on standardised features", ["Loss", "Penalty", *names], rows
    )


def family_tables(bench: Benchmark) -> list[Table]:
    return [peers_table(bench), cvxpy_table(bench), range_table(bench)]
