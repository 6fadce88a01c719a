"""Prediction methods for a Dask array or frame, which answer with a lazy Dask collection."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from prompt_opt.cluster.partitions import client_for

Method = TypeVar("Method", bound=Callable[..., Any])


def _on_partition(call: Callable[[Any], Any], nothing: Any, first_row: int, part: Any) -> Any:
    if not part.shape[0]:
        return nothing
    answer = call(part)
    if isinstance(answer, pd.DataFrame) and not isinstance(part, pd.DataFrame):
        answer.index += first_row
    return np.array(answer, dtype=object) if isinstance(answer, list) else answer


def _lazily(call: Callable[[Any], Any], X: Any) -> Any:
    """A Dask array, or a Dask frame if the answer is a table."""
    import dask
    from dask import array

    if is_array := hasattr(X, "rechunk"):
        X = X.rechunk({1: -1})
        parts = list(X.to_delayed().flat)
        lengths = X.chunks[0]
    else:
        parts = X.to_delayed()
        lengths = [np.nan] * X.npartitions
    # One real row shows the answer's form, and any error at once.
    probe = dask.delayed(lambda part: _on_partition(call, None, 0, part[:1] if is_array else part.head(1)))
    examples = (probe(part).compute() for part in parts)
    if (nothing := next((each[:0] for each in examples if each is not None), None)) is None:
        raise ValueError("X has no rows.")
    if (is_table := isinstance(nothing, pd.DataFrame)) and is_array and np.isnan(lengths).any():
        lengths = X.compute_chunk_sizes().chunks[0]
    task = dask.delayed(partial(_on_partition, call, nothing), traverse=False, pure=False)
    answers = list(map(task, np.nan_to_num(np.cumsum([0, *lengths])).astype(int).tolist(), parts))
    if is_table:
        from dask import dataframe

        return dataframe.from_delayed(answers, meta=nothing, verify_meta=False)
    shapes = [(length, *nothing.shape[1:]) for length in lengths]
    blocks = [array.from_delayed(*each, meta=nothing) for each in zip(answers, shapes, strict=True)]
    return array.concatenate(blocks, allow_unknown_chunksizes=True)


def partitionwise(method: Method) -> Method:
    """With a Dask client, make a method of X work on each partition of a Dask collection."""

    @wraps(method)
    def dispatched(self: BaseEstimator, X: Any, *arguments: object, **options: object) -> object:
        if client_for(X) is None:
            return method(self, X, *arguments, **options)
        check_is_fitted(self)
        if options.get("offset") is not None:
            raise ValueError("An offset needs X in this process.")
        name = method.__name__
        return _lazily(lambda part: getattr(self, name)(part, *arguments, **options), X)

    return cast(Method, dispatched)
