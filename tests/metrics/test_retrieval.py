from itertools import permutations

import literal
import numpy as np
import pytest
from hypothesis import given
from scipy.stats import kendalltau
from sklearn.metrics import f1_score, ndcg_score

from prompt_opt.metrics import f1, kendall_tau, ndcg, precision_at_k, recall_at_k


def mean(values):
    return pytest.approx(np.mean(values) if values else np.nan, nan_ok=True)


@given(literal.cases())
def test_against_scikit_learn_and_scipy(case):
    _, Y, mask, scores = case
    rows = [(y[~hidden], s[~hidden]) for y, hidden, s in zip(Y, mask, scores, strict=True)]
    for k in (None, 1, 2):
        expected = [ndcg_score([y], [s], k=k) if len(y) > 1 else 1 for y, s in rows if y.any()]
        assert ndcg(Y, scores, k, mask=mask) == mean(expected)
    taus = [kendalltau(y, s).statistic if len(set(s)) > 1 else 0 for y, s in rows if len(set(y)) > 1]
    assert kendall_tau(Y, scores, mask=mask) == mean(taus)
    if not mask.all():
        assert f1(Y, scores, mask=mask) == pytest.approx(f1_score(Y[~mask] > 0, scores[~mask] > 0, zero_division=0))


@pytest.mark.parametrize("average", ["micro", "macro", "samples"])
def test_f1(data, average):
    Y = data[1]
    scores = Y - 1 + np.random.default_rng(0).normal(size=Y.shape)
    assert f1(Y, scores, average) == pytest.approx(f1_score(Y > 0, scores > 0, average=average, zero_division=0))


@given(literal.cases(most_labels=4))
def test_the_top_k_is_the_mean_over_ways_to_break_ties(case):
    _, Y, mask, scores = case
    rows = [(y[~hidden] > 0, s[~hidden]) for y, hidden, s in zip(Y, mask, scores, strict=True) if not hidden.all()]
    hits = [
        np.mean(
            [y[list(order[:2])].sum() for order in permutations(range(len(y))) if (np.diff(s[list(order)]) <= 0).all()]
        )
        for y, s in rows
    ]
    assert precision_at_k(Y, scores, 2, mask=mask) == mean(
        [h / min(2, len(y)) for h, (y, _) in zip(hits, rows, strict=True)]
    )
    assert recall_at_k(Y, scores, 2, mask=mask) == mean(
        [h / y.sum() for h, (y, _) in zip(hits, rows, strict=True) if y.any()]
    )
