"""A user's method beside our stored runs."""

import pandas as pd
import pytest

from prompt_opt import PROMPT
from prompt_opt.cli import main
from prompt_opt.study import load_study, run_benchmark
from prompt_opt.study.benchmark import DEFAULT_RIVALS, stored_runs


@pytest.fixture
def rivals_cannot_run(monkeypatch):
    monkeypatch.setattr("prompt_opt.ensemble.kernel_blend.KernelBlend._scaled", None)


def test_only_the_users_method_is_run(shared, rivals_cannot_run):
    found = run_benchmark({"Mine": PROMPT(0.01)}, ["painting"], 2, progress=False).set_index(["method", "split"])
    stored = pd.concat(load_study(path.parent, path.stem) for path in stored_runs())
    stored = stored[(stored["dataset"] == "painting") & (stored["split"] < 2) & stored["method"].isin(DEFAULT_RIVALS)]
    assert len(found) == 2 * (1 + len(DEFAULT_RIVALS))
    assert (found["status"] == "ok").all()
    assert (
        found["pro_loss"].drop("Mine", level="method").to_dict()
        == stored.set_index(["method", "split"])["pro_loss"].to_dict()
    )


def test_the_command_joins_it_too(shared, rivals_cannot_run, tmp_path, capsys):
    flags = "compare painting --benchmark --methods prompt_opt.baselines:MLLS --splits 2 --jobs 1 --out"
    assert main([*flags.split(), str(tmp_path)]) == 0
    out, err = capsys.readouterr()
    assert "MLLS" in out
    assert "LambdaMART" in out
    assert "failed" not in out
    assert "Reused" in err
