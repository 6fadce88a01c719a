"""The squared hinge without term 1, one label at a time, on the few rows that matter to it.

With the threshold and the other labels held still, a label's problem is an SVM whose every *cell* has a row of X, a
sign, a cost and a margin to reach. Dual coordinate descent solves it on a working set: the label's relevant rows, its
pairs with other relevant labels, and the irrelevant rows near the margin, which a scan finds. Its weights are a sum of
those rows, so they are sparse, and are never kept. Threads take blocks of labels apart.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from prompt_opt.common.compiling import compiled, compiled_inline
from prompt_opt.common.matrices import as_sparse, squared_row_norms
from prompt_opt.common.products import Csr, add_rows
from prompt_opt.common.workers import Workers
from prompt_opt.objective import Problem, by_label
from prompt_opt.objective.by_label import ByLabel, SparseDuals, Violations
from prompt_opt.objective.predictor import SparseWeights
from prompt_opt.solvers.protocol import CheapIterate, Iterate, Solver, Task

FIRST_ROWS = 50  # irrelevant ones, at random, with which a working set begins
SETTLED = 0.05  # past its margin, at which a cell with no multiplier sits out the other epochs
# A model from few rows is a little wrong on most others. So the first scans list only those that are this far wrong.
FIRST_LEVELS = (1.0, 0.5, 0.2)
MOST_EPOCHS = 100


class Cells(NamedTuple):
    """The listed rows of A by label. A pair of labels has a cell for each."""

    start: np.ndarray
    row: np.ndarray
    sign: np.ndarray
    cost: np.ndarray
    target: np.ndarray  # that sign · the label's output should reach
    alpha: np.ndarray


@compiled_inline
def _random_below(state: np.ndarray, end: int) -> int:
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return ((state[0] >> np.uint64(32)) * np.uint64(end)) >> np.uint64(32)  # type: ignore[return-value]


@compiled
def _descend(X: Csr, norms: np.ndarray, cells: Cells, w: np.ndarray, tol: float, state: np.ndarray) -> float:
    """Minimise ½‖w‖² + Σ cost · max(0, target − sign · x·w)², where w = Σ sign · α · x. Return the last duality gap."""
    order = np.arange(len(cells.row), dtype=np.uint32)
    count = len(order)
    gap = 0.0
    for epoch in range(MOST_EPOCHS):
        gap = total = 0.0
        kept = 0
        for place in range(count):
            other = place + np.int64(_random_below(state, count - place))
            cell = order[other]
            order[other] = order[place]
            i = cells.row[cell]
            output = w.dtype.type(0)
            for entry in range(X.start[i], X.start[i + 1]):
                output += X.value[entry] * w[X.column[entry]]
            alpha = cells.alpha[cell]
            diagonal = 0.5 / cells.cost[cell]
            slope = cells.sign[cell] * output - cells.target[cell] + diagonal * alpha
            if alpha > 0 or slope < 0:
                gap += cells.cost[cell] * slope * slope
                cells.alpha[cell] = max(alpha - slope / (norms[i] + diagonal), 0)
                step = w.dtype.type(cells.sign[cell] * (cells.alpha[cell] - alpha))
                for entry in range(X.start[i], X.start[i + 1]):
                    w[X.column[entry]] += step * X.value[entry]
                total += cells.alpha[cell]
            elif epoch > 0 and slope > SETTLED:
                continue  # it has settled at 0, and the next scan will say if it should come back
            order[kept] = cell
            kept += 1
        count = kept
        if gap <= tol * total / 2:  # at the optimum, the objective is about Σα/2
            break
    return gap


@compiled
def _solve_block(
    X: Csr,
    norms: np.ndarray,
    own: Cells,
    sets: Csr,
    costs: np.ndarray,
    thresholds: np.ndarray,
    offset: np.ndarray,
    weights: np.ndarray,
    tol: float,
    seed: int,
) -> float:
    """Solve each label on its own cells and its working set, in place. Return the sum of their gaps."""
    state = np.full(1, seed, np.uint64)
    gap = 0.0
    for k in range(len(weights)):
        mine = slice(own.start[k], own.start[k + 1])
        taken = slice(np.int64(sets.start[k]), np.int64(sets.start[k + 1]))
        rows = sets.column[taken]
        targets = 1 - thresholds[rows]
        if offset.shape[1]:
            targets += offset[:, k][rows]
        cells = Cells(
            own.start,
            np.concatenate((own.row[mine], rows)),
            np.concatenate((own.sign[mine], -np.ones(len(rows)))),
            np.concatenate((own.cost[mine], costs[rows])),
            np.concatenate((own.target[mine], targets)),
            np.concatenate((own.alpha[mine], sets.value[taken].astype(np.float64))),
        )
        w = weights[k]
        for cell in range(len(cells.row)):
            if cells.alpha[cell] > 0:
                step = w.dtype.type(cells.sign[cell] * cells.alpha[cell])
                for entry in range(X.start[cells.row[cell]], X.start[cells.row[cell] + 1]):
                    w[X.column[entry]] += step * X.value[entry]
        gap += _descend(X, norms, cells, w, tol, state)
        n_own = len(cells.row) - len(rows)
        own.alpha[mine] = cells.alpha[:n_own]
        sets.value[taken] = cells.alpha[n_own:]
    return gap


@compiled
def _renew(sets: Csr, found: Violations, room: np.ndarray, costs: np.ndarray, new: Csr) -> float:
    """Keep the rows with a multiplier, and add as many and `room` more of the worst others. Return the others' loss."""
    is_kept = np.zeros(len(costs), np.bool_)
    outside = 0.0
    end = 0
    for k in range(len(room)):
        first = end
        for cell in range(sets.start[k], sets.start[k + 1]):
            if sets.value[cell] > 0:
                new.column[end] = sets.column[cell]
                new.value[end] = sets.value[cell]
                is_kept[sets.column[cell]] = True
                end += 1
        count = 0
        for place in range(found.size[k]):
            i = found.row[k, place]
            if not is_kept[i]:
                outside += costs[i] * found.amount[k, place] ** 2
                found.row[k, count] = i
                found.amount[k, count] = found.amount[k, place]
                count += 1
        is_kept[new.column[first:end]] = False
        # A model from few rows is wrong on many, and a part of them is enough to put it right.
        left = min(count, room[k] + end - first)
        least = np.partition(found.amount[k, :count], count - left)[count - left] if 0 < left < count else -np.inf
        for place in range(count):
            if found.amount[k, place] >= least and left > 0:
                new.column[end] = found.row[k, place]
                new.value[end] = 0
                end += 1
                left -= 1
        new.start[k + 1] = end
    return outside


