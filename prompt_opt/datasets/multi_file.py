"""Several files as one data set. Each is read where it is needed, and only its outline travels."""

import glob
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd
from scipy import sparse

from prompt_opt.common.cells import commonest_spellings
from prompt_opt.common.matrices import is_sparse
from prompt_opt.common.partitions import Partitions
from prompt_opt.common.tables import brief
from prompt_opt.datasets.reading import Reading, read_examples
from prompt_opt.features.columns import NumberedColumns
from prompt_opt.features.examples import Examples, Layout
from prompt_opt.features.slots import Columns
from prompt_opt.targets.grades import SparseGrades


def expanded_patterns(names: Sequence[str | Path]) -> list[str]:
    """The files, with each pattern such as `part-*.csv` replaced by its matches in order of their names."""
    found = []
    for name in map(str, names):
        is_pattern = not Path(name).exists() and glob.escape(name) != name
        if not (matches := sorted(glob.glob(name)) if is_pattern else [name]):
            raise FileNotFoundError(f"{name}: no such file, and none matches it as a pattern.")
        found += matches
    if len({Path(name).resolve() for name in found}) < len(found):
        raise ValueError("A data file is named twice, so its rows would count double.")
    return found


def _outline(examples: Examples) -> Examples:
    """The examples with no rows."""
    return replace(examples, X=examples.X[:0], grades=examples.grades[:0], weights=np.empty(0), groups=None)


def _shared_labels(outlines: Sequence[Examples]) -> list[str]:
    first = outlines[0]
    is_listed = first.layout.style.holds_tags
    labels = list(dict.fromkeys(name for each in outlines for name in each.layout.label_names))
    for each in outlines:
        is_alike = (each.layout.style.holds_tags, each.layout.tags_column) == (is_listed, first.layout.tags_column)
        if not (is_alike and (is_listed or set(each.layout.label_names) == set(labels))):
            raise ValueError(
                f"The files differ in their label columns: {each.name} has {brief(each.layout.label_names)}."
            )
    if not is_listed:
        return labels
    in_files = Counter(name for each in outlines for name in each.layout.label_names)
    in_one_file = [Counter(map(str.casefold, each.layout.label_names)) for each in outlines]
    usual = commonest_spellings(in_files)
    labels = [name for name in labels if usual[name] == name or any(each[name.casefold()] > 1 for each in in_one_file)]
    return sorted(labels) if isinstance(first.X, pd.DataFrame) else sorted(labels, key=int)


def _shared_columns(outlines: Sequence[Examples]) -> Columns:
    """The columns of matrices. An svmlight file shows only the indices that it uses, so theirs may differ."""
    names = [set(getattr(each.X, "columns", ())) for each in outlines]
    for each, own in zip(outlines, names, strict=True):
        if (absent := set.union(*names) - own) and not each.has_optional_fields:
            raise ValueError(f"The files differ in their columns: {each.name} lacks {min(absent)!r}.")
    if names[0]:
        return {}
    numbered = [cast(NumberedColumns, each.layout.columns) for each in outlines]
    if len({(each.prefix, each.prefix == "f" or each.width) for each in numbered}) > 1:
        raise ValueError("The files differ in their numbers of features.")
    first = min(each.first for each in numbered)
    return NumberedColumns(max(each.first + each.width for each in numbered) - first, numbered[0].prefix, first)


def _conformed(layout: Layout, fields: list[str], examples: Examples) -> Examples:
    X = examples.X
    own = examples.layout.columns
    if is_sparse(X) and isinstance(own, NumberedColumns) and isinstance(layout.columns, NumberedColumns):
        X = sparse.csr_matrix(
            (X.data, X.indices + own.first - layout.columns.first, X.indptr), (X.shape[0], len(layout.columns))
        )
    if examples.has_optional_fields:
        X = X.reindex(columns=fields)
    grades = examples.grades
    shared = set(layout.label_names)
    if not shared.issuperset(grades.label_names or ()):  # another file spells some of them in another case
        usual = {name.casefold(): name for name in shared}
        names = [name if name in shared else usual[name.casefold()] for name in grades.label_names or ()]
        grades = SparseGrades(grades.as_csr(), names)
    return replace(examples, X=X, grades=grades.with_labels(layout.label_names), layout=layout)


def read_partitions(paths: Partitions[Path], how: Reading) -> tuple[Partitions[Examples], Examples]:
    """Each file's examples, all under the same columns and labels, and the outline of the whole."""
    parts = paths.map(partial(read_examples, how=how))
    outlines = parts.each(_outline)
    layout = replace(outlines[0].layout, columns=_shared_columns(outlines), label_names=_shared_labels(outlines))
    notes = [f"{each.name}: {note}" for each in outlines for note in each.notes]
    notes = notes[:10] + [f"{len(notes) - 10} more like these"] * (len(notes) > 10)
    n_rows = parts.total(lambda examples: len(examples.grades))
    grades = SparseGrades(sparse.csr_matrix((n_rows, len(layout.label_names))), layout.label_names)
    whole = replace(outlines[0], grades=grades, layout=layout, name=f"{len(outlines)} files", n_train=None, notes=notes)
    fields = list(dict.fromkeys(name for each in outlines for name in getattr(each.X, "columns", ())))
    return parts.map(partial(_conformed, layout, fields)), whole


def stacked(parts: Sequence[Examples], whole: Examples) -> Examples:
    """The files' rows in one table or matrix, as if they had been one file."""
    features = [each.X for each in parts]
    if isinstance(features[0], pd.DataFrame):
        X = pd.concat(features, keys=[each.name for each in parts], names=["file", features[0].index.name])
    else:
        X = sparse.vstack(features, "csr") if any(map(is_sparse, features)) else np.vstack(features)
    cells = sparse.vstack([each.grades.as_csr() for each in parts], "csr")
    weights = np.concatenate([each.weights for each in parts])
    groups = None if parts[0].groups is None else np.concatenate([each.groups for each in parts])
    return replace(whole, X=X, grades=SparseGrades(cells, whole.layout.label_names), weights=weights, groups=groups)
