"""What a problem computes: its sizes, its matrices, its products and its objective."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from prompt_opt.common.checks import check_positive
from prompt_opt.common.partitions import Partitions
from prompt_opt.common.row_blocks import row_spans
from prompt_opt.common.types import ArrayLike
from prompt_opt.common.workers import Workers
from prompt_opt.objective import explicit
from prompt_opt.objective.design import Design
from prompt_opt.objective.hessian import Hessian, check_differentiable
from prompt_opt.objective.loss import Loss, in_blocks
from prompt_opt.objective.losses import LOSSES, Hinge
from prompt_opt.objective.pairs import Pairs, Rows
from prompt_opt.objective.passes import one_pass
from prompt_opt.objective.penalties import PENALTIES, Penalty
from prompt_opt.objective.regulariser import Regulariser
from prompt_opt.objective.row_blocks import RowBlock
from prompt_opt.objective.shared_design import InPlaceDesign

LARGEST_STORED = 2.5e9  # bytes, past which `auto` first tries the solver that stores no multiplier


def _read_only(values: np.ndarray) -> np.ndarray:
    """For a copy that is made on demand, an edit of which would change nothing."""
    values.flags.writeable = False
    return values


@dataclass(frozen=True, eq=False, repr=False)
class BaseProblem:
    """`Problem` without its constructors and its form in cvxpy, both of which are built on this."""

    design: Design
    pairs: Pairs
    lam: float = 1.0
    loss: Loss = LOSSES["hinge"]
    penalty: Penalty = PENALTIES["l2"]
    penalty_ratio: float = 1.0
    regulariser: Regulariser = field(init=False)
    is_local: ClassVar[bool] = True  # its instances are in this process

    def __post_init__(self) -> None:
        if (self.design.n_instances, len(self.design.widths)) != self.pairs.shape:
            raise ValueError("The design and the pairs differ in their numbers of instances or outputs.")
        object.__setattr__(self, "lam", check_positive("lam", self.lam))
        object.__setattr__(self, "regulariser", Regulariser(self.design, self.penalty, self.penalty_ratio))

    def with_lam(self, lam: float) -> Self:
        """The same rows and features, and their decomposition, at another lam."""
        return replace(self, lam=lam)

    @property
    def n_labels(self) -> int:
        return self.pairs.n_outputs - 1

    @property
    def n_constraints(self) -> int:
        return len(self.pairs)

    @property
    def n_instances(self) -> int:
        return self.design.n_instances

    @property
    def total_cost(self) -> float:
        return self.pairs.total_cost

    @property
    def stored_bytes(self) -> float:
        """Roughly what a solver needs that holds every multiplier and output, and copies of the features."""
        return 8.0 * self.n_constraints + 40.0 * self.n_instances * self.pairs.n_outputs + 24.0 * self.design.given.size

    @property
    def is_large(self) -> bool:
        """Whether it is best read in blocks. A kernel's features are in memory anyway, and suit it badly."""
        in_place = isinstance(self.design, InPlaceDesign)
        return self.design.all_common and not self.design.derived and (in_place or self.stored_bytes > LARGEST_STORED)

    @property
    def n_weights(self) -> int:
        return int(self.design.widths.sum())

    @cached_property
    def n_nonzeros(self) -> int:
        """The non-zeros of A, counted without assembling it."""
        return explicit.count_nonzeros(self.design, self.pairs)

    @property
    def costs(self) -> np.ndarray:
        """C of Eq. 3, without lam. For other costs, make a new problem with `from_rows`."""
        return _read_only(self.pairs.as_given(self.pairs.costs()))

    @property
    def shift(self) -> np.ndarray:
        """b, with an entry for each row of A. It is 0 unless there are offsets, or rows with their own margins."""
        return _read_only(self.pairs.as_given(self.pairs.margins_at_zero()))

    def loss_at_zero(self) -> float:
        """lam · Σ C·ℓ(b), the loss at w = 0."""
        if not self.pairs.is_shifted:
            return self.lam * float(self.total_cost * self.loss.value(np.zeros(1))[0])
        spans = row_spans(self.n_instances, self.n_constraints // self.n_instances + self.pairs.n_outputs)
        parts = map(self.pairs.part, spans)
        return self.lam * sum(self.loss.total(part, np.zeros(part.shape)) for part in parts)

    def rows(self) -> Rows:
        """(instance, higher, lower, cost) for each row of A."""
        return Rows(*(_read_only(self.pairs.as_given(column)) for column in self.pairs.rows()))

    def difference_matrix(self) -> sparse.csr_matrix:
        """The matrix B, two non-zeros a row, for which Aw = B · outputs(w).ravel(order="F")."""
        return explicit.difference_matrix(self.rows(), *self.pairs.shape)

    def feature_matrix(self) -> sparse.csr_matrix:
        """The block-diagonal matrix that takes w to outputs(w).ravel(order="F")."""
        blocks = [sparse.csr_matrix(self.design.block(k)) for k in range(self.pairs.n_outputs)]
        return sparse.block_diag(blocks, format="csr")

    def constraint_matrix(self) -> sparse.csr_matrix:
        """A of Eq. 3."""
        if self.n_nonzeros > explicit.LARGEST_MATRIX:
            raise ValueError(
                f"A would have {self.n_constraints:,} rows and {self.n_nonzeros:,} non-zeros, past the limit "
                f"of {explicit.LARGEST_MATRIX:,}. solver='auto' never forms it."
            )
        matrix = self.difference_matrix() @ self.feature_matrix()
        matrix.sort_indices()
        return matrix

    def check_weights(self, w: ArrayLike) -> np.ndarray:
        """Return w as a finite vector of this problem's length, or raise."""
        w = np.asarray(w, dtype=np.float64)
        if w.shape != (self.n_weights,):
            raise ValueError(f"w must have shape ({self.n_weights},), got {w.shape}.")
        if not np.isfinite(w).all():
            raise ValueError("w contains NaN or infinite values.")
        return w

    def outputs(self, w: ArrayLike) -> np.ndarray:
        """The n × (q + 1) outputs of the training instances; the last is the threshold's."""
        return self.design.outputs(self.design.arrange(self.check_weights(w)))

    def margins(self, w: ArrayLike) -> np.ndarray:
        """Aw + b, without forming A. b is `shift`."""
        return self.pairs.as_given(self.pairs.margins(self.outputs(w)))

    def product(self, v: ArrayLike) -> np.ndarray:
        """Av, without forming A. Unlike `margins` it is linear, since it leaves b out."""
        return self.pairs.as_given(self.pairs.differences(self.outputs(v)))

    def gradient(self, w: ArrayLike) -> np.ndarray:
        """The gradient of a smooth objective at w, stacked as w is: ∇Ω(w) + lam · Aᵀ(C·ℓ′(Aw + b))."""
        check_differentiable(self.loss, self.penalty, self.penalty_ratio)
        weights = self.design.arrange(self.check_weights(w))
        of_loss = self.design.adjoint(self.output_gradient(self.design.outputs(weights)))
        return self.design.stack(self.regulariser.gradient(weights) + of_loss)

    def output_gradient(self, outputs: np.ndarray) -> np.ndarray:
        """The derivative of lam · Σ C·ℓ in each of the n × (q + 1) outputs."""
        return -self.loss.differentiate(self.pairs, outputs, self.lam, np.empty(self.n_constraints))

    def hessian(self, w: ArrayLike) -> Hessian:
        """The Hessian of a smooth objective at w, as a scipy `LinearOperator` on stacked weights.

        It is ∇²Ω + lam · Aᵀ diag(C·ℓ″(Aw + b)) A. A product touches only the pairs at which ℓ″ is not 0.
        """
        check_differentiable(self.loss, self.penalty, self.penalty_ratio)
        return self.hessian_at(self.pairs.margins(self.outputs(w)))

    def hessian_at(self, margins: np.ndarray) -> Hessian:
        """`hessian`, from the margins in stored order."""
        curvatures = in_blocks(self.loss.curvature, margins)
        active = np.flatnonzero(curvatures)
        return Hessian(self.regulariser, self.pairs.rows(active), self.lam * curvatures[active])

    def adjoint(self, alpha: ArrayLike) -> np.ndarray:
        """Aᵀα, without forming A."""
        pairs = self.pairs
        # At unit costs, so that a row of no cost counts too.
        unit = Pairs(pairs.label_at, pairs.run_start, pairs.slots, pairs.row_start, np.ones_like(pairs.run_cost))
        return self.design.stack(self.design.adjoint(unit.output_duals(pairs.as_stored(self._checked_alpha(alpha)))))

    def _checked_alpha(self, alpha: ArrayLike) -> np.ndarray:
        alpha = np.asarray(alpha, dtype=np.float64)
        if alpha.shape != (self.n_constraints,) or not np.isfinite(alpha).all():
            raise ValueError(f"alpha must be a finite vector of length {self.n_constraints}.")
        return alpha

    def prox(self, w: ArrayLike, step: float) -> np.ndarray:
        """argmin Ω(u) + ‖u − w‖²/(2·step), for stacked weights."""
        return self.design.stack(self.regulariser.prox(self.design.arrange(self.check_weights(w)), step))

    def scaled_dual_of(self, alpha: ArrayLike) -> np.ndarray:
        """α/(lam·C) in stored order, which is how solvers hold multipliers. It is 0 where C is."""
        alpha = self._checked_alpha(alpha)
        caps = self.lam * self.costs
        return self.pairs.as_stored(np.divide(alpha, caps, out=np.zeros_like(caps), where=caps > 0))

    def row_blocks(
        self, scaled_dual: np.ndarray | None = None, workers: Workers | None = None, work: float = 0
    ) -> Partitions[RowBlock]:
        """The instances in blocks, each with a view of its own multipliers.

        The blocks are small enough for Ctrl-C in a job of `work` multiply-adds, by default a certificate's.
        """
        workers = workers or Workers()
        pairs = self.pairs.stored()
        spans = workers.spans(self.n_instances, work or self.design.work + self.loss.work * len(pairs))
        scaled_dual = np.empty(0) if scaled_dual is None else pairs.checked_dual(scaled_dual)
        return Partitions([self._row_block(span, scaled_dual[pairs.rows_of(span)]) for span in spans], workers)

    def thread_blocks(self, workers: Workers | None = None) -> Partitions[RowBlock]:
        """The instances in one block for each thread, with no multipliers. They are for `one_pass`."""
        workers = workers or Workers()
        ends = sorted({self.n_instances * thread // workers.count for thread in range(workers.count + 1)})
        return Partitions([self._row_block(slice(*span), np.empty(0)) for span in pairwise(ends)], workers)

    def _row_block(self, span: slice, scaled_dual: np.ndarray) -> RowBlock:
        return RowBlock(self.design.part(span), self.pairs.part(span), self.loss, self.lam, scaled_dual, span)

    def primal_value(self, weights: np.ndarray, blocks: Partitions[RowBlock]) -> float:
        """P(w), for weights as the design arranges them."""
        return float(self.regulariser.value(weights) + blocks.total(lambda block: block.loss_sum(weights)))

    def objective(self, w: ArrayLike) -> float:
        """P(w)."""
        weights = self.design.arrange(self.check_weights(w))
        if not self.is_large:
            return self.primal_value(weights, self.row_blocks())
        sums = self.thread_blocks().total(partial(one_pass, weights=weights, with_adjoint=False))
        return self.regulariser.value(weights) + self.lam * sums.loss

    def __repr__(self) -> str:
        family = f", loss={self.loss!r}" * (type(self.loss) is not Hinge)
        family += f", penalty={self.penalty!r}, penalty_ratio={self.penalty_ratio:g}" * (not self.regulariser.is_ridge)
        return (
            f"Problem({self.design.n_instances:,} instances, {self.n_labels:,} labels, "
            f"{self.n_constraints:,} rows, {self.n_weights:,} weights, lam={self.lam:g}{family})"
        )
