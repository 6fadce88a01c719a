"""Multipliers that are a function of the margins, and so need not be stored.

A smooth loss implies the scaled dual f = α/(lam·C) = −ℓ′(z). A loss with a kink implies minus the slope of its
Moreau envelope, which rounds the kink off over `width`. For the hinge that is clip(½ + (1 − z)/width, 0, 1). Any
such f is feasible for the dual.
"""

from functools import partial
from typing import NamedTuple, cast

import numpy as np

from prompt_opt.common.matrices import padded
from prompt_opt.objective.grade_pairs import GradedPairs
from prompt_opt.objective.graded_sums import HINGE, LOGISTIC, SQUARED_HINGE, graded_sums
from prompt_opt.objective.loss import Loss, in_blocks
from prompt_opt.objective.losses import Hinge, Logistic, SquaredHinge
from prompt_opt.objective.pairs import Pairs

LARGEST_SCORE = 80  # whose exponential, and its inverse, fit in single precision
_PAIRS_AT_ONCE = 500_000
_KINDS: dict[type, int] = {Hinge: HINGE, SquaredHinge: SQUARED_HINGE, Logistic: LOGISTIC}


class Totals(NamedTuple):
    """Sums over pairs, each weighted by C."""

    loss: float  # ℓ(z)
    dual: float  # −ℓ*(−scale·f)
    mismatch: float  # ℓ(z) + ℓ*(−f) + f·z: the part of the duality gap that rounding off the kink causes


def implied_dual(loss: Loss, margins: np.ndarray, width: float) -> np.ndarray:
    if loss.smooth:
        return -loss.derivative(margins)
    free = margins - width * (np.mean(loss.fill_range) if np.isfinite(loss.fill_range).all() else 0)
    return ((loss.prox(free, np.full(len(free), width)) - free) / width).clip(*loss.fill_range)


def _compiled_totals(
    loss: Loss, pairs: GradedPairs, outputs: np.ndarray, width: float, scale: float, curvature: np.ndarray | None
) -> Totals:
    """For a built-in loss. Under the logistic loss the totals are only rough."""
    kind = _KINDS[type(loss)]
    if pairs.offset is not None:
        outputs[:, :-1] += pairs.offset
    if kind == LOGISTIC:
        outputs -= outputs[:, -1:].copy()
        np.exp(outputs, out=outputs)
    constants = np.array([1 / width, 0 if kind == LOGISTIC else np.finfo(outputs.dtype).min / 4], outputs.dtype)
    scratch = np.zeros((3, 2 * padded(pairs.n_outputs, 16 if pairs.n_outputs <= 16 else 32)), outputs.dtype)
    runs = (pairs.run_start, pairs.slots, pairs.run_cost)
    wanted = np.empty((0, 0), outputs.dtype) if curvature is None else curvature
    value, duals, products = graded_sums(kind, pairs.listed, *runs, constants, scratch, outputs, wanted)
    # The dual has the further term −αᵀb, where b is the higher label's offset less the lower one's.
    shift = 0.0 if pairs.offset is None else scale * float(np.einsum("ik,ik->", outputs[:, :-1], pairs.offset))
    if kind == SQUARED_HINGE:  # ℓ = f²/4, and −ℓ*(−f) = f − f²/4
        return Totals(value, scale * duals - scale**2 * value - shift, 0.0)
    return Totals(value, scale * duals - shift, value - products if kind == HINGE else 0.0)


def _has_compiled_totals(loss: Loss, pairs: Pairs, outputs: np.ndarray, exact: bool) -> bool:
    if not isinstance(pairs, GradedPairs) or type(loss) not in _KINDS:
        return False
    if type(loss) is not Logistic:
        return True
    return not exact and np.ptp(outputs) + (0 if pairs.offset is None else np.abs(pairs.offset).max()) < LARGEST_SCORE


def to_output_duals(
    loss: Loss, pairs: Pairs, outputs: np.ndarray, width: float, scale: float, exact: bool, curvature: np.ndarray | None
) -> Totals:
    """Overwrite the outputs with their implied duals at lam 1, and any `curvature` with their second derivatives.

    `scale` multiplies the duals in `Totals.dual`. Unless `exact`, that means nothing, and `loss` may be too low.
    """
    if outputs.shape != pairs.shape or (curvature is not None and curvature.shape != pairs.shape):
        raise ValueError(f"The outputs must have shape {pairs.shape}, got {outputs.shape}.")
    if _has_compiled_totals(loss, pairs, outputs, exact):
        return _compiled_totals(loss, cast(GradedPairs, pairs), outputs, width, scale, curvature)
    value = dual = mismatch = 0.0
    size = max(1, _PAIRS_AT_ONCE // max(pairs.most_in_an_instance, pairs.n_outputs))
    for first in range(0, len(outputs), size):
        span = slice(first, min(first + size, len(outputs)))
        some = pairs.part(span)
        margins = some.margins(outputs[span])
        scaled_dual = in_blocks(partial(implied_dual, loss, width=width), margins)
        outputs[span] = some.output_duals(scaled_dual)
        value += some.cost_sum(in_blocks(loss.value, margins))
        if exact:
            dual += loss.shifted_dual_total(some, scaled_dual, scale)
        if not loss.smooth:
            mismatch += some.cost_sum(loss.value(margins) + loss.conjugate(-scaled_dual) + scaled_dual * margins)
        if curvature is not None and loss.smooth:
            curvature[span] = some.output_duals(in_blocks(loss.curvature, margins), lower_sign=1)
        elif curvature is not None:
            curvature[span] = np.abs(outputs[span]) / 2
    return Totals(value, dual, mismatch)
