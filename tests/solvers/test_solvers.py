import csv
import importlib.util
import signal
import subprocess
import sys
import time
import warnings
from functools import cache

import joblib
import literal
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import StandardScaler

from prompt_opt import Problem, solve, solve_path
from prompt_opt.baselines import BinaryRelevance
from prompt_opt.common import workers
from prompt_opt.common.workers import worker_count
from prompt_opt.datasets import load_dataset
from prompt_opt.metrics import pro_loss
from prompt_opt.objective import LinearPredictor
from prompt_opt.solvers import auto, best, stopping
from prompt_opt.solvers.paths import DEFAULT_LAMS
from prompt_opt.study import half_splits

ECOS = pytest.param(
    "ecos", marks=pytest.mark.skipif(not importlib.util.find_spec("ecos"), reason="ecos is an extra here")
)
SOLVERS = ["auto", "dcd", "admm", "ipm", "osqp", ECOS, "clarabel"]


def assert_certified(problem, found, tol=1e-3, rel=1e-8):
    """Recompute the certificate from the explicit matrix."""
    A, C = problem.constraint_matrix(), problem.costs
    assert (found.alpha >= 0).all()
    assert (found.alpha <= found.lam * C * (1 + 1e-12)).all()
    P, D = literal.primal(A, C, found.lam, found.w), found.alpha.sum() - np.sum((A.T @ found.alpha) ** 2) / 2
    assert (found.objective, found.lower_bound) == pytest.approx((P, D), rel=rel, abs=1e-10)
    assert found.gap == pytest.approx((P - D) / P if P else 0, abs=rel)
    assert found.converged == (found.gap <= tol)


def reference(shared, name):
    arrays = np.load(shared / "reference" / f"{name}.npz")
    return [arrays[key] for key in ("X_train", "Y_train", "X_test", "Y_test")]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_every_solver_is_certified(data, solver, form):
    problem = Problem.from_data(form(data[0]), data[1], 0.5, (1, 2, 1, 3), sample_weight=np.arange(60) % 3)
    found = solve(problem, solver, tol=1e-5)
    assert found.converged
    assert_certified(problem, found, 1e-5)


@settings(max_examples=60)
@given(literal.cases(), literal.term_weights)
def test_degenerate_problems(case, weights):
    X, Y, mask, _ = case
    for intercept in (True, False):
        problem = Problem.from_data(X, Y, 2, weights, intercept, mask=mask)
        for solver in ("auto", "dcd", "admm", "ipm"):
            assert_certified(problem, solve(problem, solver))


@pytest.mark.parametrize("solver", [s for s in SOLVERS if s != "dcd"])
@pytest.mark.parametrize("with_common", [False, True])
def test_blocks(data, solver, with_common):
    X, Y = data
    problem = Problem.from_blocks([np.tanh(X[:, :k]) for k in range(4)], Y, common=X if with_common else None)
    assert_certified(problem, solve(problem, solver))


@pytest.mark.parametrize("solver", ["dcd", "admm", "osqp"])
def test_own_rows(data, solver):
    rng = np.random.default_rng(0)
    higher = rng.integers(4, size=300)
    rows = (
        rng.integers(60, size=300),
        higher,
        (higher + rng.integers(1, 4, size=300)) % 4,
        rng.integers(3, size=300) / 4,
    )
    problem = Problem.from_rows(data[0], *rows, n_labels=3)
    assert_certified(problem, solve(problem, solver))


@pytest.mark.parametrize("solver", SOLVERS)
def test_stopping_short_warns_with_the_gap(data, solver):
    problem = Problem.from_data(*data, lam=50)
    with pytest.warns(ConvergenceWarning, match="duality gap of .* above tol"):
        found = solve(problem, solver, tol=1e-8, max_iter=2)
    assert not found.converged
    assert found.objective <= problem.objective(0 * found.w) + 1e-9
    assert_certified(problem, found, 1e-8)


@pytest.mark.parametrize("solver", ["auto", "dcd", "admm", "osqp"])
def test_a_path_keeps_the_order_asked_for(data, solver):
    problem, lams = Problem.from_data(*data), [1, 0.01, 3, 0.1, 1]
    path = solve_path(problem, lams, solver)
    assert [found.lam for found in path] == lams
    for found in path:
        assert_certified(problem, found)


