"""A grid of problems over shapes, scales, losses and values of lam, on which the choice of a solver is judged."""

from functools import cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.kernel_approximation import Nystroem
from sklearn.preprocessing import StandardScaler

from prompt_opt import Problem
from prompt_opt.common.types import Matrix
from prompt_opt.datasets import load_dataset
from support.generated import measurements, tagged_texts


def _public(name: str, rows: int) -> tuple[Matrix, Matrix]:
    """Up to this many rows of a public set. Dense features are standardised."""
    data = load_dataset(name)
    chosen = np.random.default_rng(0).permutation(len(data.Y))[:rows]
    if sparse.issparse(data.X):
        return data.X[chosen], data.Y[chosen]
    return StandardScaler().fit_transform(data.X[chosen]), data.Y[chosen]


def _under_kernel(name: str, rows: int) -> tuple[Matrix, Matrix]:
    X, Y = _public(name, rows)
    return Nystroem(n_components=500, random_state=0).fit_transform(X), Y


SHAPES = {
    "small": partial(measurements, 150, 20, 5),
    "wide": partial(measurements, 200, 800, 8),
    "tall": partial(measurements, 15_000, 20, 6),
    "dense, 60 labels": partial(measurements, 1500, 60, 60),
    "emotions": partial(_public, "emotions", 593),
    "scene": partial(_public, "scene", 1200),
    "yeast": partial(_public, "yeast", 1200),
    "kebi-vowel": partial(_public, "kebi-vowel", 528),
    "yeast under a kernel": partial(_under_kernel, "yeast", 800),
    "enron": partial(_public, "enron", 700),
    "slashdot": partial(_public, "slashdot", 1900),
    "texts": partial(tagged_texts, 4000, 6000, 20),
    "few texts, 300 labels": partial(tagged_texts, 400, 4000, 300),
    "few words, 100 labels": partial(tagged_texts, 3000, 500, 100),
}
SCALES = ("as given", "times 10", "uneven")
LOSSES = ("hinge", "squared_hinge", "logistic")
LAMS = (0.01, 1.0, 100.0)


@cache
def _data(shape: str) -> tuple[Matrix, Matrix]:
    return SHAPES[shape]()


class Case(NamedTuple):
    """One problem under the penalty l2. An "uneven" scale multiplies the columns by 0.1 to 100."""

    shape: str
    scale: str
    loss: str
    lam: float

    def problem(self) -> Problem:
        """A new one each time, so that no solver inherits another's decomposition."""
        X, Y = _data(self.shape)
        if self.scale == "times 10":
            X = 10 * X
        elif self.scale == "uneven":
            X = X @ sparse.diags(np.logspace(-1, 2, X.shape[1]))
        return Problem.from_data(X, Y, self.lam, loss=self.loss)


def halves() -> dict[str, list[Case]]:
    """The grid, dealt at random into the half on which the rules were made, and the half that was kept aside."""
    cases = [Case(*each) for each in product(SHAPES, SCALES, LOSSES, LAMS)]
    is_seen = np.random.default_rng(0).permutation(len(cases)) % 2 == 0
    return {
        "development": [case for case, seen in zip(cases, is_seen, strict=True) if seen],
        "kept aside": [case for case, seen in zip(cases, is_seen, strict=True) if not seen],
    }
