"""Test rows must not reach training, and one study must not reach another."""

import json
import shutil

import numpy as np
import pytest
from literal import toy
from scipy import sparse
from sklearn.base import BaseEstimator

from prompt_opt import PROMPT
from prompt_opt.datasets import simulate_order
from prompt_opt.study import compact_study, half_splits, load_study, run_study

X, GRADES = toy(120)
RELEVANT = (GRADES > 0) * 1
((TRAIN, TEST),) = half_splits(120, 1)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_training_rows_get_the_orders_of_themselves_alone(form):
    grades = simulate_order(form(X), RELEVANT, train=TRAIN)
    assert (grades[TRAIN] == simulate_order(form(X[TRAIN]), RELEVANT[TRAIN])).all()


def test_a_test_rows_grades_depend_on_no_other_test_row():
    changed_X, changed_Y = X.copy(), RELEVANT.copy()
    changed_X[TEST[10:]] *= 7
    changed_Y[TEST[10:]] = 1 - changed_Y[TEST[10:]]
    kept = np.r_[TRAIN, TEST[:10]]
    expected = simulate_order(X, RELEVANT, train=TRAIN)[kept]
    assert (simulate_order(changed_X, changed_Y, train=TRAIN)[kept] == expected).all()


class Checking(BaseEstimator):
    """It fails unless its training grades are the orders of its training rows alone."""

    def fit(self, X, y):
        assert (np.asarray(y) == simulate_order(X, np.asarray(y) > 0)).all()
        assert np.max(y) > 1
        return self

    def decision_function(self, X):
        return np.zeros((len(X), 4))


def test_a_study_simulates_orders_in_each_split():
    runs = run_study({"d": (X, RELEVANT)}, {"m": Checking()}, 3, progress=False, simulate_orders=True)
    assert runs["status"].tolist() == ["ok"] * 3


class Strangers(BaseEstimator):
    """It fails if it is asked about a row that it was trained on."""

    def fit(self, X, y):
        self.seen_ = set(map(tuple, np.asarray(X)))
        return self

    def decision_function(self, X):
        assert not self.seen_ & set(map(tuple, np.asarray(X)))
        return np.zeros((len(X), 4))


def test_a_study_keeps_copies_on_one_side():
    data = {"d": (np.tile(X, (2, 1)), np.tile(GRADES, (2, 1)))}
    assert run_study(data, {"m": Strangers()}, 2, progress=False)["status"].tolist() == ["ok"] * 2


def study(store, name, **options):
    return run_study({"d": (X, GRADES)}, {"P": PROMPT()}, 2, progress=False, store=store, name=name, **options)


def test_a_study_with_another_metric_erases_nothing(tmp_path):
    expected = study(tmp_path, "a", metrics=["pro_loss"])["pro_loss"].tolist()
    shutil.rmtree(tmp_path / "scores")
    study(tmp_path, "b", metrics=["ndcg"])
    assert load_study(tmp_path, "a")["pro_loss"].tolist() == expected


def test_compacting_one_study_leaves_the_other_whole(tmp_path):
    study(tmp_path, "a")
    expected = study(tmp_path, "b")["pro_loss"].tolist()
    compact_study(tmp_path, "a").unlink()
    assert load_study(tmp_path, "b")["pro_loss"].tolist() == expected


@pytest.mark.parametrize("other", ["0", "b"])
def test_a_study_never_takes_anothers_numbers_for_its_own(tmp_path, other):
    expected = study(tmp_path, "a")["pro_loss"].tolist()
    head, *lines = map(json.loads, compact_study(tmp_path, "a").read_text().splitlines())
    for line in lines:
        line["metrics"]["pro_loss"] += 0.1
    (tmp_path / f"{other}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in [head, *lines]))
    assert study(tmp_path, "a")["pro_loss"].tolist() == expected
    compact_study(tmp_path, "a")
    assert load_study(tmp_path, "a")["pro_loss"].tolist() == expected
    assert load_study(tmp_path, other)["pro_loss"].tolist() == pytest.approx(np.add(expected, 0.1))
