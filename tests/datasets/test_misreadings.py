"""Files that look like something else. Each must be read rightly, or refused with the reason."""

import zipfile

import h5py
import numpy as np
import pooch
import pytest
import requests
from openpyxl import Workbook
from scipy import sparse
from scipy.io import savemat

from prompt_opt.common.matrices import dense
from prompt_opt.datasets import load_dataset, read_dataset
from prompt_opt.features.slots import Category


@pytest.fixture
def read(tmp_path):
    def reader(text, name="t.csv", **options):
        (tmp_path / name).write_text(text)
        return read_dataset(tmp_path / name, **options)

    return reader


@pytest.mark.parametrize(
    "name, options, shape, cardinality",
    [
        ("list-cells.csv", {}, (6, 2, 3), 1.5),
        ("bar-between-tags.csv", {}, (6, 2, 3), 1.5),
        ("space-between-tags.csv", {"tag_separator": " "}, (6, 2, 3), 1.5),
        ("number-tags.csv", {}, (6, 2, 3), 1.5),
        ("number-tags-train.csv", {}, (6, 2, 3), 1.5),
        ("na-tags.csv", {}, (4, 2, 2), 0.75),
        ("empty-row.svm", {}, (4, 3, 3), 1.25),
        ("category-na.csv", {"nominal": "region"}, (5, 4, 2), 1.2),
        ("no-header-tags.csv", {"labels": "last:1", "header": False}, (4, 1, 3), 1.75),
        ("no-header-ranks.csv", {"labels": "last:3", "header": False, "ranks": True}, (3, 2, 3), 3),
        ("repeated-title.csv", {"ids": "title"}, (12, 1, 2), 1),
    ],
)
def test_the_collected_files(shared, name, options, shape, cardinality):
    data = read_dataset(shared / "inputs" / name, **options)
    assert (*data.X.shape, data.Y.shape[1]) == shape
    assert data.statistics()["cardinality"] == cardinality


@pytest.mark.parametrize(
    "text, labels, cause",
    [
        ("u,tags\n1,a b\n2,a\n3,b\n", None, "'a b' may be one tag or several.*--tag-separator"),
        ('u,a,size\n1,1,s\n2,0,"5 inch\n3,1,s\n', "a", "line 3.*quote"),
        ('u,a,size\n1,1,s\n2,0,"5 inch\n3,1,s\n4,1,"7 inch\n', "a", "line 3.*quote"),
        ("0.5,a>b\n1.5,b\n", "last:1", "--no-header"),
        ("5,red,a\n6,red,b\n7,blue,a\n", "last:1", "--no-header"),
        ("u,tags\n1,\"['a', 'b\"\n2,\"['a', 'b]\"\n", None, "line 2.*cut short"),
    ],
)
def test_a_doubtful_table_gets_a_message(read, text, labels, cause):
    with pytest.raises(ValueError, match=cause):
        read(text, labels=labels)


def test_a_cell_may_span_lines_and_a_header_may_count(read):
    assert read('id,u,tags\n"a\nb" ,1,x\nc,2,y\n').identifiers == {"id": ["a\nb", "c"]}
    assert read("0,1,topics\n.5,2,x\n1,3,y\n", labels="topics").feature_names == ["0", "1"]


def test_numbers_as_tags_are_told_from_decimal_commas(read):
    tags = read('u,topics\n1,"3,7"\n2,7\n3,"1,234"\n', labels="topics")
    assert tags.label_names == ["1", "234", "3", "7"]
    assert tags.Y.sum() == 5
    assert read("u;grade\n1,5;3,7\n2,5;7\n", labels="grade").Y.tolist() == [[3.7], [7]]
    assert read("u,labels\n1,3\n2,7\n").label_names == ["3", "7"]


def test_na_is_unknown_among_tags_and_a_value_in_a_named_category(read):
    data = read("region,tags\nNA,a\nEU,NA\nAS,b\n,nan\n", nominal="region")
    assert data.label_names == ["a", "b"]
    assert data.mask.all(axis=1).tolist() == [False, True, False, True]
    assert data.columns == {"region": Category(["AS", "EU", "NA"])}
    assert "'NA' or 'nan'" in data.describe()
    assert read("u,tags\n1,NA > EU\n2,NA\n").Y.tolist() == [[1, 2], [0, 1]]


