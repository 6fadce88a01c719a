import tracemalloc

import literal
import numpy as np
import pytest
from hypothesis import given
from sklearn import metrics as sk

from prompt_opt import metrics
from prompt_opt.metrics import LIFT_METRICS, left_out, pro_loss, pro_loss_terms


@given(literal.cases(), literal.term_weights)
def test_pro_loss_is_equation_1(case, weights):
    _, Y, mask, scores = case
    sample_weight = np.arange(1, len(Y) + 1)
    expected = literal.loss_terms(Y, scores, mask)
    assert pro_loss_terms(Y, scores, mask=mask) == pytest.approx(expected.mean(axis=0))
    assert pro_loss(np.ma.array(Y, mask=mask), scores, weights, sample_weight=sample_weight) == pytest.approx(
        np.average(expected @ weights, weights=sample_weight)
    )
    strict = literal.loss_terms(Y, scores, mask, tie=0).mean(axis=0)
    assert pro_loss_terms(Y, scores, mask=mask, ties="strict") == pytest.approx(strict)


def test_a_constant_scorer_loses_half_of_each_term_and_a_reversed_one_all():
    assert pro_loss([[2, 1, 0]], [[0, 0, 0]]) == 2
    assert pro_loss([[2, 1, 0]], [[0, 0, 0]], ties="strict") == 0
    assert pro_loss([[2, 1, 0]], [[-2, -1, 1]]) == 4


def test_many_labels_need_no_square_table():
    Y = np.zeros((2, 20_000))
    Y[:, :50] = 1
    pro_loss(Y[:, :60], Y[:, :60])
    tracemalloc.start()
    loss, peak = pro_loss(Y, Y - 0.5), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert loss == 0
    assert peak < 20_000**2 / 50


@given(literal.cases())
def test_six_metrics_are_their_formulas(case):
    _, Y, mask, scores = case
    found = {name: [] for name in LIFT_METRICS}
    for grades, unknown, f in zip(Y, mask, scores, strict=True):
        y, f = grades[~unknown] > 0, f[~unknown]
        found["hamming_loss"] += list(y != (f > 0))
        if y.any():
            found["one_error"].append(np.mean(~y[f == f.max()]))
            found["coverage"].append((max(sum(f >= s) for s in f[y]) - 1) / len(y))
            found["average_precision"].append(np.mean([sum(f[y] >= s) / sum(f >= s) for s in f[y]]))
        if y.any() and not y.all():
            found["ranking_loss"].append(np.mean([a <= b for a in f[y] for b in f[~y]]))
    for grades, unknown, f in zip(Y.T, mask.T, scores.T, strict=True):
        y, f = grades[~unknown] > 0, f[~unknown]
        if y.any() and not y.all():
            found["macro_auc"].append(np.mean([(a > b) + (a == b) / 2 for a in f[y] for b in f[~y]]))
    for name, values in found.items():
        expected = np.mean(values) if values else np.nan
        assert LIFT_METRICS[name](Y, scores, mask=mask) == pytest.approx(expected, nan_ok=True), name
    for name, count in left_out(Y, mask=mask).items():
        assert count == Y.shape[name == "macro_auc"] - len(found[name])


def test_agreement_with_scikit_learn_and_on_signed_labels():
    rng = np.random.default_rng(0)
    Y, scores = rng.integers(2, size=(80, 6)), rng.normal(size=(80, 6)).round(1)
    rows = Y.std(axis=1) > 0
    Y, scores = Y[rows], scores[rows]
    expected = {
        metrics.hamming_loss: sk.hamming_loss(Y, scores > 0),
        metrics.coverage: (sk.coverage_error(Y, scores) - 1) / 6,
        metrics.ranking_loss: sk.label_ranking_loss(Y, scores),
        metrics.average_precision: sk.label_ranking_average_precision_score(Y, scores),
        metrics.macro_auc: sk.roc_auc_score(Y, scores),
    }
    for metric, value in expected.items():
        assert metric(Y, scores) == pytest.approx(value) == metric(2 * Y - 1, scores)


@pytest.mark.parametrize("metric", [pro_loss, *LIFT_METRICS.values()])
@pytest.mark.parametrize(
    "Y, scores, cause",
    [
        ([[1, 0]], [[1, np.nan]], "NaN"),
        ([[1, 0]], [[1]], "shape"),
        ([[-1, 0]], [[1, 1]], "negative"),
        ([], [], "one row"),
    ],
)
def test_bad_input(metric, Y, scores, cause):
    with pytest.raises(ValueError, match=cause):
        metric(Y, scores)
