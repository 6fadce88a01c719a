"""Ensembles of classifier chains (Read, Pfahringer, Holmes and Frank, 2011)."""

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator

from lift import LinearSVM
from prompt_opt.baselines.base import Baseline
from prompt_opt.common.binary import binary_scores, fit_binary
from prompt_opt.common.checks import check_count
from prompt_opt.common.estimator import draw_seeds
from prompt_opt.common.matrices import is_sparse
from prompt_opt.common.processes import map_labels
from prompt_opt.common.types import Matrix, Seed


def _with_label(X: Matrix, label: np.ndarray) -> Matrix:
    """X with one more column, of 0 and 1. Unlike `side_by_side`, it builds no sparse matrix for that column."""
    if not is_sparse(X):
        return np.column_stack([X, label])
    ends = X.indptr[1:][label]
    parts = np.insert(X.data, ends, 1), np.insert(X.indices, ends, X.shape[1]), X.indptr + np.r_[0, label.cumsum()]
    return sparse.csr_matrix(parts, (X.shape[0], X.shape[1] + 1))


def _fit_chain(
    estimator: BaseEstimator, X: Matrix, relevant: np.ndarray, bootstrap: bool, seed: int
) -> tuple[np.ndarray, list]:
    rng = np.random.default_rng(seed)
    n, q = relevant.shape
    order = rng.permutation(q)
    # Each drawn row is kept once: a copy in a held-out fold would spoil a learner's calibration.
    rows = np.unique(rng.integers(n, size=n)) if bootstrap else np.arange(n)
    seen = X[rows]
    links = []
    for label in relevant[rows].T[order]:
        links.append(fit_binary(estimator, seen, label, seed))
        seen = _with_label(seen, label)
    return order, links


class EnsembleOfChains(Baseline):
    """Chains in random label orders, each link seeing X and the labels before it.

    A label's score is the mean of σ(link's score) over chains, minus ½. With `bootstrap`, each chain
    trains on the distinct rows of a bootstrap sample. The default `estimator` is a calibrated linear SVM;
    `BinaryLIFT()` gives LIFTed ECC.

    Parameters
    ----------
    estimator : binary classifier, optional
    n_chains : int
    bootstrap : bool
    n_jobs : int, optional
        Learners fitted at once. It never changes the result.
    random_state : int, optional
        Seeds all that is random.

    Attributes
    ----------
    chains_ : list
        Each chain's order of labels, and its links.

    Examples
    --------
    >>> from prompt_opt.datasets import load_ranked_digits
    >>> data = load_ranked_digits(60)
    >>> EnsembleOfChains(n_chains=2).fit(data.X, data.Y).decision_function(data.X).shape
    (60, 10)
    """

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        n_chains: int = 100,
        *,
        bootstrap: bool = True,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.n_chains = n_chains
        self.bootstrap = bootstrap
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _fit(self, X: Matrix, relevant: np.ndarray, grades: np.ndarray) -> None:
        learner = LinearSVM() if self.estimator is None else self.estimator
        seeds = draw_seeds(self.random_state, check_count("n_chains", self.n_chains))
        tasks = [(learner, X, relevant, self.bootstrap, seed) for seed in seeds]
        self.chains_ = map_labels(_fit_chain, tasks, self.n_jobs, "ECC")

    def _scores(self, X: Matrix) -> np.ndarray:
        total = np.zeros((X.shape[0], len(self.classes_)))
        for order, links in self.chains_:
            seen = X
            for label, link in zip(order, links, strict=True):
                scores = binary_scores(link, seen)
                total[:, label] += expit(scores)
                seen = _with_label(seen, scores > 0)
        return total / len(self.chains_) - 0.5
