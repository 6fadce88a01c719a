"""The squared hinge without term 1, a block of labels at a time, with sparse weights and sparse multipliers.

Nearly all the rows of A then set one irrelevant label below the threshold, and nearly all of those hold with room to
spare. They are never listed: a scan finds the few that do not. The other rows, of terms 2 and 4, are listed.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from scipy import sparse

from prompt_opt.common.compiling import compiled
from prompt_opt.common.matrices import compact, side_by_side
from prompt_opt.common.products import Csr, add_rows
from prompt_opt.common.workers import Workers
from prompt_opt.objective.base_problem import BaseProblem
from prompt_opt.objective.block_design import BlockDesign
from prompt_opt.objective.certificate import Bound, UnstoredDuals
from prompt_opt.objective.grade_pairs import GradedPairs
from prompt_opt.objective.losses import SquaredHinge
from prompt_opt.objective.pairs import END, FIRST, HIGHER
from prompt_opt.objective.predictor import SparseWeights

BLOCK = 64  # labels


class Violations(NamedTuple):
    """For each label of a block: how many of its irrelevant cells a scan listed, their rows, and 1 − their margins."""

    size: np.ndarray
    row: np.ndarray
    amount: np.ndarray

    @classmethod
    def room_for(cls, n_rows: int) -> "Violations":
        return cls(
            np.zeros(BLOCK, np.int64), np.empty((BLOCK, n_rows), np.uint32), np.empty((BLOCK, n_rows), np.float32)
        )


@compiled
def _scan(
    X: Csr,
    W: np.ndarray,
    thresholds: np.ndarray,
    offset: np.ndarray,
    listed: Csr,
    first: int,
    costs: np.ndarray,
    level: float,
    found: Violations,
    outputs: np.ndarray,
    losses: np.ndarray,
) -> None:
    """One block's outputs in every row. See `ByLabel.scan`."""
    width = len(losses)
    amounts = np.empty(W.shape[1], W.dtype)  # 1 − margin, were the label irrelevant
    least = W.dtype.type(level)
    found.size[:] = 0
    for i in range(len(thresholds)):
        amounts[:] = 1 - thresholds[i]
        for entry in range(X.start[i], X.start[i + 1]):
            value = X.value[entry]
            feature = X.column[entry]
            for k in range(len(amounts)):
                amounts[k] += value * W[feature, k]
        for k in range(offset.shape[1]):
            amounts[k] += offset[i, k]
        for entry in range(listed.start[i], listed.start[i + 1]):
            place = np.int64(listed.column[entry]) - first
            if 0 <= place < width:
                outputs[entry] = amounts[place] - 1
                amounts[place] = least
        hits = np.int32(0)
        for k in range(width):
            hits += np.int32(amounts[k] > least)
        if hits == 0 or costs[i] == 0:
            continue
        for k in range(width):
            if amounts[k] > least:
                losses[k] += costs[i] * amounts[k] ** 2
                found.row[k, found.size[k]] = i
                found.amount[k, found.size[k]] = amounts[k]
                found.size[k] += 1


def _kinds_of_run(pairs: GradedPairs) -> tuple[np.ndarray, np.ndarray]:
    """Each run's instance, and that instance's number of relevant labels, which is the threshold's slot."""
    n = pairs.shape[0]
    owner = np.repeat(np.arange(n), np.diff(pairs.listed.start))
    instance = np.repeat(np.arange(n), np.diff(pairs.run_start))
    return instance, np.bincount(owner[pairs.listed.grade > 0], minlength=n)[instance]


def obstacle(problem: BaseProblem) -> str | None:
    """Why a problem is not of this kind, if it is not."""
    design, pairs = problem.design, problem.pairs
    if type(problem.loss) is not SquaredHinge or not problem.regulariser.is_ridge:
        return "needs the squared hinge and the penalty 'l2'"
    if not (problem.is_local and isinstance(pairs, GradedPairs)):
        return "needs grades, with all the rows in one process"
    if not (design.all_common or (isinstance(design, BlockDesign) and not design.has_own_features)):
        return "needs features that all the labels share"
    threshold = _kinds_of_run(pairs)[1]
    if ((pairs.slots[:, HIGHER] < threshold) & (pairs.slots[:, FIRST] > threshold)).any():
        return "cannot take term 1, which couples every two labels. Give surrogate='adjacent'"
    return None


