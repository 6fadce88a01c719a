"""PROMPT with its settings chosen by cross-validation."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Self

import numpy as np

from lift.blocks import BlockTransformer
from prompt_opt.common.checks import check_lams
from prompt_opt.common.estimator import atomic_fit, with_parameters
from prompt_opt.common.partitions import Partitions
from prompt_opt.common.types import ArrayLike, Folds, MatrixLike, Seed
from prompt_opt.features.kernels import WITH_GAMMA
from prompt_opt.metrics.registry import Metric
from prompt_opt.models.calibrated import Calibrated
from prompt_opt.models.many_labels import by_label_settings
from prompt_opt.models.prompt import PROMPT
from prompt_opt.models.prompt_search import Codings, kernels_to_try, search_prompt
from prompt_opt.objective.loss import Loss
from prompt_opt.objective.penalties import L2, Norm, Penalty, as_penalty
from prompt_opt.objective.structured import LabelGraph
from prompt_opt.selection.criteria import Criterion, label_examples
from prompt_opt.selection.held_out import calibrate_on
from prompt_opt.selection.search import Settings
from prompt_opt.selection.thresholds import Threshold
from prompt_opt.solvers.driver import SolverChoice
from prompt_opt.solvers.paths import DEFAULT_LAMS, default_lams
from prompt_opt.targets.grades import GradesLike
from prompt_opt.targets.instances import Instances, outline
from prompt_opt.targets.preferences import Preferences


def _default_grid(models: Sequence[PROMPT], data: Partitions[Instances]) -> list[float]:
    """One grid for all the candidates: the one that they share, or steps of the same size that span theirs."""
    grids = []
    for model in models:
        if isinstance(as_penalty(model.penalty), L2):
            grids.append(list(DEFAULT_LAMS))
        else:
            grids.append(default_lams(model._formulate(data)[0]))
    if all(grid == grids[0] for grid in grids):
        return grids[0]
    low, high = np.log10([min(map(min, grids)), max(map(max, grids))])
    return np.logspace(low, high, round(4 * (high - low)) + 1).tolist()


class PROMPTCV(Calibrated, PROMPT):
    """PROMPT with lam chosen by cross-validation along a warm-started path, then refitted.

    It also has the other parameters and attributes of `PROMPT`, but for `warm_start`, `offset_scale` and
    `flat_threshold`. It adds `predict_proba`.

    Parameters
    ----------
    lams : sequence of float, optional
        The values to try. By default they are those of `default_lams`, until the held-out loss has turned.
    metric : str or Metric
        What the settings are chosen for: "pro_loss", "ndcg", "f1", "precision_at_1", another name of
        `NAMED_METRICS`, or a `Metric` of your own. One that cannot tell them apart, as NDCG cannot with a single
        label, gives way to one that can. `Preferences` are always judged by `preference_loss`.
    kernel : str or callable
        As in `PROMPT`, or "auto". That also tries a Laplacian and an RBF kernel where the features are dense and the
        rows are not too many, and keeps one if it gains more than chance.
    surrogate : str
        As in `PROMPT`, or "auto". That is "full", but under the squared hinge, on sparse features with 50 or more
        labels, it takes "adjacent" with `flat_threshold`. The search is then on a sample of the rows and the labels,
        and the model is sparse.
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
    ties : bool
        Learn from relevant labels of equal grade, and merge close scores in `predict_grades` and `predict_tags`, at
        the gap that is best for `tau_x` on the held-out rows. The default cut is then the best for that too.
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
        ties: bool = False,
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
        self.ties = ties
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
        settings["surrogate"] = "full" if self.surrogate == "auto" else self.surrogate
        return PROMPT(**settings)

    def _chosen(self) -> PROMPT:
        """A model with the settings that won, not yet fitted."""
        return with_parameters(self._base(), self.best_params_)

    def _is_linear(self) -> bool:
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
        self._fit_best(Codings(self._training_data(X, y, sample_weight, mask, groups, offset)))
        return self

    def _fit_best(self, codings: Codings) -> Settings:
        """Search, calibrate on the winner's held-out scores, and solve it on all the rows. Return its coding."""
        self._cut_measure()  # a wrong threshold is refused before any work
        data = codings.first
        is_graded = not isinstance(outline(data).grades, Preferences)
        criterion = Criterion(self.metric if is_graded else "preference_loss", self.term_weights)
        if self.ranks_only_ and self.threshold is not None:
            self._check_relevance()
        base = self._base()
        candidates = self._expanded_candidates()
        if self.surrogate == "auto" and is_graded and not self.ties:
            candidates = [by_label_settings(with_parameters(base, each), criterion, data) | each for each in candidates]
        if self.lams is None:
            self.lams_ = np.unique(_default_grid([with_parameters(base, each) for each in candidates], data))
        else:
            self.lams_ = np.unique(check_lams(self.lams))
        (tried, losses, best), last_criterion, first, outcomes = search_prompt(
            base,
            codings,
            self.cv,
            criterion,
            self.lams_,
            may_skip=self.lams is None,
            candidates=candidates,
            offset_scales=self.offset_scales if self.takes_offset_ else (),
            kernels=kernels_to_try(base, data) if self.kernel == "auto" else [],
        )
        settings, coding = codings.split(best.settings)
        on_this_coding = [place for place, each in enumerate(tried) if codings.split(each)[1] == coding]
        self.candidates_ = [codings.split(tried[place])[0] for place in on_this_coding]
        self.cv_losses_ = np.array(losses)[on_this_coding]
        self.metric_ = last_criterion.name
        self.lam_ = float(self.lams_[best.place])
        self.best_params_ = {**settings, "lam": self.lam_}

        chosen = self._chosen()
        # A row's highest and mean score would undo what a constraint promises, such as that the model is monotone.
        by_row = isinstance(as_penalty(chosen.penalty), L2 | Norm | LabelGraph)
        held_out = [outcome.held_out for outcome in outcomes]
        examples = data.total(label_examples)
        self._keep_calibration(calibrate_on(held_out, criterion, self.ties, by_row=by_row, examples=examples))

        if coding:
            data = self._training_data(codings.data(coding), ())
        start = outcomes[0].weights
        lams = self.lams_[first : best.place + 1].tolist()
        solutions = chosen._solutions(data, lams, start.T.ravel() if isinstance(start, np.ndarray) else start)
        del best, outcomes, held_out, start  # they may be large
        self._keep(*deque(solutions, maxlen=1)[0])
        return coding

    def _offset_scale(self) -> float:
        return self.best_params_.get("offset_scale", 1.0)
