"""One pass over a block of rows, a few rows at a time, which keeps nothing for a pair or an output."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Literal, cast

import numpy as np
from sklearn.utils import gen_batches

from prompt_opt.common.matrices import is_sparse, squared_column_norms
from prompt_opt.common.products import add_product, gram
from prompt_opt.common.types import Matrix
from prompt_opt.objective.implied import implied_dual, to_output_duals
from prompt_opt.objective.pairs import Pairs
from prompt_opt.objective.row_blocks import RowBlock
from prompt_opt.objective.shared_design import SharedDesign

LARGEST_BATCH = 80_000_000  # bytes of outputs


@dataclass(eq=False)
class _Columns:
    """Some rows of one group of columns, which meets the weights' rows at `place`."""

    place: slice
    X: Matrix

    @cached_property
    def transposed(self) -> Matrix:
        return self.X.T.tocsr() if is_sparse(self.X) else self.X.T

    @cached_property
    def transposed_squares(self) -> Matrix:
        return self.transposed.power(2) if is_sparse(self.transposed) else np.square(self.X).T


Batch = list[_Columns]


@dataclass(eq=False)
class Sums:
    """What a pass gives, at lam 1. The first three are as in `Totals`, and `adjoint` is Aᵀα.

    With h the loss's second derivative in each output, `curvature` is Σᵢ hᵢₖ, and `moments` are Σᵢ hᵢₖ·xᵢⱼ and
    Σᵢ hᵢₖ·xᵢⱼ². What was not asked for is empty.
    """

    loss: float
    dual: float
    mismatch: float
    adjoint: np.ndarray
    curvature: np.ndarray
    moments: np.ndarray

    def scaled_adjoint(self, factor: float) -> np.ndarray:
        """It uses `adjoint` up."""
        return np.multiply(self.adjoint, factor, out=self.adjoint if self.adjoint.flags.writeable else None)

    def __add__(self, other: "Sums") -> "Sums":
        """It uses the left one up where it may, which saves a copy."""

        def add(left: float | np.ndarray, right: float | np.ndarray) -> np.ndarray:
            return np.add(left, right, out=left if isinstance(left, np.ndarray) and left.flags.writeable else None)

        return Sums(*(add(getattr(self, each.name), getattr(other, each.name)) for each in fields(self)))  # type: ignore[arg-type]


def _batches(block: RowBlock, weights: np.ndarray) -> Iterable[tuple[slice, Batch]]:
    """The features in the precision of the weights. They are kept for the next pass if the block has a `cache`."""
    if block.cache is None:
        return _new_batches(block, weights, reuses_space=True)
    if weights.dtype not in block.cache:
        block.cache[weights.dtype] = list(_new_batches(block, weights, reuses_space=False))
    return block.cache[weights.dtype]


