"""The scikit-learn front that PROMPT and the baselines share."""

from traceback import walk_stack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn import get_config

from prompt_opt.common.estimator import MultiLabelClassifier
from prompt_opt.common.types import Matrix, MatrixLike
from prompt_opt.metrics import PROLossScorer
from prompt_opt.targets import Grades, GradesLike, format_tags, grades_from_scores
from prompt_opt.targets.grades import best_labels


def check_that_a_search_would_see_the_mask() -> None:
    """Without metadata routing, scikit-learn's searches give `mask` to `fit` and then score the hidden cells.

    The scorer cannot tell that from a complete test set, so only here, by the caller, can it be noticed.
    """
    callers = ((frame.f_globals.get("__name__", ""), frame.f_code.co_name) for frame, _ in walk_stack(None))
    searching = any(
        module.startswith("sklearn.model_selection") and name == "_fit_and_score" for module, name in callers
    )
    if searching and not get_config()["enable_metadata_routing"]:
        raise ValueError(
            "This search gives mask= to fit but not to its scorer, which would score the hidden cells. Pass "
            "np.ma.MaskedArray(Y, mask) as Y instead, or turn on scikit-learn's metadata routing."
        )


class LabelRanker(MultiLabelClassifier):
    """A learner judged by the PRO loss. Y may be grades, a DataFrame of them, or lists of ordered tags."""

    def _training_data(self, X: MatrixLike, Y: GradesLike, mask: ArrayLike | None = None) -> tuple[Matrix, Grades]:
        if mask is not None:
            check_that_a_search_would_see_the_mask()
        features, grades = self._training_features(X), Grades.of(Y, mask, X=X)
        grades.warn_if_uniform()
        self.label_names_, self.classes_ = grades.label_names, np.arange(grades.shape[1])
        return features, grades

    def predict_grades(self, X: MatrixLike) -> np.ndarray:
        """0 for an irrelevant label, and 1 … k from the least to the most relevant."""
        return grades_from_scores(self.decision_function(X))

    def _names(self) -> list[str]:
        return self.label_names_ or [str(k) for k in self.classes_]

    def predict_tags(self, X: MatrixLike, k: int | None = None) -> list[str]:
        """Each row's relevant labels in order, such as `cattle > mountain`, or its k best whatever the threshold."""
        scores = np.asarray(self.decision_function(X))
        return [format_tags(row, self._names()) for row in grades_from_scores(scores, k)]

    def top_tags(self, X: MatrixLike, k: int = 3) -> pd.DataFrame:
        """Each row's k best labels as a table of `place`, `tag` and `score`, with `confidence` if there is one.

        It has k lines for each row of X, under that row's index or number.
        """
        scores = np.asarray(self.decision_function(X))
        best = best_labels(scores, k)
        rows, labels = np.repeat(np.arange(len(best)), best.shape[1]), best.ravel()
        columns = {"place": np.tile(np.arange(best.shape[1]) + 1, len(best)), "tag": np.array(self._names())[labels]}
        columns["score"] = scores[rows, labels]
        if hasattr(self, "predict_proba"):
            columns["confidence"] = np.asarray(self.predict_proba(X))[rows, labels]
        return pd.DataFrame(columns, X.index[rows] if isinstance(X, pd.DataFrame) else rows)

    def score(
        self, X: MatrixLike, y: GradesLike, sample_weight: ArrayLike | None = None, mask: ArrayLike | None = None
    ) -> float:
        """Minus the PRO loss, under this learner's `term_weights` if it has any."""
        return PROLossScorer(getattr(self, "term_weights", (1, 1, 1, 1)))(self, X, y, sample_weight, mask)
