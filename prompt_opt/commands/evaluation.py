"""One model on some rows: its metrics beside those of a model with no features, and a line for each tag."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from prompt_opt.common.matrices import row_count
from prompt_opt.common.partitions import Partitions
from prompt_opt.common.row_blocks import LazyRows
from prompt_opt.common.tables import brief
from prompt_opt.common.types import MatrixLike
from prompt_opt.metrics.blocks import blocks, label_counts, mean_or_nan, set_counts
from prompt_opt.metrics.comparisons import preference_loss, tau_x
from prompt_opt.metrics.pro import TERM_NAMES, pro_loss_terms
from prompt_opt.metrics.registry import LIFT_METRICS, NAMED_METRICS
from prompt_opt.metrics.retrieval import precision_at_k
from prompt_opt.metrics.standard import left_out
from prompt_opt.models.featureless import featureless_scores
from prompt_opt.targets.grades import Grades
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.learners import label_probabilities, label_scores
from prompt_opt.targets.names import fitted_label_names, grades_for, matched_by_rows
from prompt_opt.targets.preferences import Preferences
from prompt_opt.targets.weights import as_term_weights

ORDER_METRICS = ("kendall_tau", "ndcg", "best_first")  # all that can be wrong where every label is relevant
MOST_KEPT = 30_000_000  # scores. More are computed again for each metric
PROBABILITIES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)
_SET_METRICS = (*LIFT_METRICS, "f1", "macro_f1", "jaccard", "subset_accuracy", "ndcg")


@dataclass(frozen=True)
class _Featureless:
    scores: np.ndarray
    label_names_: list[str] | None

    def decision_function(self, X: MatrixLike) -> np.ndarray:
        return np.broadcast_to(self.scores, (row_count(X), len(self.scores)))


def _measures(Y: LazyRows, scores: LazyRows, k: int, term_weights: np.ndarray, has_irrelevant: bool) -> dict[str, Any]:
    values = {name: NAMED_METRICS[name](Y, scores) for name in (_SET_METRICS if has_irrelevant else ORDER_METRICS)}
    found: dict[str, Any] = {}
    if has_irrelevant:
        terms = pro_loss_terms(Y, scores)
        found = {
            "pro_loss": float(term_weights @ terms),
            "pro_loss_terms": dict(zip(TERM_NAMES, terms.tolist(), strict=True)),
        }
        _, relevant, predicted, hits = label_counts(Y, scores).T
        is_present = relevant + predicted > 0  # any other tag has no F1
        values["macro_f1"] = mean_or_nan(2 * hits[is_present] / (relevant + predicted)[is_present])
        values |= {f"precision_at_{each}": precision_at_k(Y, scores, each) for each in dict.fromkeys((1, k))}
    return found | {name: None if np.isnan(value) else value for name, value in values.items()}


def _by_tag(Y: LazyRows, scores: LazyRows, names: list[str]) -> dict[str, dict[str, float | None]]:
    counts = label_counts(Y, scores)[:, 1:].tolist()
    return {
        name: {
            "relevant": true,
            "predicted": given,
            "precision": hits / given if given else None,
            "recall": hits / true if true else None,
            "f1": 2 * hits / (true + given) if true + given else None,
        }
        for name, (true, given, hits) in zip(names, counts, strict=True)
    }


def _trade_off(model: BaseEstimator, X: MatrixLike, grades: Grades) -> list[dict[str, float | None]]:
    """The precision, the recalls and the size of the sets at each of some probabilities."""
    sums = np.zeros((len(PROBABILITIES), 5))
    for block, probabilities in blocks(*matched_by_rows(model, X, grades, read=label_probabilities), None):
        for place, level in enumerate(PROBABILITIES):
            _, relevant, predicted, hits = set_counts(block, probabilities - level).T
            by_row = hits[relevant > 0] / relevant[relevant > 0]
            sums[place] += [hits.sum(), predicted.sum(), relevant.sum(), by_row.sum(), len(by_row)]
    return [
        {
            "threshold": level,
            "precision": hits / predicted if predicted else None,
            "recall": hits / relevant if relevant else None,
            "row_recall": recalls / rows if rows else None,
            "tags_per_row": predicted / len(grades),
        }
        for level, (hits, predicted, relevant, recalls, rows) in zip(PROBABILITIES, sums.tolist(), strict=True)
    ]


def _shortfall(measures: dict[str, Any]) -> float:
    return measures["pro_loss"] if "pro_loss" in measures else 1 - (measures["kendall_tau"] or 0)


def _on_preferences(model: BaseEstimator, X: MatrixLike, given: Grades) -> dict[str, Any]:
    y = grades_for(model, X, given)
    constant = np.broadcast_to(getattr(model, "featureless_", 0.0), y.shape)
    ours, baseline = ({"preference_loss": preference_loss(y, scores)} for scores in (label_scores(model, X), constant))
    return {"rows": len(y), **ours, "left_out": {}, "no_features": baseline, "tags": {}, "trade_off": [], "notes": []}


def evaluate(model: BaseEstimator, X: MatrixLike, grades: Grades, k: int = 3) -> dict[str, Any]:
    """The report that `evaluate_file` gives."""
    if isinstance(grades, Preferences):
        return _on_preferences(model, X, grades)
    notes = []
    known = fitted_label_names(model)
    if getattr(model, "ranks_only_", False) and grades.has_irrelevant:
        model._check_relevance()
    if absent := sorted(set(known or ()) - set(grades.label_names or known or ())):
        raise ValueError(f"The data lacks {len(absent)} of the model's labels: {brief(absent)}.")
    Y, scores = matched_by_rows(model, X, grades)
    if scores.shape[0] * scores.shape[1] <= MOST_KEPT:
        scores = LazyRows(scores.shape, np.asarray(scores).__getitem__)
    names = list(dict.fromkeys([*(known or ()), *(grades.label_names or ())]))
    if known and (new := names[len(known) :]):
        notes.append(f"Labels that the model never saw count as missed where they are relevant: {brief(new)}.")
    term_weights = as_term_weights(getattr(model, "term_weights", None))
    if hasattr(model, "featureless_"):
        featureless = _Featureless(model.featureless_, known)
    else:
        rows = Instances(np.empty((len(grades), 0)), grades, np.ones(len(grades)))
        featureless = _Featureless(featureless_scores(Partitions([rows]), term_weights.tolist()), grades.label_names)
        notes.append("The model with no features was fitted to this file's own labels, which flatters it.")
    measure = partial(_measures, k=k, term_weights=term_weights, has_irrelevant=grades.has_irrelevant)
    ours = measure(Y, scores)
    baseline = measure(*matched_by_rows(featureless, X, grades))  # type: ignore[arg-type]
    if getattr(getattr(model, "learner_", model), "ties", False):
        predicted = LazyRows(scores.shape, lambda span: model._graded(scores[span]))
        ours["tau_x"] = tau_x(Y, predicted)
        baseline["tau_x"] = tau_x(*matched_by_rows(featureless, X, grades))  # type: ignore[arg-type]
    if _shortfall(ours) >= 0.97 * _shortfall(baseline):
        notes.append("The model is hardly better than one with no features, or worse: little or nothing was learned.")
    if (term_weights != 1).any() and grades.has_irrelevant:
        notes.append(f"The PRO loss has the model's term weights, {brief(term_weights.tolist())}.")
    if not grades.has_irrelevant:
        notes.append("Every known label is relevant, so only the order can be wrong.")
    tags = _by_tag(Y, scores, names) if grades.has_irrelevant else {}
    trade_off = _trade_off(model, X, grades) if grades.has_irrelevant and hasattr(model, "predict_proba") else []
    skipped = left_out(Y) | {"macro_f1": sum(tag["f1"] is None for tag in tags.values())}
    parts = {"left_out": skipped, "no_features": baseline, "tags": tags, "trade_off": trade_off, "notes": notes}
    return {"rows": len(Y), **ours, **parts}
