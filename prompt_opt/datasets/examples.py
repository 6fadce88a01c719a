"""A file's rows before their features are coded, and what a model remembers of its training file."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from prompt_opt.common.cells import CellError, by_text
from prompt_opt.common.checks import check_choice
from prompt_opt.common.output import without_guard
from prompt_opt.common.tables import brief
from prompt_opt.datasets.readers.files import DataError
from prompt_opt.features.columns import feature_names
from prompt_opt.features.slots import Columns
from prompt_opt.targets.grades import Grades
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.weights import some_weights


@dataclass(frozen=True)
class Layout:
    """How a training file was read, so that later files are read alike."""

    columns: Columns
    label_names: list[str]
    tags_column: str | None = None
    identifiers: tuple[str, ...] = ()
    ranks: bool | None = None
    tag_separator: str | None = None
    ordered_tags: bool = False
    relevant_from: float | None = None
    header: bool = True
    label_columns: tuple[str, ...] = ()  # if they are not named as the labels are

    @property
    def feature_names(self) -> list[str]:
        return feature_names(self.columns)


@dataclass(eq=False)
class Examples:
    """A table or a matrix of features, with grades. It is what `TableRanker` takes, and `Dataset` is made from."""

    X: Any
    grades: Grades
    layout: Layout  # a table's `columns` are empty until it has been coded
    name: str = ""
    roles: dict[str, Any] = field(default_factory=dict)  # settings of `TableEncoder` that the file or the user gave
    labels_are_listed: bool = False  # rows list their labels, so one that no row has gets no column
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    n_train: int | None = None
    notes: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)  # the columns that are no features, by the user's word or as keys

    def identifiers(self, names: Iterable[str]) -> dict[str, list[str]]:
        """The text of those of these columns that the table has."""
        present = [name for name in names if name in getattr(self.X, "columns", ())]
        return {name: by_text(self.X[name], without_guard, object).tolist() for name in present}

    def instances(self) -> Instances:
        return Instances(self.X, self.grades, some_weights(self.weights, len(self.grades)), self.groups)

    def part(self, which: str) -> "Examples":
        """The "train" or the "test" rows of a file that has both."""
        if self.n_train is None:
            raise ValueError(f"{self.name} is not divided into training and test parts, so --part does not apply.")
        rows = (
            slice(self.n_train)
            if check_choice("part", which, ("train", "test")) == "train"
            else slice(self.n_train, None)
        )
        notes = [*self.notes, f"only the {which} part is used"]
        return replace(self, X=self.X[rows], grades=self.grades[rows], n_train=None, notes=notes)

    def describe(self) -> str:
        lines = describe_labels(self.name, self.grades, self.layout.tags_column)
        return "\n  ".join([*lines, *(f"note: {note}" for note in self.notes)])


def describe_labels(name: str, grades: Grades, tags_column: str | None) -> list[str]:
    source = f" in the tags of {tags_column!r}" if tags_column else ""
    return [f"{name}: {len(grades)} rows", f"labels ({grades.shape[1]}){source}: {brief(grades.label_names or [])}"]


def place_of(error: CellError, X: object) -> str:
    """The error under its cell's place in the file, which a reader keeps in the table's index."""
    if not isinstance(X, pd.DataFrame) or X.index.names[-1] not in ("line", "row"):
        return f"row {error.row + 1}, column {error.column!r}: {error.problem}"
    *files, number = X.index[error.row] if X.index.nlevels > 1 else [X.index[error.row]]
    return (
        "".join(f"{file}, " for file in files)
        + f"{X.index.names[-1]} {number}, column {error.column!r}: {error.problem}"
    )


@contextmanager
def located(path: object, X: object, kinds: type[ValueError] = ValueError) -> Iterator[None]:
    """Put the file's name in front of an error of these `kinds`, and give an error in a cell its line."""
    try:
        yield
    except kinds as error:
        cause = place_of(error, X) if isinstance(error, CellError) else str(error).rstrip(".")
        raise DataError(f"{path}: {cause}.") from None
