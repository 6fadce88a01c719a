"""Multipliers that are a function of the margins, and so need not be stored.

A smooth loss implies fill = −ℓ′(z). A loss with a kink implies minus the slope of its Moreau envelope, which rounds the
kink off over `width`. For the hinge that is clip(½ + (1 − z)/width, 0, 1). Any such fill is feasible for the dual.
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
    dual: float  # −ℓ*(−scale·fill)
    mismatch: float  # ℓ(z) + ℓ*(−fill) + fill·z: the part of the duality gap that rounding off the kink causes
    curvature: np.ndarray  # roughly the second derivative in each output


def implied_fill(loss: Loss, margins: np.ndarray, width: float) -> np.ndarray:
    if loss.smooth:
        return -loss.derivative(margins)
    free = margins - width * (np.mean(loss.fill_range) if np.isfinite(loss.fill_range).all() else 0)
    return ((loss.prox(free, np.full(len(free), width)) - free) / width).clip(*loss.fill_range)


@compiled
def _slack_flows(
    listed: Listed,
    run_start: np.ndarray,
    slots: np.ndarray,
    run_cost: np.ndarray,
    rule: np.ndarray,
    room: np.ndarray,
    outputs: np.ndarray,
) -> tuple[float, float, float]:
    """With u = 1 − z and fill = clip(offset + slope·u, 0, top): Σ C·max(u, 0), Σ C·fill and Σ C·fill·u.

    Each row of `room` has the outputs, padded, and from its middle on the relevant labels and the threshold. Among
    the outputs, all but the irrelevant labels are set so low that their pairs count for nothing.
    """
    real, q, head = outputs.dtype.type, outputs.shape[1] - 1, room.shape[1] // 2
    s, net, bend, zero, one = room[0], room[1], room[2], real(0), real(1)
    offset, slope, top, nowhere = rule[0], rule[1], rule[2], rule[3]
    slack_total = fill_total = product_total = 0.0
    s[:] = nowhere
    for i in range(len(outputs)):
        entries, r = listed.start[i], 0
        for k in range(q):
            s[k], net[k] = outputs[i, k] - outputs[i, q], zero  # a huge part in common would swallow the margin of 1
        for entry in range(entries, listed.start[i + 1]):
            label = listed.label[entry]
            s[head + r], net[head + r], bend[head + r], s[label] = s[label], zero, zero, nowhere
            r += listed.grade[entry] > 0
        s[head + r], net[head + r], bend[head + r] = zero, zero, zero
        for run in range(run_start[i], run_start[i + 1]):
            higher, first, count = head + slots[run, HIGHER], np.uint64(0), np.uint64(head)
            if slots[run, FIRST] <= r:
                first, count = np.uint64(head + slots[run, FIRST]), np.uint64(slots[run, END] - slots[run, FIRST])
            reach, cost = one - s[higher], real(run_cost[run])
            slacks = fills = products = bends = zero
            for j in range(count):
                u = reach + s[first + j]
                free = offset + slope * u
                fill = free if free > zero else zero
                fill = fill if fill < top else top
                bent = cost if fill == free else zero
                net[first + j] -= cost * fill
                bend[first + j] += bent
                slacks += u if u > zero else zero
                fills, products, bends = fills + fill, products + fill * u, bends + bent
            net[higher] += cost * fills
            bend[higher] += bends
            slack_total += run_cost[run] * slacks
            fill_total += run_cost[run] * fills
            product_total += run_cost[run] * products
        for k in range(q):
            outputs[i, k] = net[k]
        for slot in range(r + 1):
            label = listed.label[entries + slot] if slot < r else np.uint32(q)
            outputs[i, label] = net[head + slot]
            bend[label] += bend[head + slot]
    return slack_total, fill_total, product_total


def _compiled_flows(loss: Loss, pairs: GradedPairs, outputs: np.ndarray, width: float, scale: float) -> Totals:
    line = (0, 2, np.inf) if loss.smooth else (0.5, 1 / width, 1)
    rule = np.array([*line, np.finfo(outputs.dtype).min / 4], outputs.dtype)
    room = np.zeros((3, 2 * padded(pairs.n_outputs, 32)), outputs.dtype)
    runs = (pairs.run_start, pairs.slots, pairs.run_cost)
    slack, fill, product = _slack_flows(pairs.listed, *runs, rule, room, outputs)
    curvature = float(rule[1]) * room[2, : pairs.n_outputs].astype(np.float64)
    if loss.smooth:  # fill = 2u, so that ℓ = fill·u/2 = fill²/4
        return Totals(product / 2, scale * fill - scale**2 * product / 2, 0.0, curvature)
    return Totals(slack, scale * fill, slack - product, curvature)


def to_flows(loss: Loss, pairs: Pairs, outputs: np.ndarray, width: float, scale: float, exact: bool) -> Totals:
    """Replace the outputs by the flows of the implied fill at lam 1. Unless `exact`, `loss` and `dual` may be 0."""
    if outputs.shape != pairs.shape:
        raise ValueError(f"The outputs must have shape {pairs.shape}, got {outputs.shape}.")
    if isinstance(pairs, GradedPairs) and type(loss) in (Hinge, SquaredHinge):
        return _compiled_flows(loss, pairs, outputs, width, scale)
    value = dual = mismatch = 0.0
    for span in gen_batches(len(outputs), max(1, _PAIRS_AT_ONCE // max(pairs.most_in_an_instance, pairs.n_outputs))):
        some, levels = pairs.block(span), outputs[span].astype(np.float64)
        if loss.smooth:
            outputs[span] = loss.pull(some, levels, 1.0, fill := np.empty(len(some)))
        else:
            outputs[span] = some.flows(fill := implied_fill(loss, some.margins(levels), width))
            mismatch += float(np.vdot(outputs[span], levels))
        if exact or not loss.smooth:
            value, dual = value + loss.total(some, levels), dual + loss.dual_total(some, fill, scale)
    curvature = np.abs(outputs).sum(axis=0, dtype=np.float64) / 2
    return Totals(value, dual, 0.0 if loss.smooth else value - dual + mismatch, curvature)
