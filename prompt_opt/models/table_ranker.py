"""The model for a table as people have it. `prompt-opt fit` makes one too."""

import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from prompt_opt.common.cells import numbers
from prompt_opt.common.checks import check_count, settings_of
from prompt_opt.common.estimator import atomic_fit, keep_if_interrupted, readable_by
from prompt_opt.common.frames import as_pandas
from prompt_opt.common.partitions import Partitions
from prompt_opt.common.tables import table_or_matrix
from prompt_opt.common.types import ArrayLike, Matrix, MatrixLike
from prompt_opt.features.calendar import Calendar
from prompt_opt.features.columns import describe_features, other_slots
from prompt_opt.features.examples import Examples, Layout, Roles, labels_of, named_labels
from prompt_opt.features.table_encoder import Names, TableEncoder
from prompt_opt.models.base import LabelRanker, check_that_a_search_would_see_the_mask, is_on_cluster
from prompt_opt.models.calibrated import Calibrated
from prompt_opt.models.encoder_steps import fine_tune_text
from prompt_opt.models.featureless import featureless_like
from prompt_opt.models.prompt import PROMPT
from prompt_opt.models.prompt_cv import PROMPTCV
from prompt_opt.models.rare_tags import without_rare_tags
from prompt_opt.models.tag_names import NAME_STRENGTHS, add_tags, name_offset, name_vectors
from prompt_opt.models.text_codings import TextCodings, coded_by, weighted_table
from prompt_opt.objective.spectrum import outsized_column
from prompt_opt.selection.learners import fit_learner
from prompt_opt.selection.thresholds import Threshold
from prompt_opt.targets import Grades, GradesLike, label_scores
from prompt_opt.targets.columns import LabelStyle
from prompt_opt.targets.instances import Instances, outline
from prompt_opt.targets.learners import Answers, label_answers, label_probabilities
from prompt_opt.targets.preferences import Preferences
from prompt_opt.targets.weights import as_sample_weight


def default_learner(**settings: Any) -> PROMPTCV:
    """What `TableRanker()` and `prompt-opt fit` use. docs/performance.md has the measurements behind it."""
    return PROMPTCV(**{"loss": "squared_hinge", "metric": "ndcg", "kernel": "auto", "surrogate": "auto", **settings})


