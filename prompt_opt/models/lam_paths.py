"""The paths of `PROMPTCV`'s search: for some settings, which values of lam to try, and on which folds."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from prompt_opt.common.estimator import with_parameters
from prompt_opt.common.partitions import Partitions
from prompt_opt.common.row_blocks import row_spans
from prompt_opt.features.column_stats import ColumnStats
from prompt_opt.models.fold_fits import FoldFits, Outcome
from prompt_opt.models.many_labels import ROUGH_GAP, sampled_labels
from prompt_opt.models.prompt import PROMPT
from prompt_opt.objective.losses import as_loss
from prompt_opt.objective.penalties import L2, as_penalty
from prompt_opt.selection.criteria import Criterion
from prompt_opt.selection.held_out import CALIBRATION_CELLS, Side, on_side, unit_numbers
from prompt_opt.selection.search import Path, Settings, Trial, has_turned
from prompt_opt.targets.instances import Instances

FOLD_LOOSENESS = 3  # a fold's model is only compared with others, so its gap may be this many times `tol`
WEAKEST = 0.05  # lam · mean ‖x‖², below which the default path has nothing to gain


def _totals(rows: Instances) -> np.ndarray:
    """The sum of the weights, and the number of rows that they stand for."""
    return np.array([rows.weights.sum(), np.maximum(rows.weights[rows.weights > 0], 1).sum()])


def _column_stats(rows: Instances) -> ColumnStats:
    spans = row_spans(len(rows), rows.X.size // max(len(rows), 1))
    return reduce(operator.add, (ColumnStats.of(rows.X[span], rows.weights[span]) for span in spans))


def _linear_range(stats: ColumnStats) -> tuple[float, float]:
    """The lam at which a linear model's path starts, and the one before which it may not end.

    At lam · ‖x‖² = 1, a single row can move its own scores by about the margin. Well below that the model hardly
    changes with lam. A large column, such as a year or a salary, is learned at a small lam, long before the others
    have begun to count. So the end goes by the variance of the other columns.
    """
    mean_squared_norm = 1 + (stats.variance + stats.mean**2).sum()  # the 1 is the intercept's
    variances = stats.variance[stats.varies]
    if not len(variances):
        return WEAKEST / mean_squared_norm, 0.5
    is_small = variances <= 100 * np.quantile(variances, 0.1, method="lower")
    return WEAKEST / mean_squared_norm, 0.5 / variances[is_small].sum()


def _with_groups(rows: Instances, groups: np.ndarray) -> Instances:
    return replace(rows, groups=groups)


def _has_lost_or_turned(best_loss: float, noise: float, losses: list[float]) -> bool:
    """For a path that begins near its best lam: whether it is far behind, or its last step gained only by chance."""
    if len(losses) == 1:
        return losses[0] > best_loss + 2 * noise * abs(best_loss)
    return not losses[-1] < losses[-2] - noise * abs(losses[-2])


class LamPaths:
    """Makes the path of lam for any settings, on the folds of one coding of the data.

    With `may_skip`, a path covers only the part of `lams` that can matter. `kernel_range` is as `_linear_range`, for
    the features of a kernel or of LIFT, which have ‖x‖² near 1.
    """

    def __init__(
        self,
        base: PROMPT,
        data: Partitions[Instances],
        sides: list[tuple[Side, Side]],
        lams: np.ndarray,
        may_skip: bool,
        kernel_range: tuple[float, float],
    ) -> None:
        self.base = base
        self.data = data
        self.lams = lams
        self.may_skip = may_skip
        self.kernel_range = kernel_range
        cells = CALIBRATION_CELLS // len(sides)
        self.folds = [FoldFits(on_side(data, train), on_side(data, test), cells) for train, test in sides]
        weight, n_rows = data.total(_totals)
        self.growth = weight / np.mean([fold.train.total(_totals)[0] for fold in self.folds])  # from a fold to all
        self.mean_weight = weight / n_rows
        self.noise = 0.5 / np.sqrt(n_rows)  # the share by which two held-out losses may differ by chance

    @cached_property
    def linear_range(self) -> tuple[float, float]:
        return _linear_range(self.data.total(_column_stats))

    def _useful_places(self, model: PROMPT) -> tuple[int, int]:
        """The places in `lams` at which a path starts, and before which it may not end."""
        if not isinstance(as_penalty(model.penalty), L2):  # its grid starts where the first weight leaves zero
            return 0, len(self.lams) // 2
        ends = self.linear_range if model._is_linear() else self.kernel_range
        first, earliest = np.searchsorted(self.lams * self.mean_weight, ends).clip(max=len(self.lams) - 1).tolist()
        return first, earliest

    def start_of_walk(self, model: PROMPT, place: int) -> int:
        """The place in `lams` from which to walk up to this one.

        Under a smooth loss, each solution predicts the next so well that a large lam is reached sooner by steps than
        from a cold start. Under the hinge it is not.
        """
        is_smooth = as_loss(model.loss).smooth and isinstance(as_penalty(model.penalty), L2)
        if self.may_skip and is_smooth and not model.flat_threshold:
            return min(place, self._useful_places(model)[1] + 1)
        return place

    def _fold_model(self, settings: Settings) -> tuple[PROMPT, int | None]:
        """A fold's model, and the threads for the folds. Unless those are small and several, the solver has them."""
        model = with_parameters(self.base, settings)
        model.tol = min(FOLD_LOOSENESS * model.tol, max(model.tol, 0.1))
        if len(self.folds) == 1 or self.folds[0].is_large(model):
            return model, None
        fold_jobs, model.n_jobs = model.n_jobs, None
        return model, fold_jobs

    def like_last_fit(
        self, settings: Settings, place: int, starts: Sequence[Any], data: Partitions[Instances]
    ) -> list[Outcome]:
        """The winner's folds again, with scores that are on the scale of the last fit's.

        lam multiplies a sum over the rows, so at one lam a fold is regularised more than the last fit is. Its weights
        or its intercepts are then smaller, whichever the penalty holds back. lam · `growth` puts that right.
        `data` says which rows form a unit.
        """
        model, _ = self._fold_model(settings)
        lam = float(self.lams[place] * self.growth)
        outcomes = []
        units = unit_numbers(data)
        for fold, start in zip(self.folds, starts, strict=True):
            fold.test = fold.test.map(_with_groups, units.parts)
            outcomes.append(next(fold.path(model, Criterion(), [lam], start, self.may_skip)))
        return outcomes

    def path(self, criterion: Criterion, settings: Settings, neighbour: Trial[Outcome] | None) -> Path[Outcome]:
        """The best lam moves little from a neighbour's, so the path starts there."""
        model, fold_jobs = self._fold_model(settings)
        if self.may_skip and model.flat_threshold:
            model.tol = max(model.tol, ROUGH_GAP)
        starts: list[np.ndarray | None] = [None] * len(self.folds)
        stop: Callable[[list[float]], bool] | None
        if not self.may_skip:
            first, stop = 0, None
        elif neighbour is not None and (neighbour.outcomes[0].weights is not None or model.flat_threshold):
            starts = [outcome.weights for outcome in neighbour.outcomes]
            first = neighbour.place
            stop = partial(_has_lost_or_turned, neighbour.loss, self.noise)
        else:
            first, earliest = self._useful_places(model)
            if neighbour is not None:
                first = max(first, self.start_of_walk(model, neighbour.place - 1))
            noise = self.noise / 4 if model.flat_threshold else self.noise  # on a sample, one more step costs little
            stop = partial(has_turned, noise=noise, earliest=earliest - first)
        lams = self.lams[first:].tolist()
        labels = sampled_labels(self.data.only) if model.flat_threshold and criterion.is_quick else None
        folds = [
            fold.path(model, criterion, lams, start, self.may_skip, labels)
            for fold, start in zip(self.folds, starts, strict=True)
        ]
        return Path(folds, len(self.lams), first, stop, fold_jobs, "search")
