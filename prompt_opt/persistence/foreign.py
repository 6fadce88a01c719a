"""Other libraries' estimators inside a model file, through skops, which builds only objects of trusted types."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
import sklearn
from sklearn.base import BaseEstimator

from prompt_opt.features.scaling import Standardiser

# Beyond scikit-learn's estimators and numpy's functions, which skops trusts by itself. None of these runs other code.
TRUSTED = (
    "numpy.dtype",
    f"{Standardiser.__module__}.Standardiser",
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


class VersionError(ValueError):
    """A step was saved by a scikit-learn whose state the installed one cannot use."""


def _parts(value: object, seen: set[int]) -> Iterator[object]:
    """The value, and all that lies within it."""
    if id(value) in seen:
        return
    seen.add(id(value))
    yield value
    inside = vars(value) if isinstance(value, BaseEstimator) else value
    if isinstance(inside, dict):
        inside = list(inside.values())
    if isinstance(inside, np.ndarray) and inside.dtype == object:
        inside = list(inside.flat)
    for part in inside if isinstance(inside, list | tuple) else ():
        yield from _parts(part, seen)


def _check_tree(tree: Any) -> None:
    """A tree follows its indices unchecked, which is why skops does not trust one by itself."""
    nodes = tree.__getstate__()["nodes"]
    inner = np.flatnonzero(nodes["left_child"] != -1)
    children = np.array([nodes["left_child"][inner], nodes["right_child"][inner]])
    features = nodes["feature"][inner]
    in_range = (inner < children) & (children < len(nodes)) & (features >= 0) & (features < tree.n_features)
    if not (len(nodes) and in_range.all()):
        raise ValueError("a tree points outside itself")


def probe_rows(step: BaseEstimator) -> Any:
    """Two made-up rows of the shape that a fitted step takes: numbers, or text if it has no columns."""
    if not hasattr(step, "n_features_in_"):
        return ["a probe", "another probe"]
    rows = np.vstack([np.ones(step.n_features_in_), np.linspace(0, 1, step.n_features_in_)])
    return pd.DataFrame(rows, columns=step.feature_names_in_) if hasattr(step, "feature_names_in_") else rows


def _try_out(step: BaseEstimator) -> None:
    """Run a step, which raises AttributeError if it lacks state. It may refuse the made-up rows in other ways."""
    for method in ("transform", "decision_function", "predict"):
        with suppress(ValueError, TypeError, LookupError), warnings.catch_warnings(action="ignore"):
            if hasattr(step, method) and (hasattr(step, "n_features_in_") or hasattr(step, "vocabulary_")):
                getattr(step, method)(probe_rows(step))


def _with_current_names(content: bytes) -> tuple[bytes, str]:
    """A skops archive that names our scaler's module as it is today, and the scikit-learn version that wrote it."""
    with zipfile.ZipFile(BytesIO(content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    schema = members["schema.json"].decode()
    members["schema.json"] = schema.replace(
        '"prompt_opt.models.preprocessing"', f'"{Standardiser.__module__}"'
    ).encode()
    with zipfile.ZipFile(renamed := BytesIO(), "w") as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    version = re.search(r'"_sklearn_version": \{.*?"content": "\\"([^"\\]+)', schema, re.DOTALL)
    return renamed.getvalue(), version[1] if version else sklearn.__version__


def loaded(content: np.ndarray) -> BaseEstimator:
    """Undo `dumped`. scikit-learn does not keep its state stable, so a step from another version is tried out."""
    from skops import io

    archive, version = _with_current_names(content.tobytes())
    try:
        estimator = io.loads(archive, list(TRUSTED))
        parts = list(_parts(estimator, set()))
        for part in parts:
            if type(part).__name__ == "Tree":
                _check_tree(part)
        for part in parts if version != sklearn.__version__ else ():
            if isinstance(part, BaseEstimator):
                _try_out(part)
    except (AttributeError, ImportError, TypeError, ValueError) as error:
        if version == sklearn.__version__:
            raise
        raise VersionError(
            f"has a step from scikit-learn {version}, which the installed {sklearn.__version__} cannot run ({error}). "
            f"Install scikit-learn=={version} to use it."
        ) from error
    return estimator
