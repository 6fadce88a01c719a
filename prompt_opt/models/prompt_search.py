"""The search of `PROMPTCV`: its axes, and its turn to another measure where one cannot tell the settings apart."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from prompt_opt.common.estimator import fixed_seed, with_parameters
from prompt_opt.common.partitions import Partitions
from prompt_opt.common.types import Folds
from prompt_opt.features.kernels import landmark_count
from prompt_opt.models.fold_fits import Outcome
from prompt_opt.models.lam_paths import LamPaths
from prompt_opt.models.many_labels import sampled_rows
from prompt_opt.models.prompt import PROMPT
from prompt_opt.objective.penalties import L2, as_penalty
from prompt_opt.selection.criteria import NEARLY_PERFECT, Criterion, label_balance, term_weight_axis
from prompt_opt.selection.held_out import fold_losses, fold_sides
from prompt_opt.selection.search import Axis, Path, Search, Settings, Trial, search
from prompt_opt.targets.instances import Instances

MOST_FOR_KERNELS = 5_000_000  # rows × labels, where a row counts at least 50 labels
KERNEL_RANGE = (0.0, 1.0)  # of lam, as in `LamPaths`
EXTRA_KERNEL_RANGE = (0.9, 30.0)  # where a kernel beats a linear model, its best lam is in this range or above it


class Codings:
    """The training data under each coding of its features. A matrix has only one, and text has more."""

    axes: Sequence[Axis] = ()

    def __init__(self, data: Partitions[Instances]) -> None:
        self.first = data

    def changes_nothing(self, coding: Settings) -> bool:
        return False

    def data(self, coding: Settings) -> Partitions[Instances]:
        return self.first

    def sample(self, rows: np.ndarray) -> "Codings":
        """The same codings of some of the rows."""
        return Codings(Partitions([self.first.only[rows]]))

    def split(self, settings: Settings) -> tuple[Settings, Settings]:
        """Those of the settings that are the model's, and those that are the coding's."""
        names = {name for axis in self.axes for value in axis.values for name in value}
        coding = {name: value for name, value in settings.items() if name in names}
        return {name: value for name, value in settings.items() if name not in names}, coding


def kernels_to_try(model: PROMPT, data: Partitions[Instances]) -> list[Settings]:
    """What `kernel="auto"` sets beside the linear model."""
    if not (data.is_local and model.features is None and isinstance(as_penalty(model.penalty), L2)):
        return []
    X = data.only.X
    n, q = data.only.grades.shape
    if not isinstance(X, np.ndarray) or n * max(q, 50) > MOST_FOR_KERNELS:
        return []
    if not np.delete(np.ptp(X, axis=0), list(model.linear_columns)).any():
        return []
    landmarks = min(model.max_landmarks, landmark_count(n, most=1000, fewest=300, power=0.5))
    return [{"kernel": kernel, "max_landmarks": landmarks} for kernel in ("laplacian", "rbf")]


class Found(NamedTuple):
    search: Search[Outcome]
    criterion: Criterion  # under which it ended
    first: int  # the place in the path from which the last fit walks to its lam
    outcomes: list[Outcome]  # of the winner's folds, on the scale of the last fit


def search_prompt(
    base: PROMPT,
    codings: Codings,
    cv: Folds | None,
    criterion: Criterion,
    lams: np.ndarray,
    may_skip: bool,
    *,
    candidates: list[Settings],
    offset_scales: Sequence[float],
    kernels: list[Settings],
) -> Found:
    """Try the candidates. Then vary the weight of term 3, the scale of the offset, the kernel and the coding."""
    kernel_range = EXTRA_KERNEL_RANGE if kernels else KERNEL_RANGE
    whole, sample = codings, None
    if cv is None and all(each.get("flat_threshold") for each in candidates):
        seed = fixed_seed(base.random_state)
        sample = sampled_rows(whole.first.only, np.random.default_rng(seed))
    if sample:
        codings = whole.sample(sample[0])
    sides = fold_sides(codings.first, cv, base.random_state)

    @lru_cache(maxsize=1)
    def paths_for(**coding: Any) -> LamPaths:
        return LamPaths(base, codings.data(coding), sides, lams, may_skip, kernel_range)

    def fit_path(criterion: Criterion, settings: Settings, neighbour: Trial[Outcome] | None) -> Path[Outcome] | None:
        own, coding = codings.split(settings)
        if codings.changes_nothing(coding):
            return None
        if neighbour and codings.split(neighbour.settings)[1] != coding and not own.get("flat_threshold"):
            neighbour = None  # its weights are for other features
        return paths_for(**coding).path(criterion, own, neighbour)

    def losses_of(outcomes: list[Outcome]) -> list[float]:
        return fold_losses([outcome.held_out for outcome in outcomes])

    noise = paths_for().noise
    irrelevant, relevant = codings.first.total(label_balance)
    while True:
        axes = [
            Axis(candidates),
            term_weight_axis(criterion, irrelevant, relevant, noise),
            Axis([{"offset_scale": scale} for scale in offset_scales] or [{}], noise, is_ordered=True),
            Axis([{}, *kernels], noise),
            *codings.axes,
        ]
        following = criterion.following(irrelevant > 0)
        good_enough = NEARLY_PERFECT if following and criterion.is_quick and len(lams) > 1 else -np.inf
        found = search(partial(fit_path, criterion), losses_of, axes, good_enough)
        means = np.array(found.losses).mean(axis=2)
        means = means[np.isfinite(means)]
        if not (following and (means[0] < good_enough or criterion.cannot_tell_apart(means))):
            break
        criterion = following

    own, coding = codings.split(found.best.settings)
    paths = paths_for(**coding)
    first = found.best.place
    starts = [outcome.weights for outcome in found.best.outcomes]
    if sample:
        paths = LamPaths(base, whole.data(coding), sample[1], lams, may_skip, kernel_range)
        starts = [None]
    if found.best.outcomes[0].weights is None:  # there is no fold's solution to start from
        first = paths.start_of_walk(with_parameters(base, own), first)
    return Found(found, criterion, first, paths.like_last_fit(own, found.best.place, starts, whole.first))
