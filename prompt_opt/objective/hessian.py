"""The Hessian ∇²Ω + Aᵀ diag(h) A, from the active pairs alone: those whose curvature h is not 0."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, cg

from prompt_opt.common.compiling import compiled
from prompt_opt.common.matrices import dense, is_sparse, squared_row_norms
from prompt_opt.common.products import gram, transposed_product
from prompt_opt.common.types import ArrayLike, Matrix
from prompt_opt.common.workers import interruptible
from prompt_opt.objective.curvature import CurvatureByWeight
from prompt_opt.objective.design import Design
from prompt_opt.objective.loss import Loss
from prompt_opt.objective.pairs import Rows
from prompt_opt.objective.penalties import L2, Penalty
from prompt_opt.objective.regulariser import Regulariser
from prompt_opt.objective.structured import LabelGraph

LARGEST_FACTORISED = 4000  # weights
MOST_PAIRS_FACTORISED = 1500
MAX_CG_STEPS = 2000
_QUICK_FACTORISATION = 1500


def check_differentiable(loss: Loss, penalty: Penalty, ratio: float) -> None:
    """Refuse an objective whose solution has no derivative, and name the nearest that has."""
    if not loss.smooth:
        raise ValueError(
            f"{type(loss).__name__} has a kink, so the objective has no second derivative. Use loss='squared_hinge', "
            "which is nearest to the hinge, or 'logistic'."
        )
    if ratio and type(penalty) not in (L2, LabelGraph):
        raise ValueError(
            f"The penalty {type(penalty).__name__} is not quadratic, so the objective has no second "
            "derivative that we can compute. Use penalty='l2' or a LabelGraph."
        )


@compiled
def _add_laplacian_product(rows: Rows, outputs: np.ndarray, out: np.ndarray) -> None:
    for pair in range(len(rows.cost)):
        i = np.uint64(rows.instance[pair])
        higher = np.uint64(rows.higher[pair])
        lower = np.uint64(rows.lower[pair])
        pull = rows.cost[pair] * (outputs[i, higher] - outputs[i, lower])
        out[i, higher] += pull
        out[i, lower] -= pull


def normal_matrix(blocks: Sequence[Matrix], rows: Rows) -> np.ndarray:
    """The lower triangle of Aᵀ diag(rows.cost) A, where output k has the features blocks[k].

    The pairs of two outputs j > k add XⱼᵀDXⱼ and XₖᵀDXₖ on the diagonal, and take XⱼᵀDXₖ from block (j, k).
    """
    starts = np.cumsum([0] + [block.shape[1] for block in blocks])
    places = [slice(first, end) for first, end in zip(starts, starts[1:], strict=False)]
    normal = np.zeros((starts[-1], starts[-1]), order="F")
    kinds = np.maximum(rows.higher, rows.lower) * len(blocks) + np.minimum(rows.higher, rows.lower)
    order = np.argsort(kinds.astype(np.min_scalar_type(len(blocks) ** 2)), kind="stable")  # a radix sort
    for members in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1) if len(order) else ():
        j, k = divmod(int(kinds[members[0]]), len(blocks))
        instances = rows.instance[members]
        costs = rows.cost[members, None]
        is_shared = blocks[k] is blocks[j]
        left = dense(blocks[j][instances])
        right = left if is_shared else dense(blocks[k][instances])
        weighted = costs * left
        cross = weighted.T @ right
        normal[places[j], places[k]] -= cross
        normal[places[j], places[j]] += cross if is_shared else weighted.T @ left
        normal[places[k], places[k]] += cross if is_shared else (costs * right).T @ right
    return normal


def output_blocks(design: Design) -> list[Matrix]:
    """Each output's features. Shared ones are dense if they fit, since rows are then taken far faster."""
    blocks = design.distinct_blocks()
    if not design.all_common:
        return blocks
    return [dense(blocks[0]) if np.prod(blocks[0].shape) < 2e7 else blocks[0]] * len(design.widths)


def cholesky(lower: np.ndarray) -> tuple[np.ndarray, bool]:
    """The factor of a matrix that is given by its lower triangle, which it overwrites."""
    # The small relative term keeps the matrix definite when rounding swallows the penalty's part.
    np.fill_diagonal(lower, (1 + 1e-13) * lower.diagonal())
    factorise = partial(linalg.cho_factor, lower, lower=True, overwrite_a=True, check_finite=False)
    return factorise() if len(lower) <= _QUICK_FACTORISATION else interruptible(factorise)


