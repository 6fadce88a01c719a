"""Labels in a file of their own: a table with a row for each item, a matrix, or a long table of ratings."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from prompt_opt.common.cells import CellError, by_text, numbers, refuse_first
from prompt_opt.common.output import without_guard
from prompt_opt.common.tables import ColumnSpec, brief, column_list, present_columns
from prompt_opt.datasets.readers.arrays import LABEL_NAMES
from prompt_opt.datasets.readers.files import DataError, Writing, check_shape, located
from prompt_opt.datasets.readers.formats import ColumnHints, File
from prompt_opt.features.columns import NumberedColumns
from prompt_opt.features.roles import is_named_as_identifier
from prompt_opt.targets.columns import Labels, LabelStyle, labels_in_matrix, read_labels
from prompt_opt.targets.grades import HOLDS_GRADES, NAN_IS_UNKNOWN, Grades, SparseGrades
from prompt_opt.targets.preferences import Preferences
from prompt_opt.targets.ratings import grades_from_ratings
from prompt_opt.targets.tags import with_unknown_rows


@dataclass(frozen=True)
class Ratings:
    """A long table of ratings, or of comparisons as in `Preferences.from_table`, to give to `read_dataset`.

    Parameters
    ----------
    path : str or Path
    item, label, rating, rater : str, optional
        Its columns, which by default have these names. `item` also names the features' column of items, and by
        default is the one name that the files share. A column called `rank` holds ranks.
    combine : str
        As in `grades_from_ratings`.

    Examples
    --------
    >>> from prompt_opt.datasets import read_dataset
    >>> _ = Path("trees.csv").write_text("item,height\\nnorth,1.5\\nsouth,0.3\\n")
    >>> _ = Path("votes.csv").write_text("item,label,rating\\nsouth,oak,5\\nnorth,oak,2\\n")
    >>> read_dataset("trees.csv", labels_file=Ratings("votes.csv"), relevant_from=3).Y.tolist()
    [[0.0], [5.0]]
    """

    path: str | Path
    item: str | None = None
    label: str | None = None
    rating: str | None = None
    rater: str | None = None
    combine: str = "mean"


class LabelFile(NamedTuple):
    """Labels, and the items that they belong to if those are in the features' column `key`."""

    labels: Labels
    key: str | None = None
    items: Sequence[str] = ()
    columns: Sequence[str] = ()


def _texts(cells: pd.Series) -> np.ndarray:
    return by_text(cells, without_guard, object)


def _loosely(items: Iterable[str]) -> pd.Index:
    """Items as two files may write them alike: in any case, and with no leading zeros or suffix such as `.jpg`."""
    return pd.Index([re.sub(r"^0+(?=\d)|\.(jpe?g|png|txt)$", "", item.lower()) for item in items])


def _key(features: pd.DataFrame, table: pd.DataFrame) -> tuple[str, str] | None:
    """The columns by which two tables are joined: those of one name, or else those that hold the same items."""
    pairs = [(name, name) for name in table if name in features]
    if not pairs:
        items = {
            name: set(_loosely(_texts(cells)))
            for name, cells in table.iloc[:, :5].items()
            if cells.dtype.kind != "f" or not (cells % 1).any()
        }
        for name, cells in features.iloc[:, :50].items() if items else ():
            own = set(_loosely(_texts(cells)))
            least = 0.5 * len(own) if len(own) == len(cells) > 2 else np.inf
            pairs += [
                (name, other)
                for other, theirs in items.items()
                if len(theirs) == len(table) and len(own & theirs) > least
            ]
    pairs = [pair for pair in pairs if any(map(is_named_as_identifier, pair))] or pairs
    if len(pairs) > 1:
        raise ValueError(
            f"it shares several columns with the features: {brief([name for _, name in pairs])}. Rename one"
        )
    return pairs[0] if pairs else None


