"""`save_model` and `load_model`. A file holds numbers and names, never code or a library's own state."""

import io
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from lift import InformationGainFeatures, LIFTFeatures, MetaLevelFeatures
from prompt_opt.common.output import write_atomically
from prompt_opt.models import PROMPT, PROMPTCV, AutoPROMPT, Standardiser
from prompt_opt.models.estimators import CERTIFICATE
from prompt_opt.models.kernels import KernelMap
from prompt_opt.models.predictors import BlendPredictor, BlockPredictor, KernelPredictor, Predictor
from prompt_opt.models.preprocessing import as_standardiser
from prompt_opt.objective import LOSSES, PENALTIES, LinearPredictor
from prompt_opt.persistence.archive import packed, read_archive
from prompt_opt.solvers.solution import Check

if TYPE_CHECKING:
    from prompt_opt.datasets.reading import Layout

FORMAT_VERSION = 2
Node = dict[str, Any]

_FITTED = ("scorer_", "w_", "classes_", "label_names_", "history_", *CERTIFICATE)
# The only classes that a file can name, each with the fitted attributes that are kept.
_KEPT: dict[Any, tuple[str, ...]] = {
    PROMPT: _FITTED,
    PROMPTCV: (*_FITTED, "lam_", "lams_", "candidates_", "cv_losses_", "best_params_"),
    AutoPROMPT: ("predictor_", "scaler_", "classes_", "label_names_", "members_", "cv_loss_"),
    Standardiser: ("fill_", "centre_", "scale_"),
    LIFTFeatures: ("learned_",),
    InformationGainFeatures: ("learned_",),
    MetaLevelFeatures: ("learned_",),
}
_CLASSES = {kind.__name__: kind for kind in _KEPT}
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


def _encode_estimator(estimator: BaseEstimator) -> Node:
    node = {"kind": type(estimator).__name__, "parameters": _encode(estimator.get_params(deep=False))}
    if not hasattr(estimator, "n_features_in_"):
        return node
    if callable(getattr(estimator, "metric", None)):
        raise ValueError("Features with a callable metric cannot be saved, since a model file holds no code.")
    fitted = {name: _encode(getattr(estimator, name)) for name in ("n_features_in_", *_KEPT[type(estimator)])}
    names = getattr(estimator, "feature_names_in_", None)
    return {**node, "fitted": fitted, "feature_names": None if names is None else list(names)}


def _encode_predictor(predictor: Predictor) -> Node:
    if isinstance(predictor, LinearPredictor):
        return {"kind": "linear", "coef": predictor.coef, "intercept": predictor.intercept}
    if isinstance(predictor, BlockPredictor):
        if type(predictor.features) not in _KEPT:
            raise ValueError(f"{type(predictor.features).__name__} cannot be saved, since a model file holds no code.")
        return {
            "kind": "blocks",
            "features": _encode(predictor.features),
            "coef": predictor.block_coef,
            "linear": _encode(predictor.linear),
        }
    kernel = predictor.kernel_map
    if callable(kernel.kernel):
        raise ValueError(
            "A callable kernel cannot be saved, since a model file holds no code. Use kernel='precomputed'."
        )
    return {
        "kind": "kernel",
        "settings": [kernel.kernel, kernel.gamma, kernel.degree, kernel.coef0],
        "landmarks": kernel.landmarks,
        "coef": predictor.dual_coef,
        "intercept": predictor.intercept,
    }


def _encode(value: Any) -> Any:
    if type(value) in _KEPT:
        return _encode_estimator(value)
    if isinstance(value, BlendPredictor):
        return {"kind": "blend", "parts": _encode(value.parts), "threshold": value.threshold}
    if isinstance(value, Predictor):
        return _encode_predictor(value)
    for name, built_in in (*LOSSES.items(), *PENALTIES.items()):
        if type(value) is type(built_in):
            return name
    if isinstance(value, Mapping):
        return {"kind": "dict", "items": [[key, _encode(item)] for key, item in value.items()]}
    if isinstance(value, tuple):
        return {"kind": "check" if isinstance(value, Check) else "tuple", "items": list(map(_encode, value))}
    if isinstance(value, list):
        return list(map(_encode, value))
    if getattr(value, "dtype", None) is not None and value.dtype.kind in "biuf":
        return value if hasattr(value, "nnz") or np.isscalar(value) else np.asarray(value)
    if value is None or isinstance(value, int | float | str):
        return value
    # Scoring never needs such a setting. As text it makes a refit fail, where None would change it in silence.
    return f"{type(value).__name__}, which was not saved"


