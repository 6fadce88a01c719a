import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, StandardScaler

from lift import LIFT, InformationGainFeatures, LIFTFeatures, MetaLevelFeatures
from prompt_opt import PROMPT, PROMPTCV, leave_one_out_scores, load_model, save_model
from prompt_opt.baselines.ranksvm import RankSVM
from prompt_opt.ensemble.blend import Blend
from prompt_opt.models import ConvexPROMPT, Standardiser
from prompt_opt.objective import LinearPredictor
from prompt_opt.persistence import foreign

FIXTURES = Path(__file__).parents[1] / "fixtures"
KINDS = {
    "linear": PROMPT(0.5, (1, 2, 1, 1), random_state=3),
    "search": make_pipeline(
        Standardiser(), PROMPTCV(np.array([0.1, 1]), cv=KFold(2), candidates=[{"features": LIFTFeatures()}])
    ),
    "family": PROMPT(loss="logistic", penalty="group", penalty_ratio=0.5),
    "lift": PROMPT(features=LIFTFeatures(clusterer=KMeans(), append_original=True)),
    "lift-step": make_pipeline(LIFTFeatures(metric="cityblock"), PROMPT(fit_intercept=False)),
    "information-gain": PROMPT(features=InformationGainFeatures()),
    "LIFT": LIFT(random_state=0),
    "LIFT-IG": make_pipeline(Standardiser(), LIFT(features=InformationGainFeatures(), random_state=0)),
    "LIFT-MLF": LIFT(features=MetaLevelFeatures(2), estimator=LogisticRegression(), random_state=0),
    "meta-level": PROMPT(features=MetaLevelFeatures(2)),
    "rbf": make_pipeline(SimpleImputer(), MaxAbsScaler(), PROMPT(kernel="rbf")),
    "nystroem": make_pipeline(StandardScaler(with_mean=False), PROMPT(kernel="poly", max_landmarks=10)),
}


@pytest.fixture
def saved(data, tmp_path):
    return save_model(PROMPT().fit(*data), tmp_path / "m.model")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, lambda X: pd.DataFrame(X, columns=list("vwxyz"))])
def test_a_loaded_model_gives_identical_scores(data, tmp_path, kind, form):
    X, Y = form(data[0]), pd.DataFrame(data[1], columns=["=cmd", "a_b & c%", "$x$", "é"])
    model = clone(KINDS[kind]).fit(X, Y)
    loaded = load_model(save_model(model, tmp_path / "m"))
    assert (loaded.decision_function(X) == model.decision_function(X)).all()
    assert loaded.score(X, Y) == model.score(X, Y)
    same_bytes = save_model(loaded, tmp_path / "again").read_bytes() == (tmp_path / "m").read_bytes()
    assert same_bytes or kind == "LIFT-MLF"  # skops numbers a foreign step's objects anew each time


def test_settings_and_certificate_are_kept(data, tmp_path):
    X, Y = data
    model = PROMPT(0.5, (1, 2, 1, 1), kernel="precomputed").fit(X @ X.T, Y)
    loaded = load_model(save_model(model, tmp_path / "m"))
    assert loaded.get_params() == model.get_params()
    assert (loaded.gap_, loaded.history_) == (model.gap_, model.history_)
    assert (loaded.decision_function(X @ X.T) == model.decision_function(X @ X.T)).all()


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("models-*/*.model")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_models_of_every_release_still_open(path):
    expected = json.loads((path.parent / "scores.json").read_bytes())[path.stem]
    model, X = load_model(path), pd.DataFrame(X) if isinstance(X := expected["X"], dict) else X
    assert np.asarray(model.decision_function(X)) == pytest.approx(np.array(expected["scores"]), abs=1e-9)
    if "probabilities" in expected:
        assert np.asarray(model.predict_proba(X)) == pytest.approx(np.array(expected["probabilities"]), abs=1e-9)
    if "predicted" in expected:
        assert np.asarray(model.predict(X)).tolist() == expected["predicted"]
    if "tags" in expected:
        assert model.predict_tags(X) == expected["tags"]
    if "trained_on" in expected:  # the model still knows its training rows
        assert leave_one_out_scores(model, X, expected["trained_on"]).shape == np.shape(expected["scores"])
    for threshold, predicted in expected.get("under_thresholds", {}).items():
        assert np.asarray(model.set_threshold(threshold).predict(X)).tolist() == predicted


def test_any_damage_is_noticed_or_harmless(saved, data):
    content, expected = saved.read_bytes(), load_model(saved).decision_function(data[0])
    for place in range(0, len(content), 7):
        for damaged in (content[:place], content[:place] + bytes([content[place] ^ 0x55]) + content[place + 1 :]):
            saved.write_bytes(damaged)
            try:
                assert (load_model(saved).decision_function(data[0]) == expected).all()
            except ValueError as error:
                assert "m.model is damaged" in str(error)


