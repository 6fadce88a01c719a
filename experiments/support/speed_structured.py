"""Bounds and the label graph beside cvxpy."""

from itertools import product

import numpy as np

from prompt_opt.objective import Bounds, LabelGraph, Penalty
from prompt_opt.study import Table
from support.benchmark import Benchmark, Result
from support.speed_family import TOL
from support.speed_problems import timed_solve, training_half, warm_up

BACKENDS = {"clarabel": "Clarabel", "ecos": "ECOS", "osqp": "OSQP", "scs": "SCS"}
CAP = 30


def _penalty(kind: str, Y: np.ndarray) -> Penalty:
    """Non-negative weights, or edges that are the labels' positive correlations."""
    if kind == "Bounds":
        return Bounds(0)
    with np.errstate(invalid="ignore"):  # a label that is never relevant has no edges
        return LabelGraph(np.nan_to_num(np.corrcoef((Y > 0).T)).clip(0))


def solving(name: str, kind: str, solver: str) -> Result:
    X, Y = training_half(name)
    warm_up(*[solver] * (solver != "auto"), penalty=_penalty(kind, np.eye(4)))
    return {**timed_solve(X, Y, 1, solver, {"penalty": _penalty(kind, Y)}, tol=TOL), "curve": []}


def structured_tables(bench: Benchmark) -> list[Table]:
    rows = []
    for name, kind in product(("emotions", "yeast", "cal500"), ("Bounds", "LabelGraph")):
        if "failure" in (ours := bench.result(solving, name, kind, "auto")):
            rows.append([name, kind, ours["failure"], "", ""])
            continue
        tried = {title: bench.result(solving, name, kind, each, seconds=CAP + 10) for each, title in BACKENDS.items()}
        finished = {title: found["seconds"] for title, found in tried.items() if "failure" not in found}
        failures = {found.get("failure") for found in tried.values()}
        if finished:
            best = min(finished, key=finished.__getitem__)
            peer = [f"{finished[best]:.3g} {best}", f"{finished[best] / ours['seconds']:.0f}"]
        elif "time cap" in failures:
            peer = [f"> {CAP}", f"> {CAP / ours['seconds']:.0f}"]
        else:
            peer = [", ".join(sorted(map(str, failures))), ""]
        rows.append([name, kind, f"{ours['seconds']:.3g}", *peer])
    notes = [
        f"The loss is the hinge. Bounds keeps the weights non-negative, and the graph's edges are the labels' positive "
        f"correlations. Clarabel, ECOS, OSQP and SCS must each certify a gap of {TOL:g} within {CAP} s.",
        bench.note,
    ]
    header = ["Problem", "Penalty", "Ours", "cvxpy's best", "Times faster"]
    return [Table("Seconds at λ = 1 under bounds and a label graph", header, rows, notes)]
