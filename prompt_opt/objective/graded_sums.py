"""The compiled loop over the pairs of grades, with the multipliers that the scores imply.

Each helper takes one run: a higher label against the scores `s[first : first + count]`. With f a pair's scaled dual,
it takes cost·f from each lower label's `net`, and returns the run's Σ ℓ, Σ f and Σ f·(1 − z).
"""

import numpy as np

from prompt_opt.common.compiling import compiled, compiled_inline
from prompt_opt.objective.pairs import END, FIRST, HIGHER
from prompt_opt.targets.grades import Listed

HINGE, SQUARED_HINGE, LOGISTIC = range(3)
RunSums = tuple[float, float, float]


@compiled_inline
def _hinge_run(
    higher: float, cost: float, steepness: float, s: np.ndarray, net: np.ndarray, first: int, count: int
) -> RunSums:
    """f = clip(½ + steepness·(1 − z), 0, 1)."""
    real = s.dtype.type
    margin_left = real(1) - higher
    losses = duals = products = real(0)
    for j in range(count):
        slack = margin_left + s[first + j]
        f = real(0.5) + steepness * slack
        f = f if f > real(0) else real(0)
        f = f if f < real(1) else real(1)
        net[first + j] -= cost * f
        losses += slack if slack > real(0) else real(0)
        duals += f
        products += f * slack
    return losses, duals, products


@compiled_inline
def _squared_hinge_run(higher: float, cost: float, s: np.ndarray, net: np.ndarray, first: int, count: int) -> RunSums:
    """f = 2·max(0, 1 − z)."""
    real = s.dtype.type
    margin_left = real(1) - higher
    losses = slacks = real(0)
    for j in range(count):
        slack = margin_left + s[first + j]
        slack = slack if slack > real(0) else real(0)
        net[first + j] -= real(2) * cost * slack
        losses += slack * slack
        slacks += slack
    return losses, real(2) * slacks, real(2) * losses


@compiled_inline
def _logistic_run(higher: float, cost: float, s: np.ndarray, net: np.ndarray, first: int, count: int) -> RunSums:
    """The scores come as exponentials, so that f = σ(−z) = lower/(higher + lower).

    A logarithm would cost more than all the rest, so ℓ = −log(1 − f) gives way to its lower bound f + f²/2.
    """
    real = s.dtype.type
    squares = duals = real(0)
    for j in range(count):
        f = s[first + j] / (higher + s[first + j])
        net[first + j] -= cost * f
        squares += f * f
        duals += f
    return duals + real(0.5) * squares, duals, real(0)


@compiled_inline
def _run_curvature(
    kind: int, higher: float, cost: float, steepness: float, s: np.ndarray, h: np.ndarray, first: int, count: int
) -> float:
    """Add each pair's cost·ℓ″ to its lower label's `h`, and return their sum."""
    real = s.dtype.type
    total = real(0)
    if kind == LOGISTIC:
        for j in range(count):
            f = s[first + j] / (higher + s[first + j])
            h[first + j] += cost * f * (real(1) - f)
            total += cost * f * (real(1) - f)
        return total
    # Either hinge has one curvature within a band of scores, and none outside it.
    half_width = real(0.5) / steepness if kind == HINGE else real(0)
    low = higher - real(1) - half_width
    high = higher - real(1) + half_width if kind == HINGE else real(np.inf)
    inside = cost * (steepness if kind == HINGE else real(2))
    for j in range(count):
        curvature = inside if (s[first + j] > low) & (s[first + j] < high) else real(0)
        h[first + j] += curvature
        total += curvature
    return total


@compiled_inline
def _write_row(listed: Listed, i: int, r: int, by_place: np.ndarray, out: np.ndarray) -> None:
    """Put a row of the scratch space back in the order of the outputs."""
    q = out.shape[1] - 1
    head = len(by_place) // 2
    for k in range(q):
        out[i, k] = by_place[k]
    for slot in range(r):
        out[i, listed.label[listed.start[i] + slot]] = by_place[head + slot]
    out[i, q] = by_place[head + r]


@compiled
def graded_sums(
    kind: int,
    listed: Listed,
    run_start: np.ndarray,
    slots: np.ndarray,
    run_cost: np.ndarray,
    constants: np.ndarray,
    scratch: np.ndarray,
    scores: np.ndarray,
    curvature: np.ndarray,
) -> RunSums:
    """Overwrite the scores with their output duals, fill `curvature` unless it is empty, and return the sums by C.

    Each row of `scratch` has a place for every label, and from its middle on, for the relevant ones and the threshold.
    In the first half, all but the irrelevant labels stand at minus infinity, where their pairs count for nothing. A
    run against the irrelevant labels is then a plain loop over that half, which vectorises.
    """
    real = scores.dtype.type
    q = scores.shape[1] - 1
    head = scratch.shape[1] // 2
    s = scratch[0]
    net = scratch[1]
    h = scratch[2]
    steepness = constants[0]
    minus_infinity = constants[1]
    with_curvature = len(curvature) > 0
    loss_total = dual_total = product_total = 0.0
    s[:] = minus_infinity
    for i in range(len(scores)):
        # Only differences count, and a huge part that all outputs have in common would swallow the margin of 1.
        origin = real(0) if kind == LOGISTIC else scores[i, q]
        for k in range(q):
            s[k] = scores[i, k] - origin
            net[k] = real(0)
        r = 0
        for entry in range(listed.start[i], listed.start[i + 1]):
            s[head + r] = s[listed.label[entry]]
            s[listed.label[entry]] = minus_infinity
            r += listed.grade[entry] > 0
        s[head + r] = scores[i, q] - origin
        net[head : head + r + 1] = real(0)
        if with_curvature:
            h[: head + r + 1] = real(0)
        for run in range(run_start[i], run_start[i + 1]):
            higher = head + slots[run, HIGHER]
            first = np.uint64(0)
            count = np.uint64(head)
            if slots[run, FIRST] <= r:  # the lower slots are relevant labels, or the threshold
                first = np.uint64(head + slots[run, FIRST])
                count = np.uint64(slots[run, END] - slots[run, FIRST])
            cost = real(run_cost[run])
            if kind == SQUARED_HINGE:
                losses, duals, products = _squared_hinge_run(s[higher], cost, s, net, first, count)
            elif kind == HINGE:
                losses, duals, products = _hinge_run(s[higher], cost, steepness, s, net, first, count)
            else:
                losses, duals, products = _logistic_run(s[higher], cost, s, net, first, count)
            net[higher] += cost * duals
            if with_curvature:
                h[higher] += _run_curvature(kind, s[higher], cost, steepness, s, h, first, count)
            loss_total += run_cost[run] * losses
            dual_total += run_cost[run] * duals
            product_total += run_cost[run] * products
        _write_row(listed, i, r, net, scores)
        if with_curvature:
            _write_row(listed, i, r, h, curvature)
    return loss_total, dual_total, product_total