def _read_comparisons(table: pd.DataFrame, key: str, style: LabelStyle, known: Sequence[str]) -> LabelFile:
    lines = table.drop(columns=[name for name in table if name == key or name.lower() == "item"])
    items = _texts(table[key])
    found = Preferences.from_table(lines.assign(item=items), pd.unique(items), known or None)
    return LabelFile(Labels(found, style, [f"{len(table)} comparisons are the labels"]), key, list(pd.unique(items)))


def _read_ratings(file: File, how: Ratings, shared: list[str], style: LabelStyle, known: Sequence[str]) -> LabelFile:
    """`shared` has the names of the features' columns."""
    numeric = {"rating", "rank", "weight", (how.rating or "").lower()}
    table, _ = file.table(ColumnHints(typed=lambda names: [name for name in names if name.lower() not in numeric]))
    names = list(table.columns)

    def column(role: str, *usual: str) -> str:
        given = getattr(how, role)
        found = column_list([given], names, role) if given else [name for name in names if name.lower() in usual]
        if len(found) != 1:
            raise ValueError(f"name its column of each {role} with --{role}. The columns are {brief(names, 12)}")
        return found[0]

    with located(file.path, table):
        common = [name.lower() for name in names if name in shared]
        columns = {"item": column("item", common[0] if len(common) == 1 else "item")}
        if columns["item"] not in shared:
            raise ValueError(f"its items are in {columns['item']!r}, and the features have no column of that name")
        if {"better", "worse"} <= set(map(str.lower, names)):
            return _read_comparisons(table, columns["item"], style, known)
        columns["label"] = column("label", "label", "tag")
        if how.rater or "rater" in map(str.lower, names):
            columns["rater"] = column("rater", "rater")
        rating = column("rating", "rating", "rank")
        long = pd.DataFrame({role: _texts(table[name]) for role, name in columns.items()})
        for role, name in columns.items():
            refuse_first(table[name], (long[role] == "").to_numpy(), f"is no {role}")
        long["rating"] = numbers(table[rating])
        check_shape(long["item"].nunique(), long["label"].nunique())
        ranks = bool(style.ranks) or rating.lower() == "rank"
        rater = "rater" if "rater" in columns else None
        grades = grades_from_ratings(
            long, rater=rater, combine=how.combine, relevant_from=style.relevant_from, ranks=ranks
        )
    grades = grades.reindex(columns=list(dict.fromkeys([*grades.columns, *known])))  # what nobody rated is unknown
    note = f"{len(long)} {'ranks' if ranks else 'ratings'} in {file.path.name} are combined by {how.combine}"
    return LabelFile(
        Labels(Grades(grades.to_numpy(), list(grades.columns)), style, [note]), columns["item"], list(grades.index)
    )


def _read_label_matrix(file: File, style: LabelStyle) -> LabelFile:
    with file.named_in_errors():
        variables = {name: value for name, value in file.variables().items() if value.ndim == 2}
        found = [value for name, value in variables.items() if len(variables) == 1 or name.lower() in LABEL_NAMES]
        if len(found) != 1:
            raise DataError(f"it must hold one matrix, or one called Y; it has {brief(list(variables))}")
    with located(file.path, None):
        return LabelFile(labels_in_matrix(found[0], list(NumberedColumns(found[0].shape[1], "label")), style))


def _read_label_table(
    file: File, spec: ColumnSpec | None, features: pd.DataFrame, style: LabelStyle, known: Sequence[str]
) -> LabelFile:
    """Without `spec`, the labels are a column called `tags` or `labels`, or else all but the key and identifiers."""
    features = features if file.writing.header_rows != 0 else features.iloc[:, :0]

    def labels_among(names: list[str]) -> list[str]:
        others = [name for name in names if name not in features and not is_named_as_identifier(name)]
        return (usual_labels(names) or others) if spec is None else present_columns(spec, names)

    table, declared = file.table(
        ColumnHints(labels_among, lambda _: features.columns, bool(style.holds_tags), may_be_one_column=True)
    )
    with located(file.path, table):
        names = list(table.columns)
        columns = labels_among(names) or column_list(spec, names, "labels")
        is_named = spec is not None or len(columns) == 1
        key = _key(features, table.drop(columns=columns if is_named else []))
        if not (columns := [name for name in columns if not key or name != key[1]]):
            raise ValueError("it has no labels")
        labels = read_labels(declared_labels(table, columns, declared), style, known)
        items = _texts(table[key[1]]).tolist() if key else []
        for row in np.flatnonzero(pd.Index(items).duplicated())[:1]:
            raise CellError(key and key[1], row, "this item has a row already. For a line a rating, use --ratings")
    return LabelFile(labels._replace(notes=[*declared["notes"], *labels.notes]), key and key[0], items, columns)


