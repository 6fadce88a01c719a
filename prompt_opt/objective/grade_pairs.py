"""Making `Pairs`: from grades, as Eq. 1 counts them, or from rows that are given one by one."""

import numpy as np
from numpy.typing import ArrayLike

from prompt_opt.common.checks import check_choice
from prompt_opt.objective.pairs import Pairs

SURROGATES = ("full", "adjacent")


def _from_runs(label_at: np.ndarray, *kinds: tuple[np.ndarray, ...]) -> Pairs:
    """Gather runs given as (instance, higher slot, first lower slot, end slot, cost), less the void ones."""
    instance, higher, first, end, cost = map(np.concatenate, zip(*kinds, strict=True))
    kept = np.flatnonzero((end > first) & (cost > 0))
    kept = kept[np.argsort(instance[kept], kind="stable")]
    return Pairs(
        label_at.astype(np.uint32),
        np.searchsorted(instance[kept], np.arange(len(label_at) + 1)),
        np.column_stack([higher[kept], first[kept], end[kept]]).astype(np.uint32),
        np.concatenate([[0], np.cumsum((end - first)[kept])]),
        cost[kept],
    )


def _reciprocal(count: np.ndarray) -> np.ndarray:
    return (count > 0) / np.maximum(count, 1)


def pairs_from_grades(
    grades: np.ndarray, term_weights: np.ndarray, sample_weight: np.ndarray, surrogate: str = "full"
) -> Pairs:
    """The pairs that Eq. 1 counts, or those of the `"adjacent"` surrogate (derived in docs/maths.md).

    With r relevant and m irrelevant known labels, the four terms cost 1/(rm), 1/r, 1/m and 2/(r(r − 1))
    a pair, times their term weight and the instance's weight.
    """
    check_choice("surrogate", surrogate, SURROGATES)
    n, q = grades.shape
    relevant, irrelevant = grades > 0, grades == 0
    r, m = relevant.sum(axis=1), irrelevant.sum(axis=1)
    section = np.ones((n, q + 1), dtype=np.int8)
    section[:, :q] = 3 - 3 * relevant.view(np.int8) - irrelevant.view(np.int8)
    label_at = np.argsort(section, axis=1, kind="stable")

    # One entry per relevant label, from each instance's best to its worst.
    owner, label = np.nonzero(relevant)
    label = label[np.lexsort((-grades[owner, label], owner))]
    offset = (np.cumsum(r) - r)[owner]
    slot = np.arange(len(owner)) - offset
    label_at[owner, slot] = label
    opens_tie = (slot == 0) | (np.diff(grades[owner, label], prepend=0) != 0)
    tie = np.cumsum(opens_tie) - 1
    tie_size = np.append(np.bincount(tie), 1)
    tie_end = np.cumsum(tie_size)[tie] - offset

    denominators = np.array([r * m, r, m, r * (r - 1) // 2])
    ranking, above, below, order = term_weights[:, None] * _reciprocal(denominators) * sample_weight
    threshold = r[owner]
    order_end, order = threshold, order[owner]
    if surrogate == "adjacent":
        above, below, ranking = above + m * ranking, below + r * ranking, 0 * ranking
        order_end = np.minimum(tie_end + tie_size[tie + 1], threshold)
        order = order * tie_end * (threshold - tie_end) / (tie_size[tie] * tie_size[tie + 1])
    return _from_runs(
        label_at,
        (owner, slot, threshold, threshold + 1, above[owner]),
        (np.arange(n), r, r + 1, r + 1 + m, below),
        (owner, slot, tie_end, order_end, order),
        (owner, slot, threshold + 1, threshold + 1 + m[owner], ranking[owner]),
    )


def pairs_from_rows(
    n: int, n_outputs: int, instance: ArrayLike, higher: ArrayLike, lower: ArrayLike, cost: ArrayLike
) -> Pairs:
    """Check and store rows that are given one by one."""
    instance, higher, lower = map(np.asarray, (instance, higher, lower))
    cost = np.asarray(cost, dtype=np.float64)
    if instance.ndim != 1 or not instance.shape == higher.shape == lower.shape == cost.shape:
        raise ValueError("instance, higher, lower and cost must be vectors of one length.")
    for name, index, end in (("instance", instance, n), ("higher", higher, n_outputs), ("lower", lower, n_outputs)):
        if index.size and (index.dtype.kind not in "iu" or index.min() < 0 or index.max() >= end):
            raise ValueError(f"{name} must hold integers from 0 to {end - 1}.")
    if (higher == lower).any():
        raise ValueError(f"Row {np.argmax(higher == lower)} sets a label above itself.")
    if not np.isfinite(cost).all() or (cost < 0).any():
        raise ValueError("cost must be finite and not negative.")
    order = np.argsort(instance, kind="stable")
    return Pairs(
        np.tile(np.arange(n_outputs, dtype=np.uint32), (n, 1)),
        np.searchsorted(instance[order], np.arange(n + 1)),
        np.column_stack([higher, lower, lower.astype(np.int64) + 1])[order].astype(np.uint32),
        np.arange(len(order) + 1),
        cost[order],
        np.argsort(order),
    )
