"""The working-set solver, its certificate and its sparse models, against Clarabel and against dense arithmetic."""

import literal
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

from prompt_opt import (
    PROMPT,
    PROMPTCV,
    Problem,
    TableRanker,
    certify,
    explain,
    influence,
    leave_one_out_scores,
    load_model,
    save_model,
    solve,
)
from prompt_opt.metrics import ndcg
from prompt_opt.models import many_labels
from prompt_opt.objective.by_label import SparseDuals

SETTINGS = {"loss": "squared_hinge", "surrogate": "adjacent"}


def texts(n, d, q, seed=0):
    """Sparse rows of unit length, each with up to three ordered labels that its features show."""
    rng = np.random.default_rng(seed)
    grades = np.zeros((n, q))
    chances = 1 / np.arange(1, q + 1)
    for grade in (1, 2, 3):
        grades[np.arange(n), rng.choice(q, n, p=chances / chances.sum())] = grade
    words = sparse.random(q, d, 3 / d, random_state=0) + sparse.eye(q, d)
    X = (grades @ words).round(9) * (rng.random((n, d)) < 0.7) + (rng.random((n, d)) < 3 / d)
    return sparse.csr_matrix(X / np.maximum(np.linalg.norm(X, axis=1, keepdims=True), 1e-9)), grades


