"""The solver that stores no multipliers, against literal matrices and an outside solver."""

import itertools
import re
import threading
import tracemalloc
import warnings
from functools import partial

import literal
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from tqdm import tqdm

from prompt_opt import PROMPT, PROMPTCV, Problem, certify, solve, solve_path
from prompt_opt.common import matrices
from prompt_opt.common.products import add_product
from prompt_opt.objective import certificate
from prompt_opt.solvers import Stream, stopping
from support.generated import tagged_texts


@settings(max_examples=40)
@given(literal.cases(), literal.term_weights, st.sampled_from(literal.LOSSES), st.booleans())
def test_its_certificate_is_the_literal_one_at_any_step(case, weights, loss, thin):
    X, Y, mask, _ = case
    form = sparse.csr_matrix if thin else np.asarray
    problem = Problem.from_data(form(X), form(Y), 2.0, weights, mask=mask, loss=loss)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        found = solve(problem, "stream", max_iter=3)
    A, C, n_outputs = problem.constraint_matrix().toarray(), problem.costs, Y.shape[1] + 1
    assert literal.same_rows(A, C, *literal.matrix_and_costs([literal.with_ones(X)] * n_outputs, Y, mask, weights))
    if len(C):
        terms = (n_outputs, loss, "l2", 1)
        assert found.objective == pytest.approx(literal.family_objective(A, C, 2, found.w, *terms).value, rel=1e-10)
        assert found.lower_bound == pytest.approx(literal.family_bound(A, C, 2, found.alpha, *terms), abs=1e-9)


@pytest.mark.parametrize(("lam", "tol", "n_jobs"), [(1e-3, 1e-3, 1), (1, 1e-3, 2), (30, 1e-3, 1), (1, 1e-5, 1)])
def test_it_brackets_the_outside_optimum(data, lam, tol, n_jobs):
    found = solve(Problem.from_data(*data, lam), "stream", tol, n_jobs=n_jobs)
    assert found.gap <= tol
    assert found.lower_bound - 1e-7 <= literal.optimum(*data, lam) <= found.objective + 1e-7


def test_the_adjacent_surrogate_own_rows_and_a_path(data):
    adjacent = Problem.from_data(*data, surrogate="adjacent", fit_intercept=False)
    for problem in (adjacent, Problem.from_rows(data[0], *(each[::-1] for each in adjacent.rows()), n_labels=4)):
        for found in solve_path(problem, [0.1, 1], "stream"):
            checked = certify(problem.with_lam(found.lam), found.w, found.alpha)
            assert found.converged
            assert checked == pytest.approx((found.objective, found.lower_bound, found.gap))


@pytest.mark.parametrize(("width", "dtype"), [(3, np.float32), (64, np.float64), (601, np.float32)])
def test_products_in_strips(width, dtype):
    X, rng = sparse.random(30, 20, 0.3, "csr", dtype, rng=0), np.random.default_rng(0)
    for matrix in (X, X.T):
        W, out = (rng.random((rows, width)).astype(dtype) for rows in matrix.shape[::-1])
        expected = out + matrix.toarray() @ W
        add_product(matrix, W, out)
        assert np.allclose(out, expected, rtol=1e-5)


@pytest.fixture
def all_is_large(monkeypatch):
    monkeypatch.setattr("prompt_opt.objective.base_problem.LARGEST_STORED", 0)


def test_many_labels_never_become_an_array(all_is_large, monkeypatch):
    X, Y = tagged_texts(400, 60, 150)
    stored = solve(problem := Problem.from_data(X, Y.toarray()), "dcd")
    monkeypatch.setattr("prompt_opt.targets.grades.MAX_DENSE_CELLS", 0)
    found = solve(problem := Problem.from_data(X, Y))
    assert found.solver == "stream"
    assert found.converged
    assert "label_at" not in vars(problem.pairs)
    assert found.lower_bound <= stored.objective
    assert stored.lower_bound <= found.objective
    assert problem.objective(found.w) == pytest.approx(found.objective)
    monkeypatch.setattr(certificate, "MAX_MULTIPLIERS", 1000)
    with pytest.raises(ValueError, match="multipliers are past the limit"):
        _ = found.alpha


