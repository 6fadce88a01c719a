"""Each check of a reading, on the collected files and on other spellings of their kinds."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook

from prompt_opt import PROMPT, TableRanker, evaluate_file, fit_file, predict_file
from prompt_opt.cli import main
from prompt_opt.common import tables
from prompt_opt.datasets import read_dataset
from prompt_opt.features.dates import dates

TAGS = ["bike", "garden", "paint", "soup"]
RNG = np.random.default_rng(0)
ROWS = [RNG.permutation(TAGS)[: RNG.integers(1, 4)].tolist() for _ in range(60)]
TEXTS = [" ".join(RNG.permutation([*(tag + "s" for tag in row), "my", "old", "new"])) for row in ROWS]
RELEVANT = np.array([[tag in row for tag in TAGS] for row in ROWS])
PLACES = np.array([[row.index(tag) + 1 if tag in row else 0 for tag in TAGS] for row in ROWS])
TABLE = pd.DataFrame({"text": TEXTS, "tags": [", ".join(row) for row in ROWS]})


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def reader(content, name="t.csv", **options):
        (tmp_path / name).write_text(content if isinstance(content, str) else content.to_csv(index=False))
        return read_dataset(name, **options)

    return reader


def assert_right(data):
    assert data.label_names == TAGS
    np.testing.assert_equal(data.Y > 0, RELEVANT)


@pytest.mark.parametrize(
    "name, options, cause, remedy, shape",
    [
        ("onehot-beside-tags", {}, "repeat the labels: garden, bike, soup, paint.*--drop", {"drop": "last:4"}, (60, 4)),
        ("partly-tagged", {}, "140 of 200.*--blank unknown.*--blank irrelevant", {"blank": "unknown"}, (200, 4)),
        ("rank-ties", {"labels": "last:4"}, "--ranks.*--grades", {"ranks": True}, (60, 4)),
        ("ranks-top3", {"labels": "last:4"}, "--ranks.*--grades", {"ranks": True}, (60, 4)),
        ("hashtag-blocks", {}, "--tag-separator", {"tag_separator": "space"}, (60, 22)),
        ("hashtags", {}, "--tag-separator", {"tag_separator": "space"}, (60, 4)),
        ("key-value-tags", {}, "--tag-separator", {"tag_separator": ","}, (60, 4)),
        ("qualtrics-text-only", {"labels": "Q2"}, "--header-rows 3", {"header_rows": 3}, (60, 4)),
        ("qualtrics-three-headers", {"labels": "Q2"}, "--header-rows 3", {"header_rows": 3}, (60, 4)),
        (
            "surveymonkey-two-headers",
            {"labels": "last:4", "ranks": True},
            "--header-rows 2",
            {"header_rows": 2},
            (60, 4),
        ),
        ("counts-header", {"labels": "last:3", "ranks": True}, "--header-rows", {"header_rows": 1}, (60, 3)),
        ("likert-blanks", {"labels": "like_*"}, "--blank unknown", {"blank": "unknown"}, (60, 4)),
        ("hierarchy-many", {}, "--tag-separator", {"tag_separator": ","}, (60, 4)),
    ],
)
def test_a_collected_file_is_asked_about_and_the_answer_works(shared, name, options, cause, remedy, shape):
    path = shared / "inputs" / f"{name}.csv"
    with pytest.raises(ValueError, match=cause):
        read_dataset(path, **options)
    assert read_dataset(path, **options, **remedy).Y.shape == shape


@pytest.mark.parametrize(
    "name, options, q, has_orders",
    [
        ("google-forms-commas", {}, 4, False),
        ("major-minor", {"labels": "major,minor"}, 5, True),
        ("jira-repeated-labels", {}, 4, False),
        ("repeated-unused-header", {"drop": "Comment"}, 4, False),
        ("select-all", {"labels": "Which*"}, 4, False),
        ("percent-feature", {}, 4, False),
    ],
)
def test_a_collected_file_is_read_unasked(shared, name, options, q, has_orders):
    data = read_dataset(shared / "inputs" / f"{name}.csv", **options)
    assert data.Y.shape == (60, q)
    assert data.has_orders == has_orders


@pytest.mark.parametrize("join", [" ", "/", " / ", " + ", " and ", " - ", "-", "_", "\n", "::", "\t", " & "])
def test_tags_that_are_made_of_one_another_are_asked_about(read, join):
    table = TABLE.assign(tags=[join.join(row) for row in ROWS])
    with pytest.raises(ValueError, match="may be one tag or several.*--tag-separator"):
        read(table)
    with pytest.raises(ValueError, match="may be one tag or several.*tag_separator="):
        TableRanker(PROMPT()).fit(table, "tags")
    assert_right(read(table, tag_separator=join))


@pytest.mark.parametrize("join", [";#", " -> ", "<br>"])
def test_a_separator_that_was_split_in_the_middle_is_asked_about(read, join):
    table = TABLE.assign(tags=[join.join(row) for row in ROWS])
    with pytest.raises(ValueError, match="may be part of the separator"):
        read(table)
    assert_right(read(table, tag_separator=join))


@pytest.mark.parametrize(
    "write, cause",
    [
        (lambda row: " and ".join(filter(None, [", ".join(row[:-1]), row[-1]])), "one tag or several"),
        (lambda row: "".join(f"[{tag}]" for tag in row), "one tag or several"),
        (lambda row: " ".join(f"[[{tag}]]" for tag in row), "one tag or several"),
        (lambda row: ", ".join(f"{tag}:0.{len(''.join(row))}" for tag in row), "a tag with its score"),
        (lambda row: ", ".join(f"{tag} ({len(''.join(row))}%)" for tag in row), "a tag with its score"),
    ],
    ids=["a last and", "brackets", "wiki links", "scores", "percentages"],
)
def test_tags_with_more_than_their_names_are_asked_about(read, write, cause):
    with pytest.raises(ValueError, match=cause):
        read(TABLE.assign(tags=list(map(write, ROWS))))


@pytest.mark.parametrize(
    "write, count",
    [
        (lambda row: f"area/{row[0]}, kind/{row[-1]}", 8),
        (lambda row: ", ".join(f"topic {TAGS.index(tag)}" for tag in row), 4),
    ],
    ids=["prefixes", "numbered"],
)
def test_tags_with_a_part_in_common_are_kept(read, write, count):
    assert len(read(TABLE.assign(tags=list(map(write, ROWS)))).label_names) == count


@pytest.mark.parametrize(
    "places", [["", "1st", "2nd", "3rd"], ["", "#1", "#2", "#3"], ["", "Rank 1", "Rank 2", "Rank 3"]]
)
def test_ranks_in_words_do_not_become_tags(read, places):
    table = TABLE[["text"]].join(pd.DataFrame(np.array(places)[PLACES], columns=TAGS))
    with pytest.raises(ValueError, match="may be a rank or a tag"):
        read(table, labels="last:4")
    assert read(table, labels="last:4", ordered_tags=False).label_names == places[1:]


@pytest.mark.parametrize(
    "cell, cause",
    [("soup.", "only in punctuation"), ("soup; bike", "one tag or several"), ("'bike', soup", "punctuation")],
)
def test_one_cell_that_was_split_wrongly_is_found(read, cell, cause):
    with pytest.raises(ValueError, match=cause):
        read(TABLE.assign(tags=[*TABLE["tags"][:-1], cell]))


def test_tags_that_only_resemble_one_another_are_kept(read):
    cells = ["c, c++", "c#, pop rock", "pop, rock", "olive-oil, olive, oil", "Soup (hot, cold), c"]
    assert len(read(pd.DataFrame({"x": range(5), "tags": cells})).label_names) == 10


@pytest.mark.parametrize(
    "ranks",
    [
        PLACES,
        np.where(PLACES, PLACES, 99),
        np.where(PLACES, PLACES, 4),
        pd.DataFrame(np.where(PLACES, PLACES, 4)).rank(axis=1).to_numpy(),
        np.where(PLACES, PLACES, np.nan),
    ],
    ids=["the top few", "99 for the others", "tied last", "averaged ties", "blanks"],
)
def test_numbers_that_count_up_from_one_may_be_ranks(ranks):
    with pytest.raises(ValueError, match="ranks=True.*ranks=False"):
        TableRanker(PROMPT()).fit(TABLE[["text"]], pd.DataFrame(ranks, columns=TAGS))


def test_intensities_are_grades_without_a_word(read):
    grades = RNG.integers(4, size=(60, 4))
    np.testing.assert_equal(read(TABLE[["text"]].join(pd.DataFrame(grades, columns=TAGS)), labels=-4).Y, grades)


def test_blank_says_what_an_empty_label_means(read):
    text = "x,a,b\n1,5,\n2,N/A,3\n"
    assert read(text, labels="a,b", blank="unknown").Y.tolist() == [[5, None], [None, 3]]
    assert read(text, labels="a,b", blank="irrelevant").Y.tolist() == [[5, 0], [None, 3]]
    partly = TABLE.assign(tags=TABLE["tags"][:48])
    with pytest.raises(ValueError, match="12 of 60 rows have no tags"):
        TableRanker(PROMPT()).fit(partly, "tags")
    assert read(partly, blank="unknown").mask.sum() == 12 * 4
    assert not read(partly, blank="irrelevant").mask.any()


@pytest.mark.parametrize(
    "copy",
    [
        RELEVANT[:, 0],
        ~RELEVANT[:, 0],
        2 - RELEVANT[:, 3],
        np.where(RELEVANT[:, 1], "yes", "no"),
        PLACES[:, 2],
        [row[0] for row in ROWS],
    ],
)
def test_a_feature_that_repeats_a_label_is_refused_unless_it_is_named(copy):
    with pytest.raises(ValueError, match="repeat the labels: extra"):
        TableRanker(PROMPT()).fit(TABLE.assign(extra=copy), "tags")
    assert "extra" in TableRanker(PROMPT(), nominal="extra").fit(TABLE.assign(extra=copy), "tags").describe()


@pytest.mark.parametrize("mark", ["option", "x"])
def test_a_column_for_each_option(read, mark):
    options = {tag: np.where(RELEVANT[:, k], tag if mark == "option" else mark, "") for k, tag in enumerate(TAGS)}
    assert_right(read(TABLE[["text"]].assign(**options), labels="last:4"))


def test_a_second_header_is_asked_about_and_loses_no_later_row(read):
    header, *lines = TABLE.to_csv(index=False).splitlines(keepends=True)
    text = "".join([header, "Tell us about your week,Which of these hobbies do you have?\n", *lines])
    with pytest.raises(ValueError, match="line 2 is unlike.*--header-rows 2.*--header-rows 1"):
        read(text)
    assert_right(read(text, header_rows=2))
    model = fit_file("t.csv", TableRanker(PROMPT()), header_rows=2)
    assert len(predict_file(model, "t.csv")) == 60
    TABLE.to_csv("plain.csv", index=False)
    assert evaluate_file(model, "plain.csv")["rows"] == 60


def test_a_first_row_like_the_others_is_no_header(read):
    with pytest.raises(ValueError, match="--no-header"):
        read(TABLE.to_csv(index=False, header=False), labels="last:1")


def test_no_row_is_lost_between_two_stray_quotes(read):
    texts = [*TEXTS[:10], '"' + TEXTS[10], *TEXTS[11:30], TEXTS[30] + ' 12"', *TEXTS[31:]]
    text = "text\ttags\n" + "".join(f"{each}\t{' > '.join(row)}\n" for each, row in zip(texts, ROWS, strict=True))
    assert_right(read(text, "t.tsv"))
    with pytest.raises(ValueError, match="line 12: a quote joins 21 lines"):
        read(text.replace("\t", ","))


def test_stray_quotes_on_neighbouring_lines_are_told_from_a_cell_of_two_lines(read):
    text = "text,tags\nmy roses,garden\nmy chains,bike\n{},bike\n"
    with pytest.raises(ValueError, match="line 4: a quote joins 2 lines"):
        read(text.format('"pots,garden\nwheels of 12"'))
    assert len(read(text.format('"hello, all\nmy wheels"'), text="text").Y) == 3


@pytest.mark.parametrize(
    "texts",
    [
        ["crash\n" + "\tat a.run(Main.java:1)\n" * 300, *TEXTS[1:]],
        [text + "\n| a | b; c |" * 7 for text in TEXTS],
        [*TEXTS[:-1], "Total"],
    ],
    ids=["a stack trace", "Markdown tables", "Total"],
)
def test_a_valid_csv_is_read_whatever_its_texts(read, texts):
    assert_right(read(TABLE.assign(text=texts)))


def test_a_row_of_sums_is_found_under_any_name(read):
    table = TABLE.assign(cost=np.arange(60) + 0.5)
    with pytest.raises(ValueError, match="line 62 looks like a row of totals"):
        read(table.to_csv(index=False) + "Gesamt,,1800\n")


def test_a_separator_can_be_named(read, capsys):
    assert_right(read(TABLE.to_csv(index=False, sep="^"), separator="^"))
    assert main(["datasets", "t.csv", "--separator", "^", "--header-rows", "1", "--blank", "unknown"]) == 0
    assert "labels (4)" in capsys.readouterr().err
    with pytest.raises(ValueError, match="both ';' and ','.*--separator"):
        read("u,a;b\nv,a;c\n", labels="last:1", header=False)


def test_two_files_are_joined_by_columns_that_hold_the_same_items(read):
    labels = pd.DataFrame({"ticket": np.arange(60) + 100, "tags": TABLE["tags"]}).sample(frac=1, random_state=0)
    labels.to_csv("y.csv", index=False)
    data = read(TABLE[["text"]].assign(number=np.arange(60) + 100), labels_file="y.csv")
    assert_right(data)
    assert list(data.identifiers) == ["number"]


@pytest.mark.parametrize("own, theirs", [("{:04}", "{}"), ("p{}.jpg", "p{}"), ("T-{}", "t-{}")])
def test_two_files_are_joined_by_items_that_are_written_a_little_differently(read, own, theirs):
    TABLE[["tags"]].assign(ref=list(map(theirs.format, range(60))))[::-1].to_csv("y.csv", index=False)
    assert_right(read(TABLE[["text"]].assign(id=list(map(own.format, range(60)))), labels_file="y.csv"))


def test_items_that_differ_only_in_case_stay_apart(read):
    pd.DataFrame({"id": ["a", "A"], "tags": ["oak", "elm"]}).to_csv("y.csv", index=False)
    assert read("id,x\nA,1\na,2\n", labels_file="y.csv").Y.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("summary, line", [(np.sum, 2), (np.mean, 62)])
def test_a_row_of_counts_or_means_is_not_learned(read, summary, line):
    grades = np.insert(RELEVANT.astype(float), line - 2, summary(RELEVANT, axis=0), axis=0)
    table = pd.DataFrame(grades, columns=TAGS).assign(x=np.arange(61))
    with pytest.raises(ValueError, match=f"line {line}.*may hold totals"):
        read(table, labels=4)
    assert len(read(table, labels=4, ranks=False).Y) == 61


def test_labels_that_are_named_as_ranks_are_asked_about(read):
    ranks = pd.DataFrame(10 * PLACES, columns=TAGS).add_prefix("rank_")
    with pytest.raises(ValueError, match="named as ranks.*--ranks.*--grades"):
        read(TABLE[["text"]].join(ranks), labels="rank_*")


def test_other_containers_and_escapes(read):
    with zipfile.ZipFile("t.csv.zip", "w") as archive:
        archive.writestr("t.csv", TABLE.to_csv(index=False))
    assert_right(read_dataset("t.csv.zip"))
    book = Workbook()
    for row in [list(TABLE), *([text, tags + "_x000D_\n"] for text, tags in TABLE.to_numpy())]:
        book.active.append(row)
    book.save("t.xlsx")
    assert_right(read_dataset("t.xlsx"))
    rows = list(zip(TEXTS, ROWS, strict=True))
    assert_right(
        read("".join(f"{', '.join('__label__' + tag for tag in row)} {text}\n" for text, row in rows), "t.txt")
    )
    assert_right(
        read("".join(json.dumps({"text": text + " \ud83d", "tags": row}) + "\n" for text, row in rows), "t.jsonl")
    )


@pytest.mark.parametrize("cell", ["{['a']}", "{{'name': 'a'}}", "[" * 3000 + "'a'" + "]" * 3000], ids=range(3))
def test_a_cell_that_is_no_list_names_its_line(read, cell):
    with pytest.raises(ValueError, match="line 2"):
        read(pd.DataFrame({"x": [1.5, 2], "tags": [cell, "['b']"]}))


def test_a_missing_vector_is_missing_numbers():
    table = TABLE[["tags"]].assign(vector=[None, *RNG.normal(size=(59, 3))])
    model = TableRanker(PROMPT()).fit(table, "tags")
    assert list(model.encoder_.columns_) == ["vector[0]", "vector[1]", "vector[2]"]
    assert model.decision_function(table[:1]).to_numpy() == pytest.approx(model.decision_function(table)[:1].to_numpy())
    with pytest.raises(ValueError, match="Row 60.*not as long"):
        model.predict(table.assign(vector=[*table["vector"][:-1], np.ones(2)]))


@pytest.mark.parametrize(
    "cell, expected",
    [
        ("13/02/2024, 14:30:00", "2024-02-13 14:30"),
        ("2024-01-05 10:00:00,125", "2024-01-05 10:00:00.125"),
        ("25-Feb-70", "1970-02-25"),
        ("01/Mar/24 1:05 PM", "2024-03-01 13:05"),
        ("2024/03/01 12:05:33 AM GMT+1", "2024-02-29 23:05:33"),
        ("Monday, March 4th, 2024", "2024-03-04"),
        (45352.5, "2024-03-01 12:00"),
        ("1709294400", "2024-03-01 12:00"),
    ],
)
def test_a_date_in_another_spelling(cell, expected):
    assert dates(pd.Series([cell], name="d"), None).iloc[0] == pd.Timestamp(expected)


def test_serial_numbers_are_dates_under_such_a_name_or_when_named(read):
    table = TABLE.assign(created=45352 + np.arange(60), salary=45352 + np.arange(60), share="82%")
    assert {name: slot.role for name, slot in read(table).columns.items()} == {
        "text": "text",
        "created": "date",
        "salary": "number",
        "share": "number",
    }
    assert [slot.role for slot in read(table, dates="salary").columns.values()] == ["text", "number", "date", "number"]
    assert read(table).X[0, -1] == 0.82


@pytest.mark.parametrize("name, form", [("k", "%Y%m%d"), ("period", "%Y%m"), ("ts", "%Y%m%d%H%M%S")])
def test_a_date_whose_digits_run_together_is_not_extrapolated(name, form):
    days = pd.date_range("2024-10-01", periods=60)
    written = days.strftime(form).astype(np.int64)
    assert dates(pd.Series(written), None).dt.strftime(form).tolist() == days.strftime(form).tolist()
    model = TableRanker(PROMPT()).fit(TABLE.assign(**{name: written}), "tags")
    next_year = TABLE.assign(**{name: (days + pd.Timedelta(days=365)).strftime(form).astype(np.int64)})
    assert model.score(next_year, "tags") > -0.05


@pytest.mark.parametrize("values", [20240000 + np.arange(60), np.tile([20240101, 20240202], 30)])
def test_other_numbers_of_eight_digits_stay_numbers(read, values):
    assert "k" in read(TABLE.assign(k=values)).feature_names


def test_a_fit_converts_its_table_once(monkeypatch):
    seen = []
    monkeypatch.setattr(tables, "distinct_names", lambda names: seen.append(names := list(names)) or names)
    TableRanker(PROMPT()).fit(pd.read_csv(io.StringIO(TABLE.to_csv(index=False))), "tags")
    assert [names for names in seen if "text" in names] == [["text", "tags"]]


@pytest.mark.parametrize("separator", [",", "space"])
def test_printed_lists_are_lists_whatever_the_separator(tmp_path, separator):
    (tmp_path / "a.csv").write_text("""x,tags\n1,"['oak', 'elm']"\n2,['elm']\n3,[]\n""")
    assert read_dataset(tmp_path / "a.csv", tag_separator=separator).label_names == ["elm", "oak"]
