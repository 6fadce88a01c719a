"""The linear SVM on CSR rows, by coordinate ascent on its dual (Hsieh et al., 2008).

The free intercept adds the constraint s = Σ αy = 0, which single steps cannot keep. It is met in the limit, by the
method of multipliers: within a pass the intercept is b + ρs, and after it b takes that value. A free intercept also
lets the rows be centred at no cost, which removes the direction that non-negative features share.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from prompt_opt.common.compiling import compiled, compiled_inline

WORK_IN_A_CALL = 100_000_000  # entries visited before Ctrl-C can be heard


class _Rows(NamedTuple):
    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    signs: np.ndarray


@compiled_inline
def _dot(X: _Rows, i: int, w: np.ndarray) -> float:
    total = 0.0
    for entry in range(np.uint64(X.starts[i]), np.uint64(X.starts[i + 1])):
        total += X.values[entry] * w[np.uint32(X.columns[entry])]
    return total


@compiled_inline
def _add(X: _Rows, i: int, factor: float, w: np.ndarray) -> None:
    for entry in range(np.uint64(X.starts[i]), np.uint64(X.starts[i + 1])):
        w[np.uint32(X.columns[entry])] += factor * X.values[entry]


@compiled_inline
def _inner(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for j in range(len(first)):
        total += first[j] * second[j]
    return total


@compiled
def _mean(X: _Rows, rows: np.ndarray, width: int) -> np.ndarray:
    mean = np.zeros(width)
    for i in rows:
        _add(X, i, 1 / len(rows), mean)
    return mean


@compiled
def _dual_value(X: _Rows, rows: np.ndarray, alpha: np.ndarray, width: int) -> float:
    """Σα − ½‖Σ αyx‖², after the heavier class's α is scaled down so that Σ αy = 0."""
    positive = negative = 1e-300
    for i in rows:
        positive += alpha[i] * (X.signs[i] > 0)
        negative += alpha[i] * (X.signs[i] < 0)
    level = min(positive, negative)
    w = np.zeros(width)
    for i in rows:
        if alpha[i] > 0:
            _add(X, i, alpha[i] * (level / positive if X.signs[i] > 0 else -level / negative), w)
    return 2 * level - _inner(w, w) / 2


@compiled
def _ascend(
    X: _Rows,
    rows: np.ndarray,
    mean: np.ndarray,
    alpha: np.ndarray,
    b: float,
    C: float,
    tol: float,
    work: int,
    seed: int,
) -> tuple[np.ndarray, float]:
    """Visit up to `work` entries, leaving out rows that are firmly at a bound. Return w, and b for centred rows."""
    along_mean = np.empty(len(alpha))
    curvature = np.empty(len(alpha))
    v = np.zeros(len(mean))
    mean_squared = _inner(mean, mean)
    s = 0.0
    spread = 0.0
    for i in rows:
        entries = X.values[X.starts[i] : X.starts[i + 1]]
        along_mean[i] = _dot(X, i, mean)
        curvature[i] = max(_inner(entries, entries) - 2 * along_mean[i] + mean_squared, 0)
        spread += float(curvature[i])
        if alpha[i] > 0:
            _add(X, i, alpha[i] * X.signs[i], v)
            s += alpha[i] * X.signs[i]
    rho = 0.05 * spread / len(rows) + 1e-12
    v_along_mean = _inner(v, mean)
    active = rows.copy()
    count = len(rows)
    slack = np.inf
    state = np.uint64(seed)
    while work > 0 and slack > tol / 10:
        kept = 0
        worst = 0.0
        for place in range(count - 1, 0, -1):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            other = (state >> np.uint64(32)) * np.uint64(place + 1) >> np.uint64(32)
            active[place], active[other] = active[other], active[place]
        for place in range(count):
            i = active[place]
            work -= X.starts[i + 1] - X.starts[i] + 8
            output = _dot(X, i, v) - v_along_mean + s * (mean_squared - along_mean[i] + rho) + b
            shortfall = 1 - X.signs[i] * output
            if (alpha[i] == 0 and shortfall < -slack) or (alpha[i] == C and shortfall > slack):
                continue
            active[kept] = i
            kept += 1
            new = min(max(alpha[i] + shortfall / (curvature[i] + rho), 0), C)
            if new != alpha[i]:
                step = (new - alpha[i]) * X.signs[i]
                alpha[i] = new
                worst = max(worst, abs(shortfall))
                _add(X, i, step, v)
                s = s + step
                v_along_mean = v_along_mean + step * along_mean[i]
        count = kept
        slack = worst
        b = b + rho * s
    return v - s * mean, b


def _best_intercept(outputs: np.ndarray, signs: np.ndarray) -> float:
    """The loss is piecewise linear in b. Its slope starts at −|P| and rises by one at each y − w·x."""
    positives = np.count_nonzero(signs > 0)
    kinks = np.partition(signs - outputs, positives)
    return (kinks[:positives].max() + kinks[positives]) / 2


def fit_rows(
    X: sparse.csr_matrix, y: np.ndarray, rows: np.ndarray, C: float, tol: float
) -> tuple[np.ndarray, float] | None:
    """w and b for these rows, with a relative duality gap within `tol`; None if that takes too long."""
    data = _Rows(X.indptr, X.indices, X.data, 2.0 * y - 1)
    mean = _mean(data, rows, X.shape[1])
    alpha = np.zeros(len(y))
    signs = data.signs[rows]
    a_pass = X.nnz + 8 * len(y)
    b = float(np.sign(signs.sum()))
    passes = 0
    while passes * a_pass < 1e6 + 4 * len(rows) ** 2:  # about what LIBSVM would cost
        more = max(1, min(8 + passes // 3, WORK_IN_A_CALL // a_pass))
        w, b = _ascend(data, rows, mean, alpha, b, C, tol, more * a_pass, passes)
        passes += more
        outputs = (X @ w)[rows]
        intercept = _best_intercept(outputs, signs)
        primal = w @ w / 2 + C * np.maximum(1 - signs * (outputs + intercept), 0).sum()
        if primal - _dual_value(data, rows, alpha, len(w)) <= tol * primal:
            return w, intercept
    return None
