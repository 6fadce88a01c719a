"""The rows of Eq. 3, (instance, higher, lower, cost), held without one entry per row."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from prompt_opt.common.compiling import compiled


class Rows(NamedTuple):
    """One entry per row of A. The threshold is label q."""

    instance: np.ndarray
    higher: np.ndarray
    lower: np.ndarray
    cost: np.ndarray


class PairArrays(NamedTuple):
    """The fields of `Pairs`, as compiled loops take them."""

    label_at: np.ndarray
    run_start: np.ndarray
    slots: np.ndarray
    row_start: np.ndarray
    run_cost: np.ndarray
    shift: np.ndarray  # empty if there is none
    offset: np.ndarray  # the same


HIGHER, FIRST, END = range(3)  # the columns of `slots`


def _plain(array: np.ndarray, dtype: type | None = None) -> np.ndarray:
    """Contiguous and writable, since any other array would compile a second version of a loop."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.writeable else array.copy()


@compiled
def _add_label_costs(pairs: PairArrays, totals: np.ndarray) -> None:
    steps = np.zeros(len(totals) + 1)
    for i in range(len(pairs.label_at)):
        steps[:] = 0.0
        for run in range(pairs.run_start[i], pairs.run_start[i + 1]):
            higher = pairs.slots[run, HIGHER]
            first = pairs.slots[run, FIRST]
            end = pairs.slots[run, END]
            totals[pairs.label_at[i, higher]] += pairs.run_cost[run] * (end - first)
            steps[first] += pairs.run_cost[run]
            steps[end] -= pairs.run_cost[run]
        level = 0.0
        for slot in range(len(totals)):
            level += steps[slot]
            totals[pairs.label_at[i, slot]] += level


@compiled
def _margins(pairs: PairArrays, outputs: np.ndarray, lower_sign: float, margins: np.ndarray) -> None:
    s = np.empty(outputs.shape[1])
    for i in range(len(outputs)):
        for slot in range(len(s)):
            s[slot] = outputs[i, pairs.label_at[i, slot]]
        for run in range(pairs.run_start[i], pairs.run_start[i + 1]):
            higher = s[pairs.slots[run, HIGHER]]
            first = np.uint64(pairs.slots[run, FIRST])
            row = np.uint64(pairs.row_start[run])
            for j in range(np.uint64(pairs.slots[run, END]) - first):
                margins[row + j] = higher + lower_sign * s[first + j]


@compiled
def _sum_by_output(
    pairs: PairArrays,
    lam: float,
    scaled_dual: np.ndarray,
    low: float,
    high: float,
    lower_sign: float,
    output_duals: np.ndarray,
) -> None:
    net = np.empty(output_duals.shape[1])
    for i in range(len(output_duals)):
        net[:] = 0.0
        for run in range(pairs.run_start[i], pairs.run_start[i + 1]):
            cap = lam * pairs.run_cost[run]
            first = np.uint64(pairs.slots[run, FIRST])
            alpha_sum = 0.0
            row = np.uint64(pairs.row_start[run])
            for j in range(np.uint64(pairs.slots[run, END]) - first):
                alpha = cap * min(max(scaled_dual[row + j], low), high)
                net[first + j] += lower_sign * alpha
                alpha_sum += alpha
            net[pairs.slots[run, HIGHER]] += alpha_sum
        for slot in range(len(net)):
            output_duals[i, pairs.label_at[i, slot]] = net[slot]


