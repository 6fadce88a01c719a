from itertools import product

import cvxpy as cp
import literal
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from lift import LIFTFeatures
from prompt_opt import PROMPT, PROMPTCV, Problem, certify, solve, solve_path
from prompt_opt.solvers import SOLVERS, admm, default_lams
from prompt_opt.solvers.registry import obstacle

X, Y = literal.toy(25, 5, 3)
MASK, WEIGHTS = np.random.default_rng(0).random(Y.shape) < 0.2, (np.arange(25) + 1) % 3 / 2
FAMILY = [
    (*pair, ratio) for pair in product(literal.LOSSES, literal.NORMS) for ratio in (1, 0.6)[: 1 + (pair[1] != "l2")]
]


def posed(loss, penalty, ratio, form=np.asarray, lam=0.7):
    return Problem.from_data(
        form(X), Y, lam, sample_weight=WEIGHTS, mask=MASK, loss=loss, penalty=penalty, penalty_ratio=ratio
    )


def assert_certified(problem, found, terms):
    """Recompute both sides from the explicit matrix, by formulas of the test's own."""
    A, C, width = problem.constraint_matrix().toarray(), problem.costs, problem.n_labels + 1
    P = literal.family_objective(A, C, found.lam, cp.Constant(found.w), width, *terms).value
    D = literal.family_bound(A, C, found.lam, found.alpha, width, *terms)
    assert found.converged
    assert (found.objective, found.lower_bound) == pytest.approx((P, D), rel=1e-7, abs=1e-9)


@pytest.mark.parametrize("terms", FAMILY, ids=str)
def test_every_solver_brackets_the_outside_optimum(terms):
    A, C = literal.matrix_and_costs([literal.with_ones(X)] * 4, Y, MASK, sample_weight=WEIGHTS)
    outside = cp.Problem(cp.Minimize(literal.family_objective(A, C, 0.7, cp.Variable(24), 4, *terms)))
    optimum = outside.solve("SCS", eps=1e-8)
    problem = posed(*terms)
    assert problem.to_cvxpy().solve().value == pytest.approx(optimum, rel=1e-6)
    solves = [(posed(*terms, sparse.csr_matrix), "auto"), (problem, "auto")]
    solves += [
        (problem, name)
        for name in SOLVERS
        if not obstacle(SOLVERS[name], problem) and (name != "ecos" or "ECOS" in cp.installed_solvers())
    ]
    for each, solver in solves:
        found = solve(each, solver)
        assert_certified(each, found, terms)
        assert found.lower_bound <= optimum * (1 + 1e-6), solver
        assert optimum * (1 - 1e-6) <= found.objective, solver
    assert certify(problem, found.w, found.alpha)[1] == pytest.approx(found.lower_bound)
    assert certify(problem, found.w, 5 * found.alpha - 0.1)[1] <= optimum


@settings(max_examples=60)
@given(literal.cases(), st.sampled_from(FAMILY), st.sampled_from([np.asarray, sparse.csr_matrix]))
def test_degenerate_problems(case, terms, form):
    features, grades, mask, _ = case
    problem = Problem.from_data(
        form(features), grades, 2, mask=mask, loss=terms[0], penalty=terms[1], penalty_ratio=terms[2]
    )
    found = solve(problem)
    if problem.n_constraints:
        assert_certified(problem, found, terms)
    else:
        assert found.converged
        assert found.objective == 0


@pytest.mark.parametrize(
    "terms",
    [("hinge", "l1", 1), ("logistic", "group", 1), ("squared_hinge", "nuclear", 0.5), ("logistic", "l2", 1)],
    ids=str,
)
def test_tight_gaps_paths_and_threads(terms, monkeypatch):
    monkeypatch.setattr("prompt_opt.common.workers.SMALLEST_SHARED_PIECE", 1)
    for found in solve_path(problem := posed(*terms), [0.01, 0.3, 5], tol=1e-6, n_jobs=2):
        assert_certified(problem, found, terms)