def _decode(node: Any) -> Any:
    if isinstance(node, list):
        return list(map(_decode, node))
    if not isinstance(node, dict):
        return node
    match node["kind"]:
        case "dict":
            return {key: _decode(item) for key, item in node["items"]}
        case "tuple":
            return tuple(_decode(node["items"]))
        case "check":
            return Check(*node["items"])
        case "linear":
            return LinearPredictor(node["coef"], node["intercept"])
        case "blend":
            return BlendPredictor(_decode(node["parts"]), node["threshold"])
        case "blocks":
            return BlockPredictor(_decode(node["features"]), node["coef"], _decode(node["linear"]))
        case "kernel":
            kernel = KernelMap(*node["settings"])
            kernel.landmarks = node["landmarks"]
            return KernelPredictor(kernel, node["coef"], node["intercept"])
    kind = _CLASSES[node["kind"]]
    estimator = kind(**_decode(node["parameters"]))
    for name in ("n_features_in_", *_KEPT[kind]) if "fitted" in node else ():
        setattr(estimator, name, _decode(node["fitted"][name]))
    if node.get("feature_names") is not None:
        estimator.feature_names_in_ = np.array(node["feature_names"], dtype=object)
    return estimator


def _steps(model: BaseEstimator) -> list[tuple[str, BaseEstimator]]:
    steps = model.steps if isinstance(model, Pipeline) else [("", model)]
    steps = [(name, step) for name, step in steps if step not in (None, "passthrough")]
    if type(steps[-1][1]) not in (PROMPT, PROMPTCV, AutoPROMPT):
        raise TypeError(
            f"save_model takes PROMPT, PROMPTCV, AutoPROMPT or a Pipeline ending in one; got {steps[-1][1]!r}."
        )
    for _, step in steps:
        check_is_fitted(step)
    return [(name, step if type(step) in _KEPT else as_standardiser(step)) for name, step in steps]


def save_model(model: BaseEstimator, path: str | Path, layout: "Layout | None" = None) -> Path:
    """Write a fitted PROMPT, PROMPTCV or AutoPROMPT, alone or at the end of a Pipeline, atomically.

    Earlier steps may be `Standardiser`, `LIFTFeatures`, or what `as_standardiser` takes. `layout`, by default
    the model's `layout_`, tells the command line how to read files for this model.

    Parameters
    ----------
    model : estimator
    path : str or Path
    layout : Layout, optional

    Returns
    -------
    Path

    Examples
    --------
    >>> from prompt_opt import PROMPT
    >>> model = PROMPT(10).fit([[1, 0], [0, 1]], ["oak", "elm"])
    >>> save_model(model, "trees.model").name
    'trees.model'
    """
    layout = layout or getattr(model, "layout_", None)
    tree = {
        "format": FORMAT_VERSION,
        "pipeline": isinstance(model, Pipeline),
        "steps": [[name, _encode(step)] for name, step in _steps(model)],
        "layout": layout and _encode(vars(layout)),
    }
    content = packed(tree)
    try:
        _model(read_archive(io.BytesIO(content)))
    except _DAMAGE as error:
        raise ValueError(f"This model cannot be saved, since it would not load again ({error}).") from error
    return write_atomically(path, content)


def _model(tree: Node) -> BaseEstimator:
    steps = [(name, _decode(node)) for name, node in tree["steps"]]
    model, last = Pipeline(steps) if tree["pipeline"] else steps[0][1], steps[-1][1]
    probe = last.predictor_(np.zeros((1, last.n_features_in_)))
    if probe.shape != (1, len(last.classes_)) or not np.isfinite(probe).all():
        raise ValueError("its parts do not fit together")
    if tree["layout"] is not None:
        from prompt_opt.datasets.reading import Layout

        model.layout_, first = Layout(**_decode(tree["layout"])), steps[0][1]
        if not hasattr(first, "feature_names_in_") and len(model.layout_.feature_names) == first.n_features_in_:
            first.column_names_ = model.layout_.feature_names
    return model


def load_model(path: str | Path) -> BaseEstimator:
    """Open a file of `save_model` or `prompt-opt fit`. The model gives the scores that it gave when saved.

    Parameters
    ----------
    path : str or Path

    Returns
    -------
    estimator

    Examples
    --------
    >>> from prompt_opt import PROMPT
    >>> model = PROMPT(10).fit([[1, 0], [0, 1]], ["oak", "elm"])
    >>> load_model(save_model(model, "trees.model")).predict_tags([[1, 0]])
    ['oak']
    """
    if not Path(path).is_file():
        raise FileNotFoundError(f"{path}: no such file.")
    try:
        tree = read_archive(path)
        if tree["format"] <= FORMAT_VERSION:
            return _model(tree)
    except PermissionError:
        raise
    except (*_DAMAGE, OSError) as error:
        raise ValueError(f"{path} is damaged or is no model file ({error}).") from error
    raise ValueError(f"{path} has format {tree['format']}, newer than this release's {FORMAT_VERSION}. Please upgrade.")
