"""Making `Pairs`: from grades, as Eq. 1 counts them, or from rows that are given one by one."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from prompt_opt.common.checks import check_choice
from prompt_opt.common.compiling import compiled, compiled_inline
from prompt_opt.common.types import ArrayLike
from prompt_opt.objective.pairs import END, FIRST, HIGHER, Pairs, Rows
from prompt_opt.targets.grades import Grades, Listed
from prompt_opt.targets.preferences import MAX_ENTRIES, Preferences

SURROGATES = ("full", "adjacent")


@compiled
def _arrange(listed: Listed, label_at: np.ndarray) -> None:
    q = label_at.shape[1] - 1
    is_listed = np.zeros(q, np.bool_)
    for i in range(len(label_at)):
        slot = 0
        for entry in range(listed.start[i], listed.start[i + 1]):
            is_listed[listed.label[entry]] = True
            if listed.grade[entry] > 0:
                label_at[i, slot] = listed.label[entry]
                slot = slot + 1
            else:
                label_at[i, q + 1 + entry - listed.start[i + 1]] = listed.label[entry]
        label_at[i, slot] = q
        for label in range(q):
            if not is_listed[label]:
                slot += 1
                label_at[i, slot] = label
            is_listed[label] = False


class GradedPairs(Pairs):
    """Pairs that list only each instance's relevant labels, best first, and then its unknown ones.

    So they take memory by the relevant labels until `label_at` is asked for. A run's lower slots are either all the
    irrelevant labels, or lie among the relevant ones and the threshold.
    """

    listed: Listed
    n_labels: int

    def __init__(self, listed: Listed, n_labels: int, *runs: np.ndarray) -> None:
        vars(self).update(zip(("run_start", "slots", "row_start", "run_cost"), runs, strict=True))
        vars(self).update(listed=listed, n_labels=n_labels)

    @cached_property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return len(self.run_start) - 1, self.n_labels + 1

    @cached_property
    def label_at(self) -> np.ndarray:  # type: ignore[override]
        _arrange(self.listed, label_at := np.empty(self.shape, np.uint32))
        return label_at

    def part(self, span: slice) -> "GradedPairs":
        if span == slice(0, self.shape[0]):
            return self
        start = self.listed.start[span.start : span.stop + 1]
        listed = Listed(start - start[0], *(each[start[0] : start[-1]] for each in self.listed[1:]))
        part = GradedPairs(listed, self.n_labels, *self._runs_of(span))
        if "label_at" in vars(self):
            vars(part)["label_at"] = self.label_at[span]
        return part if self.offset is None else part.with_offset(self.offset[span])


@compiled_inline
def _put(slots: np.ndarray, costs: np.ndarray, run: int, higher: int, first: int, end: int, cost: float) -> int:
    """Write a run unless it is void, and return the place of the next."""
    slots[run, HIGHER] = higher
    slots[run, FIRST] = first
    slots[run, END] = end
    costs[run] = cost
    return run + (end > first and cost > 0)


@compiled_inline
def _tie_end(grade: np.ndarray, offset: int, slot: int, r: int) -> int:
    end = slot + 1
    while end < r and grade[offset + end] == grade[offset + slot]:
        end += 1
    return end


@compiled
def _write_runs(
    listed: Listed,
    sizes: np.ndarray,
    terms: np.ndarray,
    adjacent: bool,
    run_start: np.ndarray,
    slots: np.ndarray,
    costs: np.ndarray,
) -> None:
    run = 0
    for i in range(len(run_start) - 1):
        r = sizes[0, i]
        m = sizes[1, i]
        offset = listed.start[i]
        for slot in range(r):
            run = _put(slots, costs, run, slot, r, r + 1, terms[1, i])
        run = _put(slots, costs, run, r, r + 1, r + 1 + m, terms[2, i])
        tie = 0
        while tie < r:
            tie_end = _tie_end(listed.grade, offset, tie, r)
            end = r
            cost = terms[3, i]
            if adjacent and tie_end < r:
                end = _tie_end(listed.grade, offset, tie_end, r)
                cost = cost * tie_end * (r - tie_end) / ((tie_end - tie) * (end - tie_end))
            for slot in range(tie, tie_end):
                run = _put(slots, costs, run, slot, tie_end, end, cost)
            tie = tie_end
        for slot in range(r):
            run = _put(slots, costs, run, slot, r + 1, r + 1 + m, terms[0, i])
        run_start[i + 1] = run


def pairs_from_grades(
    grades: Grades | np.ndarray, term_weights: np.ndarray, sample_weight: np.ndarray, surrogate: str = "full"
) -> GradedPairs:
    """The pairs that Eq. 1 counts, or those of the `"adjacent"` surrogate (derived in docs/maths.md).

    With r relevant and m irrelevant known labels, the four terms cost 1/(rm), 1/r, 1/m and 2/(r(r − 1))
    a pair, times their term weight and the instance's weight.
    """
    adjacent = check_choice("surrogate", surrogate, SURROGATES) == "adjacent"
    n, q = grades.shape
    start, label, grade = (grades if isinstance(grades, Grades) else Grades(grades)).listed()
    counts = np.diff(start)
    owner = np.repeat(np.arange(n), counts)
    order = np.argsort(owner - 1j * np.fmax(grade, 0), kind="stable")  # as lexsort, but far faster on sorted owners
    listed = Listed(start.astype(np.int64), label[order].astype(np.uint32), grade[order].astype(np.float64))
    r, m = sizes = np.array([np.bincount(owner[grade > 0], minlength=n), q - counts], np.int64)
    denominators = np.array([r * m, r, m, r * (r - 1) // 2])
    terms = term_weights[:, None] * ((denominators > 0) / np.maximum(denominators, 1)) * sample_weight
    if adjacent:
        terms[:3] = 0 * terms[0], terms[1] + m * terms[0], terms[2] + r * terms[0]
    most = 3 * len(label) + n + 1
    run_start = np.zeros(n + 1, np.int64)
    slots = np.empty((most, 3), np.uint32)
    costs = np.empty(most)
    _write_runs(listed, sizes, terms, adjacent, run_start, slots, costs)
    slots = slots[: run_start[-1]]
    row_start = np.zeros(run_start[-1] + 1, np.int64)
    np.cumsum(slots[:, END] - slots[:, FIRST], dtype=np.int64, out=row_start[1:])
    return GradedPairs(listed, q, run_start, slots, row_start, costs[: len(slots)])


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


def _with_ties(n_outputs: int, n: int, strict: Rows, tied: Rows) -> Pairs:
    """The `strict` rows, and then each `tied` one both ways round with a margin of 0."""
    if not len(tied.cost):
        return pairs_from_rows(n, n_outputs, *strict)
    reverse = tied._replace(higher=tied.lower, lower=tied.higher)
    pairs = pairs_from_rows(n, n_outputs, *map(np.concatenate, zip(strict, tied, reverse, strict=True)))
    return replace(pairs, shift=pairs.as_stored(1.0 * (np.arange(len(pairs)) >= len(strict.cost))))


def _tied_rows(grades: Grades, costs: np.ndarray) -> Rows:
    """Each two relevant labels of one grade. `costs` is term 4's weight in each row."""
    cells = grades.as_csr().tocoo()
    table = pd.DataFrame({"row": cells.row, "label": cells.col, "grade": cells.data})[cells.data > 0]
    both = table.merge(table, on=["row", "grade"]).query("label_x < label_y")
    rows = both["row"].to_numpy()
    r = np.bincount(table["row"], minlength=len(grades))[rows]
    return Rows(rows, both["label_x"].to_numpy(), both["label_y"].to_numpy(), costs[rows] * 2 / (r * (r - 1)))


