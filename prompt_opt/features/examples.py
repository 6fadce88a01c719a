"""From a table to its features, labels, weights and groups. A command and `TableRanker.fit` both come this way."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from prompt_opt.common.cells import by_text, numbers, refuse_first
from prompt_opt.common.checks import check_choice
from prompt_opt.common.frames import as_pandas, cells_like, column_names, rows_like, weights_like
from prompt_opt.common.matrices import is_sparse
from prompt_opt.common.output import without_guard
from prompt_opt.common.tables import ColumnSpec, brief, column_list, present_columns, table_or_matrix, unnested
from prompt_opt.common.types import ArrayLike
from prompt_opt.features.columns import NumberedColumns, feature_names, lookalikes
from prompt_opt.features.leaks import check_no_copies
from prompt_opt.features.long_form import items_of_lines
from prompt_opt.features.slots import Columns
from prompt_opt.targets.columns import Labels, LabelStyle, matrix_grades, read_labels
from prompt_opt.targets.grades import Grades
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.preferences import Preferences, as_labels
from prompt_opt.targets.tags import holds_no_tag, holds_tags
from prompt_opt.targets.weights import as_groups, some_weights


@dataclass(frozen=True)
class Roles:
    """What the user says of a table's columns. These are arguments of `TableRanker` and of `read_dataset`."""

    text: ColumnSpec | None = None
    nominal: ColumnSpec | None = None
    ids: ColumnSpec | None = None
    dates: ColumnSpec | None = None
    drop: ColumnSpec | None = None
    groups: str | None = None
    weights: str | None = None
    date_order: str | None = None
    encoder: str | None = None


@dataclass(frozen=True)
class Layout:
    """How a training table was read, so that later ones are read alike."""

    columns: Columns
    label_names: list[str]
    label_columns: tuple[str, ...] = ()
    identifiers: tuple[str, ...] = ()
    style: LabelStyle = LabelStyle()
    header_rows: int | None = None
    marks: tuple[str, str] | None = None  # decimal and thousands, unless the numbers were plain
    flags: Mapping[str, Any] = field(default_factory=dict)  # with which the file of this fingerprint was read
    fingerprint: str | None = None

    @property
    def feature_names(self) -> list[str]:
        return feature_names(self.columns)

    @property
    def tags_column(self) -> str | None:
        return self.label_columns[0] if self.style.holds_tags and len(self.label_columns) == 1 else None


def named_labels(table: Any, y: Any) -> Any:
    """y, or the table's columns that it names."""
    if not isinstance(y, str):
        return as_labels(y, table)
    table = (
        table if isinstance(table, pd.DataFrame) else pd.DataFrame(table, columns=list(NumberedColumns(table.shape[1])))
    )
    return table[column_list(y, list(table.columns), "the labels")]


def labels_of(X: Any, y: Any, style: LabelStyle, known: Sequence[str] = ()) -> Labels:
    """Labels in any of the forms that Python has for them, by the rules that hold for a file, in X's order."""
    if isinstance(y, Labels):
        return y
    if isinstance(y, Grades) or is_sparse(y):
        return Labels(Grades.of(y, X=X), style)
    y = rows_like(y, X, "X and Y")
    if holds_tags(y) or (known and (holds_no_tag(y) or (style.holds_tags and np.ndim(y) == 1))):
        cells = y if isinstance(y, pd.Series) else pd.Series(list(y), dtype=object)
        return read_labels(cells.to_frame(cells.name or "labels"), replace(style, holds_tags=True), known)
    if isinstance(y, pd.Series) or column_names(y):
        table = table_or_matrix(y.to_frame(str(y.name)) if isinstance(y, pd.Series) else y)
        table.attrs = y.attrs
        return read_labels(table, style, known)
    if style.ranks or style.relevant_from is not None or style.blank:
        values = np.ma.filled(np.ma.asarray(y, dtype=np.float64), np.nan)
        values[np.isnan(np.ma.filled(y, 0) * 1.0) & (style.blank == "irrelevant")] = 0
        return Labels(Grades(matrix_grades(values, list(map(str, range(values.shape[1]))), style).values), style)
    return Labels(y, style)


