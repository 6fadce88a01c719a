"""Files of named matrices: .mat (any version) and .npz."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from prompt_opt.common.matrices import dense, is_sparse
from prompt_opt.common.tables import ColumnSpec
from prompt_opt.common.types import Matrix
from prompt_opt.datasets.readers.files import MAX_LABELS, DataError, check_archive, check_bytes, check_shape

Variables = dict[str, Matrix]
FEATURE_NAMES = ("x", "data", "features", "feature", "fea", "instances", "inputs")
LABEL_NAMES = ("y", "target", "targets", "labels", "label", "gnd", "grades")


class Matrices(NamedTuple):
    """Features and labels from a file whose columns have no names of their own."""

    X: Matrix
    Y: Matrix
    label_names: list[str] | None = None
    n_train: int | None = None
    notes: Sequence[str] = ()
    first_index: int | None = None  # of svmlight's features, whose labels are listed in each row


def _from_hdf5(content: bytes) -> Variables:
    """Version 7.3, which stores each matrix transposed and a sparse one as a CSC group."""
    import h5py

    variables: Variables = {}
    with h5py.File(io.BytesIO(content)) as file:

        def load(node: h5py.Dataset) -> np.ndarray:
            check_shape(*node.shape or (1,))
            if node.is_virtual or node.external:
                raise DataError(f"the variable {node.name} is stored in another file")
            return node[()]

        paths: list[str] = []
        file.visit(paths.append)  # it follows no link to another file
        for path in paths:
            name = path.replace("/", ".")
            node = file[path]
            if path.startswith("#") or "MATLAB_sparse" in node.parent.attrs:
                continue
            if "MATLAB_sparse" in node.attrs:
                starts = load(node["jc"])
                shape = (int(node.attrs["MATLAB_sparse"]), len(starts) - 1)
                check_shape(*shape, is_sparse=True)
                entries = [load(node[part]) if part in node else np.empty(0, int) for part in ("data", "ir")]
                variables[name] = sparse.csc_matrix((*entries, starts), shape)
            elif isinstance(node, h5py.Dataset) and node.dtype.kind in "biuf":
                if node.attrs.get("MATLAB_class") != b"char":
                    variables[name] = load(node).T
            elif name == "label_names" and isinstance(node, h5py.Dataset):
                variables[name] = np.array(["".join(map(chr, load(file[ref]).ravel())) for ref in load(node).ravel()])
    return variables


def _with_fields(name: str, value: Matrix) -> Iterator[tuple[str, Matrix]]:
    """A variable or, if it is a struct, each field as `name.field`."""
    if value.dtype.names is None:
        yield name, value.tocsc() if is_sparse(value) else value
    elif value.size == 1:
        for part in value.dtype.names:
            yield from _with_fields(f"{name}.{part}", value[part].item())


def mat_variables(content: bytes) -> Variables:
    """The variables of a MATLAB file."""
    from scipy.io import loadmat, whosmat

    if b"\x89HDF\r\n\x1a\n" in (content[:8], content[512:520]):
        return _from_hdf5(content)
    listed = whosmat(io.BytesIO(content))
    for _, shape, kind in listed:
        check_shape(*shape, is_sparse=kind == "sparse")
    check_bytes(
        sum(int(np.prod(shape)) * (8 if kind == "double" else 1) for _, shape, kind in listed if kind != "sparse") // 4
    )
    wanted = [name for name, _, kind in listed if kind not in ("cell", "object") or name == "label_names"]
    loaded = loadmat(io.BytesIO(content), variable_names=wanted)
    return dict(field for name, value in loaded.items() if name[0] != "_" for field in _with_fields(name, value))


def npz_variables(content: bytes) -> Variables:
    """The arrays of a numpy archive. One from `scipy.sparse.save_npz` holds a single matrix, here called X."""
    check_archive(content)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for member in archive.namelist():
            with archive.open(member) as stream:
                old = np.lib.format.read_magic(stream) == (1, 0)
                header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
                check_shape(*header(stream)[0] or (1,))
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        if not {"format", "shape", "data"} <= set(arrays):
            return dict(arrays)
        check_shape(*arrays["shape"], is_sparse=True)
    matrix = sparse.load_npz(io.BytesIO(content))
    if hasattr(matrix, "check_format"):
        matrix.check_format()
    return {"X": sparse.csr_matrix(matrix)}


def _parts(variables: Variables, given: ColumnSpec | None, usual: tuple[str, ...], role: str) -> list[Matrix]:
    """The one matrix in this role, or its training and test parts."""
    matrices = {name: value for name, value in variables.items() if value.ndim == 2 and value.dtype.kind in "biuf"}
    if given is None:
        bare = {re.sub("[_.]", "", name.lower()): name for name in matrices}
        if len({name.rpartition(".")[0] for name in matrices}) == 1:  # all in one struct, or in none
            bare |= {name.lower().rpartition(".")[2].replace("_", ""): name for name in matrices}
        choices = [[bare[name]] for name in usual if name in bare]
        for form in ("{0}{1}", "{1}{0}"):
            for pair in (("train", "test"), ("tr", "te"), ("tr", "ts")):
                halves = [[form.format(name, half) for half in pair] for name in usual]
                choices += [[bare[half] for half in both if half in bare] for both in halves if both[0] in bare]
        choices = [names for names in choices if not any(set(names) < set(other) for other in choices)]
        choices = [list(names) for names in dict.fromkeys(map(tuple, choices))]
    else:
        choices = [[name.strip() for name in given.split(",")] if isinstance(given, str) else list(np.ravel(given))]
    if len(choices) != 1 or not set(choices[0]) <= set(matrices):
        found = ", ".join(f"{name} ({value.shape[0]} × {value.shape[1]})" for name, value in matrices.items())
        raise DataError(f"which variable holds the {role}? Found {found or 'no matrix'}. Name it with --{role}")
    return [matrices[name] for name in choices[0]]


def _oriented(Xs: list[Matrix], Ys: list[Matrix], orientation: str | None) -> tuple[list[Matrix], list[Matrix]]:
    """Put instances in rows. `orientation` says where they are in the labels, or as "rows,columns" in each."""
    axes = {"rows": 0, "columns": 1}
    asked = [axes.get(word.strip()) for word in orientation.split(",")] if orientation else []
    fitting = [
        (a, b)
        for a in (0, 1)
        for b in (0, 1)
        if [X.shape[a] for X in Xs] == [Y.shape[b] for Y in Ys]
        and len({X.shape[1 - a] for X in Xs}) == len({Y.shape[1 - b] for Y in Ys}) == 1
        and [a, b][2 - len(asked) :] == asked
    ]
    if len(fitting) != 1:
        shapes = f"the features are {[X.shape for X in Xs]} and the labels {[Y.shape for Y in Ys]}"
        advice = "Say where instances are in each with --orientation, such as rows,rows or rows,columns"
        raise DataError(
            f"{shapes}, which {'fit in more than one way. ' + advice if fitting else 'do not fit together'}"
        )
    a, b = fitting[0]
    return [X.T if a else X for X in Xs], [Y.T if b else Y for Y in Ys]


def stays_sparse(Y: Matrix) -> bool:
    """Labels of −1 and +1 have no zeros to spare."""
    return is_sparse(Y) and Y.nnz < np.prod(Y.shape) and Y.shape[1] <= MAX_LABELS


def from_variables(
    variables: Variables,
    features: ColumnSpec | None,
    labels: ColumnSpec | None,
    orientation: str | None,
    width: int | None,
) -> Matrices:
    """Find features and labels among named matrices. Given the `width` expected, or 0, labels may be absent."""
    Xs = _parts(variables, features, FEATURE_NAMES, "features")
    try:
        Ys = _parts(variables, labels, LABEL_NAMES, "labels")
    except DataError:
        if width is None and len(variables) == 1:
            raise DataError("it holds one matrix, so give the labels in a second file with --labels-file") from None
        if width is None or labels is not None:
            raise
        Xs = [X.T if X.shape[1] != width == X.shape[0] else X for X in Xs]
        Ys = [np.zeros((X.shape[0], 0)) for X in Xs]
    else:
        Xs, Ys = _oriented(Xs, Ys, orientation)
    for part in (*Xs, *Ys):
        if is_sparse(part):
            part.check_format()
    thin = all(map(stays_sparse, Ys))
    check_shape(sum(Y.shape[0] for Y in Ys), Ys[0].shape[1], is_sparse=thin)
    if any(map(is_sparse, Xs)):
        X = sparse.vstack([sparse.csr_matrix(part, dtype=np.float64) for part in Xs], "csr")
    else:
        X = np.ascontiguousarray(np.vstack(Xs), dtype=np.float64)
    listed = next((v for name, v in variables.items() if name.rpartition(".")[2] == "label_names"), np.empty(0))
    names = [str(np.ravel(name)[0]).strip() for name in np.ravel(listed) if np.size(name)]
    Y = sparse.vstack(Ys, "csr") if thin else np.vstack([dense(Y) for Y in Ys]).astype(np.float64)
    found = Matrices(X, Y, names if len(set(names)) == len(names) == Y.shape[1] else None)
    if len(Xs) == 1:
        return found
    n_train = Xs[0].shape[0]
    return found._replace(n_train=n_train, notes=[f"its parts are joined, the {n_train} training rows first"])
