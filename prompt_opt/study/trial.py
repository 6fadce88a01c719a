"""One run: fit a method on one split and measure it. This is all that a worker does."""

import warnings
from collections.abc import Mapping
from copy import deepcopy
from typing import NamedTuple, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from prompt_opt.common.compiling import clock
from prompt_opt.common.estimator import seeded
from prompt_opt.common.types import MatrixLike
from prompt_opt.common.workers import blas_threads
from prompt_opt.metrics import Metric, left_out
from prompt_opt.objective.predictor import SparsePredictor
from prompt_opt.selection.splits import split_features
from prompt_opt.study.records import Record, library_versions
from prompt_opt.targets import Grades, Preferences, label_scores, training_targets

Data: TypeAlias = tuple[MatrixLike, np.ndarray]


class Trial(NamedTuple):
    key: str
    dataset: str
    estimator: BaseEstimator
    train: np.ndarray
    test: np.ndarray
    seed: int
    metrics: Mapping[str, Metric]
    keep_scores: bool = False  # return the test scores in the record, under "scores"
    simulated: np.ndarray | None = None  # the model-labelled grades of this split, for all the rows

    def grades(self, Y: np.ndarray) -> np.ndarray:
        return Y if self.simulated is None else self.simulated


def _last_step(model: BaseEstimator) -> BaseEstimator:
    return _last_step(model[-1]) if isinstance(model, Pipeline) else model


def metric_values(metrics: Mapping[str, Metric], Y: np.ndarray, scores: np.ndarray) -> dict[str, float | None]:
    """Each metric's value by its name, or a vector's as NAME_1, NAME_2 …; None where it is undefined."""
    values: dict[str, float | None] = {}
    for name, metric in metrics.items():
        result = np.asarray(metric(Y, scores), dtype=np.float64)
        for place, value in enumerate(result.ravel().tolist(), 1):
            values[f"{name}_{place}" if result.ndim else name] = value if np.isfinite(value) else None
    return values


def _sizes(learner: BaseEstimator) -> dict[str, int]:
    """How much of a linear model a penalty has left."""
    is_sparse_model = isinstance(getattr(learner, "predictor_", None), SparsePredictor)  # its coef_ may be gigabytes
    coef = None if is_sparse_model else getattr(learner, "coef_", None)
    if not (isinstance(coef, np.ndarray) and coef.ndim == 2 and np.isfinite(coef).all()):
        return {}
    counts = np.count_nonzero(coef), coef.any(axis=0).sum(), np.linalg.matrix_rank(coef)
    return dict(zip(("nonzero_weights", "features_kept", "rank"), map(int, counts), strict=True))


def _measure(trial: Trial, X: MatrixLike, Y: np.ndarray) -> Record:
    model = seeded(trial.estimator, trial.seed) if hasattr(trial.estimator, "get_params") else deepcopy(trial.estimator)
    Y = trial.grades(Y)
    X_train, X_test = split_features(model, X, trial.train, trial.test)
    Y_train = training_targets(model, Grades.of(Y[trial.train]))
    began = clock()
    model.fit(X_train, Y_train)
    fitted = clock()
    scores = np.asarray(label_scores(model, X_test))
    seconds = {"fit_seconds": round(fitted - began, 4), "predict_seconds": round(clock() - fitted, 4)}
    values = metric_values(trial.metrics, Y[trial.test], scores)
    chosen = {
        name: value if isinstance(value, int | float | str) else " ".join(repr(value).split())
        for name, value in getattr(_last_step(model), "best_params_", {}).items()
    }
    skipped = {} if isinstance(Y, Preferences) else left_out(Y[trial.test])
    record = {"status": "ok", "metrics": values, **seconds, "chosen": chosen, "left_out": skipped}
    record |= _sizes(_last_step(model))
    return {**record, "scores": scores} if trial.keep_scores else record


def failure(error: BaseException) -> Record:
    return {"status": "failed", "error": f"{type(error).__name__}: {error}"[:500], "versions": library_versions()}


def run_trial(trial: Trial, data: Data) -> tuple[str, Record]:
    """Return the key and the record. One BLAS thread makes the result the same wherever it runs."""
    with warnings.catch_warnings(record=True) as caught, blas_threads(1):
        warnings.simplefilter("always", UserWarning)
        try:
            record = _measure(trial, *data)
        except (Exception, SystemExit) as error:
            record = failure(error)
    messages = dict.fromkeys(f"{warning.category.__name__}: {warning.message}"[:200] for warning in caught)
    return trial.key, {**record, "warnings": list(messages)[:5], "versions": library_versions()}