def _new_batches(block: RowBlock, weights: np.ndarray, reuses_space: bool) -> Iterator[tuple[slice, Batch]]:
    groups = cast(SharedDesign, block.design).column_groups
    starts = np.cumsum([0] + [X.shape[1] for X in groups]).tolist()
    n = block.design.n_instances
    # Each batch reads all the weights, so it pays to have a few times as many outputs as weights.
    cells = min(max(4 * weights.size, 250_000), LARGEST_BATCH // weights.itemsize)
    size = min(n, max(128, cells // max(weights.shape[1], *(0 if is_sparse(X) else X.shape[1] for X in groups))))
    # Dask's workers hand freed memory back at once, so a new array for each batch would double the time.
    scratch = [
        np.empty((size, X.shape[1]), weights.dtype)
        if reuses_space and not is_sparse(X) and X.dtype != weights.dtype
        else None
        for X in groups
    ]
    for first in range(0, n, max(size, 1)):
        span = slice(first, min(first + size, n))
        batch = []
        for start, X, converted in zip(starts, groups, scratch, strict=False):
            rows = X if size == n else X[span]
            if converted is not None:
                np.copyto(converted[: len(rows)], rows, "unsafe")
                rows = converted[: len(rows)]
            batch.append(_Columns(slice(start, start + X.shape[1]), rows.astype(weights.dtype, copy=False)))
        yield span, batch


def _outputs(block: RowBlock, weights: np.ndarray) -> Iterator[tuple[Batch, Pairs, np.ndarray]]:
    """Each batch with its pairs and outputs. If the weights have a row to spare, that holds the intercepts."""
    scratch = None
    for span, batch in _batches(block, weights):
        n = span.stop - span.start
        scratch = np.empty((n, weights.shape[1]), weights.dtype) if scratch is None else scratch[:n]
        *others, last = batch
        intercepts = weights[-1] if len(weights) > last.place.stop else 0
        if is_sparse(last.X):
            scratch[:] = intercepts
            add_product(last.X, weights[last.place], scratch)
        else:  # BLAS writes straight into the scratch space, with no array in between
            np.matmul(last.X, weights[last.place], out=scratch)
            scratch += intercepts
        for columns in others:
            add_product(columns.X, weights[columns.place], scratch)
        yield batch, block.pairs.part(span), scratch


def _add_adjoint(batch: Batch, by_output: np.ndarray, total: np.ndarray, squared: bool = False) -> None:
    """total += Xᵀ by_output, where X ends in any column of ones, and may have its entries squared."""
    for columns in batch:
        add_product(columns.transposed_squares if squared else columns.transposed, by_output, total[columns.place])
    total[batch[-1].place.stop :] += np.ones(len(by_output), by_output.dtype) @ by_output


def one_pass(
    block: RowBlock,
    weights: np.ndarray,
    width: float = 1.0,
    exact: bool = True,
    scale: float = 1.0,
    with_adjoint: bool = True,
    curvature_by: Literal["output", "weight"] | None = None,
) -> Sums:
    """Sums over the block's pairs, in the precision of the weights, with the multipliers that those imply.

    `width`, `exact` and `scale` are as in `to_output_duals`.
    """
    sums = Sums(
        0.0,
        0.0,
        0.0,
        adjoint=np.zeros(weights.shape if with_adjoint else 0, weights.dtype),
        curvature=np.zeros(weights.shape[1] if curvature_by else 0),
        moments=np.zeros((2, *weights.shape) if curvature_by == "weight" else 0, weights.dtype),
    )
    for batch, pairs, outputs in _outputs(block, weights):
        curvature = np.empty_like(outputs) if curvature_by else None
        totals = to_output_duals(block.loss, pairs, outputs, width, scale, exact, curvature)
        sums.loss += totals.loss
        sums.dual += totals.dual
        sums.mismatch += totals.mismatch
        if with_adjoint:
            _add_adjoint(batch, outputs, sums.adjoint)
        if curvature is not None:
            sums.curvature += np.ones(len(curvature), curvature.dtype) @ curvature
        if curvature is not None and curvature_by == "weight":
            _add_adjoint(batch, curvature, sums.moments[0])
            _add_adjoint(batch, curvature, sums.moments[1], squared=True)
    return sums


def implied_duals(block: RowBlock, weights: np.ndarray, width: float) -> Iterator[np.ndarray]:
    """The scaled duals that these weights imply, an instance or a few at a time."""
    for _, pairs, outputs in _outputs(block, weights):
        for span in gen_batches(len(outputs), max(1, 1_000_000 // max(pairs.most_in_an_instance, 1))):
            yield implied_dual(block.loss, pairs.part(span).margins(outputs[span]), width)


def feature_moments(block: RowBlock, whole: bool) -> np.ndarray:
    """For X with its ones: the columns' sums, above the `whole` of XᵀX or else its diagonal."""
    height = int(block.design.widths[0])
    n, d = block.design.given.shape
    found = np.zeros((1 + (height if whole else 1), height))
    for _, (columns,) in _batches(block, np.empty((0, 1))):
        X = columns.X
        found[0, :d] += X.T @ np.ones(X.shape[0])
        found[1 : 1 + d, :d] += gram(X.T) if whole else squared_column_norms(X)
    found[0, d:] = n
    if height > d:
        found[1:, d] = found[0] if whole else n
        found[-1] = found[0] if whole else found[-1]
    return found