@pytest.mark.parametrize(
    "tree, cause",
    [({"format": 99}, "newer.*upgrade"), ({"format": 1, "steps": [["", {"kind": "os.system"}]]}, "damaged")],
)
def test_a_newer_or_foreign_file(tmp_path, tree, cause):
    with zipfile.ZipFile(tmp_path / "m", "w") as archive:
        archive.writestr("model.json", json.dumps(tree))
    with pytest.raises(ValueError, match=cause):
        load_model(tmp_path / "m")


def test_a_failed_save_leaves_the_old_file(saved, data, monkeypatch):
    before = saved.read_bytes()
    refused = [
        PROMPT(kernel=lambda A, B: A @ B.T),
        make_pipeline(FunctionTransformer(lambda X: X), PROMPT()),
        RankSVM(),
    ]
    for model in [PROMPT(), *(each.fit(*data) for each in refused)]:
        with pytest.raises((ValueError, TypeError), match="cannot be saved|takes PROMPT|not fitted"):
            save_model(model, saved)
    monkeypatch.setattr(os, "fsync", lambda _: os.close(-1))
    with pytest.raises(OSError):
        save_model(PROMPT(2).fit(*data), saved)
    assert saved.read_bytes() == before
    assert os.listdir(saved.parent) == [saved.name]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("strategy", ["mean", "constant"])
def test_a_wholly_missing_column_saves_and_loads(data, tmp_path, strategy):
    X = np.column_stack([data[0], np.full(60, np.nan)])
    imputer = SimpleImputer(strategy=strategy, fill_value=2, keep_empty_features=True)
    model = make_pipeline(StandardScaler(), imputer, PROMPT()).fit(X, data[1])
    assert (load_model(save_model(model, tmp_path / "m")).decision_function(X) == model.decision_function(X)).all()


def test_what_would_not_load_is_not_saved(data, tmp_path):
    model = PROMPT().fit(*data)
    model.coef_[0, 0] = np.nan
    with pytest.raises(ValueError, match="would not load"):
        save_model(model, tmp_path / "m")


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(FunctionTransformer(np.tanh), PCA(3), make_pipeline(StandardScaler(), PROMPTCV([1], cv=2))),
        Blend([make_pipeline(PCA(4), PROMPT()), RandomForestClassifier(5)], cv=2, threshold="f1", random_state=0),
    ],
    ids=["steps", "blend"],
)
def test_other_libraries_steps_are_saved(data, tmp_path, model):
    X, Y = data
    loaded = load_model(save_model(model.fit(X, Y), tmp_path / "m"))
    assert (loaded.decision_function(X) == model.decision_function(X)).all()
    assert (loaded.predict_proba(X) == model.predict_proba(X)).all()


def test_a_cvxpy_models_predictor_is_saved(data, tmp_path):
    model = ConvexPROMPT(constraints=lambda model: [model.coef >= 0]).fit(*data)
    for each in (model, LinearPredictor(model.coef_, model.intercept_)):
        loaded = load_model(save_model(each, tmp_path / "m"))
        assert (loaded.decision_function(data[0]) == model.decision_function(data[0])).all()


def test_a_step_that_would_run_code_or_read_astray_is_not_loaded(data):
    from skops import io

    forest = RandomForestClassifier(1).fit(*data)
    forest.estimators_[0].tree_.children_left[0] = 10**6
    for step, cause in ((FunctionTransformer(os.getcwd), "getcwd"), (forest, "points outside")):
        with pytest.raises((TypeError, ValueError), match=cause):
            foreign.loaded(np.frombuffer(io.dumps(step), np.uint8))


def test_a_pipeline_keeps_the_form_of_its_output(data, tmp_path):
    X = pd.DataFrame(data[0], columns=list("abcde"))
    model = make_pipeline(StandardScaler(), make_column_transformer((Standardiser(), ["a", "b"])), PROMPT())
    model.set_output(transform="pandas").fit(X, data[1])
    assert load_model(save_model(model, tmp_path / "m")).decision_function(X) == pytest.approx(
        model.decision_function(X)
    )


def test_a_step_that_this_scikit_learn_cannot_run_names_the_versions(data, tmp_path, monkeypatch):
    model = make_pipeline(PCA(2), PROMPT()).fit(*data)
    with monkeypatch.context() as patch, pytest.warns(UserWarning):
        patch.setattr("sklearn.base.__version__", "1.0.2")
        save_model(model, tmp_path / "m")
        patch.undo()
        assert load_model(tmp_path / "m").predict(data[0]).shape == (60, 4)
    monkeypatch.setattr(PCA, "transform", lambda self, X: self._state_that_is_new)
    with pytest.raises(ValueError, match="Install scikit-learn==1.0.2"), pytest.warns(UserWarning):
        load_model(tmp_path / "m")