@dataclass(frozen=True, eq=False)
class ByLabel:
    """Such a problem, with its rows of A in two kinds. Costs are without lam."""

    X: sparse.csr_matrix  # with the intercept's column
    listed: sparse.csr_matrix  # n × q: each row's relevant and unknown cells, which are numbered in this order
    irrelevant_cost: np.ndarray  # of each irrelevant cell of a row
    higher: np.ndarray  # for each listed row of A: its higher cell,
    lower: np.ndarray  # its lower cell, or −1 for the threshold,
    cost: np.ndarray  # and its cost
    offset: np.ndarray  # n × q, or n × 0
    threshold_width: int  # the threshold has weights for this many of the last features
    fit_intercept: bool

    @classmethod
    def of(cls, problem: BaseProblem) -> "ByLabel":
        design, pairs = problem.design, cast(GradedPairs, problem.pairs)
        n = problem.n_instances
        ones = np.ones((n, int(design.fit_intercept and not design.all_common)))
        X = compact(sparse.csr_matrix(side_by_side(design.common, ones)))
        start, label, grade = pairs.listed
        listed = sparse.csr_matrix((grade, label, start), (n, problem.n_labels))

        instance, threshold = _kinds_of_run(pairs)
        slots = pairs.slots.astype(np.int64)
        is_term_3 = slots[:, HIGHER] == threshold
        irrelevant_cost = np.bincount(instance[is_term_3], pairs.run_cost[is_term_3], n)
        lengths = (slots[:, END] - slots[:, FIRST]) * ~is_term_3
        run = np.repeat(np.arange(len(slots)), lengths)
        lower_slot = slots[run, FIRST] + np.arange(len(run)) - (lengths.cumsum() - lengths)[run]
        first_cell = start[instance[run]]
        lower = np.where(lower_slot == threshold[run], -1, first_cell + lower_slot)
        offset = np.empty((n, 0)) if pairs.offset is None else pairs.offset
        higher = first_cell + slots[run, HIGHER]
        width = int(design.widths[-1])
        return cls(X, listed, irrelevant_cost, higher, lower, pairs.run_cost[run], offset, width, design.fit_intercept)

    def for_labels(self, labels: np.ndarray) -> "ByLabel":
        """Some labels alone, in rising order, at the costs that they have among all. Their pairs with others go."""
        is_kept = np.isin(self.listed.indices, labels)
        renumbered = np.r_[np.cumsum(is_kept) - 1, -1]
        rows = is_kept[self.higher] & np.r_[is_kept, True][self.lower]
        start = np.r_[0, np.cumsum(is_kept)][self.listed.indptr]
        cells = self.listed.data[is_kept], np.searchsorted(labels, self.listed.indices[is_kept]), start
        return replace(
            self,
            listed=sparse.csr_matrix(cells, (self.X.shape[0], len(labels))),
            higher=renumbered[self.higher[rows]],
            lower=renumbered[self.lower[rows]],
            cost=self.cost[rows],
            offset=self.offset[:, labels] if self.offset.size else self.offset,
        )

    @property
    def blocks(self) -> list[slice]:
        q = self.listed.shape[1]
        return [slice(first, min(first + BLOCK, q)) for first in range(0, q, BLOCK)]

    @cached_property
    def cell_row(self) -> np.ndarray:
        return np.repeat(np.arange(self.X.shape[0]), np.diff(self.listed.indptr))

    @cached_property
    def _listed_cells(self) -> Csr:
        return Csr.of(self.listed)

    def offsets_at(self, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return self.offset[rows, labels] if self.offset.size else np.zeros(len(rows))

    def scan(
        self, X: Csr, block: slice, weights: np.ndarray, thresholds: np.ndarray, scores: np.ndarray, level: float = 0.0
    ) -> tuple[np.ndarray, Violations]:
        """Each label's Σ C·ℓ over the irrelevant cells whose margin is below 1 − `level`, and those cells.

        `weights` has a row for each label of the block. `scores` gets the scores of the block's listed cells.
        """
        W = np.zeros((weights.shape[1], BLOCK), weights.dtype)
        W[:, : len(weights)] = weights.T
        losses = np.zeros(len(weights))
        found = Violations.room_for(len(thresholds))
        offset = np.ascontiguousarray(self.offset[:, block])
        _scan(
            X,
            W,
            thresholds,
            offset,
            self._listed_cells,
            block.start,
            self.irrelevant_cost,
            level,
            found,
            scores,
            losses,
        )
        return losses, found

    def listed_margins(self, scores: np.ndarray) -> np.ndarray:
        return scores[self.higher] - np.r_[scores, 0][self.lower]


@dataclass(frozen=True, eq=False)
class SparseDuals(UnstoredDuals):
    """α ≥ 0 for each listed row of A, and a sparse q × n matrix of those of the irrelevant cells."""

    listed: np.ndarray
    irrelevant: sparse.csr_matrix

    @cached_property
    def _form(self) -> ByLabel:
        return ByLabel.of(self.problem)

    @cached_property
    def _feasible(self) -> tuple[np.ndarray, sparse.csr_matrix]:
        """Both kinds, less any that is negative or belongs to no row of A."""
        form = self._form
        irrelevant = self.irrelevant.T.tocsr()
        irrelevant.sum_duplicates()
        is_listed = sparse.csr_matrix(
            (np.ones(form.listed.nnz), form.listed.indices, form.listed.indptr), irrelevant.shape
        )
        irrelevant = irrelevant - irrelevant.multiply(is_listed.sorted_indices())
        irrelevant.data *= (irrelevant.data > 0) & np.repeat(form.irrelevant_cost > 0, np.diff(irrelevant.indptr))
        irrelevant.eliminate_zeros()
        return np.maximum(self.listed, 0), irrelevant.T.tocsr()

    def _as_array(self) -> np.ndarray:
        listed, irrelevant = self._feasible
        instance, higher, lower, cost = self.problem.pairs.rows()
        is_term_3 = higher == self.problem.n_labels
        alpha = np.empty(len(self))
        alpha[~is_term_3] = listed
        alpha[is_term_3] = irrelevant.toarray()[lower[is_term_3], instance[is_term_3]]
        return alpha / (self.problem.lam * cost)

    def bracket(self, weights: Any, workers: Workers) -> tuple[float, Bound]:
        """P = ½‖w‖² + lam · Σ C·max(0, 1 − z)², and D = Σ [α(1 − b) − α²/(4·lam·C)] − ½‖Aᵀα‖²."""
        form, lam = self._form, self.problem.lam
        n, q = form.listed.shape
        X = Csr.of(form.X)
        W = cast(SparseWeights, weights).matrix
        thresholds = form.X @ W[q].toarray()[0].astype(np.float64)
        scores = np.zeros(form.listed.nnz)

        listed, irrelevant = self._feasible
        net = np.bincount(form.higher, listed, form.listed.nnz)
        net -= np.bincount(form.lower + 1, listed, form.listed.nnz + 1)[1:]
        of_listed = sparse.csr_matrix((net, (form.listed.indices, form.cell_row)), (q, n))
        output_duals = Csr.of(of_listed - irrelevant)

        def block_sums(block: slice) -> np.ndarray:
            """The irrelevant cells' loss, ‖w‖² and ‖Aᵀα‖², and then the sum of the labels' parts of Aᵀα."""
            own = W[block].toarray().astype(np.float64, copy=False)
            losses, _ = form.scan(X, block, own, thresholds, scores)
            adjoint = np.zeros_like(own)
            add_rows(X, output_duals, block.start, 1.0, adjoint)
            return np.r_[losses.sum(), np.vdot(own, own), np.vdot(adjoint, adjoint), adjoint.sum(axis=0)]

        (loss, squares, adjoint_squares), summed = np.split(workers.total(block_sums, form.blocks), [3])
        loss += form.cost @ np.maximum(1 - form.listed_margins(scores), 0) ** 2
        objective = (squares + np.square(W[q].data, dtype=np.float64).sum()) / 2 + lam * loss

        adjoint_squares += np.square(summed[len(summed) - form.threshold_width :]).sum()  # the threshold's part
        shifts = form.listed_margins(form.offsets_at(form.cell_row, form.listed.indices))
        gain = listed @ (1 - shifts - listed / (4 * lam * form.cost))
        cells = irrelevant.tocoo()
        costs = lam * form.irrelevant_cost[cells.col]
        gain += cells.data @ (1 + form.offsets_at(cells.col, cells.row) - cells.data / (4 * costs))
        return float(objective), Bound(float(np.nan_to_num(gain - adjoint_squares / 2, nan=-np.inf)), 1.0)
