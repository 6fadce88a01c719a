"""ADMM on min ½‖w‖² + loss(Z) subject to Z = outputs(w), with one penalty ρₖ per label.

The weight step is a ridge solve. The output step is each instance's proximal problem, solved in its dual
by warm-started sweeps. Its multipliers are the α of the certificate, and their net sums G are ADMM's.

Any other penalty acts on a copy of the weights, and the ridge then pulls toward that copy and not toward 0.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from prompt_opt.objective import Problem, RowBlock
from prompt_opt.objective.design import Ridge
from prompt_opt.objective.spectrum import LARGEST_DECOMPOSITION
from prompt_opt.solvers.protocol import CheapIterate, Iterate, Solver, Task
from prompt_opt.solvers.splitting import PenaltySplit, first_sigma
from prompt_opt.solvers.sweeps import admm_pass, scratch_for

MAX_ITER = 20_000
# A label whose best weights are 0 has outputs that stop moving, so its ρ would rise until rounding swamps its duals.
PENALTY_RANGE = 100


def _first_penalty(problem: Problem) -> np.ndarray:
    """In proportion to each label's mean cost an instance."""
    costs = problem.pairs.label_costs
    return 0.4 * problem.lam * np.maximum(costs, 1e-3 * costs.mean())


def _squared_distance(now: np.ndarray, then: np.ndarray) -> np.ndarray:
    """Each column's ‖now − then‖²; `then` catches up."""
    then -= now
    squares = np.einsum("ik,ik->k", then, then)
    then[:] = now
    return squares


def _rebalanced(penalty: np.ndarray, dual_change: np.ndarray, split_change: np.ndarray) -> np.ndarray:
    """Move each penalty part of the way to ‖ΔG‖/‖ΔZ‖, where both have moved."""
    moving = (dual_change > 1e-9 * penalty * split_change) & (split_change > 0)
    ratio = np.divide(dual_change, penalty * split_change, out=np.ones_like(penalty), where=moving)
    return penalty * np.clip(ratio, 0.1, 10) ** 0.6


class _OutputStep:
    """One block's Z and G. Each method returns a sum, whose size does not grow with the instances."""

    def __init__(self, block: RowBlock, ridge: Ridge, penalty: np.ndarray, weights: np.ndarray | None) -> None:
        self.block = block
        self.ridge = ridge
        self.penalty = penalty
        self.scratch = scratch_for(block.pairs)
        if weights is None:
            self.split, self.output_duals = np.zeros((2, *block.pairs.shape))
        else:
            self.split = block.design.outputs(weights)
            self.output_duals = block.pairs.output_duals(block.scaled_dual, block.lam, block.loss.fill_range)
        self._earlier = self.output_duals.copy(), self.split.copy()
        self.centre_outputs: np.ndarray | None = None  # the outputs of the ridge's centre, where that is not 0

    def _projected(self, targets: np.ndarray, centre: np.ndarray | None) -> np.ndarray:
        if centre is not None:
            self.centre_outputs = self.block.design.outputs(centre)
            targets[:, : len(self.penalty)] -= self.centre_outputs
        return self.ridge.project(targets, self.block.span)

    def project(self, centre: np.ndarray | None) -> np.ndarray:
        """The ridge's projection of the target Z + G/ρ."""
        targets = np.zeros((len(self.split), self.ridge.width))
        targets[:, : len(self.penalty)] = self.split + self.output_duals / self.penalty
        return self._projected(targets, centre)

    def _step_all_pairs(self, sweeps: int) -> None:
        """For a loss with no compiled step: every multiplier moves at once, so each takes a shorter step."""
        pairs = self.block.pairs
        lam = self.block.lam
        scaled_dual = self.block.scaled_dual
        steps = np.maximum(pairs.differences(lam * pairs.output_costs / self.penalty, lower_sign=1), 1e-12)
        for _ in range(sweeps):
            free = pairs.margins(self.split) - steps * scaled_dual
            scaled_dual[:] = (self.block.loss.prox(free, steps) - free) / steps
            output_duals = pairs.output_duals(scaled_dual, lam)
            self.split += (output_duals - self.output_duals) / self.penalty
            self.output_duals = output_duals

    def advance(self, relaxation: float, sweeps: int, centre: np.ndarray | None) -> np.ndarray:
        """Take the proximal step from the ridge's outputs, and `project` the new target."""
        step = self.block.loss.coordinate_step
        outputs = self.ridge.outputs(self.block.span)
        block = self.block
        if self.centre_outputs is not None:
            outputs[:, : len(self.penalty)] += self.centre_outputs
        if step is None:
            self.split += min(relaxation, 1.6) * (outputs[:, : len(self.penalty)] - self.split)
            self._step_all_pairs(min(sweeps, 3))
            return self.project(centre)
        state = (self.split, self.output_duals, self.penalty)
        settings = (relaxation, self.scratch, sweeps, step)
        admm_pass(block.pairs.arrays, 0, block.lam, block.scaled_dual, outputs, *state, *settings)
        return self._projected(outputs, centre)

    def movement(self) -> np.ndarray:
        """Each output's ‖ΔG‖² and ‖ΔZ‖² since the last call."""
        return np.array(list(map(_squared_distance, (self.output_duals, self.split), self._earlier)))


