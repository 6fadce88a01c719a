import cvxpy as cp
import literal
import numpy as np
import pytest
from scipy import linalg
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import ClassifierChain
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, LinearSVC

from prompt_opt.baselines import (
    MLLS,
    BinaryRelevance,
    CalibratedLabelRanking,
    EnsembleOfChains,
    GradeRegression,
    RAkEL,
    RankSVM,
)
from prompt_opt.baselines.rakel import draw_labelsets
from prompt_opt.baselines.ranksvm import best_cuts


class Majority(BaseEstimator):
    """Scores every row by its training rows' positives minus negatives."""

    def fit(self, X, y):
        self.lead_, self.seen_ = float(np.sum(2 * y - 1)), X
        return self

    def decision_function(self, X):
        self.asked_ = X
        return np.full(len(X), self.lead_)


POINTS = np.arange(1.0, 6)[:, None]
BY_HAND = np.array([[1, 1, 0], [1, 0, 0], [1, 1, 0], [1, 0, 1], [0, 1, 0]])


def test_bsvm_is_liblinear_on_each_label(data):
    X, Y = data
    svm = LinearSVC(C=0.3, loss="hinge", tol=1e-8, max_iter=10**6)
    expected = np.column_stack([svm.fit(X, y > 0).decision_function(X) for y in Y.T])
    assert BinaryRelevance(C=0.3, tol=1e-9).fit(X, Y).decision_function(X) == pytest.approx(expected, abs=2e-3)
    assert (BinaryRelevance(svm, hard_outputs=True).fit(X, Y).decision_function(X) == np.sign(expected)).all()


def test_ranksvm_solves_its_own_program(data):
    X, Y = data
    A, C = literal.matrix_and_costs([literal.with_ones(X)] * 5, Y, weights=(1, 0, 0, 0))
    w = cp.Variable(A.shape[1])
    best = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + 2 * C @ cp.pos(1 - A @ w))).solve("CLARABEL")
    model = RankSVM(C=2, tol=1e-8).fit(X, Y)
    assert model.objective_ == pytest.approx(best, rel=1e-6)
    outputs = literal.with_ones(X) @ model.w_.reshape(5, -1)[:4].T
    design = literal.with_ones(outputs)
    threshold = design @ np.linalg.lstsq(design, best_cuts(outputs, Y), rcond=1e-6)[0]
    assert model.decision_function(X) == pytest.approx(outputs - threshold[:, None], abs=1e-4)


def test_ranksvms_target_threshold_makes_fewest_errors():
    cuts = best_cuts(np.array([[3.0, 1, -1, -2], [3, 1, -1, -2]]), np.array([[1, 1, 0, 0], [0, 0, 0, 0]]))
    assert cuts[0] == 0
    assert cuts[1] > 3


def test_calibrated_label_ranking_by_hand():
    # Label 0 beats 1, 2 and the calibration label; 1 beats 2 and it; it beats 2. The margins are 3, 1 and −3.
    scores = CalibratedLabelRanking(Majority()).fit(POINTS, BY_HAND).decision_function([[0]])
    assert scores[0] == pytest.approx([3 - 1 + 3 / 16, 2 - 1 + 1 / 8, 0 - 1 - 3 / 16])


def test_twin_labels_share_their_pairs_vote():
    scores = CalibratedLabelRanking(Majority()).fit(POINTS, BY_HAND[:, [0, 0]]).decision_function([[0]])
    assert scores[0] == pytest.approx([1.5 + 3 / 16] * 2)


def test_chains_by_hand():
    model = EnsembleOfChains(Majority(), 4, bootstrap=False, random_state=0).fit(POINTS, BY_HAND)
    assert model.decision_function([[7]])[0] == pytest.approx(expit([3, 1, -3]) - 0.5)
    assert len({tuple(order) for order, _ in model.chains_}) > 1
    for order, links in model.chains_:
        assert (links[2].seen_ == np.hstack([POINTS, BY_HAND[:, order[:2]]])).all()
        assert links[2].asked_.tolist() == [[7, *np.array([1, 1, 0])[order[:2]]]]


def test_sparse_chains_see_what_dense_ones_do():
    rng = np.random.default_rng(0)
    X, Y = rng.poisson(0.1, (80, 12)).astype(float), rng.integers(2, size=(80, 4))
    model = EnsembleOfChains(LogisticRegression(tol=1e-10), 1, bootstrap=False, random_state=0).fit(X, Y)
    chain = ClassifierChain(LogisticRegression(tol=1e-10), order=model.chains_[0][0]).fit(X, Y)
    assert model.sparse_
    assert model.decision_function(X) + 0.5 == pytest.approx(chain.predict_proba(X), abs=1e-6)


def test_rakels_default_learner_votes_as_libsvm_does(data):
    X, Y = data
    ours, libsvm = (RAkEL(each, random_state=0).fit(X, Y).predict(X) for each in (None, SVC(kernel="linear")))
    assert (ours == libsvm).mean() > 0.98


def test_rakel_by_hand():
    # Each label is in two of the three pairs, and a nearest neighbour votes for the training row's own labels.
    model = RAkEL(KNeighborsClassifier(1), k=2).fit(POINTS, BY_HAND)
    assert model.decision_function(POINTS) == pytest.approx(np.where(BY_HAND, 0.625, -0.625))
    labelsets = draw_labelsets(10, 3, 20, seed=0)
    assert len(set(labelsets)) == 20
    assert set(np.ravel(labelsets)) == set(range(10))


@pytest.mark.parametrize("n, d", [(60, 8), (10, 20)])
def test_mlls_is_the_generalised_eigenproblem_of_ji_et_al(n, d):
    X, Y = literal.toy(n, d)
    Z, T, alpha, beta, identity = literal.with_ones(X), np.where(Y > 0, 1, -1), 0.5, 0.1, np.eye(d + 1)
    M = Z.T @ Z / n + (alpha + beta) * identity
    fitted = np.linalg.solve(M, Z.T @ T)
    theta = np.linalg.qr(linalg.eigh(fitted @ fitted.T, identity - alpha * np.linalg.inv(M))[1][:, -2:])[0]
    U = np.linalg.solve(M - alpha * theta @ theta.T, Z.T @ T / n)
    assert MLLS(alpha, beta, 2).fit(X, Y).decision_function(X) == pytest.approx(Z @ U, abs=1e-8)


def test_grade_regression_by_hand():
    from sklearn.dummy import DummyRegressor

    model = GradeRegression(DummyRegressor()).fit([[1], [2], [3]], [[4, 2], [0, 1], [1, 0]])
    assert model.decision_function([[1]])[0] == pytest.approx([2 / 3 - 0.5, 1.5 / 3 - 0.5])
