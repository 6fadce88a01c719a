"""The compiled inner loops of dcd and admm, which share one routine for an instance's pairs."""

from typing import NamedTuple

import numpy as np

from prompt_opt.common.compiling import compiled, compiled_inline
from prompt_opt.objective import Hinge
from prompt_opt.objective.loss import CoordinateStep
from prompt_opt.objective.pairs import END, FIRST, HIGHER, PairArrays, Pairs

HINGE_STEP = Hinge.coordinate_step


class SparseRows(NamedTuple):
    """X in CSR form, with ‖x‖² for each row."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    squared_norms: np.ndarray


class Scratch(NamedTuple):
    """Space for one instance's pairs."""

    flags: np.ndarray  # a byte a pair, set where its multiplier would move
    words: np.ndarray  # the same memory in 64-bit words, to skip eight settled pairs at once
    places: np.ndarray  # the flagged pairs' places in the instance
    listed: np.ndarray  # their (higher slot, lower slot, place)
    scales: np.ndarray  # their (lam·C, step size)


def scratch_for(pairs: Pairs) -> Scratch:
    most = pairs.most_in_an_instance + 8
    words = np.zeros(most // 8 + 1, dtype=np.uint64)
    places = np.empty(most, np.uint32)
    listed = np.empty((most, 3), np.uint32)
    return Scratch(words.view(np.uint8), words, places, listed, np.empty((most, 2)))


@compiled_inline
def _flag_unsettled(
    pairs: PairArrays, i: int, scaled_dual: np.ndarray, s: np.ndarray, flags: np.ndarray, step: CoordinateStep
) -> int:
    """Flag instance i's pairs whose multiplier would move, with no branch so that the loop vectorises."""
    origin = pairs.row_start[pairs.run_start[i]]
    is_shifted = len(pairs.shift) > 0
    for run in range(pairs.run_start[i], pairs.run_start[i + 1]):
        margin_left = 1.0 - s[pairs.slots[run, HIGHER]]
        first = np.uint64(pairs.slots[run, FIRST])
        row = np.uint64(pairs.row_start[run])
        place = np.uint64(pairs.row_start[run] - origin)
        for j in range(np.uint64(pairs.slots[run, END]) - first):
            dual = scaled_dual[row + j]
            slack = margin_left + s[first + j] - step.softness * dual - (pairs.shift[row + j] if is_shifted else 0.0)
            flags[place + j] = ((slack > 0.0) & (dual < step.top)) | ((slack < 0.0) & (dual > 0.0))
    count = pairs.row_start[pairs.run_start[i + 1]] - origin
    for padding in range(8):
        flags[np.uint64(count + padding)] = 0
    return count


@compiled_inline
def _list_unsettled(
    pairs: PairArrays,
    i: int,
    lam: float,
    scaled_dual: np.ndarray,
    s: np.ndarray,
    h: np.ndarray,
    scratch: Scratch,
    step: CoordinateStep,
) -> np.int64:
    """List (higher, lower, place in the instance) and (cap, step size) for each flagged pair."""
    flags = scratch.flags
    places = scratch.places
    listed = scratch.listed
    scales = scratch.scales
    count = np.uint64(0)
    for word in range((_flag_unsettled(pairs, i, scaled_dual, s, flags, step) + 7) // 8):
        if scratch.words[word]:
            for place in range(8 * word, 8 * word + 8):
                places[count] = place
                count += flags[np.uint64(place)]
    run = np.uint64(pairs.run_start[i])
    origin = pairs.row_start[run]
    for entry, place in enumerate(places[:count]):
        row = origin + place
        while row >= pairs.row_start[run + np.uint64(1)]:
            run += np.uint64(1)
        higher = pairs.slots[run, HIGHER]
        lower = np.uint64(pairs.slots[run, FIRST] + row - pairs.row_start[run])
        cap = lam * pairs.run_cost[run]
        listed[entry, 0] = higher
        listed[entry, 1] = lower
        listed[entry, 2] = place
        scales[entry, 0] = cap
        scales[entry, 1] = 1.0 / (cap * (h[higher] + h[lower]) + step.softness)
    return np.int64(count)


@compiled_inline
def _settle(
    pairs: PairArrays,
    i: int,
    lam: float,
    scaled_dual: np.ndarray,
    s: np.ndarray,
    h: np.ndarray,
    scratch: Scratch,
    sweeps: int,
    step: CoordinateStep,
) -> np.int64:
    """Coordinate ascent on instance i's unsettled multipliers; returns how many there were.

    s holds the outputs by slot, and raising a pair's α by δ adds δ·h to the higher one and takes δ·h from
    the lower. Each sweep drops the pairs that did not move.
    """
    listed = scratch.listed
    scales = scratch.scales
    origin = np.uint64(pairs.row_start[pairs.run_start[i]])
    count = active = _list_unsettled(pairs, i, lam, scaled_dual, s, h, scratch, step)
    for _ in range(sweeps):
        kept = np.uint64(0)
        for entry in range(active):
            higher = listed[entry, 0]
            lower = listed[entry, 1]
            place = listed[entry, 2]
            cap = scales[entry, 0]
            step_size = scales[entry, 1]
            old = scaled_dual[origin + place]
            slack = 1.0 - step.softness * old - s[higher] + s[lower]
            if len(pairs.shift):
                slack -= pairs.shift[origin + place]
            new = scaled_dual.dtype.type(min(max(old + slack * step_size, 0.0), step.top))
            scaled_dual[origin + place] = new
            change = (np.float64(new) - old) * cap
            s[higher] += change * h[higher]
            s[lower] -= change * h[lower]
            listed[kept, 0] = higher
            listed[kept, 1] = lower
            listed[kept, 2] = place
            scales[kept, 0] = cap
            scales[kept, 1] = step_size
            kept += np.uint64(new != old)
        active = np.int64(kept)
        if active <= 1:
            break
    return count


@compiled_inline
def _row_times(features: SparseRows, i: int, W: np.ndarray, outputs: np.ndarray) -> None:
    """outputs = xᵢ W, four features at a time to spare loads and stores of the sum."""
    starts = features.starts
    columns = features.columns
    values = features.values
    outputs[:] = 0.0
    whole = starts[i + 1] - (starts[i + 1] - starts[i]) % 4
    for e in range(starts[i], whole, 4):
        a = W[columns[e]]
        b = W[columns[e + 1]]
        c = W[columns[e + 2]]
        d = W[columns[e + 3]]
        xa = values[e]
        xb = values[e + 1]
        xc = values[e + 2]
        xd = values[e + 3]
        for k in range(len(outputs)):
            outputs[k] += xa * a[k] + xb * b[k] + xc * c[k] + xd * d[k]
    for e in range(whole, starts[i + 1]):
        a = W[columns[e]]
        xa = values[e]
        for k in range(len(outputs)):
            outputs[k] += xa * a[k]


@compiled_inline
def _add_rank_one(features: SparseRows, i: int, change: np.ndarray, touched: np.ndarray, W: np.ndarray) -> None:
    """W += xᵢ changeᵀ, visiting only the changed outputs when they are few."""
    starts = features.starts
    columns = features.columns
    values = features.values
    count = 0
    for k in range(len(change)):
        touched[count] = k
        count += change[k] != 0.0
    for e in range(starts[i], starts[i + 1]):
        weights = W[columns[e]]
        value = values[e]
        if 8 * count < len(change):
            for j in range(count):
                weights[touched[j]] += value * change[touched[j]]
        else:
            for k in range(len(change)):
                weights[k] += value * change[k]


@compiled
def dcd_pass(
    pairs: PairArrays,
    features: SparseRows,
    instances: np.ndarray,
    lam: float,
    damping: float,
    scaled_dual: np.ndarray,
    W: np.ndarray,
    scratch: Scratch,
    sweeps: int,
    step: CoordinateStep = HINGE_STEP,
) -> None:
    """For each instance: compute its outputs, settle its pairs, and add the rank-one change to W."""
    label_at = pairs.label_at
    squared_norms = features.squared_norms
    width = label_at.shape[1]
    outputs = np.zeros(W.shape[1], W.dtype)
    change = np.zeros(W.shape[1], W.dtype)
    s = np.empty(width)
    h = np.empty(width)
    touched = np.empty(W.shape[1], np.uint32)
    for i in instances:
        _row_times(features, i, W, outputs)
        for k in range(pairs.offset.shape[1]):
            outputs[k] += pairs.offset[i, k]
        for slot in range(width):
            s[slot] = outputs[label_at[i, slot]]
        h[:] = damping * squared_norms[i]
        if _settle(pairs, i, lam, scaled_dual, s, h, scratch, sweeps, step) == 0:
            continue
        scale = 1.0 / squared_norms[i]
        for slot in range(width):
            k = label_at[i, slot]
            change[k] = (s[slot] - outputs[k]) * scale
        _add_rank_one(features, i, change, touched, W)


@compiled
def admm_pass(
    pairs: PairArrays,
    begin: int,
    lam: float,
    scaled_dual: np.ndarray,
    outputs: np.ndarray,
    split: np.ndarray,
    output_duals: np.ndarray,
    penalty: np.ndarray,
    relaxation: float,
    scratch: Scratch,
    sweeps: int,
    step: CoordinateStep = HINGE_STEP,
) -> None:
    """Take the proximal step on Z and update G, then overwrite `outputs` with the ridge target Z + G/ρ."""
    label_at = pairs.label_at
    inverse = 1.0 / penalty
    s = np.empty(len(penalty))
    h = np.empty(len(penalty))
    for row in range(len(outputs)):
        i = begin + row
        for slot in range(len(s)):
            k = label_at[i, slot]
            split[row, k] += relaxation * (outputs[row, k] - split[row, k])
            s[slot] = split[row, k] + (pairs.offset[i, k] if k < pairs.offset.shape[1] else 0.0)
            h[slot] = inverse[k]
        _settle(pairs, i, lam, scaled_dual, s, h, scratch, sweeps, step)
        for slot in range(len(s)):
            k = label_at[i, slot]
            s[slot] -= pairs.offset[i, k] if k < pairs.offset.shape[1] else 0.0
            output_duals[row, k] += (s[slot] - split[row, k]) * penalty[k]
            split[row, k] = s[slot]
            outputs[row, k] = s[slot] + output_duals[row, k] * h[slot]