def usual_labels(names: list[str]) -> list[str]:
    """The column that is called `labels` or `tags`, with its repeats, if there is just one such name."""
    found = [name for name in names if name.lower() in ("labels", "tags")]
    return present_columns(found, names) if len(found) == 1 else []


def declared_labels(table: pd.DataFrame, columns: list[str], declared: Mapping[Any, Any]) -> pd.DataFrame:
    """These columns, with what their file says of them."""
    labels = table[columns]
    labels.attrs = {key: declared.get(key) for key in (NAN_IS_UNKNOWN, HOLDS_GRADES)}
    return labels


def read_label_file(
    source: str | Path | Ratings,
    writing: Writing,
    spec: ColumnSpec | None,
    features: pd.DataFrame,
    style: LabelStyle,
    known: Sequence[str],
) -> LabelFile:
    """The labels in the order of the features' rows: by a column that the files share, or else by position."""
    own = Writing(
        None, writing.encoding, None, 0 if writing.header_rows == 0 else None, writing.decimal, writing.thousands
    )
    file = File.open(source.path if isinstance(source, Ratings) else source, own)
    if file.holds_matrices:
        found = _read_label_matrix(file, style)
    elif isinstance(source, Ratings):
        found = _read_ratings(file, source, list(features.columns), style, known)
    else:
        found = _read_label_table(file, spec, features, style, known)
    grades = found.labels.grades
    notes = list(found.labels.notes)
    if found.key is None:
        if len(grades) != len(features):
            counts = f"the data has {len(features)} rows and its labels have {len(grades)}"
            raise DataError(f"{file.path}: {counts}, and they share no column to match by.")
        notes.append("labels and features are matched by position, since the files share no column")
        return found._replace(labels=found.labels._replace(notes=notes))
    items, wanted = pd.Index(found.items), pd.Index(_texts(features[found.key]))
    loose_items, loose_wanted = _loosely(items), _loosely(wanted)
    if loose_items.nunique() == items.nunique() and loose_wanted.nunique() == wanted.nunique():  # no two become one
        items, wanted = loose_items, loose_wanted
    rows = items.get_indexer(wanted)
    if (rows < 0).all():
        raise DataError(f"{file.path}: it has no item of the data's column {found.key!r}.")
    notes.append(f"labels and features are matched by {found.key!r}")
    if unlabelled := int((rows < 0).sum()):
        notes.append(f"{unlabelled} rows are not in the labels' file, so their labels are unknown")
    if unused := len(grades) - len(np.unique(rows[rows >= 0])):
        notes.append(f"{unused} items of the labels' file have no features, and are left out")
    if isinstance(grades, Preferences):
        grades = grades.at_rows(rows)
    else:
        grades = SparseGrades(with_unknown_rows(grades.as_csr()[rows], rows < 0), grades.label_names)
    return found._replace(labels=Labels(grades, found.labels.style, notes))


def read_descriptions(path: str | Path) -> dict[str, str]:
    """A table whose first two columns have each tag and words that describe it."""
    table, _ = File.open(path, Writing()).table(ColumnHints())
    if table.shape[1] < 2:
        raise DataError(f"{path}: it needs a column of tags and a column of their descriptions.")
    return dict(zip(_texts(table.iloc[:, 0]), _texts(table.iloc[:, 1]), strict=True))