class WorkingSets:
    """The multipliers of every label's working set, from which the weights follow."""

    def __init__(self, form: ByLabel, lam: float, dtype: type, rng: np.random.Generator) -> None:
        self.form = form
        self.lam = lam
        self.rng = rng
        self.X = Csr.of(form.X, dtype)
        self.norms = squared_row_norms(form.X)
        self.threshold = np.zeros(form.X.shape[1])  # its weights
        if form.fit_intercept:
            self.threshold[-1] = 1.0  # nearly every label is nearly always irrelevant
        # Over the labels, for each feature of the threshold: the sum of their weights, and how many are not 0.
        self.summed = self.counts = np.zeros(form.threshold_width)
        self.trail: list[tuple[np.ndarray, np.ndarray]] = []
        self.scores = np.ones(form.listed.nnz)  # of the listed cells, at the last scan
        self.is_cold = True

        # Each listed row of A is a cell of its higher label, and also of its lower one unless that is the threshold.
        pairs = np.flatnonzero(form.lower >= 0)
        cell = np.r_[form.higher, form.lower[pairs]]
        order = np.argsort(form.listed.indices[cell], kind="stable")
        cell = cell[order]
        self.other = np.r_[form.lower, form.higher[pairs]][order]
        self.row_of_A = np.r_[np.arange(len(form.higher)), pairs][order]
        self.label = form.listed.indices[cell]
        self.own = Cells(
            start=np.searchsorted(self.label, np.arange(form.listed.shape[1] + 1)),
            row=form.cell_row[cell].astype(np.uint32),
            sign=np.where(order < len(form.higher), 1.0, -1.0),
            cost=np.zeros(len(cell)),
            target=np.zeros(len(cell)),
            alpha=np.zeros(len(cell)),
        )
        self.n_relevant = np.bincount(self.label[self.other < 0], minlength=form.listed.shape[1])
        self.sets = [self._first_set(block) for block in form.blocks]

    def _first_set(self, block: slice) -> Csr:
        rows = np.flatnonzero(self.form.irrelevant_cost)
        rows = np.sort(self.rng.choice(rows, min(FIRST_ROWS, len(rows)), replace=False))
        labels, places = np.nonzero(self.form.listed[rows][:, block].toarray().T == 0)
        start = np.searchsorted(labels, np.arange(block.stop - block.start + 1))
        return Csr(start.astype(np.uint64), rows[places].astype(np.uint32), np.zeros(len(places), self.X.value.dtype))

    def _renew(self, number: int, found: Violations, room: np.ndarray) -> float:
        sets = self.sets[number]
        most = 2 * len(sets.column) + room.sum()
        new = Csr(np.zeros_like(sets.start), np.empty(most, np.uint32), np.empty(most, sets.value.dtype))
        outside = _renew(sets, found, room, self.lam * self.form.irrelevant_cost, new)
        self.sets[number] = Csr(new.start, new.column[: new.start[-1]].copy(), new.value[: new.start[-1]].copy())
        return outside

    def begin_at(self, start: SparseWeights, workers: Workers) -> None:
        """Take the working sets, the scores and the threshold of these weights. The multipliers start from 0."""
        self.threshold = start.matrix[-1].toarray()[0].astype(np.float64)
        thresholds = self.form.X @ self.threshold
        self.is_cold = False

        def of_block(number: int) -> None:
            block = self.form.blocks[number]
            weights = start.matrix[block].toarray().astype(self.X.value.dtype)
            _, found = self.form.scan(self.X, block, weights, thresholds, self.scores)
            self._renew(number, found, np.minimum(found.size[: len(weights)], 1000 + 20 * self.n_relevant[block]))

        list(workers.map(of_block, range(len(self.sets))))

    def _step(
        self, thresholds: np.ndarray, tol: float, level: float, seed: int, number: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Solve one block, scan it and renew its working sets.

        Return its parts of the objective and the gap, and of `summed` and `counts`.
        """
        form, block, sets = self.form, self.form.blocks[number], self.sets[number]
        weights = np.zeros((block.stop - block.start, form.X.shape[1]), self.X.value.dtype)
        own = self.own._replace(start=self.own.start[block.start : block.stop + 1])
        costs = self.lam * form.irrelevant_cost
        offset = np.ascontiguousarray(form.offset[:, block])
        gap = _solve_block(self.X, self.norms, own, sets, costs, thresholds, offset, weights, tol, seed + number)
        losses, found = form.scan(self.X, block, weights, thresholds, self.scores, level)
        gap += self._renew(number, found, 100 + self.n_relevant[block])
        value = self.lam * losses.sum() + np.vdot(weights, weights) / 2
        tail = weights[:, weights.shape[1] - form.threshold_width :]
        return np.array([value, gap]), np.array([tail.sum(axis=0, dtype=np.float64), np.count_nonzero(tail, axis=0)])

    def sweep(self, tol: float, level: float, workers: Workers) -> float:
        """One step for every label. Return an estimate of the relative duality gap."""
        form, own = self.form, self.own
        thresholds = form.X @ self.threshold
        others = np.r_[self.scores, 0][self.other]  # held still. The threshold's score is 0
        own.target[:] = 1 + own.sign * (others + thresholds[own.row] - form.offsets_at(own.row, self.label))
        own.cost[:] = self.lam * form.cost[self.row_of_A]
        step = partial(self._step, thresholds, tol, level, int(self.rng.integers(2**31)))
        totals, by_feature = zip(*workers.map(step, range(len(self.sets))), strict=True)
        value, gap = np.sum(totals, axis=0)
        self.summed, self.counts = np.sum(by_feature, axis=0)

        shortfalls = np.maximum(1 - form.listed_margins(self.scores), 0)
        value += self.lam * form.cost @ shortfalls**2
        # So far the gap is that of the labels' own problems. Pairs add to it by how far their other labels moved,
        is_pair = self.other >= 0
        drift = (own.alpha / (2 * own.cost) - shortfalls[self.row_of_A])[is_pair]
        gap += own.cost[is_pair] @ drift**2 / 2
        # and the threshold by its gradient, of which `_common_shift` takes most of the intercept's part away.
        squares = np.square(self.summed + self.threshold[len(self.threshold) - form.threshold_width :])
        if form.fit_intercept:
            squares[-1] /= len(self.n_relevant) + 1
        gap += squares.sum() / 2
        return float(gap / (value or 1))

    def move_threshold(self) -> None:
        """At the optimum all the outputs' weights sum to 0. A feature's curvature is at most its count of labels."""
        free = self.threshold[len(self.threshold) - self.form.threshold_width :]
        step = -(free + self.summed) / (1 + self.counts)
        if len(free) <= 1:
            free += step
            return
        # Anderson's acceleration: the mixture of the last points whose steps are least.
        self.trail = [*self.trail[-9:], (free + step, step * np.sqrt(1 + self.counts))]
        points, steps = map(np.array, zip(*self.trail, strict=True))
        products = steps @ steps.T
        mixture = np.linalg.lstsq(products + 1e-6 * np.diag(products.diagonal()), np.ones(len(steps)), rcond=1e-14)[0]
        free[:] = mixture @ points / mixture.sum() if mixture.any() else points[-1]

    def _common_shift(self) -> float:
        """Moving every intercept together changes no score, so the best such move has a closed form."""
        if not self.form.fit_intercept:
            return 0.0
        return -(self.summed[-1] + self.threshold[-1]) / (len(self.n_relevant) + 1)

    def weights(self, workers: Workers) -> SparseWeights:
        form = self.form
        own = Csr(self.own.start.astype(np.uint64), self.own.row, self.own.sign * self.own.alpha)
        last = self.threshold.copy()
        shift = self._common_shift()
        last[-1] += shift

        def of_block(number: int) -> sparse.csr_matrix:
            block = form.blocks[number]
            weights = np.zeros((block.stop - block.start, len(last)), self.X.value.dtype)
            add_rows(self.X, own, block.start, 1.0, weights)
            add_rows(self.X, self.sets[number], 0, -1.0, weights)
            weights[:, -1] += shift
            return as_sparse(weights)

        blocks = [*workers.map(of_block, range(len(self.sets))), as_sparse(last[None].astype(self.X.value.dtype))]
        return SparseWeights(sparse.vstack(blocks, "csr"), form.threshold_width)

    def duals(self, problem: Problem) -> SparseDuals:
        """A pair's multiplier is the mean of its two cells'."""
        own, q = self.own, len(self.n_relevant)
        listed = np.bincount(self.row_of_A, own.alpha, len(self.form.cost)) / (1 + (self.form.lower >= 0))
        sizes = np.concatenate([np.diff(each.start) for each in self.sets]).astype(np.int64)
        values = np.concatenate([each.value for each in self.sets], dtype=np.float64)
        rows = np.concatenate([each.column for each in self.sets]).view(np.int32)
        irrelevant = sparse.csr_matrix((values, rows, np.r_[0, sizes.cumsum()]), (q, self.form.X.shape[0]))
        if self.form.fit_intercept:
            # Small errors add up in an intercept, which is a sum of multipliers. Scaling some of them puts it right.
            excess = np.bincount(self.label, own.sign * (listed[self.row_of_A] - own.alpha), q) - self._common_shift()
            totals = np.asarray(irrelevant.sum(axis=1)).ravel()
            scales = np.clip(1 + excess / np.maximum(totals, 1e-300), 0.5, 2)
            irrelevant.data *= np.repeat(scales, sizes)
        return SparseDuals(problem, listed, irrelevant)

    def converge(self, tol: float, workers: Workers, most: int) -> Iterator[float]:
        """Sweep, and yield each estimate of the gap. A label is solved only as exactly as that makes worth while."""
        if self.is_cold:
            self.is_cold = False
            for level in FIRST_LEVELS:
                self.sweep(0.1, level, workers)
        gap = 1.0
        for number in range(most):
            if number:
                self.move_threshold()
            gap = self.sweep(max(0.2 * tol, min(0.05, 0.05 * gap)), 0.0, workers)
            yield gap


@dataclass(frozen=True)
class WorkingSet(Solver):
    """Dual coordinate descent for one label at a time, with sparse weights. It suits thousands of labels on text.

    Attributes
    ----------
    name : str
        "working-set".

    Examples
    --------
    >>> from prompt_opt import Problem, solve
    >>> problem = Problem.from_data([[1.0], [-1.0]], [[1], [0]], loss="squared_hinge", surrogate="adjacent")
    >>> solve(problem, WorkingSet()).converged
    True
    """

    stores_multipliers: ClassVar[bool] = False
    between_checks: ClassVar[int] = 20

    @property
    def name(self) -> str:
        return "working-set"

    def obstacle(self, problem: Problem) -> str | None:
        return by_label.obstacle(problem)

    def __call__(self, task: Task) -> Iterator[Iterate]:
        sets = WorkingSets(ByLabel.of(task.problem), task.problem.lam, task.scaled_dual.dtype.type, task.rng)
        if task.weights is not None:
            sets.begin_at(SparseWeights.of(task.problem, task.weights), task.workers)
        for n_iter, gap in enumerate(sets.converge(task.tol, task.workers, task.max_iter or 300), 1):
            kind = Iterate if gap <= task.tol else CheapIterate
            yield kind(n_iter, partial(sets.weights, task.workers), sets.duals(task.problem))