@dataclass(frozen=True)
class ADMM(Solver):
    """ADMM with an exact ridge step, for dense, correlated or unscaled features and for large lam.

    Parameters
    ----------
    max_iter : int
        Iterations, where `solve` sets no limit. A penalty other than l2 gets five times as many.
    relaxation : float
        The over-relaxation that it settles at. Under l2 it starts 0.3 higher: bold, inexact steps are
        fastest at first, but can cycle near the optimum.
    sweeps : int
        Sweeps over an instance's pairs at the start. One is added every 20 iterations, up to the number
        of outputs or 60. A smooth loss under l2 takes a quarter as many.

    Examples
    --------
    >>> from prompt_opt import Problem, solve
    >>> problem = Problem.from_data([[1.0], [-1.0]], [[1], [0]])
    >>> solve(problem, ADMM(relaxation=1.5)).converged
    True
    """

    max_iter: int = MAX_ITER
    relaxation: float = 1.6
    sweeps: int = 4

    def obstacle(self, problem: Problem) -> str | None:
        if (size := min(problem.design.common.shape)) > LARGEST_DECOMPOSITION:
            return f"would decompose a {size:,} × {size:,} matrix, past its limit of {LARGEST_DECOMPOSITION:,}"
        return None

    def __call__(self, task: Task) -> Iterator[Iterate]:
        lam = task.problem.lam
        total = task.workers.total
        problem = task.problem
        ridge = task.memory.ridge or problem.design.ridge(task.scaled_dual.dtype)
        # Under another penalty, the last lam's ρ is a worse guess than a fresh one.
        carried = problem.regulariser.is_ridge and task.memory.admm_penalty
        last_lam, penalty = carried or (lam, _first_penalty(problem))
        penalty = penalty * (lam / last_lam) ** 0.7
        ceiling = PENALTY_RANGE * _first_penalty(problem)
        task.memory.ridge = ridge
        task.memory.admm_penalty = lam, penalty
        penalty_split = None if problem.regulariser.is_ridge else PenaltySplit(task, first_sigma(problem))
        blocks = task.row_blocks(ridge.work + 2 * problem.loss.work * problem.n_constraints)
        steps = [_OutputStep(block, ridge, penalty, task.weights) for block in blocks.parts]

        def reset() -> tuple[np.ndarray | None, np.ndarray]:
            """After a change of penalties: the ridge's centre, and its projection of the targets."""
            ridge.set_penalty(penalty / penalty_split.sigma if penalty_split else penalty)
            centre = penalty_split.centre if penalty_split else None
            return centre, total(partial(_OutputStep.project, centre=centre), steps)

        centre, projection = reset()
        ridge.update(projection)
        # The waits between changes of penalty grow, so that it settles and ADMM's guarantee holds.
        wait = rebalance_at = 5.0
        # Among few labels, further sweeps only shuffle multipliers between tied pairs, at a great cost in time.
        most_sweeps = min(60, problem.pairs.n_outputs)
        for n_iter in range(1, (task.max_iter or self.max_iter * (5 if penalty_split else 1)) + 1):
            relaxation = self.relaxation + 0.3 / (1 + n_iter / 2000)
            sweeps = min(self.sweeps + n_iter // 20, max(self.sweeps, most_sweeps))
            if problem.loss.smooth and not penalty_split:  # its pairs never settle, and further sweeps save no steps
                sweeps = -(-sweeps // 4)
            if penalty_split:
                relaxation = self.relaxation
                penalty_split.update(centre + ridge.exact_weights(), relaxation)
                centre = penalty_split.centre
            projection = total(partial(_OutputStep.advance, relaxation=relaxation, sweeps=sweeps, centre=centre), steps)
            if n_iter >= rebalance_at:
                penalty[:] = np.minimum(_rebalanced(penalty, *np.sqrt(total(_OutputStep.movement, steps))), ceiling)
                if penalty_split:
                    penalty_split.rebalance()
                centre, projection = reset()
                wait *= 1.1
                rebalance_at += wait
            ridge.update(projection)
            yield CheapIterate(n_iter, penalty_split.weights.copy if penalty_split else ridge.weights, task.scaled_dual)


admm = ADMM()
