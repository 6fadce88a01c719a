"""The search of `PROMPTCV`: a path of lam for each candidate, and for each weight of term 3."""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import cast

import numpy as np

from prompt_opt.common.estimator import with_parameters
from prompt_opt.common.partitions import Partitions
from prompt_opt.common.row_blocks import row_spans
from prompt_opt.common.types import Folds, Seed
from prompt_opt.features.column_stats import ColumnStats
from prompt_opt.models.fold_fits import FoldFits, Outcome
from prompt_opt.models.prompt import PROMPT
from prompt_opt.objective.losses import as_loss
from prompt_opt.objective.penalties import L2, as_penalty
from prompt_opt.selection.criteria import (
    NEARLY_PERFECT,
    Criterion,
    label_balance,
    label_examples,
    term_weight_candidates,
)
from prompt_opt.selection.held_out import CALIBRATION_CELLS, HeldOut, TrainingData, fold_losses, weighted_folds
from prompt_opt.selection.search import NEGLIGIBLE, Tried, climb, cross_validate, gains, has_turned
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.offsets import split_offset

FOLD_LOOSENESS = 3  # a fold's model is only compared with others, so its gap may be this many times `tol`
WEAKEST = 0.05  # lam · mean ‖x‖², below which the default path has nothing to gain
EXTRA_KERNEL_RANGE = (0.9, 30.0)  # of lam. Where a kernel beats a linear model, its best lam is in it or above it


def _parts(data: TrainingData) -> Partitions[Instances]:
    return Partitions([data]) if isinstance(data, Instances) else data.parts


def _totals(rows: Instances) -> np.ndarray:
    """The sum of the weights, and the number of rows that they stand for."""
    return np.array([rows.weights.sum(), np.maximum(rows.weights[rows.weights > 0], 1).sum()])


