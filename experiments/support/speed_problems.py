"""The problems of the speed benchmarks, and how one solve is timed."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.preprocessing import StandardScaler

from prompt_opt import Problem, solve
from prompt_opt.common.matrices import dense
from prompt_opt.common.types import MatrixLike
from prompt_opt.datasets import load_dataset, simulate_order
from prompt_opt.solvers import SOLVERS
from prompt_opt.solvers.driver import SolverChoice
from prompt_opt.solvers.registry import obstacle
from prompt_opt.solvers.timing import timed_solution
from prompt_opt.study import half_splits

SHARED = Path(os.environ.get("PROMPT_OPT_SHARED") or Path(__file__).resolve().parents[3] / "shared")
MAIN_SETS = ("emotions", "scene", "yeast", "enron", "cal500", "bibtex", "corel5k")
CASES = [
    *((name, 1) for name in (*MAIN_SETS, "emotions-unscaled")),
    *((name, 100) for name in ("emotions", "scene", "yeast", "enron")),
]


def training_half(name: str) -> tuple[Any, np.ndarray]:
    """The reference problem's data or, where that file is absent, its like from the public set."""
    public = name.removesuffix("-unscaled")
    if (path := SHARED / "reference" / f"{name}.npz").exists():
        with np.load(path) as arrays:
            return arrays["X_train"], arrays["Y_train"]
    data = load_dataset(public)
    train = half_splits(len(data.Y), 1)[0][0]
    X = StandardScaler().fit_transform(dense(data.X[train])) if name in ("emotions", "cal500") else data.X[train]
    return X, simulate_order(data.X[train], data.Y[train])


def generated(n: int, d: int, q: int, relevant: int) -> tuple[np.ndarray, np.ndarray]:
    """Dense features, and labels of falling frequency from a noisy linear model; each row orders its best."""
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(d, q))
    X = rng.normal(size=(n, d)) / np.sqrt(d)
    scores = X @ weights + rng.normal(size=(n, q)) - np.log1p(np.arange(q)) / 2
    Y = np.zeros((n, q), np.int8)
    np.put_along_axis(Y, np.argsort(scores, axis=1)[:, -relevant:], np.arange(1, relevant + 1), axis=1)
    return X, Y


def warm_up(*solvers: str, **terms: Any) -> None:
    """Load the compiled loops, for dense and for sparse features. `terms` go to `Problem.from_data`."""
    X, Y = generated(40, 10, 4, 2)
    for solver in solvers or ("admm", "dcd", "newton", "lbfgs", "cd"):
        for features in (X, X * (X > 0.4)):
            if not obstacle(SOLVERS[solver], problem := Problem.from_data(features, Y, **terms)):
                solve(problem, solver, tol=0.1)


def timed_solve(
    X: MatrixLike,
    Y: np.ndarray,
    lam: float,
    solver: SolverChoice = "auto",
    terms: Mapping[str, Any] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Seconds for the problem's set-up and its solution, with the certificate."""
    found = timed_solution(lambda: Problem.from_data(X, Y, lam, **terms or {}), solver, **options)
    result = {name: getattr(found, name) for name in ("objective", "lower_bound", "gap", "solver", "n_iter")}
    curve = [[float(f"{check.seconds:.4g}"), float(f"{check.gap:.3g}")] for check in found.history]
    failure = {} if found.converged else {"failure": "stalled"}
    return {"seconds": found.history[-1].seconds if curve else 0, **result, **failure, "curve": curve}
