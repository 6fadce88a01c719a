"""The one cross-validation loop.

A fold is a *path*: an iterator that fits one setting after another, each from the last one's solution, and yields
something about its held-out rows. The loop advances all the folds together, so it can stop them all as soon as the
held-out loss has turned.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.parallel import Parallel, delayed

from prompt_opt.common.progress import progress_bar
from prompt_opt.common.workers import blas_threads, worker_count

Outcome = TypeVar("Outcome")
Value = TypeVar("Value")

NEGLIGIBLE = 5e-4  # a gain in a loss that would not show in three decimals


class Tried(NamedTuple):
    """Some settings with their held-out loss, and the place of their best lam if they have a path."""

    settings: Any
    loss: float
    place: int = 0


class Search(NamedTuple, Generic[Outcome]):
    losses: np.ndarray  # settings × folds, and infinite where a setting was not reached
    best: int
    outcomes: list[Outcome]  # what each fold yielded for the best setting

    @property
    def least_loss(self) -> float:
        return float(self.losses[self.best].mean())


def cross_validate(
    paths: Sequence[Iterator[Outcome]],
    n_settings: int,
    judge: Callable[[list[Outcome]], ArrayLike],
    stop: Callable[[list[float]], bool] | None = None,
    n_jobs: int | None = None,
    title: str | None = None,
) -> Search[Outcome]:
    """Advance the folds' paths, on `n_jobs` threads, and keep the setting of least mean loss.

    `judge` turns the folds' outcomes for one setting into a loss for each fold, or one for all. `stop` sees the mean
    losses so far, and may end the search.
    """
    losses = np.full((n_settings, len(paths)), np.inf)
    means: list[float] = []
    best = 0
    kept: list[Outcome] = []
    threads = min(worker_count(n_jobs), len(paths))
    # Solvers hold BLAS to one thread and then restore it, which is safe across threads only if it is at one already.
    with Parallel(threads, backend="threading") as parallel, blas_threads(1) if threads > 1 else nullcontext():
        for setting in progress_bar(title, range(n_settings)):
            outcomes = parallel(delayed(next)(path) for path in paths)
            losses[setting] = judge(outcomes)
            means.append(float(losses[setting].mean()))
            if setting == 0 or means[-1] < means[best]:
                best = setting
                kept = outcomes
            if stop and stop(means):
                break
    return Search(losses, best, kept)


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


def gains(loss: float, earlier: float, share: float) -> bool:
    """Whether this loss is lower than the earlier one by more than a share of it. A user's may be negative."""
    return loss < earlier - share * abs(earlier)


def climb(start: Tried, values: Iterable[Value], vary: Callable[[Tried, Value], Tried], gain: float = 0) -> Tried:
    """Search one setting. Vary the best so far by each value, while that lowers its loss by over the share `gain`."""
    best = start
    for value in values:
        tried = vary(best, value)
        if not gains(tried.loss, best.loss, gain):
            break
        best = tried
    return best
