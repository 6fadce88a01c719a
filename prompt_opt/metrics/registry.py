"""The metrics by name."""

from collections.abc import Callable
from typing import Any

import numpy as np

from prompt_opt.metrics.pro import pro_loss, pro_loss_terms
from prompt_opt.metrics.retrieval import f1, jaccard, kendall_tau, ndcg, subset_accuracy
from prompt_opt.metrics.standard import average_precision, coverage, hamming_loss, macro_auc, one_error, ranking_loss

Metric = Callable[[Any, Any], float | np.ndarray]
LIFT_METRICS: dict[str, Metric] = {
    metric.__name__: metric
    for metric in (hamming_loss, one_error, coverage, ranking_loss, average_precision, macro_auc)
}
METRICS: dict[str, Metric] = {"pro_loss": pro_loss, "pro_loss_terms": pro_loss_terms, **LIFT_METRICS}
NAMED_METRICS: dict[str, Metric] = METRICS | {
    metric.__name__: metric for metric in (ndcg, kendall_tau, f1, jaccard, subset_accuracy)
}
HIGHER_IS_BETTER = frozenset(
    {
        "average_precision",
        "macro_auc",
        "ndcg",
        "kendall_tau",
        "f1",
        "precision_at_k",
        "recall_at_k",
        "jaccard",
        "subset_accuracy",
    }
)
