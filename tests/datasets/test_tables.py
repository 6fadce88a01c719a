import io

import numpy as np
import pandas as pd
import pytest

from prompt_opt.datasets import read_dataset

CLEAN = (
    "id,width,café,topics\n007,1.5,red,cattle > mountain = road\n008,,blue,road\n009,-2.25,green,\n010,4,red,cattle\n"
)
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": SEMICOLONS,
    "a separator hint": "sep=;\n" + SEMICOLONS,
    "a byte-order mark and Windows line ends": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "a title": "Survey of 2020\n\n" + CLEAN,
    "a padded title": "Survey, spring;;;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("\n008", "\n\n,,,\n008") + "\n \n",
    "stray spaces": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "quotes": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
}


def read(folder, text, labels="topics", encoded="utf-8", **options):
    (folder / "t.csv").write_bytes(text.encode(encoded))
    return read_dataset(folder / "t.csv", labels, **options)


def assert_clean(data):
    np.testing.assert_equal(data.X, [[1.5, 0, 0, 1], [np.nan, 1, 0, 0], [-2.25, 0, 1, 0], [4, 0, 0, 1]])
    assert data.Y.tolist() == [[2, 1, 1], [0, 0, 1], [0, 0, 0], [1, 0, 0]]
    assert list(data.columns) == ["width", "café"]
    assert data.identifiers == {"id": ["007", "008", "009", "010"]}
    assert "1 feature values are missing" in data.describe()


@pytest.mark.parametrize("way", SAVED)
def test_a_table_as_people_save_it(tmp_path, way):
    assert_clean(read(tmp_path, SAVED[way]))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for(tmp_path, encoding):
    with pytest.raises(ValueError, match="line 1 is not utf-8.*--encoding"):
        read(tmp_path, CLEAN, encoded=encoding)
    assert_clean(read(tmp_path, CLEAN, encoded=encoding, encoding=encoding))


def test_a_workbook(tmp_path):
    table, path = pd.read_csv(io.StringIO(CLEAN), dtype={"id": str}), tmp_path / "t.xlsx"
    table.to_excel(path, index=False, startrow=2, startcol=1)
    assert_clean(read_dataset(path, "topics"))
    with pd.ExcelWriter(path) as book:
        for sheet in ("one", "two"):
            table.to_excel(book, sheet_name=sheet, index=False)
    with pytest.raises(ValueError, match="'one', 'two'.*--sheet"):
        read_dataset(path, "topics")
    assert_clean(read_dataset(path, "topics", sheet="two"))


@pytest.mark.parametrize("labels", ["last:2", -2, "y1, y2", ["y1", "y2"], "y*", "y1..y2"])
def test_columns_of_grades_or_ranks(tmp_path, labels):
    assert read(tmp_path, "x,y1,y2\n1,1,2\n2,0,?\n", labels).Y.tolist() == [[1, 2], [0, None]]
    assert read(tmp_path, "x,y1,y2\n1,1,2\n2,,1\n", labels, ranks=True).Y.tolist() == [[2, 1], [0, 1]]


@pytest.mark.parametrize(
    "text, labels, message",
    [
        ("x,y\n1,a\n2\n", "y", "line 3 has 1 cells"),
        ("x,y\n1,a\n2o,b\n3,a\n", "y", "line 3, column 'x': '2o' is no plain number"),
        ("x,w,y\n$1,1,a\n$2,2,b\n$3,3,a\n", "y", r"line 2, column 'x': '\$1' is no plain number"),
        ("x,y\n1,a\n2,a >> b\n", "y", "line 3, column 'y'.*empty tag"),
        ("x,y,z\n1,1,0\n2,-3,0\n", "y,z", "line 3, column 'y': -3 is no grade"),
        ("x,y,z\n1,1,0\n2,,0\n", "y,z", "line 3, column 'y': an empty label is ambiguous"),
        ("x;y\n1,234;a\n2,000;b\n", "y", "line 2, column 'x'.*--decimal"),
        ("n,x,y\na,1,a\nb,2,b\nTotal,3,\n", "y", "line 4 looks like a row of totals"),
        ("0.5,1,0\n0.2,0,1\n", "last:2", "line 1 holds numbers"),
        ("x,y\n1,a\n", "z", "no column is named 'z'"),
        ("x,y\n", "y", "it has no data rows"),
        ("", "y", "it has no table"),
    ],
)
def test_an_error_names_its_cause(tmp_path, text, labels, message):
    with pytest.raises(ValueError, match=f"t.csv: {message}"):
        read(tmp_path, text, labels)


def test_thousands_separators_once_the_decimal_mark_is_given(tmp_path):
    assert read(tmp_path, "x;topics\n1.234,5;a\n2.000;b\n", decimal=",").X.tolist() == [[1234.5], [2000]]
    assert read(tmp_path, "x;topics\n1,234.5;a\n2,000;b\n", decimal=".").X.tolist() == [[1234.5], [2000]]


def test_values_that_look_alike_are_pointed_out(tmp_path):
    described = read(tmp_path, CLEAN + "011,1,Red.,Road\n").describe()
    assert "merged: 'Road' as 'road'" in described
    assert "'Red.' and 'red' look alike" in described


def test_a_later_file_is_coded_as_the_training_file_was(tmp_path):
    layout = read(tmp_path, CLEAN).layout
    later = read(tmp_path, "café,extra,width\ngreen,x,7\npink,y,8\n", None, layout=layout)
    np.testing.assert_equal(later.X, [[7, 0, 1, 0], [8, np.nan, np.nan, np.nan]])
    assert "'pink' is new" in later.describe()
    with pytest.raises(ValueError, match="lacks 1 of the model's feature columns: width"):
        read(tmp_path, "café,extra\ngreen,x\n", None, layout=layout)
