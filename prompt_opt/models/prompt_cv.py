"""PROMPT with its settings chosen by cross-validation."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from lift.blocks import BlockTransformer
from prompt_opt.cluster.data import PartitionedData
from prompt_opt.common.checks import check_lams
from prompt_opt.common.estimator import atomic_fit, with_parameters
from prompt_opt.common.types import Folds, MatrixLike, Seed
from prompt_opt.features.kernels import WITH_GAMMA
from prompt_opt.metrics.registry import Metric
from prompt_opt.models.margin import Features
from prompt_opt.models.path_search import PathSearch
from prompt_opt.models.prompt import PROMPT
from prompt_opt.objective.loss import Loss
from prompt_opt.objective.penalties import L2, Norm, Penalty, as_penalty
from prompt_opt.objective.structured import LabelGraph
from prompt_opt.selection.calibration import Calibrated
from prompt_opt.selection.criteria import Criterion
from prompt_opt.selection.held_out import TrainingData, calibrate_on
from prompt_opt.selection.thresholds import Threshold
from prompt_opt.solvers.driver import SolverChoice
from prompt_opt.solvers.paths import DEFAULT_LAMS, default_lams
from prompt_opt.targets.grades import Grades, GradesLike
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.offsets import WithOffset, split_offset, with_offset
from prompt_opt.targets.weights import as_groups, as_sample_weight

KERNEL_LANDMARKS = 1000
MOST_FOR_KERNELS = 5_000_000  # rows × labels, where a row counts at least 50 labels


def _default_grid(models: Sequence[PROMPT], X: Features, grades: Grades, weights: ArrayLike | None) -> list[float]:
    """One grid for all the candidates: the one that they share, or steps of the same size that span theirs."""
    grids = [
        list(DEFAULT_LAMS)
        if isinstance(as_penalty(each.penalty), L2)
        else default_lams(each._posed(X, grades, weights, 0)[0])
        for each in models
    ]
    if all(grid == grids[0] for grid in grids):
        return grids[0]
    low, high = np.log10([min(map(min, grids)), max(map(max, grids))])
    return np.logspace(low, high, round(4 * (high - low)) + 1).tolist()


class PROMPTCV(Calibrated, PROMPT):
    """PROMPT with lam chosen by cross-validation along a warm-started path, then refitted.

    It also has the other parameters and attributes of `PROMPT`, but for `warm_start` and `offset_scale`. It adds
    `predict_proba`.

    Parameters
    ----------
    lams : sequence of float, optional
        The values to try. By default they are those of `default_lams`, until the held-out loss has turned.
    metric : str or Metric
        What the settings are chosen for: "pro_loss", "ndcg", "f1", "precision_at_1", another name of
        `NAMED_METRICS`, or a `Metric` of your own. One that cannot tell them apart, as NDCG cannot with a single
        label, gives way to one that can.
    kernel : str or callable
        As in `PROMPT`, or "auto". That also tries a Laplacian and an RBF kernel where the features are dense and the
        rows are not too many, and keeps one if it gains more than chance.
    term_weights : four floats, optional
        By default they are all 1, but under a metric other than "pro_loss" the third is searched along with lam.
    cv : int, splitter or pairs, optional
        A number of shuffled folds, a scikit-learn splitter, or (train, test) pairs. The default is 5 folds up to 600
        rows and 3 up to 10,000, and past that it holds out one third of the rows. Past 50 labels, a row counts as one
        for every 50. Rows with the same features stay in one fold.
    gammas : sequence, optional
        Values of gamma to search, for the kernels that have one.
    candidates : sequence of dict, optional
        Settings of PROMPT to choose among, such as `[{}, {"kernel": "rbf"}]`.
    offset_scales : sequence of float
        Multiples of the `offset` to try, in order, for as long as each gains more than chance.
    threshold : float or str, optional
        Which labels are predicted: those above a probability; enough for "recall:0.9" or few enough for
        "precision:0.9"; or those that are best for "pro_loss", micro-"f1", "macro_f1" or "hamming". All but "pro_loss"
        shift each row's scores, which `coef_` does not show. By default the cut is best for the metric, or for micro-F1
        if that judges only the order. `set_threshold` changes it with no refit.
    n_jobs : int, optional
        Folds fitted at once, and threads for the last fit.

    Attributes
    ----------
    lam_ : float
    metric_ : str
        What the settings were chosen for. It is `metric`, unless that could not tell them apart.
    best_params_ : dict
        The winning candidate, with its lam.
    cv_losses_ : ndarray
        The held-out PRO losses, or 1 less the metric, of shape (`candidates_`, `lams_`, folds). A setting that the
        search skipped has an infinite loss.

    Examples
    --------
    >>> from prompt_opt.datasets import load_ranked_digits
    >>> data = load_ranked_digits(60)
    >>> PROMPTCV([0.1, 1], cv=3).fit(data.X, data.Y).cv_losses_.shape
    (1, 2, 3)
    """

    def __init__(
        self,
        lams: Sequence[float] | None = None,
        term_weights: Sequence[float] | None = None,
        features: BlockTransformer | None = None,
        kernel: str | Callable = "linear",
        solver: SolverChoice = "auto",
        tol: float = 1e-3,
        random_state: Seed = None,
        *,
        metric: str | Metric = "pro_loss",
        cv: Folds | None = None,
        gammas: Sequence[float | str] | None = None,
        candidates: Sequence[Mapping[str, object]] | None = None,
        fit_intercept: bool = True,
        surrogate: str = "full",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 1.0,
        max_landmarks: int = 3000,
        linear_columns: Sequence[int] = (),
        max_iter: int | None = None,
        n_jobs: int | None = None,
        loss: str | Loss = "hinge",
        penalty: str | Penalty = "l2",
        penalty_ratio: float = 1.0,
        threshold: Threshold = None,
        offset_scales: Sequence[float] = (1.0,),
    ) -> None:
        self.lams = lams
        self.term_weights = term_weights  # type: ignore[assignment]
        self.features = features
        self.kernel = kernel
        self.solver = solver
        self.tol = tol
        self.random_state = random_state
        self.metric = metric
        self.offset_scales = offset_scales
        self.cv = cv
        self.gammas = gammas
        self.candidates = candidates
        self.threshold = threshold
        self.fit_intercept = fit_intercept
        self.surrogate = surrogate
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.max_landmarks = max_landmarks
        self.linear_columns = linear_columns
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.loss = loss
        self.penalty = penalty
        self.penalty_ratio = penalty_ratio

    def _kernels_to_try(self, X: Features, grades: Grades) -> list[dict[str, object]]:
        """A kernel costs rows × landmarks², so more rows get fewer landmarks."""
        features = split_offset(X)[0]
        n, q = grades.shape
        is_plain = self.features is None and isinstance(as_penalty(self.penalty), L2)
        if (
            self.kernel != "auto"
            or not (is_plain and isinstance(features, np.ndarray))
            or n * max(q, 50) > MOST_FOR_KERNELS
        ):
            return []
        landmarks = min(self.max_landmarks, max(300, int(KERNEL_LANDMARKS * min(1, KERNEL_LANDMARKS / n) ** 0.5)))
        if not np.delete(np.ptp(features, axis=0), list(self.linear_columns)).any():
            return []
        return [{"kernel": kernel, "max_landmarks": landmarks} for kernel in ("laplacian", "rbf")]

    def _expanded_candidates(self) -> list[dict[str, object]]:
        expanded = []
        gammas = [] if self.gammas is None else list(self.gammas)
        for candidate in [{}] if self.candidates is None else self.candidates:
            searched = self.gammas is not None and candidate.get("kernel", self.kernel) in WITH_GAMMA
            expanded += [{"gamma": gamma, **candidate} for gamma in gammas] if searched else [dict(candidate)]
        if not expanded:
            raise ValueError("candidates and gammas must not be empty.")
        return expanded

    def _base(self) -> PROMPT:
        """The model whose settings the candidates vary."""
        settings = {name: getattr(self, name) for name in PROMPT().get_params().keys() & self.get_params().keys()}
        settings["term_weights"] = (1, 1, 1, 1) if self.term_weights is None else self.term_weights
        settings["kernel"] = "linear" if self.kernel == "auto" else self.kernel
        return PROMPT(**settings)

    def _chosen(self) -> PROMPT:
        """A model with the settings that won, not yet fitted."""
        return with_parameters(self._base(), self.best_params_)

    def _reads_partitions(self) -> bool:
        settings = [{"kernel": self.kernel, "features": self.features, **each} for each in self._expanded_candidates()]
        return all(each["kernel"] in ("linear", "auto") and each["features"] is None for each in settings)

    @atomic_fit
    def fit(  # type: ignore[override]
        self,
        X: MatrixLike,
        y: GradesLike,
        sample_weight: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Search, and refit the best on all rows. `groups` goes to the splitter."""
        return self._searched(X, y, sample_weight, mask, groups, offset)[1]()

    def _searched(
        self,
        X: MatrixLike,
        y: GradesLike,
        sample_weight: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> tuple[list[float], Callable[[], Self]]:
        """Search. Return the least loss under each measure that was used, and the function that ends the fit."""
        self._cut_measure()  # a wrong threshold is refused before any work
        criterion = Criterion(self.metric, self.term_weights)
        X, grades, weights, groups = self._prepared(with_offset(X, offset), y, sample_weight, mask, groups)
        self.takes_offset_ = isinstance(X, WithOffset)
        if isinstance(X, PartitionedData):
            data: TrainingData = X
        else:
            data = Instances(X, grades, as_sample_weight(weights, len(grades)), as_groups(groups))
        base = self._base()
        given = self._expanded_candidates()
        if self.lams is None:
            self.lams_ = np.unique(_default_grid([with_parameters(base, each) for each in given], X, grades, weights))
        else:
            self.lams_ = np.unique(check_lams(self.lams))

        search = PathSearch(data, criterion, self.lams_, self.lams is None, self.cv, self.random_state, self.n_jobs)
        search.run(base, given, self.offset_scales if self.takes_offset_ else (), self._kernels_to_try(X, grades))
        self.candidates_ = search.candidates
        self.cv_losses_ = np.array(search.losses)
        self.metric_ = search.criterion.name
        winner = search.winner
        place = int(self.cv_losses_[winner].mean(axis=1).argmin())
        self.lam_ = float(self.lams_[place])
        self.best_params_ = {**self.candidates_[winner], "lam": self.lam_}

        best = self._chosen()
        outcomes = search.best_outcomes
        facts = {"examples": search.examples, "growth": search.growth}
        first = search.approach(best, place) if search.best_start is None else place
        starts = [search.take_start()]  # the solver frees it as soon as it can

        def finish() -> Any:
            # A row's highest and mean score would undo what a constraint promises, such as that the model is monotone.
            by_row = isinstance(as_penalty(best.penalty), L2 | Norm | LabelGraph)
            self._keep_calibration(calibrate_on(outcomes, criterion, by_row=by_row, **facts))
            outcomes.clear()
            lams = self.lams_[first : place + 1].tolist()
            (last,) = deque(best._solved(X, grades, weights, lams, starts.pop()), maxlen=1)
            return self._keep(*last)

        return [*search.blind_losses, search.least_loss], finish

    def _scores(self, X: MatrixLike) -> np.ndarray:
        check_is_fitted(self)
        return self._scores_with(X, cast(float, self.best_params_.get("offset_scale", 1.0)))
