"""The commands on a table of text, categories, numbers and dates."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

from prompt_opt import PROMPT, PROMPTCV, TableRanker, load_model, save_model
from prompt_opt.cli import main
from prompt_opt.datasets import make_tickets
from prompt_opt.targets import grades_from_tags

TICKETS = make_tickets(300)
TRAIN, TEST = TICKETS[:220], TICKETS[220:]
FIT = "fit train.csv --lam 1 10 --cv 2 --threshold f1 --out m --jobs 1"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    TRAIN.to_csv("train.csv", index=False), TEST.to_csv("test.csv", index=False)

    def command(line, code=0):
        assert main(line.split()) == code
        return capsys.readouterr()

    return command


def test_the_command_makes_pythons_model(run):
    assert "opened: date, width 10" in run(FIT).err
    expected = (
        TableRanker(PROMPTCV([1, 10], cv=2, loss="squared_hinge", metric="ndcg")).fit(TRAIN, "tags").top_tags(TEST, 2)
    )
    run("predict m test.csv --top 2 --out p.csv"), run("predict m test.csv --top 2 --out p.jsonl")
    for table in (pd.read_csv("p.csv"), pd.read_json("p.jsonl", lines=True)):
        assert list(table) == ["id", "tags", "tag_1", "confidence_1", "tag_2", "confidence_2"]
        assert table[["tag_1", "tag_2"]].to_numpy().ravel().tolist() == expected["tag"].tolist()
        assert table["confidence_2"].tolist() == pytest.approx(expected["confidence"][1::2].tolist(), abs=1e-6)
    assert load_model("m").top_tags(TEST, 2)["tag"].equals(expected["tag"])


def test_evaluate_and_explain(run):
    run(FIT)
    report, model = json.loads(run("evaluate m test.csv --json").out), load_model("m")
    Y, predicted = grades_from_tags(TEST["tags"], model.label_names_)[0] > 0, model.predict(TEST)
    assert report["jaccard"] == pytest.approx(metrics.jaccard_score(Y, predicted, average="samples"))
    assert report["subset_accuracy"] == pytest.approx(metrics.accuracy_score(Y, predicted))
    assert [tag["f1"] for tag in report["tags"].values()] == pytest.approx(metrics.f1_score(Y, predicted, average=None))
    assert report["pro_loss"] < 0.4 < 1.2 < report["no_features"]["pro_loss"]
    assert not report["notes"]
    assert "plan=enterprise" in run("explain m --tag urgent").out
    lines = pd.DataFrame(json.loads(run("explain m test.csv --row 3 --json").out))
    words = lines["feature"].str.extract("text: (.*)")[0].dropna()
    assert set(lines["row"]) == {3}
    assert len(words)
    assert all(word in TEST["text"].iloc[2].lower() for word in words)
    run("fit train.csv --drop text,plan,hours_waiting --lam 1 --out blind")
    assert "little or nothing was learned" in run("evaluate blind test.csv").out


@pytest.mark.parametrize("kind", ["table", "columns", "text"])
def test_a_model_from_python_reads_a_file(run, kind):
    first = make_column_transformer((TfidfVectorizer(), "text"), ("passthrough", ["messages"]))
    model, columns = {
        "table": (TableRanker(PROMPT()), list(TICKETS)),
        "columns": (make_pipeline(first, PROMPT()), ["text", "messages"]),
        "text": (make_pipeline(TfidfVectorizer(), PROMPT()), "text"),
    }[kind]
    save_model(model.fit(TRAIN[columns], TRAIN["tags"]), "m")
    run("predict m test.csv --scores --out p.csv")
    expected = np.asarray(model.decision_function(TEST[columns]))
    assert pd.read_csv("p.csv").filter(like="score_").to_numpy() == pytest.approx(expected)


def test_ratings_by_command(run):
    Path("x.csv").write_text("item,u\n" + "".join(f"i{k},{k}\n" for k in range(8)))
    lines = [f"i{k},{tree},{1 + 4 * ((k > 3) == (tree == 'oak'))}\n" for k in range(8) for tree in ("oak", "elm")]
    Path("r.csv").write_text("item,label,rating\n" + "".join(lines))
    Path("few.csv").write_text("item,label,rating\ni0,oak,2\n")
    run("fit x.csv --ratings r.csv --relevant-from 3 --lam 10 --out m")
    run("predict m x.csv --out p.csv")
    assert pd.read_csv("p.csv")["labels"].tolist() == ["elm"] * 4 + ["oak"] * 4
    assert json.loads(run("evaluate m x.csv --ratings few.csv --json").out)["hamming_loss"] == 0
    assert "overwrite" in run("fit x.csv --ratings r.csv --out r.csv", 1).err


@pytest.mark.parametrize(
    "flags, runs", [("--folds 3 --stratify", 3), ("--splits 2 --groups messages", 2), ("--test test.csv", 1)]
)
def test_compare_takes_your_method_and_your_splits(run, flags, runs):
    Path("mine.py").write_text("from prompt_opt import PROMPT\nWeak = PROMPT(0.001)\nStrong = PROMPT\n")
    printed = run(f"compare train.csv --methods mine:Strong mine:Weak --jobs 1 {flags}").out
    table = pd.read_csv("comparison/runs.csv")
    assert len(table) == 2 * runs
    assert table.groupby("method")["pro_loss"].max()["Strong"] < 0.6
    assert "Corrected resampled t-test" in printed
    assert not Path("comparison/critical_difference.png").exists()
    if "--test" in flags:
        assert table["pro_loss"][0] == pytest.approx(
            -TableRanker(PROMPT()).fit(TRAIN, "tags").score(TEST, "tags"), abs=0.01
        )
