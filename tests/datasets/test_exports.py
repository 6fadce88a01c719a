"""Files as other tools export them, and the sameness of a file and its DataFrame."""

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook

from prompt_opt import evaluate_file, fit_file, predict_file
from prompt_opt.common.partitions import Partitions
from prompt_opt.datasets.reading import read_dataset
from prompt_opt.datasets.tickets import make_tickets
from prompt_opt.features.table_encoder import TableEncoder
from prompt_opt.metrics import f1
from prompt_opt.models.prompt import PROMPT
from prompt_opt.models.table_ranker import TableRanker
from prompt_opt.persistence.model_files import load_model

THREE = ["billing", "bug", "login"]


@pytest.mark.parametrize(
    "name, labels",
    [
        *((f"json-objects.{suffix}", None) for suffix in ("csv", "jsonl")),
        *((f"label-studio{suffix}", "tag") for suffix in ("-min.json", "-min.jsonl", ".csv")),
        *((f"multi-hot-list.{suffix}", None) for suffix in ("csv", "jsonl")),
        ("angle-tags.csv", None),
        ("choice-columns.csv", "last:2"),
    ],
)
def test_exported_tags_are_the_same_three(shared, name, labels):
    expected = read_dataset(shared / "inputs" / "ideographic-comma.csv")
    data = read_dataset(shared / "inputs" / name, labels)
    assert expected.label_names == THREE
    assert data.label_names == (list("012") if "hot" in name else THREE)
    assert ((data.Y > 0) == (expected.Y > 0)).all()
    assert data.has_orders == ("choice" in name)


@pytest.mark.parametrize(
    "name, labels, cause",
    [
        ("rank-columns.csv", "rank_*", "--ranks.*--grades"),
        ("hash-between-tags.csv", "label", "'billing#bug' may be one tag or several"),
        ("two-header-rows.csv", "last:3", "--header-rows 2"),
    ],
)
def test_two_plausible_readings_are_refused(shared, name, labels, cause):
    with pytest.raises(ValueError, match=cause):
        read_dataset(shared / "inputs" / name, labels)


@pytest.mark.parametrize(
    "name, features",
    [
        ("chinese.csv", set()),
        ("japanese-and-number.csv", {"text: 返金"}),
        ("short-words.csv", {"text: c#", "text: c++", "text: r"}),
        ("letter-categories.csv", {"contract=F", "contract=N", "contract=T"}),
    ],
)
def test_columns_keep_their_words_and_letters(shared, name, features):
    data = read_dataset(shared / "inputs" / name)
    assert features <= set(data.feature_names)
    assert len(data.feature_names) > 3
    assert not data.identifiers


def test_a_model_remembers_its_ranks_and_its_header(shared, tmp_path):
    path, one = shared / "inputs" / "rank-columns.csv", TableRanker(PROMPT(10))
    fit_file(path, one, tmp_path / "m", labels="rank_*", ranks=True)
    model, table = load_model(tmp_path / "m"), pd.read_csv(path)
    assert model.score(table, table.filter(like="rank_")) == model.score(table, "rank_*") > -0.4
    assert model.predict_tags(table[:1]) == ["rank_tea > rank_coffee > rank_juice"]
    report = evaluate_file(model, path)
    assert {"kendall_tau", "ndcg", "best_first"} == set(report["no_features"])
    assert "f1" not in report
    assert read_dataset(shared / "inputs" / "rank-skipped.csv", "rank_*", ranks=True).mask.all(axis=1).sum() == 3
    bare = shared / "inputs" / "no-header.tsv"
    assert len(predict_file(fit_file(bare, one, labels="last:1", header=False), bare)) == 12
    texts = fit_file(shared / "inputs" / "angle-tags.csv", one)
    assert predict_file(texts, shared / "inputs" / "one-column.csv")["tags"].tolist() == ["bug", "billing", "login"]


