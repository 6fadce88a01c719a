"""Thresholds and their promises, and a search for a measure of the user's own."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.metrics import fbeta_score
from sklearn.model_selection import RepeatedKFold

from prompt_opt import PROMPT, PROMPTCV, AutoPROMPT, Blend, TableRanker, TunedByPROLoss, load_model, save_model
from prompt_opt.metrics import Metric, f1, label_propensities, ndcg, propensity_scored_precision_at_k
from prompt_opt.selection.thresholds import GRID, Thresholds
from prompt_opt.targets.instances import Instances


def rows(n, seed, offsets=(0, -1, -2, -3, -4, -5)):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 5))
    log_odds = X @ np.random.default_rng(99).normal(size=(5, len(offsets))) + offsets
    return X, (rng.random(log_odds.shape) < expit(log_odds)).astype(float), log_odds


def row_recall(Y, predicted):
    return np.mean((Y * predicted).sum(axis=1)[Y.any(axis=1)] / Y.sum(axis=1)[Y.any(axis=1)])


X, Y, _ = rows(900, 0)
X_NEW, Y_NEW, LOG_ODDS_NEW = rows(20_000, 1)


def thresholds_of(grades, log_odds, examples=None):
    return Thresholds.of(Instances.of(log_odds, grades), None, examples)


def summary(n, seed):
    _, grades, log_odds = rows(n, seed)
    return thresholds_of(grades, log_odds)


@pytest.fixture
def model():
    return PROMPTCV([1], loss="logistic").fit(X, Y)


def test_the_cut_for_recall_is_that_of_conformal_risk_control():
    _, grades, log_odds = rows(50, 2)
    n = grades.any(axis=1).sum()
    allowed = [cut for cut in GRID if (n * (1 - row_recall(grades, log_odds > cut)) + 1) / (n + 1) <= 0.2]
    assert summary(50, 2).cut("recall:0.8") == max(allowed)


def test_with_one_label_the_bound_on_precision_is_clopper_and_pearsons():
    _, grades, log_odds = rows(200, 3, [0])
    found = thresholds_of(grades, log_odds).precisions[0, GRID == 0]
    test = stats.binomtest(int(grades[log_odds > 0].sum()), int((log_odds > 0).sum()))
    assert found == pytest.approx(test.proportion_ci(0.8).low)


def test_both_promises_hold_over_many_samples():
    summaries = [summary(400, seed) for seed in range(10, 110)]
    recalls = [row_recall(Y_NEW, each.cut("recall:0.9") < LOG_ODDS_NEW) for each in summaries]
    precisions = np.array([Y_NEW[each.cut("precision:0.7") < LOG_ODDS_NEW].mean() for each in summaries])
    assert 0.898 < np.mean(recalls) < 0.915
    assert np.mean(precisions < 0.7) <= 0.15
    assert precisions.mean() < 0.75


def test_copies_of_a_label_add_no_confidence():
    _, grades, log_odds = rows(200, 3, [0])
    one, five = (thresholds_of(np.tile(grades, k), np.tile(log_odds, k)) for k in (1, 5))
    assert five.precisions[0] == pytest.approx(one.precisions[0], abs=1e-6)


def test_tags_with_one_example_count_as_missed():
    grades = np.c_[np.arange(20) < 15, np.eye(20)[:, 15:]]
    found = thresholds_of(grades, np.ones(grades.shape), grades.sum(axis=0))
    with pytest.raises(ValueError, match="at most 'recall:0.71'"):  # 15/21
        found.cut("recall:0.9")


@pytest.mark.parametrize(
    "learner",
    [PROMPTCV([1], loss="logistic"), AutoPROMPT(members=["least_squares"], max_landmarks=30), Blend([PROMPT()])],
    ids=["PROMPTCV", "AutoPROMPT", "Blend"],
)
def test_every_learner_with_probabilities_takes_each_threshold(learner):
    learner.set_params(threshold="recall:0.9").fit(X, Y)
    assert 0.89 < row_recall(Y_NEW, learner.predict(X_NEW)) < 0.95
    assert 0.7 < Y_NEW[learner.set_threshold("precision:0.7").predict(X_NEW) > 0].mean() < 0.82
    np.testing.assert_equal(learner.set_params(threshold=0.3).predict(X_NEW), learner.predict_proba(X_NEW) > 0.3)


@pytest.mark.parametrize("kind", ["recall", "precision"])
def test_a_promise_on_too_few_rows_is_refused_with_what_they_allow(kind):
    with pytest.raises(ValueError, match=f"30 held-out rows cannot promise a {kind} of 0.99") as refusal:
        PROMPTCV([1], threshold=f"{kind}:0.99").fit(X[:30], Y[:30])
    allowed = str(refusal.value).split("'")[1]
    assert PROMPTCV([1], threshold=allowed).fit(X[:30], Y[:30]).predict(X_NEW).any()


@pytest.mark.parametrize("threshold", [0, 1.5, "recall", "recall:90", "f2", True])
def test_a_threshold_that_means_nothing(threshold):
    with pytest.raises(ValueError, match="threshold must be a probability"):
        PROMPTCV(threshold=threshold).fit(X, Y)


def test_a_cut_for_each_tag_raises_macro_f1_and_keeps_the_order():
    weak = [features[:, :2] for features in (X, X_NEW)]
    model = PROMPTCV([1], loss="logistic", threshold="f1").fit(weak[0], Y)
    plain = f1(Y_NEW, model.decision_function(weak[1]), "macro")
    scores = model.set_threshold("macro_f1").decision_function(weak[1])
    assert f1(Y_NEW, scores, "macro") > plain + 0.01
    taken = [
        np.where(scores > 0, each, -np.inf).argsort(axis=1, kind="stable")
        for each in (scores, model.predict_proba(weak[1]))
    ]
    np.testing.assert_equal(*taken)


@pytest.mark.parametrize("threshold", ["recall:0.8", "precision:0.8", "macro_f1", "hamming", 0.2])
def test_a_saved_model_takes_another_threshold_as_a_refit_would(model, tmp_path, threshold):
    loaded = load_model(save_model(model, tmp_path / "m")).set_threshold(threshold)
    expected = PROMPTCV([1], loss="logistic", threshold=threshold).fit(X, Y).decision_function(X_NEW)
    np.testing.assert_equal(load_model(save_model(loaded, tmp_path / "m")).decision_function(X_NEW), expected)


def test_a_threshold_can_be_calibrated_on_new_rows(model):
    model.set_threshold("recall:0.9", X_NEW, Y_NEW)
    assert row_recall(Y_NEW, model.predict(X_NEW)) == pytest.approx(0.902, abs=0.002)


@pytest.mark.parametrize("form", ["weights", "copies", "groups", "repeated folds"])
def test_a_unit_counts_once_in_a_promise(form):
    """Forty rows allow a recall of at most 40/41, however often they are repeated."""
    features, grades = X[Y.any(axis=1)][:40], Y[Y.any(axis=1)][:40, :2]
    grades[:, 0] = grades[:, 1] == 0
    copies = np.tile(np.arange(40), 10)
    noise = np.random.default_rng(0).normal(size=(400, 5)) / 100
    model = PROMPTCV([1], loss="logistic")
    if form == "weights":
        model.fit(features, grades, np.full(40, 10))
    elif form == "copies":
        model.fit(features[copies], grades[copies])
    elif form == "groups":
        model.fit(features[copies] + noise, grades[copies], groups=copies)
    else:
        model.set_params(cv=RepeatedKFold(n_splits=4, n_repeats=5, random_state=0)).fit(features, grades)
    with pytest.raises(ValueError, match="The 40 held-out rows .* at most 'recall:0.97'"):
        model.set_threshold("recall:0.99")


@pytest.mark.parametrize("size", [0.1, 1, 100])
def test_a_recall_from_the_folds_holds_at_any_size_of_the_features(size):
    recalls = []
    for seed in range(10, 18):
        features, grades, _ = rows(600, seed)
        model = PROMPTCV(loss="squared_hinge", metric="ndcg", threshold="recall:0.9").fit(size * features, grades)
        recalls.append(row_recall(Y_NEW, model.predict(size * X_NEW)))
    assert 0.893 < np.mean(recalls) < 0.915


def test_set_threshold_refuses_the_training_rows(model):
    for given in (slice(None), slice(300)):
        with pytest.raises(ValueError, match="was fitted to many of these rows"):
            model.set_threshold("recall:0.9", X[given], Y[given])


def test_set_threshold_takes_weights_and_an_offset():
    model = PROMPTCV([1], loss="logistic", offset_scales=[1]).fit(X[:, :1], Y, offset=rows(900, 0)[2])
    wrong = np.arange(20_000) % 2 == 1
    grades = np.where(wrong[:, None], 1 - Y_NEW, Y_NEW)
    model.set_threshold("recall:0.9", X_NEW[:, :1], grades, sample_weight=~wrong, offset=LOG_ODDS_NEW)
    predicted = model.predict(X_NEW[~wrong, :1], offset=LOG_ODDS_NEW[~wrong])
    assert row_recall(Y_NEW[~wrong], predicted) == pytest.approx(0.902, abs=0.003)


def test_no_threshold_changes_the_best_tags(model):
    before = model.predict_tags(X_NEW[:500], k=3)
    assert model.set_threshold("macro_f1").predict_tags(X_NEW[:500], k=3) == before


def test_propensities_are_matched_by_name():
    named = pd.DataFrame(Y, columns=list("abcdef"))
    scores = pd.DataFrame(rows(900, 0)[2], columns=named.columns)
    propensities = label_propensities(named)
    expected = propensity_scored_precision_at_k(Y, scores.to_numpy(), propensities=propensities.to_numpy(), k=2)
    found = propensity_scored_precision_at_k(named, scores, propensities=propensities[::-1], k=2)
    assert found == pytest.approx(expected)


def test_an_earlier_releases_model_takes_a_probability_but_no_promise():
    folder = Path(__file__).parents[1] / "fixtures" / "models-3"
    table = pd.DataFrame(json.loads((folder / "scores.json").read_bytes())["table"]["X"])
    model = load_model(folder / "table.model").set_threshold(0.2)
    assert model.predict(table).equals((model.predict_proba(table) > 0.2).astype(np.int64))
    with pytest.raises(ValueError, match="Fit it again"):
        model.set_threshold("recall:0.5")


def test_a_learner_without_probabilities_takes_no_threshold():
    with pytest.raises(ValueError, match="Use PROMPTCV"):
        TableRanker(PROMPT(), threshold=0.3).fit(X, Y)


def f3(grades, scores):
    return fbeta_score(grades.ravel() > 0, scores.ravel() > 0, beta=3)


@pytest.mark.parametrize(
    "make",
    [
        partial(PROMPTCV, [0.001, 1], loss="logistic", term_weights=(1, 1, 1, 1)),
        partial(AutoPROMPT, members=["least_squares"], max_landmarks=10, term_weights=(1, 1, 1, 1), cv=2),
        partial(TunedByPROLoss, PROMPT(loss="logistic"), "lam", [0.001, 1], tune_threshold=True, cv=2),
    ],
    ids=["PROMPTCV", "AutoPROMPT", "TunedByPROLoss"],
)
def test_a_measure_of_ones_own_sets_the_cut(make):
    own, usual = (make(metric=each).fit(X[:400], Y[:400]) for each in (Metric(f3, higher_is_better=True), "f1"))
    assert f3(Y_NEW, own.decision_function(X_NEW)) > f3(Y_NEW, usual.decision_function(X_NEW)) + 0.03


@pytest.mark.parametrize("sign", [1, -1])
def test_a_measure_is_followed_in_its_own_direction_and_scale(sign, tmp_path):
    metric = Metric(lambda grades, scores: sign * 100 * ndcg(grades, scores), higher_is_better=sign > 0)
    own, named = (PROMPTCV([1e-4, 1e-2, 1], (1, 1, 1, 1), metric=each).fit(X, Y) for each in (metric, "ndcg"))
    assert own.cv_losses_ == pytest.approx((sign > 0) - 100 * (1 - named.cv_losses_))
    assert load_model(save_model(own, tmp_path / "m")).decision_function(X) == pytest.approx(named.decision_function(X))


def test_a_measure_needs_a_direction():
    with pytest.raises(ValueError, match="higher_is_better"):
        PROMPTCV(metric=f3).fit(X, Y)


@pytest.mark.parametrize("k", [1, 3])
def test_propensity_scored_precision_is_its_formula(k):
    propensities = 1 / (1 + (np.log(900) - 1) * 2.5**0.55 * np.exp(-0.55 * np.log(Y.sum(axis=0) + 1.5)))
    worths = Y_NEW / propensities
    found = np.take_along_axis(worths, np.argsort(-LOG_ODDS_NEW, axis=1)[:, :k], 1).sum()
    assert label_propensities(Y) == pytest.approx(propensities)
    expected = found / np.sort(worths, axis=1)[:, -k:].sum()
    assert propensity_scored_precision_at_k(Y_NEW, LOG_ODDS_NEW, k, propensities) == pytest.approx(expected)
