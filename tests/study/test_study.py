import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import literal
import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import RidgeClassifierCV
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline

from lift import LIFT
from prompt_opt import PROMPT
from prompt_opt.common.workers import worker_count
from prompt_opt.metrics import METRICS, pro_loss, pro_loss_scorer
from prompt_opt.study import Summary, comparison_table, half_splits, load_study, run_study

ENVIRONMENT = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, Path(__file__).parents[:2]))}
COLUMNS = ["dataset", "method", "split", "status", *(name for name in METRICS if name != "pro_loss_terms")]


class Slow(PROMPT):
    def fit(self, X, y):
        time.sleep(0.2)
        return super().fit(X, y)


class Broken(BaseEstimator):
    def __init__(self, crash=False):
        self.crash = crash

    def fit(self, X, y):
        if self.crash:
            os._exit(1)
        raise RuntimeError("no luck")


class Hanging(BaseEstimator):
    def fit(self, X, y):
        time.sleep(3600)


class Leaving(BaseEstimator):
    def fit(self, X, y):
        sys.exit(0)


class Instant(BaseEstimator):
    """It needs no compiled code, so that a short time limit is safe on a busy machine."""

    def fit(self, X, y):
        self.width_ = y.shape[1]

    def decision_function(self, X):
        return np.ones((len(X), self.width_))


class Forest(RandomForestClassifier):
    pass


def study(methods, splits=2, sets=None, **options):
    return run_study(sets or {"toy": literal.toy()}, methods, splits, progress=False, **options)


def stored(store):
    return {path.name: path.stat().st_mtime_ns for path in Path(store, "runs").glob("*.json")}


def test_a_record_is_the_run_done_by_hand(data):
    X, Y = data
    records = study({"PROMPT": PROMPT(random_state=0), "forest": RandomForestClassifier(5)})
    train, test = half_splits(60, 2)[1]
    expected = pro_loss(Y[test], PROMPT(random_state=0).fit(X[train], Y[train]).decision_function(X[test]))
    assert records.set_index(["method", "split"])["pro_loss"]["PROMPT", 1] == expected
    assert (records["status"] == "ok").all()
    assert sorted([*train, *test]) == list(range(60))
    own = study({"PROMPT": PROMPT()}, KFold(3), metrics={"rows": lambda Y, scores: len(Y)})
    assert own["rows"].tolist() == [20] * 3


def test_only_runs_with_the_same_settings_are_reused(tmp_path):
    first = study({"a": PROMPT()}, store=tmp_path)
    before = stored(tmp_path)
    pd.testing.assert_frame_equal(study({"a": PROMPT()}, store=tmp_path), first)
    pd.testing.assert_frame_equal(load_study(tmp_path), first)
    assert stored(tmp_path) == before
    X, Y = literal.toy()
    changes = [
        {"methods": {"a": PROMPT(lam=1 + 1e-9)}},
        {"seed": 1},
        {"sets": {"toy": (X + 1e-9, Y)}},
        {"sets": {"toy": (X, Y > 0)}},
        {"splits": KFold(2)},
    ]
    for count, change in enumerate(changes, 2):
        study(**{"methods": {"a": PROMPT()}, **change}, store=tmp_path)
        assert len(stored(tmp_path)) == 2 * count


@pytest.mark.parametrize("crash", [False, True])
@pytest.mark.slow
def test_a_failure_is_recorded_marked_and_not_ranked(crash):
    if crash and worker_count(2) < 2:
        pytest.skip("with one core, the run would end this process")
    records = study({"bad": Broken(crash), "good": PROMPT()}, 1, n_jobs=2 if crash else 1)
    assert records["status"].tolist() == ["failed", "ok"]
    text = comparison_table(Summary(records, "pro_loss")).markdown()
    assert "failed (0 of 1" in text
    assert "Not ranked" in text
    assert "**" not in text


@pytest.mark.slow
def test_a_killed_study_resumes(tmp_path):
    code = f"from test_study import *; study({{'slow': Slow()}}, 20, store={str(tmp_path)!r})"
    with subprocess.Popen([sys.executable, "-c", code], env=ENVIRONMENT) as child:
        while len(stored(tmp_path)) < 3 and child.poll() is None:
            time.sleep(0.02)
        child.kill()
    before = stored(tmp_path)
    assert len(before) >= 3
    assert "missing" in set(load_study(tmp_path)["status"])
    assert (study({"slow": Slow()}, 20, store=tmp_path)["status"] == "ok").all()
    assert before.items() <= stored(tmp_path).items()
    assert len(stored(tmp_path)) == 20


