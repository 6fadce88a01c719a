"""Between a model's objects and a tree of plain values. A node names a kind, never a module."""

from collections.abc import Mapping
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from lift import InformationGainFeatures, LIFTFeatures, MetaLevelFeatures
from lift.blocks import BlockTransformer
from lift.classifier import LIFT, BinaryLIFT
from lift.svm import LinearSVM
from prompt_opt.common.binary import Constant
from prompt_opt.common.checks import settings_of
from prompt_opt.ensemble.auto_prompt import AutoPROMPT
from prompt_opt.ensemble.blend import Blend
from prompt_opt.ensemble.forest import Forest
from prompt_opt.ensemble.predictor import BlendPredictor
from prompt_opt.features.calendar import Calendar
from prompt_opt.features.columns import NumberedColumns
from prompt_opt.features.examples import Layout
from prompt_opt.features.kernels import KernelMap
from prompt_opt.features.pretrained import EmbeddedText, Encoder, Picture
from prompt_opt.features.slots import NUMBER, Category, Columns, Joined, Pooled, RichText, Slot, Words
from prompt_opt.models import PROMPT, PROMPTCV, ConvexPROMPT, Standardiser, TableEncoder, TableRanker
from prompt_opt.models.margin import CERTIFICATE
from prompt_opt.models.predictors import BlockPredictor, KernelPredictor
from prompt_opt.objective import LOSSES, PENALTIES, LinearPredictor
from prompt_opt.objective.predictor import SparsePredictor
from prompt_opt.objective.structured import Bounds, LabelGraph
from prompt_opt.persistence import foreign, migrations
from prompt_opt.selection.calibration import Calibration
from prompt_opt.selection.thresholds import Thresholds
from prompt_opt.solvers.solution import Check
from prompt_opt.targets.columns import LabelStyle
from prompt_opt.targets.digest import Digest

Node = dict[str, Any]

_LEARNER = ("classes_", "label_names_", "digest_")
_FITTED = (*_LEARNER, "predictor_", "stacked_", "takes_offset_", "ranks_only_", "history_", *CERTIFICATE)
# The only classes that a file can name, each with the fitted attributes that are kept.
KEPT: dict[Any, tuple[str, ...]] = {
    PROMPT: _FITTED,
    PROMPTCV: (*_FITTED, "lam_", "lams_", "candidates_", "cv_losses_", "best_params_", "calibration_", "metric_"),
    AutoPROMPT: (*_LEARNER, "predictor_", "scaler_", "members_", "cv_loss_", "calibration_", "metric_"),
    Blend: (*_LEARNER, "estimators_", "weights_", "threshold_", "ranges_", "calibration_"),
    ConvexPROMPT: (*_LEARNER, "coef_", "intercept_", "w_", "objective_", "status_"),
    TableRanker: ("encoder_", "learner_", "classes_", "label_names_", "featureless_", "written_", "names_"),
    TableEncoder: ("columns_", "identifiers_", "scaler_"),
    Standardiser: ("fill_", "centre_", "scale_", "limits_"),
    LIFTFeatures: ("learned_",),
    InformationGainFeatures: ("learned_",),
    MetaLevelFeatures: ("learned_",),
    LIFT: (*_LEARNER, "estimators_"),
    BinaryLIFT: ("features_", "learned_", "estimator_", "sparse_", "classes_"),
    LinearSVM: ("coef_", "intercept_", "classes_"),
}
_CLASSES = {kind.__name__: kind for kind in KEPT}
_RECORDS = {
    kind.__name__: kind
    for kind in (
        Constant,
        Calibration,
        Digest,
        Thresholds,
        Calendar,
        Category,
        Pooled,
        Words,
        RichText,
        Joined,
        NumberedColumns,
        EmbeddedText,
        Picture,
        Encoder,
        Forest,
        SparsePredictor,
        Layout,
        LabelStyle,
    )
}


def is_kept(value: object) -> bool:
    """Whether this is an estimator of ours that a file can hold."""
    return type(value) in KEPT


def _encode_estimator(estimator: BaseEstimator) -> Node:
    node = {"kind": type(estimator).__name__, "parameters": encode(estimator.get_params(deep=False), True)}
    if not hasattr(estimator, "n_features_in_"):
        return node
    features = getattr(estimator, "features_", estimator)
    if type(features) not in KEPT:
        raise ValueError(f"{type(features).__name__} cannot be saved, since a model file holds no code.")
    if isinstance(features, BlockTransformer) and callable(getattr(features, "metric", None)):
        raise ValueError("Features with a callable metric cannot be saved, since a model file holds no code.")
    if output := getattr(estimator, "_sklearn_output_config", {}).get("transform"):
        node["output"] = output
    fitted = {name: encode(getattr(estimator, name)) for name in ("n_features_in_", *KEPT[type(estimator)])}
    names = getattr(estimator, "feature_names_in_", None)
    return {**node, "fitted": fitted, "feature_names": None if names is None else list(names)}


