"""The convex form of the PRO loss as a function of any model's outputs."""

from collections.abc import Sequence

import numpy as np

from prompt_opt.common.frames import rows_like
from prompt_opt.common.types import ArrayLike
from prompt_opt.common.workers import Workers
from prompt_opt.objective.grade_pairs import pairs_from_grades
from prompt_opt.objective.loss import Loss, in_blocks
from prompt_opt.objective.losses import as_loss
from prompt_opt.targets import Grades, GradesLike, as_sample_weight, as_term_weights


class Surrogate:
    """`surrogate` for one Y and many outputs. It makes the pairs once, in pieces of a bounded size."""

    def __init__(
        self,
        Y: GradesLike,
        loss: str | Loss = "logistic",
        term_weights: Sequence[float] = (1, 1, 1, 1),
        sample_weight: ArrayLike | None = None,
        mask: ArrayLike | None = None,
    ) -> None:
        grades = Grades.of(Y, mask)
        self.loss = as_loss(loss)
        weights = as_sample_weight(rows_like(sample_weight, Y, "Y and sample_weight"), len(grades))
        pairs = pairs_from_grades(grades, as_term_weights(term_weights), weights)
        self.shape = pairs.shape
        self.parts = [(span, pairs.part(span)) for span in Workers().spans(len(grades), Loss.work * len(pairs))]

    def __call__(self, outputs: ArrayLike) -> tuple[float, np.ndarray, np.ndarray]:
        outputs = np.asarray(outputs, dtype=np.float64)
        if outputs.shape != self.shape:
            raise ValueError(
                f"outputs must have shape {self.shape}, with a column for each label and a last one for the "
                f"threshold; got {outputs.shape}."
            )
        if not np.isfinite(outputs).all():
            raise ValueError("outputs contains NaN or infinite values.")
        value = 0.0
        gradient, hessian = np.empty((2, *self.shape))
        for span, pairs in self.parts:
            margins = pairs.margins(outputs[span])
            value += pairs.cost_sum(in_blocks(self.loss.value, margins))
            gradient[span] = pairs.output_duals(in_blocks(self.loss.derivative, margins))
            hessian[span] = pairs.output_duals(in_blocks(self.loss.curvature, margins), lower_sign=1)
        return value, gradient, hessian

    def first_order(self, outputs: np.ndarray) -> tuple[float, np.ndarray]:
        """The value and gradient alone, for outputs that are known to be sound. It is several times faster."""
        value = sum(self.loss.total(pairs, outputs[span]) for span, pairs in self.parts)
        duals = [self.loss.differentiate(pairs, outputs[span], 1.0, np.empty(len(pairs))) for span, pairs in self.parts]
        return value, -np.vstack(duals)


def surrogate(
    Y: GradesLike,
    outputs: ArrayLike,
    loss: str | Loss = "logistic",
    *,
    term_weights: Sequence[float] = (1, 1, 1, 1),
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> tuple[float, np.ndarray, np.ndarray]:
    """Σ C·ℓ(higher output − lower output) over every row's pairs, with its derivatives in the outputs.

    Parameters
    ----------
    Y : array-like of shape (n, q)
        Grades.
    outputs : array-like of shape (n, q + 1)
        Each label's output, and last the threshold's.
    loss, term_weights, sample_weight, mask
        As in `Problem.from_data`.

    Returns
    -------
    value : float
        A sum over rows, not a mean.
    gradient, hessian : ndarray of shape (n, q + 1)
        The first derivatives, and the diagonal of the second. For the hinge that diagonal is 0.

    Examples
    --------
    >>> value, gradient, hessian = surrogate([[1]], [[0.0, 0.0]], loss="squared_hinge")
    >>> value, gradient.tolist(), hessian.tolist()
    (1.0, [[-2.0, 2.0]], [[2.0, 2.0]])
    """
    return Surrogate(Y, loss, term_weights, sample_weight, mask)(outputs)