class Hessian(LinearOperator):
    """`@` and `solve` take stacked weights. `times` and `solve_arranged` take them as the design arranges them.

    `rows` are the active pairs, and `curvatures` has lam·ℓ″ for each.
    """

    def __init__(self, regulariser: Regulariser, rows: Rows, curvatures: np.ndarray | float) -> None:
        size = int(regulariser.design.widths.sum())
        super().__init__(np.float64, (size, size))
        self.regulariser = regulariser
        self.design = regulariser.design
        self.rows = rows._replace(cost=rows.cost * curvatures)

    @cached_property
    def _on_active_instances(self) -> tuple[np.ndarray | slice, Rows]:
        """The instances that have an active pair, and the pairs with those numbered from 0."""
        is_active = np.bincount(self.rows.instance, minlength=self.design.n_instances) > 0
        if not is_active.any() or is_active.mean() > 0.8:
            return slice(0, self.design.n_instances), self.rows
        return np.flatnonzero(is_active), self.rows._replace(instance=(is_active.cumsum() - 1)[self.rows.instance])

    @cached_property
    def _active_design(self) -> Design:
        return self.design.part(self._on_active_instances[0])

    def in_outputs(self, outputs: np.ndarray) -> np.ndarray:
        """The loss's Hessian in the n × (q + 1) outputs, times a change of those."""
        if outputs.shape != (self.design.n_instances, len(self.design.widths)):  # the compiled loop checks no bounds
            raise ValueError(f"The outputs have the wrong shape, {outputs.shape}.")
        _add_laplacian_product(self.rows, np.ascontiguousarray(outputs), product := np.zeros(outputs.shape))
        return product

    def times(self, weights: np.ndarray) -> np.ndarray:
        outputs = np.ascontiguousarray(self._active_design.outputs(weights))
        _add_laplacian_product(self._on_active_instances[1], outputs, pulls := np.zeros(outputs.shape))
        return self.regulariser.gradient(weights) + self._active_design.adjoint(pulls)

    def _matvec(self, w: np.ndarray) -> np.ndarray:
        return self.design.stack(self.times(self.design.arrange(np.ravel(w).astype(np.float64))))

    def _adjoint(self) -> "Hessian":
        return self

    def output_curvatures(self) -> np.ndarray:
        """The diagonal of the loss's Hessian in the outputs."""
        shape = (self.design.n_instances, len(self.design.widths))
        cells = (self.rows.instance * shape[1] + side for side in (self.rows.higher, self.rows.lower))
        return np.add(*(np.bincount(each, self.rows.cost, np.prod(shape)) for each in cells)).reshape(shape)

    @cached_property
    def factor(self) -> tuple[np.ndarray, bool]:
        """The Cholesky factor, as `scipy.linalg.cho_solve` takes it."""
        design = self.design
        matrix = normal_matrix(output_blocks(design), self.rows)
        if self.regulariser.is_ridge:
            np.fill_diagonal(matrix, matrix.diagonal() + 1)
            return cholesky(matrix)
        is_penalised = np.arange(design.widths[0]) < design.widths[0] - design.fit_intercept
        matrix += np.kron(self.regulariser.label_matrix, np.diag(is_penalised))
        matrix += np.kron(np.eye(len(design.widths)), np.diag(~is_penalised))
        return cholesky(matrix)

    @cached_property
    def _precondition(self) -> Callable[[np.ndarray], np.ndarray]:
        h = self.output_curvatures()
        X = self.design.common
        if self.design.all_common and is_sparse(X):
            return CurvatureByWeight(h.sum(axis=0), transposed_product(X, h), transposed_product(X.power(2), h)).solve
        solve = self.design.preconditioner()
        rho = h.mean(axis=0)
        return lambda gradient: solve(gradient, rho, 1.0)

    @cached_property
    def _signed_roots(self) -> np.ndarray:
        """S, with a row for each active pair: √h at its higher output and −√h at its lower one."""
        pairs = np.arange(len(self.rows.cost))
        signs = np.zeros((len(pairs), len(self.design.widths)))
        signs[pairs, self.rows.higher] = 1
        signs[pairs, self.rows.lower] = -1
        return np.sqrt(self.rows.cost)[:, None] * signs

    @cached_property
    def _pair_factor(self) -> tuple[np.ndarray, bool]:
        """The Cholesky factor of I + BBᵀ, where B = √h·A. Pairs p and r meet in it as (sₚ·sᵣ)(xₚ·xᵣ)."""
        instance = self._on_active_instances[1].instance
        matrix = gram(self._active_design.common)[instance].take(instance, axis=1)
        matrix *= self._signed_roots @ self._signed_roots.T
        np.fill_diagonal(matrix, matrix.diagonal() + 1)
        return cholesky(matrix.T)

    def _solve_by_pairs(self, gradient: np.ndarray) -> np.ndarray:
        """Woodbury's identity, (I + BᵀB)⁻¹ = I − Bᵀ(I + BBᵀ)⁻¹B, whose matrix has a row for each active pair."""
        instance = self._on_active_instances[1].instance
        outputs = self._active_design.outputs(gradient)
        changes = np.einsum("pk,pk->p", outputs[instance], self._signed_roots)
        shares = linalg.cho_solve(self._pair_factor, changes, check_finite=False)
        pulls = np.zeros(outputs.shape)
        np.add.at(pulls, instance, shares[:, None] * self._signed_roots)
        return gradient - self._active_design.adjoint(pulls)

    def _pair_work(self, tol: float) -> float:
        """As `factorising_work`, for `_solve_by_pairs`."""
        design = self.design
        count = len(self.rows.cost)
        if not (0 < count <= MOST_PAIRS_FACTORISED and design.all_common and self.regulariser.is_ridge):
            return np.inf
        X = self._active_design.common
        # The identity subtracts, so its rounding grows with the largest eigenvalue, which the trace bounds.
        trace = 2 * self.rows.cost @ squared_row_norms(X)[self._on_active_instances[1].instance]
        if not 1e-15 * trace < tol:
            return np.inf
        gram_work = (0.5 if is_sparse(X) else 0.05) * X.shape[0] * X.size
        assembly = (8 + 0.05 * len(design.widths)) * count**2
        return gram_work + assembly + 0.012 * count**3

    def solve(self, v: ArrayLike, tol: float = 1e-8) -> np.ndarray:
        """The stacked x with ‖Hx − v‖ ≤ tol·‖v‖. It raises if rounding or the limit on steps does not allow that."""
        v = np.asarray(v, dtype=np.float64)
        if v.shape != self.shape[:1] or not np.isfinite(v).all():
            raise ValueError(f"v must be a finite vector of length {self.shape[0]}, got shape {v.shape}.")
        return self.design.stack(self.solve_checked(self.design.arrange(v), tol))

    def solve_checked(self, gradient: np.ndarray, tol: float) -> np.ndarray:
        """`solve_arranged`, repeated on its residual until a product with H shows that the answer is right."""
        found = np.zeros_like(gradient)
        residual = gradient
        allowed = tol * np.linalg.norm(gradient)
        for _ in range(4):
            if np.linalg.norm(residual) <= allowed:
                break
            found += self.solve_arranged(residual, min(0.1, 0.5 * allowed / np.linalg.norm(residual)))
            residual = gradient - self.times(found)
        if not np.linalg.norm(residual) <= allowed:
            raise ValueError(
                f"The linear solve with the Hessian did not reach a relative residual of {tol:g}. Scale the "
                "features, or lower lam."
            )
        return found

    def solve_arranged(self, gradient: np.ndarray, tol: float) -> np.ndarray:
        """H⁻¹ gradient, aiming at `tol`: by a factor in the pairs or in the weights, or by conjugate gradients."""
        design = self.design
        iterative_work = -10 * np.log10(tol) * (4e4 + 0.3 * design.work + 3 * len(self.rows.cost))
        direct_work = factorising_work(design, len(self.rows.cost))
        if self._pair_work(tol) < min(direct_work, iterative_work):
            return self._solve_by_pairs(gradient)
        if direct_work < iterative_work:
            return self.solve_exactly(gradient)

        def operator(function: Callable[[np.ndarray], np.ndarray]) -> LinearOperator:
            return LinearOperator(self.shape, lambda v: function(v.reshape(gradient.shape)).ravel(), dtype=np.float64)

        step, unfinished = cg(
            operator(self.times), gradient.ravel(), rtol=tol, maxiter=MAX_CG_STEPS, M=operator(self._precondition)
        )
        if unfinished and self.shape[0] <= LARGEST_FACTORISED:
            return self.solve_exactly(gradient)
        return step.reshape(gradient.shape)

    def solve_exactly(self, gradient: np.ndarray) -> np.ndarray:
        """H⁻¹ gradient, by the factor."""
        return self.design.arrange(linalg.cho_solve(self.factor, self.design.stack(gradient), check_finite=False))


def factorising_work(design: Design, n_active: float) -> float:
    """Roughly the nanoseconds that it takes to assemble and factorise the Hessian, or infinity if it is too large."""
    size = int(design.widths.sum())
    d = float(design.widths.max())
    kinds = min(n_active, len(design.widths) ** 2 / 2)
    assembly = n_active * (60 + 5 * d + 0.04 * d**2) + kinds * (3e4 + 5 * d**2)
    return assembly + 0.012 * size**3 + 5 * size**2 if size <= LARGEST_FACTORISED else np.inf
