import cvxpy as cp
import literal
import numpy as np
import pytest
from hypothesis import given
from scipy import sparse

from prompt_opt import PROMPT, ConvexPROMPT, Problem, solve, solve_path
from prompt_opt.objective import L1, LOSSES, PENALTIES, Hinge, Loss, Penalty, check_loss, check_penalty, surrogate
from prompt_opt.plotting import plot_convergence
from prompt_opt.solvers import time_solvers
from prompt_opt.study import run_study


class Pinball(Loss):
    """A kink, and a slope on both sides of it."""

    fill_range = (-0.1, 1)

    def value(self, z):
        return np.maximum(1 - z, 0.1 * (z - 1))

    def derivative(self, z):
        return np.where(z < 1, -1, 0.1)

    def conjugate(self, u):
        return u

    def expression(self, z):
        return cp.maximum(1 - z, 0.1 * (z - 1))


class Huber(Loss):
    smooth, fill_range = True, (0, 1)

    def value(self, z):
        return np.where(z < 0, 0.5 - z, (1 - z).clip(0) ** 2 / 2)

    def derivative(self, z):
        return -(1 - z).clip(0, 1)

    def conjugate(self, u):
        return u + u**2 / 2

    def expression(self, z):
        return cp.huber(cp.pos(1 - z), 1) / 2


class Box(Penalty):
    entrywise = True

    def value(self, W):
        return 0 if np.abs(W).max() <= 0.3 else np.inf

    def conjugate(self, V):
        return 0.3 * np.abs(V).sum()

    def prox(self, W, step):
        return W.clip(-0.3, 0.3)


