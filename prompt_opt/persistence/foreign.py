"""Other libraries' estimators inside a model file, through skops, which builds only objects of trusted types."""

from typing import cast

import numpy as np
from sklearn.base import BaseEstimator

# Beyond scikit-learn's estimators and numpy's functions, which skops trusts by itself. None of these runs other code.
TRUSTED = (
    "numpy.dtype",
    "prompt_opt.models.preprocessing.Standardiser",
    "scipy._lib.array_api_compat.numpy._aliases.asarray",
    "scipy._external.array_api_compat.numpy._aliases.asarray",
    "scipy.interpolate._bsplines.BSpline",
    "sklearn.compose._column_transformer._RemainderColsList",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.feature_selection._mutual_info.mutual_info_classif",
    *(f"sklearn.feature_selection._univariate_selection.{name}" for name in ("chi2", "f_classif", "f_regression")),
    "sklearn.tree._tree.Tree",
)


def dumped(estimator: BaseEstimator) -> np.ndarray:
    """The estimator as an array of bytes."""
    from skops import io

    refusal = f"The step {type(estimator).__name__} cannot be saved, since a model file holds no code"
    try:
        content = io.dumps(estimator)
    except (TypeError, AttributeError) as error:
        raise TypeError(f"{refusal}: {error}") from error
    if strangers := sorted(set(io.get_untrusted_types(data=content)) - set(TRUSTED)):
        raise TypeError(f"{refusal}, and it needs {', '.join(strangers)}.")
    return np.frombuffer(content, np.uint8)


def _check_trees(value: object, seen: set[int]) -> None:
    """A tree follows its indices unchecked, which is why skops does not trust one by itself."""
    if id(value) in seen:
        return
    seen.add(id(value))
    if type(value).__name__ == "Tree":
        state, width = value.__getstate__(), value.n_features  # type: ignore[attr-defined]
        nodes = cast(dict, state)["nodes"]
        inner = np.flatnonzero(nodes["left_child"] != -1)
        children, features = (
            np.array([nodes["left_child"][inner], nodes["right_child"][inner]]),
            nodes["feature"][inner],
        )
        if not (
            len(nodes) and ((inner < children) & (children < len(nodes)) & (features >= 0) & (features < width)).all()
        ):
            raise ValueError("a tree points outside itself")
    parts = vars(value) if isinstance(value, BaseEstimator) else value
    if isinstance(parts, dict | list | tuple) or (isinstance(parts, np.ndarray) and parts.dtype == object):
        for part in (
            parts.values() if isinstance(parts, dict) else parts.flat if isinstance(parts, np.ndarray) else parts
        ):
            _check_trees(part, seen)


def loaded(content: np.ndarray) -> BaseEstimator:
    """Undo `dumped`. scikit-learn warns if its version is another, since it does not keep its state stable."""
    from skops import io

    _check_trees(estimator := io.loads(content.tobytes(), list(TRUSTED)), set())
    return estimator
