"""PROMPT as a scikit-learn estimator, at one value of lam."""

from collections.abc import Callable, Sequence

from numpy.typing import DTypeLike
from sklearn.utils import Tags

from lift.blocks import BlockTransformer
from prompt_opt.common.checks import check_choice
from prompt_opt.common.matrices import float_types
from prompt_opt.common.partitions import Partitions
from prompt_opt.common.types import MatrixLike, Seed
from prompt_opt.features.kernels import KERNELS, WITH_GAMMA, KernelMap, other_columns, resolve_gamma
from prompt_opt.models import representations
from prompt_opt.models.margin import MarginRanker
from prompt_opt.objective import Loss, Penalty
from prompt_opt.solvers.driver import SolverChoice
from prompt_opt.targets.instances import Instances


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
    linear_columns : sequence of int
        Columns in which the model stays linear under a kernel.
    loss, penalty, penalty_ratio, ties
        As in `Problem.from_data`.
    offset_scale : float
        Multiplies the `offset` of `fit` and of the predictions.
    flat_threshold : bool
        Give the threshold of a linear model its intercept alone. With the squared hinge, the adjacent surrogate and
        sparse features, the labels are then solved apart, and the model is sparse.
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
        linear_columns: Sequence[int] = (),
        max_iter: int | None = None,
        n_jobs: int | None = None,
        loss: str | Loss = "hinge",
        penalty: str | Penalty = "l2",
        penalty_ratio: float = 1.0,
        warm_start: bool = False,
        offset_scale: float = 1.0,
        flat_threshold: bool = False,
        ties: bool = False,
    ) -> None:
        self.lam = lam
        self.term_weights = term_weights
        self.features = features
        self.kernel = kernel
        self.solver = solver
        self.tol = tol
        self.random_state = random_state
        self.fit_intercept = fit_intercept
        self.surrogate = surrogate
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.max_landmarks = max_landmarks
        self.linear_columns = linear_columns
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.warm_start = warm_start
        self.offset_scale = offset_scale
        self.flat_threshold = flat_threshold
        self.ties = ties
        self.loss = loss
        self.penalty = penalty
        self.penalty_ratio = penalty_ratio

    def _float_types(self, X: MatrixLike) -> list[DTypeLike]:
        return float_types(X)

    def _chosen(self) -> "PROMPT":
        """A model with the settings of the problem that this one solved."""
        return self

    def _is_linear(self) -> bool:
        return self.kernel == "linear" and self.features is None

    def build_problem(self, data: Partitions[Instances], seed: int) -> representations.Formulation:
        options = {
            "term_weights": self.term_weights,
            "fit_intercept": self.fit_intercept,
            "surrogate": self.surrogate,
            "loss": self.loss,
            "penalty": self.penalty,
            "penalty_ratio": self.penalty_ratio,
        }
        if self.ties:
            options["ties"] = True
        if self.flat_threshold and not self._is_linear():
            raise ValueError("flat_threshold is for a linear model, with no kernel and no label-specific features.")
        if not callable(self.kernel) and check_choice("kernel", self.kernel, KERNELS) == "linear":
            if self.features is None:
                return representations.linear(data, self.flat_threshold, **options)
            return representations.label_specific(data.only, self.features, seed, **options)
        if self.features is not None:
            raise ValueError("Choose label-specific features or a kernel, not both.")
        rows = data.only
        linear = list(map(int, self.linear_columns))
        seen = rows.X[:, other_columns(rows.X, linear)] if linear else rows.X
        gamma = resolve_gamma(self.gamma, seen, self.kernel, rows.weights) if self.kernel in WITH_GAMMA else 1.0
        kernel_map = KernelMap(self.kernel, gamma, self.degree, self.coef0)
        kernel_map.linear_columns = linear
        return representations.kernelised(rows, kernel_map, self.max_landmarks, seed, **options)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags
