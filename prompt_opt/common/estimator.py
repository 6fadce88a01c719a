"""What multi-label estimators and per-label transformers have in common."""

from collections.abc import Callable, Mapping
from functools import wraps
from traceback import walk_stack
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from prompt_opt.common.frames import as_in_training, as_pandas
from prompt_opt.common.matrices import canonical, dense
from prompt_opt.common.types import Matrix, MatrixLike, Seed

Fit = TypeVar("Fit", bound=Callable[..., BaseEstimator])


def scikit_learn_caller(name: str, module: str = "sklearn.model_selection") -> dict[str, Any] | None:
    """The local variables of the function of `module` with this name, if it led to this call."""
    for frame, _ in walk_stack(None):
        if frame.f_code.co_name == name and frame.f_globals["__name__"].startswith(module):
            return frame.f_locals
    return None


class MatrixEstimator(BaseEstimator):
    """An estimator of dense or sparse X and a matrix of grades."""

    def _float_types(self, X: MatrixLike) -> list[DTypeLike]:
        """The types that X may keep. Any other becomes the first."""
        return [np.float64]

    def _training_features(self, X: MatrixLike) -> Matrix:
        self.__dict__.pop("column_names_", None)
        return canonical(validate_data(self, as_pandas(X), accept_sparse="csr", dtype=self._float_types(X)))

    def _new_features(self, X: MatrixLike) -> Matrix:
        check_is_fitted(self)
        X = as_in_training(self, as_pandas(X))
        return canonical(validate_data(self, X, accept_sparse="csr", dtype=self._float_types(X), reset=False))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = tags.target_tags.multi_output = True
        tags.target_tags.single_output = False
        return tags


class MultiLabelClassifier(ClassifierMixin, MatrixEstimator):
    """A learner whose `decision_function` gives n × q scores, with relevant labels above 0."""

    digest_: Any = None  # of the training rows. A model file before format 5 has none
    takes_grades = True  # see `prompt_opt.targets.training_targets`

    def _training_features(self, X: MatrixLike) -> Matrix:
        # The recoded Y is valid too, so only the caller shows that the grades are no longer the user's.
        if (caller := scikit_learn_caller("_fit_and_predict")) and caller["method"] != "predict":
            raise ValueError(
                f"cross_val_predict(method={caller['method']!r}) renumbers each column of Y by itself, which changes "
                "the grades. Use prompt_opt.out_of_fold_scores instead."
            )
        return super()._training_features(X)

    def predict(self, X: MatrixLike) -> np.ndarray:
        """The n × q matrix of 0 and 1."""
        return (self.decision_function(X) > 0).astype(np.int64)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.classifier_tags.multi_class = False
        return tags


def draw_seeds(random_state: Seed, count: int) -> list[int]:
    """One seed per task, drawn beforehand so that the number of jobs cannot change a result."""
    return check_random_state(random_state).randint(2**31 - 1, size=count).tolist()


def fixed_seed(random_state: Seed) -> int:
    """One seed, for a part whose result is repeatable even where `random_state` is None."""
    return draw_seeds(0 if random_state is None else random_state, 1)[0]


def seeded(estimator: BaseEstimator, seed: Seed) -> Any:
    """A clone in which each `random_state` that is None, however deep, is `seed`."""
    estimator = clone(estimator)
    unset = [name for name, value in estimator.get_params().items() if name.endswith("random_state") and value is None]
    return estimator.set_params(**dict.fromkeys(unset, seed))


def readable_by(estimator: BaseEstimator, X: Matrix) -> Matrix:
    """X, made dense only for an estimator that declares that it takes no sparse input."""
    takes_sparse = not hasattr(estimator, "__sklearn_tags__") or get_tags(estimator).input_tags.sparse
    return X if takes_sparse else dense(X)


def atomic_fit(fit: Fit) -> Fit:
    """Make a `fit` that fails or is interrupted leave the estimator as it was, not half old and half new.

    A fit that has reached a whole model, from which the next can go on, says so by `keep_if_interrupted`.
    """

    @wraps(fit)
    def guarded(self: BaseEstimator, *arguments: object, **options: object) -> BaseEstimator:
        before = dict(vars(self))
        try:
            return fit(self, *arguments, **options)
        except BaseException:
            if not vars(self).pop("_is_whole", False):
                self.__dict__ = before
            raise

    return cast(Fit, guarded)


def keep_if_interrupted(estimator: BaseEstimator) -> None:
    """While an interruption is handled, tell `atomic_fit` to leave the estimator as it now is."""
    estimator._is_whole = True


def with_parameters(estimator: BaseEstimator, parameters: Mapping[str, object]) -> BaseEstimator:
    """A clone with clones of these parameters, so that fitting it changes nothing that the caller holds."""
    return clone(estimator).set_params(**{name: clone(value, safe=False) for name, value in parameters.items()})


def is_pairwise(estimator: BaseEstimator) -> bool:
    """Whether X is a precomputed kernel to this estimator."""
    return hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).input_tags.pairwise
