"""Large problems with a planted signal and long-tailed labels."""

import numpy as np
from scipy import sparse
from scipy.stats import norm
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches


def _zipf(count: int, shift: float) -> np.ndarray:
    shares = 1 / (np.arange(count) + shift)
    return shares / shares.sum()


def tagged_texts(n: int, d: int, q: int, seed: int = 0) -> tuple[sparse.csr_matrix, sparse.csr_matrix]:
    """Rows of unit length with about 30 words, and 5 ordered labels each, drawn by Zipf's law.

    Each label has 8 words of its own. A row takes 6 words from its best label down to 2 from its last, and 12
    more by Zipf's law.
    """
    rng = np.random.default_rng(seed)
    own_words = rng.integers(d, size=(q, 8))
    labels = np.zeros((n, 5), int)
    while len(rows := np.flatnonzero((np.diff(np.sort(labels), axis=1) == 0).any(axis=1))):
        labels[rows] = rng.choice(q, (len(rows), 5), p=_zipf(q, 5))
    sources = np.repeat(labels, [6, 5, 4, 3, 2], axis=1)
    words = np.hstack([own_words[sources, rng.integers(8, size=(n, 20))], rng.choice(d, (n, 12), p=_zipf(d, 5))])
    X = sparse.csr_matrix((np.ones(words.size), (np.repeat(np.arange(n), 32), words.ravel())), (n, d))
    Y = sparse.csr_matrix((np.tile([5.0, 4, 3, 2, 1], n), (np.repeat(np.arange(n), 5), labels.ravel())), (n, q))
    return normalize(X), Y


def measurements(n: int, d: int, q: int, part: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Correlated normal features. A label's grade is its noisy linear score above a cut that Zipf's law sets.

    About three labels a row are relevant. Every `part` has the same signal and other rows.
    """
    planted = np.random.default_rng(0)
    rng = np.random.default_rng([1, part])
    mixing = normalize(np.eye(d) + planted.normal(size=(d, d)) / np.sqrt(d), axis=0)
    weights = normalize(planted.normal(size=(d, q)), axis=0)
    cuts = norm.isf(np.minimum(3 * _zipf(q, 2), 0.5))
    X = np.empty((n, d))
    Y = np.empty((n, q), np.float32)
    for span in gen_batches(n, 20_000):
        hidden = rng.normal(size=(span.stop - span.start, d))
        X[span] = hidden @ mixing
        Y[span] = np.maximum(0.8 * hidden @ weights + 0.6 * rng.normal(size=Y[span].shape) - cuts, 0)
    return X, Y
