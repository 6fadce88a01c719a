import numpy as np
import pytest
from scipy import stats

from prompt_opt import PROMPT
from prompt_opt.study import corrected_t_test, make_splits
from prompt_opt.study.methods import tuned

Y = np.random.default_rng(0).random((120, 4)) < [0.5, 0.3, 0.1, 0.05]


@pytest.mark.parametrize("folds", [False, True])
def test_stratified_splits_spread_the_rarest_label(folds):
    splits = make_splits(Y, 3, folds=folds, stratify=True)
    assert len({tuple(test) for _, test in splits}) == 3
    for train, test in splits:
        assert sorted([*train, *test]) == list(range(120))
        assert abs(Y[test, 3].sum() - Y[:, 3].sum() * len(test) / 120) < 1


@pytest.mark.parametrize("stratify", [False, True])
def test_a_group_is_on_one_side(stratify):
    groups = np.arange(120) % 11
    for train, test in make_splits(Y, 3, groups=groups, stratify=stratify):
        assert len(test)
        assert not set(groups[train]) & set(groups[test])


def test_the_corrected_test_widens_scipys():
    differences = np.random.default_rng(0).normal(1, 1, 10)
    plain = stats.ttest_1samp(differences, 0).statistic
    assert corrected_t_test(differences) == pytest.approx(2 * stats.t.sf(plain / np.sqrt(11), 9))


def test_a_grid_of_several_parameters():
    X = np.random.default_rng(0).normal(size=(120, 2))
    search = tuned(PROMPT(), {"lam": [1e-3, 3], "kernel": ["linear", "rbf"]}).fit(X, np.abs(X) > 0.7)[-1]
    assert search.best_params_ == {"kernel": "rbf", "lam": 3}
    assert search.cv_losses_.shape == (4, 3)
