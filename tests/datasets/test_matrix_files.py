"""Files of matrices: .mat, .npz and svmlight."""

import io
import zipfile

import h5py
import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

from prompt_opt.common.matrices import dense
from prompt_opt.datasets import read_dataset

X, Y = np.arange(12.0).reshape(4, 3), np.array([[1, 0], [0, 1], [1, 1], [0, 0]])


def assert_read(path, **options):
    data = read_dataset(path, **options)
    assert (dense(data.X) == X).all()
    assert (data.Y == Y).all()
    return data


@pytest.mark.parametrize(
    "variables",
    [
        {"X": X, "Y": Y},
        {"data": X.astype(np.uint8), "target": 2 * Y.T - 1},
        {"features": sparse.csc_matrix(X.T), "labels": sparse.csc_matrix(Y.T)},
        {"train_data": X[:3], "train_target": Y[:3].T, "test_data": X[3:], "test_target": Y[3:].T},
    ],
)
def test_mat(tmp_path, variables):
    savemat(tmp_path / "a.mat", variables)
    assert assert_read(tmp_path / "a.mat").n_train == (3 if len(variables) == 4 else None)


def test_mat_version_7_3(tmp_path):
    matrix = sparse.csc_matrix(X)
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        file["Y"], file["X/data"], file["X/ir"], file["X/jc"] = Y.T, matrix.data, matrix.indices, matrix.indptr
        file["X"].attrs["MATLAB_sparse"] = 4
    assert sparse.issparse(assert_read(tmp_path / "a.mat").X)


def test_ambiguity_is_listed_and_asked_about(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, A=X, B=Y)
    with pytest.raises(ValueError, match=r"Found A \(4 × 3\), B \(4 × 2\). Name it with --features"):
        read_dataset(path)
    assert_read(path, features="A", labels="B")
    np.savez(path, X=X[:2], Y=[[1, 1], [0, 1]])
    with pytest.raises(ValueError, match="more than one way"):
        read_dataset(path)
    assert read_dataset(path, orientation="rows,columns").Y.tolist() == [[1, 0], [1, 1]]


@pytest.mark.parametrize("zero_based", [False, True])
def test_svmlight(tmp_path, zero_based):
    path = tmp_path / "a.svm"
    dump_svmlight_file(X, Y, str(path), multilabel=True, zero_based=zero_based)
    layout = assert_read(path).layout
    path.write_text("1 2:5\n")
    assert dense(read_dataset(path, layout=layout).X).tolist() == [[0, 0, 5] if zero_based else [0, 5, 0]]
    path.write_text("1 2:5\n0 1:x\n")
    with pytest.raises(ValueError, match="a.svm: line 2"):
        read_dataset(path)


def test_absurd_sizes_are_refused_before_anything_is_made(tmp_path):
    (tmp_path / "a.svm").write_text("1 99999999999 2\n0 1:1\n")
    with h5py.File(tmp_path / "a.mat", "w") as file:
        file.create_dataset("X", (10**6, 10**6), float, chunks=(10, 10))
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)})
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("X.npy", header.getvalue())
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="past the limit"):
            read_dataset(path)


@pytest.mark.parametrize("suffix", ["mat", "npz", "xlsx", "arff.gz", "svm"])
@pytest.mark.parametrize("content", [b"", b"\x00\xff not what it says" * 20])
def test_a_damaged_file_is_named(tmp_path, suffix, content):
    (tmp_path / f"a.{suffix}").write_bytes(content)
    with pytest.raises(ValueError, match=f"a.{suffix}: "):
        read_dataset(tmp_path / f"a.{suffix}")


RANKS = np.array([[1, 2, 0], [0, 1, 2], [2, 0, 1], [1, 2, 3]])
FORMS = {
    "dense": {"Y": RANKS},
    "sparse": {"Y": sparse.csc_matrix(RANKS.astype(float))},
    "named": {"Y": RANKS, "label_names": np.array(["oak", "elm", "ash"])},
}


@pytest.mark.parametrize("form", FORMS)
def test_a_matrix_that_may_hold_ranks_is_asked_about(tmp_path, form):
    savemat(tmp_path / "a.mat", {"X": X[:, :2], **FORMS[form]})
    with pytest.raises(ValueError, match="--ranks.*--grades"):
        read_dataset(tmp_path / "a.mat")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("options", "last_row"),
    [({"ranks": True}, [3, 2, 1]), ({"ranks": False}, [1, 2, 3]), ({"ranks": False, "relevant_from": 2}, [0, 2, 3])],
)
def test_the_flags_for_labels_apply_to_every_form_of_matrix(tmp_path, form, options, last_row):
    savemat(tmp_path / "a.mat", {"X": X[:, :2], **FORMS[form]})
    assert read_dataset(tmp_path / "a.mat", **options).Y[-1].tolist() == last_row
