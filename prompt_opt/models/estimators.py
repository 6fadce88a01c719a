"""PROMPT as a scikit-learn estimator, at a fixed lam or a cross-validated one."""

from collections.abc import Callable, Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.utils import Tags

from lift.blocks import BlockTransformer
from prompt_opt.common.checks import check_choice, check_lams
from prompt_opt.common.estimator import all_or_nothing, with_parameters
from prompt_opt.common.matrices import float_types
from prompt_opt.common.types import Folds, Matrix, MatrixLike, Seed
from prompt_opt.models import representations
from prompt_opt.models.calibration import Calibrated, Calibration, calibrate
from prompt_opt.models.folds import Search, search_grid
from prompt_opt.models.kernels import KERNELS, WITH_GAMMA, KernelMap, resolve_gamma
from prompt_opt.models.large_search import search_in_place
from prompt_opt.models.margin import MarginRanker
from prompt_opt.models.spread import Rows, Spread
from prompt_opt.objective import L2, Loss, Penalty
from prompt_opt.objective.penalties import as_penalty
from prompt_opt.objective.shared_design import stays_in_place
from prompt_opt.solvers import default_lams
from prompt_opt.solvers.driver import SolverChoice
from prompt_opt.solvers.paths import DEFAULT_LAMS
from prompt_opt.targets import Grades, GradesLike, as_sample_weight

MOST_SCORES = 10_000_000  # rows × labels, past which a search keeps no held-out scores but a sample


class PROMPT(MarginRanker):
    """Minimise Ω(w) + lam · Σ C·ℓ(Aw), a convex form of the PRO loss. By default that is Eq. 3.

    Parameters
    ----------
    lam : float
        The weight of the loss, which is summed over instances.
    term_weights : four floats
        The weights of Eq. 1's terms.
    features : BlockTransformer, optional
        A per-label transformer such as `LIFTFeatures()`, fitted by `fit`.
    kernel : str or callable
        "linear", "rbf", "poly", "laplacian", "cosine", "chi2", "precomputed", or k(A, B) of two matrices.
    solver, tol, max_iter, n_jobs
        As in `solve`. Fitting stops when P − D ≤ tol · P.
    random_state : int, optional
        Seeds the features, the landmarks and dcd's order. None acts as 0.
    fit_intercept : bool
        Append a constant feature of 1.
    surrogate : str
        "full", or "adjacent" for the linear-size upper bound.
    gamma, degree, coef0
        Of exp(−gamma · distance) and (gamma x·x′ + coef0)^degree. The default gamma needs no tuning.
    max_landmarks : int
        With more training rows than this, a kernel is approximated by Nyström features.
    loss, penalty, penalty_ratio
        As in `Problem.from_data`.
    warm_start : bool
        Go on from the last fit's weights. A fit that Ctrl-C stops then keeps the best point that it had certified.

    Attributes
    ----------
    objective_, lower_bound_, gap_, converged_ : float or bool
        The certificate, as in `Solution`.
    solver_, n_iter_, history_
        The solver that ran last, its iterations, and each check of the gap.
    w_ : ndarray
        The stacked weights.
    coef_, intercept_ : ndarray
        The q × d weights and q intercepts of a linear model's scores.
    classes_ : ndarray
        The labels' numbers, 0 to q − 1.
    label_names_ : list of str or None
        Their names, if Y had any.

    Examples
    --------
    >>> model = PROMPT(lam=10).fit([[1, 0], [0, 1]], ["cattle > road", "road"])
    >>> model.converged_, model.predict_tags([[1, 0]])
    (True, ['cattle > road'])
    """

    path_parameter = "lam"

    def __init__(
        self,
        lam: float = 1.0,
        term_weights: Sequence[float] = (1, 1, 1, 1),
        features: BlockTransformer | None = None,
        kernel: str | Callable = "linear",
        solver: SolverChoice = "auto",
        tol: float = 1e-3,
        random_state: Seed = None,
        *,
        fit_intercept: bool = True,
        surrogate: str = "full",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 1.0,
        max_landmarks: int = 3000,
        max_iter: int | None = None,
        n_jobs: int | None = None,
        loss: str | Loss = "hinge",
        penalty: str | Penalty = "l2",
        penalty_ratio: float = 1.0,
        warm_start: bool = False,
    ) -> None:
        self.lam, self.term_weights, self.features, self.kernel = lam, term_weights, features, kernel
        self.solver, self.tol, self.random_state = solver, tol, random_state
        self.fit_intercept, self.surrogate = fit_intercept, surrogate
        self.gamma, self.degree, self.coef0, self.max_landmarks = gamma, degree, coef0, max_landmarks
        self.max_iter, self.n_jobs, self.warm_start = max_iter, n_jobs, warm_start
        self.loss, self.penalty, self.penalty_ratio = loss, penalty, penalty_ratio

    def _float_types(self, X: MatrixLike) -> list[DTypeLike]:
        return float_types(X)

    def _reads_partitions(self) -> bool:
        return self.kernel == "linear" and self.features is None

    def _pose(
        self, X: Matrix | Spread, grades: Grades, sample_weight: ArrayLike | None, seed: int
    ) -> representations.Posed:
        options = {
            "term_weights": self.term_weights,
            "fit_intercept": self.fit_intercept,
            "sample_weight": sample_weight,
            "surrogate": self.surrogate,
            "loss": self.loss,
            "penalty": self.penalty,
            "penalty_ratio": self.penalty_ratio,
        }
        if not callable(self.kernel) and check_choice("kernel", self.kernel, KERNELS) == "linear":
            if self.features is None:
                return representations.linear(X, grades, **options)
            return representations.label_specific(X, grades, self.features, seed, **options)
        if self.features is not None:
            raise ValueError("Choose label-specific features or a kernel, not both.")
        kernel_map = KernelMap(self.kernel, resolve_gamma(self.gamma, X, self.kernel), self.degree, self.coef0)
        return representations.kernelised(X, grades, kernel_map, self.max_landmarks, seed, **options)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags


