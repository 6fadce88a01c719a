"""The scikit-learn front that PROMPT and the baselines share."""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn import get_config
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from prompt_opt.cluster.data import gathered, paired, partitioned
from prompt_opt.cluster.partitions import client_for
from prompt_opt.cluster.prediction import partitionwise
from prompt_opt.common.estimator import MultiLabelClassifier, scikit_learn_caller
from prompt_opt.common.frames import column_names, weights_like
from prompt_opt.common.matrices import row_count
from prompt_opt.common.partitions import Partitions
from prompt_opt.common.types import ArrayLike, Matrix, MatrixLike
from prompt_opt.metrics import preference_loss, pro_loss
from prompt_opt.targets import GradesLike, as_sample_weight, format_tags, grades_from_scores
from prompt_opt.targets.digest import Digest
from prompt_opt.targets.grades import all_above_zero, best_labels
from prompt_opt.targets.instances import Instances, as_offset, outline
from prompt_opt.targets.learners import Answers, in_blocks, label_answers, label_scores, scores_by_rows
from prompt_opt.targets.names import grades_for, matched_by_rows
from prompt_opt.targets.preferences import Preferences, as_labels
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

    takes_offset_ = False  # whether it was fitted with an offset, and so needs one to predict
    ranks_only_ = False  # whether it was fitted to `Preferences` of which none involves the threshold

    def _is_linear(self) -> bool:
        """Whether it solves one problem on X as it is, which it can do without gathering the rows."""
        return False

    def _training_data(
        self,
        X: "MatrixLike | Partitions[Instances]",
        y: GradesLike,
        sample_weight: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Partitions[Instances]:
        """The door of every `fit`. Dask collections stay on their workers for a linear model, and are else gathered."""
        if mask is not None:
            check_that_a_search_would_see_the_mask()
        client = client_for(X)
        if isinstance(X, Partitions):  # from `TableRanker`, which has checked and coded them
            data = X
        elif client and self._is_linear():
            if offset is not None:
                raise ValueError("An offset needs X in this process.")
            data = partitioned(client, X, y, sample_weight, mask, groups)
        else:
            if client:
                message = (
                    "Only a linear PROMPT or PROMPTCV is fitted on the workers, so this gathers all the data here."
                )
                warnings.warn(message, stacklevel=4)
            X, *others = gathered(X, y, sample_weight, mask, groups, offset)
            features = self._training_features(X)
            data = Partitions([Instances.of(X, *others).with_features(features)])
        whole = outline(data)
        if not data.is_local:
            self._training_features(pd.DataFrame(whole.X, columns=column_names(X)))
        elif data is X:
            self._training_features(whole.X)
        whole.grades.warn_if_uniform()
        self.label_names_ = whole.grades.label_names
        self.classes_ = np.arange(whole.grades.shape[1])
        self.takes_offset_ = whole.offset is not None
        self.ranks_only_ = isinstance(whole.grades, Preferences) and not whole.grades.has_irrelevant
        self.digest_ = Digest.of(data)
        return data

    def _new_offset(self, X: MatrixLike, offset: ArrayLike | None) -> np.ndarray | None:
        """The offset of new rows, which a model needs if and only if it was fitted with one."""
        check_is_fitted(self)
        if offset is None:
            if self.takes_offset_:
                raise ValueError("This model was fitted with an offset, so it needs one to predict.")
            return None
        if not self.takes_offset_:
            raise ValueError(f"This {type(self).__name__} was fitted with no offset, so it takes no offset.")
        return as_offset(offset, X, (row_count(X), len(self.classes_)), self.label_names_)

    def _raw_scores(self, X: MatrixLike, offset: np.ndarray | None) -> np.ndarray:
        """The scores at the PRO loss's own threshold."""
        raise NotImplementedError

    def _thresholded(self, scores: np.ndarray) -> np.ndarray:
        """Raw scores, shifted so that 0 is at the threshold that was asked for."""
        return scores

    def _check_relevance(self) -> None:
        if self.ranks_only_:
            raise ValueError(
                "None of this model's Preferences involved the threshold, so it cannot say which labels are relevant. "
                "Use predict_grades or predict_tags, which rank them all."
            )

    def _graded(self, scores: np.ndarray, k: int | None = None) -> np.ndarray:
        """The predicted grades for these scores, or those of the k best labels."""
        gap = getattr(getattr(self, "calibration_", None), "gap", 0.0)
        return grades_from_scores(all_above_zero(scores) if self.ranks_only_ else scores, k, gap)

    def _has_probabilities(self) -> bool:
        return False

    def _probabilities(self, X: MatrixLike, offset: np.ndarray | None) -> np.ndarray:
        raise NotImplementedError

    @partitionwise
    def decision_function(self, X: MatrixLike, *, offset: ArrayLike | None = None) -> np.ndarray:
        """n × q scores, above 0 for the labels that are predicted."""
        return self._answer(self._thresholded(self._raw_scores(X, self._new_offset(X, offset))), X)

    @available_if(lambda self: self._has_probabilities())
    @partitionwise
    def predict_proba(self, X: MatrixLike, *, offset: ArrayLike | None = None) -> np.ndarray:
        """n × q probabilities that a label is relevant. Within a row they are in the order of the scores."""
        self._check_relevance()
        return self._answer(self._probabilities(X, self._new_offset(X, offset)), X)

    def _score_blocks(self, X: MatrixLike, offset: ArrayLike | None) -> Iterator[np.ndarray]:
        offset = self._new_offset(X, offset)
        return scores_by_rows(self, X, len(self.classes_), offset).blocks()

    def _answer_blocks(self, X: MatrixLike, offset: ArrayLike | None) -> Iterator[Answers]:
        offset = self._new_offset(X, offset)
        return (label_answers(self, *block) for block in in_blocks(X, len(self.classes_), offset))

    def _answer(self, values: np.ndarray, X: MatrixLike) -> np.ndarray:
        """A matrix of answers, in the form that is given back."""
        return values

    def _matrix(self, blocks: Iterator[np.ndarray], X: MatrixLike, sparse: bool) -> Matrix:
        if sparse:
            return scipy.sparse.vstack(list(map(scipy.sparse.csr_matrix, blocks)), "csr", np.int64)
        return self._answer(np.concatenate(list(blocks), dtype=np.int64), X)

    @partitionwise
    def predict(self, X: MatrixLike, *, sparse: bool = False, offset: ArrayLike | None = None) -> Matrix:
        """The n × q matrix of 0 and 1. With `sparse` it is a CSR matrix, and is never dense as a whole."""
        self._check_relevance()
        return self._matrix((scores > 0 for scores in self._score_blocks(X, offset)), X, sparse)

    @partitionwise
    def predict_grades(self, X: MatrixLike, *, sparse: bool = False, offset: ArrayLike | None = None) -> Matrix:
        """0 for an irrelevant label, and 1 … k from the least to the most relevant. `sparse` is as in `predict`."""
        return self._matrix(map(self._graded, self._score_blocks(X, offset)), X, sparse)

    def _names(self) -> list[str]:
        return self.label_names_ or [str(k) for k in self.classes_]

    @partitionwise
    def predict_tags(self, X: MatrixLike, k: int | None = None, *, offset: ArrayLike | None = None) -> list[str]:
        """Each row's relevant labels in order, such as `cattle > mountain`, or its k best whatever the threshold."""
        check_is_fitted(self)
        if k is None:
            blocks = self._score_blocks(X, offset)
        else:
            blocks = (answers.ranking for answers in self._answer_blocks(X, offset))
        names = self._names()
        return [format_tags(row, names) for scores in blocks for row in self._graded(scores, k)]

    @partitionwise
    def top_tags(self, X: MatrixLike, k: int = 3, *, offset: ArrayLike | None = None) -> pd.DataFrame:
        """Each row's k best labels as a table of `place`, `tag` and `score`, with `confidence` if there is one.

        It has k lines for each row of X, under that row's index or number.
        """
        check_is_fitted(self)
        names = np.array(self._names())
        tables = []
        for answers in self._answer_blocks(X, offset):
            best = best_labels(answers.ranking, k)
            rows, places = np.indices(best.shape).reshape(2, -1)
            labels = best.ravel()
            columns = {"place": places + 1, "tag": names[labels], "score": answers.scores[rows, labels]}
            if answers.probabilities is not None:
                columns["confidence"] = answers.probabilities[rows, labels]
            tables.append(pd.DataFrame(columns))
        table = pd.concat(tables)
        rows = np.cumsum(table["place"].to_numpy() == 1) - 1
        return table.set_axis(X.index[rows] if isinstance(X, pd.DataFrame) else rows)

    def score(
        self,
        X: MatrixLike,
        y: GradesLike,
        sample_weight: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> float:
        """Minus the PRO loss, under this learner's `term_weights` if it has any, or minus `preference_loss`."""
        y = as_labels(y, X)
        if isinstance(y, Preferences):
            scores = label_scores(self, X, self._new_offset(X, offset))
            return -preference_loss(
                grades_for(self, X, y, mask), scores, sample_weight=weights_like(sample_weight, X, y)
            )
        client = client_for(X)
        if client is None or offset is not None:
            X, y, sample_weight, mask = gathered(X, y, sample_weight, mask)
            grades, by_rows = matched_by_rows(self, X, y, mask, self._new_offset(X, offset))
            term_weights = as_term_weights(getattr(self, "term_weights", None)).tolist()
            return -pro_loss(grades, by_rows, term_weights, sample_weight=weights_like(sample_weight, X, y))
        features, others = paired(client, X, Y=y, sample_weight=sample_weight, mask=mask)
        total, weight = features.map(partial(_weighted_score, self), *others).total(np.array)
        return float(total / as_sample_weight([weight], 1)[0])


def is_on_cluster(X: object) -> bool:
    """Whether X is a Dask collection, and there is a client."""
    return client_for(X) is not None


def _weighted_score(
    model: LabelRanker, X: MatrixLike, y: GradesLike, weights: ArrayLike | None, mask: ArrayLike | None
) -> tuple[float, float]:
    weight = float(some_weights(weights, row_count(X)).sum())
    return weight and weight * model.score(X, y, weights, mask), weight