class TableRanker(LabelRanker):
    """`TableEncoder`, then a learner. It takes DataFrames of text, categories, dates and numbers.

    It has the learner's prediction methods, and its fitted attributes such as `gap_`.

    Parameters
    ----------
    learner : estimator, optional
        By default `PROMPTCV(loss="squared_hinge", metric="ndcg", kernel="auto", surrogate="auto")`, which gives a good
        first tag, a good order and sets of about the right size.
    text, nominal, drop, ids, dates, date_order, scale, encoder
        As in `TableEncoder`.
    ngrams, shared_vocabulary : bool, optional
        As in `TableEncoder`. By default a `PROMPTCV` tries each, unless there is an encoder, and keeps it if
        validation gains.
    threshold : float or str, optional
        As in `PROMPTCV`. It replaces the learner's own.
    min_count : int
        Leave out the tags with fewer examples. Metrics and a promise of recall still count them as missed.
    ties : bool
        As in `PROMPTCV`, which the learner must then be.
    fine_tune : bool or callable
        Train the encoder on the first column of text, with `PROLoss` or with a loss that is called like it. The
        learner must be a `PROMPTCV`, which is tuned and calibrated on rows that the encoder did not train on.
    descriptions : mapping, optional
        From a tag to words that describe it. With a frozen text encoder and a `PROMPTCV`, each row's similarity to a
        tag's description, or else to its name, is an offset whose strength is chosen by validation.
    groups, weights : str, optional
        The columns of groups that no fold may divide, and of the rows' weights. They are no features.
    ranks, tag_separator, ordered_tags, relevant_from, blank
        As in `read_dataset`.
    verbose : bool
        Print each column's role to standard error before the learner starts.
    named : bool
        Answer a DataFrame with a DataFrame, under its index and the labels' names. False gives arrays.

    Attributes
    ----------
    encoder_ : TableEncoder
    learner_ : estimator
    label_names_ : list of str or None
    featureless_ : ndarray of shape (q,)
        The scores of the best model with no features, which `prompt-opt evaluate` sets beside this one.

    Examples
    --------
    >>> from prompt_opt.datasets import make_tickets
    >>> tickets = make_tickets(200)
    >>> model = TableRanker(PROMPTCV([1, 10], cv=2)).fit(tickets, "tags")
    >>> list(model.top_tags(tickets[:1], 3))
    ['place', 'tag', 'score', 'confidence']
    """

    learner_: BaseEstimator
    encoder_: TableEncoder
    names_: np.ndarray | None = None  # the embeddings of the tags' names, if they are a prior
    written_: Layout  # how the training table was written. `layout_` adds its columns and labels
    label_names_: list[str] | None

    def __init__(
        self,
        learner: BaseEstimator | None = None,
        *,
        text: Names = (),
        nominal: Names = (),
        drop: Names = (),
        ids: Names | None = None,
        dates: Names | None = None,
        date_order: str | None = None,
        scale: bool = True,
        encoder: str | None = None,
        ngrams: bool | None = None,
        shared_vocabulary: bool | None = None,
        threshold: Threshold = None,
        min_count: int = 1,
        ties: bool = False,
        fine_tune: bool | Callable = False,
        descriptions: Mapping[str, str] | None = None,
        groups: str | None = None,
        weights: str | None = None,
        ranks: bool | None = None,
        tag_separator: str | None = None,
        ordered_tags: bool | None = None,
        relevant_from: float | None = None,
        blank: str | None = None,
        verbose: bool = False,
        named: bool = True,
    ) -> None:
        self.learner = learner
        self.text = text
        self.nominal = nominal
        self.drop = drop
        self.ids = ids
        self.dates = dates
        self.date_order = date_order
        self.scale = scale
        self.encoder = encoder
        self.ngrams = ngrams
        self.shared_vocabulary = shared_vocabulary
        self.threshold = threshold
        self.min_count = min_count
        self.ties = ties
        self.fine_tune = fine_tune
        self.descriptions = descriptions
        self.groups = groups
        self.weights = weights
        self.ranks = ranks
        self.tag_separator = tag_separator
        self.ordered_tags = ordered_tags
        self.relevant_from = relevant_from
        self.blank = blank
        self.verbose = verbose
        self.named = named

    def fit(
        self,
        X: MatrixLike,
        y: "GradesLike | str",
        sample_weight: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit to y: grades, rows of tags, or X's own label columns, named as for `read_dataset`.

        Columns of X that are named as y's are no features.
        """
        if is_on_cluster(X):
            raise ValueError(
                "TableRanker codes a table in this process. For a cluster, give its files to fit_file or `prompt-opt "
                "fit` with a scheduler, or give numeric columns to PROMPT."
            )
        if mask is not None:
            check_that_a_search_would_see_the_mask()
        roles, style = settings_of(Roles, vars(self)), settings_of(LabelStyle, vars(self))
        examples = Examples.from_table(
            table_or_matrix(X), y, roles, style, sample_weight=sample_weight, mask=mask, groups=groups
        )
        as_sample_weight(examples.weights, len(examples))  # one part may have no weight, but the whole must
        return self.fit_examples(Partitions([examples]), examples)

    @atomic_fit
    def fit_examples(self, tables: Partitions, whole: Examples) -> Self:
        """Fit to the parts of a table, here or on a cluster. `whole` has the roles and the layout that they share."""
        if (self.encoder or self.fine_tune) and not tables.is_local:
            raise ValueError("An encoder runs in this process, so it cannot go with a scheduler.")
        tables, lost_recall = without_rare_tags(tables, check_count("min_count", self.min_count))
        encoder = self._new_encoder(tables, whole)
        learner = self._new_learner(encoder)
        if self.fine_tune:
            fine_tune_text(encoder, learner, tables.only, self.fine_tune)
        data = coded_by(encoder, tables)
        labels = outline(data).grades
        self._pass_on_warm_start(learner, encoder, labels.label_names)
        self.encoder_ = encoder
        self.learner_ = learner
        self.featureless_ = featureless_like(learner, data)
        self.label_names_ = labels.label_names
        self.classes_ = np.arange(labels.shape[1])
        self.n_features_in_ = encoder.n_features_in_
        self.layout_ = replace(whole.layout, identifiers=(*encoder.identifiers_, *whole.layout.identifiers))
        self.names_ = name_vectors(encoder, learner, labels.label_names, self.descriptions)
        if self.names_ is not None and learner.offset_scales == PROMPTCV().offset_scales:
            learner.offset_scales = NAME_STRENGTHS
        if data.is_local:
            _warn_of_outsized(data.only.X, encoder)
            data = Partitions([replace(data.only, offset=name_offset(self, data.only.X))])
        try:
            if type(learner) is PROMPTCV and not whole.roles.get("encoder"):
                undecided = [name for name in ("shared_vocabulary", "ngrams") if getattr(self, name) is None]
                codings = TextCodings(tables, encoder, learner._training_data(data, ()), undecided)
                self.encoder_ = codings.encoder(learner._fit_best(codings))
            elif data.is_local:
                fit_learner(learner, data.only)
            else:
                learner.fit(data, None)
        except KeyboardInterrupt:
            if hasattr(learner, "history_"):  # a warm-started learner keeps its best point, and so do we
                keep_if_interrupted(self)
            raise
        if lost_recall and isinstance(learner, Calibrated):
            learner._lower_recalls(lost_recall)
        return self

    def _new_encoder(self, tables: Partitions, whole: Examples) -> TableEncoder:
        """With each column's role and its words or values, but not yet its scaling."""
        encoder = TableEncoder(**whole.roles, scale=self.scale)
        encoder.set_params(ngrams=self.ngrams or False, shared_vocabulary=self.shared_vocabulary or False)
        encoder.fit_slots(tables.map(weighted_table))
        encoder.columns_ = whole.layout.columns or encoder.columns_  # a matrix's file may name them
        if self.verbose:
            notes = [f"note: {note}" for note in encoder.notes()]
            for line in describe_features(encoder.columns_, encoder.identifiers_) + notes:
                print(f"  {line}", file=sys.stderr)
        return encoder

    def _new_learner(self, encoder: TableEncoder) -> BaseEstimator:
        learner = default_learner() if self.learner is None else clone(self.learner)
        if self.threshold is not None:
            _calibrated(learner).threshold = self.threshold
        if self.ties:
            if not isinstance(learner, PROMPTCV):
                raise ValueError(f"Ties need a gap from held-out rows, so use PROMPTCV, not {type(learner).__name__}.")
            learner.ties = True
        if getattr(learner, "kernel", None) == "auto" and other_slots(encoder.columns_):
            # Of a date, a kernel would learn each week's own ways, which later rows do not share.
            learner.linear_columns = np.flatnonzero(encoder.where(lambda slot: isinstance(slot, Calendar))).tolist()
        return learner

    def set_threshold(
        self,
        threshold: Threshold,
        X: MatrixLike | None = None,
        y: "GradesLike | str | None" = None,
        *,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Take another threshold, with no refit. Given labelled rows that the fit has not seen, calibrate it on those.

        The model's columns of weights and groups count, where X has them.
        """
        check_is_fitted(self)
        learner = _calibrated(self.learner_)
        if X is None:
            learner.set_threshold(threshold)
        else:
            rows = self._labelled_rows(X, y, sample_weight, groups=groups)
            options = {"sample_weight": rows.weights, "groups": rows.groups, "offset": rows.offset}
            learner.set_threshold(threshold, rows.X, rows.grades, **options)
        self.threshold = threshold
        return self

    def _labelled_rows(
        self, X: MatrixLike, y: Any, sample_weight: Any = None, mask: Any = None, groups: Any = None
    ) -> Instances:
        """Rows as the learner takes them, under the weights and groups of their own columns unless those are given."""
        table: Any = as_pandas(X)
        columns = getattr(table, "columns", ())
        if sample_weight is None and self.weights in columns:
            sample_weight = numbers(table[self.weights])
        if groups is None and self.groups in columns:
            groups = table[self.groups]
        features = self._features(X)
        rows = Instances.of(table, self.grades_of(X, y), sample_weight, mask, groups)
        return replace(rows, X=features, offset=name_offset(self, features))

    def set_params(self, **settings: Any) -> Self:
        if "threshold" in settings and isinstance(vars(self).get("learner_"), Calibrated):
            own = getattr(self.learner, "threshold", None)
            self.learner_.threshold = own if settings["threshold"] is None else settings["threshold"]
        return super().set_params(**settings)

    def _pass_on_warm_start(self, learner: BaseEstimator, encoder: TableEncoder, label_names: list[str] | None) -> None:
        """Give a new learner the last fit's weights, if it asks for them."""
        if isinstance(learner, PROMPT) and learner.warm_start and "learner_" in vars(self):
            is_alike = self.label_names_ == label_names and self.encoder_.column_names_ == encoder.column_names_
            if not (is_alike and hasattr(self.learner_, "stacked_")):
                raise ValueError("The earlier model is no PROMPT of these columns and labels, so it cannot be resumed.")
            learner.stacked_, learner.predictor_ = self.learner_.stacked_, self.learner_.predictor_

    def grades_of(self, X: MatrixLike, y: "GradesLike | str") -> GradesLike:
        """New labels, read as the training labels were. `score` and the scorers go through this."""
        y = named_labels(table_or_matrix(X) if isinstance(y, str) else X, y)
        if isinstance(y, Preferences):
            return y
        if self.ranks and not isinstance(y, Grades | pd.DataFrame | pd.Series):
            raise ValueError(
                "This model learned from ranks, and a bare matrix may hold ranks or grades. Give a DataFrame of "
                "ranks, or Grades.of(grades)."
            )
        style = settings_of(LabelStyle, vars(self)).over(self.written_.style)
        return labels_of(as_pandas(X), y, style, self.label_names_ or ()).grades

    def score(  # type: ignore[override]
        self,
        X: MatrixLike,
        y: "GradesLike | str",
        sample_weight: ArrayLike | None = None,
        mask: ArrayLike | None = None,
    ) -> float:
        """Minus the PRO loss. y may name X's label columns."""
        return super().score(X, cast(Any, X)[y] if is_on_cluster(X) and isinstance(y, str) else y, sample_weight, mask)

    def add_tags(self, tags: Sequence[str] | Mapping[str, str]) -> Self:
        """Add tags that have no example, by their names or by a mapping to their descriptions.

        Each scores as the rarest tags do on average, plus the row's similarity to it at the strength that was chosen.
        The other tags keep their scores.
        """
        check_is_fitted(self)
        add_tags(self, tags)
        return self

    def _features(self, X: MatrixLike) -> Matrix:
        check_is_fitted(self)
        return readable_by(self.learner_, self.encoder_.features(X))

    def _answer(self, values: np.ndarray, X: MatrixLike) -> np.ndarray:
        if self.named and isinstance(X, pd.DataFrame | pd.Series):
            return pd.DataFrame(values, X.index, self._names())
        return values

    def _raw_scores(self, X: MatrixLike, offset: np.ndarray | None) -> np.ndarray:
        features = self._features(X)
        return label_scores(self.learner_, features, name_offset(self, features))

    def _answers(self, X: MatrixLike, offset: np.ndarray | None) -> Answers:
        features = self._features(X)
        return label_answers(self.learner_, features, name_offset(self, features))

    @property
    def ranks_only_(self) -> bool:  # type: ignore[override]
        check_is_fitted(self)
        return getattr(self.learner_, "ranks_only_", False)

    def _has_probabilities(self) -> bool:
        return hasattr(vars(self).get("learner_", self.learner or default_learner()), "predict_proba")

    def _probabilities(self, X: MatrixLike, offset: np.ndarray | None) -> np.ndarray:
        features = self._features(X)
        return label_probabilities(self.learner_, features, name_offset(self, features))

    def describe(self) -> str:
        """Each column's role and width."""
        check_is_fitted(self)
        return self.encoder_.describe()

    @property
    def identifiers_(self) -> list[str]:
        """The columns that name a row."""
        return list(self.written_.identifiers)

    @property
    def layout_(self) -> Layout:
        return replace(self.written_, columns=self.encoder_.columns_, label_names=self.label_names_ or [])

    @layout_.setter
    def layout_(self, layout: Layout) -> None:
        self.written_ = replace(layout, columns={}, label_names=[])

    @property
    def term_weights(self) -> Sequence[float] | None:
        return getattr(self.learner, "term_weights", None)

    def __getattr__(self, name: str) -> Any:
        if name.endswith("_") and not name.startswith(("_", "feature_names")) and "learner_" in vars(self):
            return getattr(self.learner_, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


def _calibrated(learner: BaseEstimator) -> Calibrated:
    if not isinstance(learner, Calibrated):
        raise ValueError(
            f"A threshold needs held-out probabilities, which {type(learner).__name__} has not. Use PROMPTCV, as "
            "`prompt-opt fit` does unless it has one --lam, or put the learner in a Blend."
        )
    return learner


def _warn_of_outsized(features: Matrix, encoder: TableEncoder) -> None:
    if found := outsized_column(features):
        name = encoder.column_names_[found[0]]
        warnings.warn(
            f"The feature {name!r} is about {found[1]:.0e} times the size of the others; scale it.", stacklevel=4
        )
