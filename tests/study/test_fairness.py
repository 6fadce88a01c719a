"""A study gives each method its own numbers, judges them in the right direction, and leaks nothing."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

from prompt_opt.baselines.grade_regression import GradeRegression
from prompt_opt.baselines.ranksvm import RankSVM
from prompt_opt.datasets.dataset import Dataset
from prompt_opt.datasets.orders import simulate_order
from prompt_opt.datasets.reading import read_dataset
from prompt_opt.datasets.registry import load_dataset
from prompt_opt.datasets.tickets import make_tickets
from prompt_opt.metrics import f1
from prompt_opt.metrics.registry import Metric
from prompt_opt.models.prompt import PROMPT
from prompt_opt.models.table_ranker import TableRanker
from prompt_opt.selection.splits import half_splits
from prompt_opt.study.methods import is_tuned_by_us, tuned
from prompt_opt.study.records import compact_study, load_study
from prompt_opt.study.report.statistics import holm_correction
from prompt_opt.study.report.summary import Summary, paired_table
from prompt_opt.study.run import run_study

X = np.random.default_rng(0).normal(size=(60, 4))
Y = 1.0 * np.c_[X[:, 0] > 0, X[:, 0] < 0]
METHODS = {"ridge": GradeRegression(), "constant": GradeRegression(DummyRegressor())}
study = partial(run_study, progress=False)


def pretrained(j):
    return make_pipeline(FrozenEstimator(PCA(1).fit(X * (1 + 9 * np.eye(4)[j]))), PROMPT())


def from_a_factory(j):
    class OneColumn(BaseEstimator):
        def fit(self, X, Y):
            self.model_ = PROMPT().fit(X[:, [j]], Y)
            return self

        def decision_function(self, X):
            return self.model_.decision_function(X[:, [j]])

    return OneColumn()


@pytest.mark.parametrize("make", [pretrained, from_a_factory])
def test_methods_that_differ_only_in_hidden_state_never_share_a_run(make, tmp_path):
    together = study({"d": (X, Y)}, {"good": make(0), "bad": make(3)}, 1)["pro_loss"].tolist()
    in_turn = [study({"d": (X, Y)}, {"same name": make(j)}, 1, store=tmp_path)["pro_loss"][0] for j in (0, 3)]
    assert together == in_turn
    assert together[0] < 0.5 < 1 < together[1]


def test_methods_that_are_described_alike_still_get_a_run_each():
    assert study({"d": (X, Y)}, {"a": PROMPT(), "b": PROMPT()}, 2)["key"].is_unique


def hits(Y, scores):
    return np.mean((Y > 0) == (scores > 0))


def test_a_metrics_direction_is_stored_and_never_guessed(tmp_path):
    metrics = {"macro": partial(f1, average="macro"), "declared": Metric(hits, True), "bare": hits, "f1": hits}
    fresh = study({"d": (X, Y)}, METHODS, 5, metrics, store=tmp_path)
    compact_study(tmp_path)
    for records in (fresh, load_study(tmp_path)[:]):
        assert all("win" in paired_table(records, "ridge", name).rows[0][1] for name in ("macro", "declared"))
        for name in ("bare", "f1"):
            assert Summary(records, name).means.notna().all(axis=None)
            with pytest.raises(ValueError, match="higher_is_better"):
                paired_table(records, "ridge", name)


def test_a_data_sets_groups_stay_on_one_side():
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(30), 4)
    data = Dataset(X[patient], rng.integers(0, 3, (30, 4))[patient], list("abcd"), list("wxyz"), groups=patient)
    nearest = {"1nn": GradeRegression(KNeighborsRegressor(1))}
    assert study({"d": data}, nearest, 3)["pro_loss"].mean() > 1.3  # the labels are random, so less is a leak
    with pytest.raises(ValueError, match="group on both sides"):
        study({"d": data}, nearest, KFold(2, shuffle=True, random_state=0))


def test_words_are_learned_on_the_training_part(tmp_path):
    tickets = make_tickets(80)
    tickets.to_csv(tmp_path / "t.csv", index=False)
    ((train, test),) = half_splits(80, 1)
    expected = -TableRanker(PROMPT(tol=1e-7)).fit(tickets.iloc[train], "tags").score(tickets.iloc[test], "tags")
    found = study({"t": read_dataset(tmp_path / "t.csv")}, {"PROMPT": PROMPT(tol=1e-7)}, 1)["pro_loss"][0]
    assert found == pytest.approx(expected)


def test_a_refit_for_a_new_metric_is_announced(tmp_path, capsys):
    study({"d": (X, Y)}, METHODS, 1, store=tmp_path)
    study({"d": (X, Y)}, METHODS, 1, ["jaccard"], reuse=[compact_study(tmp_path)])
    assert "2 stored runs lack jaccard" in capsys.readouterr().err


def test_holms_correction_follows_its_definition():
    assert holm_correction([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


def test_a_tuned_method_is_not_captioned_as_untuned():
    assert is_tuned_by_us(tuned(RankSVM()))
    assert not is_tuned_by_us(RankSVM())


def test_simulated_orders_do_not_depend_on_the_order_of_sums():
    rng = np.random.default_rng(0)
    words, labels = 1.0 * (rng.random((90, 40)) < 0.1), rng.random((90, 5)) < 0.5
    rows = rng.permutation(90)
    assert (simulate_order(words[rows], labels[rows]) == simulate_order(words, labels)[rows]).all()


def test_rcv1_is_loaded_without_its_leaking_columns(shared):
    published, default = load_dataset("rcv1-s1", as_published=True), load_dataset("rcv1-s1")
    assert set(published.feature_names) - set(default.feature_names) == {published.feature_names[3]}
    assert (published.X[:, 4:] != default.X[:, 3:]).nnz == 0


def test_the_tests_on_one_data_set_are_corrected_for_their_number():
    noise = np.tile([-1.0, 1.0], 5)
    values = {"first": 0 * noise, "near": 2.8 + noise, "level": noise, "also level": -noise}
    runs = [
        {"dataset": "d", "method": method, "split": split, "pro_loss": value, "status": "ok", "warnings": []}
        for method, found in values.items()
        for split, value in enumerate(found)
    ]
    records = pd.DataFrame(runs)
    p = 2 * stats.t.sf(2.8 / np.sqrt(1.1 * noise.var(ddof=1)), 9)
    assert p < 0.05 < 3 * p
    assert Summary(records, "pro_loss", ["first", "near"]).marks("d") == {"near": "•"}
    assert Summary(records, "pro_loss").marks("d") == {}
    assert paired_table(records, "first").rows[0][1] == f"-2.800 tie (p = {3 * p:.2g})"
