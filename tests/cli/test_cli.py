import json
from pathlib import Path

import literal
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

from prompt_opt import PROMPT, load_model, save_model
from prompt_opt.cli import main
from prompt_opt.datasets import read_dataset
from prompt_opt.metrics import pro_loss
from prompt_opt.targets import format_tags, grades_from_scores, grades_from_tags

NAMES = ["=cmd", "a_b & c%", "$x$", "-plain"]
X, Y = literal.toy()


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in a folder that holds the toy data with tags, and with grades."""
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(X, columns=list("vwxyz")).assign(photo_id=[f"{i:03}" for i in range(60)])
    table.assign(topics=[format_tags(row, NAMES) for row in Y]).to_csv("tags.csv", index=False)
    table.join(pd.DataFrame(Y, columns=NAMES)).to_csv("grades.csv", index=False)
    table.iloc[:, ::-1].to_csv("new.csv", index=False)

    def command(line, code=0):
        assert main(line.split()) == code
        return capsys.readouterr()

    return command


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--lam 1 --lift --solver osqp",
        "--kernel rbf --gamma 0.1 scale --cv 2",
        "--loss logistic --penalty group --penalty-ratio 0.9 --cv 2",
        "--lam 1 --no-scale --term-weights 1,1,1,0",
    ],
)
def test_fit_predict_and_evaluate_agree_with_python(run, flags):
    printed = run(f"fit tags.csv --labels topics --out m {flags}")
    assert "certificate: objective" in printed.out
    assert "identifiers: photo_id" in printed.err
    run("predict m new.csv --out p.csv --scores")
    table, names = pd.read_csv("p.csv", dtype=str, keep_default_na=False), sorted(NAMES)
    scores = load_model("m").decision_function(X)
    assert list(table) == ["photo_id", "topics", *(f"score_{name}" for name in names)]
    assert table["photo_id"][7] == "007"
    assert (table.iloc[:, 2:].astype(float) == scores).all(axis=None)
    assert not table["topics"].str.startswith(("=", "-")).any()
    assert (grades_from_tags(table["topics"].str.removeprefix("'"), names)[0] == grades_from_scores(scores)).all()
    loss = pro_loss(Y[:, np.argsort(NAMES)], scores, (1, 1, 1, "term-weights" not in flags))
    assert json.loads(run("evaluate m tags.csv --json").out)["pro_loss"] == pytest.approx(loss)
    assert loss < 0.8
    assert f"{loss:.4f}" in run("evaluate m grades.csv --labels last:4").out


def test_labels_are_matched_by_name(run):
    run("fit grades.csv --labels last:4 --lam 1 --out m")
    expected = run("evaluate m grades.csv --json").out
    pd.read_csv("grades.csv").iloc[:, ::-1].to_csv("reversed.csv", index=False)
    assert run("evaluate m reversed.csv --json").out == expected
    pd.read_csv("grades.csv").drop(columns="$x$").to_csv("fewer.csv", index=False)
    assert "lacks 1 of the model's labels: $x$" in run("evaluate m fewer.csv", 1).err
    run("predict m grades.csv --out p.csv")
    assert list(pd.read_csv("p.csv")) == ["photo_id", "labels"]


def test_an_unseen_tag_counts_as_missed(run):
    run("fit tags.csv --labels topics --lam 1 --out m")
    Path("other.csv").write_text("v,w,x,y,z,topics\n0,0,0,0,0,zebra\n")
    printed = run("evaluate m other.csv --json")
    assert json.loads(printed.out)["pro_loss_terms"]["relevant vs threshold"] == 1
    assert "zebra" in printed.err


def test_matrix_files_and_their_parts(run):
    savemat("d.mat", {"X_train": X[:40], "Y_train": Y[:40], "X_test": X[40:], "Y_test": Y[40:]})
    np.savez("unlabelled.npz", X=X)
    run("fit d.mat --part train --lam 1 --no-scale --out m")
    expected = -PROMPT().fit(X[:40], Y[:40]).score(X[40:], Y[40:])
    assert json.loads(run("evaluate m d.mat --part test --json").out)["pro_loss"] == pytest.approx(expected)
    assert "60 rows" in run("predict m unlabelled.npz --out p.csv").out
    dump_svmlight_file(X, Y > 0, "d.svm", multilabel=True)
    run("fit d.svm --lam 1 --out m")
    assert json.loads(run("evaluate m d.svm --json").out)["macro_auc"] > 0.9


@pytest.mark.parametrize("named", [False, True])
def test_a_model_saved_from_python(run, named):
    model = PROMPT().fit(pd.DataFrame(X, columns=list("vwxyz")) if named else X, Y)
    save_model(model, "m")
    run(
        "predict m new.csv --out p.csv --scores" if named else "predict m tags.csv --labels topics --out p.csv --scores"
    )
    assert pd.read_csv("p.csv").iloc[:, -4:].to_numpy() == pytest.approx(X @ model.coef_.T + model.intercept_)


def test_the_model_of_format_1_reads_a_table(run):
    fixture = Path(__file__).parents[1] / "fixtures" / "models-1" / "command-line.model"
    Path("m").write_bytes(fixture.read_bytes())
    Path("rows.csv").write_text("colour,id,size\nred,a,1\nblue,b,9\n")
    run("predict m rows.csv --out p.csv")
    assert Path("p.csv").read_text() == "id,topics\na,small > warm\nb,large\n"


@pytest.mark.slow
def test_compare_writes_tables_and_resumes(run):
    Path("$x$.csv").write_text(Path("tags.csv").read_text())
    line = "compare tags.csv $x$.csv --labels topics --splits 2 --methods prompt,BSVM --jobs 1"
    first, runs = run(line).out, Path("comparison/runs.csv").read_text()
    assert run(line).out == first
    assert Path("comparison/runs.csv").read_text() == runs
    assert runs.count(",ok,") == 8
    assert r"\$x\$" in Path("comparison/tables.tex").read_text()


def test_datasets(run, monkeypatch, tmp_path):
    monkeypatch.setenv("PROMPT_OPT_DATA", str(tmp_path))
    assert ["yeast", "no"] in [line.split()[:2] for line in run("datasets").out.splitlines()]
    row = run("datasets tags.csv --labels topics").out.splitlines()[-1].split()
    assert row[1:4] == ["60", "5", "4"]
    assert float(row[4]) == round((Y > 0).sum() / 60, 3)


@pytest.mark.slow
def test_demo(run):
    lines = [line.split() for line in run("demo --out shown").out.splitlines() if line]
    (place,) = [i for i, line in enumerate(lines) if line[0] == "osqp"]
    assert float(lines[place][1]) == pytest.approx(float(lines[place + 1][1]), rel=1e-4)
    losses = {line[0]: float(line[1]) for line in lines if len(line) == 4 and line[0].endswith(("PROMPT", "SVM"))}
    assert sorted(losses, key=losses.get)[:2] == ["AutoPROMPT", "PROMPT"]
    assert len(losses) == 4
    assert Path("shown/demo.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "line, cause",
    [
        ("fit absent.csv --out m", "no such file"),
        ("fit tags.csv --out m", "--labels"),
        ("fit tags.csv --labels topics --out tags.csv", "overwrite"),
        ("fit tags.csv --labels topics --out m --lam 0", "lam"),
        ("fit tags.csv --labels topics --out m --cv 100", "too few"),
        ("fit tags.csv --labels topics --out m --ratio 2", "ratio"),
        ("fit tags.csv --labels topics --out m --part test", "--part"),
        ("predict tags.csv tags.csv --out p.csv", "no model file"),
        ("compare tags.csv --methods magic", "--methods"),
    ],
)
def test_an_error_is_one_line(run, line, cause):
    last = run(line, 1).err.splitlines()[-1]
    assert last.startswith("prompt-opt: error: ")
    assert cause in last
    assert not Path("m").exists()


def test_unknown_labels_are_good_to_predict_on_only(shared, run):
    for name, target in [("music.arff.bz2", "meka_Music"), ("blank.arff.bz2", "meka_Music_missing_classes")]:
        Path(name).symlink_to(shared / "user-files" / f"{target}.arff.bz2")
    assert "no known label" in run("fit blank.arff.bz2 --out m", 1).err
    run("fit music.arff.bz2 --lam 1 --out m")
    assert "592 rows" in run("predict m blank.arff.bz2 --out p.csv").out


def test_a_model_from_the_command_matches_a_frame_by_name(run):
    run("fit tags.csv --labels topics --lam 1 --out m")
    model, table = load_model("m"), pd.read_csv("new.csv")
    assert model.decision_function(table).to_numpy() == pytest.approx(model.decision_function(X))
    with pytest.raises(ValueError, match="lacks 1 of the model's feature columns: x"):
        model.decision_function(table.rename(columns={"x": "other"}))


def test_misspelt_tags_can_only_raise_the_loss(run):
    run("fit tags.csv --labels topics --lam 1 --out m")
    table = pd.read_csv("tags.csv", keep_default_na=False)
    table.loc[:7, "topics"] = [f"typo{i} > {tags}".removesuffix(" > ") for i, tags in enumerate(table["topics"][:8])]
    table.to_csv("typos.csv", index=False)
    clean, spoilt = (json.loads(run(f"evaluate m {name}.csv --json").out) for name in ("tags", "typos"))
    assert spoilt["pro_loss"] == pytest.approx(-load_model("m").score(X, table["topics"]))
    assert spoilt["pro_loss"] > clean["pro_loss"]
    assert spoilt["hamming_loss"] > clean["hamming_loss"]
    assert spoilt["macro_auc"] == clean["macro_auc"]


def test_a_model_remembers_how_its_tags_were_written(run):
    Path("t.csv").write_text("u,tags\n-2,3 7\n2,7 3\n-1,3 7\n1,7 3\n")
    Path("one.csv").write_text("u,tags\n-2,3\n2,7 3\n")
    run("fit t.csv --tag-separator space --ordered-tags --lam 100 --out m")
    assert json.loads(run("evaluate m t.csv --json").out)["kendall_tau"] == 1
    assert json.loads(run("evaluate m one.csv --json").out)["pro_loss"] == 0.5


@pytest.mark.slow
def test_compare_says_when_there_are_no_orders(run):
    pd.DataFrame(np.c_[X, Y > 0]).add_prefix("c").to_csv("sets.csv", index=False)
    line = "compare sets.csv --labels last:4 --splits 1 --methods BSVM --jobs 1"
    assert "No orders in sets" in run(line).out
    assert "No orders" in Path("comparison/tables.tex").read_text()
    unordered = pd.read_csv("comparison/runs.csv")["pro_loss"][0]
    assert "model-labelled" in run(f"{line} --simulate-orders").out
    assert pd.read_csv("comparison/runs.csv")["pro_loss"][0] > unordered


def test_compare_takes_a_name_in_latex_and_keeps_captions_out_of_figures(run):
    pd.DataFrame(np.c_[X, Y > 0]).add_prefix("c").to_csv("sets.csv", index=False)
    line = "compare sets.csv --labels last:4 --splits 1 --methods BSVM --jobs 1 --latex-name"
    assert "BSVM" in run(f"{line} SVM $B_1$", 1).err
    assert not Path("comparison/records").exists()
    run(f"{line} BSVM $B_1$")
    assert "& $B_1$ " in Path("comparison/tables.tex").read_text()
    assert "B_1" not in Path("comparison/tables.md").read_text()
    assert "No orders in sets" in Path("comparison/captions.txt").read_text()


def test_no_output_replaces_an_input_or_is_found_unwritable_late(run, monkeypatch):
    monkeypatch.setattr(PROMPT, "fit", None)
    Path("c").mkdir()
    Path("c/runs.csv").write_text(text := Path("tags.csv").read_text())
    assert "overwrite" in run("compare c/runs.csv --labels topics --out c", 1).err
    assert Path("c/runs.csv").read_text() == text
    assert "Cannot write tags.csv/m" in run("fit tags.csv --labels topics --lam 1 --out tags.csv/m", 1).err


@pytest.mark.parametrize("name", ["flags.arff.bz2", "emotions_split.mat", "meka_Music.arff.bz2"])
def test_the_commands_run_on_real_files(shared, run, name):
    path = shared / "user-files" / name
    run(f"fit {path} --lam 0.1 --out m")
    loss = json.loads(run(f"evaluate m {path} --json").out)["pro_loss"]
    data = read_dataset(path)
    assert loss == pytest.approx(pro_loss(data.Y, load_model("m").decision_function(data.X)))
    assert loss < 1


def test_the_commands_pass_the_objective_on(run):
    flags = "tags.csv --labels topics --loss logistic --penalty group"
    assert "0 of 5 features" in run(f"fit {flags} --lam 0.001 --out m").out
    assert load_model("m").learner_.get_params().items() >= {"loss": "logistic", "penalty": "group"}.items()
    assert "logistic loss and the group penalty" in run(f"compare {flags} --methods PROMPT --splits 1 --jobs 1").out
    assert '"penalty": "group"' in Path("comparison/records/plans/study.json").read_text()


def test_auto(run):
    assert "margin; linear; lam" in run("fit tags.csv --labels topics --auto --cv 2 --out m").out
    assert json.loads(run("evaluate m tags.csv --json").out)["pro_loss"] < 0.6
    assert "cannot go with --kernel" in run("fit tags.csv --labels topics --auto --kernel rbf --out m", 1).err
