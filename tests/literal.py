"""Slow, literal statements of the papers' formulas, and small inputs to try them on."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import entr


def toy(n=60, d=5, q=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, np.maximum(np.round(X @ rng.normal(size=(d, q)) + 0.5 * rng.normal(size=(n, q))), 0)


@st.composite
def cases(draw, most_labels=5):
    """X, grades, mask and scores from so few values that ties, zero rows and duplicate rows are common."""
    n, d, q = draw(st.integers(1, 6)), draw(st.integers(1, 3)), draw(st.integers(1, most_labels))

    def matrix(width, values, dtype=float):
        return draw(arrays(dtype, (n, width), elements=st.sampled_from(values), fill=st.nothing()))

    mask = matrix(q, [False, False, True], bool) & draw(st.booleans())
    return matrix(d, [0, 1, -2]), matrix(q, [0, 0, 1, 2, 2.5]), mask, matrix(q, [-1, 0, 0.5, 2])


term_weights = st.tuples(*[st.sampled_from([1, 0, 2.5])] * 4).filter(any)


def pairs(grades, unknown):
    """(term, higher, lower, coefficient) of Eq. 1 for one instance. The threshold is label q."""
    q = len(grades)
    R = [k for k in range(q) if grades[k] > 0 and not unknown[k]]
    others = [k for k in range(q) if grades[k] == 0 and not unknown[k]]
    return (
        [(0, a, b, 1 / (len(R) * len(others))) for a in R for b in others]
        + [(1, a, q, 1 / len(R)) for a in R]
        + [(2, q, b, 1 / len(others)) for b in others]
        + [(3, a, b, 2 / (len(R) * (len(R) - 1))) for a in R for b in R if grades[a] > grades[b]]
    )


def loss_terms(Y, scores, mask, tie=0.5):
    terms = np.zeros((len(Y), 4))
    for i in range(len(Y)):
        f = [*scores[i], 0]
        for term, a, b, cost in pairs(Y[i], mask[i]):
            terms[i, term] += cost * ((f[a] < f[b]) + tie * (f[a] == f[b]))
    return terms


def matrix_and_costs(blocks, Y, mask=None, weights=(1, 1, 1, 1), sample_weight=None):
    """A and C of Eq. 3, where output k has the features blocks[k]."""
    starts, rows, costs = np.cumsum([0] + [block.shape[1] for block in blocks]), [], []
    for i in range(len(Y)):
        for term, a, b, cost in pairs(Y[i], np.zeros(Y.shape[1]) if mask is None else mask[i]):
            if cost := cost * weights[term] * (1 if sample_weight is None else sample_weight[i]):
                row = np.zeros(starts[-1])
                row[starts[a] : starts[a + 1]], row[starts[b] : starts[b + 1]] = blocks[a][i], -blocks[b][i]
                rows.append(row)
                costs.append(cost)
    return np.reshape(rows, (len(rows), starts[-1])), np.array(costs)


def with_ones(X):
    return np.column_stack([X, np.ones(len(X))])


def primal(A, C, lam, w):
    return w @ w / 2 + lam * C @ np.maximum(0, 1 - A @ w)


def same_rows(A, C, B, D):
    """Whether two systems hold the same rows, in any order."""
    first, second = (sorted(np.column_stack(pair).round(10).tolist()) for pair in ((A, C), (B, D)))
    return first == second


def optimum(X, Y, lam, mask=None):
    """Eq. 3's least value, from Clarabel on the literal matrix."""
    import cvxpy as cp

    A, C = matrix_and_costs([with_ones(X)] * (Y.shape[1] + 1), Y, mask)
    w = cp.Variable(A.shape[1])
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + lam * C @ cp.pos(1 - A @ w))).solve("CLARABEL")


LOSSES = ("hinge", "squared_hinge", "logistic")
NORMS = {
    "l2": lambda cp, W: cp.sum_squares(W) / 2,
    "l1": lambda cp, W: cp.sum(cp.abs(W)),
    "group": lambda cp, W: cp.sum(cp.norm(W, 2, axis=0)),
    "nuclear": lambda cp, W: cp.normNuc(W),
}


def family_objective(A, C, lam, w, n_outputs, loss, penalty, ratio):
    """The family's P(w) in cvxpy, for a variable or a constant w whose blocks each end in an intercept."""
    import cvxpy as cp

    blocks = cp.reshape(w, (n_outputs, A.shape[1] // n_outputs), order="C")
    W, b = blocks[:, :-1], blocks[:, -1]
    omega = cp.sum_squares(b) / 2 + (1 - ratio) / 2 * cp.sum_squares(W) + ratio * NORMS[penalty](cp, W)
    slack = cp.pos(1 - A @ w)
    return omega + lam * C @ {"hinge": slack, "squared_hinge": slack**2, "logistic": cp.logistic(-A @ w)}[loss]


def family_bound(A, C, lam, alpha, n_outputs, loss, penalty, ratio):
    """The family's D(α), which must be feasible as it stands."""
    f, pull = alpha / (lam * C), (A.T @ alpha).reshape(n_outputs, -1)
    assert f.min() >= 0
    assert loss == "squared_hinge" or f.max() <= 1 + 1e-12
    gains = {"hinge": f, "squared_hinge": f - f**2 / 4, "logistic": entr(f) + entr((1 - f).clip(0))}[loss]
    V, b = pull[:, :-1], pull[:, -1]
    if penalty == "l2":
        return lam * C @ gains - np.sum(pull**2) / 2
    sizes = {"l1": np.abs(V), "group": np.linalg.norm(V, axis=0), "nuclear": np.linalg.svd(V)[1]}[penalty]
    assert ratio < 1 or sizes.max() <= 1 + 1e-9
    return lam * C @ gains - b @ b / 2 - (np.sum((sizes - ratio).clip(0) ** 2) / (2 - 2 * ratio) if ratio < 1 else 0)


def featureless(Y):
    from prompt_opt.common.partitions import Partitions
    from prompt_opt.models.featureless import featureless_scores
    from prompt_opt.targets import Grades
    from prompt_opt.targets.instances import Instances

    return featureless_scores(Partitions([Instances(None, Grades.of(Y), np.ones(Y.shape[0]))]))
