"""The model for a table as people have it. `prompt-opt fit` makes one too."""

from collections.abc import Sequence
from typing import Self, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import Bunch, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from prompt_opt.cluster.partitions import client_for
from prompt_opt.cluster.prediction import partitionwise
from prompt_opt.common.estimator import atomic_fit, readable_by
from prompt_opt.common.frames import column_names, weights_like
from prompt_opt.common.partitions import Partitions
from prompt_opt.common.types import Matrix, MatrixLike
from prompt_opt.features.table_encoder import Names, TableEncoder, as_table, listed
from prompt_opt.models.base import LabelRanker, check_that_a_search_would_see_the_mask
from prompt_opt.models.featureless import featureless_like
from prompt_opt.models.prompt_cv import PROMPTCV
from prompt_opt.targets import Grades, GradesLike, holds_tags, label_scores, training_targets
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.learners import label_probabilities
from prompt_opt.targets.weights import as_sample_weight


class TableRanker(LabelRanker):
    """`TableEncoder`, then a learner. It takes DataFrames of text, categories, dates and numbers.

    It has the learner's prediction methods, and its fitted attributes such as `gap_`.

    Parameters
    ----------
    learner : estimator, optional
        By default `PROMPTCV()`.
    text, nominal, drop, ids, date_order, scale
        As in `TableEncoder`.
    groups, weights : str, optional
        The columns of groups that no fold may divide, and of the rows' weights. They are no features.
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

    tags_column_: str | None

    def __init__(
        self,
        learner: BaseEstimator | None = None,
        *,
        text: Names = (),
        nominal: Names = (),
        drop: Names = (),
        ids: Names | None = None,
        date_order: str | None = None,
        scale: bool = True,
        groups: str | None = None,
        weights: str | None = None,
        named: bool = True,
    ) -> None:
        self.learner = learner
        self.text = text
        self.nominal = nominal
        self.drop = drop
        self.ids = ids
        self.date_order = date_order
        self.scale = scale
        self.groups = groups
        self.weights = weights
        self.named = named

    def _encoder(self, also_drop: Sequence[str] = ()) -> TableEncoder:
        settings = {name: getattr(self, name) for name in TableEncoder().get_params()}
        return (
            TableEncoder(**settings).set_params(drop=[*listed(self.drop), *also_drop]).set_output(transform="default")
        )

    def _column(self, X: MatrixLike, role: str, given: ArrayLike | None) -> ArrayLike | None:
        if (name := getattr(self, role)) is None:
            return given
        if given is not None or name not in (column_names(X) or ()):
            raise ValueError(f"{role}={name!r} must name a column of the table, and cannot also be passed to fit.")
        return as_table(X)[name]

    @atomic_fit
    def fit(
        self,
        X: MatrixLike,
        y: "GradesLike | str",
        sample_weight: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit to y: grades, rows of tags, or the name of X's column of tags. Columns named as y's are no features."""
        if client_for(X):
            raise ValueError(
                "TableRanker codes a table in this process. For a cluster, give its files to `prompt-opt fit "
                "--scheduler`, or give numeric columns to PROMPT."
            )
        y = _labels(X, y)
        weights = weights_like(self._column(X, "weights", sample_weight), X, y)
        groups = weights_like(self._column(X, "groups", groups), X, y)
        tags_column = str(y.name) if isinstance(y, pd.Series) and y.name is not None else None
        taken = {tags_column, *(column_names(y) or ()), self.groups, self.weights}
        encoder = self._encoder([name for name in column_names(X) or () if name in taken])
        if mask is not None:
            check_that_a_search_would_see_the_mask()
        grades = Grades.of(y, mask, X=X)
        features = encoder.fit_transform(X)
        learner = PROMPTCV() if self.learner is None else clone(self.learner)
        options = {} if weights is None else {"sample_weight": np.asarray(weights)}
        if groups is not None and (has_fit_parameter(learner, "groups") or hasattr(learner, "cv")):
            options["groups"] = pd.factorize(np.asarray(groups), use_na_sentinel=False)[0]
        for name in options:
            if not has_fit_parameter(learner, name):
                raise ValueError(f"{type(learner).__name__} takes no {name}.")
        targets = grades if isinstance(learner, LabelRanker) else training_targets(learner, grades)
        learner.fit(readable_by(learner, features), targets, **options)
        self.adopt(
            encoder,
            learner,
            grades,
            featureless_like(
                learner, Partitions([Instances(features, grades, as_sample_weight(weights, len(grades)))])
            ),
        )
        self.tags_column_ = tags_column if holds_tags(y) else None
        return self

    def adopt(self, encoder: TableEncoder, learner: BaseEstimator, grades: Grades, featureless: np.ndarray) -> Self:
        """Become the model of these fitted parts. `grades` gives the labels."""
        self.encoder_ = encoder
        self.learner_ = learner
        self.featureless_ = featureless
        self.label_names_ = grades.label_names
        self.classes_ = np.arange(grades.shape[1])
        self.n_features_in_ = encoder.n_features_in_
        self.tags_column_ = None
        self.__dict__.pop("layout_", None)
        return self

    def _features(self, X: MatrixLike) -> Matrix:
        check_is_fitted(self)
        return readable_by(self.learner_, self.encoder_.transform(X))

    def _answer(self, values: np.ndarray, X: MatrixLike) -> np.ndarray:
        return (
            pd.DataFrame(values, X.index, self._names())
            if self.named and isinstance(X, pd.DataFrame | pd.Series)
            else values
        )

    @partitionwise
    def decision_function(self, X: MatrixLike) -> np.ndarray:
        """n × q scores."""
        features = self._features(X)
        return self._answer(label_scores(self.learner_, features), X)

    @available_if(lambda self: hasattr(vars(self).get("learner_", self.learner or PROMPTCV()), "predict_proba"))
    @partitionwise
    def predict_proba(self, X: MatrixLike) -> np.ndarray:
        """n × q probabilities."""
        features = self._features(X)
        return self._answer(label_probabilities(self.learner_, features), X)

    def score(
        self,
        X: MatrixLike,
        y: "GradesLike | str",
        sample_weight: ArrayLike | None = None,
        mask: ArrayLike | None = None,
    ) -> float:
        """Minus the PRO loss. y may name X's column of tags."""
        return super().score(X, _labels(X, y), sample_weight, mask)

    def describe(self) -> str:
        """Each column's role and width."""
        check_is_fitted(self)
        return self.encoder_.describe()

    @property
    def term_weights(self) -> Sequence[float]:
        return getattr(self.learner, "term_weights", (1, 1, 1, 1))

    @property
    def steps(self) -> list[tuple[str, BaseEstimator]]:
        """As in a Pipeline, so that `model[-1]` is the fitted learner."""
        return [("standardiser", self.encoder_), (type(self.learner_).__name__.lower(), self.learner_)]

    @property
    def named_steps(self) -> Bunch:
        return Bunch(**dict(self.steps))

    def __getitem__(self, place: int | slice | str) -> BaseEstimator:
        return Pipeline(self.steps)[place]

    def __getattr__(self, name: str) -> object:
        if name.endswith("_") and not name.startswith(("_", "feature_names")) and "learner_" in vars(self):
            return getattr(self.learner_, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


def _labels(X: MatrixLike, y: "GradesLike | str") -> GradesLike:
    if isinstance(y, str) and y not in (column_names(X) or ()):
        raise ValueError(f"No column is named {y!r}, which was given as the labels.")
    return (cast(pd.DataFrame, X) if client_for(X) else as_table(X))[y] if isinstance(y, str) else y
