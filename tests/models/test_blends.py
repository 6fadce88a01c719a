import cvxpy as cp
import literal
import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

from prompt_opt import PROMPT, AutoPROMPT, Blend, Problem, load_model, out_of_fold_scores, save_model
from prompt_opt.baselines import BinaryRelevance, GradeRegression
from prompt_opt.ensemble.context import FoldContext, KernelFeatures
from prompt_opt.ensemble.coupling import fit_coupling
from prompt_opt.ensemble.kernel_features import feature_weights
from prompt_opt.ensemble.members import least_squares_members, margin_members
from prompt_opt.ensemble.mixture import Mixer, above_threshold
from prompt_opt.metrics import pro_loss
from prompt_opt.selection.cuts import best_cut
from prompt_opt.targets import Grades
from prompt_opt.targets.instances import Instances


def chi_square(a, b):
    return np.sum((a - b) ** 2 / (a + b))


@pytest.mark.parametrize("kernel, distance", [("laplacian", "cityblock"), ("chi2", chi_square), ("cosine", "cosine")])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_each_kernel_is_its_formula(data, kernel, distance, form):
    X, Y = np.abs(data[0]), data[1]
    distances = cdist(X, X, distance)
    K = 1 - distances if kernel == "cosine" else np.exp(-1.2 * distances / pdist(X, distance).mean())
    expected = PROMPT(kernel="precomputed", tol=1e-7).fit(K, Y).decision_function(K)
    scaled = form(1000 * X)  # the default scale makes the units irrelevant
    assert PROMPT(kernel=kernel, tol=1e-7).fit(scaled, Y).decision_function(scaled) == pytest.approx(expected, abs=0.01)


def test_chi2_refuses_negative_features(data):
    with pytest.raises(ValueError, match="not negative"):
        PROMPT(kernel="chi2").fit(*data)


def test_the_weights_are_the_optimum_of_their_convex_problem(data):
    Y, rng = data[1], np.random.default_rng(0)
    scores = [Y + rng.normal(size=Y.shape), 5 * (Y + 2 * rng.normal(size=Y.shape)), rng.normal(size=Y.shape) - Y]
    weights, shift = cp.Variable(3, nonneg=True), cp.Variable()
    A, C = literal.matrix_and_costs([np.eye(60)] * 5, Y)
    outputs = cp.hstack([np.column_stack([each.ravel("F") for each in scores]) @ weights, shift * np.ones(60)])
    cp.Problem(cp.Minimize(C @ cp.logistic(-A @ outputs))).solve("CLARABEL")
    assert Mixer(Grades.of(Y), (1, 1, 1, 1)).blend(scores)[0] == pytest.approx(weights.value, abs=0.01)


def test_the_threshold_follows_each_row():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(200, 5)) + 5 * rng.normal(size=(200, 1))
    Y = scores == scores.max(axis=1, keepdims=True)
    threshold = Mixer(Grades.of(Y), (1, 1, 1, 1)).threshold(scores)
    assert pro_loss(Y, above_threshold(scores, threshold)) < 0.1
    assert pro_loss(Y, scores - best_cut(Y, scores)) > 0.5


def test_a_blend_takes_any_learners_and_judges_them_out_of_fold():
    X, Y = literal.toy(300)
    Y = np.column_stack([Y, np.zeros(300)])
    memoriser = PROMPT(100, kernel="rbf", gamma=1e4)
    members = [("good", BinaryRelevance()), memoriser, RandomForestClassifier(5), GradeRegression()]
    blend = Blend(members, random_state=0).fit(X[:150], Y[:150])
    best = max(clone(each).fit(X[:150], Y[:150]).score(X[150:], Y[150:]) for each in (members[0][1], members[3]))
    assert blend.weights_.min() >= 0
    assert blend.score(X[150:], Y[150:]) > best - 0.02
    assert not hasattr(memoriser, "w_")
    assert not blend.predict(X)[:, -1].any()


def test_members_are_what_separate_fits_give(data):
    X, Y = data
    grades, folds, weights = Grades.of(Y), list(KFold(3).split(X)), np.ones(60)
    training = FoldContext(Instances(X, grades, weights), (1, 1, 1, 1), folds, Mixer(grades, (1, 1, 1, 1)), None)
    view = KernelFeatures(Problem.from_data(X, Y, loss="logistic"), 6)
    (margin,), (ridge, _) = margin_members(view, training), least_squares_members(view, training)
    expected = out_of_fold_scores(PROMPT(margin.lam, loss="logistic", tol=1e-8), X, Y, folds)
    assert np.abs(margin.held_out - expected).mean() < 0.05 * expected.std()
    (train, test), ones = folds[0], literal.with_ones(X)
    means = (Y[train] > 0).mean(axis=0)
    fitted = Ridge(1 / ridge.lam, fit_intercept=False).fit(ones[train], (Y[train] > 0) - means)
    assert ridge.held_out[test] == pytest.approx(fitted.predict(ones[test]) + means)


@pytest.mark.parametrize("share_of_zeros", [0, 0.85])
def test_auto_saves_and_ignores_hidden_cells(tmp_path, share_of_zeros):
    X, Y = literal.toy(50, 10, 3)
    rng = np.random.default_rng(0)
    X, mask = X * (rng.random(X.shape) >= share_of_zeros), rng.random(Y.shape) < 0.2
    model = AutoPROMPT(cv=2).fit(X, Y, mask=mask)
    loaded = load_model(save_model(model, tmp_path / "m"))
    assert (loaded.decision_function(X) == model.decision_function(X)).all()
    assert loaded.describe() == model.describe()
    assert (AutoPROMPT(cv=2).fit(X, Y + 7 * mask, mask=mask).decision_function(X) == model.decision_function(X)).all()
    assert any(each["kernel"] == "cosine" for each in model.members_) == bool(share_of_zeros)


def test_auto_finds_a_kernel_where_one_is_needed():
    X = np.random.default_rng(0).normal(size=(300, 3))
    Y = np.maximum(np.abs(X) - 0.6, 0)
    model = AutoPROMPT(members=["margin"], cv=2).fit(X[:150], Y[:150])
    assert -model.score(X[150:], Y[150:]) < 0.35
    assert sum(m["share"] for m in model.members_ if m["kernel"] == "linear") < 0.1


def test_feature_weights_are_explained_variances_and_stay_inside_their_fold():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(60, 400)), 1.0 * (rng.random((60, 3)) < 0.5)
    explained = (np.corrcoef(X.T, Y.T)[:400, 400:] ** 2 * Y.var(axis=0)).sum(axis=1)
    assert feature_weights(X, Y, np.ones(60)) == pytest.approx(explained / explained.mean())
    # Weights from all rows would find these random labels predictable.
    assert AutoPROMPT(members=["least_squares"], cv=3).fit(X, Y).cv_loss_ > 0.9


def test_a_coupling_finds_a_label_in_the_scores_of_another():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(200, 2))
    grades, scores = Grades.of(signal[:, [0, 1, 0]] > 0), np.column_stack([signal, rng.normal(size=200)])
    training = FoldContext(
        Instances.of(scores, grades), (1, 1, 1, 1), list(KFold(3).split(scores)), Mixer(grades, (1,) * 4), None
    )
    coupling, held_out = fit_coupling(scores, training)
    assert coupling.coef[2, 0] > 1
    assert pro_loss(grades, held_out) < 0.4 * pro_loss(grades, scores)
