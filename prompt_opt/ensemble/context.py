"""What every member of a blend is trained and judged on."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from prompt_opt.common.types import Fold, Matrix
from prompt_opt.ensemble.mixture import Mixer
from prompt_opt.features.kernels import KernelMap
from prompt_opt.models.predictors import KernelPredictor
from prompt_opt.objective.predictor import LinearPredictor
from prompt_opt.objective.problem import Problem
from prompt_opt.selection.criteria import Criterion
from prompt_opt.selection.learners import in_row_order
from prompt_opt.selection.search import Path, has_turned, search
from prompt_opt.targets.instances import Instances

# lam times the mean ‖x‖², so that one grid suits any features.
STRENGTHS = 10 ** np.arange(-1, 4.1, 0.5)
FOLD_TOL = 3e-3
FINAL_TOL = 1e-3  # duality gaps
NO_KERNEL = "no kernel"


def label_means(targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each label's weighted mean over the rows where it is known, and 0 if there are none. NaN is unknown."""
    known = weights[:, None] * ~np.isnan(targets)
    return (known * np.nan_to_num(targets)).sum(axis=0) / np.maximum(known.sum(axis=0), 1e-300)


class KernelFeatures(NamedTuple):
    """The training data under one kernel. The problem's features end with a column of ones."""

    problem: Problem
    mean_squared_norm: float  # of a row of the problem's features
    kernel_map: KernelMap | None = None
    projection: np.ndarray | None = None
    by_fold: Sequence["KernelFeatures"] = ()  # for a kernel that learned from Y: the one that each fold's own rows give

    @property
    def lams(self) -> list[float]:
        return (STRENGTHS / self.mean_squared_norm).tolist()

    def predictor(self, W: np.ndarray) -> LinearPredictor | KernelPredictor:
        """From weights with a row for each of the problem's features to a function of X."""
        if self.kernel_map is None:
            return LinearPredictor(W[:-1].T.copy(), W[-1].copy())
        return KernelPredictor(self.kernel_map, self.projection @ W[:-1], W[-1].copy())


class FoldContext(NamedTuple):
    """The rows that have weight, with their folds and what they are judged by."""

    rows: Instances
    term_weights: Sequence[float]
    folds: list[Fold]
    mixer: Mixer
    n_jobs: int | None
    seed: int = 0
    criterion: Criterion = Criterion()

    def loss(self, scores: np.ndarray) -> float:
        """Of out-of-fold scores. For the PRO loss, its smooth surrogate is the surer guide."""
        if self.criterion.metric == "pro_loss":
            return self.mixer.loss(scores)
        return self.criterion(self.rows.grades.values, scores, self.rows.weights)

    def under(self, term_weights: Sequence[float]) -> "FoldContext":
        return self._replace(term_weights=term_weights, mixer=Mixer(self.rows.grades, term_weights, self.rows.weights))

    @property
    def fold_weights(self) -> np.ndarray:
        """Folds × rows: each row's weight in that fold's fit, which is 0 where it is held out."""
        return np.array(
            [self.rows.weights * np.isin(np.arange(len(self.rows.grades)), train) for train, _ in self.folds]
        )

    def fold_views(self, view: KernelFeatures) -> Iterator[tuple[KernelFeatures, np.ndarray]]:
        """Each fold's view, with its `fold_weights`."""
        return zip(view.by_fold or [view] * len(self.folds), self.fold_weights, strict=True)

    def held_out(self, by_fold: Iterable[np.ndarray]) -> np.ndarray:
        """From each fold's outputs for all rows, those of the fold that held each row out."""
        parts = [outputs[test] for outputs, (_, test) in zip(by_fold, self.folds, strict=True)]
        return in_row_order(parts, self.folds)

    def held_out_by(self, fit: Callable[[np.ndarray], Callable[[Matrix], np.ndarray]], X: Matrix) -> np.ndarray:
        """The out-of-fold scores of a model with nothing to tune. `fit` takes a fold's weights."""
        parts = [fit(weights)(X[test]) for weights, (_, test) in zip(self.fold_weights, self.folds, strict=True)]
        return in_row_order(parts, self.folds)

    def regression_targets(self) -> dict[str, np.ndarray]:
        """Relevance, and the grades scaled so that each row's best is 1. Either is left out if it adds nothing."""
        grades = self.rows.grades.values
        scaled = grades / np.maximum(np.nan_to_num(grades).max(axis=1, keepdims=True), np.finfo(float).tiny)
        if np.array_equal(np.sign(grades), scaled, equal_nan=True):
            return {"relevance": scaled}
        if not (grades == 0).any():  # full rankings
            return {"grades": scaled}
        return {"relevance": np.sign(grades), "grades": scaled}

    def path(self, folds: Sequence[Iterator[np.ndarray]], length: int) -> Path[np.ndarray]:
        """Each fold yields the scores of all rows at each value, until the held-out loss has turned."""
        noise = 0.002 if self.criterion.metric == "pro_loss" else 0.5 / np.sqrt(self.rows.weights.sum())
        return Path(folds, length, stop=partial(has_turned, noise=noise, earliest=2), n_jobs=self.n_jobs)

    def held_out_loss(self, by_fold: list[np.ndarray]) -> float:
        return self.loss(self.held_out(by_fold))

    def best(self, values: Sequence[float], folds: Sequence[Iterator[np.ndarray]]) -> tuple[float, np.ndarray]:
        """The best value of a `path`, and its held-out scores."""
        best = search(self.path(folds, len(values)), self.held_out_loss).best
        return values[best.place], self.held_out(best.outcomes)


class Member(NamedTuple):
    """A model at the lam that validation chose."""

    kind: str
    lam: float
    held_out: np.ndarray  # its out-of-fold scores
    refit: Callable[[], Callable[[Matrix], np.ndarray]]  # fits all the rows, and returns the function from X to scores
    kernel: str = ""  # if empty, that of the view which it was given


Family: TypeAlias = Callable[[KernelFeatures, FoldContext], Iterator[Member]]