@dataclass(frozen=True, eq=False, kw_only=True)
class Examples(Instances):
    """Instances whose X is a table or a matrix that is not yet coded, with how they were read."""

    layout: Layout  # a table's `columns` are empty until it has been coded
    roles: dict[str, Any] = field(default_factory=dict)  # settings of `TableEncoder`, with the columns by name
    name: str = ""
    n_train: int | None = None
    has_optional_fields: bool = False  # as JSON has, which shows only the keys that its rows have
    notes: list[str] = field(default_factory=list)
    paths: dict[str, pd.Series] = field(default_factory=dict)  # of images, as they were written

    @classmethod
    def from_table(
        cls,
        table: Any,
        y: Any,
        roles: Roles,
        style: LabelStyle,
        earlier: Layout | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        may_copy_labels: bool = False,
    ) -> "Examples":
        """Divide what `table_or_matrix` gave. Columns that are named as y's are no features.

        `earlier` is the layout of a model, if these are new rows for it.
        """
        is_long = isinstance(as_pandas(y), pd.DataFrame)
        y = named_labels(table, y)
        if is_long and isinstance(y, Preferences):
            table = table.drop(columns="item", errors="ignore") if isinstance(table, pd.DataFrame) else table
        label_columns = [str(y.name)] if isinstance(y, pd.Series) and y.name is not None else column_names(y) or []
        labels = labels_of(table, y, style, earlier.label_names if earlier else ())
        label_columns = label_columns or list(labels.columns)
        mask = rows_like(cells_like(as_pandas(mask), y, "Y and mask"), table, "X and mask")
        grades = labels.grades if isinstance(y, Labels) else Grades.of(labels.grades, mask, X=table)
        notes = [*labels.notes, *islice(lookalikes(grades.label_names or ()), 3)]

        names = list(getattr(table, "columns", ()))
        if names:
            whole = {*label_columns, *present_columns(roles.drop, names), *(earlier.columns if earlier else ())}
            table = unnested(table, whole)
            names = list(table.columns)
        weights = _one_column(table, "weights", roles.weights, weights_like(sample_weight, table, y))
        groups = _one_column(table, "groups", roles.groups, weights_like(groups, table, y))
        settings: dict[str, Any] = {"date_order": roles.date_order, "encoder": roles.encoder}
        if names:
            dropped = column_list(roles.drop, names, "drop")
            notes += [f"dropped: {brief(dropped)}"] * bool(dropped)
            notes += [f"the rows' {role}: {name}" for role in ("groups", "weights") if (name := getattr(roles, role))]
            taken = {*label_columns, *dropped, roles.groups, roles.weights}
            for role in ("text", "nominal", "ids", "dates"):
                if (spec := getattr(roles, role)) is not None:
                    settings[role] = [name for name in column_list(spec, names, role) if name not in taken]
            table = table.drop(columns=[name for name in names if name in taken])
            if not isinstance(y, Labels) and not style.tag_separator and items_of_lines(table, labels) is not None:
                raise ValueError(
                    "The table seems to have a line for each tag of an item. Join an item's lines, as groupby and "
                    "agg(set) do, or give a tag_separator if each line is an example."
                )
            if not (earlier or may_copy_labels or isinstance(grades, Preferences)):
                vouched = {name for role in ("text", "nominal", "ids") for name in settings.get(role, ())}
                check_no_copies(table.drop(columns=list(vouched)), grades)
        columns = earlier.columns if earlier else {} if names else NumberedColumns(table.shape[1])
        layout = Layout(columns, grades.label_names or [], tuple(label_columns), style=labels.style)
        return cls(
            table, grades, some_weights(weights, len(grades)), groups, layout=layout, roles=settings, notes=notes
        )

    def identifiers(self, names: Iterable[str]) -> dict[str, list[str]]:
        """The text of those of these columns that the table has."""
        present = [name for name in names if name in getattr(self.X, "columns", ())]
        return {name: by_text(self.paths.get(name, self.X[name]), without_guard, object).tolist() for name in present}

    def part(self, which: str) -> "Examples":
        """The "train" or the "test" rows of a file that has both."""
        if self.n_train is None:
            raise ValueError(f"{self.name} is not divided into training and test parts, so --part does not apply.")
        is_train = check_choice("part", which, ("train", "test")) == "train"
        rows = slice(self.n_train) if is_train else slice(self.n_train, None)
        notes = [*self.notes, f"only the {which} part is used"]
        return replace(self[rows], n_train=None, notes=notes)

    def describe(self) -> str:
        lines = describe_labels(self.name, self.grades, self.layout.tags_column)
        return "\n  ".join([*lines, *(f"note: {note}" for note in self.notes)])


def _one_column(table: Any, role: str, name: str | None, given: Any) -> Any:
    """The rows' weights or groups: those of the column that is named for them, or else those that were given."""
    if name is None:
        return as_groups(given) if role == "groups" else given
    if given is not None or name not in getattr(table, "columns", ()):
        raise ValueError(f"{role}={name!r} must name a column of the table, and cannot also be passed to fit.")
    if role == "groups":
        return by_text(table[name], str, object)
    weights = numbers(table[name])
    refuse_first(table[name], ~(weights >= 0), "is no weight; a weight is a number, 0 or more")
    return weights


def describe_labels(name: str, grades: Grades, tags_column: str | None) -> list[str]:
    source = f" in the tags of {tags_column!r}" if tags_column else ""
    names = grades.label_names or []
    lines = [f"{name}: {len(grades)} rows", f"labels ({grades.shape[1]}){source}: {brief(names)}"]
    counts = (grades.as_csr() > 0).getnnz(axis=0) if tags_column else np.zeros(0)
    if counts.any():
        commonest = np.argsort(-counts, kind="stable")[:5]
        lines.append("the commonest: " + ", ".join(f"{names[k]!r} ({counts[k]})" for k in commonest))
    return lines
