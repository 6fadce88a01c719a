"""Probabilities, tuned thresholds, the k best tags and explanations."""

import literal
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from prompt_opt import PROMPT, PROMPTCV, AutoPROMPT, Blend, explain
from prompt_opt.metrics import f1, pro_loss
from prompt_opt.selection.calibration import calibrate
from prompt_opt.selection.cuts import best_cut
from prompt_opt.targets import parse_tags


def test_the_calibration_is_a_logistic_regression():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(2000, 5))
    Y = 1.0 * (scores - scores.max(axis=1, keepdims=True) + rng.logistic(size=scores.shape) > 0)
    ordered = np.sort(scores, axis=1)
    cells = np.c_[scores.ravel(), np.repeat(np.c_[ordered[:, -2:], scores.mean(axis=1)], 5, axis=0)]
    expected = LogisticRegression(C=1e6, tol=1e-8).fit(cells, Y.ravel()).decision_function(cells)
    assert calibrate(Y, scores).log_odds(scores).ravel() == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("measure, merit", [("f1", f1_score), ("hamming", lambda y, p: (y == p).mean())])
def test_the_cut_is_the_best_of_all(measure, merit):
    rng = np.random.default_rng(1)
    values = rng.normal(size=80).round(1)
    y = values + rng.normal(size=80) > 1
    best = max(merit(y, values > cut) for cut in [-9, *set(values)])
    assert merit(y, values > best_cut(1.0 * y[:, None], values[:, None], measure)) == pytest.approx(best)


@pytest.mark.parametrize(
    "model", [PROMPTCV([0.1, 1], cv=3), Blend([PROMPT(0.1)]), AutoPROMPT(members=["least_squares"], cv=2)], ids=type
)
def test_probabilities_and_an_f1_threshold_keep_each_rows_order(model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 4))
    Y = X @ rng.normal(size=(4, 12)) + rng.logistic(size=(500, 12)) > 3
    scores, p = model.fit(X[:150], Y[:150]).decision_function(X[150:]), model.predict_proba(X[150:])
    tuned = model.set_params(threshold="f1").fit(X[:150], Y[:150]).decision_function(X[150:])
    assert (p.argsort() == scores.argsort()).all()
    assert (tuned.argsort() == scores.argsort()).all()
    assert abs(p.mean() - Y[150:].mean()) < 0.02
    assert f1(Y[150:], tuned) > f1(Y[150:], scores) + 0.01


def test_the_k_best_whatever_the_threshold(data):
    X, Y = data
    model = PROMPTCV([1], cv=2).fit(X, Y)
    scores, table = model.decision_function(X), model.top_tags(X, 3)
    best = np.argsort(-scores)[:, :3].astype(str)
    assert [sum(parse_tags(text), []) for text in model.predict_tags(X, k=3)] == best.tolist()
    assert table["tag"].tolist() == best.ravel().tolist()
    assert table.loc[5, "place"].tolist() == [1, 2, 3]
    assert table["confidence"].tolist() == np.sort(model.predict_proba(X))[:, :0:-1].ravel().tolist()
    assert len(model.top_tags(X, 9)) == 4 * 60
    assert "confidence" not in PROMPT().fit(X, Y).top_tags(X)
    with pytest.raises(ValueError, match="k must"):
        model.predict_tags(X, k=0)


def test_a_linear_models_effects_are_its_weights_times_the_values(data):
    X, Y = data
    model = PROMPTCV([1], cv=2, threshold="f1").fit(X, Y)
    whole, row = explain(model, tags=["2"]).set_index("feature"), explain(model, X[7:8], ["2"]).set_index("feature")
    assert whole["effect"].sort_index().tolist() == pytest.approx(model.coef_[2])
    assert row["effect"].sort_index().tolist() == pytest.approx(model.coef_[2] * X[7])
    assert row["score"].iloc[0] == pytest.approx(model.decision_function(X)[7, 2])


def test_a_kernel_models_effects_find_the_feature_that_matters():
    X = np.random.default_rng(0).normal(size=(150, 3))
    model = PROMPT(kernel="rbf").fit(X, np.abs(X[:, 1]) > 0.7)
    assert explain(model, [[1, -2, 1]])["feature"][0] == "x2"


def test_no_features_give_the_order_of_the_labels_frequencies():
    Y = np.random.default_rng(0).random((400, 4)) < [0.1, 0.8, 0.3, 0.6]
    scores = literal.featureless(Y)
    assert scores.argsort().tolist() == [0, 2, 3, 1]
    assert (scores > 0).tolist() == [False, True, False, True]
    assert pro_loss(Y, np.tile(scores, (400, 1))) < pro_loss(Y, np.zeros(Y.shape))


def test_a_group_stays_in_one_fold():
    X, Y = literal.toy(30)
    noise, groups = np.random.default_rng(0).permutation(Y), np.repeat(np.arange(30), 3)
    model = PROMPTCV([100], kernel="rbf", gamma=50, cv=3)
    twins = X[groups] + 1e-6 * np.arange(90)[:, None], noise[groups]
    assert model.fit(*twins).cv_losses_.mean() < 0.5
    assert model.fit(*twins, groups=groups).cv_losses_.mean() > 1
