"""The commands on sparse labels and on several files, and a fit that is resumed."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from prompt_opt import load_model
from prompt_opt.cli import main
from prompt_opt.datasets import make_tickets, read_dataset
from prompt_opt.solvers.best import Best
from support.generated import tagged_texts

X, Y = tagged_texts(80, 30, 210)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    dump_svmlight_file(X, Y > 0, "all.svm", multilabel=True)

    def command(line, code=0):
        assert main(line.split()) == code
        return capsys.readouterr()

    return command


def test_listed_labels_are_the_same_sparse_or_dense(run):
    sparse.save_npz("X.npz", X), sparse.save_npz("Y.npz", Y)
    Path("tags.csv").write_text("x,tags\n1,a > b\n2,?\n3,\n4,c\n")
    header = "@relation 'r: -C 210'\n" + "".join(f"@attribute a{j} numeric\n" for j in range(240)) + "@data\n"
    rows = (
        "{" + ",".join(f"{j} {v}" for j, v in zip(*row, strict=True)) + "}"
        for row in zip(*(getattr(sparse.hstack([Y, X]).tolil(), part) for part in ("rows", "data")), strict=True)
    )
    Path("wide.arff").write_text(header + "\n".join(rows))
    files = {
        "all.svm": {},
        "X.npz": {"labels_file": "Y.npz", "ranks": False},
        "tags.csv": {},
        "wide.arff": {"ranks": False},
    }
    for name, options in files.items():
        full, thin = (read_dataset(name, sparse_labels=each, **options) for each in (False, True))
        assert isinstance(full.Y, np.ndarray), name
        assert not isinstance(thin.Y, np.ndarray), name
        assert np.array_equal(full.grades.values, thin.grades.values, equal_nan=True)
        assert (full.statistics(), full.describe()) == (thin.statistics(), thin.describe())
        assert name not in ("X.npz", "wide.arff") or (thin.Y != Y).nnz == 0


def test_the_commands_go_through_the_rows_in_blocks(run, monkeypatch):
    run("fit all.svm --lam 1 --out m")
    dump_svmlight_file(X[:40], Y[40:, ::-1] > 0, "new.svm", multilabel=True)

    def answers():
        run("predict m new.svm --top 2 --scores --out p.csv")
        return Path("p.csv").read_text(), json.loads(
            run("evaluate m new.svm --json").out, parse_float=lambda text: round(float(text), 9)
        )

    whole = answers()
    monkeypatch.setattr("prompt_opt.common.row_blocks.BLOCK_CELLS", 1000)
    monkeypatch.setattr("prompt_opt.targets.grades.MAX_DENSE_CELLS", 1500)
    assert answers() == whole


def test_several_files_give_the_model_of_one(run):
    lines = Path("all.svm").read_text().splitlines(keepends=True)
    Path("1.svm").write_text("".join(lines[:1])), Path("2.svm").write_text("".join(lines[1:]))
    run("fit all.svm --lam 1 --out one"), run("fit [12].svm --lam 1 --out two")
    one, two = load_model("one"), load_model("two")
    assert one.label_names_ == two.label_names_
    assert np.allclose(one.coef_, two.coef_)
    assert "named twice" in run("fit 1.svm [12].svm --out m", 1).err
    assert "none matches" in run("fit 9*.svm --out m", 1).err


def test_several_tables_share_their_words_and_categories(run):
    tickets = make_tickets(200).assign(shop=["north"] * 100 + ["east", "west"] * 50)
    for name, part in {"all": tickets, "1": tickets[:100], "2": tickets[100:].iloc[:, ::-1]}.items():
        part.to_csv(f"{name}.csv", index=False)
    run("fit all.csv --lam 1 --out one"), run("fit 1.csv 2.csv --lam 1 --out two")
    one, two = load_model("one"), load_model("two")
    assert two.encoder_.columns_["shop"].values == ["east", "north", "west"]
    assert two.score(tickets, "tags") == pytest.approx(one.score(tickets, "tags"), abs=0.02)
    tickets[100:].assign(shop=1.5).to_csv("2.csv", index=False)
    assert "1, line 2, column 'shop': 'north' is no plain number" in run("fit 1.csv 2.csv --out m", 1).err


@pytest.mark.filterwarnings("default::sklearn.exceptions.ConvergenceWarning")
def test_a_stopped_fit_is_resumed(run, monkeypatch):
    fit, certify = "fit all.svm --lam 1 --solver admm --tol 1e-4 --out m", Best.certify
    with monkeypatch.context() as patch:
        patch.setattr(Best, "certify", lambda *all: (certify(*all), (_ for _ in ()).throw(KeyboardInterrupt)))
        assert not run(fit, 130).out
        assert not Path("m").exists()
        assert "NOT converged" in run(f"{fit} --resume", 130).out
    stopped = load_model("m").objective_
    assert "NOT converged" in run(f"{fit} --resume --max-iter 2").out
    assert load_model("m").objective_ < stopped
    assert ", converged" in run(f"{fit} --resume").out
    Path("other.csv").write_text("x,tags\n1,a\n2,b\n")
    assert "cannot be resumed" in run("fit other.csv --lam 1 --out m --resume", 1).err


@pytest.mark.slow
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_fit_that_is_told_to_stop_is_saved(run, name):
    code = (
        "import signal, sys; from prompt_opt.cli import main; from prompt_opt.solvers.best import Best\n"
        f"signal.signal(signal.{name}, signal.SIG_DFL); certify = Best.certify\n"
        f"Best.certify = lambda *all: (certify(*all), signal.raise_signal(signal.{name}))\n"
        "sys.exit(main('fit all.svm --lam 1 --solver admm --tol 1e-4 --out m --resume'.split()))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 128 + getattr(signal, name)
    assert not load_model("m").converged_
