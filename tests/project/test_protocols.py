"""The protocols under which we stand beside published results."""

import numpy as np
import pytest
from scipy.stats import pearsonr

from prompt_opt import PROMPT
from prompt_opt.study.methods import tuned_prompt
from support.intensities import best_cuts, intensity, mean_pearson
from support.missing_labels import WithMissingLabels, incomplete


def rankings(seed, n=400, q=5):
    return np.random.default_rng(seed).permuted(np.tile(np.arange(1.0, q + 1), (n, 1)), axis=1)


@pytest.mark.parametrize("share", [0.3, 0.6])
def test_hidden_labels_leave_the_order_of_the_others_and_nothing_else(share):
    Y = rankings(0)
    grades, mask = incomplete(Y, share, 1)
    assert mask.mean() == pytest.approx(share, abs=0.03)
    for true, given, hidden in zip(Y, grades, mask, strict=True):
        m = (~hidden).sum()
        assert given[~hidden][np.argsort(true[~hidden])] == pytest.approx(np.arange(1, m + 1) * 6 / (m + 1))
    assert (incomplete(np.where(mask, 99, Y), share, 1)[0] == grades).all()


@pytest.mark.parametrize("learner", [PROMPT(), tuned_prompt(random_state=0)], ids=["plain", "pipeline"])
def test_a_learner_gets_the_mask(learner):
    X, Y = np.random.default_rng(0).random((40, 3)), rankings(0, 40)
    grades, mask = incomplete(Y, 0.3, 1)
    scores = WithMissingLabels(learner, 0.3, 1).fit(X, Y).decision_function(X)
    assert scores == pytest.approx(learner.fit(X, np.ma.masked_array(grades, mask)).decision_function(X), abs=1e-6)


def test_intensities_are_whole_numbers_from_cuts_on_the_held_out_rows():
    rng = np.random.default_rng(0)
    Y = rng.choice(4, (600, 2), p=[0.6, 0.2, 0.15, 0.05])
    scores = np.exp(Y + rng.normal(size=Y.shape))
    predicted = [intensity(scores[300:, j], best_cuts(scores[:300, j], Y[:300, j])) for j in range(2)]
    assert set(np.ravel(predicted)) == {0, 1, 2, 3}
    expected = np.mean([pearsonr(Y[300:, j], predicted[j])[0] for j in range(2)])
    assert mean_pearson(scores[:300], Y[:300], scores[300:], Y[300:]) == pytest.approx(expected)
    assert mean_pearson(np.exp(Y), Y, np.exp(Y), Y) == pytest.approx(1)