def _column_stats(rows: Instances) -> ColumnStats:
    X = split_offset(rows.X)[0]
    spans = row_spans(X.shape[0], X.size // max(X.shape[0], 1))
    return reduce(operator.add, (ColumnStats.of(X[span], rows.weights[span]) for span in spans))


def _fine_variance(stats: ColumnStats) -> float:
    """The total variance of the columns, less those that are far larger than the small ones.

    A large column, such as a year or a salary, is learned at a small lam, long before the others have begun to count.
    """
    variances = stats.variance[stats.varies]
    if not len(variances):
        return 1.0
    return float(variances[variances <= 100 * np.quantile(variances, 0.1, method="lower")].sum())


def _losses(outcomes: list[Outcome]) -> list[float]:
    return fold_losses([outcome.held_out for outcome in outcomes])


def _has_lost_or_turned(hopeless: float, noise: float, losses: list[float]) -> bool:
    """For a path that begins near its best lam: whether it is far behind, or its last step gained only by chance."""
    if len(losses) == 1:
        return losses[0] > hopeless
    return not gains(losses[-1], losses[-2], noise)


class PathSearch:
    """Tries candidates in turn on the same folds, and keeps their losses and the best one's held-out scores.

    With `may_skip`, a path covers only the part of `lams` that can matter.
    """

    def __init__(
        self,
        data: TrainingData,
        criterion: Criterion,
        lams: np.ndarray,
        may_skip: bool,
        cv: Folds | None,
        random_state: Seed,
        n_jobs: int | None,
    ) -> None:
        self.lams = lams
        self.may_skip = may_skip
        self.n_jobs = n_jobs
        sides = list(weighted_folds(data, cv, random_state))
        self.folds = [FoldFits(train, test, CALIBRATION_CELLS // len(sides)) for train, test in sides]
        if not self.folds:
            raise ValueError("cv gave no fold with weighted rows on both sides.")
        parts = _parts(data)
        self.label_balance = parts.total(label_balance)
        self.examples = parts.total(label_examples)
        weight, n_rows = parts.total(_totals)
        stats = parts.total(_column_stats)
        self.mean_squared_norm = 1 + (stats.variance + stats.mean**2).sum()  # the 1 is the intercept's
        self.fine_variance = _fine_variance(stats)
        self.growth = weight / np.mean(
            [_parts(train).total(_totals)[0] for train, _ in sides]
        )  # from a fold to the whole
        self.mean_weight = weight / n_rows
        self.noise = 0.5 / np.sqrt(n_rows)
        self.blind_losses: list[float] = []  # the least under each measure that gave way
        self._begin(criterion)

    def _begin(self, criterion: Criterion) -> None:
        self.criterion = criterion
        self.term_weights = term_weight_candidates(criterion, *self.label_balance)
        self.next_criterion = criterion.following(self.label_balance[0] > 0)
        self.is_too_easy = False  # the weakest setting was nearly perfect, so no other needs trying under this measure
        self.winner = 0
        self.kernel_range = (0.0, 1.0)
        self.least_loss = np.inf
        self.candidates: list[dict[str, object]] = []
        self.losses: list[np.ndarray] = []
        self.best_outcomes: list[Partitions[HeldOut]] = []
        self.best_start: np.ndarray | None = None
        self.starts: list[np.ndarray | None] = []  # each fold's best weights for the candidate that is being varied

    def take_start(self) -> np.ndarray | None:
        """Stacked weights of one fold's best model, if it kept any. It ends the search, and frees what that held."""
        start = None if self.best_start is None else self.best_start.T.ravel()
        self.best_start = None
        self.starts = []
        self.folds = []
        return start

    def _useful_range(self, model: PROMPT) -> tuple[int, int]:
        """The places in `lams` at which a path starts, and before which it may not end.

        At lam · ‖x‖² = 1, a single row can move its own scores by about the margin. Well below that the model
        hardly changes with lam. Kernel features have ‖x‖² near 1.
        """
        if not isinstance(as_penalty(model.penalty), L2):  # its grid starts where the first weight leaves zero
            return 0, len(self.lams) // 2
        strengths = self.lams * self.mean_weight
        if not model._reads_partitions():
            places = np.searchsorted(strengths, self.kernel_range)
        else:
            places = np.searchsorted(strengths, [WEAKEST / self.mean_squared_norm, 0.5 / self.fine_variance])
        first, earliest = places.clip(max=len(self.lams) - 1).tolist()
        return first, earliest

    def approach(self, model: PROMPT, place: int) -> int:
        """The place in `lams` from which to walk up to this one.

        Under a smooth loss, each solution predicts the next so well that a large lam is reached sooner by steps than
        from a cold start. Under the hinge it is not.
        """
        is_smooth_ridge = as_loss(model.loss).smooth and isinstance(as_penalty(model.penalty), L2)
        return min(place, self._useful_range(model)[1] + 1) if self.may_skip and is_smooth_ridge else place

    def _ends_first_path(self, stop: Callable[[list[float]], bool] | None, losses: list[float]) -> bool:
        self.is_too_easy = bool(self.next_criterion and self.criterion.is_quick and losses[0] < NEARLY_PERFECT)
        return self.is_too_easy or bool(stop and stop(losses))

    def _try(self, base: PROMPT, candidate: dict[str, object], place: int | None, gain: float) -> Tried:
        """Walk one path, from near the lam at `place` if that is given.

        It becomes the winner if it lowers the best loss so far by more than the share `gain`.
        """
        model = with_parameters(base, candidate)
        # Threads go to the folds where those are small and several, and otherwise to the solver.
        is_serial = len(self.folds) == 1 or self.folds[0].is_in_place(model)
        model.set_params(
            tol=min(FOLD_LOOSENESS * model.tol, max(model.tol, 0.1)), n_jobs=self.n_jobs if is_serial else None
        )
        starts = self.starts if place is not None and self.may_skip else [None] * len(self.folds)
        weakest, earliest = self._useful_range(model) if self.may_skip else (0, 0)
        is_warm = starts[0] is not None
        first = max(weakest, self.approach(model, (place or 0) - 1)) if self.may_skip else 0
        stop = partial(has_turned, noise=self.noise, earliest=earliest - first) if self.may_skip else None
        if is_warm:  # from the best model so far, whose lam is likely to be the best again
            first = cast(int, place)
            stop = partial(_has_lost_or_turned, self.least_loss + 2 * self.noise * abs(self.least_loss), self.noise)
        lams = self.lams[first:].tolist()
        if not self.losses and len(lams) > 1:
            stop = partial(self._ends_first_path, stop)
        paths = [
            fold.path(model, self.criterion, lams, start, may_estimate=self.may_skip)
            for fold, start in zip(self.folds, starts, strict=True)
        ]
        title = f"search {len(self.candidates) + 1}"
        found = cross_validate(paths, len(lams), _losses, stop, None if is_serial else self.n_jobs, title)
        if not self.losses or gains(found.least_loss, self.least_loss, gain):
            self.winner = len(self.losses)
            self.least_loss = found.least_loss
            self.best_outcomes = [outcome.held_out for outcome in found.outcomes]
            self.best_start = found.outcomes[0].weights
        if place is None or self.winner == len(self.losses):
            self.starts = [outcome.weights for outcome in found.outcomes]
        self.candidates.append(candidate)
        self.losses.append(np.pad(found.losses, ((first, 0), (0, 0)), constant_values=np.inf))
        return Tried(candidate, found.least_loss, first + found.best)

    def _is_blind(self) -> bool:
        """Whether the measure was the same for all the settings, or nearly perfect even for the weakest."""
        losses = np.array(self.losses).mean(axis=2)
        tried = losses[np.isfinite(losses)]
        if not self.criterion.is_quick:  # neither its scale nor its best value is known
            return len(tried) > 1 and bool(np.ptp(tried) <= 1e-12 * abs(tried[0]))
        return len(tried) > 1 and bool(np.ptp(tried) < NEGLIGIBLE or tried[0] < NEARLY_PERFECT)

    def run(
        self,
        base: PROMPT,
        candidates: Sequence[dict[str, object]],
        offset_scales: Sequence[float],
        kernels: Sequence[dict[str, object]] = (),
    ) -> None:
        """Try all the candidates, and again under another measure if this one cannot tell them apart.

        Each of the `kernels` is then tried with the winner's other settings. It must beat a linear model clearly.
        """
        for candidate in candidates:
            if not self.is_too_easy:
                self._try_candidate(base, candidate, offset_scales)
        linear = self.winner
        self.kernel_range = EXTRA_KERNEL_RANGE if kernels else self.kernel_range
        for kernel in () if self.is_too_easy else kernels:
            self._try(base, self.candidates[linear] | kernel, None, self.noise * (self.winner == linear))
        if self.next_criterion and (self.is_too_easy or self._is_blind()):
            self.blind_losses.append(
                max(self.least_loss, NEARLY_PERFECT) if self.criterion.is_quick else self.least_loss
            )
            self._begin(self.next_criterion)
            self.run(base, candidates, offset_scales, kernels)

    def _try_candidate(self, base: PROMPT, candidate: dict[str, object], offset_scales: Sequence[float]) -> None:
        """Try these settings, and then vary the weight of term 3 and the scale of the offset, one after the other.

        Each moves along its values for as long as that gains more than chance.
        """
        axes: dict[str, Sequence[object]] = {"offset_scale": offset_scales}
        if len(self.term_weights) > 1:
            axes = {"term_weights": self.term_weights, **axes}
        axes = {name: values for name, values in axes.items() if len(values) and name not in candidate}
        best = self._try(base, {**candidate, **{name: values[0] for name, values in axes.items()}}, None, 0)

        def vary(name: str, tried: Tried, value: object) -> Tried:
            # The best lam moves little from one value to the next.
            return self._try(base, {**tried.settings, name: value}, tried.place, self.noise)

        for name, values in () if self.is_too_easy else axes.items():
            best = climb(best, values[1:], partial(vary, name), self.noise)