@dataclass(frozen=True, eq=False, repr=False)
class Pairs:
    """Rows as runs: one higher output set against a range of lower ones at one cost.

    Instance i arranges its outputs in slots, `label_at[i]`: relevant labels from best to worst, the
    threshold, irrelevant labels, unknown ones. Its runs are `run_start[i]` to `run_start[i + 1]`. Run j
    sets slot `slots[j, HIGHER]` above slots `slots[j, FIRST]` to `slots[j, END]`, and its rows begin at
    `row_start[j]`.

    The margins are Aw + b. A row's b is its higher label's `offset` less its lower one's, plus its own `shift`.
    """

    label_at: np.ndarray
    run_start: np.ndarray
    slots: np.ndarray
    row_start: np.ndarray
    run_cost: np.ndarray
    position: np.ndarray | None = None  # where each of a user's own rows is stored
    shift: np.ndarray | None = None  # for each row, from a margin of its own
    offset: np.ndarray | None = None  # n × q, added to the labels' outputs

    @cached_property
    def arrays(self) -> PairArrays:
        """What compiled loops take."""
        runs = (_plain(getattr(self, name)) for name in PairArrays._fields[:-2])
        shift = _plain(np.empty(0) if self.shift is None else self.shift)
        offset = _plain(np.empty((0, 0)) if self.offset is None else self.offset)
        return PairArrays(*runs, shift, offset)  # type: ignore[call-arg]

    def stored(self) -> Self:
        """These pairs, with every instance's slots laid out once for all their parts."""
        _ = self.arrays
        return self

    def with_offset(self, offset: np.ndarray | None) -> Self:
        """The same rows, with this n × q matrix added to the labels' outputs."""
        if offset is None:
            return self
        shifted = copy.copy(self)
        vars(shifted).pop("arrays", None)
        vars(shifted)["offset"] = offset if self.offset is None else self.offset + offset
        return shifted

    @property
    def is_shifted(self) -> bool:
        """Whether b may be other than 0."""
        return self.shift is not None or self.offset is not None

    def plus_offset(self, outputs: np.ndarray) -> np.ndarray:
        """The outputs with their offset, for a compiled loop."""
        outputs = self.checked_outputs(outputs)
        return outputs if self.offset is None else outputs + np.pad(self.offset, ((0, 0), (0, 1)))

    def margins_at_zero(self) -> np.ndarray:
        """b, in stored order."""
        return self.margins(np.zeros(self.shape)) if self.is_shifted else np.zeros(len(self))

    def rows_of(self, span: slice) -> slice:
        """Where the rows of a span of instances are stored."""
        return slice(self.row_start[self.run_start[span.start]], self.row_start[self.run_start[span.stop]])

    def part(self, span: slice) -> "Pairs":
        """The rows of a span of instances, numbered from 0."""
        if span == slice(0, self.shape[0]):
            return self
        shift = None if self.shift is None else self.shift[self.rows_of(span)]
        offset = None if self.offset is None else self.offset[span]
        return Pairs(self.label_at[span], *self._runs_of(span), shift=shift, offset=offset)

    def _runs_of(self, span: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        starts = self.run_start[span.start : span.stop + 1]
        runs = slice(starts[0], starts[-1])
        row_start = self.row_start[starts[0] : starts[-1] + 1]
        return starts - starts[0], self.slots[runs], row_start - row_start[0], self.run_cost[runs]

    @property
    def shape(self) -> tuple[int, ...]:
        """Instances × outputs."""
        return self.label_at.shape

    def checked_outputs(self, outputs: np.ndarray) -> np.ndarray:
        """`outputs` for a compiled loop, which checks no bounds."""
        if np.shape(outputs) != self.shape:
            raise ValueError(f"The outputs must have shape {self.shape}, got {np.shape(outputs)}.")
        return _plain(outputs, np.float64)

    def checked_dual(self, scaled_dual: np.ndarray) -> np.ndarray:
        """One value a row for a compiled loop, in single or double precision."""
        if np.shape(scaled_dual) != (len(self),):
            raise ValueError(
                f"scaled_dual must have a value for each of the {len(self)} rows, got shape {np.shape(scaled_dual)}."
            )
        return _plain(scaled_dual, np.float32 if np.asarray(scaled_dual).dtype == np.float32 else np.float64)

    def differences(self, outputs: np.ndarray, lower_sign: float = -1.0) -> np.ndarray:
        """Each stored row's higher output minus its lower one; or with `lower_sign=1` their sum."""
        differences = np.empty(len(self))
        _margins(self.arrays, self.checked_outputs(outputs), float(lower_sign), differences)
        return differences

    def margins(self, outputs: np.ndarray) -> np.ndarray:
        """`differences` plus b."""
        margins = self.differences(self.plus_offset(outputs))
        return margins if self.shift is None else np.add(margins, self.shift, out=margins)

    def output_duals(
        self,
        scaled_dual: np.ndarray,
        lam: float = 1.0,
        limits: tuple[float, float] = (-np.inf, np.inf),
        lower_sign: float = -1.0,
    ) -> np.ndarray:
        """The transpose of `differences` at α = lam·C·scaled_dual, with scaled_dual clipped to `limits`.

        G[i, k] is the α of instance i's rows in which output k is the higher, less that in which it is the lower.
        """
        output_duals = np.empty(self.label_at.shape)
        _sum_by_output(
            self.arrays,
            float(lam),
            self.checked_dual(scaled_dual),
            *map(float, limits),
            float(lower_sign),
            output_duals,
        )
        return output_duals

    def cost_sum(self, values: np.ndarray) -> float:
        """Σ C·values, for one value a stored row."""
        return float(self.run_cost @ np.add.reduceat(values, self.row_start[:-1])) if len(self) else 0.0

    def as_stored(self, values: np.ndarray) -> np.ndarray:
        """Undo `as_given`."""
        return values if self.position is None else values[np.argsort(self.position)]

    @cached_property
    def most_in_an_instance(self) -> int:
        return int(np.diff(self.row_start[self.run_start]).max())

    @cached_property
    def total_cost(self) -> float:
        return float(self.run_cost @ np.diff(self.row_start))

    @cached_property
    def label_costs(self) -> np.ndarray:
        """The cost of the rows in which each output takes part, as a mean over instances."""
        totals = np.zeros(self.n_outputs)
        _add_label_costs(self.arrays, totals)
        return totals / len(self.label_at)

    @cached_property
    def output_costs(self) -> np.ndarray:
        """The same for each instance apart."""
        return self.output_duals(np.ones(len(self), np.float32), lower_sign=1)

    @property
    def n_outputs(self) -> int:
        return self.shape[1]

    def __len__(self) -> int:
        return int(self.row_start[-1])

    def costs(self) -> np.ndarray:
        """Each row's cost, in stored order."""
        return np.repeat(self.run_cost, np.diff(self.row_start))

    @cached_property
    def _instance_of_run(self) -> np.ndarray:
        return np.repeat(np.arange(self.shape[0]), np.diff(self.run_start))

    def rows(self, chosen: np.ndarray | None = None) -> Rows:
        """Every row in stored order, or those with these numbers."""
        if chosen is None:
            chosen = np.arange(len(self))
            run = np.repeat(np.arange(len(self.run_cost)), np.diff(self.row_start))
        else:
            run = np.searchsorted(self.row_start, chosen, "right") - 1
        instance = self._instance_of_run[run]
        lower = self.slots[run, FIRST] + chosen - self.row_start[run]
        return Rows(
            instance,
            self.label_at[instance, self.slots[run, HIGHER]].astype(np.int64),
            self.label_at[instance, lower].astype(np.int64),
            self.run_cost[run],
        )

    def as_given(self, values: np.ndarray) -> np.ndarray:
        """Put one value per stored row into the order of A's rows."""
        return values if self.position is None else values[self.position]
