"""Rows of features, with all that goes with them."""

from typing import NamedTuple

import numpy as np

from prompt_opt.common.types import Matrix
from prompt_opt.targets.grades import Grades


class Instances(NamedTuple):
    """Some rows: all the training data, a fold of it, or one partition."""

    X: Matrix
    grades: Grades
    weights: np.ndarray
    groups: np.ndarray | None = None

    def reweighted(self, factors: np.ndarray) -> "Instances":
        return self._replace(weights=self.weights * factors)
