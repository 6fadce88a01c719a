"""A data set in memory."""

import math
import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from prompt_opt.common.cells import CellError
from prompt_opt.common.matrices import is_sparse
from prompt_opt.common.partitions import Partitions
from prompt_opt.common.types import Matrix
from prompt_opt.datasets.readers.files import check_shape, place_of
from prompt_opt.features.columns import coded, describe_features, feature_names, other_slots, typed_table
from prompt_opt.features.examples import Examples, Layout, describe_labels
from prompt_opt.features.pretrained import EmbeddedText, Picture
from prompt_opt.features.slots import NUMBER, Category, Columns, NewValueWarning, Pooled, Words
from prompt_opt.features.table_encoder import TableEncoder
from prompt_opt.targets import Grades
from prompt_opt.targets.columns import LabelStyle
from prompt_opt.targets.grades import SparseGrades, has_orders
from prompt_opt.targets.preferences import Preferences


@dataclass(eq=False)
class Dataset:
    """Features X and grades Y, with what is known of their columns.

    X is coded as by `TableEncoder` but not scaled, with NaN for a missing value. Y is a masked array if any
    label is unknown. With `sparse_labels` it is a CSR matrix, or `Grades` if any label is unknown.

    Attributes
    ----------
    X : ndarray or sparse of shape (n, d)
    Y : ndarray of shape (n, q)
    label_names, feature_names : list of str
    identifiers : dict
        The text of each column that is neither a label nor a feature.
    weights, groups : ndarray of shape (n,) or None
    table : DataFrame or None
        The feature columns before coding, if any is text, a date or a category of many values. X learned its
        words from every row, so for a test on some of those rows give this to `TableRanker`.
    notes : list of str
        What the reader decided, which `describe` prints.

    Examples
    --------
    >>> Dataset(np.zeros((2, 1)), np.eye(2), ["a", "b"], ["x"]).statistics()["cardinality"]
    1.0
    """

    X: Matrix
    Y: np.ndarray
    label_names: list[str]
    feature_names: list[str]
    name: str = ""
    # The file's own feature columns, each with its slot, in X's order.
    columns: Columns = field(default_factory=dict)
    identifiers: dict[str, list[str]] = field(default_factory=dict)
    n_train: int | None = None  # if the file has a training part, its rows come first
    notes: list[str] = field(default_factory=list)
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    table: pd.DataFrame | None = None
    layout: Layout | None = None  # how its file was read

    @classmethod
    def of(cls, examples: Examples, layout: Layout | None = None, sparse_labels: bool = False) -> "Dataset":
        """Code the features, as the `layout` of a model's training file says or else by their own look."""
        X = examples.X
        columns = examples.layout.columns
        notes = list(examples.notes)
        names = [*examples.roles.get("ids", layout.identifiers if layout else ()), *examples.roles.get("drop", ())]
        table = None
        if isinstance(X, pd.DataFrame):
            if layout is None:
                encoder = TableEncoder(**examples.roles).fit_slots(Partitions([(X, np.ones(len(X)))]))
                columns = encoder.columns_
                names += encoder.identifiers_
                notes += encoder.notes()
            with warnings.catch_warnings(record=True, action="always", category=NewValueWarning) as caught:
                X = coded(examples.X, columns)
            notes += [place_of(each.message, examples.X) for each in caught if isinstance(each.message, CellError)]
            if any(type(slot) is not Category for slot in other_slots(columns).values()):
                table = typed_table(examples.X, columns)
        if missing := np.isnan(X.data if is_sparse(X) else X).sum():
            notes.append(f"{missing} feature values are missing; a model imputes them from its training data")
        identifiers = examples.identifiers(names)
        return cls(
            X,
            as_matrix(examples.grades, sparse_labels),
            examples.grades.label_names or [],
            feature_names(columns),
            examples.name,
            columns,
            identifiers,
            examples.n_train,
            notes,
            examples.weights if (examples.weights != 1).any() else None,
            examples.groups,
            table,
            replace(examples.layout, columns=columns, identifiers=tuple(identifiers)),
        )

    def examples(self) -> Examples:
        """A public set as a table of its texts, or else as a matrix."""
        X = pd.DataFrame({self.feature_names[0]: self.X}) if self.X.ndim == 1 else self.X
        columns = {} if self.X.ndim == 1 else dict.fromkeys(self.feature_names, NUMBER)
        layout = Layout(columns, self.label_names, style=LabelStyle(ranks=False))
        roles = {"text": self.feature_names} if self.X.ndim == 1 else {}
        facts: dict[str, Any] = {"name": self.name, "n_train": self.n_train, "notes": list(self.notes)}
        return Examples(X, self.grades, np.ones(len(self.grades)), layout=layout, roles=roles, **facts)

    @property
    def mask(self) -> np.ndarray:
        """True where a label is unknown."""
        return np.ma.getmaskarray(self.Y) if isinstance(self.Y, np.ndarray) else self.grades.mask

    @property
    def grades(self) -> Grades:
        """Y with the labels' names."""
        if isinstance(self.Y, Preferences):
            return self.Y
        if isinstance(self.Y, SparseGrades) or is_sparse(self.Y):
            return SparseGrades(getattr(self.Y, "cells", self.Y), self.label_names)
        return Grades(np.ma.filled(np.ma.asarray(self.Y, dtype=np.float64), np.nan), self.label_names)

    @property
    def has_orders(self) -> bool:
        """Whether some row grades one relevant label above another."""
        return has_orders(self.grades)

    def roles(self) -> dict[str, Any]:
        """The settings of `TableEncoder` that give each column the role that it has here."""
        slots = other_slots(self.columns)
        text = [name for name, slot in slots.items() if isinstance(slot, Words)]
        nominal = [name for name, slot in slots.items() if isinstance(slot, Category | Pooled)]
        embedded = [slot for slot in slots.values() if isinstance(slot, EmbeddedText | Picture)]
        # A text model leaves pictures to the default image model, so its name says the most.
        names = [slot.encoder.name for slot in sorted(embedded, key=lambda slot: isinstance(slot, Picture))]
        return {"text": text, "nominal": nominal, "encoder": names[0] if names else None}

    def statistics(self) -> dict[str, float]:
        """The columns of the LIFT paper's Table 2."""
        relevant = self.grades.as_csr() > 0
        n, q = relevant.shape
        distinct = len({row.tobytes() for row in np.split(relevant.indices, relevant.indptr[1:-1])})
        return {
            "examples": n,
            "features": len(self.columns) or math.prod(self.X.shape[1:]),
            "labels": q,
            "cardinality": relevant.nnz / n,
            "density": relevant.nnz / max(n * q, 1),
            "distinct": distinct,
            "proportion_distinct": distinct / n,
        }

    def describe(self) -> str:
        """Say what was taken as labels, features and identifiers."""
        columns = self.columns or dict.fromkeys(self.feature_names, NUMBER)
        lines = describe_labels(
            self.name, self.grades, self.layout.tags_column if self.layout else None
        ) + describe_features(columns, list(self.identifiers))
        return "\n  ".join([*lines, *(f"note: {note}" for note in self.notes)])

    def __repr__(self) -> str:
        n = self.X.shape[0]
        d = math.prod(self.X.shape[1:])
        return f"Dataset({self.name!r}, {n} × {d} features, {self.Y.shape[1]} labels)"


def as_matrix(grades: Grades, keep_sparse: bool) -> Any:
    """The Y of a `Dataset`. A bare matrix cannot mark unknown labels, so it comes as a masked array or as `Grades`."""
    if keep_sparse and isinstance(grades, SparseGrades):
        return SparseGrades(grades.cells) if np.isnan(grades.cells.data).any() else grades.cells
    check_shape(*grades.shape, advice="Give sparse_labels=True")
    return grades.masked()
