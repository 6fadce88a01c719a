import pickle
import subprocess
import sys

import literal
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lift import LIFTFeatures
from prompt_opt import PROMPT, PROMPTCV, Problem, TunedByPROLoss, out_of_fold_scores, solve
from prompt_opt.baselines import RankSVM
from prompt_opt.metrics import pro_loss, pro_loss_scorer
from prompt_opt.models import Standardiser
from prompt_opt.selection.cuts import best_cut

KINDS = [
    {},
    {"features": LIFTFeatures(0.3)},
    {"features": LIFTFeatures(append_original=True)},
    {"kernel": "rbf"},
    {"kernel": "poly", "max_landmarks": 20},
]


@pytest.mark.parametrize("kind", KINDS)
def test_the_scores_are_those_of_the_certified_objective(data, kind):
    X, Y = data
    model = PROMPT(0.5, **kind).fit(X, Y)
    f = np.column_stack([model.decision_function(X), np.zeros(60)])
    hinge = sum(c * max(0, 1 - f[i, a] + f[i, b]) for i in range(60) for _, a, b, c in literal.pairs(Y[i], [0] * 4))
    assert model.w_ @ model.w_ / 2 + 0.5 * hinge == pytest.approx(model.objective_)
    assert model.gap_ <= 1e-3
    assert PROMPT(0.5, solver="clarabel", **kind).fit(X, Y).objective_ == pytest.approx(model.objective_, rel=1e-3)
    assert (model.predict(X) == (f[:, :-1] > 0)).all()
    assert ((model.predict_grades(X) > 0) == model.predict(X)).all()
    assert model.score(X, Y) == -pro_loss(Y, f[:, :-1]) == pro_loss_scorer(model, X, Y)
    assert (pickle.loads(pickle.dumps(model)).decision_function(X) == f[:, :-1]).all()


@pytest.mark.parametrize("kind", KINDS)
def test_sparse_input_and_data_frames_give_the_same_model(data, kind):
    X, Y = data
    model = PROMPT(tol=1e-8, **kind)
    expected = clone(model).fit(X, Y).decision_function(X)
    for form in (sparse.csc_matrix, pd.DataFrame):
        assert clone(model).fit(form(X), form(Y)).decision_function(form(X)) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("name, kernel", [("rbf", rbf_kernel), ("poly", polynomial_kernel)])
def test_a_kernel_model_solves_the_kernel_dual(data, name, kernel):
    import cvxpy as cp

    X, Y = data[0][:25], data[1][:25]
    gamma = 1 / (X.var(axis=0).sum() if name == "rbf" else 5 * X.var())
    K, rows = kernel(X, gamma=gamma), Problem.from_data(X, Y).rows()
    signs = np.eye(5)[rows.higher] - np.eye(5)[rows.lower]
    alpha, Q = cp.Variable(len(signs)), (signs @ signs.T) * (K + 1)[np.ix_(rows.instance, rows.instance)]
    dual = cp.Maximize(cp.sum(alpha) - cp.quad_form(alpha, cp.psd_wrap(Q)) / 2)
    best = cp.Problem(dual, [alpha >= 0, alpha <= rows.cost]).solve("CLARABEL")
    named = PROMPT(kernel=name, tol=1e-7).fit(X, Y)
    assert named.objective_ == pytest.approx(best, rel=1e-5)
    expected, new = named.decision_function(data[0]), kernel(data[0], X, gamma=gamma)
    assert PROMPT(kernel="precomputed", tol=1e-7).fit(K, Y).decision_function(new) == pytest.approx(expected, abs=0.01)
    called = PROMPT(kernel=lambda A, B: kernel(A, B, gamma=gamma), tol=1e-7).fit(X, Y)
    assert called.decision_function(data[0]) == pytest.approx(expected, abs=0.01)


def test_the_search_equals_a_grid_search(data):
    lams, cv = [0.001, 0.03, 1], KFold(3, shuffle=True, random_state=1)
    gammas, options = [0.01, "scale"], {"kernel": "rbf", "tol": 1e-8}
    ours = PROMPTCV(lams, cv=cv, gammas=gammas, **options).fit(*data)
    grid = GridSearchCV(PROMPT(**options), {"gamma": gammas, "lam": lams}, cv=cv).fit(*data)
    assert ours.cv_losses_.mean(axis=2).ravel() == pytest.approx(-grid.cv_results_["mean_test_score"], abs=0.01)
    assert ours.best_params_ == grid.best_params_
    assert ours.objective_ == grid.best_estimator_.objective_
    searched = TunedByPROLoss(RankSVM(tol=1e-8), "C", lams, cv=cv).fit(*data)
    assert searched.best_params_ == GridSearchCV(RankSVM(tol=1e-8), {"C": lams}, cv=cv).fit(*data).best_params_


def test_a_search_over_a_precomputed_kernel_and_inside_a_pipeline(data):
    X, Y = data
    direct = PROMPTCV([0.1, 1], kernel="rbf", gamma=0.2, cv=3).fit(X, Y)
    assert PROMPTCV([0.1, 1], kernel="precomputed", cv=3).fit(rbf_kernel(X, gamma=0.2), Y).cv_losses_ == pytest.approx(
        direct.cv_losses_, abs=0.02
    )
    pipeline = make_pipeline(StandardScaler(), PROMPTCV([0.1, 1], cv=2))
    search = GridSearchCV(
        pipeline, {"promptcv__term_weights": [(0, 0, 0, 1), (1, 1, 1, 1)]}, scoring=pro_loss_scorer, cv=2
    )
    assert search.fit(X, Y).best_index_ == 1


