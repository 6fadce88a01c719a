"""Hessian products, the Newton solver, and the short cuts that `stream` and the search take."""

import tracemalloc

import literal
import numpy as np
import pytest
from hypothesis import given, settings
from scipy import sparse
from scipy.special import expit

from prompt_opt import PROMPTCV, Problem, certify, solve
from prompt_opt.common.products import add_product
from prompt_opt.metrics import ndcg
from prompt_opt.objective import LabelGraph
from prompt_opt.objective.bases import Basis, PrincipalAxes, RowSpace, suitable_basis
from prompt_opt.objective.curvature import CurvatureByWeight
from prompt_opt.objective.passes import one_pass
from prompt_opt.solvers import auto
from prompt_opt.solvers.estimates import estimate_path
from prompt_opt.solvers.protocol import Memory

X, Y = literal.toy(40)
RNG = np.random.default_rng(0)
OFFSET = RNG.normal(size=Y.shape)
CURVATURES = {"squared_hinge": lambda z: 2.0 * (z < 1), "logistic": lambda z: expit(z) * expit(-z)}


def test_the_product_with_a_leaves_the_offset_out():
    problem = Problem.from_data(X, Y, offset=OFFSET)
    v = RNG.normal(size=problem.n_weights)
    assert problem.product(v) == pytest.approx(problem.constraint_matrix() @ v)
    assert problem.margins(v) == pytest.approx(problem.product(v) + problem.shift)


@given(literal.cases())
@settings(max_examples=30)
@pytest.mark.parametrize("loss", CURVATURES)
def test_the_hessian_is_the_literal_one(loss, case):
    X, Y, mask, _ = case
    A, C = literal.matrix_and_costs([literal.with_ones(X)] * (Y.shape[1] + 1), Y, mask)
    w = np.random.default_rng(0).normal(size=A.shape[1])
    expected = np.eye(len(w)) + 3 * A.T @ (A * (C * CURVATURES[loss](A @ w))[:, None])
    hessian = Problem.from_data(X, Y, 3, mask=mask, loss=loss).hessian(w)
    assert hessian @ np.eye(len(w)) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    "problem",
    [
        Problem.from_data(sparse.csr_matrix(X), Y, loss="squared_hinge", offset=OFFSET),
        Problem.from_data(X, Y, loss="logistic", penalty=LabelGraph(np.ones((4, 4))), penalty_ratio=0.7),
        Problem.from_blocks([X[:, :k] for k in range(4)], Y, common=X, loss="logistic"),
    ],
    ids=["sparse, with an offset", "graph", "blocks"],
)
@pytest.mark.parametrize("largest", [0, 4000], ids=["by conjugate gradients", "by its factor"])
def test_the_hessian_is_the_objectives_and_can_be_solved(problem, largest, monkeypatch):
    monkeypatch.setattr("prompt_opt.objective.hessian.LARGEST_FACTORISED", largest)
    monkeypatch.setattr("prompt_opt.objective.hessian.MOST_PAIRS_FACTORISED", 0)
    w, v = np.random.default_rng(1).normal(size=(2, problem.n_weights))
    hessian = problem.hessian(w)
    second_difference = problem.objective(w + 1e-4 * v) - 2 * problem.objective(w) + problem.objective(w - 1e-4 * v)
    assert v @ (hessian @ v) == pytest.approx(second_difference / 1e-8, rel=1e-4)
    solved = problem.design.arrange(hessian.solve(hessian @ v, 1e-10))
    assert problem.design.stack(solved) == pytest.approx(v, abs=1e-6)


@pytest.mark.parametrize("form", [np.asarray, lambda X: sparse.csr_matrix(X * (X > 1))], ids=["dense", "sparse"])
@pytest.mark.parametrize("loss", CURVATURES)
@pytest.mark.parametrize("scale, by_pairs", [(1, True), (1e4, False)])
def test_a_hessian_of_few_pairs_is_solved_in_their_space_unless_rounding_forbids(form, loss, scale, by_pairs):
    features, grades = literal.toy(12, 80, 4)
    problem = Problem.from_data(scale * form(features), grades, loss=loss, sample_weight=np.arange(12) % 2)
    w, gradient = np.random.default_rng(1).normal(size=(2, problem.n_weights))
    A = problem.constraint_matrix().toarray()
    w /= 10 * scale
    matrix = np.eye(len(w)) + A.T @ (A * (problem.costs * CURVATURES[loss](A @ w))[:, None])
    hessian = problem.hessian(w)
    solved = problem.design.stack(hessian.solve_arranged(problem.design.arrange(gradient), 1e-9))
    assert solved == pytest.approx(np.linalg.solve(matrix, gradient), abs=1e-9 if by_pairs else 1e-2)
    assert ("_pair_factor" in vars(hessian)) == by_pairs


