"""LIFT's label-specific features, Eq. 1 to 3."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.metrics import pairwise_distances

from lift.blocks import BlockTransformer
from lift.kmeans import group_means, kmeans, squared_distances, squared_norms
from prompt_opt.common.checks import check_count, check_positive
from prompt_opt.common.estimator import readable_by, seeded
from prompt_opt.common.matrices import dense, is_sparse, large_offsets, near_origin, shifted
from prompt_opt.common.types import Matrix, Seed

ROWS_FOR_A_CENTRE = 50  # under `max_centres`, which so also bounds the rows that are clustered


def check_ratio(name: str, ratio: Any) -> None:
    """Raise unless 0 < ratio ≤ 1."""
    try:
        if check_positive(name, ratio) <= 1:
            return
    except ValueError:
        pass
    raise ValueError(f"{name} must be a number in (0, 1], got {ratio!r}.")


def cluster_count(ratio: float, n_positives: int, n_negatives: int) -> int:
    """Eq. 2: ⌈r · min(|P|, |N|)⌉, where 0.07 · 100 is 7 and not a hair more."""
    return math.ceil(float(str(ratio)) * min(n_positives, n_negatives) * (1 - 1e-12))


class LIFTFeatures(BlockTransformer):
    """φₖ(x): the distances from x to the cluster centres of label k's positives, then of its negatives.

    Parameters
    ----------
    ratio : float
        r of Eq. 2, in (0, 1]. A label with no positive or no negative gets an empty block.
    negative_ratio : float, optional
        r for the negatives, if it is to differ.
    metric : str or callable
        The distance, as `sklearn.metrics.pairwise_distances` takes it.
    clusterer : estimator, optional
        A scikit-learn clusterer with `n_clusters`, in place of k-means.
    random_state : int, optional
    append_original : bool
        Append X to each block.
    n_jobs : int, optional
        Labels learned at once. It never changes the result.
    max_centres : int, optional
        The most centres on each side of a label. Eq. 2's count grows with the rows, and the time with its square.

    Attributes
    ----------
    centres_ : list
        Each label's centres, positives first.

    Examples
    --------
    >>> features = LIFTFeatures().fit([[0, 1], [1, 1], [8, 0], [9, 0]], [[1], [1], [0], [0]])
    >>> features.transform_blocks([[1, 1]])[0].shape
    (1, 2)
    """

    def __init__(
        self,
        ratio: float = 0.1,
        random_state: Seed = None,
        *,
        negative_ratio: float | None = None,
        metric: str | Callable = "euclidean",
        clusterer: BaseEstimator | None = None,
        append_original: bool = False,
        n_jobs: int | None = None,
        max_centres: int | None = None,
    ) -> None:
        self.ratio = ratio
        self.random_state = random_state
        self.negative_ratio = negative_ratio
        self.max_centres = max_centres
        self.metric = metric
        self.clusterer = clusterer
        self.append_original = append_original
        self.n_jobs = n_jobs

    @property
    def centres_(self) -> list[Matrix]:
        """Each label's centres, positives first; CSR if the data is sparse."""
        return self.learned_

    def check_parameters(self) -> None:
        check_ratio("ratio", self.ratio)
        if self.negative_ratio is not None:
            check_ratio("negative_ratio", self.negative_ratio)
        if self.max_centres is not None:
            check_count("max_centres", self.max_centres)

    def _centres(self, X: Matrix, count: int, seed: int) -> np.ndarray:
        if self.max_centres is not None and count > self.max_centres:
            count = self.max_centres
            X = X[np.sort(np.random.default_rng(seed).permutation(X.shape[0])[: ROWS_FOR_A_CENTRE * count])]
        if self.clusterer is None or count == 1:
            offsets = large_offsets(X)
            return kmeans(shifted(X, offsets), count, seed) + offsets
        model = seeded(self.clusterer, seed).set_params(n_clusters=count).fit(readable_by(self.clusterer, X))
        if hasattr(model, "cluster_centers_"):
            return dense(model.cluster_centers_)
        return group_means(X, np.arange(X.shape[0]), np.unique(model.labels_, return_inverse=True)[1])

    def learn(self, X: Matrix, positives: np.ndarray, negatives: np.ndarray, seed: int) -> Matrix:
        if not (len(positives) and len(negatives)):
            return np.empty((0, X.shape[1]))
        sides = ((positives, self.ratio), (negatives, self.negative_ratio or self.ratio))
        centres = np.vstack(
            [self._centres(X[rows], cluster_count(r, len(positives), len(negatives)), seed) for rows, r in sides]
        )
        return sparse.csr_matrix(centres) if is_sparse(X) else centres

    def apply(self, X: Matrix, learned: Matrix, positives: np.ndarray | None = None) -> np.ndarray:
        if learned.shape[0] == 0:
            return np.empty((X.shape[0], 0))
        centres = dense(learned)
        if self.metric in ("euclidean", "l2"):
            X, centres = near_origin(X, centres)
            distances = squared_distances(X, squared_norms(X), centres)
            return np.sqrt(distances, out=distances)
        # Many metrics take dense rows only, so the rows are made dense a few at a time.
        step = max(1, 1_000_000 // X.shape[1])
        batches = (dense(X[start : start + step]) for start in range(0, X.shape[0], step))
        return np.vstack([pairwise_distances(batch, centres, metric=self.metric) for batch in batches])