def test_titles_that_seldom_repeat_are_no_category(read):
    text = "title,u,tags\n" + "".join(f"work_{min(i, 18)},{i},a\n" for i in range(20))
    assert read(text).feature_names == ["u"]
    assert "seldom repeats" in read(text).describe()
    assert "title: text, width 2" in read(text.replace("_", " ")).describe()


def test_a_workbook_keeps_its_numbers_and_reports_its_errors(tmp_path):
    book, path = Workbook(), tmp_path / "t.xlsx"
    for row in [["u", "tags"], [1.234, "a"], ["2,5", "#N/A"], ["#DIV/0!", "b"]]:
        book.active.append(row)
    book.save(path)
    for decimal in (None, ","):
        data = read_dataset(path, decimal=decimal)
        np.testing.assert_equal(data.X.ravel(), [1.234, 2.5, np.nan])
        assert data.mask[1].all()
        assert "B3 (#N/A), A4 (#DIV/0!)" in data.describe()
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    for damaged in ("xl/workbook.xml", "xl/worksheets/sheet1.xml", "[Content_Types].xml"):
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content[: len(content) // 2] if name == damaged else content)
        with pytest.raises(ValueError, match="t.xlsx: cannot be read"):
            read_dataset(path)


@pytest.mark.parametrize("text", ["0 1:1\n \n1 2:1\n", "3 3 2\n0 1:1\n\n1 2:1\n", "# note\n0 1:1\n \n\n1 2:1\n\n"])
def test_an_svmlight_row_with_nothing_in_it(read, text):
    data = read(text, "t.svm")
    assert data.Y.tolist() == [[1, 0], [0, 0], [0, 1]]
    assert data.X.getnnz(axis=1).tolist() == [1, 0, 1]


def test_an_absurd_count_of_labels(read):
    with pytest.raises(ValueError, match="200,000,000 labels"):
        read("2 3 200000000\n0 0:1\n1 1:1\n", "t.svm")


def test_an_arff_string_column_has_only_its_own_values(read):
    head = "@relation 'r: -C 1'\n@attribute y {0,1}\n@attribute s string\n@data\n"
    assert read(head + "1,a\n0,b\n1,c\n0,a\n", "t.arff").feature_names == ["s=a", "s=b", "s=c"]


def test_matlab_version_4_and_structs(tmp_path, data):
    (X, Y), path = data, tmp_path / "t.mat"

    def assert_read(**options):
        found = read_dataset(path, **options)
        assert (dense(found.X) == X).all()
        assert (found.Y == Y).all()

    savemat(path, {"X": sparse.csr_matrix(X), "Y": sparse.csr_matrix(Y)}, format="4")
    assert_read()
    savemat(path, {"set": {"data": X, "target": Y}})
    assert_read()
    savemat(path, {"a": {"b": {"p": sparse.csr_matrix(X)}, "r": Y}})
    assert_read(features="a.b.p", labels="a.r")
    with h5py.File(path, "w", userblock_size=512) as file:
        file["a/p"], file["a/r"] = X.T, Y.T
    assert_read(features="a.p", labels="a.r")


def test_a_proxy_error_is_no_wrong_checksum(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise requests.exceptions.InvalidProxyURL("the proxy's address is malformed")

    monkeypatch.setenv("PROMPT_OPT_DATA", str(tmp_path))
    monkeypatch.setattr(pooch, "retrieve", refuse)
    with pytest.raises(OSError, match="proxy's address is malformed"):
        load_dataset("yeast")


@pytest.mark.parametrize("ending", ["", ".0"])
def test_whole_identifiers_are_no_feature_however_they_are_written(tmp_path, ending):
    (tmp_path / "t.csv").write_text(
        "id,x,tags\n" + "".join(f"{i}{ending},{i % 3},{'ab'[i % 2]}\n" for i in range(1, 7))
    )
    assert read_dataset(tmp_path / "t.csv").X.tolist() == [[i % 3] for i in range(1, 7)]
