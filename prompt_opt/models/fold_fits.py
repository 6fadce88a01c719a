"""One fold of `PROMPTCV`'s search: its fits along a path of lam, each judged on the held-out rows."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from prompt_opt.common.partitions import Partitions
from prompt_opt.common.products import product
from prompt_opt.common.types import Matrix
from prompt_opt.models.many_labels import rough_path
from prompt_opt.models.prompt import PROMPT
from prompt_opt.objective import by_label
from prompt_opt.objective.by_label import ByLabel
from prompt_opt.objective.losses import as_loss
from prompt_opt.objective.predictor import SparsePredictor
from prompt_opt.objective.shared_design import stays_in_place
from prompt_opt.selection.criteria import Criterion
from prompt_opt.selection.held_out import HeldOut, held_out
from prompt_opt.selection.splits import split_instances
from prompt_opt.solvers.estimates import can_estimate, estimate_path
from prompt_opt.solvers.protocol import Memory
from prompt_opt.targets.instances import Instances

MAX_SCORES = 10_000_000  # rows × labels, past which the threads go to the solver and not to the folds


class Outcome(NamedTuple):
    held_out: Partitions[HeldOut]
    weights: Any = None  # arranged, if another solve can start from them


def _linear_scores(weights: np.ndarray, X: Matrix) -> np.ndarray:
    """From arranged weights, whose last row may be the intercepts."""
    d = X.shape[1]
    outputs = product(X.astype(weights.dtype, copy=False), weights[:d]) + weights[d:].sum(axis=0)
    return np.subtract(outputs[:, :-1], outputs[:, -1:], dtype=np.float64)


def _with_offset(predictor: Callable[[Matrix], np.ndarray], offset_scale: float, rows: Instances) -> np.ndarray:
    scores = predictor(rows.X)
    return scores if rows.offset is None else scores + offset_scale * rows.offset


class FoldFits:
    """`train` and `test` are all the rows, under weights that are 0 on the other side. `cells` scores are kept."""

    def __init__(self, train: Partitions[Instances], test: Partitions[Instances], cells: int) -> None:
        self.train = train
        self.test = test
        self.cells = max(1, cells // len(test.parts))
        self.memory: dict[bool, Memory] = defaultdict(Memory)  # by `fit_intercept`

    def is_large(self, model: PROMPT) -> bool:
        """Whether the folds should be fitted one after another."""
        if not self.train.is_local:
            return True
        rows = self.train.only
        return model._is_linear() and bool(stays_in_place(rows.X) or np.prod(rows.grades.shape) > MAX_SCORES)

    @cached_property
    def _training_rows(self) -> Partitions[Instances]:
        """A copy of the training rows, unless X is too large for that."""
        if not self.train.is_local or stays_in_place(self.train.only.X):
            return self.train
        return Partitions([self.train.only[np.flatnonzero(self.train.only.weights)]])

    def path(
        self,
        model: PROMPT,
        criterion: Criterion,
        lams: list[float],
        start: Any,
        may_estimate: bool,
        labels: np.ndarray | None = None,
    ) -> Iterator[Outcome]:
        """The outcome at each lam. With `may_estimate`, a smooth linear model is fitted only roughly, from `start`.

        If it takes the labels apart, it is then fitted to these `labels` alone, and judged on them.
        """

        def judged(predictor: Callable[[Matrix], np.ndarray], rows: Partitions[Instances]) -> Partitions[HeldOut]:
            predict = partial(_with_offset, predictor, model.offset_scale)
            return rows.map(partial(held_out, criterion, self.cells, predict))

        if not model._is_linear():  # the test rows' features are then computed once for the whole path
            fold = np.flatnonzero(self.train.only.weights), np.flatnonzero(self.test.only.weights)
            train = split_instances(model, self.train.only, fold)[0]
            test = split_instances(model, self.test.only, fold)[1]
            for scores in model._scores_along(Partitions([train]), test.X, lams):
                yield Outcome(judged(np.asarray, Partitions([test.with_features(scores)])))
            return
        if may_estimate and model.flat_threshold:
            problem, _ = model._formulate(self._training_rows)
            if problem.total_cost and not by_label.obstacle(problem):
                form, tested = ByLabel.of(problem), self.test
                if labels is not None:
                    form, tested = form.for_labels(labels), tested.map(partial(Instances.of_labels, labels=labels))
                for rough in rough_path(form, lams, model.tol, model.n_jobs):
                    predictor = SparsePredictor.of(rough, model.fit_intercept)
                    yield Outcome(judged(predictor, tested), rough if labels is None else None)
                return
        if may_estimate and model.solver == "auto" and not model.flat_threshold and as_loss(model.loss).smooth:
            problem, _ = model._formulate(self._training_rows)
            if can_estimate(problem):
                memory = self.memory[bool(model.fit_intercept)]
                for weights in estimate_path(problem, lams, start, memory, model.n_jobs):
                    yield Outcome(judged(partial(_linear_scores, weights), self.test), weights)
                return
        for _, solved in model._solutions(self._training_rows, lams):
            yield Outcome(judged(solved, self.test))
