"""Offsets, margins, structured penalties and users' solvers, each against a literal cvxpy model."""

import itertools

import cvxpy as cp
import literal
import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from prompt_opt import certify
from prompt_opt.models.prompt import PROMPT
from prompt_opt.models.prompt_cv import PROMPTCV
from prompt_opt.objective import Loss, Penalty
from prompt_opt.objective.checkers import check_loss, check_penalty
from prompt_opt.objective.problem import Problem
from prompt_opt.objective.structured import Bounds, LabelGraph
from prompt_opt.persistence.model_files import load_model, save_model
from prompt_opt.plotting import plot_convergence
from prompt_opt.solvers import SOLVERS
from prompt_opt.solvers.driver import solve
from prompt_opt.solvers.registry import obstacle
from prompt_opt.solvers.timing import time_solvers

X, Y = literal.toy(30)
OFFSET = np.random.default_rng(1).normal(size=Y.shape)
EDGES = np.array([[0, 5, 0, 0], [5, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 0.0]])
LOSS = {
    "hinge": lambda z: cp.pos(1 - z),
    "squared_hinge": lambda z: cp.pos(1 - z) ** 2,
    "logistic": lambda z: cp.logistic(-z),
}


def optimum(
    loss="hinge", offset=0 * OFFSET, extra=lambda W: 0, constraints=lambda coef: [], ridge=1, asks=lambda a, b: 1
):
    rows = [row for i in range(len(Y)) for row in [(i, *pair[1:]) for pair in literal.pairs(Y[i], [0] * 4)]]
    i, a, b, cost = map(np.array, zip(*rows, strict=True))
    W, intercepts = cp.Variable((5, 5)), cp.Variable((1, 5))
    outputs = X @ W.T + np.ones((len(X), 1)) @ intercepts + np.pad(offset, ((0, 0), (0, 1)))
    padded = np.pad(Y, ((0, 0), (0, 1)))
    z = outputs[i, a] - outputs[i, b] + 1 - asks(padded[i, a], padded[i, b])
    objective = ridge * cp.sum_squares(W) / 2 + cp.sum_squares(intercepts) / 2 + extra(W) + cost @ LOSS[loss](z)
    return cp.Problem(cp.Minimize(objective), constraints(W[:-1] - np.ones((4, 1)) @ W[-1:])).solve("CLARABEL")


def assert_brackets(problem, best, solvers=SOLVERS):
    for name in (name for name in solvers if not obstacle(SOLVERS.get(name), problem) or name == "auto"):
        found = solve(problem, name)
        assert found.converged, name
        assert found.lower_bound - 1e-5 <= best <= found.objective + 1e-5, name
        assert certify(problem, found.w, found.alpha)[2] == pytest.approx(found.gap, abs=1e-5), name


@pytest.mark.parametrize("loss", LOSS)
def test_every_solver_takes_an_offset(loss):
    assert_brackets(Problem.from_data(X, Y, loss=loss, offset=OFFSET), optimum(loss, OFFSET))


def test_an_offset_under_l1_and_in_cvxpy():
    best = optimum("logistic", OFFSET, lambda W: cp.sum(cp.abs(W)), ridge=0)
    problem = Problem.from_data(X, Y, loss="logistic", penalty="l1", offset=OFFSET)
    assert_brackets(problem, best, ["cd", "lbfgs"])
    assert problem.to_cvxpy().solve().value == pytest.approx(best, rel=1e-5)


def test_rows_have_their_own_margins():
    rows, padded = Problem.from_data(X, Y).rows(), np.pad(Y, ((0, 0), (0, 1)))
    i, a, b, cost = (each[::-1] for each in rows)
    problem = Problem.from_rows(X, i, a, b, cost, n_labels=4, margins=0.5 + padded[i, a] - padded[i, b], offset=OFFSET)
    assert_brackets(problem, optimum(offset=OFFSET, asks=lambda higher, lower: 0.5 + higher - lower))


@pytest.mark.parametrize("model", [PROMPT(), PROMPT(kernel="rbf"), PROMPTCV([0.01, 1], cv=2, offset_scales=(0, 1, 2))])
def test_estimators_add_the_offset_and_never_forget_it(model, tmp_path):
    noise, oracle = np.random.default_rng(0).normal(size=X.shape), Y - 0.5
    model = load_model(save_model(model.fit(noise, Y, offset=4 * oracle), tmp_path / "m"))
    assert model.score(X, Y, offset=4 * oracle) > -0.1
    assert (model.predict(X, offset=9 * oracle) == (Y > 0)).all()
    with pytest.raises(ValueError, match="fitted with an offset"):
        model.predict(X)


def test_an_offset_that_means_nothing_gets_no_strength():
    assert PROMPTCV([1], cv=3, offset_scales=(0, 1)).fit(X, Y, offset=3 * OFFSET).best_params_["offset_scale"] == 0


@pytest.mark.parametrize(
    "lower, upper", [(0, np.inf), (0.05, 0.3), (np.array([0, -np.inf, -1, 0, 0]), 0.2 + np.eye(4, 5))]
)
def test_bounds_hold_exactly_at_the_true_optimum(lower, upper, tmp_path):
    low, high = (np.broadcast_to(np.clip(each, -99, 99), (4, 5)) for each in (lower, upper))
    penalty = Bounds(lower, upper)
    assert_brackets(
        Problem.from_data(X, Y, penalty=penalty),
        optimum(constraints=lambda coef: [coef >= low, coef <= high]),
        ["admm", "dcd", "lbfgs", "stream", "clarabel"],
    )
    model = load_model(save_model(PROMPT(penalty=penalty).fit(X, Y), tmp_path / "m"))
    assert ((low <= model.coef_) & (model.coef_ <= high)).all()
    assert (model.penalty.upper == upper).all()


