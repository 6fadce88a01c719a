"""Multipliers that are a function of the margins, and so need not be stored.

A smooth loss implies the scaled dual f = α/(lam·C) = −ℓ′(z). A loss with a kink implies minus the slope of its
Moreau envelope, which rounds the kink off over `width`. For the hinge that is clip(½ + (1 − z)/width, 0, 1). Any
such f is feasible for the dual.
"""

from typing import NamedTuple

import numpy as np
from sklearn.utils import gen_batches

from prompt_opt.common.compiling import compiled
from prompt_opt.common.matrices import padded
from prompt_opt.objective.grade_pairs import GradedPairs
from prompt_opt.objective.loss import Loss
from prompt_opt.objective.losses import Hinge, SquaredHinge
from prompt_opt.objective.pairs import END, FIRST, HIGHER, Pairs
from prompt_opt.targets.grades import Listed

_PAIRS_AT_ONCE = 500_000


class Totals(NamedTuple):
    """Sums over pairs, each weighted by C."""

    loss: float  # ℓ(z)
    dual: float  # −ℓ*(−scale·f)
    mismatch: float  # ℓ(z) + ℓ*(−f) + f·z: the part of the duality gap that rounding off the kink causes
    curvature: np.ndarray  # roughly the second derivative in each output


def implied_dual(loss: Loss, margins: np.ndarray, width: float) -> np.ndarray:
    if loss.smooth:
        return -loss.derivative(margins)
    free = margins - width * (np.mean(loss.fill_range) if np.isfinite(loss.fill_range).all() else 0)
    return ((loss.prox(free, np.full(len(free), width)) - free) / width).clip(*loss.fill_range)


@compiled
def _slack_sums(
    listed: Listed,
    run_start: np.ndarray,
    slots: np.ndarray,
    run_cost: np.ndarray,
    rule: np.ndarray,
    room: np.ndarray,
    outputs: np.ndarray,
) -> tuple[float, float, float]:
    """With u = 1 − z and f = clip(offset + slope·u, 0, top), return Σ C·max(u, 0), Σ C·f and Σ C·f·u.

    Each row of `room` has the outputs, padded, and from its middle on the relevant labels and the threshold. Among
    the outputs, all but the irrelevant labels are set so low that their pairs count for nothing.
    """
    real = outputs.dtype.type
    q = outputs.shape[1] - 1
    head = room.shape[1] // 2
    s = room[0]
    net = room[1]
    bend = room[2]
    zero = real(0)
    one = real(1)
    offset = rule[0]
    slope = rule[1]
    top = rule[2]
    nowhere = rule[3]
    slack_total = dual_total = product_total = 0.0
    s[:] = nowhere
    for i in range(len(outputs)):
        entries = listed.start[i]
        r = 0
        for k in range(q):
            s[k] = outputs[i, k] - outputs[i, q]
            net[k] = zero  # a huge part in common would swallow the margin of 1
        for entry in range(entries, listed.start[i + 1]):
            label = listed.label[entry]
            s[head + r] = s[label]
            net[head + r] = zero
            bend[head + r] = zero
            s[label] = nowhere
            r += listed.grade[entry] > 0
        s[head + r] = zero
        net[head + r] = zero
        bend[head + r] = zero
        for run in range(run_start[i], run_start[i + 1]):
            higher = head + slots[run, HIGHER]
            first = np.uint64(0)
            count = np.uint64(head)
            if slots[run, FIRST] <= r:
                first = np.uint64(head + slots[run, FIRST])
                count = np.uint64(slots[run, END] - slots[run, FIRST])
            reach = one - s[higher]
            cost = real(run_cost[run])
            slacks = scaled_duals = products = bends = zero
            for j in range(count):
                u = reach + s[first + j]
                free = offset + slope * u
                scaled_dual = free if free > zero else zero
                scaled_dual = scaled_dual if scaled_dual < top else top
                bent = cost if scaled_dual == free else zero
                net[first + j] -= cost * scaled_dual
                bend[first + j] += bent
                slacks += u if u > zero else zero
                scaled_duals = scaled_duals + scaled_dual
                products = products + scaled_dual * u
                bends = bends + bent
            net[higher] += cost * scaled_duals
            bend[higher] += bends
            slack_total += run_cost[run] * slacks
            dual_total += run_cost[run] * scaled_duals
            product_total += run_cost[run] * products
        for k in range(q):
            outputs[i, k] = net[k]
        for slot in range(r + 1):
            label = listed.label[entries + slot] if slot < r else np.uint32(q)
            outputs[i, label] = net[head + slot]
            bend[label] += bend[head + slot]
    return slack_total, dual_total, product_total


def _compiled_sums(loss: Loss, pairs: GradedPairs, outputs: np.ndarray, width: float, scale: float) -> Totals:
    line = (0, 2, np.inf) if loss.smooth else (0.5, 1 / width, 1)
    rule = np.array([*line, np.finfo(outputs.dtype).min / 4], outputs.dtype)
    room = np.zeros((3, 2 * padded(pairs.n_outputs, 32)), outputs.dtype)
    runs = (pairs.run_start, pairs.slots, pairs.run_cost)
    slack, scaled_dual, product = _slack_sums(pairs.listed, *runs, rule, room, outputs)
    curvature = float(rule[1]) * room[2, : pairs.n_outputs].astype(np.float64)
    if loss.smooth:  # f = 2u, so that ℓ = f·u/2 = f²/4
        return Totals(product / 2, scale * scaled_dual - scale**2 * product / 2, 0.0, curvature)
    return Totals(slack, scale * scaled_dual, slack - product, curvature)


def to_output_duals(loss: Loss, pairs: Pairs, outputs: np.ndarray, width: float, scale: float, exact: bool) -> Totals:
    """Overwrite the outputs with their implied duals at lam 1. Unless `exact`, `loss` and `dual` may be 0."""
    if outputs.shape != pairs.shape:
        raise ValueError(f"The outputs must have shape {pairs.shape}, got {outputs.shape}.")
    if isinstance(pairs, GradedPairs) and type(loss) in (Hinge, SquaredHinge):
        return _compiled_sums(loss, pairs, outputs, width, scale)
    value = dual = mismatch = 0.0
    for span in gen_batches(len(outputs), max(1, _PAIRS_AT_ONCE // max(pairs.most_in_an_instance, pairs.n_outputs))):
        some = pairs.block(span)
        levels = outputs[span].astype(np.float64)
        if loss.smooth:
            outputs[span] = loss.differentiate(some, levels, 1.0, scaled_dual := np.empty(len(some)))
        else:
            outputs[span] = some.output_duals(scaled_dual := implied_dual(loss, some.margins(levels), width))
            mismatch += float(np.vdot(outputs[span], levels))
        if exact or not loss.smooth:
            value = value + loss.total(some, levels)
            dual = dual + loss.shifted_dual_total(some, scaled_dual, scale)
    curvature = np.abs(outputs).sum(axis=0, dtype=np.float64) / 2
    return Totals(value, dual, 0.0 if loss.smooth else value - dual + mismatch, curvature)
