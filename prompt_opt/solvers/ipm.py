"""Mehrotra's interior-point method on Eq. 3, for high accuracy or very large lam with few weights.

With surplus t = Aw + ξ − 1 and headroom β = lam·C − α, each step solves (I + AᵀDA) Δw = r, where
D = 1/(t/α + ξ/β).

The l1 penalty joins as further rows, since |w| = w + 2·max(0, −w) is a hinge at a margin of 0.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import linalg

from prompt_opt.common.matrices import dense
from prompt_opt.common.workers import interruptible
from prompt_opt.objective import L1, Hinge, Problem, RowBlock
from prompt_opt.objective.hessian import cholesky, normal_matrix
from prompt_opt.objective.pairs import Rows
from prompt_opt.solvers.protocol import Iterate, Solver, Task

MAX_ITER = 100
MAX_WEIGHTS = 8000
MAX_ENTRIES = 50_000_000


def fits(problem: Problem) -> bool:
    """Whether the normal matrix, the Laplacians and the vectors over rows stay near a gigabyte."""
    n = problem.design.n_instances
    width = problem.pairs.n_outputs
    entries = max(n * width**2, 10 * problem.n_constraints, n * int(problem.design.widths.max()))
    return problem.n_weights <= MAX_WEIGHTS and entries <= MAX_ENTRIES


def _factorise(blocks: list[np.ndarray], rows: Rows, D: np.ndarray, diagonal: np.ndarray) -> tuple[np.ndarray, bool]:
    normal = normal_matrix(blocks, rows._replace(cost=D))
    np.fill_diagonal(normal, diagonal + normal.diagonal())
    return cholesky(normal)


def _longest_step(point: np.ndarray, direction: np.ndarray) -> float:
    return 1 / max(1.0, float((-direction / point).max()))


def _interior_points(task: Task, max_iter: int) -> Iterator[Iterate]:
    problem = task.problem
    design = problem.design
    rows = problem.pairs.rows()
    n = design.n_instances
    width = problem.pairs.n_outputs
    caps = problem.lam * rows.cost
    scaled_dual = np.zeros(len(caps))
    used = caps > 0
    rows = Rows(*(column[used] for column in rows))
    caps = caps[used]
    higher = rows.higher * n + rows.instance
    lower = rows.lower * n + rows.instance
    # Rotated to their principal axes, features differ only in scale, which Cholesky does not mind.
    distinct = [dense(block) for block in design.distinct_blocks()]
    ratio = 0.0 if problem.regulariser.is_ridge else problem.penalty_ratio
    axes = [np.eye(b.shape[1]) if ratio else np.linalg.svd(b, full_matrices=False)[2].T for b in distinct]
    blocks = [block @ rotation for block, rotation in zip(distinct, axes, strict=True)] * (width // len(axes))
    axes *= width // len(axes)
    cuts = np.cumsum([block.shape[1] for block in blocks])
    penalised = design.split(design.arrange(np.arange(cuts[-1])))[0].ravel() if ratio else np.empty(0, int)
    m = len(caps)
    slope = ratio * np.bincount(penalised, minlength=cuts[-1])
    caps = np.r_[caps, np.full(len(penalised), 2 * ratio)]
    margins = np.r_[1 - problem.pairs.margins_at_zero()[used], np.zeros(len(penalised))]

    def times(w: np.ndarray) -> np.ndarray:
        outputs = np.concatenate([X @ part for X, part in zip(blocks, np.split(w, cuts), strict=False)])
        return np.r_[outputs[higher] - outputs[lower], w[penalised]]

    def transposed_times(alpha: np.ndarray) -> np.ndarray:
        output_duals = np.bincount(higher, alpha[:m], n * width) - np.bincount(lower, alpha[:m], n * width)
        adjoint = np.concatenate(
            [output_dual @ X for X, output_dual in zip(blocks, output_duals.reshape(width, n), strict=True)]
        )
        return adjoint + np.bincount(penalised, alpha[m:], len(adjoint))

    def weights(w: np.ndarray) -> np.ndarray:
        found = design.arrange(np.concatenate([V @ part for V, part in zip(axes, np.split(w, cuts), strict=False)]))
        return (
            problem.regulariser.snapped(found, problem.row_blocks(scaled_dual).total(RowBlock.adjoint))
            if ratio
            else found
        )

    def newton(factor: tuple, D: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The step after which α·t and β·ξ equal `targets`, to first order."""
        wanted = targets / point[:2] - point[2:]
        adjoint = wanted[0] - wanted[1] - (times(w) + point[3] - margins - point[2])
        dw = linalg.cho_solve(
            factor, transposed_times(point[0] + D * adjoint) - (1 - slope) * w - slope, check_finite=False
        )
        d_alpha = D * (adjoint - times(dw))
        dual = np.array([d_alpha, -d_alpha])
        return dw, np.vstack([dual, wanted - point[2:] / point[:2] * dual])

    w = np.zeros(cuts[-1])
    point = np.array(
        [caps / 2, caps / 2, np.ones_like(caps) + np.maximum(-margins, 0), 1 + np.maximum(margins, 0)]
    )  # α, β, t, ξ
    for n_iter in range(1, max_iter + 1):
        D = 1 / (point[2:] / point[:2]).sum(axis=0)
        slackness = np.vdot(point[:2], point[2:])
        if not slackness > 1e-15 * point[0].sum():
            return
        try:
            factor = interruptible(
                partial(_factorise, blocks, rows, D[:m], 1 - slope + np.bincount(penalised, D[m:], len(w)))
            )
        except linalg.LinAlgError:
            return
        _, affine = newton(factor, D, np.zeros((2, 1)))
        reached = point + _longest_step(point, affine) * affine
        centring = (np.vdot(reached[:2], reached[2:]) / slackness) ** 3 * slackness / (2 * caps.sum())
        dw, direction = newton(factor, D, centring * caps - affine[:2] * affine[2:])
        length = 0.99 * _longest_step(point, direction)
        w = w + length * dw
        point = point + length * direction
        scaled_dual[used] = point[0, :m] / caps[:m]
        yield Iterate(n_iter, partial(weights, w), scaled_dual)


@dataclass(frozen=True)
class IPM(Solver):
    """An interior-point method, for tight gaps and extreme lam with few weights.

    Parameters
    ----------
    max_iter : int
        Newton steps, where `solve` sets no limit.

    Examples
    --------
    >>> from prompt_opt import Problem, solve
    >>> problem = Problem.from_data([[1.0], [-1.0]], [[1], [0]])
    >>> solve(problem, IPM(max_iter=30)).converged
    True
    """

    max_iter: int = MAX_ITER

    @property
    def passes(self) -> float:
        return np.nan  # its steps are factorisations, and no passes

    def obstacle(self, problem: Problem) -> str | None:
        if type(problem.loss) is not Hinge or not (problem.regulariser.is_ridge or type(problem.penalty) is L1):
            return "needs the hinge, and the l2 or the l1 penalty"
        return None if fits(problem) else f"takes up to {MAX_WEIGHTS:,} weights in a gigabyte; {problem} is too large"

    def __call__(self, task: Task) -> Iterator[Iterate]:
        return _interior_points(task, task.max_iter or self.max_iter)


ipm = IPM()
