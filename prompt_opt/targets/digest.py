"""A digest by which a model knows its training rows again.

A hash of the bytes would not do, since a pipeline's steps round differently from one call or machine to the next. So
each row is projected on a few fixed random directions, and rows are compared by those numbers, within a tolerance.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from prompt_opt.common.matrices import squared_column_norms
from prompt_opt.common.partitions import Partitions
from prompt_opt.common.row_blocks import row_spans
from prompt_opt.common.types import Matrix
from prompt_opt.targets.copies import copy_digests
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.weights import as_groups

PARTS = ("features", "labels", "weights", "offsets")
MOST_SAMPLED = 5000  # training rows whose projections are kept
TOLERANCE = 1e-5  # of a projection, which is of about unit size


def _directions(length: int, count: int, seed: int) -> np.ndarray:
    """NumPy promises that this generator's numbers never change. Longer directions begin as the shorter ones do."""
    return np.random.RandomState(seed).standard_normal((length, count))


def _projections(scales: np.ndarray, X: Matrix) -> np.ndarray:
    directions = _directions(len(scales), 3, seed=0) / scales[:, None]
    return np.vstack([X[span] @ directions for span in row_spans(X.shape[0], X.size // max(X.shape[0], 1))])


def _summary(scales: np.ndarray, step: int, rows: Instances) -> tuple[np.ndarray, np.ndarray]:
    """For each of `PARTS`, Σ exp(i·phase) over the rows; and every `step`th weighted row's projections.

    A row's phase adds up a number for this part and for each before it. Any one row's change moves the sum by about 1.
    """
    projections = _projections(scales, rows.X)
    direction = _directions(rows.grades.shape[1], 1, seed=1)[:, 0]
    offsets = np.zeros(len(rows)) if rows.offset is None else rows.offset @ direction / np.sqrt(len(direction))
    weights = np.log(rows.weights + 1e-9)
    phases = np.cumsum([projections[:, 0], rows.grades.row_signatures(), weights, np.arcsinh(offsets)], axis=0)
    sums = np.column_stack([np.cos(phases).sum(axis=1), np.sin(phases).sum(axis=1)])
    return sums, projections[np.flatnonzero(rows.weights)[::step]]


@dataclass(frozen=True, eq=False)
class Digest:
    """What a model keeps of its training rows."""

    n_rows: int
    scales: np.ndarray  # of the columns, so that each counts alike
    sums: np.ndarray  # from `_summary`
    sample: np.ndarray  # the same
    step: int
    groups: np.ndarray | None

    @classmethod
    def of(cls, data: Partitions[Instances]) -> "Digest":
        n_rows = data.total(len)
        squares = data.total(lambda rows: squared_column_norms(rows.X))
        scales = np.sqrt(np.where(squares > 0, squares, 1) * len(squares) / n_rows)
        scales = np.maximum(scales, 1e-6 * np.median(scales)).astype(np.float32)  # a column may be rounding alone
        step = -(-n_rows // MOST_SAMPLED)
        sums, samples = zip(*data.each(partial(_summary, scales, step)), strict=True)
        groups: list[Any] = data.each(lambda rows: rows.groups)
        numbered = None if groups[0] is None else as_groups(np.concatenate(groups)).astype(np.int32)
        return cls(n_rows, scales, np.sum(sums, axis=0), np.vstack(samples).astype(np.float32), step, numbered)

    def difference(self, rows: Instances) -> str | None:
        """How these rows differ from the training rows, in words, or None if they are the same."""
        if len(rows) != self.n_rows:
            return f"there are {len(rows):,} and not {self.n_rows:,}"
        sums, sample = _summary(self.scales, self.step, rows)
        differs = np.abs(sums - self.sums).max(axis=1) > TOLERANCE * np.sqrt(self.n_rows)
        if differs.any():
            return f"their {PARTS[differs.argmax()]} differ"
        is_in_order = sample.shape == self.sample.shape and np.allclose(sample, self.sample, atol=TOLERANCE)
        if self.groups is not None and not is_in_order:
            return "they stand in another order, and so would get the wrong groups"
        return None

    def has_seen_many(self, rows: Instances) -> bool:
        """Whether over a tenth of these rows are training rows, and not only by chance, as with a few categories."""
        weighted = np.flatnonzero(rows.weights)
        projections = _projections(self.scales, rows.X)[weighted]
        distinct = np.unique(self.sample, axis=0)
        distances = KDTree(distinct).query(projections, distance_upper_bound=TOLERANCE, p=np.inf)[0]
        if self.step * np.isfinite(distances).mean() <= 0.1:
            return False
        repeat_by_chance = copy_digests(rows.X, weighted, self.n_rows) is None and len(distinct) < len(self.sample) / 2
        return not repeat_by_chance or self.difference(rows) is None
