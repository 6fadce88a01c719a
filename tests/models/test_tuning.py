import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline

from prompt_opt import PROMPT, PROMPTCV, TunedByPROLoss, out_of_fold_scores
from prompt_opt.baselines import BinaryRelevance, GradeRegression


def test_a_second_search_leaves_the_first_model_alone(data):
    X, Y = data
    values = [GradeRegression()]
    first, second = (TunedByPROLoss(Pipeline([("m", values[0])]), "m", values, cv=2) for _ in range(2))
    scores = first.fit(X, Y).decision_function(X)
    second.fit(-X, Y)
    assert (first.decision_function(X) == scores).all()
    assert not hasattr(values[0], "estimator_")


def test_a_tuned_precomputed_kernel_is_cut_both_ways(data):
    X, Y = data
    cut, named = (
        TunedByPROLoss(PROMPT(kernel=k, gamma=0.2, tol=1e-7), "lam", [1], cv=2) for k in ("precomputed", "rbf")
    )
    expected = out_of_fold_scores(named, X, Y, 2)
    assert out_of_fold_scores(cut, rbf_kernel(X, gamma=0.2), Y, 2) == pytest.approx(expected, abs=0.01)


def test_a_failed_refit_and_a_path_keep_the_names(data):
    X, Y = data
    model = PROMPT().fit(X, pd.DataFrame(Y, columns=list("abcd")))
    tags = model.predict_tags(X)
    list(model.score_path(X[:, :2], Y[:, :3], X[:, :2], [1]))
    with pytest.raises(ValueError, match="lam"):
        model.set_params(lam=-1).fit(X, pd.DataFrame(Y, columns=list("wxyz")))
    assert model.predict_tags(X) == tags


def test_a_classifier_with_only_probabilities_can_be_tuned(data):
    X, Y = data
    forest = RandomForestClassifier(5, random_state=0)
    expected = np.column_stack([p[:, 1] for p in clone(forest).fit(X, Y > 0).predict_proba(X)]) - 0.5
    assert (TunedByPROLoss(forest, "max_depth", [None], cv=2).fit(X, Y).decision_function(X) == expected).all()


def test_a_dense_only_learner_takes_sparse_features(data):
    X, Y = data
    model = BinaryRelevance(GaussianNB())
    expected = model.fit(X, Y).decision_function(X)
    assert model.fit(sparse.csr_matrix(X), Y).decision_function(sparse.csr_matrix(X)) == pytest.approx(expected)


def test_a_problem_with_no_pairs_warns(data):
    with pytest.warns(UserWarning, match="nothing to learn"):
        PROMPTCV([1], (0, 0, 0, 1), cv=2).fit(data[0], data[1] > 0)