@pytest.mark.parametrize("loss", literal.LOSSES)
@pytest.mark.parametrize("solver", ["auto", "clarabel"])
def test_zeros_are_exact(loss, solver):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(60, 6))
    grades = np.maximum(features[:, :2] @ rng.normal(size=(2, 4)), 0)
    lam = {"hinge": 0.07, "squared_hinge": 0.03, "logistic": 0.15}[loss]
    l1, group, nuclear = (
        PROMPT(lam, solver=solver, loss=loss, penalty=each).fit(features, grades).coef_
        for each in ("l1", "group", "nuclear")
    )
    assert l1.any()
    assert not l1[:, 2:].any()
    assert np.flatnonzero(group.any(axis=0)).tolist() == [0, 1]
    assert np.linalg.matrix_rank(nuclear) == 2


@pytest.mark.parametrize("terms", [each for each in FAMILY if each[1] != "l2"][::3] + [("hinge", "group", 1)], ids=str)
@pytest.mark.parametrize("factor", [1, 0.02])
def test_the_default_grid_starts_where_the_first_weight_leaves_zero(terms, factor):
    problem = posed(*terms, lambda features: factor * features)
    first = default_lams(problem)[0]
    before, after = (solve(problem.with_lam(lam), tol=1e-6).w.reshape(4, -1)[:, :-1] for lam in (first, 1.35 * first))
    assert not before.any()
    assert after.any()


def test_a_search_uses_that_grid_and_spans_its_candidates():
    terms = {"loss": "logistic", "penalty": "group"}
    assert PROMPTCV(cv=2, **terms).fit(X, Y).lams_.tolist() == default_lams(Problem.from_data(X, Y, **terms))
    lams = PROMPTCV(cv=2, loss="logistic", candidates=[{}, {"penalty": "group"}]).fit(X, Y).lams_
    assert lams[0] == pytest.approx(1e-4)
    assert lams[-1] >= 100


@pytest.mark.parametrize("loss", literal.LOSSES)
@pytest.mark.parametrize(
    "kind",
    [
        {"kernel": "rbf", "penalty": "nuclear"},
        {"features": LIFTFeatures(0.3), "penalty": "l1"},
        {"features": LIFTFeatures(append_original=True)},
    ],
)
def test_kernels_and_blocks(loss, kind):
    ours, outside = (PROMPT(loss=loss, solver=solver, **kind).fit(X[:16], Y[:16]) for solver in ("auto", "clarabel"))
    assert ours.objective_ == pytest.approx(outside.objective_, rel=1e-3)


def test_l1_on_blocks_spares_the_intercepts():
    problem = Problem.from_blocks([X[:, :1], X[:, :2], X[:, :0]], Y, 1e-300, common=X[:, 4:], penalty="l1")
    w = np.array([1, 2, 10, 3, 4, 5, 20, 6, 30, 40.0])
    assert problem.objective(-w) == 21 + (100 + 400 + 900 + 1600) / 2


def test_with_no_decomposition_every_problem_still_has_a_solver(monkeypatch):
    monkeypatch.setattr(admm, "LARGEST_DECOMPOSITION", 1)
    monkeypatch.setattr("prompt_opt.objective.hessian.LARGEST_FACTORISED", 1)
    monkeypatch.setattr("prompt_opt.solvers.auto.LARGEST_FACTORISED", 1)
    monkeypatch.setattr("prompt_opt.solvers.ipm.MAX_WEIGHTS", 1)
    assert solve(Problem.from_blocks([X] * 3, Y, common=X)).solver == "lbfgs"
    assert solve(posed("hinge", "group", 1)).converged


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"kernel": "rbf", "penalty": "l1"}, "no axes of their own"),
        ({"features": LIFTFeatures(), "penalty": "group"}, "features of its own"),
        ({"loss": "exponential"}, "loss must be"),
        ({"penalty": "l1", "penalty_ratio": 1.5}, "penalty_ratio"),
        ({"loss": "logistic", "solver": "osqp"}, "only quadratic programs.*'clarabel'"),
        ({"loss": "logistic", "solver": "dcd"}, "needs the hinge.*'lbfgs'"),
    ],
)
def test_what_has_no_meaning_says_why(options, cause):
    with pytest.raises(ValueError, match=cause):
        PROMPT(**options).fit(X, Y)
