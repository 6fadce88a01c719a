"""Leave-one-out scores, influence and the audit, each against real refits."""

import literal
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lift import LIFTFeatures
from prompt_opt import PROMPT, PROMPTCV, AutoPROMPT, TableRanker, audit, influence, leave_one_out_scores
from prompt_opt.datasets import load_dataset, make_tickets
from prompt_opt.metrics import pro_loss
from prompt_opt.objective import LabelGraph, Loss
from prompt_opt.objective.surrogates import surrogate

X, Y = literal.toy(90)
RNG = np.random.default_rng(0)
MASK = RNG.random(Y.shape) < 0.15
OFFSET = RNG.normal(size=Y.shape) / 2
WEIGHTS = RNG.uniform(0.5, 2, len(Y))


class Exponential(Loss):
    smooth = True

    def value(self, z):
        return np.exp(-z)

    def derivative(self, z):
        return -np.exp(-z)

    def conjugate(self, u):
        return -u * np.log(np.maximum(-u, 1e-300)) + u


CASES = {
    "logistic": (PROMPT(loss="logistic"), X, {}),
    "squared hinge": (PROMPT(0.1, loss="squared_hinge"), X, {}),
    "a user's loss": (PROMPT(0.1, loss=Exponential()), X, {}),
    "sparse": (PROMPT(loss="logistic"), sparse.csr_matrix(X * (X > 0)), {}),
    "graph": (PROMPT(loss="logistic", penalty=LabelGraph(np.ones((4, 4)))), X, {}),
    "kernel": (PROMPT(3, loss="logistic", kernel="rbf", gamma=0.1), X, {}),
    "all options": (PROMPT(loss="logistic"), X, {"mask": MASK, "offset": OFFSET, "sample_weight": WEIGHTS}),
}


def refitted(model, features, grades, options, row, change):
    """The model at another weight for one row."""
    weights = options.get("sample_weight", np.ones(len(grades))).copy()
    weights[row] = 0 if change is None else weights[row] + change
    return clone(model).set_params(tol=1e-9).fit(features, grades, **options | {"sample_weight": weights})


def error_share(model, features, grades, options, rows):
    """The error of the leave-one-out scores, as a share of the true change."""
    shift = {"offset": options["offset"]} if "offset" in options else {}
    fitted = clone(model).set_params(tol=1e-9).fit(features, grades, **options)
    true = [refitted(model, features, grades, options, i, None).decision_function(features, **shift)[i] for i in rows]
    found = leave_one_out_scores(fitted, features, grades, **options)[rows]
    return np.linalg.norm(found - true) / np.linalg.norm(fitted.decision_function(features, **shift)[rows] - true)


@pytest.mark.parametrize("case", CASES)
def test_a_newton_step_is_near_real_refits(case):
    model, features, options = CASES[case]
    assert error_share(model, features, Y, options, list(range(8))) < 0.15


def by_refits(model, features, grades, units, **options):
    """Each unit's scores from a real refit without it."""
    scores = np.empty(grades.shape)
    shift = {"offset": options["offset"]} if "offset" in options else {}
    for unit in np.unique(units):
        weights = options.get("sample_weight", 1) * (units != unit)
        fitted = clone(model).fit(features, grades, **options | {"sample_weight": weights})
        scores[units == unit] = fitted.decision_function(features, **shift)[units == unit]
    return scores


@pytest.mark.parametrize("lam", [0.01, 1, 100])
@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
@pytest.mark.parametrize("width", [5, 150], ids=["narrow", "wide"])
def test_the_left_out_loss_is_that_of_real_refits(lam, loss, width, monkeypatch):
    features, grades = literal.toy(100, width, 4)
    features = features / np.sqrt(width / 5)
    model = PROMPT(lam, loss=loss).fit(features, grades)
    expected = pro_loss(grades, by_refits(model, features, grades, np.arange(100)))
    for largest in (4000, 0):
        monkeypatch.setattr("prompt_opt.solvers.leave_one_out.LARGEST_FACTORISED", largest)
        found = leave_one_out_scores(model, features, grades)
        assert pro_loss(grades, found) == pytest.approx(expected, rel=0.1)
    assert found.attrs["method"] == "50 folds"


