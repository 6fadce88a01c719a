"""Instances that are read a block at a time, and hold nothing for a pair or an output."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.utils import gen_batches

from prompt_opt.common.matrices import is_sparse, squared_column_norms
from prompt_opt.common.products import add_product, gram
from prompt_opt.common.types import Matrix
from prompt_opt.objective.implied import Totals, implied_dual, to_output_duals
from prompt_opt.objective.loss import Loss
from prompt_opt.objective.pairs import Pairs

LARGEST_BLOCK = 80_000_000  # bytes of outputs


@dataclass(eq=False)
class Sums:
    """`Totals` with `adjoint` = Aᵀα, all at lam 1. Adding uses up the left one if it may, which saves a copy."""

    loss: float
    dual: float
    mismatch: float
    curvature: np.ndarray
    adjoint: np.ndarray

    def scaled_adjoint(self, factor: float) -> np.ndarray:
        """It uses `adjoint` up."""
        return np.multiply(self.adjoint, factor, out=self.adjoint if self.adjoint.flags.writeable else None)

    def __add__(self, other: "Sums") -> "Sums":
        adjoint = np.add(self.adjoint, other.adjoint, out=self.adjoint if self.adjoint.flags.writeable else None)
        return Sums(*(vars(self)[name] + vars(other)[name] for name in Totals._fields), adjoint)  # type: ignore[call-arg]


class RowBlock(NamedTuple):
    """Some instances. X has any real type; if the weights have one more row than it has columns, that is of ones."""

    X: Matrix
    pairs: Pairs

    def _blocks(self, weights: np.ndarray) -> Iterator[tuple[slice, Matrix]]:
        # Each block reads all the weights, so it pays to have about as many outputs as weights.
        cells = min(max(weights.size, 250_000), LARGEST_BLOCK // weights.itemsize)
        rows = max(128, cells // max(weights.shape[1], 0 if is_sparse(self.X) else self.X.shape[1]))
        # Dask's workers hand freed memory back at once, so a new array for each block would double the time.
        converted = not is_sparse(self.X) and self.X.dtype != weights.dtype
        room = np.empty((rows * converted, self.X.shape[1]), weights.dtype)
        for span in gen_batches(self.X.shape[0], rows):
            if converted:
                np.copyto(block := room[: span.stop - span.start], self.X[span], "unsafe")
            yield span, block if converted else self.X[span].astype(weights.dtype, copy=False)

    def _outputs(self, weights: np.ndarray) -> Iterator[tuple[Matrix, Pairs, np.ndarray]]:
        d = self.X.shape[1]
        room = None
        intercepts = weights[d:] if len(weights) > d else 0
        for span, X in self._blocks(weights):
            room = np.empty((X.shape[0], weights.shape[1]), weights.dtype) if room is None else room[: X.shape[0]]
            if is_sparse(X):
                room[:] = intercepts
                add_product(X, weights[:d], room)
            else:
                np.add(np.matmul(X, weights[:d], out=room), intercepts, out=room)
            yield X, self.pairs.block(span), room

    def sums(
        self,
        weights: np.ndarray,
        loss: Loss,
        width: float,
        exact: bool = True,
        scale: float = 1.0,
        with_adjoint: bool = True,
    ) -> Sums:
        """One pass, in the precision of the weights, with the multipliers that they imply."""
        d = self.X.shape[1]
        adjoint = np.zeros(weights.shape if with_adjoint else 0, weights.dtype)
        sums = Sums(0.0, 0.0, 0.0, np.zeros(weights.shape[1]), adjoint)
        for X, pairs, outputs in self._outputs(weights):
            for name, value in to_output_duals(loss, pairs, outputs, width, scale, exact)._asdict().items():
                vars(sums)[name] += value
            if with_adjoint:
                add_product(X.T, outputs, adjoint[:d])
                adjoint[d:] += np.ones(len(outputs), outputs.dtype) @ outputs
        return sums

    def scaled_duals(self, weights: np.ndarray, loss: Loss, width: float) -> Iterator[np.ndarray]:
        """The implied scaled_dual, an instance or a few at a time."""
        for _, pairs, outputs in self._outputs(weights):
            for span in gen_batches(len(outputs), max(1, 1_000_000 // max(pairs.most_in_an_instance, 1))):
                yield implied_dual(loss, pairs.block(span).margins(outputs[span]), width)

    def moments(self, height: int, whole: bool) -> np.ndarray:
        """For X with its ones, so that it has `height` columns: the columns' sums, above XᵀX or its diagonal."""
        n, d = self.X.shape
        like_weights = np.empty((0, 1))
        found = np.zeros((1 + (height if whole else 1), height))
        for _, X in self._blocks(like_weights):
            found[0, :d] += X.T @ np.ones(X.shape[0])
            found[1 : 1 + d, :d] += gram(X.T) if whole else squared_column_norms(X)
        found[0, d:] = n
        if height > d:
            found[1:, d] = found[0] if whole else n
            found[-1] = found[0] if whole else found[-1]
        return found