@pytest.mark.parametrize(
    "gap, keys, fillers",
    [
        (" ", "पैसा पानी बिजली", "मेरा कृपया मदद आज फिर बहुत नहीं पास है"),
        ("", "付款 供水 电灯", "我的 请 帮助 今天 再次 非常 没有 问题"),
        ("", "เงิน น้ำ ไฟฟ้า", "ของฉัน กรุณา ช่วย วันนี้ อีก มาก ไม่ ปัญหา"),
    ],
)
def test_text_is_learned_in_any_script(gap, keys, fillers):
    rng, keys = np.random.default_rng(0), np.array(keys.split())
    Y = rng.random((200, 3)) < 0.5
    table = pd.DataFrame({"body": [gap.join(rng.permutation([*rng.choice(fillers.split(), 6), *keys[y]])) for y in Y]})
    assert f1(Y[150:], TableRanker(PROMPT(10)).fit(table[:150], Y[:150]).decision_function(table[150:])) > 0.95


def test_a_workbooks_merged_cells_and_formulas(tmp_path):
    book, path = Workbook(), tmp_path / "t.xlsx"
    for row in [["A title"], ["u", "tags"], [1, "oak"], [2], [3, "elm"]]:
        book.active.append(row)
    book.active.merge_cells("A1:B1")
    book.active.merge_cells("B3:B4")
    book.save(path)
    assert read_dataset(path).Y.tolist() == [[0, 1], [0, 1], [1, 0]]
    book.active["B5"] = '=IF(A5>1,"elm","oak")'
    book.save(path)
    with pytest.raises(ValueError, match="B5 is a formula with no stored value"):
        read_dataset(path)


TICKETS = make_tickets(90).assign(wait=pd.to_timedelta(np.arange(90), unit="h"))
TICKETS.loc[:3, "tags"] = "?"


def assert_same_model(found, expected):
    assert found.label_names_ == expected.label_names_
    assert "?" not in found.label_names_
    assert found.encoder_.columns_ == expected.encoder_.columns_
    pd.testing.assert_frame_equal(found.decision_function(TICKETS), expected.decision_function(TICKETS), atol=1e-6)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl", "xlsx"])
def test_a_file_and_its_data_frame_give_the_same_model(tmp_path, suffix):
    table, path = TICKETS if suffix == "parquet" else TICKETS.drop(columns="wait"), tmp_path / f"t.{suffix}"
    if suffix == "jsonl":
        table.to_json(path, orient="records", lines=True)
    else:
        getattr(table, "to_excel" if suffix == "xlsx" else f"to_{suffix}")(path, index=False)
    assert_same_model(fit_file(path, TableRanker(PROMPT())), TableRanker(PROMPT()).fit(table, "tags"))


def test_several_files_give_the_model_of_one(tmp_path):
    table = TICKETS.drop(columns="wait")
    for part in range(9):
        table[10 * part : 10 * part + 10].to_csv(tmp_path / f"{part}.csv", index=False)
    assert_same_model(fit_file(tmp_path / "*.csv", TableRanker(PROMPT())), TableRanker(PROMPT()).fit(table, "tags"))


def test_partitions_learn_the_slots_of_one_table():
    table = TICKETS.drop(columns="tags").assign(shop=[f"s{i % 60 // 2 + i // 3}" for i in range(90)])
    parts = Partitions([(table[start : start + 10], np.ones(10)) for start in range(0, 90, 10)])
    assert TableEncoder().fit_slots(parts).columns_ == TableEncoder().fit(table).columns_


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_other_libraries_tables_keep_their_names(library):
    module = pytest.importorskip(library)
    convert = module.from_pandas if library == "polars" else module.Table.from_pandas
    expected = TableRanker(PROMPT()).fit(TICKETS, "tags")
    assert_same_model(TableRanker(PROMPT()).fit(convert(TICKETS), "tags"), expected)
    assert expected.predict_tags(convert(TICKETS.iloc[:, ::-1])) == expected.predict_tags(TICKETS)


def test_a_wide_sparse_file_has_no_entry_for_each_column(tmp_path):
    (tmp_path / "wide.svm").write_text("0 1:1 100000:1\n1 2:1\n")
    fit_file(tmp_path / "wide.svm", TableRanker(PROMPT(10)), tmp_path / "m")
    assert predict_file(tmp_path / "m", tmp_path / "wide.svm")["labels"].tolist() == ["0", "1"]
    assert (tmp_path / "m").stat().st_size < 100_000
