"""The probabilities and thresholds of a learner that has out-of-fold scores."""

from dataclasses import replace
from typing import Self, cast

import numpy as np
from scipy.special import expit
from sklearn.utils.validation import check_is_fitted

from prompt_opt.common.types import ArrayLike, MatrixLike
from prompt_opt.models.base import LabelRanker
from prompt_opt.selection.calibration import Calibration
from prompt_opt.selection.cuts import MEASURES
from prompt_opt.selection.thresholds import GRID, Threshold, Thresholds, parsed
from prompt_opt.targets.grades import Grades, GradesLike
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.learners import Answers
from prompt_opt.targets.names import matched_by_rows
from prompt_opt.targets.weights import as_counts, as_sample_weight


class Calibrated(LabelRanker):
    """A subclass sets `calibration_` by `_keep_calibration`, and writes `_raw_scores`."""

    threshold: Threshold
    calibration_: Calibration | None = None  # a model file of format 1 has none

    def _cut_measure(self) -> str:
        """The measure of `best_cut` that is nearest to the threshold. It raises if that is none of those allowed."""
        if self.threshold is None:
            return "pro_loss" if getattr(self, "metric", "pro_loss") == "pro_loss" else "f1"
        kind, _ = parsed(self.threshold)
        return kind if kind in MEASURES else "f1"

    def _keep_calibration(self, calibration: Calibration) -> None:
        calibration.thresholds.cut(self.threshold)  # a promise that cannot be kept ends the fit
        self.calibration_ = calibration

    def _lower_recalls(self, lost: float) -> None:
        """Allow for tags that the learner was not given, which are this mean share of a row's tags."""
        calibration = cast(Calibration, self.calibration_)
        thresholds = replace(calibration.thresholds, recalls=cast(np.ndarray, calibration.thresholds.recalls) - lost)
        self._keep_calibration(replace(calibration, thresholds=thresholds))

    def set_threshold(
        self,
        threshold: Threshold,
        X: MatrixLike | None = None,
        Y: GradesLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Take another threshold, with no refit. Given labelled rows that the fit has not seen, calibrate it on those.

        Their weights, groups and offset are as in `fit`. Mark their unknown labels by a masked array.
        """
        check_is_fitted(self)
        self._check_relevance()
        calibration = self.calibration_
        if calibration is None:
            raise ValueError("This model is of a release that kept no probabilities. Fit it again.")
        if X is not None or Y is not None:
            rows = Instances.of(X, Y, sample_weight, groups=groups, known_names=self.label_names_ or ())
            rows = replace(rows, X=self._new_features(X), offset=self._new_offset(X, offset))
            calibration = replace(calibration, thresholds=self._thresholds_on(X, rows, calibration))
        calibration.thresholds.cut(threshold)
        self.calibration_ = calibration
        self.threshold = threshold
        return self

    def _thresholds_on(self, X: MatrixLike, rows: Instances, calibration: Calibration) -> Thresholds:
        is_weighted = as_sample_weight(rows.weights, len(rows)) > 0
        if self.digest_ is not None and self.digest_.has_seen_many(rows):
            raise ValueError(
                "The model was fitted to many of these rows, so a promise on them would not hold for new ones. Give "
                "rows that took no part in the fit, or give none, to use the held-out rows of the search."
            )
        matched = matched_by_rows(self, X, rows.grades.relevance(), offset=rows.offset, read=Calibrated._log_odds)
        grades, log_odds = (np.asarray(each)[is_weighted] for each in matched)
        q = len(self.classes_)
        log_odds[:, q:] = 2 * GRID[0]  # tags that the model never saw are far below any cut, and so count as missed
        held_out = Instances(log_odds, Grades(grades), as_counts(rows.weights[is_weighted]), rows.units(2))
        found = Thresholds.of(held_out, calibration.thresholds.named["default"])
        return replace(found, named={**found.named, "macro_f1": cast(np.ndarray, found.named["macro_f1"])[:q]})

    def _thresholded(self, scores: np.ndarray) -> np.ndarray:
        if self.calibration_ is None or self.ranks_only_:
            return scores
        return self.calibration_.rethresholded(scores, self.threshold)

    def _has_probabilities(self) -> bool:
        return self.calibration_ is not None or not hasattr(self, "classes_")

    def _log_odds(self, X: MatrixLike, offset: np.ndarray | None) -> np.ndarray:
        return cast(Calibration, self.calibration_).log_odds(self._raw_scores(X, offset))

    def _probabilities(self, X: MatrixLike, offset: np.ndarray | None) -> np.ndarray:
        return expit(self._log_odds(X, offset))

    def _answers(self, X: MatrixLike, offset: np.ndarray | None) -> Answers:
        raw = self._raw_scores(X, offset)
        if self.calibration_ is None or self.ranks_only_:
            return Answers(raw, raw, None)
        return Answers(raw, self._thresholded(raw), expit(self.calibration_.log_odds(raw)))
