"""One fold of `PROMPTCV`'s search: its fits along a path of lam, each judged on the held-out rows."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

import numpy as np

from prompt_opt.cluster.data import PartitionedData
from prompt_opt.common.partitions import Partitions
from prompt_opt.common.products import product
from prompt_opt.models.margin import Features
from prompt_opt.models.prompt import PROMPT
from prompt_opt.objective.losses import as_loss
from prompt_opt.objective.shared_design import stays_in_place
from prompt_opt.selection.criteria import Criterion
from prompt_opt.selection.held_out import HeldOut, TrainingData, held_out
from prompt_opt.selection.learners import score_path
from prompt_opt.solvers.estimates import can_estimate, estimate_path
from prompt_opt.targets.grades import Grades
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.offsets import split_offset

MAX_SCORES = 10_000_000  # rows × labels, past which a fold is not scored all at once


class Outcome(NamedTuple):
    held_out: Partitions[HeldOut]
    weights: np.ndarray | None = None  # arranged, if another solve can start from them


def _linear_scores(weights: np.ndarray, offset_scale: float, X: Features) -> np.ndarray:
    """From arranged weights, whose last row may be the intercepts."""
    X, offset = split_offset(X)
    d = X.shape[1]
    outputs = product(X.astype(weights.dtype, copy=False), weights[:d]) + weights[d:].sum(axis=0)
    scores = np.subtract(outputs[:, :-1], outputs[:, -1:], dtype=np.float64)
    return scores if offset is None else scores + offset_scale * offset


def _with_offset_added(predictor: Any, offset_scale: float, X: Features) -> np.ndarray:
    X, offset = split_offset(X)
    return predictor(X) if offset is None else predictor(X) + offset_scale * offset


class FoldFits:
    """`train` and `test` are all the rows, under weights that are 0 on the other side. `cells` scores are kept."""

    def __init__(self, train: TrainingData, test: Partitions[Instances], cells: int) -> None:
        self.train = train
        self.test = test
        self.cells = max(1, cells // len(test.parts))
        self.memory: dict[bool, dict[str, Any]] = {True: {}, False: {}}  # by `fit_intercept`

    def is_in_place(self, model: PROMPT) -> bool:
        """Whether the fold is too large to be scored all at once."""
        if isinstance(self.train, PartitionedData):
            return True
        is_large = stays_in_place(split_offset(self.train.X)[0]) or np.prod(self.train.grades.shape) > MAX_SCORES
        return bool(model._reads_partitions() and is_large)

    @cached_property
    def _training_rows(self) -> tuple[Features, Grades, np.ndarray | None]:
        """A copy of the training rows, unless X is too large for that."""
        if isinstance(self.train, PartitionedData):
            return self.train, self.train.extremes, None
        X, grades, weights, _ = self.train
        if stays_in_place(split_offset(X)[0]):
            return X, grades, weights
        rows = np.flatnonzero(weights)
        return X[rows], grades[rows], weights[rows]

    def path(
        self, model: PROMPT, criterion: Criterion, lams: list[float], start: np.ndarray | None, may_estimate: bool
    ) -> Iterator[Outcome]:
        """The outcome at each lam. With `may_estimate`, a smooth linear model is fitted only roughly, from `start`."""
        judge = partial(held_out, criterion, self.cells)
        if may_estimate and model._reads_partitions() and model.solver == "auto" and as_loss(model.loss).smooth:
            problem, _ = model._posed(*self._training_rows, 0)
            if can_estimate(problem):
                memory = self.memory[bool(model.fit_intercept)]
                for weights in estimate_path(problem, lams, start, memory, model.n_jobs):
                    predict = partial(_linear_scores, weights, model.offset_scale)
                    yield Outcome(self.test.map(partial(judge, predict)), weights)
                return
        if self.is_in_place(model):
            for _, predictor in model._solved(*self._training_rows, lams):
                yield Outcome(self.test.map(partial(judge, partial(_with_offset_added, predictor, model.offset_scale))))
            return
        rows = cast(Instances, self.train)
        test_weights = self.test.parts[0].weights
        test_rows = np.flatnonzero(test_weights)
        for scores in score_path(model, "lam", lams, rows, (np.flatnonzero(rows.weights), test_rows)):
            scored = Instances(scores, rows.grades[test_rows], test_weights[test_rows])
            yield Outcome(Partitions([held_out(criterion, scores.size, np.asarray, scored)]))
