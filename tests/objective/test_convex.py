import cvxpy as cp
import literal
import numpy as np
import pytest

from prompt_opt import PROMPT, Problem, solve
from prompt_opt.metrics import pro_loss
from prompt_opt.objective.convex import group_sparse_penalty, low_rank_penalty


def test_unchanged_it_is_prompt(data):
    model, fitted = Problem.from_data(*data, lam=0.5).to_cvxpy(), PROMPT(0.5, tol=1e-9).fit(*data)
    assert model.solve().value == pytest.approx(fitted.objective_, rel=1e-6)
    assert model.predictor().decision_function(data[0]) == pytest.approx(fitted.decision_function(data[0]), abs=2e-3)
    assert model.outputs.value == pytest.approx(literal.with_ones(data[0]) @ model.W.value.T, abs=1e-6)


def test_blocks(data):
    problem = Problem.from_blocks([data[0][:, :k] for k in range(4)], data[1])
    assert problem.to_cvxpy().solve().value == pytest.approx(solve(problem, tol=1e-7).objective, rel=1e-5)


def test_constraints_hold_or_are_reported(data):
    model = Problem.from_data(*data).to_cvxpy()
    model.solve(constraints=[model.W[:-1, 0] == model.W[-1, 0]])
    assert np.abs(model.predictor().coef[:, 0]).max() < 1e-7
    with pytest.raises(ValueError, match="infeasible"):
        model.solve(constraints=[model.w >= 1, cp.sum(model.w) <= 0])
    with pytest.raises(ValueError, match="Solve"):
        model.predictor()


def test_the_group_penalty_drops_the_noise_features():
    X, Y = literal.toy(150, d=3)
    X = np.hstack([X, np.random.default_rng(1).normal(size=(150, 5))])
    model = Problem.from_data(X, Y, lam=0.035).to_cvxpy()
    model.solve(group_sparse_penalty(model))
    assert np.flatnonzero(np.abs(model.predictor().coef).max(axis=0) > 1e-5).tolist() == [0, 1, 2]


def test_the_nuclear_norm_finds_the_true_rank():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 6))
    Y = np.maximum(X[:, :2] @ rng.normal(size=(2, 6)), 0)
    model = Problem.from_data(X, Y, lam=0.03).to_cvxpy()
    model.solve(low_rank_penalty(model))
    assert np.linalg.matrix_rank(model.predictor().coef, tol=1e-4) == 2
    assert pro_loss(Y, model.predictor().decision_function(X)) < 0.5


def test_a_failed_solve_leaves_no_weights(data):
    model = Problem.from_data(*data).to_cvxpy()
    model.solve()
    with pytest.raises(cp.SolverError):
        model.solve(low_rank_penalty(model), solver="OSQP")
    with pytest.raises(ValueError, match="Solve"):
        model.predictor()
