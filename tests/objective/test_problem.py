import literal
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from prompt_opt import Problem, certify


@given(literal.cases(), literal.term_weights, st.booleans(), st.sampled_from([np.asarray, sparse.csc_array]))
def test_matrix_costs_and_certificate_are_equation_3(case, weights, intercept, form):
    X, Y, mask, _ = case
    sample_weight, rng = (np.arange(len(X)) + 2) % 3, np.random.default_rng(0)
    problem = Problem.from_data(form(X), Y, 0.7, weights, intercept, sample_weight, mask=mask)
    blocks = [literal.with_ones(X) if intercept else X] * (Y.shape[1] + 1)
    A, C = literal.matrix_and_costs(blocks, Y, mask, weights, sample_weight)
    ours = problem.constraint_matrix()
    assert ours.format == "csr"
    assert literal.same_rows(ours.toarray(), problem.costs, A, C)
    assert problem.n_nonzeros == np.count_nonzero(A)
    w, alpha = rng.normal(size=A.shape[1]), rng.normal(size=len(C))
    clipped = np.clip(alpha, 0, 0.7 * problem.costs)
    expected = literal.primal(A, C, 0.7, w), clipped.sum() - np.sum((ours.T @ clipped) ** 2) / 2
    assert certify(problem, w, alpha)[:2] == pytest.approx(expected)


@given(literal.cases(), st.booleans())
def test_blocks_of_different_widths(case, with_common):
    X, Y, mask, _ = case
    rng = np.random.default_rng(1)
    blocks = [rng.normal(size=(len(X), k % 3)) for k in range(Y.shape[1])]
    problem = Problem.from_blocks(blocks, Y, mask=mask, common=X if with_common else None)
    full = [literal.with_ones(np.hstack([block, X]) if with_common else block) for block in blocks]
    A, C = literal.matrix_and_costs([*full, np.ones((len(X), 1))], Y, mask)
    assert literal.same_rows(problem.constraint_matrix().toarray(), problem.costs, A, C)
    w = rng.normal(size=A.shape[1])
    assert problem.objective(w) == pytest.approx(literal.primal(A, C, 1, w))


def test_own_rows_keep_their_order():
    problem = Problem.from_rows([[1.0], [2.0]], [1, 0], [0, 2], [1, 0], [3, 4], n_labels=2, fit_intercept=False)
    assert problem.constraint_matrix().toarray().tolist() == [[2, -2, 0], [-1, 0, 1]]
    assert problem.costs.tolist() == [3, 4]


@given(literal.cases(most_labels=7), literal.term_weights, st.sampled_from([0, 0.3, 3]))
def test_the_adjacent_surrogate_bounds_the_full_hinge_loss(case, weights, size):
    X, Y, mask, _ = case
    full, linear = (Problem.from_data(X, Y, 1, weights, mask=mask, surrogate=s) for s in ("full", "adjacent"))
    for w in size * np.random.default_rng(2).normal(size=(5, full.n_weights)):
        assert linear.objective(w) >= full.objective(w) - 1e-9


def test_the_adjacent_surrogate_has_the_follow_up_papers_weights():
    rows = Problem.from_data([[1]], [[4, 3, 2, 1, 0, 0]], surrogate="adjacent").rows()
    costs = dict(zip(zip(rows.higher, rows.lower, strict=True), rows.cost, strict=True))
    adjacent = {(j - 1, j): j * (4 - j) / 6 for j in (1, 2, 3)}
    assert costs == pytest.approx({**adjacent, **{(k, 6): 2 / 4 for k in range(4)}, (6, 4): 2 / 2, (6, 5): 2 / 2})


@pytest.mark.parametrize(
    "change, cause",
    [
        ({"X": [[np.nan], [1]]}, "NaN"),
        ({"X": sparse.csr_matrix([[np.inf], [1]])}, "infinity"),
        ({"X": np.empty((0, 1)), "Y": np.empty((0, 2))}, "0 sample"),
        ({"Y": [[1, 0]]}, "2 rows but Y has 1"),
        ({"Y": [[1, -2], [0, 1]]}, "negative grade"),
        ({"Y": [[1, np.nan], [0, 1]]}, "NaN"),
        ({"lam": 0}, "lam"),
        ({"lam": np.inf}, "lam"),
        ({"term_weights": (1, 1, 1)}, "term_weights"),
        ({"term_weights": (1, 1, -1, 1)}, "term_weights"),
        ({"sample_weight": [1, -1]}, "sample_weight"),
        ({"mask": [[0, 1]]}, "mask"),
        ({"surrogate": "other"}, "surrogate"),
    ],
)
def test_bad_input_names_its_cause(change, cause):
    with pytest.raises(ValueError, match=cause):
        Problem.from_data(**{"X": [[0], [1]], "Y": [[1, 0], [0, 1]], **change})


@pytest.mark.parametrize(
    "rows, cause",
    [(([2], [0], [1], [1]), "instance"), (([0], [1], [1], [1]), "itself"), (([0], [0], [1], [-1]), "cost")],
)
def test_bad_rows(rows, cause):
    with pytest.raises(ValueError, match=cause):
        Problem.from_rows([[1], [2]], *rows, n_labels=2)
