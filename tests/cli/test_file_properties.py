"""The four properties of reading and predicting on files, each on seeded tables, and the readings that they settle."""

import gzip
import json
import os
import select
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from prompt_opt import PROMPT, TableRanker, audit_file, evaluate_file, fit_file, load_model, predict_file, save_model
from prompt_opt.datasets import read_dataset
from prompt_opt.features.images import opened_image
from prompt_opt.targets import grades_from_tags

WORDS = ["anchor", "bridge", "canal", "dune", "ferry", "reef"]


def table(n, seed):
    rng = np.random.default_rng(seed)
    tags = [list(rng.choice(WORDS, rng.integers(1, 4), replace=False)) for _ in range(n)]
    return pd.DataFrame(
        {
            "id": np.arange(n) + 1000,
            "note": ["a note on the " + " and the ".join(row) for row in tags],
            "price": rng.integers(100_000, 9_000_000, n) / 100,
            "site": rng.choice(["North", "Süd"], n),
            "day": pd.Timestamp("2023-06-01") + pd.to_timedelta(np.arange(n) * 30 // n, "D"),
            "tags": ["; ".join(row) for row in tags],
        }
    )


def quick(**settings):
    return TableRanker(PROMPT(loss="logistic"), **settings)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def model():
    return quick().fit(table(120, 0), "tags")


def as_json_lines(rows, path):
    """With no key for a missing value."""
    records = json.loads(rows.to_json(orient="records", date_format="iso"))
    lines = [json.dumps({key: value for key, value in record.items() if value is not None}) for record in records]
    Path(path).write_text("\n".join(lines))


WRITERS = {
    "plain.csv": lambda rows, path: rows.to_csv(path, index=False),
    "german.csv": lambda rows, path: rows.to_csv(path, index=False, sep=";", decimal=",", date_format="%d/%m/%Y"),
    "tabs.tsv": lambda rows, path: rows.to_csv(path, index=False, sep="\t"),
    "fields.jsonl": as_json_lines,
    "index.parquet": lambda rows, path: (rows.set_index("id") if "id" in rows else rows).to_parquet(path),
    "book.xlsx": lambda rows, path: rows.to_excel(path, index=False),
}


def scores_of(model, path):
    return predict_file(model, path, scores=True).filter(like="score_").to_numpy()


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("seed", range(3))
def test_every_row_gets_its_own_answer_at_any_size_of_block(model, name, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    rows = table(150, seed + 1).drop(columns=["tags", "id"][: 1 + seed % 2])
    features = ["note", "price", "site", "day"]
    rows[features] = rows[features].mask(rng.random((150, 4)) < 0.2)
    rows.loc[:100, "price"] = np.nan  # a field that comes late
    rows.loc[[0, 70, 71, 149][: 3 if name == "book.xlsx" else 4], features] = None
    rows.loc[148 : 149 if name == "book.xlsx" else 148, "site"] = "North"
    WRITERS[name](rows, name)
    for size in (1 << 22, 1500, 400):
        monkeypatch.setattr("prompt_opt.datasets.readers.blocks.BLOCK_BYTES", size)
        monkeypatch.setattr("prompt_opt.datasets.readers.blocks.BLOCK_CELLS", size)
        assert scores_of(model, name) == pytest.approx(model.decision_function(rows).to_numpy())
        assert predict_file(model, name).filter(["id"]).astype(int).equals(rows.filter(["id"]))


@pytest.mark.parametrize("size", [1 << 22, 400])
def test_late_identifiers_stray_quotes_and_empty_rows_at_the_end(model, size, monkeypatch):
    monkeypatch.setattr("prompt_opt.datasets.readers.blocks.BLOCK_BYTES", size)
    rows = table(60, 1)
    expected = model.decision_function(rows).to_numpy()
    as_json_lines(rows.assign(id=rows["id"].where(rows.index > 50)), "late.jsonl")
    assert predict_file(model, "late.jsonl")["id"].iloc[[0, -1]].tolist() == ["", "1059"]
    Path("empty.csv").write_text(rows.to_csv(index=False) + ",,,,,\n" * 500)
    assert scores_of(model, "empty.csv") == pytest.approx(expected)
    Path("quote.tsv").write_text(rows.to_csv(index=False, sep="\t").replace("1040\ta", '1040\t"a'))
    assert scores_of(model, "quote.tsv") == pytest.approx(expected)


def test_a_column_of_counts_is_no_row_of_totals():
    model = quick().fit(pd.DataFrame({"a": range(20), "b": [0, 0, 1, 1] * 5}), ["x", "y"] * 10)
    pd.DataFrame({"a": [0, 1, 0, 1, 0, 2], "b": 0}).to_csv("new.csv", index=False)
    assert len(predict_file(model, "new.csv")) == 6


EDITS = [
    "",
    "x",
    "a, b",
    "a; b",
    "a|b",
    "a > b",
    "salt&amp;pepper",
    "1,5",
    "1,234",
    "2,273.43",
    "13/01/2023",
    "#a#b",
    "?",
]


@pytest.mark.parametrize("mark", ["; ", ", ", "|", " > "])
def test_one_cell_changes_no_other_rows_reading(mark):
    rows = table(60, 2).astype(str)
    rows["tags"] = rows["tags"].str.replace("; ", mark)

    def reading(cells):
        cells.to_csv("t.csv", index=False)
        data = read_dataset("t.csv")
        tags = pd.DataFrame(np.ma.filled(data.Y, 0), columns=data.label_names)
        values = data.table[["price", "day"]].astype(str)
        return [(dict(row[row > 0]), *values.iloc[i]) for i, row in tags.iterrows()]

    clean = reading(rows)
    rng = np.random.default_rng(0)
    n_read = 0
    for column in ("tags", "price", "day"):
        for text in EDITS:
            row = rng.integers(60)
            edited = rows.copy()
            edited.loc[row, column] = text
            try:
                found = reading(edited)
            except ValueError:
                continue
            n_read += 1
            assert found[:row] + found[row + 1 :] == clean[:row] + clean[row + 1 :], (column, text)
    assert n_read > 12


def with_points_for_thousands(rows):
    return rows.assign(price=[f"{int(each):,}".replace(",", ".") for each in rows["price"]])


@pytest.mark.parametrize(
    "write, flags",
    [
        (lambda rows: with_points_for_thousands(rows).to_csv("t.csv", sep=";", index=False), {"thousands": "."}),
        (lambda rows: rows.round().to_csv("t.csv", sep=";", decimal=",", float_format="%.3f", index=False), {}),
        (lambda rows: rows.to_csv("t.csv", sep="^", index=False), {"separator": "^"}),
        (lambda rows: rows.to_csv("t.csv", encoding="cp1252", index=False), {"encoding": "cp1252"}),
        (lambda rows: rows.to_csv("t.csv", header=False, index=False), {"header": False, "labels": "x6"}),
        (lambda rows: rows[:40].to_csv("t.csv", date_format="%m/%d/%y", index=False), {"date_order": "mdy"}),
        (lambda rows: as_json_lines(rows, "t.csv"), {"format": "jsonl"}),
    ],
)
def test_predict_reads_the_training_file_as_fit_did(write, flags):
    write(table(120, 3))
    fit_file("t.csv", quick(), "m", **flags)
    expected = load_model("m").decision_function(read_dataset("t.csv", **flags).X)
    assert scores_of("m", "t.csv") == pytest.approx(expected)


READERS = {
    "p.csv.gz": pd.read_csv,
    "p.tsv": lambda path: pd.read_csv(path, sep="\t"),
    "p.json": pd.read_json,
    "p.jsonl": lambda path: pd.read_json(path, lines=True),
}


def test_the_output_is_what_its_suffix_says(model, monkeypatch):
    monkeypatch.setattr("prompt_opt.datasets.readers.blocks.BLOCK_BYTES", 1000)
    table(60, 1).to_csv("t.csv", index=False)
    for name, read in READERS.items():
        expected = predict_file(model, "t.csv", name)
        assert read(name).fillna("").astype(str).to_dict() == expected.to_dict()
    assert gzip.decompress(Path("p.csv.gz").read_bytes()).startswith(b"id,tags")
    for name in ("p.parquet", "p.xlsx", "p.csv.zip"):
        with pytest.raises(ValueError, match="in that format"):
            predict_file(model, "t.csv", name)


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs select on a pipe")
def test_an_open_pipe_is_answered_and_a_redirected_input_is_safe(model):
    save_model(model, "m")
    text = table(3, 1).to_csv(index=False)
    Path("t.csv").write_text(text)
    command = [sys.executable, "-m", "prompt_opt", "predict", "m", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as child:
        header, *lines = text.encode().splitlines(keepends=True)
        child.stdin.write(header)
        for number, line in enumerate(lines):
            child.stdin.write(line)
            assert select.select([child.stdout], [], [], 120)[0]
            assert f"100{number},".encode() in child.stdout.read(10_000)
    with open("t.csv") as given:
        assert subprocess.run([*command, "--out", "t.csv"], stdin=given, capture_output=True).returncode == 1
    assert Path("t.csv").read_text() == text


@pytest.mark.parametrize(
    "name, options, n_rows, n_labels",
    [
        ("keywords-semicolon-one-comma.csv", {}, 40, 134),
        ("tags-space-one-semicolon.csv", {"tag_separator": "space"}, 60, 24),
        ("semicolon-with-inner-commas.csv", {}, None, 6),
        ("hashtags-glued.csv", {"tag_separator": "space"}, None, 8),
        ("long-item-tag.csv", {}, 40, None),
        ("case-variants.csv", {}, None, 5),
        ("empty-lists.jsonl", {"blank": "unknown"}, 90, None),
    ],
)
def test_the_rows_and_labels_of_real_kinds_of_file(shared, name, options, n_rows, n_labels):
    found = read_dataset(shared / "inputs" / name, **options).Y.shape
    assert found == (n_rows or found[0], n_labels or found[1])


@pytest.mark.parametrize(
    "name, labels, advice",
    [
        ("tags-space-one-semicolon.csv", None, "--tag-separator"),
        ("hashtags-glued.csv", None, "--tag-separator"),
        ("checkbox-write-in.csv", "Sides*", "write-in"),
        ("empty-lists.jsonl", None, "--blank"),
        ("likert-words.csv", "last:3", "Replace the words"),
    ],
)
def test_a_doubtful_file_is_refused_with_what_to_do(shared, name, labels, advice):
    with pytest.raises(ValueError, match=advice):
        read_dataset(shared / "inputs" / name, labels)


def test_features_of_real_kinds_of_file(shared):
    inputs = shared / "inputs"
    assert read_dataset(inputs / "thousands-and-decimals.csv").table["price"].iloc[0] == 2273.43
    assert [name for name in read_dataset(inputs / "category-case.csv").feature_names if "site" in name] == [
        "site=South"
    ]
    assert len(fit_file([inputs / "parts-0.json", inputs / "parts-1.json"], quick()).label_names_) == 5
    model = fit_file(inputs / "issue-number-train.csv")
    report = evaluate_file(model, inputs / "issue-number-test.csv")
    assert (model.identifiers_, report["macro_f1"], report["left_out"]["macro_f1"]) == (["number"], 1, 3)


def test_a_line_for_each_tag_is_joined_in_a_file_and_refused_in_a_frame():
    rows = table(40, 4)
    long = rows.assign(tags=rows["tags"].str.split("; ")).explode("tags")
    long.to_csv("long.csv", index=False)
    assert np.array_equal(read_dataset("long.csv").Y, grades_from_tags(rows["tags"])[0])
    ordered = grades_from_tags(rows["tags"], ordered_tags=True)[0]
    assert np.array_equal(read_dataset("long.csv", ordered_tags=True).Y, ordered)
    assert len(predict_file(fit_file("long.csv", quick()), "long.csv")) == len(long)
    with pytest.raises(ValueError, match="a line for each tag"):
        quick().fit(long.reset_index(drop=True), "tags")


def test_case_is_merged_unless_a_row_has_both():
    assert grades_from_tags(["Oak, elm", "oak", "oak, ELM", "elm", "us, US"])[1] == ["US", "elm", "oak", "us"]
    Path("a.csv").write_text("x,tags\n1,oak\n2,elm\n")
    Path("b.csv").write_text("x,tags\n3,Oak\n4,elm\n")
    assert len(fit_file(["a.csv", "b.csv"], quick()).label_names_) == 2


def test_a_new_spelling_of_a_category_is_that_category(model):
    rows = table(10, 5)
    shouted = rows.assign(site=rows["site"].str.upper())
    assert model.decision_function(shouted).equals(model.decision_function(rows))


def test_min_count_leaves_out_rare_tags_which_still_count_as_missed(capsys):
    rows = table(200, 6)
    rows["tags"] += [f"; rare{i}" * (i % 2) for i in range(200)]
    rows.to_csv("t.csv", index=False)
    model = fit_file("t.csv", TableRanker(min_count=2, ngrams=False), verbose=True)
    printed = capsys.readouterr()
    assert model.label_names_ == WORDS
    assert "P@1 1.0000, F1 " in printed.out and "separated by ';'" in printed.err and "the commonest" in printed.err
    n_common = sum(len(row.split("; ")) for row in rows["tags"]) - 100
    assert evaluate_file(model, "t.csv")["f1"] == pytest.approx(2 * n_common / (2 * n_common + 100), abs=0.01)
    assert len(audit_file(model, "t.csv")) == 200
    with pytest.raises(ValueError, match="cannot promise a recall"):
        model.set_threshold("recall:0.9")


def test_a_workbooks_text_is_unescaped_once(model):
    table(3, 1).assign(id="tile_x0128_y0256").to_excel("t.xlsx", index=False)
    assert set(predict_file(model, "t.xlsx")["id"]) == {"tile_x0128_y0256"}


@pytest.mark.parametrize("brightest", [255, 4095, 4096])
def test_one_pixel_does_not_change_a_16_bit_images_brightness(brightest):
    image = pytest.importorskip("PIL.Image")
    levels = np.full((8, 8), 200, np.uint16)
    levels[0, 0] = brightest
    image.fromarray(levels).save("grey.png")
    assert np.asarray(opened_image(Path("grey.png").read_bytes()))[4, 4, 0] == round(255 * 200 / 65535)