def test_warm_starts_save_iterations():
    first, second = solve_path(Problem.from_data(*literal.toy(300, 20, 6)), [1, 1.01], "admm")
    assert second.n_iter < first.n_iter / 2
    assert second.converged
    assert first.lower_bound <= second.objective <= 1.011 * first.objective


@pytest.mark.parametrize("solver", ["dcd", "admm"])
def test_threads_and_the_route_for_huge_problems_keep_the_certificate(data, solver, monkeypatch):
    monkeypatch.setattr(workers, "SMALLEST_SHARED_PIECE", 1)
    monkeypatch.setattr(best, "MAX_ROWS_COPIED", 10)
    problem = Problem.from_data(*data)
    for found in solve_path(problem, [0.1, 1], solver, n_jobs=2):
        assert_certified(problem, found)
        assert found.objective == pytest.approx(literal.optimum(*data, found.lam), rel=1e-3)
    assert worker_count(10_000) == worker_count(-1) == joblib.cpu_count()


@pytest.mark.parametrize(
    ("name", "lam", "faster"), [("enron", 1, "dcd"), ("enron", 100, "dcd"), ("scene", 100, "admm")]
)
def test_auto_starts_with_the_solver_that_measures_faster(shared, name, lam, faster):
    problem = Problem.from_data(*reference(shared, name)[:2], lam)
    assert auto.first_choice(problem) == faster


def test_auto_changes_over_when_it_stalls(monkeypatch):
    X, Y = literal.toy(200, 10, 4)
    monkeypatch.setattr(auto, "L2_RULES", [auto.Rule("Always", lambda _: True, ("dcd", "admm"))])
    monkeypatch.setattr(auto, "is_tiny", lambda _: False)
    monkeypatch.setitem(stopping.PATIENCE, "dcd", 10)
    problem = Problem.from_data(X + 100, Y, lam=100)
    found = solve(problem)
    assert (found.history[0].solver, found.solver) == ("dcd", "admm")
    assert found.converged
    assert found.objective == pytest.approx(literal.optimum(X + 100, Y, 100), rel=1e-3)
    assert_certified(problem, found)


@pytest.mark.parametrize("solver", ["osqp", "ecos", "clarabel"])
def test_a_large_problem_is_refused_before_assembly(solver, monkeypatch):
    problem = Problem.from_data(*literal.toy(400, 200, 40))
    monkeypatch.setattr(Problem, "constraint_matrix", None)
    with pytest.raises(ValueError, match=f"{problem.n_constraints:,} rows.*solver='auto'"):
        solve(problem, solver)


