"""Training data in partitions, which may lie on the workers of a Dask cluster."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing, check_array

from prompt_opt.common.cluster import ClusterPartitions
from prompt_opt.common.frames import column_names, weights_like
from prompt_opt.common.matrices import is_sparse
from prompt_opt.common.partitions import Partitions
from prompt_opt.common.types import Matrix
from prompt_opt.objective.grade_pairs import pairs_from_grades
from prompt_opt.objective.losses import as_loss
from prompt_opt.objective.penalties import as_penalty
from prompt_opt.objective.pieces import Piece
from prompt_opt.objective.shared_design import SharedDesign
from prompt_opt.objective.spread_problem import SpreadProblem
from prompt_opt.targets import Grades, as_sample_weight, as_term_weights, holds_tags
from prompt_opt.targets.tags import tag_matrix

if TYPE_CHECKING:
    from distributed import Client


class Rows(NamedTuple):
    """One partition."""

    X: Matrix
    grades: Grades
    weights: np.ndarray
    groups: np.ndarray | None = None

    def reweighted(self, factors: np.ndarray) -> "Rows":
        return self._replace(weights=self.weights * factors)


def row_count(table: Any) -> int:
    return table.shape[0] if hasattr(table, "shape") else len(table)


def some_weights(weights: Any, n: int) -> np.ndarray:
    """`as_sample_weight` for one partition, in which all may be 0."""
    return np.ones(n) if weights is None else as_sample_weight(np.append(weights, 1), n + 1)[:-1]


def _rows_between(first: int, end: int, *tables: Any) -> Any:
    if len(tables) == 1:
        whole = tables[0]
    elif hasattr(tables[0], "iloc"):
        whole = pd.concat(tables)
    else:
        masked = any(np.ma.isMaskedArray(each) for each in tables)
        whole = sparse.vstack(tables, "csr") if is_sparse(tables[0]) else (np.ma if masked else np).concatenate(tables)
    return whole[first:end] if isinstance(whole, Grades | list | tuple) else _safe_indexing(whole, slice(first, end))


def _cut_like(value: Any, name: str, features: ClusterPartitions, lengths: Sequence[int]) -> list[Any]:
    """Futures of `value` in the partitions of X, however it was cut itself. It may also lie in this process."""
    if value is None:
        return [None] * len(lengths)
    spans = list(pairwise(np.cumsum([0, *lengths]).tolist()))
    own = ClusterPartitions.of(value, features.client) if hasattr(type(value), "to_delayed") else None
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


def paired(client: "Client", X: Any, **others: Any) -> tuple[ClusterPartitions, list[list[Any]]]:
    """X's partitions that have rows, and for each of `others` its rows that go with them."""
    features = ClusterPartitions.of(X, client)
    lengths = features.each(row_count)
    if not any(lengths):
        raise ValueError("X has no rows.")
    features.parts = [part for part, length in zip(features.parts, lengths, strict=True) if length]
    return features, [_cut_like(value, name, features, list(filter(None, lengths))) for name, value in others.items()]


def _tags(Y: Any) -> list[str]:
    return tag_matrix(Y)[1] if holds_tags(Y) else []


def _checked(tags: list[str], X: Any, Y: Any, weights: Any, mask: Any, groups: Any) -> Rows:
    grades = Grades.of(Y, mask, X=X, known_names=tags)
    weights, groups = some_weights(weights_like(weights, X, Y), len(grades)), weights_like(groups, X, Y)
    features = check_array(X, accept_sparse="csr", dtype=[np.float64, np.float32], input_name="X")
    return Rows(features, grades, weights, None if groups is None else np.asarray(groups))


def _outline(rows: Rows) -> tuple[int, float, np.ndarray, list[str] | None]:
    return rows.X.shape[1], float(rows.weights.sum()), rows.grades.extremes(), rows.grades.label_names


def _piece(term_weights: np.ndarray, surrogate: str, rows: Rows) -> Piece:
    return Piece(rows.X, pairs_from_grades(rows.grades, term_weights, rows.weights, surrogate))


def _sizes(piece: Piece) -> np.ndarray:
    nonzeros = piece.X.nnz if is_sparse(piece.X) else np.count_nonzero(piece.X)
    return np.array([piece.X.shape[0], len(piece.pairs), piece.pairs.total_cost, nonzeros])


@dataclass(frozen=True, eq=False)
class Spread:
    """Partitions, and the little that the client knows of them."""

    parts: Partitions[Rows]
    n_features: int
    extremes: Grades  # each label's lowest and highest grade in each partition, under the labels' names
    feature_names: list[str] | None = None

    @classmethod
    def of_rows(cls, parts: Partitions[Rows], feature_names: list[str] | None = None) -> "Spread":
        widths, weights, extremes, names = zip(*parts.each(_outline), strict=True)
        if len({(d, each.shape, str(n)) for d, each, n in zip(widths, extremes, names, strict=True)}) > 1:
            raise ValueError("The partitions differ in their columns of X or of Y.")
        as_sample_weight(weights, len(weights))
        return cls(parts, widths[0], Grades(np.vstack(extremes), names[0]), feature_names)

    @classmethod
    def of(cls, client: "Client", X: Any, Y: Any, sample_weight: Any, mask: Any, groups: Any) -> "Spread":
        """From a Dask array or frame X. The others are Dask collections too, or lie in this process."""
        if Y is None:
            raise ValueError("This estimator requires y to be passed, but the target y is None.")
        features, others = paired(client, X, Y=Y, sample_weight=sample_weight, mask=mask, groups=groups)
        tags = sorted({tag for found in ClusterPartitions(others[0], client).each(_tags) for tag in found})
        return cls.of_rows(features.map(partial(_checked, tags), *others), column_names(X))

    def problem(self, **options: Any) -> SpreadProblem:
        """As `Problem.from_data`."""
        term_weights, surrogate = as_term_weights(options["term_weights"]), options["surrogate"]
        pairs = pairs_from_grades(self.extremes[:0], term_weights, np.empty(0), surrogate)
        design = SharedDesign(np.empty((0, self.n_features)), pairs.n_outputs, bool(options["fit_intercept"]))
        pieces = self.parts.map(partial(_piece, term_weights, surrogate))
        sizes = pieces.total(_sizes)
        family = as_loss(options["loss"]), as_penalty(options["penalty"]), options["penalty_ratio"]
        return SpreadProblem(design, pairs, 1.0, *family, parts=pieces, sizes=tuple(sizes.tolist()))