def test_a_stalled_stream_gives_way_where_the_multipliers_fit(all_is_large, monkeypatch, data):
    monkeypatch.setitem(stopping.PATIENCE, "stream", 10)
    found = solve(Problem.from_data(*data, 1000), tol=1e-6)
    assert found.converged
    assert found.history[0].solver == "stream" != found.solver


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_a_mapped_or_narrow_x_is_not_copied(dtype, tmp_path, monkeypatch):
    monkeypatch.setattr(matrices, "LARGE_ARRAY", 100_000)
    monkeypatch.setattr("prompt_opt.common.row_blocks.BLOCK_CELLS", 20_000)
    X, Y = literal.toy(12_000, 300, 2)
    np.save(tmp_path / "X.npy", (4 * X).round().astype(dtype))
    mapped, model = np.load(tmp_path / "X.npy", mmap_mode="r"), PROMPTCV([1e-4], cv=2, tol=0.01)
    model.fit(mapped[:600], Y[:600])  # compiles
    tracemalloc.start()
    scores = model.fit(mapped, Y).decision_function(mapped)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.solver_ == "stream"
    assert model.converged_
    assert peak < X.nbytes / 2
    assert np.allclose(scores, mapped.astype(float) @ model.coef_.T + model.intercept_)


@pytest.mark.parametrize("solver", ["stream", "admm", "dcd"])
def test_a_fit_goes_on_from_where_it_stopped(data, solver):
    whole = PROMPT(solver=solver).fit(*data)
    with pytest.warns(ConvergenceWarning):
        model = PROMPT(solver=solver, max_iter=whole.n_iter_ // 2, warm_start=True).fit(*data)
    stopped = model.objective_
    assert model.set_params(max_iter=None).fit(*data).converged_
    assert model.history_[0].objective <= stopped
    with pytest.raises(ValueError, match="warm start needs the same"):
        model.fit(data[0][:, :2], data[1])


class Stopped(Stream):
    def __call__(self, task):
        yield from itertools.islice(super().__call__(task), 25)
        raise KeyboardInterrupt


def test_ctrl_c_keeps_a_certified_point_only_under_warm_start(data):
    for model in (kept := PROMPT(100, solver=Stopped(), warm_start=True)), (lost := PROMPT(100, solver=Stopped())):
        with pytest.raises(KeyboardInterrupt):
            model.fit(*data)
    assert not hasattr(lost, "w_")
    assert not kept.converged_
    assert kept.predict(data[0]).shape == data[1].shape
    assert kept.objective_ == pytest.approx(Problem.from_data(*data, 100).objective(kept.w_))
    assert kept.set_params(solver="stream").fit(*data).converged_


def test_a_terminal_is_shown_the_gap(data, monkeypatch, capsys):
    monkeypatch.setattr("prompt_opt.common.progress.QUIET_SECONDS", 0)
    monkeypatch.setattr("tqdm.tqdm", partial(tqdm, mininterval=0, miniters=1))
    monkeypatch.setattr("multiprocessing.parent_process", lambda: None)
    monkeypatch.setattr("threading.main_thread", threading.current_thread)
    solve(Problem.from_data(*data, 100), "stream")
    assert not capsys.readouterr().err
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    solve(Problem.from_data(*data, 100), "stream")
    assert re.search(r"lam 100, stream: \d+it .*gap \S+, aiming at 0.001", capsys.readouterr().err)


@pytest.mark.parametrize("limit", [0, np.inf])
def test_a_huge_output_that_all_labels_share_hides_no_loss(limit, monkeypatch):
    monkeypatch.setattr("prompt_opt.objective.base_problem.LARGEST_STORED", limit)
    problem = Problem.from_data([[1e25]], [[1, 0]], fit_intercept=False)
    assert problem.objective([1e-4] * 3) == pytest.approx(3)
