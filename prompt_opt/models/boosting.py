"""Gradient-boosted trees on the convex form of the PRO loss, through LightGBM."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Self

import numpy as np
from scipy import sparse

from prompt_opt.common.checks import check_count, check_positive
from prompt_opt.common.estimator import atomic_fit, fixed_seed, with_parameters
from prompt_opt.common.extras import extra
from prompt_opt.common.matrices import is_sparse
from prompt_opt.common.types import ArrayLike, MatrixLike, Seed
from prompt_opt.common.workers import worker_count
from prompt_opt.models.base import LabelRanker
from prompt_opt.objective import Loss, Problem
from prompt_opt.objective.losses import as_loss
from prompt_opt.objective.surrogates import Surrogate
from prompt_opt.solvers import solve
from prompt_opt.targets import GradesLike


def _under_main_names(options: Mapping[str, object]) -> dict[str, object]:
    """LightGBM lets a parameter's main name override its aliases, so our defaults would silently win over those."""
    aliases = extra("lightgbm", "BoostedPROMPT").basic._ConfigAliases._get_all_param_aliases()
    main_name = {alias: name for name, others in aliases.items() for alias in others}
    renamed: dict[str, object] = {}
    for name, value in options.items():
        if name not in main_name:
            raise ValueError(f"options has {name!r}, which is no parameter of LightGBM.")
        if main_name[name] in ("objective", "num_class", "num_iterations"):
            raise ValueError(f"options cannot set {name!r}. It follows from loss, the labels or n_estimators.")
        if main_name[name] in renamed:
            raise ValueError(f"options gives {main_name[name]!r} twice, under different names.")
        renamed[main_name[name]] = value
    return renamed


class BoostedPROMPT(LabelRanker):
    """A sum of trees for each label's output and for the threshold's, grown on `surrogate`.

    It needs the `lightgbm` extra. The problem is not convex in the trees, so there is no certificate.

    Parameters
    ----------
    n_estimators : int
        Rounds, each of which adds a tree to every output.
    learning_rate : float
    loss : str or Loss
        A smooth one, since the leaves take Newton steps.
    term_weights : four floats
    options : dict, optional
        Further parameters for `lightgbm.train`, such as `num_leaves`, under any of their aliases.
    n_jobs, random_state : int, optional

    Attributes
    ----------
    booster_ : lightgbm.Booster
    start_ : ndarray of shape (q + 1,)
        The constant outputs from which the trees set out.

    Examples
    --------
    >>> from importlib.util import find_spec
    >>> X, tags = [[0.0], [1.0]] * 20, ["oak > elm", "elm"] * 20
    >>> if find_spec("lightgbm"):
    ...     assert BoostedPROMPT().fit(X, tags).predict_tags(X) == tags
    """

    path_parameter = "n_estimators"

    def __init__(
        self,
        n_estimators: int = 200,
        learning_rate: float = 0.05,
        *,
        loss: str | Loss = "logistic",
        term_weights: Sequence[float] = (1, 1, 1, 1),
        options: Mapping[str, object] | None = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.loss = loss
        self.term_weights = term_weights
        self.options = options
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _settings(self) -> dict[str, object]:
        defaults = {
            "learning_rate": check_positive("learning_rate", self.learning_rate),
            "num_leaves": 8,
            "min_data_in_leaf": 10,
            "feature_fraction": 0.3,
            "lambda_l2": 1.0,
            "seed": fixed_seed(self.random_state),
            "num_threads": worker_count(self.n_jobs),
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        return defaults | _under_main_names(self.options or {})

    @atomic_fit
    def fit(
        self, X: MatrixLike, y: GradesLike, sample_weight: ArrayLike | None = None, mask: ArrayLike | None = None
    ) -> Self:
        """Fit to grades y. `mask` is true where a label is unknown."""
        lightgbm = extra("lightgbm", "BoostedPROMPT")
        if not as_loss(self.loss).smooth:
            raise ValueError(f"Boosting needs a smooth loss, such as 'logistic' or 'squared_hinge'; got {self.loss!r}.")
        rows = self._training_data(X, y, sample_weight, mask).only
        X, grades, weights = rows.X, rows.grades, rows.weights
        constant = Problem.from_data(
            np.ones((len(grades), 1)), grades, 1.0, self.term_weights, False, weights, loss=self.loss
        )
        self.start_ = solve(constant).w
        surrogate = Surrogate(grades, self.loss, self.term_weights, weights)
        settings = {**self._settings(), "num_class": len(self.start_), "objective": "custom", "metric": "None"}
        data = lightgbm.Dataset(sparse.csr_matrix(X) if is_sparse(X) else X, np.zeros(len(grades)), params=settings)
        data.construct()
        if not any(data.feature_num_bin(j) for j in range(X.shape[1])):
            raise ValueError("No feature can be split. There are too few rows for min_data_in_leaf, or none varies.")
        settings["objective"] = lambda outputs, _: surrogate(outputs + self.start_)[1:]
        self.booster_ = lightgbm.train(settings, data, check_count("n_estimators", self.n_estimators))
        self.booster_.params.pop("objective", None)  # it holds the training grades, and would not pickle
        return self

    def _scores(self, X: MatrixLike, rounds: int | None) -> np.ndarray:
        threads = worker_count(self.n_jobs)
        outputs = self.start_ + self.booster_.predict(
            self._new_features(X), raw_score=True, num_iteration=rounds, num_threads=threads
        )
        return outputs[:, :-1] - outputs[:, -1:]

    def _raw_scores(self, X: MatrixLike, offset: np.ndarray | None) -> np.ndarray:
        return self._scores(X, None)

    def score_path(
        self,
        X: MatrixLike,
        y: GradesLike,
        X_new: MatrixLike,
        values: Sequence[int],
        sample_weight: ArrayLike | None = None,
    ) -> Iterator[np.ndarray]:
        """Yield the scores of `X_new` after each of `values` rounds, from one fit."""
        longest = with_parameters(self, {"n_estimators": max(values)}).fit(X, y, sample_weight)
        return (longest._scores(X_new, check_count("n_estimators", rounds)) for rounds in values)
