"""`save_model` and `load_model`. A file holds numbers and names, never code."""

import io
import warnings
import zipfile
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from prompt_opt.common.binary import BinaryClassifier
from prompt_opt.common.output import write_atomically
from prompt_opt.features.columns import feature_count
from prompt_opt.features.examples import Layout
from prompt_opt.features.scaling import as_standardiser
from prompt_opt.models import TableEncoder, TableRanker
from prompt_opt.objective import LinearPredictor
from prompt_opt.persistence.archive import packed, read_archive
from prompt_opt.persistence.encoder_folders import attach_encoders
from prompt_opt.persistence.foreign import VersionError, probe_rows
from prompt_opt.persistence.migrations import update_from_layout
from prompt_opt.persistence.nodes import KEPT, Node, decode, encode, layout_of

FORMAT_VERSION = 5
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


def _plainest(step: BaseEstimator) -> BaseEstimator:
    """A scaler or an imputer as our own arrays, which every version of scikit-learn will open."""
    with suppress(TypeError, ValueError):
        return step if type(step) in KEPT else as_standardiser(step)
    return step


def _steps(model: BaseEstimator) -> list[tuple[str, BaseEstimator]]:
    if isinstance(model, LinearPredictor):
        return [("", model)]
    steps = model.steps if isinstance(model, Pipeline) else [("", model)]
    *head, (name, last) = [(name, step) for name, step in steps if step not in (None, "passthrough")]
    if isinstance(last, Pipeline):
        *inner, (inner_name, last) = _steps(last)
        head = head + [(f"{name}-{each}", step) for each, step in inner]
        name = f"{name}-{inner_name}"
    if type(last) not in KEPT or not hasattr(last, "decision_function"):
        raise TypeError(
            "save_model takes PROMPT, PROMPTCV, AutoPROMPT, Blend, ConvexPROMPT, TableRanker, LIFT, a Pipeline "
            f"ending in one, or a LinearPredictor. Of a search, save its best_estimator_. Got {last!r}."
        )
    for _, step in (*head, (name, last)):
        check_is_fitted(step)
    return [*((each, _plainest(step)) for each, step in head), (name, last)]


def save_model(model: BaseEstimator, path: str | Path, layout: Layout | None = None) -> Path:
    """Write a fitted model, alone or at the end of any scikit-learn Pipeline, atomically.

    What needs code of your own, such as a function in a step, is refused. `layout`, by default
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
    if isinstance(model, TableRanker):  # it stores its own, and its encoder has the columns
        layout = layout and replace(layout, columns={})
    else:
        layout = layout or getattr(model, "layout_", None)
    tree = {
        "format": FORMAT_VERSION,
        "pipeline": isinstance(model, Pipeline),
        "steps": [[name, encode(step)] for name, step in _steps(model)],
        "layout": layout and encode(vars(layout)),
    }
    content = packed(tree)
    try:
        _check_scores_alike(model, _model(read_archive(io.BytesIO(content))))
    except _DAMAGE as error:
        raise ValueError(f"This model cannot be saved, since it would not load again ({error}).") from error
    return write_atomically(path, content)


def _check_parts(last: BaseEstimator) -> None:
    if isinstance(last, LinearPredictor):
        probe = last(np.zeros((1, last.coef.shape[1])))
        q = len(last.coef)
    else:
        width = feature_count(last.encoder_.columns_) if isinstance(last, TableRanker) else last.n_features_in_
        with warnings.catch_warnings(action="ignore"):
            q = len(last.classes_)
            options = {"offset": np.zeros((1, q))} if vars(last).get("takes_offset_") else {}
            probe = last.decision_function(np.zeros((1, width)), **options)
    if isinstance(last, BinaryClassifier):  # one score a row, for two classes
        probe = probe[:, None]
        q = 1
    if probe.shape != (1, q) or not np.isfinite(probe).all():
        raise ValueError("its parts do not fit together")


def _check_scores_alike(model: BaseEstimator, restored: BaseEstimator) -> None:
    """A step may have state that a file does not keep. If so, the two differ on made-up rows."""
    if not isinstance(model, Pipeline):
        return
    with warnings.catch_warnings(action="ignore"):
        rows = probe_rows(next(step for _, step in model.steps if step not in (None, "passthrough")))
        try:
            expected = model.decision_function(rows)
        except _DAMAGE:  # it takes other kinds of cell
            return
        if not np.allclose(restored.decision_function(rows), expected, equal_nan=True):
            raise ValueError("it would give other scores")


def _model(tree: Node) -> BaseEstimator:
    steps = [(name, decode(node)) for name, node in tree["steps"]]
    model = Pipeline(steps) if tree["pipeline"] else steps[0][1]
    first = steps[0][1]
    _check_parts(steps[-1][1])
    if tree["layout"] is not None:
        model.layout_ = layout = layout_of(decode(tree["layout"]))
        last = steps[-1][1]
        update_from_layout(last, layout, tree["format"])
        if getattr(last, "label_names_", ()) is None and len(layout.label_names) == len(last.classes_):
            last.label_names_ = layout.label_names
        named = hasattr(first, "feature_names_in_") or isinstance(first, TableRanker | TableEncoder)
        if not named and len(model.layout_.feature_names) == first.n_features_in_:
            first.column_names_ = model.layout_.feature_names
    return model


def load_model(path: str | Path, *, encoder: str | Path | None = None) -> BaseEstimator:
    """Open a file of `save_model` or `prompt-opt fit`. The model gives the scores that it gave when saved.

    Parameters
    ----------
    path : str or Path
    encoder : path, optional
        The folder of the model's pretrained encoder, if it has moved. One that moved along with the model is found.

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
        model = _model(tree) if tree["format"] <= FORMAT_VERSION else None
    except PermissionError:
        raise
    except VersionError as error:
        raise ValueError(f"{path} {error}") from error
    except (*_DAMAGE, OSError) as error:
        raise ValueError(f"{path} is damaged or is no model file ({error}).") from error
    if model is None:
        raise ValueError(
            f"{path} has format {tree['format']}, newer than this release's {FORMAT_VERSION}. Please upgrade."
        )
    attach_encoders(model, Path(path), encoder)
    return model
