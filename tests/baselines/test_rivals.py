from itertools import permutations

import cvxpy as cp
import literal
import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import softmax
from scipy.stats import entropy
from sklearn.svm import LinearSVC

from prompt_opt import Problem
from prompt_opt.baselines import Rival
from prompt_opt.baselines.grade_regression import GradeRegression
from prompt_opt.baselines.smooth_rivals import SmoothFit, divergence_loss, lsep_loss
from prompt_opt.baselines.svm_rivals import KernelSVMs, soft_votes
from prompt_opt.ensemble.context import KernelFeatures

GRADES = np.array([[2.0, 0, 1, 2], [0, 0, 0, 0], [0, 3, 0, 0], [1, 1, 1, 1]])
OUTPUTS = np.random.default_rng(0).normal(size=(4, 4))


def lsep(g, f):
    return np.log(1 + sum(np.exp(f[v] - f[u]) for u, v in permutations(range(len(g)), 2) if g[u] > g[v]))


def divergence(g, f):
    return entropy(g, softmax(f)) if g.any() else 0.0


@pytest.mark.parametrize("loss, formula", [(lsep_loss, lsep), (divergence_loss, divergence)])
def test_each_loss_is_its_formula(loss, formula):
    for g, f, value, gradient in zip(GRADES, OUTPUTS, *loss(GRADES)(OUTPUTS), strict=True):
        assert value == pytest.approx(formula(g, f))
        assert gradient == pytest.approx(approx_fprime(f, lambda f, g=g: formula(g, f)), abs=1e-6)


def test_the_smooth_fit_reaches_cvxpys_optimum(data):
    (X, Y), weights = data, np.arange(60.0) % 3
    shares, W = Y / np.maximum(Y.sum(axis=1, keepdims=True), 1), cp.Variable((6, 4))
    outputs = literal.with_ones(X) @ W
    losses = cp.multiply(shares.sum(axis=1), cp.log_sum_exp(outputs, axis=1)) - cp.sum(cp.multiply(shares, outputs), 1)
    cp.Problem(cp.Minimize(cp.sum_squares(W) / 2 + 2 * weights @ losses)).solve("SCS", eps=1e-7)
    found = SmoothFit(KernelFeatures(Problem.from_data(X, Y), 6), divergence_loss, Y, weights).solve(2, 1e-8)
    assert found == pytest.approx(W.value, abs=2e-3)


def test_the_svms_are_liblinears(data):
    X, Y = data
    y, ones = np.sign(Y[:, 0] - Y[:, 1]), literal.with_ones(X)
    svms = KernelSVMs((ones @ ones.T).astype(np.float32), y[None].astype(np.int8), np.ones(60))
    svms.solve(0.05, 1e-3)
    expected = LinearSVC(C=0.5, loss="hinge", tol=1e-8, max_iter=10**6).fit(X[y != 0], y[y != 0])
    assert svms.solve(0.5, 1e-7)[:, 0] == pytest.approx(expected.decision_function(X), abs=0.01)


def test_votes_count_against_the_calibration_label():
    # The pairs are (0, 1), (0, calibration) and (1, calibration).
    assert soft_votes(np.array([[50.0, 50, -50]]), 2).tolist() == [[2, -2]]


def check_learns(method):
    X, Y = literal.toy(160, 3, 3)
    model = Rival(method, cv=2).fit(X[:80], Y[:80])
    assert -model.score(X[80:], Y[80:]) < 0.8
    assert model.predict_proba(X).shape == Y.shape


@pytest.mark.parametrize("method", ["svm", "pairwise", "lsep", "maximum_entropy", "extra_trees"])
def test_each_rival_learns(method):
    check_learns(method)


@pytest.mark.parametrize("method", ["boosted_trees", "lambdamart"])
def test_the_boosting_rivals_learn(method):
    pytest.importorskip("lightgbm", reason="needs the lightgbm extra")
    check_learns(method)


def test_unknown_labels_are_refused(data):
    with pytest.raises(ValueError, match="unknown labels"):
        Rival("lsep").fit(*data, mask=np.eye(60, 4))


def test_a_users_estimator_gets_the_kernels_that_ours_get():
    from sklearn.linear_model import Ridge

    X = np.random.default_rng(0).normal(size=(200, 2))
    Y = np.maximum(np.abs(X) - 0.6, 0)  # no linear model can learn this
    mine = Rival(GradeRegression(Ridge()), {"estimator__alpha": [0.1, 10]}, cv=2).fit(X[:120], Y[:120])
    ours = Rival("ridge", cv=2).fit(X[:120], Y[:120])
    assert mine.score(X[120:], Y[120:]) == pytest.approx(ours.score(X[120:], Y[120:]), abs=0.15)
    assert mine.cv_loss_ < 0.4
