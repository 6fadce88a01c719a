"""The one registry of metrics: each one's function, title and direction."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from prompt_opt.common.types import ArrayLike
from prompt_opt.metrics.comparisons import preference_loss
from prompt_opt.metrics.pro import pro_loss, pro_loss_terms
from prompt_opt.metrics.retrieval import (
    best_first,
    f1,
    jaccard,
    kendall_tau,
    ndcg,
    precision_at_k,
    propensity_scored_precision_at_k,
    recall_at_k,
    subset_accuracy,
)
from prompt_opt.metrics.standard import average_precision, coverage, hamming_loss, macro_auc, one_error, ranking_loss
from prompt_opt.targets.grades import GradesLike


@dataclass(frozen=True)
class Metric:
    """A measure f(Y, scores) that knows which way is better. It is called like the function.

    Parameters
    ----------
    function : callable
    higher_is_better : bool or None
        None if it is not known. Such a metric is computed and stored, but no method is ranked by it.
    title : str, optional
        What tables call it.

    Examples
    --------
    >>> macro_f1 = Metric(partial(f1, average="macro"), higher_is_better=True)
    >>> macro_f1([[1, 0]], [[2.0, -1.0]])
    0.5
    """

    function: Callable[..., Any]
    higher_is_better: bool | None
    title: str | None = None

    def __call__(self, Y: Any, scores: Any, *arguments: Any, **options: Any) -> Any:
        return self.function(Y, scores, *arguments, **options)


def precision_at_1(Y: GradesLike, scores: ArrayLike, *, mask: ArrayLike | None = None) -> float:
    return precision_at_k(Y, scores, 1, mask=mask)


def macro_f1(Y: GradesLike, scores: ArrayLike, *, mask: ArrayLike | None = None) -> float:
    return f1(Y, scores, "macro", mask=mask)


_ALL = (
    Metric(pro_loss, False, "PRO loss"),
    Metric(pro_loss_terms, False, "PRO loss terms"),
    Metric(hamming_loss, False, "Hamming loss"),
    Metric(one_error, False, "One-error"),
    Metric(coverage, False, "Coverage"),
    Metric(ranking_loss, False, "Ranking loss"),
    Metric(average_precision, True, "Average precision"),
    Metric(macro_auc, True, "Macro-averaging AUC"),
    Metric(ndcg, True, "NDCG"),
    Metric(kendall_tau, True, "Kendall's tau"),
    Metric(f1, True, "Micro-F1"),
    Metric(jaccard, True, "Jaccard"),
    Metric(subset_accuracy, True, "Subset accuracy"),
    Metric(macro_f1, True, "Macro-F1"),
    Metric(precision_at_1, True, "Precision at 1"),
    Metric(best_first, True, "Best label first"),
    Metric(preference_loss, False, "Preference loss"),
)
NAMED_METRICS = {metric.function.__name__: metric for metric in _ALL}
METRICS = dict(list(NAMED_METRICS.items())[:8])  # a study's default: the PRO loss and the LIFT paper's six
LIFT_METRICS = dict(list(METRICS.items())[2:])
_WITH_K = (Metric(precision_at_k, True), Metric(recall_at_k, True), Metric(propensity_scored_precision_at_k, True))


def as_metric(function: Callable[..., Any]) -> Metric:
    """Any f(Y, scores) as a `Metric`. Ours keep their direction, also under `functools.partial`."""
    if isinstance(function, Metric):
        return function
    inner = function.func if isinstance(function, partial) else function
    known = (each for each in (*_ALL, *_WITH_K) if inner is each.function or inner is each)
    return Metric(function, next((each.higher_is_better for each in known), None))


def metric_title(name: str) -> str:
    """What a table calls the metric, or any other column, of this name."""
    titles = {"fit_seconds": "Seconds of training", "predict_seconds": "Seconds of testing"}
    title = NAMED_METRICS[name].title if name in NAMED_METRICS else titles.get(name)
    return title or name.replace("_", " ").capitalize()
