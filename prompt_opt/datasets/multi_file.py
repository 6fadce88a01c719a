"""Several files as one data set. Each is read where it is needed, and only its outline travels."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from prompt_opt.common.matrices import is_sparse
from prompt_opt.common.partitions import Partitions
from prompt_opt.datasets.dataset import Dataset, brief
from prompt_opt.datasets.label_cells import as_labels, cells_of, with_more_labels
from prompt_opt.datasets.reading import Layout, read_dataset
from prompt_opt.features.codings import MAX_WORDS, Calendar, Coding, Pooled, Words, coded_names, role_of
from prompt_opt.features.roles import FEW_VALUES


def _outline(data: Dataset) -> Dataset:
    """The data set with no values, but with its count of rows."""
    nothing = np.empty((data.X.shape[0], 0))
    identifiers = dict.fromkeys(data.identifiers, list[str]())
    return replace(data, X=nothing, Y=nothing, identifiers=identifiers, weights=None, groups=None, table=None)


def _merged_words(codings: Sequence[Words], sizes: Sequence[int]) -> Words:
    """idf = 1 + ln((1 + n)/(1 + count)) gives each file's counts back."""
    counts: dict[str, int] = {}
    for coding, n in zip(codings, sizes, strict=True):
        for word, idf in zip(coding.vocabulary, coding.idf, strict=True):
            counts[word] = counts.get(word, 0) + round((1 + n) * np.exp(1 - idf) - 1)
    words = sorted(sorted(counts, key=lambda word: -counts[word])[:MAX_WORDS])
    return Words(words, [float(1 + np.log((1 + sum(sizes)) / (1 + counts[word]))) for word in words])


def _merged_coding(name: str, outlines: Sequence[Dataset]) -> Coding:
    codings: list[Any] = [data.columns.get(name, "no feature") for data in outlines]
    if len(codings) == 1 or all(coding is None for coding in codings):
        return codings[0]
    if all(isinstance(coding, list) and coding == codings[0] for coding in codings):  # as in an ARFF header
        return codings[0]
    if all(isinstance(coding, list | Pooled) for coding in codings):
        values = sorted({value for coding in codings for value in getattr(coding, "values", coding)})
        return values if len(values) <= FEW_VALUES and Pooled not in map(type, codings) else Pooled(values)
    if all(isinstance(coding, Words) for coding in codings):
        return _merged_words(codings, [len(data.X) for data in outlines])
    if all(isinstance(coding, Calendar) and coding.order == codings[0].order for coding in codings):
        return Calendar.spanning(codings)
    roles = [coding if isinstance(coding, str) else role_of(coding) for coding in codings]
    other = next(place for place, role in enumerate(roles) if role != roles[0])
    raise ValueError(
        f"The column {name!r} is read as {roles[0]} in {outlines[0].name} and as {roles[other]} in "
        f"{outlines[other].name}. Each file needs it; say what it is with --text, --nominal, --date-order or --drop."
    )


def _merged(outlines: Sequence[Dataset]) -> Dataset:
    first = outlines[0]
    names = list(dict.fromkeys(name for data in outlines for name in data.columns))
    labels = list(dict.fromkeys(name for data in outlines for name in data.label_names))
    for data in outlines:
        same = data.labels_are_listed or set(data.label_names) == set(labels)
        if not same or (data.labels_are_listed, data.tags_column) != (first.labels_are_listed, first.tags_column):
            raise ValueError(f"The files differ in their label columns: {data.name} has {brief(data.label_names)}.")
    columns: dict[str, Coding]
    if first.labels_are_listed and first.tags_column is None:  # svmlight, whose files show only the numbers they use
        columns = dict.fromkeys(sorted(names, key=lambda name: int(name[1:])))
        labels = sorted(labels, key=int)
    else:
        columns = {name: _merged_coding(name, outlines) for name in names}
        labels = sorted(labels) if first.labels_are_listed else labels
    nothing = np.empty((sum(len(data.X) for data in outlines), 0))
    name = f"{len(outlines)} files"
    features = [coded for each in columns.items() for coded in coded_names(*each)]
    notes = [f"{data.name}: {note}" for data in outlines for note in data.notes]
    notes = notes[:10] + [f"{len(notes) - 10} more like these"] * (len(notes) > 10)
    whole = replace(first, X=nothing, Y=nothing, label_names=labels, feature_names=features, columns=columns)
    return replace(whole, name=name, notes=notes, n_train=None)


def _conformed(whole: Dataset, options: dict[str, Any], data: Dataset, path: Path) -> Dataset:
    if list(data.columns.items()) != list(whole.columns.items()):
        data = replace(data, X=read_dataset(path, **options, layout=Layout.of(whole)).X)
    return replace(data, Y=as_labels(cells_of(with_more_labels(data.grades, whole.label_names)), True), table=None)


def read_partitions(paths: Partitions[Path], **options: Any) -> tuple[Partitions[Dataset], Dataset]:
    """A data set for each file, all under the same columns and labels, and the outline of the whole."""
    parts = paths.map(partial(read_dataset, **options))
    whole = _merged(parts.each(_outline))
    return parts.map(partial(_conformed, whole, options), paths.parts), whole


def stacked(parts: Sequence[Dataset], whole: Dataset) -> Dataset:
    """The partitions' rows in one data set."""
    matrices = [data.X for data in parts]
    cells = sparse.vstack([cells_of(data.grades) for data in parts], "csr")
    X = (
        sparse.vstack(list(map(sparse.csr_matrix, matrices)), "csr")
        if any(map(is_sparse, matrices))
        else np.vstack(matrices)
    )
    weights = np.concatenate([np.ones(data.X.shape[0]) if data.weights is None else data.weights for data in parts])
    groups = None if parts[0].groups is None else np.concatenate([data.groups for data in parts])
    return replace(
        whole, X=X, Y=as_labels(cells, True), weights=None if (weights == 1).all() else weights, groups=groups
    )
