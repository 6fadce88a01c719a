"""The probabilities and thresholds of a learner that has out-of-fold scores."""

from dataclasses import replace
from typing import Self, cast

import numpy as np
from scipy.special import expit
from sklearn.utils.validation import check_is_fitted

from prompt_opt.common.types import MatrixLike
from prompt_opt.models.base import LabelRanker
from prompt_opt.selection.calibration import Calibration
from prompt_opt.selection.cuts import MEASURES
from prompt_opt.selection.thresholds import GRID, Threshold, Thresholds, parsed
from prompt_opt.targets.grades import GradesLike
from prompt_opt.targets.names import matched_by_rows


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

    def set_threshold(self, threshold: Threshold, X: MatrixLike | None = None, Y: GradesLike | None = None) -> Self:
        """Take another threshold, with no refit. Given new labelled rows, calibrate it on those."""
        check_is_fitted(self)
        if (calibration := self.calibration_) is None:
            raise ValueError("This model is of a release that kept no probabilities. Fit it again.")
        if X is not None or Y is not None:
            # Tags that the model never saw come last, far below any cut, and so count as missed.
            grades, log_odds = map(np.asarray, matched_by_rows(self, X, Y, read=Calibrated._log_odds))
            q = len(self.classes_)
            log_odds[:, q:] = 2 * GRID[0]
            found = Thresholds.of(
                grades, [log_odds], np.ones(len(grades)), calibration.thresholds.named["default"], None
            )
            named = {**found.named, "macro_f1": cast(np.ndarray, found.named["macro_f1"])[:q]}
            calibration = replace(calibration, thresholds=replace(found, named=named))
        calibration.thresholds.cut(threshold)
        self.calibration_ = calibration
        self.threshold = threshold
        return self

    def _thresholded(self, scores: np.ndarray) -> np.ndarray:
        if self.calibration_ is None:
            return scores
        return self.calibration_.rethresholded(scores, self.threshold)

    def _has_probabilities(self) -> bool:
        return self.calibration_ is not None or not hasattr(self, "classes_")

    def _log_odds(self, X: MatrixLike, offset: np.ndarray | None) -> np.ndarray:
        return cast(Calibration, self.calibration_).log_odds(self._raw_scores(X, offset))

    def _probabilities(self, X: MatrixLike, offset: np.ndarray | None) -> np.ndarray:
        return expit(self._log_odds(X, offset))