def graph_term(W):
    return sum(EDGES[j, k] * cp.sum_squares(W[j] - W[k]) for j in range(4) for k in range(j)) / 2


def test_a_label_graph(tmp_path):
    check_penalty(LabelGraph(EDGES), (5, 3))
    assert_brackets(Problem.from_data(X, Y, penalty=LabelGraph(sparse.csr_matrix(EDGES))), optimum(extra=graph_term))
    model = load_model(save_model(PROMPT(penalty=LabelGraph(EDGES)).fit(X, Y), tmp_path / "m"))
    assert clone(model).fit(X, Y).objective_ == model.objective_
    for penalty in (LabelGraph(EDGES[:3, :3]), Bounds(np.zeros(3))):
        with pytest.raises(ValueError, match="3 labels|broadcast"):
            Problem.from_data(X, Y, penalty=penalty)


class Laplacian(Penalty):
    L = np.pad(np.diag(EDGES.sum(axis=1)) - EDGES, (0, 1))

    def value(self, W):
        return max(np.vdot(W, self.L @ W) / 2, 0)

    def prox(self, W, step):
        return np.linalg.solve(np.eye(5) + step * self.L, W)


def test_a_penalty_needs_no_conjugate_beside_l2():
    check_penalty(Laplacian(), (5, 3))
    problem = Problem.from_data(X, Y, penalty=Laplacian(), penalty_ratio=0.5)
    assert_brackets(problem, optimum(extra=lambda W: graph_term(W) / 2, ridge=0.5), ["auto"])
    with pytest.raises(ValueError, match="penalty_ratio below 1"):
        solve(Problem.from_data(X, Y, penalty=Laplacian()))
    with pytest.raises(ValueError, match="value and prox do not agree"):
        check_penalty(type("Wrong", (Laplacian,), {"prox": lambda self, W, step: W / (1 + step)})(), (5, 3))


def test_a_penalty_that_gives_no_bound_stops_early_and_says_why():
    pure = type("Pure", (Laplacian,), {"conjugate": lambda self, V: np.inf if V.any() else 0.0})()
    with pytest.warns(ConvergenceWarning, match="LabelGraph"):
        assert solve(Problem.from_data(X, Y, 0.1, loss="logistic", penalty=pure)).n_iter < 5000


def test_the_exponential_loss_passes_its_check():
    from scipy.special import xlogy

    class Exponential(Loss):
        smooth = True
        value = staticmethod(lambda z: np.exp(-z))
        derivative = staticmethod(lambda z: -np.exp(-z))
        conjugate = staticmethod(lambda u: xlogy(-u, -u) + u)

    for seed in range(3):
        check_loss(Exponential(), seed)


def test_the_adjoint_counts_rows_of_no_cost():
    problem = Problem.from_rows(X, [3, 0, 3], [0, 1, 4], [2, 4, 1], [0, 1, 0], n_labels=4)
    assert problem.adjoint([1, 2, 3]) == pytest.approx(problem.constraint_matrix().T @ [1, 2, 3])


def subgradient(problem, start, rng):
    w, caps = start, problem.lam * problem.costs
    for t in itertools.count(1):
        sampled = 2 * caps * (rng.random(len(caps)) < 0.5)
        w = w - (w - problem.adjoint(sampled * (problem.margins(w) < 1))) * 2 / (t + 1)
        yield w


def test_weights_alone_get_a_true_gap():
    found = solve(Problem.from_data(X, Y), subgradient, tol=0.05)
    assert found.converged
    assert found.lower_bound <= optimum() <= found.objective
    assert certify(Problem.from_data(X, Y), found.w, found.alpha)[1] == pytest.approx(found.lower_bound)


def test_a_callback_sees_every_iteration_and_can_stop_the_solve():
    problem, seen = Problem.from_data(X, Y), []
    found = solve(problem, "dcd", 1e-9, callback=lambda now: seen.append((now.n_iter, now.w)) or now.n_iter == 7)
    assert [n for n, _ in seen] == list(range(1, 8))
    assert found.n_iter == 7
    assert not found.converged
    assert found.objective <= problem.objective(seen[-1][1]) + 1e-9
    with pytest.warns(ConvergenceWarning, match="time_limit"):
        assert solve(problem, "dcd", time_limit=1e-9).n_iter == 1


def test_a_raw_trace_has_every_iterate_and_seeds_give_bands(monkeypatch):
    from matplotlib.figure import Figure

    problem = Problem.from_data(X, Y)
    monkeypatch.setattr(subgradient, "passes", 0.5, raising=False)
    found = time_solvers(problem, {"SGD": subgradient, "ours": "dcd"}, raw=True, seeds=[0, 1], max_iter=20)
    points = itertools.islice(subgradient(problem, np.zeros(30), np.random.default_rng(1)), 20)
    trace = found["SGD"][1].trace
    assert [check.objective for check in trace] == pytest.approx(list(map(problem.objective, points)))
    assert trace[-1].passes == 10
    assert (np.diff([check.objective for check in trace]) > 0).any()
    ax = plot_convergence(found, Figure().subplots(), against="passes", show="excess", optimum=0)
    assert len(ax.collections) == 2
    assert ax.lines[0].get_ydata()[0] > ax.lines[0].get_ydata()[-1] > optimum()


@pytest.mark.parametrize("loss, penalty", [("hinge", "l1"), ("squared_hinge", "group"), ("logistic", "l2")])
def test_a_tiny_badly_scaled_problem_is_finished(loss, penalty):
    assert solve(
        Problem.from_data((X[:22, :3] + 3) * [1e4, 1, 1e-3], Y[:22], 100, loss=loss, penalty=penalty)
    ).converged
