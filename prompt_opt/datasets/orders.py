"""Model-labelled orders, for data that has only relevant and irrelevant labels."""

import numpy as np
from scipy import sparse
from scipy.stats import rankdata
from sklearn.utils import check_array, check_random_state

from prompt_opt.common.matrices import compact, dense, is_sparse
from prompt_opt.common.types import Matrix, MatrixLike, Seed
from prompt_opt.targets import Grades, GradesLike, as_relevance

CUTTINGS = 300
ROWS_IN_A_CELL = 15


def _as_levels(X: Matrix) -> Matrix:
    """Each value as a whole number of up to 100 steps of its column's range."""
    if is_sparse(X):
        largest = np.ravel(dense(abs(X).max(axis=0)))
        steps = np.round(100 * X.data / np.where(largest > 0, largest, 1)[X.indices])
        return sparse.csr_matrix((steps, X.indices, X.indptr), X.shape)
    spread = np.ptp(X, axis=0)
    return np.round(100 * (X - X.min(axis=0)) / np.where(spread > 0, spread, 1))


def simulate_order(X: MatrixLike, Y: GradesLike, random_state: Seed = 0) -> np.ndarray:
    """Grade each row's r relevant labels from 1 to r by how typical the row is of each label.

    Each of many random hyperplanes cuts the rows in two, and a few together cut them into cells. A label's score is
    its count in the row's cell, less the row itself, summed over many such cuttings, over the root of its
    count in all rows. That is no method under
    comparison. All sums are of whole numbers, so every machine gives the same orders. The relevant set never
    changes.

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
    relevant = as_relevance(Grades.of(Y, X=X))
    X = compact(check_array(X, accept_sparse="csr", dtype=np.float64))
    n, d = X.shape
    generator = check_random_state(random_state)  # numpy keeps this generator's stream the same for ever
    levels = _as_levels(X)
    planes = max(1, (n // ROWS_IN_A_CELL).bit_length() - 1)
    counts = np.zeros(relevant.shape, np.int64)
    for _ in range(CUTTINGS):
        # Sums of small whole numbers are exact in floating point, whatever their order.
        heights = levels @ (2.0 * generator.randint(2, size=(d, planes)) - 1)
        cell = (heights > np.median(heights, axis=0)) @ (1 << np.arange(planes))
        in_cell = np.zeros((1 << planes, relevant.shape[1]), np.int64)
        np.add.at(in_cell, cell, relevant)
        counts += in_cell[cell] - relevant
    # Dividing by the label's own frequency keeps the commonest label from always coming first.
    typicality = counts / np.sqrt(np.maximum(relevant.sum(axis=0), 1))
    ranks = rankdata(np.where(relevant, typicality, -1), axis=1, method="ordinal")
    return np.where(relevant, ranks - (~relevant).sum(axis=1, keepdims=True), 0).astype(np.float64)
