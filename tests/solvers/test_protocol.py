import pickle
import re

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from prompt_opt import Problem, solve
from prompt_opt.common import workers
from prompt_opt.objective import RowBlock
from prompt_opt.solvers import ADMM, DCD, SOLVERS, admm
from prompt_opt.solvers.protocol import Iterate


def checks(solution):
    return [(check.n_iter, check.objective, check.lower_bound) for check in solution.history]


@pytest.mark.parametrize("name", ["dcd", "admm"])
def test_a_solver_is_certified_alike_under_any_name(data, name, monkeypatch):
    problem = Problem.from_data(*data, lam=10)
    monkeypatch.setitem(SOLVERS, "copy", SOLVERS[name])
    monkeypatch.setitem(SOLVERS, "wrapped", lambda task: (yield from SOLVERS[name](task)))
    found = solve(problem, name)
    assert checks(solve(problem, "copy")) == checks(solve(problem, "wrapped")) == checks(found)
    assert len(found.history) < found.n_iter / 3


@pytest.mark.parametrize("solver", [DCD(max_iter=4), ADMM(max_iter=4, relaxation=1.2)])
def test_settings_are_fields(data, solver):
    with pytest.warns(ConvergenceWarning):
        assert solve(Problem.from_data(*data, lam=10), solver).n_iter == 4


@pytest.mark.parametrize("part", ["scaled_dual", "weights"])
@pytest.mark.parametrize("change", [lambda a: a[:-1], lambda a: np.r_[a, a], lambda a: a[None]])
def test_a_wrong_shape_is_refused_before_a_compiled_loop(data, part, change, monkeypatch):
    def wrong(task):
        weights = task.problem.design.arrange(np.zeros(task.problem.n_weights))
        yield Iterate(
            1,
            lambda: change(weights) if part == "weights" else weights,
            change(task.scaled_dual) if part == "scaled_dual" else task.scaled_dual,
        )

    monkeypatch.setitem(SOLVERS, "wrong", wrong)
    with pytest.raises(ValueError, match="shape"):
        solve(Problem.from_data(sparse.csr_matrix(data[0]), data[1]), "wrong")


def test_a_refusal_advises_only_solvers_that_would_accept(data, monkeypatch):
    monkeypatch.setattr(admm, "LARGEST_DECOMPOSITION", 2)
    problem = Problem.from_blocks([data[0]] * 4, data[1], common=data[0])
    for name in ("admm", "dcd"):
        with pytest.raises(ValueError) as refusal:
            solve(problem, name)
        advised = re.findall("'(\\w+)'", str(refusal.value))[1:]
        assert advised
        assert all(solve(problem, other).converged for other in advised if other != "ecos")


@pytest.mark.parametrize("own_blocks", [False, True])
def test_blocks_add_up_to_the_whole(data, own_blocks, monkeypatch):
    X, Y = data
    problem = (
        Problem.from_blocks([X[:, :k] for k in range(4)], Y, 3, common=X) if own_blocks else Problem.from_data(X, Y, 3)
    )
    monkeypatch.setattr(workers, "LARGEST_PIECE", 500)
    rng, A, C = np.random.default_rng(0), problem.constraint_matrix(), problem.costs
    w, scaled_dual = rng.normal(size=problem.n_weights), rng.random(len(C))
    blocks, weights = problem.row_blocks(scaled_dual), problem.design.arrange(w)
    assert len(blocks.parts) > 3
    assert blocks.total(lambda block: block.loss_sum(weights)) == pytest.approx(3 * C @ (1 - A @ w).clip(0))
    assert problem.design.stack(blocks.total(RowBlock.adjoint)) == pytest.approx(A.T @ (3 * C * scaled_dual))
    # A block needs nothing outside itself, so a copy on another machine would answer alike.
    assert sum(pickle.loads(pickle.dumps(block)).dual_loss_sum() for block in blocks.parts) == pytest.approx(
        3 * C @ scaled_dual
    )
