"""Fits on real Dask worker processes."""

import itertools
import os
import signal

import literal
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.pipeline import make_pipeline

from prompt_opt import PROMPT, PROMPTCV, Problem, load_model, save_model
from prompt_opt.cli import main
from prompt_opt.datasets import make_tickets
from prompt_opt.models import Standardiser
from prompt_opt.solvers import SOLVERS, Stream
from prompt_opt.solvers.spread_dcd import SpreadDCD
from prompt_opt.targets import format_tags

distributed, dask = pytest.importorskip("distributed"), pytest.importorskip("dask")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")
X, Y = literal.toy(90)
LOCAL = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1, "silence_logs": 50}


def disturbed(kind, event):
    class Disturbed(kind):
        def __call__(self, task):
            steps = super().__call__(task)
            yield from itertools.islice(steps, 3)
            event()
            yield from steps

    return Disturbed()


def arrays_give_the_outside_optimum(tmp_path):
    rng, features = np.random.default_rng(0), da.from_array(X, ((40, 0, 30, 20), (2, 3)))
    mask, weights = rng.random(Y.shape) < 0.1, np.r_[np.zeros(40), rng.random(50)]
    model = PROMPT(0.1, tol=0.01).fit(
        features, da.from_array(Y, 25).map_blocks(sparse.csr_matrix), weights, da.from_array(mask, 50)
    )
    problem = Problem.from_data(X, Y, 0.1, sample_weight=weights, mask=mask)
    assert model.converged_
    assert model.objective_ == pytest.approx(problem.objective(model.w_))
    assert model.lower_bound_ <= PROMPT(0.1, solver="clarabel", tol=1e-6).fit(X, Y, weights, mask).objective_
    scores = model.decision_function(features)
    assert isinstance(scores, da.Array)
    assert np.allclose(scores.compute(), model.decision_function(X))
    assert model.top_tags(features, 2).compute()["tag"].to_dict() == model.top_tags(X, 2)["tag"].to_dict()
    assert model.score(features, Y, weights) == pytest.approx(model.score(X, Y, weights))
    assert np.allclose(load_model(save_model(model, tmp_path / "m")).decision_function(X), scores)
    for wrong, cause in [(Y[:80], "90 rows but Y has 80"), (da.from_array(-Y, 30), "negative grade")]:
        with pytest.raises(ValueError, match=cause):
            model.fit(features, wrong)
    with pytest.raises(ValueError, match="all the rows in one process"):
        PROMPT(solver="dcd").fit(features, Y)


def frames_are_scaled_searched_and_answered_in_place():
    table = pd.DataFrame(1e6 + X, columns=list("abcde")).assign(tags=[format_tags(row, "wxyz") for row in Y])
    table.loc[3, "a"], table.loc[89, "tags"] = np.nan, "late > w"
    frame = dd.from_pandas(table, 2)
    features, scaler = frame[list("abcde")], Standardiser().fit(table[list("abcde")])
    model = make_pipeline(Standardiser(), PROMPTCV([1e-4, 0.03], cv=2, tol=0.03)).fit(features, frame["tags"])
    assert np.allclose(model[0].scale_, scaler.scale_)
    assert np.allclose(model[0].centre_, scaler.centre_, atol=1e-7, rtol=0)
    assert model[1].label_names_ == ["late", *"wxyz"]
    assert model[1].lam_ == 0.03
    assert model[1].converged_
    local = PROMPTCV([0.03], cv=2).fit(scaler.transform(table[list("abcde")]), table["tags"])
    assert model[1].cv_losses_[0, 1].mean() == pytest.approx(local.cv_losses_.mean(), abs=0.2)
    assert np.allclose(model.predict_proba(features).compute(), model.predict_proba(table[list("abcde")]))
    assert model[1].predict_tags(model[0].transform(features)).compute().tolist() == model[1].predict_tags(
        scaler.transform(table[list("abcde")])
    )