def _default_grid(
    models: Sequence[PROMPT], X: Matrix | Spread, grades: Grades, weights: ArrayLike | None
) -> list[float]:
    """One grid for all the candidates: the one that they share, or steps of the same size that span theirs."""
    grids = [
        list(DEFAULT_LAMS)
        if isinstance(as_penalty(each.penalty), L2)
        else default_lams(each._pose(X, grades, weights, 0)[0])
        for each in models
    ]
    if all(grid == grids[0] for grid in grids):
        return grids[0]
    low, high = np.log10([min(map(min, grids)), max(map(max, grids))])
    return np.logspace(low, high, round(4 * (high - low)) + 1).tolist()


class PROMPTCV(Calibrated, PROMPT):
    """PROMPT with lam chosen by cross-validated PRO loss along a warm-started path, then refitted.

    It also has the other parameters and attributes of `PROMPT`, but for `warm_start`, and `predict_proba`.

    Parameters
    ----------
    lams : sequence of float, optional
        The values to try; by default those of `default_lams`.
    cv : int, splitter or pairs
        A number of shuffled folds, a scikit-learn splitter, or (train, test) pairs.
    gammas : sequence, optional
        Values of gamma to search, for the kernels that have one.
    candidates : sequence of dict, optional
        Settings of PROMPT to choose among, such as `[{}, {"kernel": "rbf"}]`.
    threshold : str
        What the line between relevant and irrelevant labels is best for: "pro_loss", micro-"f1" or "hamming".
        The last two are tuned on out-of-fold scores. They shift each row's scores, which `coef_` does not show.
    n_jobs : int, optional
        Folds fitted at once, and threads for the last fit.

    Attributes
    ----------
    lam_ : float
    best_params_ : dict
        The winning candidate, with its lam.
    cv_losses_ : ndarray
        The held-out PRO losses, of shape (`candidates_`, `lams_`, folds).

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
        term_weights: Sequence[float] = (1, 1, 1, 1),
        features: BlockTransformer | None = None,
        kernel: str | Callable = "linear",
        solver: SolverChoice = "auto",
        tol: float = 1e-3,
        random_state: Seed = None,
        *,
        cv: Folds = 5,
        gammas: Sequence[float | str] | None = None,
        candidates: Sequence[Mapping[str, object]] | None = None,
        fit_intercept: bool = True,
        surrogate: str = "full",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 1.0,
        max_landmarks: int = 3000,
        max_iter: int | None = None,
        n_jobs: int | None = None,
        loss: str | Loss = "hinge",
        penalty: str | Penalty = "l2",
        penalty_ratio: float = 1.0,
        threshold: str = "pro_loss",
    ) -> None:
        self.lams, self.term_weights, self.features, self.kernel = lams, term_weights, features, kernel
        self.solver, self.tol, self.random_state = solver, tol, random_state
        self.cv, self.gammas, self.candidates, self.threshold = cv, gammas, candidates, threshold
        self.fit_intercept, self.surrogate = fit_intercept, surrogate
        self.gamma, self.degree, self.coef0, self.max_landmarks = gamma, degree, coef0, max_landmarks
        self.max_iter, self.n_jobs = max_iter, n_jobs
        self.loss, self.penalty, self.penalty_ratio = loss, penalty, penalty_ratio

    def _expanded_candidates(self) -> list[dict[str, object]]:
        expanded, gammas = [], [] if self.gammas is None else list(self.gammas)
        for candidate in [{}] if self.candidates is None else self.candidates:
            searched = self.gammas is not None and candidate.get("kernel", self.kernel) in WITH_GAMMA
            expanded += [{"gamma": gamma, **candidate} for gamma in gammas] if searched else [dict(candidate)]
        if not expanded:
            raise ValueError("candidates and gammas must not be empty.")
        return expanded

    def _reads_partitions(self) -> bool:
        settings = [{"kernel": self.kernel, "features": self.features, **each} for each in self._expanded_candidates()]
        return all(each["kernel"] == "linear" and each["features"] is None for each in settings)

    def _search(
        self,
        models: Sequence[PROMPT],
        X: Matrix | Spread,
        grades: Grades,
        weights: ArrayLike | None,
        groups: ArrayLike | None,
    ) -> tuple[np.ndarray, Calibration]:
        search, lams = Search(self.cv, self.term_weights, self.random_state, self.n_jobs), self.lams_.tolist()
        if isinstance(X, Spread):
            return search_in_place(models, lams, X, search, self.threshold)
        row_weights = as_sample_weight(weights, len(grades))
        if self._reads_partitions() and (stays_in_place(X) or np.prod(grades.shape) > MOST_SCORES):
            rows = Rows(X, grades, row_weights, None if groups is None else np.asarray(groups))
            return search_in_place(models, lams, rows, search, self.threshold)
        models = [with_parameters(model, {"n_jobs": None}) for model in models]
        found = search_grid(models, "lam", lams, X, grades, search, sample_weight=weights, groups=groups)
        held_out = grades[found.rows].values
        return found.losses, calibrate(held_out, found.best_scores, self.threshold, row_weights[found.rows])

    @all_or_nothing
    def fit(
        self,
        X: MatrixLike,
        y: GradesLike,
        sample_weight: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Search, and refit the best on all rows. `groups` goes to the splitter."""
        self._check_threshold()
        X, grades, weights, groups = self._prepared(X, y, sample_weight, mask, groups)
        base = PROMPT(
            **{name: getattr(self, name) for name in PROMPT().get_params() if name not in ("lam", "warm_start")}
        )
        self.candidates_ = self._expanded_candidates()
        models = [with_parameters(base, candidate) for candidate in self.candidates_]
        self.lams_ = np.unique(
            _default_grid(models, X, grades, weights) if self.lams is None else check_lams(self.lams)
        )
        self.cv_losses_, self.calibration_ = self._search(models, X, grades, weights, groups)
        winner, place = np.unravel_index(self.cv_losses_.mean(axis=2).argmin(), self.cv_losses_.shape[:2])
        self.lam_ = float(self.lams_[place])
        self.best_params_ = {**self.candidates_[winner], "lam": self.lam_}
        best = with_parameters(base, self.best_params_).fit(X, grades, weights)
        for name in ("predictor_", "w_", *CERTIFICATE, "history_"):
            setattr(self, name, getattr(best, name))
        return self

    def _scores(self, X: MatrixLike) -> np.ndarray:
        return PROMPT.decision_function(self, X)


CERTIFICATE = ("objective_", "lower_bound_", "gap_", "converged_", "solver_", "n_iter_")
