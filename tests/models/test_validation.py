"""Defaults that must do on new rows what they promise in validation."""

import numpy as np
import pandas as pd
import pytest
from literal import toy
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.metrics import f1_score

from prompt_opt import PROMPT, PROMPTCV, AutoPROMPT, TableRanker, evaluate_file, fit_file, out_of_fold_scores
from prompt_opt.datasets import make_tickets
from prompt_opt.metrics import macro_auc, ndcg, pro_loss
from prompt_opt.models import TableEncoder
from prompt_opt.objective import Bounds
from prompt_opt.selection.splits import make_folds
from prompt_opt.solvers.paths import DEFAULT_LAMS
from prompt_opt.targets.instances import Instances


def noisy(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 60))
    return X, (X[:, :3] @ rng.normal(size=(3, 5)) + 2 * rng.normal(size=(n, 5)) > 1) * 1


def cross_validated(model):
    return 1 - model.cv_losses_.mean(axis=2).min()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("groups", [None, np.arange(90) // 2])
def test_no_fold_divides_the_copies_of_a_row(form, groups):
    X, Y = toy(90)
    X[60:] = X[:30]
    for train, test in make_folds(3, Instances.of(form(X), Y, groups=groups), 0):
        assert not set(map(tuple, X[train])) & set(map(tuple, X[test]))
        assert groups is None or not set(groups[train]) & set(groups[test])


def test_copies_do_not_flatter_the_validation():
    X, Y = noisy(1150)
    model = TableRanker().fit(np.tile(X[:150], (3, 1)), np.tile(Y[:150], (3, 1)))
    assert cross_validated(model) == pytest.approx(ndcg(Y[150:], model.decision_function(X[150:])), abs=0.04)
    assert np.mean((model.predict_proba(X[150:]) - Y[150:]) ** 2) < Y[150:].var()


def test_copies_in_a_real_table_do_not_flatter_it(shared):
    learners = [PROMPTCV(loss="squared_hinge", metric="ndcg", random_state=seed) for seed in range(5)]
    models = [fit_file(shared / "inputs/duplicate-rows.csv", TableRanker(each)) for each in learners]
    assert np.mean(list(map(cross_validated, models))) == pytest.approx(0.635, abs=0.03)  # as for random scores


def test_out_of_fold_scores_do_not_remember_a_copy():
    rng = np.random.default_rng(0)
    X, Y = np.tile(rng.normal(size=(60, 80)), (3, 1)), np.tile(rng.integers(2, size=(60, 3)), (3, 1))
    assert macro_auc(Y, out_of_fold_scores(PROMPT(), X, Y, cv=3)) < 0.65


def test_the_rows_of_one_category_are_not_copies():
    colours = np.random.default_rng(0).choice(list("abcdefgh"), 200)
    table = pd.DataFrame({"colour": colours, "tags": [f"tag {colour}" for colour in colours]})
    assert cross_validated(TableRanker(tag_separator=",").fit(table, "tags")) > 0.99


@pytest.mark.parametrize("seed", range(2))
def test_an_uncentred_column_does_not_stop_the_path(seed):
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(1300, 5))
    Y = (Z @ rng.normal(size=(5, 6)) + rng.normal(size=(1300, 6)) + rng.normal(size=6) > 1.5) * 1
    X = np.c_[0.1 * Z, rng.integers(1990, 2020, 1300)]
    default, whole = (
        pro_loss(Y[300:], PROMPTCV(lams, cv=2).fit(X[:300], Y[:300]).decision_function(X[300:]))
        for lams in (None, DEFAULT_LAMS)
    )
    assert default <= whole + 0.02


@pytest.mark.parametrize("nested", [False, True])
def test_a_measure_that_is_blind_gives_way(nested):
    X, digits = load_digits(return_X_y=True)
    Y = np.column_stack([digits == 9] + [digits >= 8] * nested) * 1
    model = TableRanker().fit(X[::2], Y[::2])
    assert model.metric_ == "f1"
    assert f1_score(Y[1::2, 0], model.predict(X[1::2])[:, 0]) > 0.75


def test_a_blend_leaves_a_blind_measure_too():
    X, Y = toy()
    assert AutoPROMPT(metric="ndcg", cv=2).fit(X, Y[:, :1]).metric_ == "f1"


def test_a_measure_that_can_see_is_kept():
    assert TableRanker().fit(*noisy(150)).metric_ == "ndcg"


@pytest.mark.parametrize("metric", ["pro_loss", "ndcg"])
def test_a_lower_bound_of_zero_makes_every_answer_monotone(metric):
    X, Y = toy(120)
    model = PROMPTCV([0.1, 1], penalty=Bounds(0), metric=metric, loss="squared_hinge", cv=2).fit(X, Y)
    for step in np.eye(5):
        assert (model.predict_proba(X + step) >= model.predict_proba(X) - 1e-12).all()
        assert (model.predict(X + step) >= model.predict(X)).all()


def test_a_model_from_a_file_keeps_its_columns_roles(tmp_path):
    table = make_tickets(120).assign(w=2, team=np.arange(120) % 9)
    table.to_csv(tmp_path / "t.csv", index=False)
    model = fit_file(tmp_path / "t.csv", TableRanker(PROMPT(), weights="w", groups="team", drop=["messages"]))
    assert (model.weights, model.groups, model.drop) == ("w", "team", ["messages"])
    assert list(clone(model).fit(table, "tags").encoder_.columns_) == list(model.encoder_.columns_)


def dated(first, days, n, seed, effect=lambda times: 0):
    """A table in which the number `x` decides the first tag, with any `effect` of the date."""
    rng = np.random.default_rng(seed)
    times = pd.DatetimeIndex(pd.Timestamp(first) + pd.to_timedelta(rng.integers(days, size=n), "D"))
    x = rng.normal(size=n)
    first_tag = x + effect(times) + 0.3 * rng.normal(size=n) > 0
    return pd.DataFrame({"x": x, "day": times}), np.column_stack([first_tag, ~first_tag]) * 1


def accuracy(train, test, **settings):
    scores = TableRanker(**settings).fit(*train).decision_function(test[0])
    return np.mean(np.argmax(scores, axis=1) == np.argmax(test[1], axis=1))


@pytest.mark.parametrize("days", [3, 28, 120, 300, 800])
@pytest.mark.parametrize(
    "later", ["2026-09-01", *(pytest.param(day, marks=pytest.mark.slow) for day in ("2040-02-01", "1999-01-01"))]
)
def test_a_date_does_no_harm_outside_its_range(days, later):
    train, test = dated("2024-03-01", days, 300, 0), dated(later, 30, 1000, 1)
    assert accuracy(train, test) >= accuracy(train, test, drop="day") - 0.02


def test_a_running_number_does_no_harm_on_later_rows():
    train = make_tickets(400, 0).assign(number=np.arange(400))
    test = make_tickets(400, 1).assign(number=20_000 + np.arange(400))
    with_number, without = (TableRanker(PROMPT(), drop=drop).fit(train, "tags") for drop in ((), "number"))
    assert with_number.score(test, "tags") >= without.score(test, "tags") - 0.05


def test_a_number_goes_a_quarter_of_its_range_past_either_end():
    encoder = TableEncoder().fit(pd.DataFrame({"x": [0.0, 4.0, np.nan, 4.0, 0.0]}))
    scaled = encoder.transform(pd.DataFrame({"x": [-100, -0.5, np.nan, 5, 100]}))
    assert scaled.ravel() * np.std([0, 4, 2, 4, 0]) + 2 == pytest.approx([-1, -0.5, 2, 5, 5])


def test_a_burst_that_has_passed_does_no_harm():
    def burst(times):
        return 3.0 * ((times >= "2024-05-15") & (times < "2024-06-01"))

    train, test = dated("2024-03-01", 92, 600, 0, burst), dated("2024-09-01", 30, 1000, 1, burst)
    assert accuracy(train, test) >= accuracy(train, test, drop="day") - 0.02


@pytest.mark.parametrize(
    "effect, days",
    [
        (lambda times: 4.0 * (times.day_of_week >= 5) - 1.5, 60),
        (lambda times: 3 * np.sin(times.day_of_year.to_numpy() / 58.1), 730),
    ],
    ids=["weekly", "seasonal"],
)
def test_a_true_cycle_still_helps_later(effect, days):
    train, test = dated("2022-01-01", days, 600, 0, effect), dated("2025-01-01", 365, 1000, 1, effect)
    assert accuracy(train, test) >= accuracy(train, test, drop="day") + 0.2


def test_the_same_texts_score_alike_half_a_year_later(shared):
    model = fit_file(shared / "inputs/date-drift-train.csv")
    march, september = (
        evaluate_file(model, shared / f"inputs/date-drift-{name}.csv") for name in ("same-month", "september")
    )
    assert september["f1"] == pytest.approx(march["f1"], abs=0.02)