def the_command_reads_its_files_on_the_workers(address, tmp_path):
    tickets = make_tickets(160)
    for name, part in {"a": tickets[:100], "b": tickets[100:]}.items():
        part.to_csv(tmp_path / f"part-{name}.csv", index=False)
    for out, flags in {"here": [], "there": ["--scheduler", address]}.items():
        assert main(["fit", str(tmp_path / "part-*.csv"), "--lam", "0.03", "--out", str(tmp_path / out), *flags]) == 0
    here, there = load_model(tmp_path / "here"), load_model(tmp_path / "there")
    assert there.solver_ == "stream"
    assert there.objective_ == pytest.approx(here.objective_, rel=1e-3)
    assert np.allclose(here.featureless_, there.featureless_)
    assert np.allclose(here.decision_function(tickets), there.decision_function(tickets), atol=0.1)


def a_killed_worker_costs_only_time(client, monkeypatch):
    """It dies after `auto` has turned to the solver whose multipliers it holds."""
    victim, thin = min(client.run(os.getpid).values()), X * (np.abs(X) > 1.7)
    thin = np.hstack([thin, np.zeros((90, 3))])
    monkeypatch.setitem(SOLVERS, "stream", Stream(max_iter=2))
    monkeypatch.setitem(SOLVERS, "spread-dcd", disturbed(SpreadDCD, lambda: os.kill(victim, signal.SIGKILL)))
    model = PROMPT(0.3).fit(da.from_array(thin, 23), da.from_array(Y, 23))
    assert victim not in client.run(os.getpid).values()
    assert model.converged_
    assert model.solver_ == "spread-dcd"
    assert model.lower_bound_ - 1e-7 <= literal.optimum(thin, Y, 0.3) <= model.objective_ + 1e-7


@pytest.mark.slow
def test_on_two_worker_processes(tmp_path, monkeypatch):
    """One test, since each cluster takes seconds to start."""
    with distributed.LocalCluster(n_workers=2, **LOCAL) as cluster, distributed.Client(cluster) as client:
        arrays_give_the_outside_optimum(tmp_path)
        frames_are_scaled_searched_and_answered_in_place()
        the_command_reads_its_files_on_the_workers(cluster.scheduler_address, tmp_path)
        a_killed_worker_costs_only_time(client, monkeypatch)


def test_a_lost_scheduler_is_named():
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "1s"}),
        distributed.LocalCluster(n_workers=1, processes=False, protocol="tcp", **LOCAL) as cluster,
        distributed.Client(cluster.scheduler_address),
        pytest.raises(ConnectionError, match="Lost the Dask scheduler"),
    ):
        PROMPT(solver=disturbed(Stream, cluster.close)).fit(da.from_array(X, 45), Y)


def test_without_a_client_a_dask_array_is_an_array():
    scores = PROMPT().fit(da.from_array(X, 45), da.from_array(Y, 45)).decision_function(da.from_array(X, 45))
    assert type(scores) is np.ndarray
    assert np.allclose(scores, PROMPT().fit(X, Y).decision_function(X))


@pytest.mark.slow
def test_dask_pairs_rows_by_index_and_refuses_lists_that_became_text():
    features = pd.DataFrame(X, [f"t{i:03}" for i in range(90)])
    backwards = pd.DataFrame(Y, features.index)[::-1]
    lists = pd.Series([["b", "a"], ["a"]] * 45, features.index)
    expected = PROMPT(tol=1e-6).fit(X, Y).objective_
    with distributed.Client(processes=False, n_workers=1, protocol="tcp://", **LOCAL):
        lazy = dd.from_pandas(features, 3)
        for labels in (backwards, dd.from_pandas(backwards, 2, sort=False)):
            assert PROMPT().fit(lazy, labels).objective_ == pytest.approx(expected, rel=2e-3)
        with pytest.raises(ValueError, match="convert-string"):
            PROMPT().fit(lazy, dd.from_pandas(lists, 2))
        with dask.config.set({"dataframe.convert-string": False}):
            found = PROMPT().fit(lazy, dd.from_pandas(lists, 2)).objective_
        assert found == pytest.approx(PROMPT().fit(features, lists).objective_, rel=2e-3)
