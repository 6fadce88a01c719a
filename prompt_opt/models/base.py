"""The scikit-learn front that PROMPT and the baselines share."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.utils.validation import check_is_fitted

from prompt_opt.cluster.data import gathered, paired, row_count
from prompt_opt.cluster.partitions import client_for, is_lazy
from prompt_opt.cluster.prediction import partitionwise
from prompt_opt.common.estimator import MultiLabelClassifier, scikit_learn_caller
from prompt_opt.common.types import Matrix, MatrixLike
from prompt_opt.metrics import PROLossScorer
from prompt_opt.targets import Grades, GradesLike, as_sample_weight, format_tags, grades_from_scores
from prompt_opt.targets.learners import scores_by_rows, top_labels
from prompt_opt.targets.offsets import WithOffset, with_offset
from prompt_opt.targets.weights import as_term_weights, some_weights


def check_that_a_search_would_see_the_mask() -> None:
    """Without metadata routing, scikit-learn's searches give `mask` to `fit` and then score the hidden cells.

    The scorer cannot tell that from a complete test set, so only here, by the caller, can it be noticed.
    """
    if scikit_learn_caller("_fit_and_score") and not get_config()["enable_metadata_routing"]:
        raise ValueError(
            "This search gives mask= to fit but not to its scorer, which would score the hidden cells. Pass "
            "np.ma.MaskedArray(Y, mask) as Y instead, or turn on scikit-learn's metadata routing."
        )


class LabelRanker(MultiLabelClassifier):
    """A learner judged by the PRO loss. Y may be grades, a DataFrame of them, or lists of ordered tags."""

    def _training_data(self, X: MatrixLike, Y: GradesLike, mask: ArrayLike | None = None) -> tuple[Matrix, Grades]:
        if mask is not None:
            check_that_a_search_would_see_the_mask()
        if client_for(X):
            warnings.warn(
                "Only a linear PROMPT or PROMPTCV is fitted on the workers, so this gathers all the data here.",
                stacklevel=4,
            )
        if any(map(is_lazy, (X, Y, mask))):
            X, Y, mask = gathered(X, Y, mask)
        features = self._training_features(X)
        grades = Grades.of(Y, mask, X=X)
        grades.warn_if_uniform()
        self.label_names_ = grades.label_names
        self.classes_ = np.arange(grades.shape[1])
        return features, grades

    def _new_features(self, X: MatrixLike) -> Matrix:
        if isinstance(X, WithOffset):
            raise ValueError(f"{type(self).__name__} takes no offset.")
        return super()._new_features(X)

    def _score_blocks(self, X: MatrixLike) -> Iterator[np.ndarray]:
        check_is_fitted(self)
        return scores_by_rows(self, X, len(self.classes_)).blocks()

    def _answer(self, values: np.ndarray, X: MatrixLike) -> np.ndarray:
        """A matrix of answers, in the form that is given back."""
        return values

    def _matrix(self, convert: Callable[[np.ndarray], np.ndarray], X: MatrixLike, sparse: bool) -> Matrix:
        blocks = map(convert, self._score_blocks(X))
        if sparse:
            return scipy.sparse.vstack(list(map(scipy.sparse.csr_matrix, blocks)), "csr", np.int64)
        return self._answer(np.concatenate(list(blocks), dtype=np.int64), X)

    @partitionwise
    def predict(self, X: MatrixLike, *, sparse: bool = False, offset: ArrayLike | None = None) -> Matrix:
        """The n × q matrix of 0 and 1. With `sparse` it is a CSR matrix, and is never dense as a whole."""
        return self._matrix(lambda scores: scores > 0, with_offset(X, offset), sparse)

    @partitionwise
    def predict_grades(self, X: MatrixLike, *, sparse: bool = False, offset: ArrayLike | None = None) -> Matrix:
        """0 for an irrelevant label, and 1 … k from the least to the most relevant. `sparse` is as in `predict`."""
        return self._matrix(grades_from_scores, with_offset(X, offset), sparse)

    def _names(self) -> list[str]:
        return self.label_names_ or [str(k) for k in self.classes_]

    @partitionwise
    def predict_tags(self, X: MatrixLike, k: int | None = None, *, offset: ArrayLike | None = None) -> list[str]:
        """Each row's relevant labels in order, such as `cattle > mountain`, or its k best whatever the threshold."""
        blocks = self._score_blocks(with_offset(X, offset))
        names = self._names()
        return [format_tags(row, names) for scores in blocks for row in grades_from_scores(scores, k)]

    @partitionwise
    def top_tags(self, X: MatrixLike, k: int = 3, *, offset: ArrayLike | None = None) -> pd.DataFrame:
        """Each row's k best labels as a table of `place`, `tag` and `score`, with `confidence` if there is one.

        It has k lines for each row of X, under that row's index or number.
        """
        check_is_fitted(self)
        best, scores, confidences = top_labels(self, with_offset(X, offset), len(self.classes_), k)
        rows, places = np.indices(best.shape).reshape(2, -1)
        columns = {"place": places + 1, "tag": np.array(self._names())[best.ravel()], "score": scores.ravel()}
        if confidences is not None:
            columns["confidence"] = confidences.ravel()
        return pd.DataFrame(columns, X.index[rows] if isinstance(X, pd.DataFrame) else rows)

    def score(
        self,
        X: MatrixLike,
        y: GradesLike,
        sample_weight: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> float:
        """Minus the PRO loss, under this learner's `term_weights` if it has any."""
        X = with_offset(X, offset)
        if (client := client_for(X)) is None:
            if any(map(is_lazy, (X, y, sample_weight, mask))):
                X, y, sample_weight, mask = gathered(X, y, sample_weight, mask)
            return PROLossScorer(as_term_weights(getattr(self, "term_weights", None)).tolist())(
                self, X, y, sample_weight, mask
            )
        features, others = paired(client, X, Y=y, sample_weight=sample_weight, mask=mask)
        total, weight = features.map(partial(_weighted_score, self), *others).total(np.array)
        return float(total / as_sample_weight([weight], 1)[0])


def _weighted_score(
    model: LabelRanker, X: MatrixLike, y: GradesLike, weights: ArrayLike | None, mask: ArrayLike | None
) -> tuple[float, float]:
    weight = float(some_weights(weights, row_count(X)).sum())
    return weight and weight * model.score(X, y, weights, mask), weight
