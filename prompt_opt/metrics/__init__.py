"""The PRO loss and other measures. Each is f(Y, scores), and a label is predicted where its score is above 0."""

from prompt_opt.metrics.comparisons import preference_loss, tau_x
from prompt_opt.metrics.pro import TERM_NAMES, pro_loss, pro_loss_terms
from prompt_opt.metrics.registry import LIFT_METRICS, METRICS, NAMED_METRICS, Metric
from prompt_opt.metrics.retrieval import (
    f1,
    jaccard,
    kendall_tau,
    label_propensities,
    ndcg,
    precision_at_k,
    propensity_scored_precision_at_k,
    recall_at_k,
    subset_accuracy,
)
from prompt_opt.metrics.scorer import PROLossScorer, pro_loss_scorer
from prompt_opt.metrics.standard import (
    average_precision,
    coverage,
    hamming_loss,
    left_out,
    macro_auc,
    one_error,
    ranking_loss,
)

__all__ = [
    "LIFT_METRICS",
    "METRICS",
    "Metric",
    "NAMED_METRICS",
    "PROLossScorer",
    "TERM_NAMES",
    "average_precision",
    "coverage",
    "f1",
    "hamming_loss",
    "jaccard",
    "kendall_tau",
    "label_propensities",
    "left_out",
    "macro_auc",
    "ndcg",
    "one_error",
    "precision_at_k",
    "preference_loss",
    "pro_loss",
    "pro_loss_scorer",
    "pro_loss_terms",
    "propensity_scored_precision_at_k",
    "ranking_loss",
    "recall_at_k",
    "subset_accuracy",
    "tau_x",
]
