"""`predict` as a pipe and in blocks, thresholds on the command line, and `audit`."""

import gzip
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import precision_score, recall_score

from prompt_opt import PROMPT, TableRanker, fit_file, load_model, predict_file, save_model
from prompt_opt.cli import main
from prompt_opt.commands.predicting import predicted_blocks
from prompt_opt.datasets import make_tickets
from prompt_opt.targets import grades_from_tags

TICKETS = make_tickets(200)
TICKETS.loc[::7, "text"] += ',\n"née" 5'


@pytest.fixture(scope="module")
def model():
    return TableRanker(ngrams=False).fit(TICKETS, "tags")


@pytest.fixture
def run(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save_model(model, "m")
    TICKETS.to_csv("t.csv", index=False)

    def command(line, given=None, code=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO((given or "").encode())))
        assert main(line.split()) == code
        return capsys.readouterr()

    return command


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("prompt_opt.datasets.readers.blocks.BLOCK_BYTES", 3001)
    monkeypatch.setattr("prompt_opt.datasets.readers.blocks.BLOCK_CELLS", 3000)
    monkeypatch.setattr("prompt_opt.datasets.readers.formats.MAX_BYTES", 3500)
    monkeypatch.setattr("prompt_opt.datasets.readers.files.MAX_BYTES", 100_000)


@pytest.mark.parametrize(
    "given", [TICKETS.to_csv(index=False), TICKETS.to_json(orient="records", lines=True)], ids=["csv", "jsonl"]
)
def test_from_standard_input_to_standard_output(run, model, given):
    table = pd.read_csv(io.StringIO(run("predict m -", given).out), keep_default_na=False)
    assert table["tags"].tolist() == model.predict_tags(TICKETS)
    assert table["id"].tolist() == TICKETS["id"].tolist()


WRITERS = {
    "t.csv": lambda: Path("t.csv").write_text("A title\n\n" + TICKETS.to_csv(index=False, sep=";"), newline="\r\n"),
    "t.csv.gz": lambda: Path("t.csv.gz").write_bytes(gzip.compress(TICKETS.to_csv(index=False).encode("utf-8-sig"))),
    "t.jsonl": lambda: TICKETS.to_json("t.jsonl", orient="records", lines=True),
    "t.parquet": lambda: TICKETS.to_parquet("t.parquet"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_blocks_give_the_answers_of_the_whole(run, model, small_blocks, name):
    WRITERS[name]()
    blocks = list(predicted_blocks(model, name, scores=True))
    assert len(blocks) > 3
    found = pd.concat(blocks)
    assert found["id"].tolist() == list(map(str, TICKETS["id"]))
    assert found.filter(like="score_").to_numpy() == pytest.approx(model.decision_function(TICKETS).to_numpy())


@pytest.mark.parametrize("name", ["t.svm", "t.arff"])
def test_blocks_of_the_fields_own_formats(tmp_path, request, name):
    X = np.random.default_rng(0).normal(size=(300, 3)).round(3)
    if name == "t.svm":
        dump_svmlight_file(X, X[:, :2] > 0, str(tmp_path / name), multilabel=True)
        (tmp_path / name).write_text("300 3 2\n" + (tmp_path / name).read_text())
    else:
        head = "@relation 'r: -C 1'\n" + "".join(f"@attribute {each} numeric\n" for each in "yabc") + "@data\n"
        (tmp_path / name).write_text(head + "".join(f"{int(a > 0)},{a},{b},{c}\n" for a, b, c in X))
    fitted = fit_file(tmp_path / name, TableRanker(PROMPT()))
    whole = predict_file(fitted, tmp_path / name, scores=True)
    request.getfixturevalue("small_blocks")
    pd.testing.assert_frame_equal(predict_file(fitted, tmp_path / name, scores=True), whole)


@pytest.mark.parametrize("line", ["9,a,free,2o,1,2025-01-01,bug\n", "9,a,free\n"])
def test_a_fault_in_a_late_block_names_its_line_and_leaves_the_old_output(run, small_blocks, line):
    text = TICKETS.to_csv(index=False)
    Path("t.csv").write_text(text + line)
    Path("p.csv").write_text("old")
    assert f"line {text.count(chr(10)) + 1}" in run("predict m t.csv --out p.csv", code=1).err
    assert Path("p.csv").read_text() == "old"


def test_a_threshold_on_the_command_line(run, model):
    expected = model.predict_proba(TICKETS) > 0.1
    tags = pd.read_csv(io.StringIO(run("predict m t.csv --threshold 0.1").out))["tags"]
    np.testing.assert_equal(grades_from_tags(tags, model.label_names_)[0] > 0, expected.to_numpy())
    report = json.loads(run("evaluate m t.csv --threshold recall:0.95 --json").out)
    assert report["f1"] != json.loads(run("evaluate m t.csv --json").out)["f1"]
    (line,) = [each for each in report["trade_off"] if each["threshold"] == 0.1]
    Y = grades_from_tags(TICKETS["tags"], model.label_names_)[0] > 0
    assert line["precision"] == pytest.approx(precision_score(Y, expected, average="micro"))
    assert line["row_recall"] == pytest.approx(recall_score(Y, expected, average="samples"))
    assert "cannot promise" in run("predict m t.csv --threshold recall:0.999", code=1).err
    run("fit t.csv --threshold recall:0.8 --no-ngrams --out m")
    assert load_model("m").learner_.threshold == "recall:0.8"


def test_audit_names_the_row_with_a_wrong_tag(run):
    row = int(np.argmax(TICKETS["tags"] == "login"))
    TICKETS.assign(tags=TICKETS["tags"].mask(TICKETS.index == row, "delivery")).to_csv("t.csv", index=False)
    run("fit t.csv --no-ngrams --out m")
    found = pd.read_csv(io.StringIO(run("audit m t.csv --top 3").out)).set_index("row")
    assert found.loc[row + 1, ["id", "given", "suggested"]].tolist() == [TICKETS["id"][row], "delivery", "login"]


@pytest.mark.slow
def test_predict_loads_no_heavy_library(run):
    code = "import sys; from prompt_opt.cli import main; main(['predict', 'm', 't.csv']); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()[-1].split())
    assert loaded & {"matplotlib", "numba", "cvxpy", "openpyxl", "sklearn.ensemble", "prompt_opt.study"} == set()
