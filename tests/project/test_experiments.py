import importlib
import json
import shutil
import sys
import time
from pathlib import Path

import literal
import pytest

from prompt_opt.study import load_study, run_study

COMMITTED = Path(__file__).parents[2] / "paper_figs"
MANIFEST = json.loads((COMMITTED / "manifest.json").read_bytes())
SCRIPTS = sorted({Path(entry["command"].split()[1]).stem for entry in MANIFEST.values()})


def run(monkeypatch, script, *flags):
    monkeypatch.setattr(sys, "argv", [f"{script}.py", *map(str, flags)])
    importlib.import_module(script).main()


def test_the_manifest_lists_every_output():
    assert {path.name for path in COMMITTED.glob("*.*")} == {"manifest.json", *MANIFEST}
    for name, entry in MANIFEST.items():
        assert (COMMITTED.parent / entry["command"].split()[1]).is_file(), name
        assert entry["versions"] and all({"prompt-multilabel", "numpy"} <= set(each) for each in entry["versions"]), (
            name
        )
    # The seeds must be those that the runner derives from seed 0, for each of ten splits.
    seeds = run_study({"toy": literal.toy(10)}, {"nothing": None}, 10, progress=False)["seed"]
    assert MANIFEST["pro_loss.md"]["seeds"]["learners"] == sorted(seeds)


@pytest.mark.parametrize("script", SCRIPTS)
def test_the_committed_tables_follow_from_the_committed_records(script, tmp_path, monkeypatch):
    shutil.copytree(COMMITTED / "records", tmp_path / "records")
    monkeypatch.setenv("PROMPT_OPT_DATA", str(tmp_path / "no data"))
    run(monkeypatch, script, "--draw-only", "--out", tmp_path)
    redrawn = json.loads((tmp_path / "manifest.json").read_bytes())
    assert redrawn == {name: entry for name, entry in MANIFEST.items() if f"/{script}.py" in entry["command"]}
    for name in redrawn:
        if name.endswith((".md", ".tex")):
            assert (tmp_path / name).read_bytes() == (COMMITTED / name).read_bytes(), name


def test_a_fresh_run_repeats_the_committed_one(shared, tmp_path, monkeypatch):
    run(monkeypatch, "pro_loss", "--datasets", "painting", "--splits", 1, "--jobs", 1, "--out", tmp_path)
    fresh, committed = (
        load_study(folder / "records", "pro_loss").set_index(["dataset", "method", "split"])["pro_loss"]
        for folder in (tmp_path, COMMITTED)
    )
    # Methods differ by about 0.01 here, so any wider margin would let one pass for another.
    assert len(fresh) == 7 and list(fresh) == pytest.approx(list(committed[fresh.index]), abs=2e-3)


def test_a_benchmark_marks_a_child_that_overruns_or_fails():
    from benchmark import measure

    assert measure(time.sleep, (600,), seconds=0.5)["failure"] == "time cap"
    assert measure(int, ("x",), seconds=300)["failure"] == "failed: ValueError"
