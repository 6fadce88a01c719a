"""A convex model of your own as an estimator, so that it can be tuned and go into a study."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from prompt_opt.common.estimator import atomic_fit
from prompt_opt.common.types import ArrayLike, MatrixLike
from prompt_opt.models.base import LabelRanker
from prompt_opt.objective import Loss, Penalty, Problem
from prompt_opt.targets import GradesLike

if TYPE_CHECKING:
    import cvxpy as cp

    from prompt_opt.objective.convex import ConvexModel


class ConvexPROMPT(LabelRanker):
    """Linear PROMPT through cvxpy, under constraints or a regulariser of your own.

    Only cvxpy's status vouches for the result: there is no duality-gap certificate.

    Parameters
    ----------
    lam : float
    constraints : callable, optional
        From a `ConvexModel` to a list of cvxpy constraints.
    regulariser : callable, optional
        From a `ConvexModel` to the expression that replaces Ω(w).
    term_weights, fit_intercept, surrogate, loss, penalty, penalty_ratio
        As in `Problem.from_data`.
    solver : str
        cvxpy's name for a solver.

    Attributes
    ----------
    coef_, intercept_, w_ : ndarray
        As in `PROMPT`.
    objective_ : float
    status_ : str
        cvxpy's.

    Examples
    --------
    >>> model = ConvexPROMPT(constraints=lambda model: [model.coef <= 0.5]).fit([[1.0], [-1.0]], [[1], [0]])
    >>> model.coef_.round(3).tolist()
    [[0.5]]
    """

    def __init__(
        self,
        lam: float = 1.0,
        constraints: "Callable[[ConvexModel], Iterable[cp.Constraint]] | None" = None,
        regulariser: "Callable[[ConvexModel], cp.Expression] | None" = None,
        *,
        term_weights: Sequence[float] = (1, 1, 1, 1),
        fit_intercept: bool = True,
        surrogate: str = "full",
        loss: str | Loss = "hinge",
        penalty: str | Penalty = "l2",
        penalty_ratio: float = 1.0,
        solver: str = "CLARABEL",
    ) -> None:
        self.lam = lam
        self.constraints = constraints
        self.regulariser = regulariser
        self.term_weights = term_weights
        self.fit_intercept = fit_intercept
        self.surrogate = surrogate
        self.loss = loss
        self.penalty = penalty
        self.penalty_ratio = penalty_ratio
        self.solver = solver

    @atomic_fit
    def fit(
        self, X: MatrixLike, y: GradesLike, sample_weight: ArrayLike | None = None, mask: ArrayLike | None = None
    ) -> Self:
        """Fit to grades y. `mask` is true where a label is unknown."""
        rows = self._training_data(X, y, sample_weight, mask).only
        terms = {name: getattr(self, name) for name in ("surrogate", "loss", "penalty", "penalty_ratio")}
        model = Problem.from_data(
            rows.X, rows.grades, self.lam, self.term_weights, self.fit_intercept, rows.weights, **terms
        ).to_cvxpy()
        regulariser = self.regulariser(model) if self.regulariser else None
        program = model.solve(
            regulariser, self.constraints(model) if self.constraints else (), solver=self.solver.upper()
        )
        if program.status != "optimal":
            warnings.warn(f"cvxpy's status is {program.status!r}.", ConvergenceWarning, stacklevel=3)
        predictor = model.predictor()
        self.coef_ = predictor.coef
        self.intercept_ = predictor.intercept
        self.w_ = model.w.value
        self.objective_ = float(np.asarray(program.value))
        self.status_ = program.status
        return self

    def _raw_scores(self, X: MatrixLike, offset: np.ndarray | None) -> np.ndarray:
        return self._new_features(X) @ self.coef_.T + self.intercept_
