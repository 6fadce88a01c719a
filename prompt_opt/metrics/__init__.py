"""The PRO loss and other measures. Each is f(Y, scores), and a label is predicted where its score is above 0."""

from prompt_opt.metrics.pro import TERM_NAMES, pro_loss, pro_loss_terms
from prompt_opt.metrics.scorer import PROLossScorer, pro_loss_scorer
from prompt_opt.metrics.standard import (
    HIGHER_IS_BETTER,
    LIFT_METRICS,
    METRICS,
    Metric,
    average_precision,
    coverage,
    hamming_loss,
    left_out,
    macro_auc,
    one_error,
    ranking_loss,
)

__all__ = [
    "HIGHER_IS_BETTER",
    "LIFT_METRICS",
    "METRICS",
    "Metric",
    "PROLossScorer",
    "TERM_NAMES",
    "average_precision",
    "coverage",
    "hamming_loss",
    "left_out",
    "macro_auc",
    "one_error",
    "pro_loss",
    "pro_loss_scorer",
    "pro_loss_terms",
    "ranking_loss",
]