@pytest.mark.parametrize("case", CASES)
def test_folds_are_real_refits(case):
    """With ten groups, ten folds leave out one group each."""
    model, features, options = CASES[case]
    groups = np.arange(90) % 10
    if case == "sparse":
        features = sparse.csr_matrix(X)  # its rows of zeros would be copies, and join their groups
    search = PROMPTCV([model.lam], cv=2, **{k: model.get_params()[k] for k in ("loss", "penalty", "kernel", "gamma")})
    search.set_params(tol=1e-6, offset_scales=[1]).fit(features, Y, groups=groups, **options)
    found = leave_one_out_scores(search.set_threshold("pro_loss"), features, Y, **options)
    expected = by_refits(clone(model).set_params(tol=1e-6), features, Y, groups, **options)
    assert found.attrs["method"] == "10 folds"
    assert np.asarray(found) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("copies", [2, 3])
def test_a_rows_copies_are_left_out_with_it(copies):
    features, grades = np.tile(X, (copies, 1)), np.tile(Y, (copies, 1))
    found = leave_one_out_scores(PROMPT(loss="logistic").fit(features, grades), features, grades)
    once = leave_one_out_scores(PROMPT(copies, loss="logistic").fit(X, Y), X, Y)
    assert found.attrs["method"] == "a Newton step"
    assert np.asarray(found[:90]) == pytest.approx(np.asarray(once), abs=1e-4)


@pytest.mark.parametrize(
    "change, cause",
    [
        ({"X": X[:30], "Y": Y[:30], "sample_weight": WEIGHTS[:30], "offset": OFFSET[:30]}, "there are 30"),
        ({"X": X + np.eye(*X.shape) * 0.01}, "features differ"),
        ({"Y": Y[::-1]}, "labels differ"),
        ({"mask": MASK}, "labels differ"),
        ({"sample_weight": None}, "weights differ"),
        ({"offset": -OFFSET}, "offsets differ"),
    ],
)
def test_other_rows_than_the_training_rows_are_refused(change, cause):
    given = {"X": X, "Y": Y, "sample_weight": WEIGHTS, "offset": OFFSET}
    model = PROMPT(loss="logistic").fit(X, Y, sample_weight=WEIGHTS, offset=OFFSET)
    with pytest.raises(ValueError, match=cause):
        leave_one_out_scores(model, **given | change)
    with pytest.raises(ValueError, match=cause):
        influence(model, X_test=X, Y_test=Y, test_offset=OFFSET, **given | change)


def test_a_kernel_keeps_the_landmarks_of_its_fit():
    model = PROMPT(
        1e-4, loss="logistic", kernel="rbf", max_landmarks=10, random_state=np.random.RandomState(0), tol=1e-9
    )
    seen = model.fit(X, Y).decision_function(X)
    assert np.linalg.norm(leave_one_out_scores(model, X, Y) - seen) < 0.1 * np.linalg.norm(seen)


def test_the_audit_judges_new_rows_by_the_models_own_scores():
    features, grades = literal.toy(300)
    model = PROMPT(loss="logistic").fit(features[:200], grades[:200])
    new = grades[200:].copy()
    wrong = np.argsort(-new.max(axis=1))[:3]
    new[wrong] = new[wrong] == 0
    found = audit(model, features[200:], new, top=3)
    assert (set(found.index), found.attrs["method"]) == (set(wrong), "the model's own scores")
    with pytest.raises(ValueError, match="not the rows"):
        audit(model, features[100:], grades[100:])


