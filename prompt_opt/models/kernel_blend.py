"""The protocol that AutoPROMPT and its rivals share: scaling, kernels, folds, blend, coupling and threshold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from prompt_opt.common.estimator import all_or_nothing, draw_seeds
from prompt_opt.common.frames import weights_like
from prompt_opt.common.matrices import compact, is_sparse
from prompt_opt.common.processes import with_progress
from prompt_opt.common.types import Folds, Matrix, MatrixLike, Seed
from prompt_opt.common.workers import blas_threads, worker_count
from prompt_opt.metrics import pro_loss
from prompt_opt.models.base import LabelRanker
from prompt_opt.models.calibration import Calibrated, calibrate
from prompt_opt.models.coupling import fit_coupling
from prompt_opt.models.folds import check_partition, make_folds
from prompt_opt.models.members import Family, Member, Training, View
from prompt_opt.models.mixture import Mixer, above_threshold
from prompt_opt.models.predictors import BlendPredictor, KernelPredictor
from prompt_opt.models.preprocessing import Standardiser
from prompt_opt.models.views import kernel_views
from prompt_opt.objective import LinearPredictor
from prompt_opt.targets import Grades, GradesLike, as_sample_weight

Part = Callable[[Matrix], np.ndarray]
FEW_ROWS = 600  # past this, more than three folds gained nothing


@dataclass(frozen=True)
class _Weighted:
    weight: float
    part: Part

    def __call__(self, X: Matrix) -> np.ndarray:
        return self.weight * self.part(X)


def _summed(weighted: Sequence[tuple[float, Any]]) -> Sequence[Part]:
    """Linear models on one kernel add up to one model, so that prediction computes the kernel once."""

    def total(name: str) -> np.ndarray:
        return np.sum([weight * getattr(part, name) for weight, part in weighted], axis=0)

    kinds = {type(part) for _, part in weighted}
    if kinds == {LinearPredictor}:
        return [LinearPredictor(total("coef"), total("intercept"))]
    if kinds == {KernelPredictor}:
        return [KernelPredictor(weighted[0][1].kernel_map, total("dual_coef"), total("intercept"))]
    return [_Weighted(*each) for each in weighted]


class KernelBlend(Calibrated, LabelRanker):
    """Subclasses have the parameters below, and say by `_families` which models are fitted on each kernel."""

    random_state: Seed
    cv: Folds | None
    term_weights: Sequence[float]
    max_landmarks: int
    n_jobs: int | None
    progress: bool

    def _families(self) -> Sequence[Family]:
        raise NotImplementedError

    def _views(self, X: Matrix, training: Training) -> Mapping[str, Callable[[], View]]:
        return kernel_views(X, training, self.max_landmarks)

    def _training(self, grades: Grades, weights: ArrayLike | None, groups: ArrayLike | None) -> Training:
        (seed,) = draw_seeds(0 if self.random_state is None else self.random_state, 1)
        cv = (5 if len(grades) <= FEW_ROWS else 3) if self.cv is None else self.cv
        weights, folds = as_sample_weight(weights, len(grades)), make_folds(cv, grades.values, seed, groups)
        check_partition(folds, len(grades))
        if not all(weights[train].any() for train, _ in folds):
            raise ValueError("In some fold every training row has a weight of 0. Drop those rows, or use more folds.")
        mixer = Mixer(grades, self.term_weights, weights)
        return Training(grades, self.term_weights, weights, folds, mixer, self.n_jobs, seed)

    def _scaled(self, X: Matrix) -> Matrix:
        self.scaler_ = Standardiser().fit(X)
        if is_sparse(compact(X)):  # scaling a column up would undo a weighting such as TF-IDF
            scale = self.scaler_.scale_
            self.scaler_.scale_ = np.maximum(scale, min(1, abs(X).max()) or 1)
        return compact(self.scaler_.transform(X))

    @all_or_nothing
    def fit(
        self,
        X: MatrixLike,
        y: GradesLike,
        sample_weight: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit to grades y. `mask` is true where a label is unknown, and `groups` goes to the splitter."""
        self._check_threshold()
        families, weights, groups = self._families(), weights_like(sample_weight, X, y), weights_like(groups, X, y)
        X, grades = self._training_data(X, y, mask)
        X, training = self._scaled(X), self._training(grades, weights, groups)
        views, found = self._views(X, training), []
        with blas_threads(worker_count(self.n_jobs)):
            for name in with_progress(views, type(self).__name__ if self.progress else None, len(views)):
                view = views[name]()
                found += [(name, member) for family in families for member in family(view, training)]
            self._blend(found, training)
        return self

    def _blend(self, found: Sequence[tuple[str, Member]], training: Training) -> None:
        held_out = np.array([member.held_out for _, member in found])
        weights, shift = training.mixer.blend(list(held_out))
        coupling, blended = fit_coupling(np.tensordot(weights, held_out, 1) - shift, training)
        threshold = training.mixer.threshold(blended, 0)
        chosen: dict[str, list[tuple[float, Part]]] = {"linear": []}
        for (name, member), weight in zip(found, weights, strict=True):
            if weight:
                chosen.setdefault(name, []).append((weight, member.refit()))
        q = len(self.classes_)
        chosen["linear"].append((1.0, LinearPredictor(np.zeros((q, self.n_features_in_)), np.full(q, -shift))))
        parts = [part for weighted in chosen.values() for part in _summed(weighted)]
        self.predictor_ = BlendPredictor(parts, threshold, coupling)
        shares = weights * held_out.std(axis=(1, 2))
        self.members_: list[dict[str, Any]] = [
            {"kernel": name, "kind": member.kind, "lam": member.lam, "share": float(share / (shares.sum() or 1))}
            for (name, member), share in zip(found, shares, strict=True)
        ]
        scores, rows = above_threshold(blended, threshold), training.sample_weight
        self.cv_loss_ = pro_loss(training.grades, scores, self.term_weights, sample_weight=rows)
        self.calibration_ = calibrate(training.grades.values, scores, self.threshold, rows)

    def _scores(self, X: MatrixLike) -> np.ndarray:
        X = self._new_features(X)
        return self.predictor_(compact(self.scaler_.transform(X)))

    def describe(self) -> str:
        """Say which models were chosen, from the largest share down."""
        check_is_fitted(self)
        chosen = sorted((each for each in self.members_ if each["share"]), key=lambda each: -each["share"])
        lines = (f"{each['share']:4.0%}  {each['kind']}; {each['kernel']}; lam {each['lam']:.3g}" for each in chosen)
        coupled = ", with coupled labels" * (self.predictor_.coupling is not None)
        head = f"chose {len(chosen)} of {len(self.members_)} models{coupled}; out-of-fold PRO loss {self.cv_loss_:.4f}"
        return "\n  ".join([head, *lines])
