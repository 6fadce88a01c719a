"""The one kind of training data. An estimator makes it on entry to `fit`, and passes nothing else inward."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils import _safe_indexing

from prompt_opt.common.frames import columns_named, rows_like, weights_like
from prompt_opt.common.matrices import dense
from prompt_opt.common.partitions import Partitions
from prompt_opt.common.types import ArrayLike, MatrixLike
from prompt_opt.targets.copies import joined_by_copies
from prompt_opt.targets.grades import Grades, GradesLike, SparseGrades
from prompt_opt.targets.preferences import as_labels
from prompt_opt.targets.weights import as_groups, as_sample_weight, some_weights


def as_offset(offset: Any, X: Any, shape: tuple[int, ...], label_names: Sequence[str] | None = None) -> Any:
    """Validate an offset for the rows of X. A DataFrame's columns are matched with the labels by name."""
    if offset is None:
        return None
    offset = rows_like(offset, X, "X and offset")
    if label_names:
        offset = columns_named(offset, label_names, "offset")
    values = np.asarray(dense(offset), dtype=np.float64)
    if values.shape != shape or not np.isfinite(values).all():
        raise ValueError(
            f"offset must be a finite matrix of shape {shape}, with a column for each label; got {values.shape}."
        )
    return values


@dataclass(frozen=True, eq=False)
class Instances:
    """Rows with all that goes with them: the whole training data, a fold of it, or one partition."""

    X: Any  # a validated matrix, or a table for a learner that codes it
    grades: Grades
    weights: np.ndarray
    groups: np.ndarray | None = None
    offset: np.ndarray | None = None  # n × q fixed scores that are added to the labels' outputs

    @staticmethod
    def of(
        X: MatrixLike,
        y: GradesLike,
        sample_weight: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        known_names: Sequence[str] = (),
    ) -> "Instances":
        """Validate all but X, and put it in the order of X's rows. All the weights may be 0, as in one partition."""
        y = as_labels(y, X)
        grades = Grades.of(y, mask, X=X, known_names=known_names)
        weights = some_weights(weights_like(sample_weight, X, y), len(grades))
        if groups is not None:
            groups = weights_like(groups, X, y)
            groups = np.asarray(groups, dtype=None if hasattr(groups, "dtype") else object)
            if groups.shape != (len(grades),):
                raise ValueError(f"groups must have one value for each row, got shape {groups.shape}.")
        return Instances(X, grades, weights, groups, as_offset(offset, X, grades.shape, grades.label_names))

    def __len__(self) -> int:
        return len(self.grades)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return replace(
            self,
            X=_safe_indexing(self.X, rows),
            grades=self.grades[rows],
            weights=self.weights[rows],
            groups=None if self.groups is None else self.groups[rows],
            offset=None if self.offset is None else self.offset[rows],
        )

    def with_features(self, X: Any) -> "Instances":
        return Instances(X, self.grades, self.weights, self.groups, self.offset)

    def of_labels(self, labels: np.ndarray) -> Self:
        """The same rows, with only the labels at these places."""
        names = self.grades.label_names
        grades = SparseGrades(self.grades.as_csr()[:, labels], names and [names[k] for k in labels])
        return replace(self, grades=grades, offset=None if self.offset is None else self.offset[:, labels])

    def reweighted(self, factors: np.ndarray) -> Self:
        return replace(self, weights=self.weights * factors)

    def units(self, n_parts: int) -> np.ndarray:
        """For each row that has weight, the number of its unit: its group, or the row with its copies.

        Units are independent of each other, so no fold may divide one. `n_parts` is as in `joined_by_copies`.
        """
        rows = np.flatnonzero(self.weights)
        groups = None if self.groups is None else as_groups(self.groups)[rows]
        return joined_by_copies(self.X, rows, groups, n_parts)


def _outline(rows: Instances) -> tuple[int, float, np.ndarray, list[str] | None]:
    return rows.X.shape[1], float(rows.weights.sum()), rows.grades.extremes(), rows.grades.label_names


def outline(data: Partitions[Instances]) -> Instances:
    """Rows that show the data's width, its labels and the range of their grades. Local data is its own outline."""
    if data.is_local:
        as_sample_weight(data.only.weights, len(data.only))
        return data.only
    widths, weights, extremes, names = zip(*data.each(_outline), strict=True)
    if len({(d, each.shape, str(n)) for d, each, n in zip(widths, extremes, names, strict=True)}) > 1:
        raise ValueError("The partitions differ in their columns of X or of Y.")
    as_sample_weight(weights, len(weights))
    grades = Grades(np.vstack(extremes), names[0])
    return Instances(np.zeros((len(grades), widths[0])), grades, np.ones(len(grades)))