def test_the_audit_finds_reversed_orders_and_takes_a_weight_of_0():
    features = RNG.normal(size=(400, 5))
    grades = np.maximum(features @ RNG.normal(size=(5, 8)) + 1, 0)
    wrong = np.flatnonzero((grades > 0).sum(axis=1) >= 4)[:20]
    grades[wrong] = np.where(grades[wrong] > 0, 1 / np.maximum(grades[wrong], 1e-9), 0)
    weights = np.arange(400) % 50 > 0
    found = audit(PROMPT().fit(features, grades, weights), features, grades, sample_weight=weights)
    assert len(found) == 400
    assert len(set(found.index[:20]) & set(wrong)) >= 18


@pytest.mark.slow
@pytest.mark.parametrize("name", ["emotions", "yeast"])
def test_leave_one_out_on_real_data(shared, name):
    data = load_dataset(name)
    features = StandardScaler().fit_transform(data.X)
    assert error_share(PROMPT(0.1, loss="logistic"), features, data.Y, {}, list(range(10))) < 0.15


def test_a_table_ranker_answers_with_its_names():
    tickets = make_tickets(120)
    model = TableRanker().fit(tickets, "tags")
    left_out = leave_one_out_scores(model, tickets, "tags")
    seen = model.decision_function(tickets)
    is_tagged = np.array([[tag in row for tag in seen.columns] for row in tickets["tags"]])
    assert list(left_out.columns) == model.label_names_
    assert left_out.to_numpy()[is_tagged].mean() < seen.to_numpy()[is_tagged].mean()


@pytest.mark.parametrize("case", CASES)
def test_influence_is_the_derivative_of_the_test_loss(case):
    model, features, options = CASES[case]
    train = {name: value[:60] for name, value in options.items()}
    shift = options["offset"][60:] if "offset" in options else None

    def test_loss(row, change):
        fitted = refitted(model, features[:60], Y[:60], train, row, change)
        scores = fitted.decision_function(features[60:], offset=shift)
        return surrogate(Y[60:], np.c_[scores, np.zeros(30)], model.loss)[0] / 30

    fitted = clone(model).fit(features[:60], Y[:60], **train)
    found = influence(fitted, features[:60], Y[:60], features[60:], Y[60:], test_offset=shift, **train)
    rows = np.argsort(-abs(found))[:2]
    expected = [(test_loss(row, 0.05) - test_loss(row, -0.05)) / 0.1 for row in rows]
    assert found[rows] == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(
    "model, advice",
    [
        (PROMPT(), "squared_hinge"),
        (PROMPT(loss="logistic", penalty="l1"), "'l2'"),
        (PROMPT(loss="logistic", features=LIFTFeatures()), "Use a kernel"),
        (AutoPROMPT(members=["least_squares"], cv=2), "Use PROMPTCV"),
    ],
)
def test_what_has_no_derivative_is_refused_with_the_nearest_that_has(model, advice):
    with pytest.raises(ValueError, match=advice):
        leave_one_out_scores(model.fit(X, Y), X, Y)


@pytest.mark.parametrize(
    "model",
    [PROMPTCV(loss="logistic"), PROMPT(), make_pipeline(StandardScaler(), PROMPT(loss="squared_hinge"))],
    ids=["by leave-one-out", "by folds", "in a pipeline"],
)
def test_the_audit_finds_planted_errors(model):
    features, grades = literal.toy(300)
    wrong = np.argsort(-grades.max(axis=1))[:5]
    grades[wrong] = grades[wrong] == 0
    assert set(audit(model.fit(features, grades), features, grades, top=5).index) == set(wrong)


def test_the_audit_of_a_table_names_the_row_and_its_right_tags():
    table = pd.DataFrame({"id": [f"r{i}" for i in range(60)], "size": np.arange(60.0)}, np.arange(60) + 100)
    table["tags"] = ["small"] * 30 + ["large"] * 30
    table.loc[[101, 102], "tags"] = ["large", "?"]
    found = audit(TableRanker().fit(table, "tags"), table, "tags")
    assert found.drop(columns="score").loc[found.index[0]].tolist() == ["r1", "large", "small"]
    assert found.index[0] == 101
    assert 102 not in found.index