def _encode_predictor(predictor: LinearPredictor | BlockPredictor | KernelPredictor) -> Node:
    if isinstance(predictor, LinearPredictor):
        return {"kind": "linear", "coef": predictor.coef, "intercept": predictor.intercept}
    if isinstance(predictor, BlockPredictor):
        if type(predictor.features) not in KEPT:
            raise ValueError(f"{type(predictor.features).__name__} cannot be saved, since a model file holds no code.")
        return {
            "kind": "blocks",
            "features": encode(predictor.features),
            "coef": predictor.block_coef,
            "linear": encode(predictor.linear),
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
        "feature_weights": kernel.feature_weights,
        "linear_columns": kernel.linear_columns,
        "coef": predictor.dual_coef,
        "intercept": predictor.intercept,
    }


def encode(value: Any, is_setting: bool = False) -> Any:
    """`is_setting` marks an estimator's parameters, which scoring does not need."""
    inner = partial(encode, is_setting=is_setting)
    if type(value) in KEPT:
        return _encode_estimator(value)
    if type(value) is Slot:
        return None  # as `slots_of` reads it
    if isinstance(value, BlendPredictor):
        return {
            "kind": "blend",
            "parts": encode(value.parts),
            "threshold": value.threshold,
            "coupling": encode(value.coupling),
        }
    if type(value) in _RECORDS.values():
        return {"kind": type(value).__name__, "fields": [encode(getattr(value, each.name)) for each in fields(value)]}
    if type(value) is Pipeline:
        return {"kind": "pipeline", "steps": [[name, inner(step)] for name, step in value.steps]}
    if isinstance(value, LinearPredictor | BlockPredictor | KernelPredictor):
        return _encode_predictor(value)
    for name, built_in in (*LOSSES.items(), *PENALTIES.items()):
        if type(value) is type(built_in):
            return name
    if type(value) in (Bounds, LabelGraph):
        return {"kind": type(value).__name__, "fields": [getattr(value, name) for name in value.parameters]}
    if isinstance(value, Mapping):
        return {"kind": "dict", "items": [[key, inner(item)] for key, item in value.items()]}
    if isinstance(value, tuple):
        return {"kind": "check" if isinstance(value, Check) else "tuple", "items": list(map(inner, value))}
    if isinstance(value, list):
        return list(map(inner, value))
    if isinstance(value, np.ndarray) and value.dtype.kind in "OU" and not is_setting:  # the names of classes
        return {"kind": "names", "items": value.tolist()}
    if isinstance(value, BaseEstimator) and not is_setting:
        return {"kind": "foreign", "content": foreign.dumped(value)}
    if getattr(getattr(value, "dtype", None), "kind", "O") in "biuf":
        return value if hasattr(value, "nnz") or np.isscalar(value) else np.asarray(value)
    if value is None or isinstance(value, int | float | str):
        return value
    # Scoring never needs such a setting. As text it makes a refit fail, where None would change it in silence.
    return f"{type(value).__name__}, which was not saved"


def slots_of(columns: Mapping[str, Any]) -> Columns:
    """A file has None for a column of numbers, and up to format 4 the list of values for a category."""
    if isinstance(columns, NumberedColumns):
        return columns
    return {
        name: NUMBER if slot is None else Category(slot) if isinstance(slot, list) else slot
        for name, slot in columns.items()
    }


def layout_of(written: dict[str, Any]) -> Layout:
    """From a layout's fields."""
    written = migrations.layout_fields(written)
    return settings_of(Layout, written | {"columns": slots_of(written["columns"])})


def decode(node: Any) -> Any:
    if isinstance(node, list):
        return list(map(decode, node))
    if not isinstance(node, dict):
        return node
    match node["kind"]:
        case "dict":
            return {key: decode(item) for key, item in node["items"]}
        case "tuple":
            return tuple(decode(node["items"]))
        case "names":
            return np.array(node["items"])
        case "check":
            return Check(*node["items"])
        case "linear":
            return LinearPredictor(node["coef"], node["intercept"])
        case "blend":
            return BlendPredictor(decode(node["parts"]), node["threshold"], decode(node.get("coupling")))
        case "pipeline":
            return Pipeline([(name, decode(step)) for name, step in node["steps"]])
        case "foreign":
            return foreign.loaded(node["content"])
        case "Bounds":
            return Bounds(*node["fields"])
        case "LabelGraph":
            return LabelGraph(*node["fields"])
        case name if name in _RECORDS:
            return migrations.record(_RECORDS[name], decode(node["fields"]))
        case "blocks":
            return BlockPredictor(decode(node["features"]), node["coef"], decode(node["linear"]))
        case "kernel":
            kernel = KernelMap(*node["settings"])
            kernel.landmarks = node["landmarks"]
            kernel.feature_weights = node.get("feature_weights")
            kernel.linear_columns = node.get("linear_columns")
            return KernelPredictor(kernel, node["coef"], node["intercept"])
    kind = _CLASSES[node["kind"]]
    estimator = kind(**decode(node["parameters"]))
    if "fitted" in node:
        fitted = {name: decode(value) for name, value in node["fitted"].items()}
        migrations.update_fitted(estimator, fitted)
        for name in ("n_features_in_", *KEPT[kind]):
            if name in fitted or name not in migrations.ADDED_SINCE_FORMAT_1:
                setattr(estimator, name, fitted[name])
    if hasattr(estimator, "columns_"):
        estimator.columns_ = slots_of(estimator.columns_)
    if "output" in node:
        estimator.set_output(transform=node["output"])
    if node.get("feature_names") is not None:
        estimator.feature_names_in_ = np.array(node["feature_names"], dtype=object)
    return estimator
