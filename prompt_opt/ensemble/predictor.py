"""What a fitted blend needs in order to score new rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from prompt_opt.common.types import Matrix
from prompt_opt.ensemble.mixture import above_threshold
from prompt_opt.objective.predictor import LinearPredictor


@dataclass(frozen=True, eq=False)
class BlendPredictor:
    """scores = the sum of the parts' scores, coupled, less each row's own threshold."""

    parts: Sequence[Callable[[Matrix], np.ndarray]]
    threshold: np.ndarray
    coupling: LinearPredictor | None = None

    def __call__(self, X: Matrix) -> np.ndarray:
        blended = np.sum([part(X) for part in self.parts], axis=0)
        return above_threshold(blended if self.coupling is None else self.coupling(blended), self.threshold)
