"""Labels as comparisons: in one row, one label beats another or ties with it."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy import sparse

from prompt_opt.common.cells import cell_text, numbers, refuse_first, texts
from prompt_opt.common.checks import check_count
from prompt_opt.common.estimator import scikit_learn_caller
from prompt_opt.common.frames import as_pandas, cells_like, columns_named
from prompt_opt.common.matrices import row_count
from prompt_opt.common.row_blocks import row_spans
from prompt_opt.common.types import ArrayLike, MatrixLike
from prompt_opt.targets.grades import Grades, GradesLike

MAX_ENTRIES = 100_000_000  # that are made from grades


def _refuse(*_: object) -> NoReturn:
    raise ValueError(
        "This needs grades, and was given Preferences. PROMPT, PROMPTCV, TableRanker and PROMPTLayer take those, and "
        "preference_loss measures them."
    )


class _Row:
    """What scikit-learn sees of a row when it asks for the kind of y. It is no number."""

    __float__ = __int__ = __lt__ = __gt__ = _refuse


def _places(name: str, given: ArrayLike, end: int, label_names: Sequence[str] | None = None) -> np.ndarray:
    values = np.asarray(given)
    if values.dtype.kind in "OUT" and label_names is not None:
        found = pd.Index(label_names).get_indexer(values.astype(str))
        if (found < 0).any():
            raise ValueError(f"{name} holds {str(values[found < 0][0])!r}, which is not among the label names.")
        return found
    if values.size and (values.dtype.kind not in "iu" or values.min() < 0 or values.max() >= end):
        raise ValueError(f"{name} is out of range: it must hold integers from 0 to {end - 1}.")
    return values.astype(np.int64)


class Preferences(Grades):
    """A kind of y whose entries each say that in one row, one label beats another or ties with it.

    Repeats and contradictions are allowed. Label q is the threshold, so to beat it is to be relevant. `y[rows]` takes
    some rows, as scikit-learn's splitters do.

    Parameters
    ----------
    instance, higher, lower : array-like of shape (n_entries,)
        Each entry's row and its two labels, by number or by name.
    shape : (n, q)
    weight : array-like of shape (n_entries,), optional
        Each entry's cost, which is 1 by default.
    tied : array-like of shape (n_entries,), optional
        True where the two labels are level. That makes two rows of A, which ask for a margin of 0.
    label_names : sequence of str, optional

    Examples
    --------
    >>> from prompt_opt import PROMPT
    >>> y = Preferences([0, 1], ["oak", "elm"], ["elm", "oak"], shape=(2, 2), label_names=["elm", "oak"])
    >>> PROMPT().fit([[1.0], [-1.0]], y).predict_tags([[2.0]])
    ['oak > elm']
    """

    instance: np.ndarray
    higher: np.ndarray
    lower: np.ndarray
    weight: np.ndarray
    tied: np.ndarray

    def __init__(
        self,
        instance: ArrayLike,
        higher: ArrayLike,
        lower: ArrayLike,
        shape: Sequence[int],
        weight: ArrayLike | None = None,
        tied: ArrayLike | None = None,
        label_names: Sequence[str] | None = None,
    ) -> None:
        n, q = check_count("shape[0]", shape[0], 0), check_count("shape[1]", shape[1])
        names = None if label_names is None else list(map(str, label_names))
        if names is not None and not len(names) == len(set(names)) == q:
            raise ValueError(f"label_names must be {q} different names.")
        rows = _places("instance", instance, n)
        entries = {
            "instance": rows,
            "higher": _places("higher", higher, q + 1, names),
            "lower": _places("lower", lower, q + 1, names),
            "weight": np.ones(rows.shape) if weight is None else np.array(weight, dtype=np.float64),
            "tied": np.zeros(rows.shape, bool) if tied is None else np.array(tied),
        }
        if rows.ndim != 1 or any(each.shape != rows.shape for each in entries.values()):
            raise ValueError("instance, higher, lower, weight and tied must be vectors of one length.")
        for entry in np.flatnonzero(entries["higher"] == entries["lower"])[:1]:
            raise ValueError(f"Entry {entry} sets a label against itself.")
        for entry in np.flatnonzero(~np.isfinite(entries["weight"]) | (entries["weight"] < 0))[:1]:
            raise ValueError(
                f"Entry {entry} has the weight {entries['weight'][entry]}. It must be finite, and not negative."
            )
        if entries["tied"].dtype != bool and not np.isin(entries["tied"], (0, 1)).all():
            raise ValueError("tied must hold true or false.")
        vars(self).update(entries, tied=entries["tied"].astype(bool), label_names=names, _shape=(n, q))

    @classmethod
    def from_grades(cls, Y: GradesLike, label_weight: ArrayLike | None = None) -> "Preferences":
        """The pairs of Eq. 1 at their costs, each multiplied by the weights of its two cells.

        `label_weight` has a weight for each label, or for each cell of Y. The threshold's is 1.
        """
        grades = Grades.of(Y)
        n, q = grades.shape
        trust: Any = np.ones(q) if label_weight is None else as_pandas(label_weight)
        if isinstance(trust, pd.Series) and grades.label_names:
            trust = columns_named(trust.to_frame().T, grades.label_names, "label_weight").iloc[0]
        elif grades.label_names:
            trust = columns_named(
                cells_like(trust, as_pandas(Y), "Y and label_weight"), grades.label_names, "label_weight"
            )
        trust = np.asarray(trust, dtype=np.float64)
        if trust.shape not in ((q,), (n, q)) or not (np.isfinite(trust) & (trust >= 0)).all():
            raise ValueError(f"label_weight must have the shape {(q,)} or {(n, q)}, and be finite and not negative.")
        if (len(grades.listed().grade) + n) * q > MAX_ENTRIES:
            raise ValueError(f"These grades have too many pairs to list: the limit is {MAX_ENTRIES:,}.")
        values = grades.values
        r = (values > 0).sum(axis=1)
        m = (values == 0).sum(axis=1)
        # The threshold's grade lies between the irrelevant labels' and the relevant ones'.
        levels = np.column_stack([np.where(values == 0, -1, values), np.zeros(n)])
        rows, tops = np.nonzero(levels >= 0)
        found = [
            np.argwhere(levels[rows[span]] < levels[rows[span], tops[span], None]) + [span.start, 0]
            for span in row_spans(len(rows), q)
        ]
        top, lower = np.concatenate(found).T
        instance, higher = rows[top], tops[top]
        r, m = r[instance], m[instance]
        counts = np.select([higher == q, lower == q, levels[instance, lower] < 0], [m, r, r * m], r * (r - 1) / 2)
        trust = np.column_stack([np.broadcast_to(trust, (n, q)), np.ones(n)])
        weight = trust[instance, higher] * trust[instance, lower] / counts
        return cls(instance, higher, lower, (n, q), weight, label_names=grades.label_names)

    @classmethod
    def from_table(
        cls, table: pd.DataFrame, items: ArrayLike, label_names: Sequence[str] | None = None
    ) -> "Preferences":
        """From a line for each entry, with the columns `item`, `better` and `worse`, and perhaps `weight` and `tied`.

        `items` names the rows of X, as its index does. The labels are in alphabetical order unless they are given.
        """
        table = as_pandas(table).rename(columns=lambda name: str(name).lower())
        if absent := {"item", "better", "worse"} - set(table.columns):
            raise ValueError(f"The comparisons have no column {min(absent)!r}.")
        known = pd.Index(map(cell_text, np.asarray(items).tolist()))
        if not known.is_unique:
            raise ValueError(f"The item {known[known.duplicated()][0]!r} names several rows.")
        rows = known.get_indexer(texts(table["item"]))
        refuse_first(table["item"], rows < 0, "is no item of the features")
        better, worse = texts(table["better"]), texts(table["worse"])
        refuse_first(table["better"], better == "", "is no label")
        refuse_first(table["worse"], (worse == "") | (worse == better), "is no other label")
        names = sorted({*better, *worse}) if label_names is None else label_names
        weight = numbers(table["weight"]) if "weight" in table else None
        tied = np.nan_to_num(numbers(table["tied"])) if "tied" in table else None
        return cls(rows, better, worse, (len(known), len(names)), weight, tied, names)

    @property
    def values(self) -> NoReturn:  # type: ignore[override]
        _refuse()

    @property
    def shape(self) -> tuple[int, ...]:
        return vars(self)["_shape"]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> "Preferences":
        if isinstance(rows, tuple) and rows[1:] in ((...,), (slice(None),)):
            rows = rows[0]
        return self.at_rows(np.atleast_1d(np.arange(len(self))[rows]))

    def at_rows(self, rows: np.ndarray) -> "Preferences":
        """A row may come twice, and −1 gives one with no entry."""
        order = np.argsort(self.instance, kind="stable")
        counts = np.bincount(self.instance, minlength=len(self) + 1)
        starts = counts.cumsum() - counts
        instance = np.repeat(np.arange(len(rows)), counts[rows])
        within = np.arange(len(instance)) - np.searchsorted(instance, instance)
        taken = order[starts[rows][instance] + within]
        shape = len(rows), self.shape[1]
        return Preferences(
            instance,
            self.higher[taken],
            self.lower[taken],
            shape,
            self.weight[taken],
            self.tied[taken],
            self.label_names,
        )

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        if dtype is not None and np.dtype(dtype).kind != "O":
            _refuse()
        return np.full(len(self), _Row())

    def __repr__(self) -> str:
        return f"Preferences({len(self):,} × {self.shape[1]:,}, {len(self.instance):,} entries)"

    def _checked(self, mask: ArrayLike | None, X: MatrixLike | None, known_names: Sequence[str]) -> "Preferences":
        if mask is not None:
            raise ValueError("Preferences take no mask. Leave out the entries that are unknown.")
        if X is not None and row_count(X) != len(self):
            raise ValueError(f"X has {row_count(X)} rows but the Preferences have {len(self)}.")
        return self.with_labels(list(known_names)) if known_names and self.label_names else self

    def masked(self) -> Any:
        return self

    def with_labels(self, names: list[str]) -> "Preferences":
        places = np.r_[_places("Y", np.array(self.label_names, object), len(names), names), len(names)]
        shape = len(self), len(names)
        return Preferences(self.instance, places[self.higher], places[self.lower], shape, self.weight, self.tied, names)

    @property
    def has_irrelevant(self) -> bool:
        """Whether any entry involves the threshold. If none does, nothing is known of relevance."""
        return bool(self.weight[np.maximum(self.higher, self.lower) == self.shape[1]].any())

    def warn_if_uniform(self) -> None:
        """A problem with no rows gives its own warning."""

    def net_wins(self, is_counted: np.ndarray | bool = True) -> sparse.csr_matrix:
        """n × q: the weight of the entries that a label wins, less that of those that it loses."""
        weight = self.weight * ~self.tied * is_counted
        cells = np.r_[weight, -weight], (np.tile(self.instance, 2), np.r_[self.higher, self.lower])
        return sparse.csr_matrix(cells, (len(self), self.shape[1] + 1))[:, :-1]

    def row_signatures(self) -> np.ndarray:
        codes = self.higher * (self.shape[1] + 1) + self.lower + self.tied / 2
        return np.bincount(self.instance, np.log1p(self.weight) * np.sin(1 + codes * 12.9898), len(self))

    def relevance(self) -> Grades:
        """1 where a label beats the threshold on balance, 0 where it loses, and otherwise unknown.

        Where no entry involves the threshold, the balance is against the other labels.
        """
        against_threshold = np.maximum(self.higher, self.lower) == self.shape[1]
        wins = self.net_wins(against_threshold if self.has_irrelevant else True).toarray()
        return Grades(np.where(wins == 0, np.nan, wins > 0), self.label_names)


def as_labels(y: Any, X: Any) -> Any:
    """y as it is, unless it is a long table of comparisons. Its items are X's column `item`, its index or its rows."""
    y = as_pandas(y)
    if not (isinstance(y, pd.DataFrame) and {"item", "better", "worse"} <= {str(name).lower() for name in y.columns}):
        return y
    X = as_pandas(X)
    if isinstance(X, pd.DataFrame | pd.Series):
        return Preferences.from_table(y, X["item"] if "item" in getattr(X, "columns", ()) else X.index)
    if scikit_learn_caller("fit", "sklearn.pipeline") or scikit_learn_caller("score", "sklearn.pipeline"):
        raise ValueError("A pipeline drops X's index, so give it Preferences.from_table(comparisons, X.index) as y.")
    return Preferences.from_table(y, np.arange(row_count(X)))