def awkward(seed, flat):
    rng = np.random.default_rng(seed)
    n, q = 30, [3, 7, 70][seed % 3]
    X, Y = texts(n, 12, q, seed) if seed % 2 else literal.toy(n, 4, q)
    options = {
        "lam": [0.1, 1, 5][seed // 2 % 3],
        "term_weights": rng.choice([0, 1, 3], 4) + [0, 0.5, 0.5, 0],
        "fit_intercept": seed % 5 > 0,
        "sample_weight": rng.choice([0, 1, 2.5], n) if seed % 4 else None,
        "mask": rng.random(Y.shape) < 0.2 if seed % 3 else None,
        "offset": rng.normal(size=Y.shape) if seed % 4 < 2 else None,
    }
    if flat:
        return Problem.from_blocks([np.empty((n, 0))] * q, Y.round(), common=X, **options, **SETTINGS)
    return Problem.from_data(X, Y.round(), **options, **SETTINGS)


@pytest.mark.parametrize("flat", [True, False], ids=["a flat threshold", "a full threshold"])
@pytest.mark.parametrize("seed", range(12))
def test_it_reaches_clarabels_optimum_under_a_true_certificate(seed, flat):
    problem = awkward(seed, flat)
    found = solve(problem, "working-set", tol=1e-5)
    optimum = solve(problem, "clarabel", tol=1e-7).objective
    assert found.converged
    assert found.lower_bound - 1e-6 <= optimum <= found.objective + 1e-6
    assert certify(problem, found.w, found.alpha)[:2] == pytest.approx((found.objective, found.lower_bound), rel=1e-9)


def test_multipliers_that_belong_to_no_row_raise_no_bound():
    problem = awkward(1, True)
    found = solve(problem, "working-set", tol=1e-5)
    everywhere = sparse.csr_matrix(np.random.default_rng(0).normal(size=(problem.n_labels, 30)))
    duals = SparseDuals(problem, -found.scaled_dual.listed, everywhere)
    bound = duals.bracket(found.stacked, many_labels.Workers())[1].value
    assert bound == pytest.approx(certify(problem, found.w, np.asarray(duals) * problem.lam * problem.costs)[1])


def test_threads_change_no_weight():
    X, Y = texts(300, 200, 200)
    one, two = (PROMPT(flat_threshold=True, n_jobs=jobs, **SETTINGS).fit(X, Y) for jobs in (1, 2))
    assert one.solver_ == "working-set"
    assert np.array_equal(one.w_, two.w_)


@pytest.mark.parametrize(
    "options, cause",
    [({"surrogate": "full"}, "term 1"), ({"loss": "hinge"}, "squared hinge"), ({"penalty": "l1"}, "'l2'")],
)
def test_it_says_what_it_cannot_take(options, cause):
    with pytest.raises(ValueError, match=cause):
        solve(Problem.from_data(*texts(20, 10, 4), **SETTINGS | options), "working-set")


@pytest.mark.parametrize("settings", [{"flat_threshold": True}, {"solver": "working-set", "fit_intercept": False}])
@pytest.mark.parametrize("n_rows", [5, 6000], ids=["by scipy", "compiled"])
def test_a_sparse_model_scores_as_its_coefficients_say(settings, n_rows, tmp_path):
    X, Y = texts(200, 300, 150)
    model = PROMPT(term_weights=(1, 1, 50, 1), **SETTINGS, **settings).fit(X, Y)
    new = texts(n_rows, 300, 150, seed=1)[0]
    assert model.decision_function(new) == pytest.approx(new @ model.coef_.T + model.intercept_, abs=1e-9)
    loaded = load_model(save_model(model, tmp_path / "m"))
    assert np.array_equal(loaded.decision_function(new), model.decision_function(new))
    assert np.array_equal(loaded.w_, model.w_)
    assert explain(model, tags=["3"], top=1)["effect"].tolist() == [model.coef_[3].max(), model.coef_[3].min()]


def test_a_flat_threshold_is_the_same_problem_for_any_solver_and_from_a_warm_start():
    X, Y = texts(60, 20, 5)
    ours = PROMPT(flat_threshold=True, tol=1e-6, warm_start=True, **SETTINGS).fit(X[:50], Y[:50]).fit(X, Y)
    theirs = PROMPT(flat_threshold=True, tol=1e-6, solver="clarabel", **SETTINGS).fit(X, Y)
    assert ours.coef_ == pytest.approx(theirs.coef_, abs=0.01)


@pytest.mark.parametrize("most_rows", [12_000, 600], ids=["on all rows", "on a sample"])
def test_the_default_fit_on_many_labels_is_level_with_the_full_problem(most_rows, monkeypatch):
    monkeypatch.setattr(many_labels, "SAMPLED_ROWS", most_rows)
    monkeypatch.setattr(many_labels, "SAMPLED_LABELS", 80)
    X, Y = texts(3000, 300, 120)
    model = TableRanker(scale=False, threshold="recall:0.8").fit(X[:1500], Y[:1500])
    full = PROMPTCV(loss="squared_hinge", metric="ndcg").fit(X[:1500], Y[:1500])
    assert (model.solver_, model.converged_, model.best_params_["flat_threshold"]) == ("working-set", True, True)
    assert "flat_threshold" not in full.best_params_
    assert ndcg(Y[1500:], model.decision_function(X[1500:])) > ndcg(Y[1500:], full.decision_function(X[1500:])) - 0.01
    hits = model.predict(X[1500:]) * (Y[1500:] > 0)
    assert np.mean(hits.sum(axis=1) / (Y[1500:] > 0).sum(axis=1)) == pytest.approx(0.81, abs=0.03)


def test_a_warm_start_does_no_harm_under_the_hinge_or_a_kernel():
    X, Y = texts(400, 300, 20)
    cold = PROMPT(10, solver="dcd").fit(X, Y)
    warm = PROMPT(10, solver="dcd", warm_start=True).fit(X[:-1], Y[:-1]).fit(X, Y)
    assert warm.n_iter_ <= 1.5 * cold.n_iter_
    warm = PROMPT(kernel="rbf", warm_start=True).fit(X[:50], Y[:50]).fit(X[:60], Y[:60])
    assert warm.objective_ == pytest.approx(PROMPT(kernel="rbf").fit(X[:60], Y[:60]).objective_, rel=2e-3)


def test_row_effects_under_a_flat_threshold_are_those_of_refits():
    X, Y = texts(40, 15, 4)
    model = PROMPT(flat_threshold=True, tol=1e-9, **SETTINGS)

    def refit(weight):
        return clone(model).fit(X, Y, np.where(np.arange(40) == 0, weight, 1))

    assert leave_one_out_scores(refit(1), X, Y)[0] == pytest.approx(refit(0).decision_function(X)[0], abs=0.02)
    test = Problem.from_blocks([np.empty((10, 0))] * 4, Y[:10], 0.1, common=X[:10], **SETTINGS)
    up, down = (test.objective(w) - w @ w / 2 for w in (refit(1.02).w_, refit(0.98).w_))
    assert influence(refit(1), X, Y, X[:10], Y[:10])[0] == pytest.approx((up - down) / 0.04, rel=0.03)


def test_the_coding_of_text_is_chosen_on_the_sample(monkeypatch):
    """Each word is new, but its stem says the label. Which column it stands in is chance."""
    monkeypatch.setattr(many_labels, "SAMPLED_ROWS", 700)
    rng = np.random.default_rng(0)
    stems = ["".join(rng.choice(list("bcdfghklmnp"), 6)) for _ in range(60)]
    labels = rng.integers(60, size=1200)
    words = [f"the {stems[k]}{''.join(rng.choice(list('aeiou'), 5))} of it" for k in labels]
    table = pd.DataFrame(map(rng.permutation, zip(words, ["nothing to say"] * 1200, strict=True)), columns=["a", "b"])
    model = TableRanker(text=["a", "b"]).fit(table[:1100], [f"tag{k}" for k in labels[:1100]])
    assert model.solver_ == "working-set" and "n-grams" in model.describe()
    assert model.predict_tags(table[1100:], k=1) == [f"tag{k}" for k in labels[1100:]]
