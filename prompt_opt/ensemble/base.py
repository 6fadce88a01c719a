"""The one blend. `Blend`, `AutoPROMPT` and the rivals differ only in their members."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from prompt_opt.common.estimator import atomic_fit, fixed_seed
from prompt_opt.common.types import ArrayLike, Folds, MatrixLike, Seed
from prompt_opt.common.workers import blas_threads, worker_count
from prompt_opt.ensemble.context import FoldContext, Member
from prompt_opt.ensemble.coupling import fit_coupling
from prompt_opt.ensemble.mixture import Mixer, above_threshold
from prompt_opt.metrics.registry import Metric
from prompt_opt.models.calibrated import Calibrated
from prompt_opt.objective.predictor import LinearPredictor
from prompt_opt.selection.calibration import calibrate
from prompt_opt.selection.criteria import Criterion
from prompt_opt.selection.splits import check_partition, make_folds
from prompt_opt.targets.grades import GradesLike
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.weights import as_counts, as_term_weights


class Mixture(NamedTuple):
    """scores = coupling(Σ weight · a member's scores − shift), less each row's own threshold."""

    members: list[Member]
    weights: np.ndarray
    shift: float
    coupling: LinearPredictor | None
    threshold: np.ndarray


class BlendBase(Calibrated):
    """Subclasses have the parameters below, give their `_members`, and `_keep` what they need of the mixture."""

    random_state: Seed
    cv: Folds | None
    term_weights: Sequence[float] | None
    n_jobs: int | None
    metric: str | Metric = "pro_loss"
    couples_labels = True

    def _members(self, context: FoldContext) -> tuple[list[Member], FoldContext]:
        """Each member with its out-of-fold scores, and the context with the term weights that they were given."""
        raise NotImplementedError

    def _keep(self, mixture: Mixture, context: FoldContext) -> None:
        """Refit the members that have weight, and store all that scoring needs."""
        raise NotImplementedError

    def _context(self, data: Instances) -> FoldContext:
        seed = fixed_seed(self.random_state)
        weighted = np.flatnonzero(data.weights)
        folds = make_folds(self.cv, data, seed)
        check_partition(folds, weighted)
        if not all(len(train) for train, _ in folds):
            raise ValueError("In some fold every training row has a weight of 0. Drop those rows, or use more folds.")
        folds = [(weighted.searchsorted(train), weighted.searchsorted(test)) for train, test in folds if len(test)]
        rows = data if data.weights.all() else data[weighted]
        rows = replace(rows, weights=as_counts(rows.weights))
        terms = as_term_weights(self.term_weights).tolist()
        criterion = Criterion(self.metric, self.term_weights)
        following = criterion.following(rows.grades.has_irrelevant)
        while following and criterion.is_perfect_without_features(rows.grades, rows.weights):
            criterion = following
            following = criterion.following(rows.grades.has_irrelevant)
        self.metric_ = criterion.name
        return FoldContext(rows, terms, folds, Mixer(rows.grades, terms, rows.weights), self.n_jobs, seed, criterion)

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
        context = self._context(self._training_data(X, y, sample_weight, mask, groups).only)
        with blas_threads(worker_count(self.n_jobs)):
            members, context = self._members(context)
            held_out = np.array([member.held_out for member in members])
            member_weights, shift = context.mixer.blend(list(held_out))
            blended = np.tensordot(member_weights, held_out, 1) - shift
            coupling, blended = fit_coupling(blended, context) if self.couples_labels else (None, blended)
            threshold = context.mixer.threshold(blended)
            self._keep(Mixture(members, member_weights, shift, coupling, threshold), context)
        scores = above_threshold(blended, threshold)
        self.cv_loss_ = float(context.criterion(context.rows.grades.values, scores, context.rows.weights))
        facts = {"examples": (context.rows.grades.values > 0).sum(axis=0), "units": context.rows.units(2)}
        asked = Criterion(self.metric, self.term_weights)
        self._keep_calibration(calibrate(context.rows.grades.values, scores, asked, context.rows.weights, **facts))
        return self