@pytest.mark.parametrize("options, cause", [({}, "squared_hinge"), ({"loss": "logistic", "penalty": "l1"}, "'l2'")])
def test_no_hessian_where_there_is_none(options, cause):
    problem = Problem.from_data(X, Y, **options)
    with pytest.raises(ValueError, match=cause):
        problem.hessian(np.zeros(problem.n_weights))


@pytest.mark.parametrize("lam", [0.01, 1, 1000])
def test_newton_reaches_clarabels_optimum_in_few_steps(lam):
    found = solve(Problem.from_data(X, Y, lam), "newton", tol=1e-6)
    assert found.objective == pytest.approx(literal.optimum(X, Y, lam), rel=2e-6)
    assert found.n_iter < 100


@pytest.mark.parametrize("loss", literal.LOSSES)
@pytest.mark.parametrize("largest", [0, 4000])
@pytest.mark.parametrize("solver", ["newton", "stream"])
def test_with_an_offset_the_certificate_holds_on_its_own(loss, largest, solver, monkeypatch):
    for module in ("objective.hessian", "solvers.newton"):
        monkeypatch.setattr(f"prompt_opt.{module}.LARGEST_FACTORISED", largest)
    monkeypatch.setattr("prompt_opt.objective.hessian.MOST_PAIRS_FACTORISED", 0)
    problem = Problem.from_data(X, Y, 2, loss=loss, offset=OFFSET, sample_weight=np.arange(40) % 3)
    found = solve(problem, solver)
    assert certify(problem, found.w, found.alpha) == pytest.approx((found.objective, found.lower_bound, found.gap))
    assert found.objective == pytest.approx(solve(problem, "clarabel", tol=1e-5).objective, rel=1.1e-3)


def test_auto_turns_to_newton_for_the_hinge_on_many_rows():
    assert auto.first_choice(Problem.from_data(*literal.toy(20_000), lam=100)) == "newton"


def test_auto_begins_with_admm_for_the_hinge_on_few_rows():
    assert auto.first_choice(Problem.from_data(*literal.toy(300, 70, 6), lam=1000)) == "admm"


@pytest.mark.parametrize("scale, shift", [(1000, 0), (1, 1000)])
def test_one_large_column_does_not_turn_auto_from_admm(scale, shift):
    X, Y = literal.toy(300, 70, 6)
    X[:, 0] = scale * X[:, 0] + shift
    assert auto.first_choice(Problem.from_data(X, Y)) == "admm"


