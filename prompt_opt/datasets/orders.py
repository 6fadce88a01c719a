"""Model-labelled orders, for data that has only relevant and irrelevant labels."""

import numpy as np
from scipy.stats import rankdata
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.utils import check_array

from prompt_opt.common.estimator import draw_seeds
from prompt_opt.common.matrices import compact, is_sparse
from prompt_opt.common.types import MatrixLike, Seed
from prompt_opt.common.workers import blas_threads
from prompt_opt.targets import Grades, GradesLike, as_relevance


def simulate_order(X: MatrixLike, Y: GradesLike, random_state: Seed = 0) -> np.ndarray:
    """Grade each row's r relevant labels from 1 to r by the mean score of three learners fitted on all rows.

    They are nearest neighbours, a forest with large leaves and a small neural network: none is a method
    under comparison, and none can memorise a row. The relevant set never changes.

    Parameters
    ----------
    X, Y
        Features, and labels of which none is unknown.
    random_state : int

    Returns
    -------
    ndarray of shape (n, q)
        Model-labelled grades.

    Examples
    --------
    >>> from prompt_opt.datasets import load_ranked_digits
    >>> data = load_ranked_digits(60)
    >>> bool(((simulate_order(data.X, data.Y > 0) > 0) == (data.Y > 0)).all())
    True
    """
    relevant, (seed,) = as_relevance(Grades.of(Y, X=X)), draw_seeds(random_state, 1)
    X = compact(check_array(X, accept_sparse="csr", dtype=np.float64))
    if relevant.sum(axis=1).max() < 2:
        return 1.0 * relevant
    X, n = normalize(X) if is_sparse(X) else StandardScaler().fit_transform(X), len(relevant)
    network = MLPRegressor(hidden_layer_sizes=64, alpha=0.1, batch_size=min(64, n), random_state=seed)
    forest = ExtraTreesRegressor(30, min_samples_leaf=10, max_features="sqrt", random_state=seed)
    with blas_threads(1):
        for _ in range(10):
            network.partial_fit(X, 1.0 * relevant)
        learners = [network, forest.fit(X, 1.0 * relevant), KNeighborsRegressor(min(15, n)).fit(X, 1.0 * relevant)]
        scores = sum(learner.predict(X) for learner in learners)
    ranks = rankdata(np.where(relevant, scores, -np.inf), axis=1, method="ordinal")
    return np.where(relevant, ranks - (~relevant).sum(axis=1, keepdims=True), 0).astype(np.float64)
