"""The one search for hyperparameters.

A *path* fits one hyperparameter's values in order, such as lam from small to large, each from the last solution. All
the folds advance together, so that they all stop once the held-out loss has turned. Every other hyperparameter is an
*axis*. The axes are varied one after another, each from the best settings so far, and every choice gets a path.
"""

from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from prompt_opt.common.progress import progress_bar
from prompt_opt.common.types import ArrayLike
from prompt_opt.common.workers import blas_threads, worker_count

Outcome = TypeVar("Outcome")  # what a fold yields for one fit, such as its held-out scores
Settings: TypeAlias = dict[str, Any]

NEGLIGIBLE = 5e-4  # a gain in a loss that would not show in three decimals


class Axis(NamedTuple):
    """Alternative settings. The first is the default, and another must lower the loss by more than `margin`."""

    values: Sequence[Settings]
    share: float = 0.0  # of the loss, which is the margin
    most: float = np.inf  # that the margin may be
    least: float = 0.0
    is_ordered: bool = False  # the values are steps along one scale, which are taken only for as long as they gain

    def margin(self, loss: float) -> float:
        return max(min(self.share * abs(loss), self.most), self.least)


class Trial(NamedTuple, Generic[Outcome]):
    """One choice of settings, with its path's results."""

    settings: Settings
    losses: np.ndarray  # the path's values × folds, and infinite where a value was not tried
    place: int  # of the best value
    outcomes: list[Outcome]  # each fold's, at that value

    @property
    def loss(self) -> float:
        return float(self.losses[self.place].mean())


@dataclass(frozen=True)
class Path(Generic[Outcome]):
    """Each fold's fits, from the value at place `first` of `length` values."""

    folds: Sequence[Iterator[Outcome]]
    length: int
    first: int = 0
    stop: Callable[[list[float]], bool] | None = None  # it sees the mean losses so far
    n_jobs: int | None = None  # folds that are fitted at once
    title: str | None = None  # of a progress bar

    def __call__(self, settings: Settings, neighbour: Trial | None) -> "Path[Outcome]":
        """Where there is no axis, a path is its own `fit_path`."""
        return self


class Search(NamedTuple, Generic[Outcome]):
    """The settings that were tried, each with its path's losses, and the winner."""

    settings: list[Settings]
    losses: list[np.ndarray]
    best: Trial[Outcome]


def _walk(
    path: Path[Outcome], settings: Settings, criterion: Callable[[list[Outcome]], ArrayLike], good_enough: float
) -> Trial[Outcome]:
    losses = np.full((path.length, len(path.folds)), np.inf)
    means: list[float] = []
    threads = min(worker_count(path.n_jobs), len(path.folds))
    # Solvers hold BLAS to one thread and then restore it, which is safe across threads only if it is at one already.
    with Parallel(threads, backend="threading") as parallel, blas_threads(1) if threads > 1 else nullcontext():
        for place in progress_bar(path.title, range(path.first, path.length)):
            outcomes = parallel(delayed(next)(fold) for fold in path.folds)
            losses[place] = criterion(outcomes)
            means.append(float(losses[place].mean()))
            if len(means) == 1 or means[-1] < min(means[:-1]):
                best = Trial(settings, losses, place, outcomes)
            if means[0] < good_enough or (path.stop and path.stop(means)):
                break
    return best


def search(
    fit_path: Callable[[Settings, Trial[Outcome] | None], Path[Outcome] | None],
    criterion: Callable[[list[Outcome]], ArrayLike],
    axes: Sequence[Axis] = (),
    good_enough: float = -np.inf,
) -> Search[Outcome]:
    """Find the settings, and the place on their path, with the least mean held-out loss.

    `fit_path(settings, neighbour)` gives the path, or None if the settings do not apply. On an ordered axis,
    `neighbour` is the trial one step back, from which it may start. `criterion` turns the folds' outcomes into a
    loss for each fold, or one for all. If the very first fit's loss is below `good_enough`, the search ends there.
    """
    chosen = [axis.values[0] for axis in axes]
    tried: list[Settings] = []
    losses: list[np.ndarray] = []

    def attempt(values: list[Settings], neighbour: Trial[Outcome] | None, enough: float = -np.inf) -> Any:
        settings = dict(ChainMap(*values))  # an earlier axis overrules a later one
        path = fit_path(settings, neighbour)
        if path is None:
            return None
        trial = _walk(path, settings, criterion, enough)
        tried.append(settings)
        losses.append(trial.losses)
        return trial

    best = attempt(chosen, None, good_enough)
    if best.loss < good_enough and np.isfinite(best.losses[:, 0]).sum() == 1:
        return Search(tried, losses, best)
    for number, axis in enumerate(axes):
        to_beat = best.loss - axis.margin(best.loss)
        for value in axis.values[1:]:
            if any(value.keys() & earlier.keys() for earlier in chosen[:number]):
                continue
            varied = [*chosen[:number], value, *chosen[number + 1 :]]
            trial = attempt(varied, best if axis.is_ordered else None)
            if trial is not None and trial.loss < to_beat:
                best = trial
                chosen = varied
                to_beat = best.loss - axis.is_ordered * axis.margin(best.loss)
            elif axis.is_ordered:
                break
    return Search(tried, losses, best)


def has_turned(losses: Sequence[float], noise: float, earliest: int = 0) -> bool:
    """Whether a path should end, because its loss has risen or has levelled off. Its far end costs the most.

    `noise` is the share by which a loss may differ by chance. The start of a path is flat too, so it does not end
    before the setting at place `earliest`.
    """
    if len(losses) <= max(earliest, 2):
        return False
    margin = max(noise * abs(min(losses)), NEGLIGIBLE)
    if losses[-1] > min(losses) + margin:
        return True
    earlier_gain, last_gain = -np.diff(losses[-3:])
    if losses[0] < min(losses) + margin:  # nothing has been learned yet, and a larger lam may still learn it
        return False
    # Near its lowest point, each gain is about the same share of the one before.
    next_gain = max(last_gain, 0) ** 2 / earlier_gain if earlier_gain > max(last_gain, 0) else last_gain
    return bool(next_gain < margin and last_gain < earlier_gain + margin / 4)
