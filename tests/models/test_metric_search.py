"""Tuning for the metric that the user wants, and skipping what cannot win."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

from prompt_opt import PROMPT, PROMPTCV, AutoPROMPT, TableRanker
from prompt_opt.metrics import f1, ndcg, precision_at_k, pro_loss

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 6))
SIGNAL = X @ rng.normal(size=(6, 20)) + 2 * rng.normal(size=(400, 20)) - np.arange(20) / 4
Y = np.argsort(np.argsort(SIGNAL)).clip(17) - 17.0  # two ordered labels in each row, so m/r is 9
FOLDS = list(KFold(2).split(X))


@pytest.mark.parametrize(
    "metric, loss",
    [
        ("pro_loss", lambda Y, scores: pro_loss(Y, scores, term_weights=(1, 1, 3, 1))),
        ("ndcg", lambda Y, scores: 1 - ndcg(Y, scores)),
        ("precision_at_1", lambda Y, scores: 1 - precision_at_k(Y, scores, 1)),
    ],
)
def test_the_search_reports_the_metric_of_separate_fits(metric, loss):
    settings = {"loss": "logistic", "term_weights": (1, 1, 3, 1), "tol": 1e-7}
    search = PROMPTCV([0.01, 1], cv=FOLDS, metric=metric, **settings).fit(X, Y)
    expected = [
        [
            loss(Y[test], PROMPT(lam, **settings).fit(X[train], Y[train]).decision_function(X[test]))
            for train, test in FOLDS
        ]
        for lam in (0.01, 1)
    ]
    assert search.cv_losses_ == pytest.approx(np.array([expected]), abs=1e-3)
    assert "term_weights" not in search.best_params_  # the user's are kept


def test_only_other_metrics_search_the_third_weight():
    assert PROMPTCV(cv=2).fit(X, Y).candidates_ == [{}]
    assert PROMPTCV(cv=2, metric="f1").fit(X, Y).candidates_[0] == {"term_weights": (1, 1, 9, 1)}
    with pytest.raises(ValueError, match="precision_at_1"):
        PROMPTCV(metric="accuracy").fit(X, Y)


@pytest.mark.parametrize("model", [TableRanker(), AutoPROMPT(cv=2, metric="f1")], ids=["default", "auto"])
def test_the_sets_have_about_the_right_size(model):
    table = pd.DataFrame(X).add_prefix("x")
    scores = np.asarray(model.fit(table[:200], Y[:200]).decision_function(table[200:]))
    papers = PROMPTCV(cv=2).fit(X[:200], Y[:200]).decision_function(X[200:])
    assert 1 < (scores > 0).sum(axis=1).mean() < 4 < (papers > 0).sum(axis=1).mean()  # the truth is 2
    assert f1(Y[200:], scores) > f1(Y[200:], papers)


def test_a_shortened_path_loses_nothing_that_matters():
    short = PROMPTCV(cv=FOLDS, loss="logistic").fit(X, Y)
    whole = PROMPTCV(short.lams_, cv=FOLDS, loss="logistic").fit(X, Y)
    assert np.isinf(short.cv_losses_).any()
    assert np.isfinite(whole.cv_losses_).all()
    assert short.cv_losses_.mean(axis=2).min() == pytest.approx(whole.cv_losses_.mean(axis=2).min(), rel=0.01)
