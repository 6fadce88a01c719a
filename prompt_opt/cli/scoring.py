"""Applying a saved model to a command's data."""

import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from prompt_opt.cli.data import read
from prompt_opt.common.types import MatrixLike
from prompt_opt.datasets import Dataset
from prompt_opt.datasets.reading import Layout
from prompt_opt.features.codings import Verbatim
from prompt_opt.models import TableEncoder, TableRanker
from prompt_opt.persistence.nodes import KEPT
from prompt_opt.targets.names import fitted_label_names


def model_layout(model: BaseEstimator) -> Layout | None:
    """A model saved from Python has one only if it was fitted to a DataFrame."""
    if hasattr(model, "layout_"):
        return model.layout_
    first = model[0] if isinstance(model, Pipeline | TableRanker) else model
    labels = model_label_names(model) or []
    if isinstance(first, TableEncoder):
        return Layout(first.columns_, labels, getattr(model, "tags_column_", None), tuple(first.identifiers_))
    names = getattr(first, "feature_names_in_", None)
    return None if names is None else Layout(dict.fromkeys(names, None if type(first) in KEPT else Verbatim()), labels)


def model_label_names(model: BaseEstimator) -> list[str] | None:
    return fitted_label_names(model) or (model.layout_.label_names if hasattr(model, "layout_") else None)


@contextmanager
def model_input(model: BaseEstimator, data: Dataset) -> Iterator[MatrixLike]:
    """What the model takes of the data: coded features, or for a user's own pipeline the table or its text."""
    layout = model_layout(model)
    X = data.X
    if layout is not None and list(layout.columns) != list(data.columns):
        raise ValueError(f"The features of {data.name} are not the model's.")
    if layout is not None and any(isinstance(coding, Verbatim) for coding in layout.columns.values()):
        X = data.table
    elif (
        layout is None
        and isinstance(model, Pipeline)
        and get_tags(model[0]).input_tags.string
        and not hasattr(model[0], "n_features_in_")
    ):
        if len(text := data.roles()["text"]) != 1 or data.table is None:
            raise ValueError(f"The model takes one column of text, and {data.name} has {len(text)}.")
        X = data.table[text[0]]
    elif layout is None:
        print("note: the model has no column names, so features are matched by position", file=sys.stderr)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")  # they were matched on reading
        yield X


def label_count(model: BaseEstimator) -> int:
    """How many scores a row gets, or 1 if the model does not say."""
    return len(getattr(model, "classes_", [0]))


def read_unlabelled(model: BaseEstimator, args: Namespace) -> Dataset:
    """The command's data, whose labels may be absent."""
    layout = model_layout(model)
    return read(args.data, args, layout=layout, **({"labels": []} if layout and args.labels is None else {}))
