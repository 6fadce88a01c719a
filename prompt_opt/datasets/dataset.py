"""A data set in memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from prompt_opt.common.types import Matrix
from prompt_opt.datasets.label_cells import cells_of, grades_of
from prompt_opt.features.codings import Coding, Pooled, Words, describe_columns
from prompt_opt.targets import Grades


def brief(names: Sequence[Any], most: int = 6) -> str:
    """List names, leaving out the middle of a long list."""
    shown = names if len(names) <= most else [*names[: most - 2], "...", names[-1]]
    return ", ".join(map(str, shown)) or "none"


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
    # The file's own feature columns, each with its coding, in X's order.
    columns: dict[str, Coding] = field(default_factory=dict)
    identifiers: dict[str, list[str]] = field(default_factory=dict)
    tags_column: str | None = None
    n_train: int | None = None  # if the file has a training part, its rows come first
    notes: list[str] = field(default_factory=list)
    labels_are_listed: bool = False  # rows list their labels, so one that no row has gets no column
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    table: pd.DataFrame | None = None

    @property
    def mask(self) -> np.ndarray:
        """True where a label is unknown."""
        return np.ma.getmaskarray(self.Y) if isinstance(self.Y, np.ndarray) else self.grades.mask

    @property
    def grades(self) -> Grades:
        """Y with the labels' names."""
        return grades_of(self.Y, self.label_names)

    @property
    def has_orders(self) -> bool:
        """Whether some row grades one relevant label above another."""
        cells = cells_of(self.grades).tocoo()
        rows = cells.row[cells.data > 0]
        grades = cells.data[cells.data > 0]
        return bool(((np.diff(rows) == 0) & (np.diff(grades) != 0)).any())

    def roles(self) -> dict[str, Any]:
        """The settings of `TableEncoder` that give each column the role that it has here."""
        text = [name for name, coding in self.columns.items() if isinstance(coding, Words)]
        return {"text": text, "nominal": [name for name, c in self.columns.items() if isinstance(c, list | Pooled)]}

    def statistics(self) -> dict[str, float]:
        """The columns of the LIFT paper's Table 2."""
        relevant = cells_of(self.grades) > 0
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
        features = list(self.columns) or self.feature_names
        source = f" in the tags of {self.tags_column!r}" if self.tags_column else ""
        lines = [
            f"{self.name}: {self.X.shape[0]} rows",
            f"labels ({len(self.label_names)}){source}: {brief(self.label_names)}",
            f"features ({len(features)}): {brief(features)}",
            *(f"  {line}" for line in describe_columns(self.columns) if any(self.columns.values())),
            f"identifiers: {brief(list(self.identifiers))}",
            *(f"note: {note}" for note in self.notes),
        ]
        return "\n  ".join(lines)

    def __repr__(self) -> str:
        n = self.X.shape[0]
        d = math.prod(self.X.shape[1:])
        return f"Dataset({self.name!r}, {n} × {d} features, {self.Y.shape[1]} labels)"
