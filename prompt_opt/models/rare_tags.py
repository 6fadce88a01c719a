"""Leaving out the tags that have few examples."""

from functools import partial

import numpy as np

from prompt_opt.common.partitions import Partitions
from prompt_opt.selection.criteria import label_examples
from prompt_opt.targets.instances import Instances, outline


def _lost_shares(is_kept: np.ndarray, rows: Instances) -> np.ndarray:
    """Over the rows that have a tag: the weighted sum of the shares of their tags that go, and the sum of weights."""
    relevant = rows.grades.as_csr() > 0
    counts = relevant.getnnz(axis=1)
    return rows.weights @ np.column_stack([relevant[:, ~is_kept].getnnz(axis=1) / np.maximum(counts, 1), counts > 0])


def without_rare_tags(data: Partitions[Instances], min_count: int) -> tuple[Partitions[Instances], float]:
    """The data less the tags with fewer examples, and the mean share of a row's tags that this loses."""
    if min_count == 1:
        return data, 0.0
    counts = data.total(label_examples)
    is_kept = counts >= min_count
    if outline(data).grades.label_names is None:
        raise ValueError("min_count needs labels with names, such as tags or a DataFrame, to say which ones are kept.")
    if not is_kept.any():
        raise ValueError(f"No tag has min_count={min_count} examples. The commonest has {counts.max()}.")
    lost, weight = data.total(partial(_lost_shares, is_kept))
    return data.map(partial(Instances.of_labels, labels=np.flatnonzero(is_kept))), lost / weight
