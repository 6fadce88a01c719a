"""Names for the kinds of value that the public functions take."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.model_selection import BaseCrossValidator


def short_name(name: str) -> type:
    """A stand-in that `help` prints as this name. NumPy's `ArrayLike` would expand to thousands of characters."""
    return type(name, (), {"__module__": "builtins"})


Matrix: TypeAlias = np.ndarray | sparse.csr_matrix  # after validation
Seed: TypeAlias = int | np.random.RandomState | None
Fold: TypeAlias = tuple[np.ndarray, np.ndarray]  # the training rows and the test rows
if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    MatrixLike: TypeAlias = ArrayLike | sparse.spmatrix | sparse.sparray  # before validation; a DataFrame is one
    Folds: TypeAlias = int | BaseCrossValidator | Iterable[Fold]
else:
    ArrayLike, MatrixLike, Folds = map(short_name, ("ArrayLike", "MatrixLike", "Folds"))
