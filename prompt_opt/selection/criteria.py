"""What a search minimises on held-out rows."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from prompt_opt.common.checks import check_choice
from prompt_opt.metrics.comparisons import preference_sums
from prompt_opt.metrics.pro import pro_loss, row_terms
from prompt_opt.metrics.registry import NAMED_METRICS, Metric, as_metric, metric_title
from prompt_opt.metrics.retrieval import row_ndcg
from prompt_opt.metrics.standard import top_errors
from prompt_opt.selection.cuts import best_cut, best_cut_by
from prompt_opt.selection.search import NEGLIGIBLE, Axis
from prompt_opt.targets.grades import Grades, as_masked
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.preferences import Preferences
from prompt_opt.targets.weights import as_term_weights

QUICK_METRICS = ("pro_loss", "ndcg", "f1", "precision_at_1", "preference_loss")  # these add up over blocks of rows
SEARCH_METRICS = tuple(name for name in NAMED_METRICS if name != "pro_loss_terms")
NEARLY_PERFECT = 0.01  # a loss that leaves a search nothing to gain


def loss_title(name: str, metric: object) -> str:
    """What a search for this metric minimises. `name` is the one that it ended with."""
    is_known = name in NAMED_METRICS
    higher = NAMED_METRICS[name].higher_is_better if is_known else getattr(metric, "higher_is_better", None)
    title = metric_title(name) if is_known else name
    return f"1 − {title}" if higher else f"loss under {title}" if higher is None else title


def describe_loss(name: str, metric: object, loss: float) -> str:
    """The metric's title, and its value at this loss."""
    title = loss_title(name, metric)
    return f"{title.removeprefix('1 − ')} {1 - loss if title.startswith('1 − ') else loss:.4f}"


@dataclass(frozen=True)
class Criterion:
    """The PRO loss under `term_weights`, or another metric at its best cut, taken from 1 if higher is better."""

    metric: str | Metric = "pro_loss"
    term_weights: Sequence[float] | None = None

    def __post_init__(self) -> None:
        if not callable(self.metric):
            check_choice("metric", self.metric, SEARCH_METRICS)
            return
        given = as_metric(self.metric)
        if given.higher_is_better is None:
            raise ValueError("Say which way the metric is better: give Metric(f, higher_is_better=True), or False.")
        ours = (name for name in SEARCH_METRICS if replace(NAMED_METRICS[name], title=given.title) == given)
        object.__setattr__(self, "metric", next(ours, given))

    @property
    def name(self) -> str:
        if isinstance(self.metric, str):
            return self.metric
        name = self.metric.title or getattr(self.metric.function, "__name__", "your metric")
        return f"your {name}" if name in NAMED_METRICS else name

    @property
    def is_quick(self) -> bool:
        return self.metric in QUICK_METRICS

    def as_scored(self, grades: np.ndarray, weights: np.ndarray, scores: np.ndarray) -> float:
        """The loss with the cut at 0. The weights count only if the metric takes a `sample_weight`."""
        if self.metric == "pro_loss":
            return pro_loss(
                as_masked(grades), scores, as_term_weights(self.term_weights).tolist(), sample_weight=weights
            )
        metric = NAMED_METRICS[self.metric] if isinstance(self.metric, str) else self.metric
        takes_weights = np.ptp(weights) and "sample_weight" in inspect.signature(metric.function).parameters
        value = float(metric(as_masked(grades), scores, **({"sample_weight": weights} if takes_weights else {})))
        return 1 - value if metric.higher_is_better else value

    def cut(self, grades: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> float:
        """The best cut for this metric or, if it judges only the order, for micro-F1."""
        measure = "pro_loss" if self.metric == "pro_loss" else "f1"
        usual = best_cut(grades, scores, measure, self.term_weights, weights)
        return usual if self.is_quick else best_cut_by(partial(self.as_scored, grades, weights), scores, usual)

    def sums_for(self, labels: Grades, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """`sums`, for either kind of labels."""
        if isinstance(labels, Preferences):
            return preference_sums(labels, scores, weights)
        return self.sums(labels.values, scores, weights)

    def sums(self, grades: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weighted sum of the rows' losses, and the sum of their weights. Both add up over blocks of rows."""
        if not self.is_quick:
            loss = self.as_scored(grades, weights, scores - self.cut(grades, scores, weights))
            if np.isnan(loss) and not isinstance(self.metric, str):
                raise ValueError(f"The metric {self.name!r} is NaN on some held-out rows, so it cannot guide a search.")
            return weights.sum() * np.nan_to_num([loss, not np.isnan(loss)])
        if self.metric == "preference_loss":
            return preference_sums(Preferences.from_grades(Grades(grades)), scores, weights)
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
        if self.metric == "preference_loss":
            return None
        if self.metric == "precision_at_1" or not self.is_quick:
            return replace(self, metric="ndcg")
        if self.metric == "ndcg" and has_irrelevant:
            return replace(self, metric="f1")
        return None if self.metric == "pro_loss" or has_irrelevant else replace(self, metric="pro_loss")

    def cannot_tell_apart(self, losses: np.ndarray) -> bool:
        """Whether a search's mean losses were all the same, or nearly perfect even at the weakest setting."""
        if len(losses) < 2:
            return False
        if not self.is_quick:  # neither its scale nor its best value is known
            return bool(np.ptp(losses) <= 1e-12 * abs(losses[0]))
        return bool(np.ptp(losses) < NEGLIGIBLE or losses[0] < NEARLY_PERFECT)

    def is_perfect_without_features(self, grades: Grades, weights: np.ndarray) -> bool:
        """Whether the labels' mean grades, as the scores of every row, are nearly perfect already."""
        if not self.is_quick:  # its best value is not known
            return False
        means = weights @ np.nan_to_num(grades.values) / weights.sum()
        return self(grades.values, np.tile(means, (len(grades), 1)), weights) < NEARLY_PERFECT


def label_balance(rows: Instances) -> np.ndarray:
    """The weighted counts of irrelevant and of relevant labels."""
    start, _, grade = rows.grades.relevance().listed()
    listed = np.diff(start)
    return np.array([rows.weights @ (rows.grades.shape[1] - listed), np.repeat(rows.weights, listed) @ (grade > 0)])


def label_examples(rows: Instances) -> np.ndarray:
    """How many rows have each label."""
    return np.asarray((rows.grades.relevance().as_csr() > 0).T @ (rows.weights > 0).astype(int))


def term_weight_axis(criterion: Criterion, irrelevant: float, relevant: float, share: float = 0.0) -> Axis:
    """The term weights to try. Those that the user gave are kept, and so are the paper's under its own criterion.

    The PRO loss charges each of m irrelevant labels 1/m for passing the threshold, and each of r relevant ones 1/r
    for missing it. That favours large sets and a flat top of the list. A weight of m/r on term 3 makes the two errors
    cost the same, so the weights go from m/r down to 1, in even steps of about four times.
    """
    is_fixed = criterion.metric in ("pro_loss", "preference_loss") or criterion.term_weights is not None
    if is_fixed or not relevant or irrelevant < 1.5 * relevant:
        return Axis([{}])
    ratio = irrelevant / relevant
    steps = max(1, round(np.log(ratio) / np.log(4)))
    weights = np.geomspace(ratio, 1, steps + 1).tolist()
    return Axis([{"term_weights": (1, 1, round(weight, 2), 1)} for weight in weights], share, is_ordered=True)
