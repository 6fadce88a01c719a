"""`prompt-opt evaluate`."""

import json
import sys
from argparse import Namespace

import numpy as np

from prompt_opt.cli.data import read_labelled
from prompt_opt.cli.scoring import model_label_names, model_layout, model_scores
from prompt_opt.datasets import Dataset
from prompt_opt.datasets.dataset import brief
from prompt_opt.metrics import LIFT_METRICS, TERM_NAMES, left_out, pro_loss_terms
from prompt_opt.persistence import load_model
from prompt_opt.study import Table
from prompt_opt.study.summary import metric_title
from prompt_opt.targets import as_masked
from prompt_opt.targets.names import align_labels


def _aligned(data: Dataset, names: list[str], scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The file's grades and the model's scores over the same labels."""
    absent, new = sorted(set(names) - set(data.label_names)), sorted(set(data.label_names) - set(names))
    if absent and not data.labels_are_listed:
        raise ValueError(f"{data.name} lacks {len(absent)} of the model's labels: {brief(absent)}.")
    if new:
        print(
            f"note: labels that the model never saw count as missed where they are relevant: {brief(new)}",
            file=sys.stderr,
        )
    unlisted = np.where(data.mask.all(axis=1), np.nan, 0.0)
    grades = np.column_stack([np.ma.filled(data.Y.astype(float), np.nan), *[unlisted] * len(absent)])
    grades, scores = align_labels(grades, [*data.label_names, *absent], scores, names)
    return as_masked(grades), scores


def evaluate(args: Namespace) -> None:
    model = load_model(args.model)
    data = read_labelled(args.data, args, layout=model_layout(model))
    Y, scores = data.Y, model_scores(model, data)
    if names := model_label_names(model):
        Y, scores = _aligned(data, names, scores)
    terms = dict(zip(TERM_NAMES, pro_loss_terms(Y, scores).tolist(), strict=True))
    total, skipped = sum(terms.values()), left_out(Y)
    metrics = {name: metric(Y, scores) for name, metric in LIFT_METRICS.items()}
    if args.json:
        defined = {name: None if np.isnan(value) else value for name, value in metrics.items()}
        print(
            json.dumps(
                {"rows": len(Y), "pro_loss": total, "pro_loss_terms": terms, **defined, "left_out": skipped}, indent=2
            )
        )
        return
    rows = [["PRO loss", f"{total:.4f}", ""], *([f"  {name}", f"{value:.4f}", ""] for name, value in terms.items())]
    for name, value in metrics.items():
        count = f"{skipped[name]} {'labels' if name == 'macro_auc' else 'rows'}" if skipped.get(name) else ""
        rows.append([metric_title(name), "undefined" if np.isnan(value) else f"{value:.4f}", count])
    print(Table(f"{data.name}, {len(Y)} rows, unit term weights", ["Metric", "Value", "Left out"], rows))
