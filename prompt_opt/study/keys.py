"""The key of a run: a digest of everything that decides its result."""

import inspect
import json
import sys
import uuid
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import FunctionType
from typing import TypeAlias

import joblib
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from prompt_opt import __version__
from prompt_opt.common.matrices import is_sparse
from prompt_opt.common.types import MatrixLike
from prompt_opt.metrics import Metric
from prompt_opt.models import TunedByPROLoss
from prompt_opt.study.user_code import LIBRARIES, NO_SOURCE, code_digest, digest, is_own, package_of
from prompt_opt.targets import takes_grades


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


# Parameters that records of format 1 do not list. At their defaults they change no result.
_SINCE_FORMAT_1 = frozenset({"loss", "penalty", "penalty_ratio", "threshold", "warm_start", "max_centres"})
Description: TypeAlias = "None | bool | int | float | str | Sequence[Description] | Mapping[str, Description]"
Omission: TypeAlias = Callable[[object, str], bool]  # whether an estimator's parameter is left out at its default


def _code_name(code: type | FunctionType) -> str:
    package = package_of(code)
    return f"{package}.{code.__qualname__}" if package in LIBRARIES else f"{code.__qualname__}@{code_digest(code)}"


def _parameters(estimator: BaseEstimator, omit: Omission | None) -> Description:
    declared = inspect.signature(type(estimator).__init__).parameters

    def omitted(name: str, value: object) -> bool:
        if not (omit and omit(estimator, name) and name in declared):
            return False
        default = declared[name].default
        return default is not inspect.Parameter.empty and json.dumps(describe(value)) == json.dumps(describe(default))

    return describe({name: v for name, v in estimator.get_params(deep=False).items() if not omitted(name, v)}, omit)


def describe(value: object, omit: Omission | None = None, _within: tuple[int, ...] = ()) -> Description:
    """Settings as plain JSON data, in full: scikit-learn's repr leaves out defaults and long lists."""
    inner = partial(describe, omit=omit, _within=(*_within, id(value)))
    if value is None or isinstance(value, bool | int | str):
        return value
    if id(value) in _within:
        return "itself"
    if isinstance(value, float | np.generic):
        return float(value) if isinstance(value, float) and np.isfinite(value) else repr(np.asarray(value).item())
    if isinstance(value, Mapping):
        return {str(key): inner(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [inner(item) for item in value]
    if isinstance(value, np.ndarray) or is_sparse(value):
        return array_digest(value)
    if isinstance(value, partial):
        return inner([value.func, value.args, value.keywords])
    if inspect.ismethod(value):
        return inner([value.__func__, value.__self__])
    if inspect.isclass(value):
        return _code_name(value)
    if inspect.isfunction(value):
        if package_of(value) in LIBRARIES and not value.__closure__:
            return _code_name(value)
        seen = inspect.getclosurevars(value)
        data = {name: item for name, item in {**seen.globals, **seen.nonlocals}.items() if not inspect.ismodule(item)}
        return [_code_name(value), inner([value.__defaults__, value.__kwdefaults__, data])]
    if hasattr(value, "get_params"):
        return {_code_name(type(value)): _parameters(value, omit)}
    if is_own(sys.modules.get(type(value).__module__)) and hasattr(value, "__dict__"):
        return {_code_name(type(value)): inner(vars(value))}
    if hasattr(value, "__wrapped__"):  # as from functools.cache or numba
        return inner(value.__wrapped__)
    return {_code_name(type(value)): joblib.hash(value)}


def is_vouched_for(description: Description) -> bool:
    """Whether all the code in a description has a source file, so that an edit to it would be noticed."""
    return f"@{NO_SOURCE}" not in json.dumps(description)


def run_key(*settings: Description) -> str:
    """The digest of described settings."""
    return digest(json.dumps(settings, sort_keys=True).encode())


def method_identity(estimator: BaseEstimator) -> Description:
    """Our version, and the settings that are not at their defaults: a new parameter then changes no key."""
    return [__version__, describe(estimator, lambda *_: True)]


def metric_identity(metric: Metric) -> str:
    """The name under which a metric's values are stored: ours by their name, and a user's with a digest."""
    name, description = getattr(metric, "__name__", "metric"), describe(metric)
    if description == f"prompt_opt.{name}":
        return name
    return f"{name}@{run_key(description) if is_vouched_for(description) else uuid.uuid4().hex}"


def format_1_settings(estimator: BaseEstimator) -> Description:
    """A method as format 1 described it, or None if what that release stored of it cannot be relied on.

    It missed edits to a user's code, and gave grades to some classifiers that are now given 0/1.
    """
    last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    if isinstance(last, TunedByPROLoss):
        unchanged = takes_grades(last.estimator)
    else:
        unchanged = takes_grades(last) or not hasattr(last, "scoring")
    settings = describe(
        estimator, lambda owner, name: package_of(owner) in ("prompt_opt", "lift") and name in _SINCE_FORMAT_1
    )
    return settings if unchanged and "@" not in json.dumps(settings) else None
