"""PROMPT's problem, Eq. 3, and its family."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from prompt_opt.common.checks import check_count
from prompt_opt.common.frames import column_names, rows_like
from prompt_opt.common.matrices import float_types
from prompt_opt.common.types import ArrayLike, MatrixLike
from prompt_opt.objective.base_problem import BaseProblem
from prompt_opt.objective.block_design import BlockDesign
from prompt_opt.objective.grade_pairs import pairs_from_rows
from prompt_opt.objective.inputs import checked_features, graded_pairs
from prompt_opt.objective.loss import Loss
from prompt_opt.objective.losses import as_loss
from prompt_opt.objective.penalties import Penalty, as_penalty
from prompt_opt.objective.shared_design import SharedDesign, shared_design
from prompt_opt.targets import GradesLike
from prompt_opt.targets.instances import as_offset

if TYPE_CHECKING:
    from prompt_opt.objective.convex import ConvexModel


class Problem(BaseProblem):
    """Minimise P(w) = Ω(w) + lam · Σ C·ℓ(Aw) over w = [w_1; …; w_q; w_Θ].

    By default Ω(w) = ½‖w‖² and ℓ(z) = max(0, 1 − z), which is Eq. 3. Each row of A asks one output of one
    instance to exceed another. Rows of zero cost that come from grades are left out.

    Attributes
    ----------
    lam : float
    loss : Loss
    penalty : Penalty
    penalty_ratio : float
    costs : ndarray
        C, without lam.
    n_labels, n_constraints, n_weights : int
        q, and the rows and columns of A.

    Examples
    --------
    >>> problem = Problem.from_data([[2.0]], [[1]], fit_intercept=False)
    >>> problem.constraint_matrix().toarray().tolist(), problem.objective([0, 0])
    ([[2.0, -2.0]], 1.0)
    """

    @classmethod
    def from_data(
        cls,
        X: MatrixLike,
        Y: GradesLike,
        lam: float = 1.0,
        term_weights: Sequence[float] = (1, 1, 1, 1),
        fit_intercept: bool = True,
        sample_weight: ArrayLike | None = None,
        *,
        mask: ArrayLike | None = None,
        surrogate: str = "full",
        loss: str | Loss = "hinge",
        penalty: str | Penalty = "l2",
        penalty_ratio: float = 1.0,
        offset: ArrayLike | None = None,
        ties: bool = False,
    ) -> "Problem":
        """The problem for features X and grades Y.

        Parameters
        ----------
        X : array-like or sparse of shape (n, d)
        Y : array-like of shape (n, q)
            Grades, lists of tags, or `Preferences`.
        lam : float
            The weight of the loss, which is summed over instances.
        term_weights : four floats
            The weights of Eq. 1's terms.
        fit_intercept : bool
            Append a constant feature of 1.
        sample_weight : array-like of shape (n,), optional
        mask : array-like of shape (n, q), optional
            True where a label is unknown.
        surrogate : str
            "full", or "adjacent" for the linear-size upper bound.
        loss : str or Loss
            "hinge", "squared_hinge", "logistic" or your own.
        penalty : str or Penalty
            "l2", "l1", "group", "nuclear" or your own.
        penalty_ratio : float
            The penalty's share, from 0 to 1. The rest is ½‖W‖².
        offset : array-like of shape (n, q), optional
            Fixed scores, such as another model's, that are added to the labels' outputs.
        ties : bool
            Each two relevant labels of equal grade form two rows, which ask for a margin of 0 at term 4's cost.

        Returns
        -------
        Problem

        Examples
        --------
        >>> Problem.from_data([[1.0], [2.0]], [[2, 1], [0, 1]]).n_constraints
        6
        """
        features = checked_features(X, dtype=float_types(X))
        pairs = graded_pairs(X, Y, mask, term_weights, sample_weight, surrogate, offset, ties)
        design = shared_design(features, pairs.n_outputs, bool(fit_intercept))
        design.column_names = column_names(X)
        return cls(design, pairs, lam, as_loss(loss), as_penalty(penalty), penalty_ratio)

    @classmethod
    def from_blocks(
        cls,
        blocks: Sequence[MatrixLike],
        Y: GradesLike,
        lam: float = 1.0,
        term_weights: Sequence[float] = (1, 1, 1, 1),
        fit_intercept: bool = True,
        sample_weight: ArrayLike | None = None,
        *,
        common: MatrixLike | None = None,
        mask: ArrayLike | None = None,
        surrogate: str = "full",
        loss: str | Loss = "hinge",
        penalty: str | Penalty = "l2",
        penalty_ratio: float = 1.0,
        offset: ArrayLike | None = None,
        ties: bool = False,
    ) -> "Problem":
        """The problem in which label k has the features [blocks[k], common], of any width.

        With q blocks the threshold has the intercept alone; a further block is the threshold's.
        """
        reference = next((part for part in (*blocks, common) if hasattr(part, "iloc")), None)
        own = [checked_features(rows_like(block, reference, "the blocks"), "blocks", least=0) for block in blocks]
        shared = (
            None
            if common is None
            else checked_features(rows_like(common, reference, "the blocks and common"), "common")
        )
        heights = {part.shape[0] for part in [*own, shared] if part is not None}
        if len(heights) != 1:
            raise ValueError(f"All blocks must have one number of rows, got {sorted(heights)}.")
        nothing = np.empty((heights.pop(), 0))
        pairs = graded_pairs(
            nothing if reference is None else reference, Y, mask, term_weights, sample_weight, surrogate, offset, ties
        )
        q = pairs.n_outputs - 1
        if len(blocks) not in (q, q + 1):
            raise ValueError(f"Y has {q} labels, so it needs {q} or {q + 1} blocks, got {len(blocks)}.")
        design = BlockDesign([*own, nothing][: q + 1], shared, bool(fit_intercept))
        return cls(design, pairs, lam, as_loss(loss), as_penalty(penalty), penalty_ratio)

    @classmethod
    def from_rows(
        cls,
        X: MatrixLike,
        instance: ArrayLike,
        higher: ArrayLike,
        lower: ArrayLike,
        cost: ArrayLike,
        *,
        n_labels: int,
        lam: float = 1.0,
        fit_intercept: bool = True,
        loss: str | Loss = "hinge",
        penalty: str | Penalty = "l2",
        penalty_ratio: float = 1.0,
        margins: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> "Problem":
        """The problem with your own rows, kept in your order. The threshold is label `n_labels`.

        `margins` has what each row asks for in place of 1: its loss is ℓ(z + 1 − margin).
        """
        X = checked_features(X)
        pairs = pairs_from_rows(X.shape[0], check_count("n_labels", n_labels) + 1, instance, higher, lower, cost)
        pairs = pairs.with_offset(as_offset(offset, None, (X.shape[0], n_labels)))
        if margins is not None:
            asked = np.asarray(margins, dtype=np.float64)
            if asked.shape != (len(pairs),) or not np.isfinite(asked).all():
                raise ValueError(f"margins must be a finite vector with a value for each of the {len(pairs)} rows.")
            pairs = replace(pairs, shift=pairs.as_stored(1 - asked))
        return cls(
            SharedDesign(X, pairs.n_outputs, bool(fit_intercept)),
            pairs,
            lam,
            as_loss(loss),
            as_penalty(penalty),
            penalty_ratio,
        )

    def to_cvxpy(self) -> "ConvexModel":
        """This problem's variables, loss and constraints, to build a convex model of your own on."""
        from prompt_opt.objective.convex import ConvexModel

        return ConvexModel(self)
