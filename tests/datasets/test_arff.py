import bz2
import contextlib
import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prompt_opt.common.matrices import dense
from prompt_opt.datasets import read_dataset
from prompt_opt.datasets.readers import files

SAMPLE = """% a comment
@RELATION 'sample: -C -2' % another
@attribute 'it\\'s, 100%' NUMERIC
@attribute colour {red, 'dark blue', green}
@attribute a {0,1}
@attribute b {1, 0}
@data
1.5, 'dark blue', 1, 0 % trailing
?,green,?,1
{}
{0 3, 1 green, 3 0}
"""


def read(folder, text, name="sample.arff", **options):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_dataset(folder / name, **options)


@pytest.mark.parametrize("suffix, pack", [("", bytes), (".gz", gzip.compress), (".bz2", bz2.compress)])
@pytest.mark.parametrize("text", [SAMPLE, "\ufeff" + SAMPLE.replace("\n", " \r\n\r\n")])
def test_the_sample(tmp_path, suffix, pack, text):
    data = read(tmp_path, pack(text.encode()), f"sample.arff{suffix}")
    assert data.feature_names == ["it's, 100%", "colour=dark blue", "colour=green", "colour=red"]
    np.testing.assert_equal(dense(data.X), [[1.5, 1, 0, 0], [np.nan, 0, 1, 0], [0, 0, 0, 1], [3, 0, 1, 0]])
    # A sparse row that leaves a nominal cell out means its first declared value, which for b is 1.
    assert data.Y.tolist() == [[1, 0], [None, 1], [0, 1], [0, 0]]


def test_the_xml_wins_over_the_relation_and_labels_over_both(tmp_path):
    (tmp_path / "sample.xml").write_text('<labels xmlns="x"><label name="b"/><label name="a"/></labels>')
    text = SAMPLE.replace("-C -2", "-C 1")
    assert read(tmp_path, text, "sample-train.arff").label_names == ["a", "b"]
    assert read(tmp_path, text, labels="b").label_names == ["b"]


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("1.5,", "1.5x,", "line 8, column \"it's, 100%\": '1.5x' is not a number"),
        ("?,green", "?,pink", "line 9, column 'colour'"),
        ("?,green,", "?,", "line 9 has 3 values"),
        ("{0 3,", "{9 3,", "line 11"),
        ("1.5,", "inf,", "line 8.*infinite"),
        ("-C -2", "-C 99999999999", "99999999999 labels"),
        ("@data", "", "line 8"),
    ],
)
def test_an_error_names_the_file_line_and_column(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=f"sample.arff: {message}"):
        read(tmp_path, SAMPLE.replace(old, new))


def test_an_archive_that_expands_too_far(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 10_000)
    with pytest.raises(ValueError, match="expands past the limit"):
        read(tmp_path, gzip.compress(b" " * 20_000), "bomb.arff.gz")


words = st.text("ab é,'\"%\\{}?@\t\n1", min_size=1, max_size=4).map("w{}".format)


@given(st.lists(words, min_size=6, max_size=6, unique=True), st.sampled_from("'\""), st.integers(0, 2**32))
def test_what_is_written_is_read(tmp_path, names, mark, seed):
    def quoted(word):
        return mark + word.replace("\\", "\\\\").replace(mark, "\\" + mark).replace("\n", "\\n") + mark

    rng, values = np.random.default_rng(seed), names[3:]
    cells = np.column_stack([rng.integers(2, size=5), rng.integers(3, size=5), rng.integers(-1, 2, size=5)])
    lines = ["@relation 'r: -C 1'", f"@attribute {quoted(names[0])} {{0,1}}"]
    lines += [
        f"@attribute {quoted(names[1])} {{{','.join(map(quoted, values))}}}",
        f"@attribute {quoted(names[2])} real",
        "@data",
    ]
    for row in cells:
        tokens = [str(row[0]), quoted(values[row[1]]), str(row[2])]
        entries = ", ".join(f"{j} {tokens[j]}" for j in np.flatnonzero(row))
        lines.append(rng.choice([" , ".join(tokens), f"{{{entries}}}"]) + rng.choice(["", " % it's"]))
    data = read(tmp_path, "\n".join(lines), ids=[])
    assert (data.label_names, list(data.columns)) == (names[:1], names[1:3])
    assert (cells[:, :1] == data.Y).all()
    one_hot = [[values[code] == value for value in sorted(values)] for code in cells[:, 1]]
    assert (dense(data.X) == np.column_stack([one_hot, cells[:, 2]])).all()


@given(st.integers(0, len(SAMPLE)), st.integers(0, 9), st.text(",'\"%\\{}?@ \n01-x", max_size=3))
def test_damage_gives_data_or_a_data_error(tmp_path, start, length, insert):
    with contextlib.suppress(files.DataError):
        data = read(tmp_path, SAMPLE[:start] + insert + SAMPLE[start + length :])
        assert data.X.shape == (len(data.Y), len(data.feature_names))
