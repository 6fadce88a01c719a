"""A model, and a file's rows in the form that the model takes."""

import copy
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from prompt_opt.common.cells import CellError
from prompt_opt.common.tables import brief
from prompt_opt.common.types import MatrixLike
from prompt_opt.datasets.dataset import Dataset
from prompt_opt.datasets.readers.files import located
from prompt_opt.datasets.reading import Reading
from prompt_opt.datasets.sources import load_examples
from prompt_opt.features.columns import coded, typed_table
from prompt_opt.features.examples import Examples, Layout
from prompt_opt.features.roles import is_named_as_identifier
from prompt_opt.features.slots import NUMBER, Verbatim
from prompt_opt.features.table_encoder import TableEncoder
from prompt_opt.models.table_ranker import TableRanker
from prompt_opt.persistence.model_files import load_model
from prompt_opt.persistence.nodes import is_kept
from prompt_opt.selection.thresholds import Threshold
from prompt_opt.targets.names import fitted_label_names

Model: TypeAlias = BaseEstimator | str | Path


def layout_of(model: BaseEstimator) -> Layout | None:
    """A model that was fitted in Python has one only if it was fitted to a DataFrame."""
    if hasattr(model, "layout_"):
        return model.layout_
    first = model[0] if isinstance(model, Pipeline) else model
    labels = fitted_label_names(model) or []
    if isinstance(first, TableEncoder):
        return Layout(first.columns_, labels, identifiers=tuple(first.identifiers_))
    names = getattr(first, "feature_names_in_", None)
    return None if names is None else Layout(dict.fromkeys(names, NUMBER if is_kept(first) else Verbatim()), labels)


class OpenedModel:
    """A model, with the way to read files for it. The options are those of `predict_file`."""

    def __init__(
        self,
        model: Model,
        *,
        threshold: Threshold = None,
        encoder: str | None = None,
        part: str | None = None,
        verbose: bool = False,
        **reading: Any,
    ) -> None:
        self.model = load_model(model, encoder=encoder) if isinstance(model, str | Path) else model
        if threshold is not None:
            self.model = copy.deepcopy(model) if self.model is model else self.model
            last = self.model[-1] if isinstance(self.model, Pipeline) else self.model
            if not hasattr(last, "set_threshold"):
                raise ValueError("Only a cross-validated model has the probabilities that a threshold needs.")
            last.set_threshold(threshold)
        self.layout = layout_of(self.model)
        self.how = Reading.of(layout=self.layout, **reading)
        self.part = part
        self.verbose = verbose

    def unlabelled(self) -> Reading:
        """The reading that keeps every row, and leaves a file's labels unread unless the user has named them."""
        columns = self.layout.columns if self.layout else {}
        names = frozenset(columns if isinstance(columns, dict) else ())
        labels = [] if self.layout and self.how.labels is None else self.how.labels
        return replace(self.how, labels=labels, writing=replace(self.how.writing, model_columns=names))

    def examples(self, data: str | Path, labelled: bool = True) -> Examples:
        examples = load_examples(data, self.how if labelled else self.unlabelled(), self.part)
        if self.verbose:
            print(examples.describe(), file=sys.stderr)
        return examples

    def identifiers(self, examples: Examples) -> dict[str, list[str]]:
        usual = (
            self.layout.identifiers
            if self.layout
            else filter(is_named_as_identifier, getattr(examples.X, "columns", ()))
        )
        return examples.identifiers([*examples.roles.get("ids", usual), *examples.layout.identifiers, *examples.paths])

    def _features(self, examples: Examples) -> MatrixLike:
        """What the model takes of the data: the table itself, its one text, or coded features."""
        first = self.model[0] if isinstance(self.model, Pipeline) else self.model
        if not isinstance(examples.X, pd.DataFrame):
            return examples.X
        if isinstance(self.model, TableRanker):
            return coded(examples.X, self.model.encoder_.columns_)  # once, and not again for each kind of answer
        if self.layout is not None:
            if absent := [name for name in self.layout.columns if name not in examples.X.columns]:
                raise ValueError(f"it lacks {len(absent)} of the model's feature columns: {brief(absent)}")
            if isinstance(first, TableEncoder):
                return examples.X
            is_verbatim = any(isinstance(slot, Verbatim) for slot in self.layout.columns.values())
            return (typed_table if is_verbatim else coded)(examples.X, self.layout.columns)
        data = Dataset.of(examples)
        if not (get_tags(first).input_tags.string and not hasattr(first, "n_features_in_")):
            warnings.warn("The model has no column names, so features are matched by position.", stacklevel=5)
            return data.X
        if len(text := data.roles()["text"]) != 1 or data.table is None:
            raise ValueError(f"the model takes one column of text, and it has {len(text)}")
        return data.table[text[0]]

    @contextmanager
    def features(self, data: str | Path, examples: Examples) -> Iterator[MatrixLike]:
        """The features. Within the block, an error in a cell gets its line in the file."""
        with located(data, examples.X):
            X = self._features(examples)
        with located(data, examples.X, CellError), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")  # they were matched on reading
            yield X
