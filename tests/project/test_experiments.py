import importlib
import json
import shutil
import sys
import time
from pathlib import Path

import literal
import numpy as np
import pytest

from prompt_opt import PROMPT
from prompt_opt.study import half_splits, load_study, run_study
from support.gallery import gallery

COMMITTED = Path(__file__).parents[2] / "paper_figs"
MANIFEST = json.loads((COMMITTED / "manifest.json").read_bytes())
SCRIPTS = sorted({Path(entry["command"].split()[1]).stem for entry in MANIFEST.values()})


def run(monkeypatch, script, *flags):
    monkeypatch.setattr(sys, "argv", [f"{script}.py", *map(str, flags)])
    importlib.import_module(script).main()


def test_the_manifest_lists_every_output():
    assert {path.name for path in COMMITTED.glob("*.*")} == {"manifest.json", "README.md", *MANIFEST}
    assert (COMMITTED / "README.md").read_text("utf-8") == gallery(MANIFEST)
    for name, entry in MANIFEST.items():
        assert (COMMITTED.parent / entry["command"].split()[1]).is_file(), name
        assert entry["versions"], name
        assert all({"prompt-multilabel", "numpy"} <= set(each) for each in entry["versions"]), name
    # The seeds must be those that the runner derives from seed 0, for each of ten splits.
    seeds = run_study({"toy": literal.toy(10)}, {"nothing": None}, 10, progress=False)["seed"]
    assert MANIFEST["pro_loss.md"]["seeds"]["learners"] == sorted(seeds)


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.slow
def test_the_committed_tables_follow_from_the_committed_records(script, tmp_path, monkeypatch):
    shutil.copytree(COMMITTED / "records", tmp_path / "records")
    monkeypatch.setenv("PROMPT_OPT_DATA", str(tmp_path / "no data"))
    run(monkeypatch, script, "--draw-only", "--out", tmp_path)
    redrawn = json.loads((tmp_path / "manifest.json").read_bytes())
    assert redrawn == {name: entry for name, entry in MANIFEST.items() if f"/{script}.py" in entry["command"]}
    for name in redrawn:
        if name.endswith((".md", ".tex")):
            assert (tmp_path / name).read_bytes() == (COMMITTED / name).read_bytes(), name


@pytest.mark.slow
def test_a_fresh_run_repeats_the_committed_one(shared, tmp_path, monkeypatch):
    run(monkeypatch, "pro_loss", "--datasets", "painting", "--splits", 1, "--jobs", 1, "--out", tmp_path)
    fresh, committed = (
        load_study(folder / "records", "pro_loss").set_index(["dataset", "method", "split"])
        for folder in (tmp_path, COMMITTED)
    )
    committed = committed.loc[fresh.index]
    # On another machine, rounding can turn a close choice of lam.
    alike = fresh["chosen"] == committed["chosen"]
    assert len(fresh) == 7
    assert alike.sum() >= 6
    # Methods differ by about 0.01 here, so any wider margin would let one pass for another.
    assert list(fresh["pro_loss"][alike]) == pytest.approx(list(committed["pro_loss"][alike]), abs=2e-3)


@pytest.mark.parametrize("ordered, note", [(True, "orders from a local copy"), (False, "model-labelled orders")])
def test_an_experiment_takes_a_users_copy_and_says_so(tmp_path, monkeypatch, ordered, note):
    import pro_loss

    X, Y = literal.toy(40)
    header = ",".join(f"c{j}" for j in range(9))
    np.savetxt(tmp_path / "own.csv", np.c_[X, Y if ordered else Y > 0], delimiter=",", header=header, comments="")
    monkeypatch.setattr(pro_loss, "METHODS", dict.fromkeys(pro_loss.METHODS, PROMPT(0.1)))
    copy = ["--copy", "msra", tmp_path / "own.csv", "last:4"]
    run(monkeypatch, "pro_loss", "--datasets", "msra", *copy, "--splits", 1, "--jobs", 1, "--out", tmp_path)
    table, readme = ((tmp_path / name).read_text("utf-8") for name in ("pro_loss.md", "README.md"))
    assert f"PRO loss, {note}" in table
    assert "local copy: msra" in table
    assert "| 1.019 |" in table
    assert "--copy msra own.csv last:4" in readme
    assert str(tmp_path) not in readme
    if ordered:
        ((train, test),) = half_splits(40, 1)
        expected = -PROMPT(0.1).fit(X[train], Y[train]).score(X[test], Y[test])
        assert load_study(tmp_path / "records", "pro_loss")["pro_loss"][0] == pytest.approx(expected, abs=0.02)


def test_a_set_that_we_cannot_fetch_says_how_to_give_it(tmp_path, monkeypatch):
    with pytest.raises(SystemExit, match="mldr.datasets.*--copy mediamill FILE"):
        run(monkeypatch, "lift_tables", "--datasets", "mediamill", "--out", tmp_path)


def test_the_quick_version_has_every_script():
    from quick import RUNS

    assert sorted(line.split()[0] for line in RUNS) == SCRIPTS


@pytest.mark.slow
def test_a_spent_budget_marks_a_case_and_stores_nothing(tmp_path):
    from support.benchmark import Benchmark, parser

    bench = Benchmark(parser("").parse_args(["--out", str(tmp_path), "--budget", "0.3"]), "waiting")
    assert bench.result(time.sleep, 600) == {"failure": "not run"}
    assert not bench.path.exists()


@pytest.mark.slow
def test_a_benchmark_marks_a_child_that_overruns_or_fails():
    from support.benchmark import measure

    assert measure(time.sleep, (600,), seconds=0.5)["failure"] == "time cap"
    assert measure(int, ("x",), seconds=300)["failure"] == "failed: ValueError"
