"""The encoders, the learner and the measures that the benchmarks on text share."""

from typing import Any

import numpy as np

from prompt_opt import PROMPTCV, TableRanker
from prompt_opt.features.pretrained import ENGLISH, MULTILINGUAL
from prompt_opt.metrics import NAMED_METRICS
from prompt_opt.models.table_ranker import default_learner
from support.benchmark import Result

ENCODERS = {
    "words": None,
    "MiniLM": "sentence-transformers/all-MiniLM-L6-v2",
    "mpnet": ENGLISH,
    "multilingual MiniLM": MULTILINGUAL,
}
MEASURES = ("pro_loss", "ndcg", "precision_at_1")


def learner_for(metric: str, seed: int = 0) -> PROMPTCV:
    """The default learner, tuned for the metric."""
    return default_learner(metric=metric, random_state=seed)


def measures(model: TableRanker, X: Any, Y: np.ndarray) -> Result:
    scores = np.asarray(model.decision_function(X))
    return {metric: NAMED_METRICS[metric](Y, scores) for metric in MEASURES}
