"""Model-labelled orders, for data that has only relevant and irrelevant labels."""

import numpy as np
from scipy import sparse
from scipy.stats import rankdata
from sklearn.utils import check_array, check_random_state

from prompt_opt.common.matrices import compact, dense, is_sparse
from prompt_opt.common.types import ArrayLike, Matrix, MatrixLike, Seed
from prompt_opt.targets import Grades, GradesLike, as_relevance

CUTTINGS = 300
ROWS_IN_A_CELL = 15


def _as_levels(X: Matrix, training: Matrix) -> Matrix:
    """Each value as a whole number of hundredths of its column's range among the training rows."""

    def hundredths(values: np.ndarray, ranges: np.ndarray) -> np.ndarray:
        return np.round(100 * values / np.where(ranges > 0, ranges, np.inf))

    if is_sparse(training):
        cells = sparse.coo_matrix(compact(X))
        largest = np.ravel(dense(abs(training).max(axis=0)))
        return sparse.csr_matrix((hundredths(cells.data, largest[cells.col]), (cells.row, cells.col)), X.shape)
    return hundredths(dense(X) - training.min(axis=0), np.ptp(training, axis=0))


def simulate_order(
    X: MatrixLike, Y: GradesLike, random_state: Seed = 0, *, train: ArrayLike | None = None
) -> np.ndarray:
    """Grade each row's r relevant labels from 1 to r by how typical the row is of each label.

    Each of many random hyperplanes cuts the rows in two, and a few together cut them into cells. A label's score is
    its count in the row's cell, less the row itself, summed over many such cuttings, over the root of its
    count in all training rows. That is no method under
    comparison. All sums are of whole numbers, so every machine gives the same orders. The relevant set never
    changes.

    Parameters
    ----------
    X, Y
        Features, and labels of which none is unknown.
    random_state : int
    train : array-like of int, optional
        The training rows of a split. Only their labels are counted, so they get `simulate_order` of themselves alone,
        and the other rows are graded from them. Without it every row's grades depend on every row's labels, so do
        not split the result.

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
    X = check_array(X, accept_sparse="csr", dtype=np.float64)
    train = np.arange(len(relevant))[slice(None) if train is None else np.asarray(train)]
    levels = _as_levels(X, compact(X[train]))
    generator = check_random_state(random_state)  # numpy keeps this generator's stream the same for ever
    planes = max(1, (len(train) // ROWS_IN_A_CELL).bit_length() - 1)
    counts = np.zeros(relevant.shape, np.int64)
    counts[train] -= CUTTINGS * relevant[train]  # a training row is in its own cell, and does not count there
    for _ in range(CUTTINGS):
        # Sums of small whole numbers are exact in floating point, whatever their order.
        heights = levels @ (2.0 * generator.randint(2, size=(X.shape[1], planes)) - 1)
        cell = (heights > np.median(heights[train], axis=0)) @ (1 << np.arange(planes))
        in_cell = np.zeros((1 << planes, relevant.shape[1]), np.int64)
        np.add.at(in_cell, cell[train], relevant[train])
        counts += in_cell[cell]
    # Dividing by the label's own frequency keeps the commonest label from always coming first.
    typicality = counts / np.sqrt(np.maximum(relevant[train].sum(axis=0), 1))
    ranks = rankdata(np.where(relevant, typicality, -1), axis=1, method="ordinal")
    return np.where(relevant, ranks - (~relevant).sum(axis=1, keepdims=True), 0).astype(np.float64)
