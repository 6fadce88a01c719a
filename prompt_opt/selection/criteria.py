"""What a search minimises on held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from prompt_opt.common.checks import check_choice
from prompt_opt.metrics.pro import row_terms
from prompt_opt.metrics.registry import metric_title
from prompt_opt.metrics.retrieval import row_ndcg
from prompt_opt.metrics.standard import top_errors
from prompt_opt.selection.cuts import best_cut
from prompt_opt.targets.grades import Grades
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.weights import as_term_weights

SEARCH_METRICS = ("pro_loss", "ndcg", "f1", "precision_at_1")
NEARLY_PERFECT = 0.01  # a loss that leaves a search nothing to gain


@dataclass(frozen=True)
class Criterion:
    """The PRO loss under `term_weights`, or 1 less another metric. F1 is taken at its best cut."""

    metric: str = "pro_loss"
    term_weights: Sequence[float] | None = None

    def __post_init__(self) -> None:
        check_choice("metric", self.metric, SEARCH_METRICS)

    def sums(self, grades: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weighted sum of the rows' losses, and the sum of their weights. Both add up over blocks of rows."""
        if self.metric == "f1":
            predicted = (scores > best_cut(grades, scores, "f1", weights=weights)) & (grades >= 0)
            relevant = grades > 0
            # 1 − F1 = errors/(predicted + relevant)
            errors = (predicted != relevant).sum(axis=1)
            return np.array([errors, predicted.sum(axis=1) + relevant.sum(axis=1)]) @ weights
        if self.metric == "pro_loss":
            losses = row_terms(grades, scores, 0.5) @ as_term_weights(self.term_weights)
        else:
            weights = weights[(grades > 0).any(axis=1)]  # no order is better than another in the other rows
            losses = 1 - row_ndcg(grades, scores) if self.metric == "ndcg" else top_errors(grades, scores)
        return np.array([weights @ losses, weights.sum()])

    def __call__(self, grades: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> float:
        total, weight = self.sums(grades, scores, weights)
        return total / (weight or 1)

    def following(self, has_irrelevant: bool) -> "Criterion | None":
        """The criterion to turn to where this one cannot tell the settings apart, if there is another.

        One label, or nested ones, are in the same order in every row, and only the predicted sets can be wrong. If
        every label is relevant, only the order can be.
        """
        if self.metric == "precision_at_1":
            return replace(self, metric="ndcg")
        if self.metric == "ndcg" and has_irrelevant:
            return replace(self, metric="f1")
        return None if self.metric == "pro_loss" or has_irrelevant else replace(self, metric="pro_loss")

    def needs_no_features(self, grades: Grades, weights: np.ndarray) -> bool:
        """Whether the labels' mean grades, as the scores of every row, are nearly perfect already."""
        means = weights @ np.nan_to_num(grades.values) / weights.sum()
        return self(grades.values, np.tile(means, (len(grades), 1)), weights) < NEARLY_PERFECT

    def describe(self, loss: float) -> str:
        """The metric's title, and its value at this loss."""
        return f"{metric_title(self.metric)} {loss if self.metric == 'pro_loss' else 1 - loss:.4f}"


def label_balance(rows: Instances) -> np.ndarray:
    """The weighted counts of irrelevant and of relevant labels."""
    start, _, grade = rows.grades.listed()
    listed = np.diff(start)
    return np.array([rows.weights @ (rows.grades.shape[1] - listed), np.repeat(rows.weights, listed) @ (grade > 0)])


def term_weight_candidates(criterion: Criterion, irrelevant: float, relevant: float) -> list[Sequence[float] | None]:
    """The term weights to try. Those that the user gave are kept, and so are the paper's under its own criterion.

    The PRO loss charges each of m irrelevant labels 1/m for passing the threshold, and each of r relevant ones 1/r
    for missing it. That favours large sets and a flat top of the list. A weight of m/r on term 3 makes the two errors
    cost the same, so the weights go from m/r down to 1, in even steps of about four times.
    """
    if (
        criterion.metric == "pro_loss"
        or criterion.term_weights is not None
        or irrelevant < 1.5 * relevant
        or not relevant
    ):
        return [criterion.term_weights]
    ratio = irrelevant / relevant
    steps = max(1, round(np.log(ratio) / np.log(4)))
    return [(1, 1, round(float(weight), 2), 1) for weight in np.geomspace(ratio, 1, steps + 1)]