@pytest.mark.slow
def test_dask_survives_a_killed_worker(tmp_path):
    distributed = pytest.importorskip("distributed")
    from concurrent.futures import ThreadPoolExecutor

    methods, local = {"slow": Slow(), "LIFT": LIFT()}, ["--host", "127.0.0.1", "--no-dashboard"]
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None, processes=True) as cluster:
        command = [
            sys.executable,
            "-m",
            "distributed.cli.dask_worker",
            cluster.scheduler_address,
            "--no-nanny",
            "--nthreads=1",
        ]
        workers = [subprocess.Popen([*command, *local], cwd=tmp_path, env=ENVIRONMENT) for _ in range(2)]
        try:
            cluster.wait_for_workers(2, timeout=120)
            with ThreadPoolExecutor(1) as thread:
                running = thread.submit(study, methods, 12, store=tmp_path, scheduler=cluster.scheduler_address)
                while len(stored(tmp_path)) < 4 and not running.done():
                    time.sleep(0.02)
                workers[0].kill()
                assert len(stored(tmp_path)) < 24
                records = running.result(timeout=240)
            hazards = {"crash": Broken(True), "hang": Hanging(), "good": Instant()}
            endings = study(hazards, 1, metrics=["coverage"], scheduler=cluster.scheduler_address, time_limit=2)
            assert endings["status"].tolist() == ["failed", "failed", "ok"]
            assert workers[1].poll() is None
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    pd.testing.assert_frame_equal(records[COLUMNS], study(methods, 12)[COLUMNS], check_exact=True)


def test_a_damaged_or_newer_record_is_named(tmp_path):
    study({"a": PROMPT()}, 1, store=tmp_path)
    (path,) = (tmp_path / "runs").iterdir()
    for text, cause in [("{", "damaged"), (json.dumps({"format": 99}), "newer")]:
        path.write_text(text)
        with pytest.raises(ValueError, match=f"{path.name}.*{cause}"):
            load_study(tmp_path)


def test_a_costly_method_may_have_fewer_splits_and_is_marked():
    methods = {"a": PROMPT(0.1), "b": PROMPT(1), "c": PROMPT(2)}
    whole = run_study({"toy": literal.toy()}, methods, 3, progress=False)
    part = run_study(
        {"toy": literal.toy()}, methods, 3, progress=False, fewer_splits={("toy", "b"): 1, ("toy", "c"): 0}
    )
    assert part[["method", "split"]].to_numpy().tolist() == [["a", 0], ["b", 0], ["a", 1], ["a", 2]]
    assert part["pro_loss"][1] == whole["pro_loss"][1]
    cells = comparison_table(Summary(part, "pro_loss", list(methods))).rows[0]
    assert cells[3:] == [f"{whole['pro_loss'][1]:.3f} on 1 split", "not run"]
    with pytest.raises(ValueError, match="The method in fewer_splits"):
        run_study({"toy": literal.toy()}, methods, fewer_splits={("toy", "typo"): 1})


@pytest.mark.slow
def test_a_run_that_exits_or_hangs_fails_alone():
    assert study({"exit": Leaving(), "good": PROMPT()}, 1)["status"].tolist() == ["failed", "ok"]
    records = study({"hang": Hanging(), "good": Instant()}, 1, metrics=["coverage"], time_limit=2)
    assert records["status"].tolist() == ["failed", "ok"]
    assert "limit of 2 seconds" in records["error"][0]


def test_a_scheduler_with_no_workers_or_that_is_lost(monkeypatch, capsys):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster:
        monkeypatch.setattr("prompt_opt.cluster.partitions.WORKER_WAIT_SECONDS", 0.2)
        with pytest.raises(ValueError, match="No worker joined"):
            study({"a": Instant()}, scheduler=cluster.scheduler_address)
        assert "has no workers" in capsys.readouterr().err
        closing = threading.Timer(0.5, cluster.close)
        monkeypatch.setattr("prompt_opt.cluster.tasks.await_workers", lambda *_: closing.ident or closing.start())
        with (
            pytest.importorskip("dask").config.set({"distributed.comm.timeouts.connect": "1s"}),
            pytest.raises(ConnectionError, match="Lost"),
        ):
            study({"a": Instant()}, scheduler=cluster.scheduler_address)


def test_one_rule_decides_what_a_learner_is_given(capsys):
    forest = {"n_estimators": 5, "random_state": 0}
    methods = {
        "bare": RandomForestClassifier(**forest),
        "subclassed": Forest(**forest),
        "piped": make_pipeline(Forest(**forest)),
        "searched": GridSearchCV(Forest(**forest), {}, cv=2, scoring=pro_loss_scorer),
        "ridge": RidgeClassifierCV(),
        "ours": PROMPT(random_state=0),
        "ours, searched": GridSearchCV(make_pipeline(PROMPT(random_state=0)), {}, cv=KFold(2)),
    }
    losses = study(methods, 1)["pro_loss"].tolist()
    assert len(set(losses[:4])) == 1
    assert losses[4] < 1
    assert losses[5] == losses[6]
    assert "without the order: bare, subclassed, piped, searched, ridge." in capsys.readouterr().err
