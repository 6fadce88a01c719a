"""The one call for the best result."""

from collections.abc import Mapping, Sequence
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from prompt_opt.common.checks import check_choice
from prompt_opt.common.estimator import all_or_nothing, draw_seeds
from prompt_opt.common.frames import weights_like
from prompt_opt.common.matrices import compact, is_sparse
from prompt_opt.common.processes import with_progress
from prompt_opt.common.types import Folds, Matrix, MatrixLike, Seed
from prompt_opt.common.workers import blas_threads, worker_count
from prompt_opt.metrics import pro_loss
from prompt_opt.models.base import LabelRanker
from prompt_opt.models.folds import check_partition, make_folds
from prompt_opt.models.kernels import KernelMap, resolve_gamma
from prompt_opt.models.members import FAMILIES, Member, Training
from prompt_opt.models.mixture import Mixer, above_threshold
from prompt_opt.models.predictors import BlendPredictor, KernelPredictor
from prompt_opt.models.preprocessing import Standardiser
from prompt_opt.models.representations import Posed, kernelised, linear
from prompt_opt.objective import LinearPredictor
from prompt_opt.targets import Grades, GradesLike, as_sample_weight

# Each kernel with its gamma. Rows of sparse features differ mostly in length, which the cosine takes out.
DENSE_KERNELS = (("linear", ""), ("rbf", "scale"), ("rbf", "4*scale"), ("laplacian", "scale"))
SPARSE_KERNELS = (("linear", ""), ("cosine", ""), ("rbf", "scale"), ("laplacian", "scale"))


class AutoPROMPT(LabelRanker):
    """A blend of linear and kernel models, with every setting chosen on out-of-fold scores.

    It scales the features, and picks four kernels by whether they are sparse. On each it fits PROMPT with the
    logistic loss, and ridge regression, choosing lam along a path. Weights and a threshold then follow as in
    `Blend`. The blend as a whole has no certificate; each PROMPT in it is solved to a gap of 1e-3.

    Parameters
    ----------
    random_state : int, optional
        Seeds the folds and the landmarks. None acts as 0.
    members : sequence of str
        "margin" for PROMPT, "least_squares" for ridge regression, or both.
    cv, term_weights, max_landmarks, n_jobs
        As in `PROMPTCV`. Each row must be in exactly one test fold.
    progress : bool
        Show a bar on a terminal once a fit has taken two seconds.

    Attributes
    ----------
    members_ : list of dict
        Each model's `kernel`, `kind`, `lam`, and `share` of the blend. `describe()` prints them.
    cv_loss_ : float
        The blend's out-of-fold PRO loss. It is a little hopeful, since the choices were made on those scores.

    Examples
    --------
    >>> from prompt_opt.datasets import load_ranked_digits
    >>> data = load_ranked_digits(40)
    >>> model = AutoPROMPT(cv=2).fit(data.X, data.Y)
    >>> round(sum(member["share"] for member in model.members_), 6)
    1.0
    """

    def __init__(
        self,
        random_state: Seed = None,
        *,
        members: Sequence[str] = ("margin", "least_squares"),
        cv: Folds = 5,
        term_weights: Sequence[float] = (1, 1, 1, 1),
        max_landmarks: int = 3000,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        self.random_state, self.members, self.cv, self.term_weights = random_state, members, cv, term_weights
        self.max_landmarks, self.n_jobs, self.progress = max_landmarks, n_jobs, progress

    def _pose(self, X: Matrix, training: Training, kernel: str, gamma: str, seed: int) -> Posed:
        options = {"term_weights": self.term_weights, "sample_weight": training.sample_weight, "loss": "logistic"}
        if kernel == "linear":
            return linear(X, training.grades, **options)
        kernel_map = KernelMap(kernel, resolve_gamma(gamma or 1.0, X, kernel), 3, 1.0)
        return kernelised(X, training.grades, kernel_map, self.max_landmarks, seed, **options)

    def _training(self, grades: Grades, weights: ArrayLike | None, groups: ArrayLike | None, seed: int) -> Training:
        weights, folds = as_sample_weight(weights, len(grades)), make_folds(self.cv, grades.values, seed, groups)
        check_partition(folds, len(grades))
        return Training(
            grades, self.term_weights, weights, folds, Mixer(grades, self.term_weights, weights), self.n_jobs
        )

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
        names = [self.members] if isinstance(self.members, str) else self.members
        if not (families := [FAMILIES[check_choice("Each of members", name, FAMILIES)] for name in names]):
            raise ValueError("members must not be empty.")
        weights, groups = weights_like(sample_weight, X, y), weights_like(groups, X, y)
        X, grades = self._training_data(X, y, mask)
        (seed,), self.scaler_ = draw_seeds(0 if self.random_state is None else self.random_state, 1), Standardiser()
        X, training = compact(self.scaler_.fit_transform(X)), self._training(grades, weights, groups, seed)
        kernels = (SPARSE_KERNELS if is_sparse(X) else DENSE_KERNELS) if abs(X).max() else DENSE_KERNELS[:2]
        posed, found = {}, []
        with blas_threads(worker_count(self.n_jobs)):
            for kernel, gamma in with_progress(kernels, "AutoPROMPT" if self.progress else None, len(kernels)):
                name = kernel if gamma in ("", "scale") else f"{kernel}, gamma {gamma}"
                posed[name] = self._pose(X, training, kernel, gamma, seed)
                found += [(name, member) for family in families for member in family(posed[name][0], training)]
            self._blend(posed, found, training)
        return self

    def _blend(self, posed: Mapping[str, Posed], found: Sequence[tuple[str, Member]], training: Training) -> None:
        """Members on the same features add up to one model, so prediction computes each kernel once."""
        held_out = np.array([member.held_out for _, member in found])
        weights, threshold = training.mixer.fit(list(held_out))
        summed = {name: np.zeros(problem.n_weights) for name, (problem, _) in posed.items()}
        for (name, member), weight in zip(found, weights, strict=True):
            if weight:
                summed[name] += weight * member.refit()
        parts = [posed[name][1](w) for name, w in summed.items() if w.any() or name == "linear"]
        self.predictor_ = BlendPredictor(cast(list[LinearPredictor | KernelPredictor], parts), threshold)
        shares = weights * held_out.std(axis=(1, 2))
        self.members_: list[dict[str, Any]] = [
            {"kernel": name, "kind": member.kind, "lam": member.lam, "share": float(share / (shares.sum() or 1))}
            for (name, member), share in zip(found, shares, strict=True)
        ]
        scores = above_threshold(np.tensordot(weights, held_out, 1), threshold)
        self.cv_loss_ = pro_loss(training.grades, scores, self.term_weights, sample_weight=training.sample_weight)

    def decision_function(self, X: MatrixLike) -> np.ndarray:
        """n × q scores."""
        X = self._new_features(X)
        return self.predictor_(compact(self.scaler_.transform(X)))

    def describe(self) -> str:
        """Say which models were chosen, from the largest share down."""
        check_is_fitted(self)
        chosen = sorted((each for each in self.members_ if each["share"]), key=lambda each: -each["share"])
        lines = (f"{each['share']:4.0%}  {each['kind']}; {each['kernel']}; lam {each['lam']:.3g}" for each in chosen)
        head = f"chose {len(chosen)} of {len(self.members_)} models; out-of-fold PRO loss {self.cv_loss_:.4f}"
        return "\n  ".join([head, *lines])
