"""Numerical tests of a user's loss or penalty, since a wrong conjugate would give a false certificate.

All rest on one fact: f(x) + f*(u) ≥ u·x for any x and u, with equality exactly where u is a slope of f at x.
"""

import numpy as np

from prompt_opt.common.types import ArrayLike
from prompt_opt.objective.loss import Loss
from prompt_opt.objective.penalties import Penalty

_TOLERANCE = 1e-6


def _require(holds: ArrayLike, subject: object, claim: str, at: np.ndarray | None = None) -> None:
    if not np.all(holds):
        where = "" if at is None else f", as at z = {at[np.unravel_index(np.argmin(holds), np.shape(holds))[0]]:.4g}"
        raise ValueError(f"{subject!r} fails its check: {claim}{where}.")


def _close(a: ArrayLike | None, b: ArrayLike) -> np.ndarray:
    a = np.asarray(a, dtype=float)
    return np.isclose(a, b, rtol=_TOLERANCE, atol=_TOLERANCE) & np.isfinite(a)


def _has_own(instance: object, base: type, method: str) -> bool:
    return getattr(type(instance), method) is not getattr(base, method)


def check_loss(loss: Loss, random_state: int = 0) -> None:
    """Test that a loss's methods agree with each other, and raise ValueError at the first that does not.

    Parameters
    ----------
    loss : Loss
    random_state : int
        Seeds the margins that are tried.

    Examples
    --------
    >>> from prompt_opt.objective import Logistic
    >>> check_loss(Logistic())
    """
    rng = np.random.default_rng(random_state)
    z = np.sort(np.r_[rng.uniform(-3, 3, 600), rng.normal(0, 10, 100)])
    value = loss.value(z)
    slope = loss.derivative(z)
    low, high = loss.fill_range
    _require(np.shape(value) == np.shape(slope) == z.shape, loss, "value and derivative must keep their input's shape")
    _require((value >= 0) & np.isfinite(value), loss, "value must be finite and not negative", z)
    tangents = value + slope * (z[:, None] - z)
    _require(
        tangents <= value[:, None] + _TOLERANCE * (1 + np.abs(tangents)),
        loss,
        "value is not convex, or derivative is not its slope",
        z,
    )
    _require(low <= 0 <= high, loss, "fill_range must include 0")
    _require((low - _TOLERANCE <= -slope) & (-slope <= high + _TOLERANCE), loss, "−derivative leaves fill_range", z)
    _require(_close(loss.conjugate(slope), slope * z - value), loss, "conjugate(ℓ′(z)) is not z·ℓ′(z) − ℓ(z)", z)
    u = -np.linspace(max(low, -50), min(high, 50), 201)
    least = (u[:, None] * z - value).max(axis=1)
    _require(
        loss.conjugate(u) >= least - _TOLERANCE * (1 + np.abs(least)),
        loss,
        "conjugate is too low within fill_range, which may be too wide",
    )
    step = 10 ** rng.uniform(-2, 1.5, len(z))
    x = loss.prox(z, step)
    u = np.clip((z - x) / step, -high, -low)
    _require(
        _close(u, (z - x) / step) & _close(loss.value(x) + loss.conjugate(u), u * x),
        loss,
        "prox does not agree with conjugate",
        z,
    )
    if loss.smooth:
        edges = np.linspace(-30, 30, 600_001)
        slopes = loss.derivative(edges)
        _require(
            np.diff(slopes) < 0.02 * np.maximum(1, np.abs(slopes[1:])),
            loss,
            "it is declared smooth, but derivative jumps",
            edges,
        )
    if _has_own(loss, Loss, "curvature"):
        _require(
            np.isclose(loss.curvature(z), Loss.curvature(loss, z), atol=1e-4).mean() > 0.98,
            loss,
            "curvature is not the slope of derivative",
        )
    if _has_own(loss, Loss, "expression"):
        import cvxpy as cp

        _require(_close(loss.expression(cp.Constant(z)).value, value), loss, "expression differs from value", z)


def _check_declarations(penalty: Penalty, W: np.ndarray, rng: np.random.Generator) -> None:
    value = penalty.value(W)
    if penalty.entrywise:
        _require(_close(penalty.value(rng.permutation(W.ravel())[None]), value), penalty, "it is not entrywise")
    if penalty.rotation_invariant:
        rotation = np.linalg.qr(rng.normal(size=(W.shape[1],) * 2))[0]
        _require(_close(penalty.value(W @ rotation), value), penalty, "it is not rotation_invariant")
    if _has_own(penalty, Penalty, "expression"):
        import cvxpy as cp

        _require(_close(penalty.expression(cp.Constant(W)).value, value), penalty, "expression differs from value")


def check_penalty(penalty: Penalty, shape: tuple[int, int] = (4, 6), random_state: int = 0) -> None:
    """Test that a penalty's methods agree with each other, and raise ValueError at the first that does not.

    Parameters
    ----------
    penalty : Penalty
    shape : (int, int)
        Of W: the labels and the threshold, by the features.
    random_state : int
        Seeds the weights that are tried.

    Examples
    --------
    >>> from prompt_opt.objective import Nuclear
    >>> check_penalty(Nuclear())
    """
    rng = np.random.default_rng(random_state)
    points = []
    slopes = []
    tangents = []
    for size, step in 10 ** rng.uniform(-1.5, 1.5, (60, 2)):
        start = size * rng.normal(size=shape)
        W = penalty.prox(given := start.copy(), step)
        _require(np.shape(W) == shape and (given == start).all(), penalty, "prox must keep W's shape, and not change W")
        _require(0 <= penalty.value(W) < np.inf, penalty, "value must be finite and not negative at a result of prox")
        slope = (start - W) / step
        tangents.append((W, slope))
        points += [(W, penalty.value(W)), (start, penalty.value(start))]
        if not _has_own(penalty, Penalty, "conjugate"):
            continue
        for V in (slope, start):
            _require(0 <= (scale := penalty.dual_scale(V)) <= 1, penalty, "dual_scale must be from 0 to 1")
            slopes.append((scale * V, penalty.conjugate(scale * V)))
            _require(np.isfinite(slopes[-1][1]), penalty, "conjugate is infinite at dual_scale(V)·V; write dual_scale")
        V, conjugate = slopes[-2]
        holds = _close(penalty.value(W) + conjugate, np.vdot(V, W)) and _close(V, slope).all()
        _require(holds, penalty, "value, conjugate and prox do not agree")
    for W, slope in tangents:
        # What the prox took off must be a slope of the penalty there, so its tangent lies below the penalty.
        nearby = [(U, penalty.value(U)) for U in (0.99 * W, 1.01 * W, W + 0.01 * slope)]
        excess = max(penalty.value(W) + np.vdot(slope, U - W) - value for U, value in points + nearby)
        _require(excess <= _TOLERANCE * (1 + penalty.value(W)), penalty, "value and prox do not agree")
    for V, conjugate in slopes:
        least = max(np.vdot(V, W) - value for W, value in points)
        _require(conjugate >= least - _TOLERANCE * (1 + abs(least)), penalty, "conjugate is too low")
    _check_declarations(penalty, max(points[::2], key=lambda point: point[1])[0], rng)