@pytest.mark.parametrize("option", [{"solver": "sgd"}, {"tol": 0}, {"tol": 1}, {"max_iter": 0}, {"n_jobs": 0}])
def test_bad_options(data, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        solve(Problem.from_data(*data), **option)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("solver", ["dcd", "admm", "osqp", "clarabel"])
@pytest.mark.slow
def test_ctrl_c_stops_a_solve(solver):
    code = f"""
import signal, numpy as np
from prompt_opt import Problem, solve
signal.signal(signal.SIGINT, signal.default_int_handler)
X, Y = np.random.rand(1500, 40), np.random.randint(3, size=(1500, 10))
solve(Problem.from_data(X[:9], Y[:9]), {solver!r})
try:
    print("ready", flush=True)
    while True:
        solve(Problem.from_data(X, Y, 1e3), {solver!r}, tol=1e-15, max_iter=10**8)
except KeyboardInterrupt:
    print("interrupted", flush=True)
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "ready\n"
            time.sleep(2)
            child.send_signal(signal.SIGINT)
            assert "interrupted" in child.communicate(timeout=120)[0]
            assert child.returncode == 0
        finally:
            child.kill()


@pytest.mark.parametrize("row", range(12))
def test_reference_optima(shared, row):
    known = list(csv.DictReader((shared / "reference" / "optima.csv").read_text().splitlines()))[row]
    X, Y, X_test, Y_test = reference(shared, known["problem"])
    problem = Problem.from_data(X, Y, float(known["lam"]))
    found, lower, upper = solve(problem), float(known["lower_bound"]), float(known["upper_bound"])
    assert problem.n_constraints == int(known["n_constraints"])
    assert found.converged
    assert found.lower_bound <= upper + 1e-5
    assert lower - 1e-5 <= found.objective <= upper / (1 - 1e-3)
    assert found.lower_bound >= lower * (1 - 1e-3)
    # The objective again, from the weights that were returned.
    rows, outputs = problem.rows(), literal.with_ones(X) @ found.w.reshape(Y.shape[1] + 1, -1).T
    slack = 1 - outputs[rows.instance, rows.higher] + outputs[rows.instance, rows.lower]
    assert found.objective == pytest.approx(found.w @ found.w / 2 + found.lam * rows.cost @ slack.clip(0), rel=1e-9)
    scores = LinearPredictor.from_weights(problem, found.w).decision_function(X_test)
    assert pro_loss(Y_test, scores) == pytest.approx(float(known["test_pro_loss"]), abs=0.02)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.slow
def test_all_solvers_agree_on_emotions(shared, solver):
    assert solve(Problem.from_data(*reference(shared, "emotions")[:2]), solver).objective == pytest.approx(
        225.17095, rel=1e-3
    )


@pytest.mark.parametrize("factor, shift", [(1, 0), (1e-3, 0), (1e3, 0), (1, 100)])
def test_badly_scaled_features(shared, factor, shift):
    X, Y, *_ = reference(shared, "emotions")
    for lam in (1e-4, 1, 1e3):
        problem = Problem.from_data(X * factor + shift, Y, lam)
        assert (found := solve(problem)).converged
        assert_certified(problem, found, rel=1e-6)


@cache
def generated(kind):
    """A small problem of each kind that the reference sets stand for, with its optimum."""
    rng = np.random.default_rng(1)
    X, Y = literal.toy(*{"wide": (20, 40, 3), "many labels": (15, 4, 14)}.get(kind, (50, 6, 4)), seed=2)
    X = {"sparse": X * (rng.random(X.shape) < 0.15), "correlated": X + 2 * X[:, :1]}.get(kind, X)
    lam, mask = {"large lam": 20, "small lam": 1e-3}.get(kind, 1), rng.random(Y.shape) < 0.3 * (kind == "masked")
    return Problem.from_data(X, Y, lam, mask=mask), literal.optimum(X, Y, lam, mask)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("kind", ["wide", "many labels", "sparse", "correlated", "large lam", "small lam", "masked"])
def test_generated_optima(kind, solver):
    problem, optimum = generated(kind)
    found = solve(problem, solver, tol=1e-4)
    assert optimum * (1 - 1.01e-4) <= found.lower_bound <= optimum * (1 + 1e-7)
    assert optimum * (1 - 1e-7) <= found.objective <= optimum * (1 + 1.01e-4)


@pytest.mark.parametrize("solver", ["osqp", ECOS, "clarabel"])
def test_a_backend_finishes_a_wide_path_in_silence(data, solver, capfd):
    path = solve_path(Problem.from_data(*data), np.logspace(-4, 2, 13), solver)
    assert path[-1].objective == pytest.approx(literal.optimum(*data, 100), rel=1e-3)
    solve(Problem.from_data(np.eye(2), np.eye(2), 1e-4), solver)
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize("shape", [(200, 10, 4), (400, 300, 30)])
def test_a_timestamp_column_is_solved_or_named(shape):
    X, Y = literal.toy(*shape)
    table = pd.DataFrame(X).add_prefix("x").assign(opened=1.7e9 + 3e7 * np.random.default_rng(0).random(len(X)))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = solve(Problem.from_data(table, Y))
    assert found.n_iter < 2000
    assert found.objective < 1.02 * solve(Problem.from_data(X, Y)).objective
    assert found.converged or ("column 'opened'" in str(caught[0].message) and "'auto'" not in str(caught[0].message))


def test_admm_keeps_its_precision_where_a_label_is_best_left_at_zero(shared):
    """One SVM a label on these rows of yeast: with no ceiling on its penalty, admm stays at a gap of 1."""
    data = load_dataset("yeast")
    rows = half_splits(len(data.Y), 1)[0][0][:805]
    X, Y = StandardScaler().fit_transform(data.X[rows]), data.Y[rows]
    scores = list(BinaryRelevance(solver="admm", max_iter=2000).score_path(X, Y, X, DEFAULT_LAMS))
    assert ((scores[-1] > 0) == (Y > 0)).mean() > 0.8
