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
@pytest.mark.parametrize("largest, allowed", [(10_000, 0.15), (0, 0.35)], ids=["exact", "approximate"])
def test_leave_one_out_is_near_real_refits(case, largest, allowed, monkeypatch):
    monkeypatch.setattr("prompt_opt.solvers.leave_one_out.LARGEST_EXACT", largest)
    model, features, options = CASES[case]
    assert error_share(model, features, Y, options, list(range(8))) < allowed


def test_leave_one_out_among_many_labels():
    features, grades = literal.toy(200, 10, 120)
    assert error_share(PROMPT(loss="squared_hinge"), features, grades > 3, {}, [0, 1, 2]) < 0.25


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