@pytest.mark.parametrize("loss", [Pinball(), Huber()], ids=repr)
@pytest.mark.parametrize("penalty", ["l2", "l1"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_a_users_loss_is_solved_and_certified(data, loss, penalty, form):
    problem = Problem.from_data(form(data[0][:30]), data[1][:30], loss=loss, penalty=penalty)
    found, optimum = solve(problem), problem.to_cvxpy().solve().value
    assert found.converged
    assert found.lower_bound <= optimum * (1 + 1e-7) <= found.objective * (1 + 2e-7)
    assert found.solver in ("admm", "lbfgs", "cd")
    assert solve(problem, "clarabel").converged


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("ratio", [1, 0.5])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_a_users_constraint_is_solved_and_certified(data, loss, ratio, form):
    found = solve(Problem.from_data(form(data[0]), data[1], loss=loss, penalty=Box(), penalty_ratio=ratio))
    model = Problem.from_data(*data, loss=loss).to_cvxpy()
    W, b = model.W[:, :-1], model.W[:, -1]
    optimum = model.solve((cp.sum_squares(b) + (1 - ratio) * cp.sum_squares(W)) / 2, [cp.abs(W) <= 0.3]).value
    assert found.converged
    assert found.lower_bound <= optimum * (1 + 1e-7) <= found.objective * (1 + 2e-7)


def test_right_terms_pass_their_checks():
    assert [check_loss(loss) for loss in (*LOSSES.values(), Pinball(), Huber())] == [None] * 5
    assert [check_penalty(penalty) for penalty in (*PENALTIES.values(), Box())] == [None] * 5


@pytest.mark.parametrize(
    "right, change, cause",
    [
        (Huber, {"conjugate": lambda _, u: u}, "conjugate"),
        (Huber, {"derivative": lambda _, z: -(1 - z).clip(0, 0.9)}, "not its slope"),
        (Huber, {"prox": lambda _, z, step: z}, "prox"),
        (Huber, {"fill_range": (0, 0.5)}, "fill_range"),
        (Huber, {"fill_range": (-1, 1)}, "too wide"),
        (Huber, {"expression": lambda _, z: cp.pos(1 - z)}, "expression"),
        (Pinball, {"smooth": True}, "jumps"),
        (Box, {"conjugate": lambda _, V: 0.2 * np.abs(V).sum()}, "do not agree"),
        (Box, {"prox": lambda _, W, step: W.clip(-0.2, 0.2)}, "do not agree"),
        (Box, {"rotation_invariant": True}, "rotation_invariant"),
        (L1, {"dual_scale": lambda _, V: 1}, "dual_scale"),
        (L1, {"conjugate": lambda _, V: 0, "dual_scale": lambda _, V: 1}, "too low"),
    ],
)
def test_each_mistake_is_caught(right, change, cause):
    with pytest.raises(ValueError, match=cause):
        (check_loss if issubclass(right, Loss) else check_penalty)(type("Wrong", (right,), change)())


def test_an_impossible_bound_is_no_certificate(data):
    wrong = type("Wrong", (Huber,), {"conjugate": lambda _, u: 3 * u})()
    with pytest.raises(ValueError, match="exceeds the objective.*check_loss"):
        solve(Problem.from_data(*data, loss=wrong))
    with pytest.raises(TypeError, match="Subclass Loss itself"):
        type("Changed", (Hinge,), {})


@given(literal.cases(), literal.term_weights)
def test_the_surrogate_and_its_derivatives(case, weights):
    _, Y, mask, scores = case
    outputs, rows = np.column_stack([scores, np.full(len(Y), 0.3)]), np.arange(1, len(Y) + 1)

    def by_hand(f):
        return sum(
            rows[i] * weights[term] * cost * np.log1p(np.exp(f[i, b] - f[i, a]))
            for i in range(len(Y))
            for term, a, b, cost in literal.pairs(Y[i], mask[i])
        )

    value, gradient, hessian = surrogate(Y, outputs, term_weights=weights, sample_weight=rows, mask=mask)
    nudge = np.zeros_like(outputs)
    nudge[0, place := len(Y) % outputs.shape[1]] = 1e-3
    up, down = by_hand(outputs + nudge), by_hand(outputs - nudge)
    expected = by_hand(outputs), (up - down) / 2e-3, (up + down - 2 * by_hand(outputs)) / 1e-6
    assert (value, gradient[0, place], hessian[0, place]) == pytest.approx(expected, abs=1e-5)


def projected_gradient(problem, start):
    A, caps = problem.constraint_matrix().toarray(), problem.lam * problem.costs
    alpha, step = caps * (A @ start < 1), 1 / np.linalg.norm(A, 2) ** 2
    while True:
        alpha[:] = np.clip(alpha + step * (1 - A @ (A.T @ alpha)), 0, caps)
        yield A.T @ alpha, alpha


def test_a_plain_generator_is_a_solver(data):
    problem = Problem.from_data(*data, lam=0.01)
    found = solve_path(problem, [0.003, 0.01], projected_gradient)[1]
    assert found.solver == "projected_gradient"
    assert found.objective == pytest.approx(literal.optimum(*data, 0.01), rel=1e-3)
    with pytest.raises(ValueError, match="alpha must be a finite vector"):
        solve(problem, lambda problem: [(found.w, found.alpha[1:])])
    timed = time_solvers(problem, {"mine": projected_gradient, "ours": "auto"})
    lines = plot_convergence(timed, against="seconds").lines
    assert [line.get_label() for line in lines] == ["mine", "ours"]
    assert lines[0].get_ydata()[-1] == timed["mine"].gap


def test_the_products_follow_the_order_of_a_users_rows():
    problem = Problem.from_rows([[1.0], [2.0]], [1, 0, 1], [0, 2, 2], [1, 0, 0], [3, 4, 1], n_labels=2)
    A, w, alpha = problem.constraint_matrix(), np.arange(6.0) ** 2, np.array([1.0, -20, 300])
    assert problem.margins(w) == pytest.approx(A @ w)
    assert problem.adjoint(alpha) == pytest.approx(A.T @ alpha)


@pytest.mark.parametrize("terms", [{}, {"loss": "logistic"}, {"loss": "logistic", "penalty": "group"}])
def test_a_good_start_saves_iterations(data, terms):
    problem = Problem.from_data(*data, lam=5, **terms)
    cold, best = solve(problem), solve(problem, tol=1e-7)
    assert solve(problem, start=best).n_iter < cold.n_iter / 2
    assert solve(problem, start=best.w).n_iter < cold.n_iter


def test_a_constraint_goes_into_a_study(data):
    X, Y = data
    model = ConvexPROMPT(constraints=lambda model: [model.coef >= 0, model.margins >= -1]).fit(X, Y)
    assert model.coef_.min() > -1e-6
    assert Problem.from_data(X, Y).margins(model.w_).min() > -1 - 1e-6
    records = run_study(
        {"toy": data}, {"free": ConvexPROMPT(), "ours": PROMPT(tol=1e-8), "tied": model}, 1, progress=False
    )
    free, ours, tied = records["pro_loss"]
    assert free == pytest.approx(ours, abs=0.01)
    assert tied > free + 0.1