def test_an_offset_takes_no_memory_for_a_pair():
    rng = np.random.default_rng(0)
    grades, offset = (rng.random((200, 400)) < 0.1) * 1, rng.normal(size=(200, 400))
    features = rng.normal(size=(200, 3))
    solve(Problem.from_data(features[:5], grades[:5], loss="squared_hinge", offset=offset[:5]), "stream", tol=0.5)
    tracemalloc.start()
    problem = Problem.from_data(features, grades, loss="squared_hinge", offset=offset)
    solve(problem, "stream", tol=0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * problem.n_constraints  # bytes


@pytest.mark.parametrize("loss", CURVATURES)
def test_a_pass_measures_the_hessians_diagonal(loss):
    problem = Problem.from_data(X, Y, loss=loss, offset=OFFSET)
    w = RNG.normal(size=problem.n_weights)
    (block,) = problem.thread_blocks().parts
    sums = one_pass(block, problem.design.arrange(w), exact=False, curvature_by="weight")
    A = problem.constraint_matrix().toarray()
    expected = (problem.costs * CURVATURES[loss](problem.margins(w))) @ A**2
    assert problem.design.stack(sums.moments[1]) == pytest.approx(expected)


def test_the_curvature_by_weight_inverts_its_model():
    h, features, G = RNG.random((40, 3)), literal.with_ones(X), RNG.normal(size=(6, 3))
    G -= G.mean(axis=1, keepdims=True)
    steps = []
    for k in range(3):
        mean = features.T @ h[:, k] / h[:, k].sum()
        model = np.diag(1 + h[:, k] @ (features - mean) ** 2) + h[:, k].sum() * np.outer(mean, mean)
        steps.append(np.linalg.solve(model, G[:, k]))
    found = CurvatureByWeight(h.sum(axis=0), features.T @ h, (features**2).T @ h).solve(G)
    assert found == pytest.approx((steps - np.mean(steps, axis=0)).T)


def words(n, d):
    return sparse.random(n, d, 0.05, "csr", random_state=0)


@pytest.mark.parametrize(
    "features, kind",
    [
        (sparse.vstack([words(30, 3000), words(30, 3000)[:10]], "csr"), RowSpace),
        (sparse.hstack([words(400, 90), RNG.normal(size=(400, 20)), words(400, 60)], "csr"), PrincipalAxes),
        (RNG.normal(size=(40, 90)), PrincipalAxes),
        (words(400, 200), Basis),
    ],
    ids=["wide, with copies", "words and an embedding", "dense and wide", "tall"],
)
@pytest.mark.parametrize("intercept", [True, False])
def test_a_basis_leaves_the_problem_as_it_is(features, kind, intercept):
    grades = np.random.default_rng(0).integers(3, size=(features.shape[0], 4))
    problem = Problem.from_data(features, grades, loss="squared_hinge", fit_intercept=intercept)
    basis = suitable_basis(problem.design)
    assert type(basis) is kind
    found = solve(problem, "stream", tol=1e-6)
    assert certify(problem, found.w, found.alpha)[2] <= 1e-6
    W = problem.design.arrange(found.w)
    assert basis.lift(basis.project(W)) == pytest.approx(W, abs=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [1, 7, 16, 17, 32, 33, 64, 65, 128, 200, 513])
def test_a_product_by_strips_is_scipys(dtype, width, monkeypatch):
    monkeypatch.setattr("prompt_opt.common.products.LARGE_PRODUCT", 0)
    left, right = words(300, 40).astype(dtype), RNG.normal(size=(40, width)).astype(dtype)
    add_product(left, right, out := np.ones((300, width), dtype))
    assert out == pytest.approx(1 + left @ right, abs=1e-5)


def test_an_estimate_is_near_the_optimum():
    problem = Problem.from_data(*literal.toy(300, 20, 40), loss="squared_hinge")
    lams = [0.01, 0.1, 1]
    for lam, weights in zip(lams, estimate_path(problem, lams, None, Memory(), None), strict=True):
        at_lam = problem.with_lam(lam)
        assert at_lam.objective(problem.design.stack(weights)) < 1.03 * solve(at_lam).objective


def test_the_quick_search_chooses_as_well_as_a_full_one():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(2400, 60)) / 8
    grades = (features @ rng.normal(size=(60, 500)) + rng.normal(size=(2400, 500)) > 3.2) * 1
    quick = PROMPTCV(loss="squared_hinge", metric="ndcg").fit(features[:1200], grades[:1200])
    lams = quick.lam_ * np.array([0.1, 0.3, 1, 3])
    full = PROMPTCV(lams, loss="squared_hinge", metric="ndcg", cv=2).fit(features[:1200], grades[:1200])
    found, expected = (ndcg(grades[1200:], each.decision_function(features[1200:])) for each in (quick, full))
    assert quick.cv_losses_.shape[2] == 1
    assert quick.converged_
    assert found > expected - 0.005


def test_auto_takes_newton_for_a_smooth_loss_on_unevenly_scaled_columns():
    X, Y = literal.toy(300, 30, 6)
    found = solve(Problem.from_data(X * np.logspace(0, 3, 30), Y, 1000, loss="logistic"))
    assert (found.solver, found.converged) == ("newton", True)


def test_auto_streams_several_columns_of_text():
    words = sparse.random(100, 3000, 0.02, "csr", random_state=0)
    words = sparse.csr_matrix(words.multiply(np.sqrt(5 / words.power(2).sum(axis=1))))
    Y = np.random.default_rng(0).random((100, 300)) < 0.02
    assert auto.first_choice(Problem.from_data(words, Y, 10, (1, 1, 50, 1), loss="squared_hinge")) == "stream"
