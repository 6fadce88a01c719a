"""Names for the kinds of value that the public functions take."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.model_selection import BaseCrossValidator

Matrix: TypeAlias = np.ndarray | sparse.csr_matrix  # after validation
MatrixLike: TypeAlias = ArrayLike | sparse.spmatrix | sparse.sparray  # before it; a DataFrame is one
Seed: TypeAlias = int | np.random.RandomState | None
Fold: TypeAlias = tuple[np.ndarray, np.ndarray]  # the training rows and the test rows
Folds: TypeAlias = int | BaseCrossValidator | Iterable[Fold]
