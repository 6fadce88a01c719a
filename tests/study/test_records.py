import importlib
import inspect
import shutil
import sys
from pathlib import Path

import literal
import pandas as pd
import pytest

from prompt_opt import PROMPT
from prompt_opt.metrics import pro_loss
from prompt_opt.study import compact_study, load_study, run_study
from prompt_opt.study.report.summary import Summary

FIXTURES = Path(__file__).parents[1] / "fixtures"
METHOD = """
import numpy as np
from sklearn.base import BaseEstimator

class Mine(BaseEstimator):
    def fit(self, X, y):
        self.width_ = y.shape[1]

    def decision_function(self, X):
        {call}
        return np.full((len(X), self.width_), level())
"""


def study(store, methods=None, splits=2, **options):
    methods = methods or {"PROMPT": PROMPT()}
    return run_study({"toy": literal.toy()}, methods, splits, store=store, progress=False, **options)


@pytest.fixture
def no_fits(monkeypatch):
    """Call it, and from then on any run that is not reused fails."""
    return lambda: monkeypatch.setattr(PROMPT, "fit", None)


@pytest.mark.parametrize("top, inside", [("from my_helper import level", ""), ("", "from my_helper import level")])
@pytest.mark.parametrize("edited", ["my_helper", "my_constants"])
def test_an_edit_to_any_file_behind_a_method_is_noticed(tmp_path, monkeypatch, capsys, top, inside, edited):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    files = {
        "my_method": top + METHOD.format(call=inside),
        "my_helper": "from my_constants import LEVEL\ndef level():\n    return LEVEL * 1",
        "my_constants": "LEVEL = 1",
    }

    def hamming():
        for name, text in files.items():
            (tmp_path / f"{name}.py").write_text(text)
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        return study(tmp_path / "store", {"mine": importlib.import_module("my_method").Mine()})["hamming_loss"][0]

    first = hamming()
    files[edited] += "  # a remark"
    assert hamming() == first
    assert "Reused 2 of 2 runs" in capsys.readouterr().err
    files[edited] = files[edited].replace(" 1", " -1")
    assert hamming() == pytest.approx(1 - first)
    assert "Reused" not in capsys.readouterr().err


def test_code_with_no_file_is_never_reused(tmp_path, capsys):
    for level in (1, -1):
        exec(METHOD.format(call=""), names := {"__name__": "notebook", "level": lambda level=level: level})
        records = study(tmp_path, {"mine": names["Mine"]()})
        assert "no source file" in capsys.readouterr().err
        assert records["pro_loss_terms_2"][0] == pytest.approx(float(level < 0), abs=0.1)


def test_another_version_of_ours_is_not_reused(tmp_path, monkeypatch, no_fits):
    study(tmp_path)
    no_fits()
    monkeypatch.setattr("prompt_opt.study.planning.__version__", "99.0")
    assert set(study(tmp_path)["status"]) == {"failed"}


def test_a_new_metric_or_parameter_needs_no_new_fit(tmp_path, monkeypatch, no_fits):
    expected = study(None)
    study(tmp_path, metrics=["coverage"])
    no_fits()
    init, get_params = PROMPT.__init__, PROMPT.get_params
    model = PROMPT()
    added = inspect.Parameter("novelty", inspect.Parameter.KEYWORD_ONLY, default=3)
    signature = inspect.signature(init)
    monkeypatch.setattr(
        init, "__signature__", signature.replace(parameters=[*signature.parameters.values(), added]), raising=False
    )
    model.novelty = 3
    assert get_params(model)["novelty"] == 3
    records = study(
        tmp_path, {"PROMPT": model}, metrics={"pro_loss": pro_loss, "mean": lambda Y, scores: scores.mean()}
    )
    assert records["pro_loss"].tolist() == expected["pro_loss"].tolist()
    assert "coverage" not in records
    changed = study(tmp_path, {"PROMPT": model}, metrics={"mean": lambda Y, scores: scores.mean() + 1})
    assert changed["mean"].tolist() == (records["mean"] + 1).tolist()


@pytest.mark.parametrize("version", [1, 2, 3])
def test_stores_of_every_format_open_and_resume(tmp_path, version):
    store = shutil.copytree(FIXTURES / f"study-{version}", tmp_path / "store")
    records = load_study(store)
    assert records["status"].tolist() == ["ok", "failed"]
    assert "no luck" in records["error"][1]
    assert records["pro_loss"][0] == pytest.approx(study(None, splits=1)["pro_loss"][0], abs=1e-9)
    assert Summary(records, "pro_loss").lower_is_better
    assert not Summary(records, "macro_auc").lower_is_better
    compact_study(store)
    pd.testing.assert_frame_equal(load_study(store), records, check_like=True)
    assert study(store)["status"].tolist() == ["ok", "ok"]


@pytest.mark.parametrize("other", ["a", "z"])
def test_another_study_of_the_same_runs_changes_no_number(tmp_path, other):
    ours = study(tmp_path / "here", name="m")
    theirs = study(tmp_path / "there", name=other)
    compact_study(tmp_path / "here", "m")
    compact_study(tmp_path / "there", other).rename(tmp_path / "here" / f"{other}.jsonl")
    assert list(ours["key"]) == list(theirs["key"])
    assert list(load_study(tmp_path / "here", "m")["fit_seconds"]) == list(ours["fit_seconds"])
    assert list(load_study(tmp_path / "here", other)["fit_seconds"]) == list(theirs["fit_seconds"])


def test_a_compact_study_is_one_file_and_loses_nothing(tmp_path, no_fits):
    records = study(tmp_path, splits=3)
    path = compact_study(tmp_path)
    assert list(tmp_path.rglob("*.json*")) == [path]
    assert len(path.read_text().splitlines()) == 4
    pd.testing.assert_frame_equal(load_study(tmp_path), records)
    no_fits()
    study(tmp_path, splits=1)
    compact_study(tmp_path)
    pd.testing.assert_frame_equal(study(tmp_path, splits=3), records)
    compact_study(tmp_path).write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(ValueError, match="study.jsonl is damaged"):
        load_study(tmp_path)


@pytest.mark.parametrize("name", ["../../out", "/tmp/out", "a/../../../out", "..\\out", ""])
def test_a_name_stays_inside_its_store(tmp_path, name):
    with pytest.raises(ValueError, match="plain name"):
        study(tmp_path / "store", name=name)
