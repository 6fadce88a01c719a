"""What must not change a model: weights in place of repeated rows, a shifted column, or the form of a matrix."""

import joblib
import literal
import numpy as np
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import cross_val_predict

from lift.classifier import LIFT
from lift.features import LIFTFeatures
from prompt_opt.datasets.tickets import make_tickets
from prompt_opt.ensemble.auto_prompt import AutoPROMPT
from prompt_opt.ensemble.blend import Blend
from prompt_opt.features.scaling import Standardiser
from prompt_opt.metrics import pro_loss
from prompt_opt.models.prompt import PROMPT
from prompt_opt.models.prompt_cv import PROMPTCV
from prompt_opt.models.table_ranker import TableRanker
from prompt_opt.selection.splits import make_splits

WEIGHTED = {
    "linear": PROMPT(tol=1e-9),
    "rbf": PROMPT(kernel="rbf", tol=1e-9),
    "poly": PROMPT(kernel="poly", tol=1e-9),
    "laplacian": PROMPT(kernel="laplacian", tol=1e-9),
    "landmarks": PROMPT(kernel="rbf", max_landmarks=15, tol=1e-9),
    "lift": PROMPT(features=LIFTFeatures(), tol=1e-9),
    "search": PROMPTCV([0.1, 1], kernel="rbf", threshold="f1", tol=1e-9),
    "ndcg": PROMPTCV(metric="ndcg", loss="squared_hinge", tol=1e-9),
    "blend": Blend([PROMPT(tol=1e-9), PROMPT(kernel="rbf", tol=1e-9)]),
    "auto": AutoPROMPT(),
}


def halves(fold):
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in (0, 1)]


@pytest.mark.parametrize("name", WEIGHTED)
def test_weights_equal_repeated_rows(data, name, monkeypatch):
    monkeypatch.setattr("prompt_opt.ensemble.members.FOLD_TOL", 1e-9)
    monkeypatch.setattr("prompt_opt.ensemble.members.FINAL_TOL", 1e-9)
    X, Y = data[0].copy(), data[1]
    weights = np.random.default_rng(0).integers(0, 4, 60)
    X[weights == 0] = -9999
    rows, fold = np.repeat(np.arange(60), weights), np.arange(60) % 2
    weighted, repeated = clone(WEIGHTED[name]), clone(WEIGHTED[name])
    if hasattr(weighted, "cv"):
        weighted.cv, repeated.cv = halves(fold), halves(fold[rows])
    weighted.fit(X, Y, sample_weight=weights)
    repeated.fit(X[rows], Y[rows])
    for method in ["decision_function", *["predict_proba"] * hasattr(weighted, "predict_proba")]:
        assert getattr(weighted, method)(data[0]) == pytest.approx(getattr(repeated, method)(data[0]), abs=3e-3)


@pytest.mark.parametrize("model", [PROMPTCV([1, 10], kernel="laplacian", tol=1e-8), AutoPROMPT(cv=2)])
def test_a_row_of_no_weight_changes_no_fold(data, model):
    X, Y = data
    spoilt = clone(model).fit(np.insert(X, 7, -9999, 0), np.insert(Y, 7, 1, 0), np.insert(np.ones(60), 7, 0))
    assert spoilt.predict_proba(X) == pytest.approx(clone(model).fit(X, Y).predict_proba(X), abs=1e-3)


def test_scaling_counts_rows_by_weight(data):
    weights = np.arange(60) % 3
    repeated = np.repeat(data[0], weights, 0)
    found = Standardiser().fit(data[0], sample_weight=weights).transform(data[0])
    assert found == pytest.approx((data[0] - repeated.mean(axis=0)) / repeated.std(axis=0))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(
    "model", [LIFT(random_state=0), PROMPT(features=LIFTFeatures(), tol=1e-7), PROMPT(kernel="rbf", tol=1e-7)]
)
def test_a_shifted_column_changes_no_distance(data, model, form):
    X, Y = data
    moved = X + [1.7e9, 0, 0, 0, 0]
    expected = clone(model).fit(form(X), Y).decision_function(form(X))
    assert clone(model).fit(form(moved), Y).decision_function(form(moved)) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "cosine"])
