"""What holds for every learner alike."""

import literal
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.cluster import AgglomerativeClustering
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from lift import LIFT, BinaryLIFT, InformationGainFeatures, LIFTFeatures, LinearSVM, MetaLevelFeatures
from prompt_opt import PROMPT, PROMPTCV, Blend
from prompt_opt.baselines import (
    MLLS,
    BinaryRelevance,
    CalibratedLabelRanking,
    EnsembleOfChains,
    GradeRegression,
    RAkEL,
    RankSVM,
)
from prompt_opt.common.estimator import MultiLabelClassifier
from prompt_opt.metrics import macro_auc
from prompt_opt.models import Standardiser

LEARNERS = [
    PROMPT(random_state=0),
    PROMPT(features=LIFTFeatures()),
    PROMPT(kernel="rbf"),
    PROMPTCV([0.1, 1], cv=2),
    Blend([PROMPT(), MLLS()], cv=2),
    BinaryRelevance(),
    BinaryRelevance(LogisticRegression()),
    RankSVM(),
    CalibratedLabelRanking(),
    CalibratedLabelRanking(BinaryLIFT(0.3)),
    EnsembleOfChains(n_chains=3),
    EnsembleOfChains(BinaryLIFT(0.3), n_chains=3),
    RAkEL(),
    RAkEL(LogisticRegression()),
    MLLS(),
    GradeRegression(),
    LIFT(0.3),
    LIFT(features=InformationGainFeatures()),
    LIFT(features=MetaLevelFeatures()),
]
every_learner = pytest.mark.parametrize("learner", LEARNERS, ids=lambda learner: "".join(repr(learner).split()))


@every_learner
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_constant_rare_and_duplicate_labels_are_routine(data, learner, form):
    X, Y = form(data[0]), data[1]
    Y = np.column_stack([Y, Y[:, 0], np.arange(60) == 0, np.zeros(60), np.full(60, 9)])
    model = clone(learner).set_params(random_state=0).fit(X, Y)
    scores = model.decision_function(X)
    assert scores.shape == Y.shape
    assert np.isfinite(scores).all()
    assert macro_auc(Y[:, :4], scores[:, :4]) > 0.8
    assert (model.predict(X) == (scores > 0)).all()
    assert np.median(scores[:, -2]) < 0 < np.median(scores[:, -1])
    if not isinstance(learner, PROMPT | Blend):
        assert (scores[:, -2] == scores.min(axis=1)).all()
        assert (scores[:, -1] == scores.max(axis=1)).all()
    assert (clone(model).fit(X, Y).decision_function(X) == scores).all()


@every_learner
@pytest.mark.parametrize("grade", [0, 1])
def test_one_constant_label(data, learner, grade):
    with pytest.warns(UserWarning, match="nothing to learn"):
        assert (clone(learner).fit(data[0], np.full((60, 1), grade)).predict(data[0]) == grade).all()


@every_learner
def test_a_failed_refit_changes_nothing(data, learner):
    X, Y = data
    model = clone(learner).fit(X, pd.DataFrame(Y, columns=list("abcd")))
    scores = model.decision_function(X)
    with pytest.raises(ValueError):
        model.fit(X[:, :3], -2 - Y)
    assert model.label_names_ == list("abcd")
    assert (model.decision_function(X) == scores).all()


@every_learner
def test_frames_are_paired_by_their_index(data, learner):
    index = [f"row {i}" for i in range(60)]
    X, Y = (pd.DataFrame(part, index) for part in data)
    model = clone(learner).set_params(random_state=0)
    expected = model.fit(X, Y).decision_function(X), model.score(X, Y)
    assert (model.fit(X, Y.sort_index()).decision_function(X) == expected[0]).all()
    assert model.score(X, Y.sort_index()) == expected[1]


@every_learner
def test_bad_input(data, learner):
    X, Y = data
    for features, grades, cause in [
        (X * np.nan, Y, "NaN"),
        (X, Y[1:], "rows"),
        (X, -2 - Y, "negative"),
        (X[:0], Y[:0], "0 sample"),
    ]:
        with pytest.raises(ValueError, match=cause):
            clone(learner).fit(features, grades)


@pytest.mark.parametrize("base", [GaussianNB(), SVC()])
@pytest.mark.parametrize("share_of_zeros", [0, 0.9])
def test_a_base_learner_gets_a_form_of_x_that_it_can_read(base, share_of_zeros):
    X, Y = literal.toy(60, 20)
    X *= np.random.default_rng(0).random(X.shape) >= share_of_zeros
    features = LIFTFeatures(0.3, clusterer=AgglomerativeClustering(), append_original=True)
    for learner in (
        CalibratedLabelRanking(base),
        EnsembleOfChains(base, 2),
        RAkEL(base),
        LIFT(estimator=base, features=features),
    ):
        assert learner.fit(X, Y).predict(np.zeros((1, 20))).shape == (1, 4)
        assert learner.predict(X).shape == Y.shape


def expected_failures(estimator):
    if not isinstance(estimator, MultiLabelClassifier):
        return {}
    one_column = "predictions are always n × q, and the check wants a vector or a column per class"
    reasons = {
        "check_classifiers_one_label": one_column,
        "check_classifiers_train": one_column,
        "check_classifiers_classes": "Y holds grades, not class names",
        "check_classifiers_regression_target": "fractional grades are valid",
        "check_classifier_not_supporting_multiclass": "0, 1, 2 are three grades of one label, which is valid",
    }
    if isinstance(estimator, LIFT | PROMPTCV):
        names = ("check_estimator_sparse_array", "check_estimator_sparse_matrix", "check_decision_proba_consistency")
        reasons |= dict.fromkeys(names, one_column)
    if isinstance(estimator, PROMPTCV):
        reasons["check_classifier_multioutput"] = "the PRO loss's threshold is not at a probability of ½"
    if isinstance(estimator, LIFT):
        return reasons
    if isinstance(estimator, RankSVM):
        return reasons | {"check_non_transformer_estimators_n_iter": "one label forms no pair, so nothing is solved"}
    names = (f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse"))
    return reasons | dict.fromkeys(
        names, "it wants 1e-7 at the default gap; test_invariances.py compares at a tight tol"
    )


CHECKED = [PROMPT(), PROMPTCV([0.1, 1], cv=2), RankSVM(), BinaryRelevance(), Standardiser()]
CHECKED += [LIFT(), LIFTFeatures(), BinaryLIFT(), LinearSVM()]


@pytest.mark.filterwarnings("ignore:There is nothing to learn")
@parametrize_with_checks(CHECKED, expected_failed_checks=expected_failures)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
