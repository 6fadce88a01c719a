"""`prompt-opt evaluate`."""

import json
import sys
from argparse import Namespace
from typing import Any

import numpy as np
from scipy import sparse

from prompt_opt.cli.data import read_labelled
from prompt_opt.cli.scoring import label_count, model_input, model_label_names, model_layout
from prompt_opt.common.partitions import Partitions
from prompt_opt.common.row_blocks import LazyRows
from prompt_opt.datasets import Dataset
from prompt_opt.datasets.dataset import brief
from prompt_opt.datasets.label_cells import cells_of, with_more_labels
from prompt_opt.metrics import (
    LIFT_METRICS,
    TERM_NAMES,
    f1,
    jaccard,
    left_out,
    ndcg,
    precision_at_k,
    pro_loss_terms,
    subset_accuracy,
)
from prompt_opt.metrics.blocks import label_counts
from prompt_opt.metrics.registry import metric_title
from prompt_opt.models.featureless import featureless_scores
from prompt_opt.persistence import load_model
from prompt_opt.study import Table
from prompt_opt.targets import Grades
from prompt_opt.targets.grades import SparseGrades, grades_by_rows
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.learners import scores_by_rows
from prompt_opt.targets.names import aligned_by_rows


def _aligned(data: Dataset, names: list[str], scores: list[LazyRows]) -> tuple[LazyRows, list[LazyRows], list[str]]:
    """The file's grades and each matrix of scores over the same labels, and their names."""
    absent = sorted(set(names) - set(data.label_names))
    new = sorted(set(data.label_names) - set(names))
    if absent and not data.labels_are_listed:
        raise ValueError(f"{data.name} lacks {len(absent)} of the model's labels: {brief(absent)}.")
    if new:
        print(
            f"note: labels that the model never saw count as missed where they are relevant: {brief(new)}",
            file=sys.stderr,
        )
    own = [*data.label_names, *absent]
    grades = grades_by_rows(with_more_labels(data.grades, own) if absent else data.grades)
    aligned = [aligned_by_rows(grades, own, each, names) for each in scores]
    unseen = set(new)
    return aligned[0][0], [each for _, each in aligned], [*names, *(name for name in own if name in unseen)]


def _constant(scores: np.ndarray, n: int) -> LazyRows:
    return LazyRows((n, len(scores)), np.broadcast_to(scores, (n, len(scores))).__getitem__)


def _measures(Y: LazyRows, scores: LazyRows, k: int) -> dict[str, Any]:
    terms = dict(zip(TERM_NAMES, pro_loss_terms(Y, scores).tolist(), strict=True))
    values = {name: metric(Y, scores) for name, metric in LIFT_METRICS.items()}
    values |= {"f1": f1(Y, scores), "macro_f1": f1(Y, scores, "macro")}
    values |= {metric.__name__: metric(Y, scores) for metric in (jaccard, subset_accuracy, ndcg)}
    values |= {f"precision_at_{each}": precision_at_k(Y, scores, each) for each in dict.fromkeys((1, k))}
    return {"pro_loss": sum(terms.values()), "pro_loss_terms": terms} | {
        name: None if np.isnan(value) else value for name, value in values.items()
    }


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


def _number(value: float | None) -> str:
    return "undefined" if value is None else str(value) if isinstance(value, int) else f"{value:.4f}"


def _tables(title: str, report: dict[str, Any], notes: list[str]) -> list[Table]:
    both = (report, report["no_features"])
    rows = []
    for name in report["no_features"]:
        if name == "pro_loss_terms":
            rows += [[f"  {term}", *(_number(each[name][term]) for each in both), ""] for term in TERM_NAMES]
            continue
        skipped = report["left_out"].get(name)
        count = f"{skipped} {'labels' if name == 'macro_auc' else 'rows'}" if skipped else ""
        rows.append([metric_title(name), *(_number(each[name]) for each in both), count])
    by_tag = [[name, *map(_number, values.values())] for name, values in report["tags"].items()]
    return [
        Table("Each tag", ["Tag", "Relevant", "Predicted", "Precision", "Recall", "F1"], by_tag),
        Table(title, ["Metric", "Value", "No features", "Left out"], rows, notes),
    ]


def evaluate(args: Namespace) -> None:
    model = load_model(args.model)
    data = read_labelled(args.data, args, layout=model_layout(model))
    Y = grades_by_rows(data.grades)
    names = model_label_names(model)
    notes = []
    with model_input(model, data) as X:
        scores = [scores_by_rows(model, X, label_count(model))]
        if hasattr(model, "featureless_"):
            scores.append(_constant(model.featureless_, len(Y)))
        if names:
            Y, scores, names = _aligned(data, names, scores)
        report = {"rows": len(Y), **_measures(Y, scores[0], args.top), "left_out": left_out(Y)}
        by_tag = _by_tag(Y, scores[0], names or data.label_names)
    if len(scores) == 1:
        cells = sparse.vstack([cells_of(Grades(block)) for block in Y.blocks()], "csr")
        scores.append(
            _constant(featureless_scores(Partitions([Instances(cells, SparseGrades(cells), np.ones(len(Y)))])), len(Y))
        )
        notes.append("The model with no features was fitted to this file's own labels, which flatters it.")
    report["no_features"] = _measures(Y, scores[1], args.top)
    report["tags"] = by_tag
    if report["pro_loss"] >= 0.97 * report["no_features"]["pro_loss"]:
        notes.append("The PRO loss is hardly below that of no features, or above it: little or nothing was learned.")
    notes += ["Every row counts alike here, whatever its weight."] * (data.weights is not None)
    if args.json:
        print(json.dumps(report | {"notes": notes}, indent=2))
    else:
        print(*_tables(f"{data.name}, {len(Y)} rows, unit term weights", report, notes), sep="\n\n")