def test_features_are_fitted_inside_each_fold(data, monkeypatch):
    sizes, fit = [], LIFTFeatures.fit
    monkeypatch.setattr(LIFTFeatures, "fit", lambda self, X, y: sizes.append(len(X)) or fit(self, X, y))
    PROMPTCV([0.1, 1], features=LIFTFeatures(), cv=3).fit(*data)
    assert sizes == [40] * 6 + [60]  # the search, the winner's folds again for the probabilities, and the last fit


@pytest.mark.parametrize("model", [PROMPT(), PROMPT(features=LIFTFeatures()), PROMPTCV([0.1, 1], cv=2), RankSVM()])
def test_what_a_mask_hides_has_no_effect(data, model):
    X, Y = data
    mask = np.random.default_rng(0).random(Y.shape) < 0.3
    first = clone(model).fit(X, Y, mask=mask).decision_function(X)
    assert (clone(model).fit(X, np.ma.array(np.where(mask, np.nan, Y), mask=mask)).decision_function(X) == first).all()
    assert not np.allclose(clone(model).fit(X, Y).decision_function(X), first)


def test_a_sample_weight_is_a_repeated_row(data):
    X, Y = data
    counts = np.arange(60) % 3
    repeated = solve(Problem.from_data(X.repeat(counts, axis=0), Y.repeat(counts, axis=0)), tol=1e-7)
    assert PROMPT(tol=1e-7).fit(X, Y, sample_weight=counts).objective_ == pytest.approx(repeated.objective, rel=1e-6)


def test_tags_go_in_and_come_out():
    tags = ["a > b", "b > a", "c", ""]
    assert PROMPT(100).fit(np.eye(4), tags).predict_tags(np.eye(4)) == tags


def test_out_of_fold_scores_keep_the_grades(data):
    X, Y = data
    scores = out_of_fold_scores(PROMPT(), X, Y, KFold(2))
    assert (scores[:30] == PROMPT().fit(X[30:], Y[30:]).decision_function(X[:30])).all()


def test_the_tuned_threshold_beats_every_other(data):
    Y = data[1]
    scores = (Y + np.random.default_rng(0).normal(size=Y.shape)).round(1)
    assert (
        pro_loss(Y, scores - best_cut(Y, scores))
        <= min(pro_loss(Y, scores - t) for t in np.arange(-3, 5, 0.03)) + 1e-12
    )


def test_scaling_and_imputation_come_from_the_training_rows():
    scaler = Standardiser().fit([[1, 5], [3, 5], [np.nan, 5]])
    assert scaler.transform([[np.nan, 5], [4, 6]]) == pytest.approx(np.array([[0, 0], [2 / np.sqrt(2 / 3), 1]]))
    scaled = Standardiser().fit_transform(sparse.csr_matrix([[0, -4], [2, 1]]))
    assert sparse.issparse(scaled)
    assert scaled.toarray().tolist() == [[0, -1], [1, 0.25]]


@pytest.mark.parametrize(
    "model, cause",
    [
        (PROMPT(lam=-1), "lam"),
        (PROMPT(kernel="sigmoid"), "kernel"),
        (PROMPT(kernel="rbf", gamma="auto"), "gamma"),
        (PROMPT(kernel="rbf", features=LIFTFeatures()), "not both"),
        (PROMPT(kernel="precomputed"), "square"),
        (PROMPT(kernel=lambda A, B: -A @ B.T), "semidefinite"),
        (PROMPT(features=StandardScaler()), "block per label"),
        (PROMPTCV([]), "lams"),
        (PROMPTCV(cv=1), "cv"),
    ],
)
def test_bad_parameters(data, model, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        model.fit(*data)


@pytest.mark.parametrize("kind, limit", [({"features": LIFTFeatures()}, 0.345), ({"kernel": "rbf"}, 0.33)])
def test_scene_with_richer_features(shared, kind, limit):
    scene = np.load(shared / "reference" / "scene.npz")
    assert -PROMPT(**kind).fit(scene["X_train"], scene["Y_train"]).score(scene["X_test"], scene["Y_test"]) < limit


@pytest.mark.parametrize(
    "package, absent",
    [("prompt_opt.persistence", {"cvxpy", "matplotlib"}), ("lift", {"prompt_opt.objective", "prompt_opt.models"})],
)
def test_what_an_import_leaves_unloaded(package, absent):
    loaded = subprocess.check_output([sys.executable, "-c", f"import sys, {package}; print(*sys.modules)"], text=True)
    assert not absent & set(loaded.split())


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: make_pipeline(Standardiser(), model),
        lambda model: GridSearchCV(make_pipeline(model), {}, cv=KFold(2), scoring=pro_loss_scorer),
    ],
    ids=["alone", "pipeline", "search"],
)
def test_the_scorer_matches_labels_by_name(wrap):
    X = np.eye(3)
    model = wrap(PROMPT(100)).fit(np.vstack([X, X]), [["a"], ["b"], ["c"]] * 2)
    assert pro_loss_scorer(model, X[1:], [["b"], ["c"]]) == 0
    # The last row's z is below all three others and the threshold, and c is wrongly above it.
    assert pro_loss_scorer(model, X, [["a"], ["b"], ["z"]]) == pytest.approx(-(1 + 1 + 1 / 3) / 3)
    assert pro_loss_scorer(model, X[:1], [[]]) == pytest.approx(-1 / 3)
    assert pro_loss_scorer(model, X, pd.DataFrame(X[:, ::-1], columns=["c", "b", "a"])) == 0
    with pytest.raises(ValueError, match="lacks 1 of the model's labels, such as 'c'"):
        pro_loss_scorer(model, X, pd.DataFrame(X, columns=["a", "b", "z"]))


def test_tags_cannot_score_a_model_without_label_names():
    with pytest.raises(ValueError, match="without label names"):
        PROMPT().fit(np.eye(2), np.eye(2)).score(np.eye(2), [["b"], ["a"]])
