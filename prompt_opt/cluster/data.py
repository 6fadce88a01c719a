"""Training data in partitions, which may lie on the workers of a Dask cluster."""

import re
import sys
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing, check_array

from prompt_opt.cluster.partitions import ClusterPartitions, is_lazy
from prompt_opt.common.frames import rows_like
from prompt_opt.common.matrices import is_sparse, row_count
from prompt_opt.common.partitions import Partitions
from prompt_opt.targets import Grades, holds_tags
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.tags import tag_matrix

if TYPE_CHECKING:
    from distributed import Client


def _rows_between(first: int, end: int, *tables: Any) -> Any:
    if len(tables) == 1:
        whole = tables[0]
    elif hasattr(tables[0], "iloc"):
        whole = pd.concat(tables)
    else:
        masked = any(np.ma.isMaskedArray(each) for each in tables)
        whole = sparse.vstack(tables, "csr") if is_sparse(tables[0]) else (np.ma if masked else np).concatenate(tables)
    return whole[first:end] if isinstance(whole, Grades | list | tuple) else _safe_indexing(whole, slice(first, end))


def _holds_printed_lists(cells: pd.Series) -> bool:
    return bool(cells.dropna().astype(str).str.fullmatch(r"\[['\"].*['\"],? ['\"].*\]", re.DOTALL).any())


def check_lists_are_intact(column: Any) -> None:
    """`dd.from_pandas` turns each list into its text. A list is ordered and such a text is not, so it is refused."""
    is_text = hasattr(column, "npartitions") and isinstance(getattr(column, "dtype", None), pd.StringDtype)
    if is_text and any(
        column.map_partitions(lambda cells: pd.Series([_holds_printed_lists(cells)]), meta=(None, bool)).compute()
    ):
        raise ValueError(
            "The tags are texts such as \"['a', 'b']\", so it is not clear whether they are in order. Dask turns lists "
            "into such texts unless you call dask.config.set({'dataframe.convert-string': False}) first. Do that, or "
            "write 'a > b' for tags in order and 'a, b' for tags in none."
        )


def gathered(*values: Any) -> tuple[Any, ...]:
    """The values in this process, with any Dask collection among them computed."""
    if not any(map(is_lazy, values)):
        return values
    for value in values:
        check_lists_are_intact(value)
    return sys.modules["dask"].compute(*values)


def _cut_like(value: Any, name: str, features: ClusterPartitions, lengths: Sequence[int]) -> list[Any]:
    """Futures of `value` in the partitions of X, however it was cut itself. It may also lie in this process."""
    if value is None:
        return [None] * len(lengths)
    check_lists_are_intact(value)
    spans = list(pairwise(np.cumsum([0, *lengths]).tolist()))
    own = ClusterPartitions.of(value, features.client) if is_lazy(value) else None
    starts = np.cumsum([0, *(own.each(row_count) if own else [row_count(value)])])
    if starts[-1] != spans[-1][1]:
        raise ValueError(f"X has {spans[-1][1]} rows but {name} has {starts[-1]}: inconsistent numbers of samples.")
    if own is None:
        value = value.tocsr() if is_sparse(value) else value
        return [features.submit(partial(_rows_between, 0, b - a, _rows_between(a, b, value))) for a, b in spans]
    reach = [(np.searchsorted(starts, a, "right") - 1, np.searchsorted(starts, b)) for a, b in spans]
    return [
        features.submit(partial(_rows_between, int(a - starts[low]), int(b - starts[low])), *own.parts[low:high])
        for (a, b), (low, high) in zip(spans, reach, strict=True)
    ]


def _index_of(part: Any) -> pd.Index | None:
    return part.index if hasattr(part, "iloc") else None


def _whole_index(indexes: Sequence[pd.Index | None]) -> pd.Index | None:
    """The index of all the partitions, or None if they have none or each only counts its own rows."""
    first, *others = indexes
    if first is None:
        return None
    if all(each is not None and each.equals(pd.RangeIndex(len(each))) for each in indexes):
        return pd.RangeIndex(sum(map(len, cast(Sequence[pd.Index], indexes))))
    whole = first.append(others)
    return pd.RangeIndex(len(whole)) if whole.equals(pd.RangeIndex(len(whole))) else whole


def _in_order_of(index: pd.Index | None, value: Any, name: str, client: "Client") -> Any:
    """`value` with its rows in the order of X's index, by the rules that hold for pandas.

    A Dask frame that stands in another order is gathered to be sorted. Otherwise only its index travels.
    """
    if index is None:
        return value
    reference = pd.Series(0, index)
    if hasattr(value, "npartitions") and hasattr(value, "index"):
        own = pd.Series(0, _whole_index(ClusterPartitions.of(value, client).each(_index_of)))
        if rows_like(own, reference, f"X and {name}") is own:
            return value
        value = value.compute()
    return rows_like(value, reference, f"X and {name}")


def paired(client: "Client", X: Any, **others: Any) -> tuple[ClusterPartitions, list[list[Any]]]:
    """X's partitions that have rows, and for each of `others` its rows that go with them."""
    features = ClusterPartitions.of(X, client)
    lengths = features.each(row_count)
    if not any(lengths):
        raise ValueError("X has no rows.")
    features.parts = [part for part, length in zip(features.parts, lengths, strict=True) if length]
    lengths = list(filter(None, lengths))
    index = _whole_index(features.each(_index_of))
    ordered = {name: _in_order_of(index, value, name, client) for name, value in others.items()}
    return features, [_cut_like(value, name, features, lengths) for name, value in ordered.items()]


def _tags(Y: Any) -> list[str]:
    return tag_matrix(Y)[1] if holds_tags(Y) else []


def _checked(tags: list[str], X: Any, Y: Any, weights: Any, mask: Any, groups: Any) -> Instances:
    features = check_array(X, accept_sparse="csr", dtype=[np.float64, np.float32], input_name="X")
    return Instances.of(X, Y, weights, mask, groups, known_names=tags).with_features(features)


def partitioned(client: "Client", X: Any, Y: Any, sample_weight: Any, mask: Any, groups: Any) -> Partitions[Instances]:
    """From a Dask array or frame X. The others are Dask collections too, or lie in this process."""
    if Y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    features, others = paired(client, X, Y=Y, sample_weight=sample_weight, mask=mask, groups=groups)
    tags = sorted({tag for found in ClusterPartitions(others[0], client).each(_tags) for tag in found})
    return features.map(partial(_checked, tags), *others)