def test_repeated_entries_and_wide_indices_mean_the_same_matrix(kernel):
    words = np.random.default_rng(0).integers(0, 12, (40, 8))
    repeats = sparse.csr_matrix((np.ones(320), words.flatten(), np.arange(41) * 8), (40, 12))
    A = repeats.toarray()
    wide = sparse.csr_array((A[A > 0], np.nonzero(A)), A.shape)
    expected = PROMPT(kernel=kernel, tol=1e-8).fit(A, A[:, :3]).decision_function(A)
    for X in (repeats, wide):
        assert PROMPT(kernel=kernel, tol=1e-8).fit(X, A[:, :3]).decision_function(X) == pytest.approx(
            expected, abs=0.01
        )
    assert repeats.nnz == 320  # the caller's matrix is left alone


@pytest.mark.parametrize("model", [PROMPT(), LIFT()])
def test_cross_val_predict_is_refused_where_it_would_recode_grades(data, model):
    with pytest.raises(ValueError, match="out_of_fold_scores"):
        cross_val_predict(model, *data, cv=2, method="decision_function")
    assert cross_val_predict(model, *data, cv=2).shape == (60, 4)


def test_global_settings_of_other_libraries_change_nothing(data):
    tickets = make_tickets(60)

    def scores():
        models = (AutoPROMPT(cv=2), LIFT(random_state=0), PROMPTCV([1], cv=2), PROMPT(features=LIFTFeatures()))
        table = TableRanker(PROMPT()).fit(tickets, "tags").decision_function(tickets)
        return np.hstack([table, *(model.fit(*data).decision_function(data[0]) for model in models)])

    expected = scores()
    with config_context(transform_output="pandas"), joblib.parallel_config(backend="multiprocessing"):
        assert scores() == pytest.approx(expected)


def test_groups_may_mix_numbers_and_text(data):
    groups = [1, "a", 2.5, None] * 15
    assert PROMPTCV([1], cv=2).fit(*data, groups=groups).converged_
    for train, test in make_splits(data[1], 2, groups=groups):
        assert not {groups[i] for i in train} & {groups[i] for i in test}


def test_kernel_features_past_memory_are_refused_with_a_count_that_fits(monkeypatch):
    monkeypatch.setattr("prompt_opt.features.kernels.memory_limit", lambda: 200_000_000)
    X = np.random.default_rng(0).normal(size=(20_000, 2))
    with pytest.raises(ValueError, match=r"1\.9 GB.*max_landmarks=156 "):
        PROMPT(kernel="rbf").fit(X, X > 0)


@pytest.mark.parametrize("terms", [(1, 1, 1, 1), (1, 1, 9, 1), (0, 5, 1, 0)])
def test_no_other_cut_beats_the_featureless_models_under_its_weights(terms):
    X, Y = literal.toy(80, q=6)
    weights = np.where(Y[:, 0] > 0, 20.0, 1.0)
    scores = TableRanker(PROMPT(term_weights=terms)).fit(X, Y, weights).featureless_

    def loss(constants):
        return pro_loss(Y, np.tile(constants, (80, 1)), terms, sample_weight=weights)

    assert scores.argmax() == 0
    assert loss(scores) <= min(loss(scores - cut + side) for cut in scores for side in (1e-6, -1e-6)) + 1e-12


def test_calibration_is_unmoved_by_the_arbitrary_scale_of_each_fit():
    from lift.svm import _calibration

    rng = np.random.default_rng(0)
    y, fold = rng.random(200) < 0.2, 1 + np.arange(200) % 3
    outputs = (y + rng.normal(size=200))[:, None] + 0.1 * rng.normal(size=(200, 4))
    other = outputs * [1e-3, 2e-3, 1e-4, 5e-3] + [-1, -0.99, -1.01, -1]
    (a, b), (c, d) = _calibration(outputs, fold, y), _calibration(other, fold, y)
    assert c * other[:, 0] + d == pytest.approx(a * outputs[:, 0] + b)