def pairs_from_labels(
    labels: Grades, term_weights: np.ndarray, sample_weight: np.ndarray, surrogate: str = "full", ties: bool = False
) -> Pairs:
    """The rows of A for grades or for `Preferences`. With `ties`, relevant labels of equal grade are held level."""
    n, q = labels.shape
    if isinstance(labels, Preferences):
        if (term_weights != 1).any() or surrogate != "full":
            raise ValueError("A problem with term weights or a surrogate needs grades, and was given Preferences.")
        rows = Rows(labels.instance, labels.higher, labels.lower, labels.weight * sample_weight[labels.instance])
        if not labels.tied.any():
            return pairs_from_rows(n, q + 1, *rows)
        return _with_ties(q + 1, n, *(Rows(*(each[some] for each in rows)) for some in (~labels.tied, labels.tied)))
    pairs = pairs_from_grades(labels, term_weights, sample_weight, surrogate)
    if not ties:
        return pairs
    if len(pairs) > MAX_ENTRIES:
        raise ValueError(f"ties=True lists every pair, and these {len(pairs):,} are past the limit of {MAX_ENTRIES:,}.")
    tied = _tied_rows(labels, term_weights[3] * sample_weight)
    return _with_ties(q + 1, n, pairs.rows(), tied) if tied.cost.any() else pairs
