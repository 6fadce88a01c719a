"""Multi-label svmlight: `3,7 1:0.5 12:1`, with or without a first line of "rows features labels"."""

import io
import re
from collections.abc import Collection
from itertools import chain

import numpy as np
from scipy import sparse

from prompt_opt.datasets.readers.arrays import Matrices
from prompt_opt.datasets.readers.files import MAX_LABELS, DataError, check_shape


def _in_order(line: str) -> str:
    """A line with its indices rising, as the parser wants them."""
    words = line.partition("#")[0].split()
    entries = sorted((word for word in words if re.match(r"\d+:", word)), key=lambda word: int(word.partition(":")[0]))
    return " ".join(["", *(word for word in words if not re.match(r"\d+:", word)), *entries]) if entries else line


def _parse(lines: list[str]) -> tuple[sparse.csr_matrix, list[tuple[float, ...]]]:
    # Indices are kept as they are written, so that two files agree whether or not each uses index 0.
    from sklearn.datasets import load_svmlight_file

    return load_svmlight_file(io.BytesIO("\n".join(lines).encode()), multilabel=True, zero_based=True)


def _parse_in_any_order(lines: list[str]) -> tuple[sparse.csr_matrix, list[tuple[float, ...]]]:
    try:
        return _parse(lines)
    except ValueError:  # sorting costs more than parsing, so only a file that needs it pays
        return _parse(list(map(_in_order, lines)))


def _with_empty_rows(
    X: sparse.csr_matrix, label_sets: list[tuple[float, ...]], lines: list[str], declared: int | None
) -> tuple[sparse.csr_matrix, list[tuple[float, ...]]]:
    """Put back the rows with no label and no feature, which are written as a space and which the parser skips.

    A wholly empty line is one too, if that gives the declared number of rows.
    """
    body = [line for line in lines[declared is not None : None if lines[-1].strip() else -1] if line.strip()[:1] != "#"]
    if declared != len(body):
        body = [line for line in body if line and (line.strip() or declared != X.shape[0])]
    parsed = np.array([bool(line.strip()) for line in body], dtype=bool)
    starts = X.indptr[np.r_[0, np.cumsum(parsed)]]
    remaining = iter(label_sets)
    padded = sparse.csr_matrix((X.data, X.indices, starts), (len(body), X.shape[1]))
    return padded, [next(remaining) if present else () for present in parsed]


def read_svmlight(text: str, columns: Collection[str] | None) -> Matrices:
    """Feature j is named `fj`, and a label by its number. Index 0 is dropped if it is unused.

    Given a model's `columns`, X has those, since a file shows only the indices that it uses.
    """
    lines = re.sub(r"(?<! ) *+, *", ",", text).split("\n")
    sizes = None
    if re.fullmatch(r"\s*\d+\s+\d+\s+\d+\s*", lines[0]):
        sizes = list(map(int, lines[0].split()))
        lines[0] = ""
        check_shape(sizes[0], sizes[1], is_sparse=True)
        if sizes[2] > MAX_LABELS:
            raise DataError(f"line 1 declares {sizes[2]:,} labels, past the limit of {MAX_LABELS:,}")
    try:
        X, label_sets = _parse_in_any_order(lines)
    except (ValueError, OverflowError):
        for number, line in enumerate(lines, 1):
            try:
                _parse_in_any_order([line])
            except (ValueError, OverflowError) as error:
                raise DataError(f"line {number} is not 'label,label index:value ...': {error}") from error
        raise
    check_shape(*X.shape, is_sparse=True)
    X, label_sets = _with_empty_rows(X, label_sets, lines, sizes[0] if sizes else None)
    if sizes and sizes[0] != X.shape[0]:
        raise DataError(f"line 1 declares {sizes[0]} rows, but there are {X.shape[0]}")
    seen = {label for labels in label_sets for label in labels}
    if bad := [label for label in seen if label < 0 or label % 1 != 0]:
        raise DataError(f"{bad[0]:g} is no label number")
    labels = sorted(seen | set(range(sizes[2] if sizes and max(seen, default=0) < sizes[2] else 0)))
    places = np.searchsorted(labels, list(chain(*label_sets)))
    starts = np.cumsum([0, *map(len, label_sets)])
    Y = sparse.csr_matrix((np.ones(len(places)), places, starts), (X.shape[0], len(labels)))
    Y.sum_duplicates()
    first = int(0 not in X.indices and not sizes) if columns is None else int("f0" not in columns)
    end = max(X.shape[1], sizes[1] if sizes else 0) if columns is None else first + len(columns)
    entries = X.nnz
    X.resize(X.shape[0], end)
    notes = []
    if blank := int(((X.getnnz(axis=1) == 0) & (Y.getnnz(axis=1) == 0)).sum()):
        notes.append(f"{blank} rows have no label and no feature")
    X = X[:, first:]
    if X.nnz < entries:
        notes.append(f"{entries - X.nnz} values at indices that the model never saw are ignored")
    return Matrices(X, Y.sign(), [f"{label:.0f}" for label in labels], notes=notes, first_index=first)
