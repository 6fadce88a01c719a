"""The key of a run: a digest of everything that decides its result."""

import inspect
import json
import pickle
import sys
import uuid
from collections.abc import Mapping, Sequence
from functools import partial
from types import FunctionType
from typing import TypeAlias

import joblib
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from prompt_opt.common.matrices import is_sparse
from prompt_opt.common.types import MatrixLike
from prompt_opt.metrics import Metric
from prompt_opt.study.user_code import LIBRARIES, NO_SOURCE, code_digest, digest, is_own, package_of


def array_digest(array: MatrixLike) -> str:
    """A digest of the values, mask and shape of a dense or sparse matrix, or of a DataFrame."""
    if is_sparse(array):
        matrix = sparse.csr_matrix(array).sorted_indices()
        return digest(
            *(array_digest(part).encode() for part in (matrix.shape, matrix.indptr, matrix.indices, matrix.data))
        )
    if hasattr(array, "columns") or np.asarray(array).dtype.kind not in "biuf":
        return joblib.hash(array)
    values: np.ndarray = np.ma.filled(np.ma.asarray(array, dtype="<f8"), np.nan)
    return digest(str(values.shape).encode(), values.tobytes())


Description: TypeAlias = "None | bool | int | float | str | Sequence[Description] | Mapping[str, Description]"


def _code_name(code: type | FunctionType) -> str:
    package = package_of(code)
    return f"{package}.{code.__qualname__}" if package in LIBRARIES else f"{code.__qualname__}@{code_digest(code)}"


def _parameters(estimator: BaseEstimator, omit_defaults: bool) -> dict[str, object]:
    parameters = estimator.get_params(deep=False)
    declared = inspect.signature(type(estimator).__init__).parameters

    def is_default(name: str) -> bool:
        if name not in declared or declared[name].default is inspect.Parameter.empty:
            return False
        return json.dumps(describe(parameters[name])) == json.dumps(describe(declared[name].default))

    return {name: value for name, value in parameters.items() if not (omit_defaults and is_default(name))}


def _hashed(value: object) -> str:
    """A digest of all of an object's state. What cannot be pickled cannot be vouched for."""
    try:
        return joblib.hash(value)
    except (pickle.PicklingError, TypeError, AttributeError):
        return f"{uuid.uuid4().hex}@{NO_SOURCE}"


def _captured(kind: type) -> list[object]:
    """What a class that was made inside a function holds beyond its source: its attributes and closures."""
    local = [each for each in kind.__mro__ if "<locals>" in each.__qualname__]
    held = {name: value for each in reversed(local) for name, value in vars(each).items()}
    unwrapped = {name: getattr(value, "__func__", getattr(value, "fget", value)) for name, value in held.items()}
    return [
        [name, value]
        for name, value in unwrapped.items()
        if inspect.isfunction(value) or not (name.startswith(("__", "_abc")) or name.endswith("_request"))
    ]


def describe(value: object, omit_defaults: bool = False, _within: tuple[int, ...] = ()) -> Description:
    """Settings as plain JSON data, in full: scikit-learn's repr leaves out defaults and long lists."""
    inner = partial(describe, omit_defaults=omit_defaults, _within=(*_within, id(value)))
    if value is None or isinstance(value, bool | int | str):
        return value
    if id(value) in _within:
        return "itself"
    if isinstance(value, float | np.generic):
        return float(value) if isinstance(value, float) and np.isfinite(value) else repr(np.asarray(value).item())
    if isinstance(value, Mapping):
        return {key if isinstance(key, str) else f"<{key!r}>": inner(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [inner(item) for item in value]
    if isinstance(value, np.ndarray) or is_sparse(value):
        return [array_digest(value), str(value.dtype)]
    if isinstance(value, partial):
        return inner([value.func, value.args, value.keywords])
    if inspect.ismethod(value):
        return inner([value.__func__, value.__self__])
    if inspect.isclass(value):
        captured = _captured(value)
        return [_code_name(value), inner(captured)] if captured else _code_name(value)
    if inspect.isfunction(value):
        if package_of(value) in LIBRARIES and not value.__closure__:
            return _code_name(value)
        seen = inspect.getclosurevars(value)
        data = {name: item for name, item in {**seen.globals, **seen.nonlocals}.items() if not inspect.ismodule(item)}
        return [_code_name(value), inner([value.__defaults__, value.__kwdefaults__, data])]
    if hasattr(value, "get_params"):
        described = {_code_name(type(value)): inner(_parameters(value, omit_defaults))}
        # `clone` keeps only the parameters, unless a class such as FrozenEstimator clones in its own way.
        cloning = getattr(type(value), "__sklearn_clone__", BaseEstimator.__sklearn_clone__)
        if cloning is not BaseEstimator.__sklearn_clone__:
            described["state"] = _hashed(value)
        if captured := _captured(type(value)):
            described["class"] = inner(captured)
        if output := getattr(value, "_sklearn_output_config", None):
            described["output"] = inner(output)
        return described
    if is_own(sys.modules.get(type(value).__module__)) and hasattr(value, "__dict__"):
        return {_code_name(type(value)): inner([vars(value), _captured(type(value))])}
    if hasattr(value, "__wrapped__"):  # as from functools.cache or numba
        return inner(value.__wrapped__)
    return {_code_name(type(value)): _hashed(value)}


def has_source(description: Description) -> bool:
    """Whether all the code in a description has a source file, so that an edit to it would be noticed."""
    return f"@{NO_SOURCE}" not in json.dumps(description)


def run_key(*settings: Description) -> str:
    """The digest of described settings."""
    return digest(json.dumps(settings, sort_keys=True).encode())


def method_identity(estimator: BaseEstimator) -> Description:
    """The settings that are not at their defaults, so that a new parameter changes no key."""
    return describe(estimator, omit_defaults=True)


def metric_identity(metric: Metric) -> str:
    """The name under which a metric's values are stored: ours by their name, and a user's with a digest."""
    name = getattr(metric.function, "__name__", "metric")
    description = describe(metric.function)
    if description == f"prompt_opt.{name}":
        return name
    return f"{name}@{run_key(description) if has_source(description) else uuid.uuid4().hex}"
