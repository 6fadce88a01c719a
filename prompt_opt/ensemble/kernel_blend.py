"""The protocol that AutoPROMPT and its rivals share: scaling, kernels, folds, blend, coupling and threshold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from prompt_opt.common.matrices import compact
from prompt_opt.common.progress import progress_bar
from prompt_opt.common.types import Matrix, MatrixLike
from prompt_opt.ensemble.base import BlendBase, Mixture
from prompt_opt.ensemble.context import NO_KERNEL, Family, FoldContext, KernelFeatures, Member
from prompt_opt.ensemble.forest import Forest
from prompt_opt.ensemble.kernel_features import kernel_views, linear_view
from prompt_opt.ensemble.members import margin_folds
from prompt_opt.ensemble.predictor import BlendPredictor
from prompt_opt.features.column_stats import ColumnStats
from prompt_opt.features.kernels import landmark_count
from prompt_opt.features.scaling import Standardiser
from prompt_opt.models.predictors import KernelPredictor
from prompt_opt.objective import LinearPredictor
from prompt_opt.selection.calibration import score_deviation
from prompt_opt.selection.criteria import describe_loss, label_balance, term_weight_axis
from prompt_opt.selection.search import Path, Settings, search

Part = Callable[[Matrix], np.ndarray]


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
    return [part.times(weight) if type(part) is Forest else _Weighted(weight, part) for weight, part in weighted]


def _with_best_term_weights(X: Matrix, context: FoldContext) -> FoldContext:
    """Choose the weight of term 3 once, with the linear model, as `PROMPTCV` does. All members then share it."""
    axis = term_weight_axis(context.criterion, *label_balance(context.rows))
    if len(axis.values) == 1:
        return context

    def fit_path(settings: Settings, _: object) -> Path[np.ndarray]:
        varied = context.under(settings["term_weights"])
        view = linear_view(X, varied)
        return varied.path(margin_folds(view, varied), len(view.lams))

    return context.under(search(fit_path, context.held_out_loss, [axis]).best.settings["term_weights"])


def _described(member: Mapping[str, Any]) -> str:
    settings = "" if member["kernel"] == NO_KERNEL else f"; {member['kernel']}; lam {member['lam']:.3g}"
    return f"{member['share']:4.0%}  {member['kind']}{settings}"


class KernelBlend(BlendBase):
    """Subclasses have the parameters below, and say by `_families` which models are fitted on each kernel."""

    max_landmarks: int | None
    progress: bool

    def _families(self) -> Sequence[Family]:
        raise NotImplementedError

    def _views(self, X: Matrix, training: FoldContext) -> Mapping[str, Callable[[], KernelFeatures]]:
        usual = landmark_count(training.rows.weights.sum(), most=3000, fewest=600, power=1)
        return kernel_views(X, training, self.max_landmarks or usual)

    def _scaled(self, X: Matrix, weights: np.ndarray) -> Matrix:
        stats = ColumnStats.of(X, weights)
        self.scaler_ = Standardiser().adopt(stats)
        if stats.is_mostly_zeros:  # scaling a column up would undo a weighting such as TF-IDF
            self.scaler_.scale_ = np.maximum(self.scaler_.scale_, min(1, stats.largest.max()) or 1)
        return compact(self.scaler_.scaled(X))

    def _members(self, context: FoldContext) -> tuple[list[Member], FoldContext]:
        families = self._families()
        X = self._scaled(context.rows.X, context.rows.weights)
        context = _with_best_term_weights(X, context)
        views = self._views(X, context)
        members = []
        for name in progress_bar(type(self).__name__ if self.progress else None, views):
            view = views[name]()
            found = (member for family in families for member in family(view, context))
            members += [member._replace(kernel=member.kernel or name) for member in found]
        if not members:
            raise ValueError('Trees are fitted to dense features only. Add "margin" to members.')
        return members, context

    def _keep(self, mixture: Mixture, context: FoldContext) -> None:
        q = len(self.classes_)
        constant = LinearPredictor(np.zeros((q, self.n_features_in_)), np.full(q, -mixture.shift))
        by_kernel: dict[str, list[tuple[float, Part]]] = {"linear": [(1.0, constant)]}
        for member, weight in zip(mixture.members, mixture.weights, strict=True):
            if weight:
                by_kernel.setdefault(member.kernel, []).append((weight, member.refit()))
        parts = [part for weighted in by_kernel.values() for part in _summed(weighted)]
        self.predictor_ = BlendPredictor(parts, mixture.threshold, mixture.coupling)
        shares = mixture.weights * [score_deviation(each.held_out, context.rows.weights) for each in mixture.members]
        self.members_: list[dict[str, Any]] = [
            {
                "kernel": member.kernel,
                "kind": member.kind,
                "lam": member.lam,
                "share": float(share / (shares.sum() or 1)),
            }
            for member, share in zip(mixture.members, shares, strict=True)
        ]

    def _raw_scores(self, X: MatrixLike, offset: np.ndarray | None) -> np.ndarray:
        X = self._new_features(X)
        return self.predictor_(compact(self.scaler_.scaled(X)))

    def describe(self) -> str:
        """Say which models were chosen, from the largest share down."""
        check_is_fitted(self)
        chosen = sorted((each for each in self.members_ if each["share"]), key=lambda each: -each["share"])
        lines = map(_described, chosen)
        coupled = ", with coupled labels" * (self.predictor_.coupling is not None)
        result = describe_loss(getattr(self, "metric_", "pro_loss"), self.metric, self.cv_loss_)
        head = f"chose {len(chosen)} of {len(self.members_)} models{coupled}; out-of-fold {result}"
        return "\n  ".join([head, *lines])
