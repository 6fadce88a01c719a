"""Applying a saved model to a command's data."""

import sys
import warnings

import numpy as np
from sklearn.base import BaseEstimator

from prompt_opt.datasets import Dataset
from prompt_opt.datasets.reading import Layout
from prompt_opt.targets.names import fitted_label_names


def model_layout(model: BaseEstimator) -> Layout | None:
    """A model saved from Python has one only if it was fitted to a DataFrame."""
    if hasattr(model, "layout_"):
        return model.layout_
    names = getattr(model, "feature_names_in_", None)
    return None if names is None else Layout(dict.fromkeys(names), model_label_names(model) or [])


def model_label_names(model: BaseEstimator) -> list[str] | None:
    return fitted_label_names(model) or (model.layout_.label_names if hasattr(model, "layout_") else None)


def model_scores(model: BaseEstimator, data: Dataset) -> np.ndarray:
    layout = model_layout(model)
    if layout is None:
        print("note: the model has no column names, so features are matched by position", file=sys.stderr)
    elif list(layout.columns) != list(data.columns):
        raise ValueError(f"The features of {data.name} are not the model's.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")  # they were matched on reading
        return model.decision_function(data.X)
