"""The one blend. `Blend`, `AutoPROMPT` and the rivals differ only in their members."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from prompt_opt.common.estimator import atomic_fit, draw_seeds
from prompt_opt.common.frames import weights_like
from prompt_opt.common.types import Folds, Matrix, MatrixLike, Seed
from prompt_opt.common.workers import blas_threads, worker_count
from prompt_opt.ensemble.context import FoldContext, Member
from prompt_opt.ensemble.coupling import fit_coupling
from prompt_opt.ensemble.mixture import Mixer, above_threshold
from prompt_opt.metrics.registry import Metric
from prompt_opt.models.base import LabelRanker
from prompt_opt.objective.predictor import LinearPredictor
from prompt_opt.selection.calibration import Calibrated, calibrate
from prompt_opt.selection.criteria import Criterion
from prompt_opt.selection.splits import check_partition, make_folds
from prompt_opt.targets.grades import Grades, GradesLike
from prompt_opt.targets.weights import as_counts, as_sample_weight, as_term_weights


class Mixture(NamedTuple):
    """scores = coupling(Σ weight · a member's scores − shift), less each row's own threshold."""

    members: list[Member]
    weights: np.ndarray
    shift: float
    coupling: LinearPredictor | None
    threshold: np.ndarray


class BlendBase(Calibrated, LabelRanker):
    """Subclasses have the parameters below, give their `_members`, and `_keep` what they need of the mixture."""

    random_state: Seed
    cv: Folds | None
    term_weights: Sequence[float] | None
    n_jobs: int | None
    metric: str | Metric = "pro_loss"
    couples_labels = True

    def _members(self, X: Matrix, context: FoldContext) -> tuple[list[Member], FoldContext]:
        """Each member with its out-of-fold scores, and the context with the term weights that they were given."""
        raise NotImplementedError

    def _keep(self, mixture: Mixture, context: FoldContext) -> None:
        """Refit the members that have weight, and store all that scoring needs."""
        raise NotImplementedError

    def _context(self, X: Matrix, grades: Grades, weights: np.ndarray, groups: ArrayLike | None) -> FoldContext:
        """The rows that have weight, and their folds."""
        (seed,) = draw_seeds(0 if self.random_state is None else self.random_state, 1)
        rows = np.flatnonzero(weights)
        folds = make_folds(self.cv, X, grades, seed, groups, weights)
        check_partition(folds, rows)
        if not all(len(train) for train, _ in folds):
            raise ValueError("In some fold every training row has a weight of 0. Drop those rows, or use more folds.")
        folds = [(np.searchsorted(rows, train), np.searchsorted(rows, test)) for train, test in folds if len(test)]
        grades = grades[rows]
        counts = as_counts(weights[rows])
        terms = as_term_weights(self.term_weights).tolist()
        criterion = Criterion(self.metric, self.term_weights)
        while (following := criterion.following(grades.has_irrelevant)) and criterion.needs_no_features(grades, counts):
            criterion = following
        self.metric_ = criterion.name
        return FoldContext(grades, terms, counts, folds, Mixer(grades, terms, counts), self.n_jobs, seed, criterion)

    @atomic_fit
    def fit(
        self,
        X: MatrixLike,
        y: GradesLike,
        sample_weight: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit to grades y. `mask` is true where a label is unknown, and `groups` goes to the splitter."""
        self._cut_measure()  # a wrong threshold is refused before any work
        sample_weight = weights_like(sample_weight, X, y)
        groups = weights_like(groups, X, y)
        X, grades = self._training_data(X, y, mask)
        weights = as_sample_weight(sample_weight, len(grades))
        context = self._context(X, grades, weights, groups)
        with blas_threads(worker_count(self.n_jobs)):
            members, context = self._members(X if weights.all() else X[weights > 0], context)
            held_out = np.array([member.held_out for member in members])
            member_weights, shift = context.mixer.blend(list(held_out))
            blended = np.tensordot(member_weights, held_out, 1) - shift
            coupling, blended = fit_coupling(blended, context) if self.couples_labels else (None, blended)
            threshold = context.mixer.threshold(blended)
            self._keep(Mixture(members, member_weights, shift, coupling, threshold), context)
        scores = above_threshold(blended, threshold)
        self.cv_loss_ = float(context.criterion(context.grades.values, scores, context.sample_weight))
        facts = {
            "examples": (context.grades.values > 0).sum(axis=0),
            "growth": context.sample_weight.sum() / context.fold_weights.sum(axis=1).mean(),
        }
        asked = Criterion(self.metric, self.term_weights)
        self._keep_calibration(calibrate(context.grades.values, scores, asked, context.sample_weight, **facts))
        return self
