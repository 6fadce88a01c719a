"""Matrices that are made a block of rows at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.utils import gen_batches

BLOCK_CELLS = 2_000_000


def row_spans(n: int, width: int) -> Iterator[slice]:
    """Blocks of about `BLOCK_CELLS` cells."""
    return gen_batches(n, max(1, BLOCK_CELLS // max(width, 1))) if n else iter([slice(0, 0)])


@dataclass(frozen=True, eq=False)
class LazyRows:
    """A matrix whose rows are computed whenever a slice of them is asked for."""

    shape: tuple[int, ...]
    rows: Callable[[slice], np.ndarray]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, span: slice) -> np.ndarray:
        return self.rows(span)

    def blocks(self) -> Iterator[np.ndarray]:
        return map(self.rows, row_spans(*self.shape))

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.concatenate(list(self.blocks()), dtype=dtype)
