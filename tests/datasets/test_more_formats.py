"""Typed tables, second files, label rankings, and faults far down a CSV file."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from prompt_opt.common.matrices import dense
from prompt_opt.datasets import Ratings, make_tickets, read_dataset
from prompt_opt.models import TableEncoder

TICKETS = make_tickets(250)


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def reader(text, name="t.csv", second=None, **options):
        (tmp_path / name).write_text(text)
        if second:
            (tmp_path / "y.csv").write_text(second)
            options.setdefault("labels_file", "y.csv")
        return read_dataset(name, **options)

    return reader


def assert_same(found, expected):
    np.testing.assert_equal(dense(found.X), dense(expected.X))
    assert found.Y.tolist() == expected.Y.tolist()
    assert found.label_names == expected.label_names
    assert found.columns == expected.columns
    assert found.identifiers == expected.identifiers


@pytest.mark.parametrize(
    "name, shape, first",
    [
        ("svmlight.txt", (4, 3, 3), [1, 0, 1]),
        ("unsorted.svm", (2, 3, 3), [1, 0, 1]),
        ("tabs.arff", (3, 1, 2), [1, 0]),
        ("weights.arff", (3, 1, 2), [1, 0]),
        ("ranking.xarff", (3, 1, 3), [3, 2, 1]),
        ("dotted-dates.csv", (4, 5, 2), [0, 1]),
    ],
)
def test_the_files_that_were_refused(shared, name, shape, first):
    data = read_dataset(shared / "inputs" / name)
    assert (*data.X.shape, data.Y.shape[1]) == shape
    assert data.Y[0].tolist() == first


def test_every_format_of_a_table_reads_alike(read, tmp_path):
    expected = read(TICKETS.to_csv(index=False))
    typed = TICKETS.assign(opened=pd.to_datetime(TICKETS["opened"]))
    typed.set_index("id").to_parquet("t.parquet")
    typed.to_json("t.jsonl", orient="records", lines=True, date_format="iso")
    with pd.ExcelWriter("t.xlsx") as book:
        pd.DataFrame({"Exported on Monday": ["by the help desk"]}).to_excel(book, sheet_name="First", index=False)
        typed.to_excel(book, sheet_name="Tickets", index=False)
        pd.DataFrame({"column": ["id", "text"], "meaning": ["key", "body"]}).to_excel(
            book, sheet_name="Last", index=False
        )
    for name in ("t.parquet", "t.jsonl", "t.xlsx"):
        assert_same(read_dataset(name), expected)
    assert TableEncoder().fit(TICKETS.drop(columns="tags")).columns_ == expected.columns


def test_json_lines_with_lists_and_objects(read):
    text = '{"u": {"a": 1}, "e": [0.5, 2], "tags": ["x, y", "z"]}\n\n{"u": {"a": null}, "e": [1, 3], "tags": []}\n'
    data = read(text, "t.jsonl", ordered_tags=True)
    assert data.label_names == ["x, y", "z"]
    assert data.Y.tolist() == [[2, 1], [0, 0]]
    assert data.feature_names == ["u.a", "e[0]", "e[1]"]
    np.testing.assert_equal(data.X, [[1, 0.5, 2], [np.nan, 1, 3]])
    with pytest.raises(ValueError, match="line 2 is no JSON"):
        read('{"u": 1}\n{"u": \n', "t.jsonl")


@pytest.mark.parametrize("name", ["t.txt", "t.train"])
def test_fasttext(read, name):
    data = read("__label__a __label__b red wine, dry\nred bread __label__b\n__label__c wine\n", name)
    assert data.Y.tolist() == [[1, 1, 0], [0, 1, 0], [0, 0, 1]]
    assert data.feature_names == ["text: red", "text: wine"]


def test_arff_weights_rankings_and_spaces(read):
    head = "@relation r\n@attribute u numeric\n@attribute L RANKING {p, q, r}\n@data\n"
    data = read(head + "1,r > p,{2.5}\n2 q>r>p\n3,?\n{0 4, 1 p>q>r}, {0}\n", "t.xarff")
    assert data.Y.tolist() == [[1, None, 2], [1, 3, 2], [None] * 3, [3, 2, 1]]
    assert data.weights.tolist() == [2.5, 1, 1, 0]
    for row, cause in (("1,p>s", "line 5.*no ranking"), ("1,p>p", "no ranking"), ("1,p>q,{-1}", "no weight")):
        with pytest.raises(ValueError, match=cause):
            read(head + row, "t.xarff")


def test_unsorted_svmlight(read):
    assert read("1 3:1 1:0.5 # note\n 2:4 1:1\n", "t.svm").X.toarray().tolist() == [[0.5, 0, 1], [1, 4, 0]]


@pytest.mark.parametrize("mark, number", [(",", "1,234.5"), (".", "1.234,5"), (" ", "1\xa0234,5"), ("'", "1'234.5")])
def test_thousands_marks(read, mark, number):
    text = f"x;tags\n{number};a\n7;b\n"
    if mark in ",.":  # such a number can mean only one thing
        assert read(text).X.tolist() == [[1234.5], [7]]
    else:
        with pytest.raises(ValueError, match="line 2, column 'x'.*--thousands"):
            read(text)
    assert read(text, thousands=mark, decimal=number[-2]).X.tolist() == [[1234.5], [7]]
    assert read(text, thousands=mark).X.tolist() == [[1234.5], [7]]


def test_labels_in_a_second_file(read):
    features = "key,u\nb,1\na,2\nc,3\n"
    matched = read(features, second="key,oak,elm\na,2,1\nb,0,1\nz,1,1\n")
    assert matched.Y.tolist() == [[0, 1], [2, 1], [None, None]]
    assert matched.feature_names == ["u"]
    assert "1 items of the labels' file have no features" in matched.describe()
    assert read(features, second="tags\noak > elm\n\nelm\n").Y.tolist() == [[1, 2], [0, 0], [1, 0]]
    assert read("1,.5\n2,.1\n", second="1,0\n0,2\n", header=False).Y.tolist() == [[1, 0], [0, 2]]
    for second, cause in (("oak,elm\n1,0\n", "3 rows and its labels have 1"), ("key,oak\na,1\na,0\n", "--ratings")):
        with pytest.raises(ValueError, match=cause):
            read(features, second=second)


def test_sparse_matrices_in_two_files(read):
    X, Y = sparse.random(5, 9, 0.4, random_state=0), sparse.eye(5, 3, format="csc")
    sparse.save_npz("x.npz", X), sparse.save_npz("y.npz", Y)
    data = read_dataset("x.npz", labels_file="y.npz")
    assert (data.X != X).nnz == 0
    assert (dense(data.Y) == Y.toarray()).all()
    with pytest.raises(ValueError, match="--labels-file"):
        read_dataset("x.npz")


def test_ratings_and_their_cut_off(read):
    long = "photo,tree,rank\n7,oak,1\n7,elm,2\n8,elm,1\n"
    data = read("u,photo\n1,8\n2,7\n", second=long, labels_file=Ratings("y.csv", label="tree"), relevant_from=1)
    assert data.Y.tolist() == [[1, None], [0, 2]]
    assert data.feature_names == ["u"]
    assert "--relevant-from" in read("u,a,b\n1,5,2\n2,3,1\n", labels="a,b").describe()
    assert read("u,a,b\n1,5,2\n2,3,?\n", labels="a,b", relevant_from=3).Y.tolist() == [[5, 0], [3, None]]


def test_dropped_weights_and_groups(read):
    data = read("u,v,w,g,tags\n1,2,3,x,a\n2,3,0.5,y,b\n", drop="v", weights="w", groups="g")
    assert data.feature_names == ["u"]
    assert data.weights.tolist() == [3, 0.5]
    assert data.groups.tolist() == ["x", "y"]
    with pytest.raises(ValueError, match="line 3, column 'w': '' is no weight"):
        read("u,w,tags\n1,3,a\n2,,b\n", weights="w")


LONG = TICKETS.assign(exact=np.random.default_rng(0).normal(size=250), gap=[1.5, None] * 125).to_csv(index=False)
LINES = LONG.splitlines(keepends=True)


def late(line):
    return "".join([*LINES[:230], line, *LINES[230:]])


@pytest.mark.parametrize(
    "line, cause",
    [
        ("9,a,free,inf,1,2025-01-01,bug,1,1\n", "line 231, column 'hours_waiting'.*infinite"),
        ("9,a,free,1,1,2025-01-01,a >> b,1,1\n", "line 231, column 'tags'"),
        ("9,a,free,1,1,2025-01-01,bug\n", "line 231 has 7 cells"),
        ("9,a,free,1,1,2025-01-01,bug,1,1,1\n", "line 231 has 10 cells"),
        ("9,a,free,2o,1,2025-01-01,bug,1,1\n", "line 231, column 'hours_waiting'"),
        ('9,"a,free,1,1,2025-01-01,bug,1,1\n', "line 231.*quote"),
        (LINES[0], "line 231 repeats the header"),
    ],
)
def test_a_fault_far_down_names_its_line(read, line, cause):
    with pytest.raises(ValueError, match=cause):
        read(late(line))


def test_empty_rows_far_down_change_nothing(read):
    assert_same(read(late(",,,,,,,,\n\n")), read(LONG))
