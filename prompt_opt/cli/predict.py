"""`prompt-opt predict`."""

import json
import sys
from argparse import Namespace
from collections.abc import Sequence

import numpy as np
from sklearn.base import BaseEstimator

from prompt_opt.cli.data import inputs
from prompt_opt.cli.scoring import model_input, model_label_names, model_layout, model_scores, read_unlabelled
from prompt_opt.common.output import check_output, csv_text, write_atomically
from prompt_opt.datasets import Dataset
from prompt_opt.persistence import load_model
from prompt_opt.targets import format_tags, grades_from_scores
from prompt_opt.targets.grades import best_labels

Columns = list[tuple[str, Sequence[object]]]


def _ranked_columns(model: BaseEstimator, data: Dataset, scores: np.ndarray, names: list[str], k: int) -> Columns:
    """Each of the k best tags with its confidence or, from a model that has none, its score."""
    best, values, kind = best_labels(scores, k), scores, "top_score"
    if hasattr(model, "predict_proba"):
        with model_input(model, data) as X:
            values, kind = np.asarray(model.predict_proba(X)), "confidence"
    else:
        print("note: only a cross-validated model has confidences, so these are scores", file=sys.stderr)
    columns: Columns = []
    for place, labels in enumerate(best.T, 1):
        columns.append((f"tag_{place}", [names[label] for label in labels]))
        columns.append((f"{kind}_{place}", values[np.arange(len(best)), labels].tolist()))
    return columns


def predict(args: Namespace) -> None:
    check_output(args.out, *inputs(args))
    model = load_model(args.model)
    data, layout = read_unlabelled(model, args), model_layout(model)
    scores = model_scores(model, data)
    names = model_label_names(model) or [str(k) for k in range(scores.shape[1])]
    tags = [format_tags(row, names) for row in grades_from_scores(scores, args.top)]
    columns: Columns = [*data.identifiers.items(), ((layout and layout.tags_column) or "labels", tags)]
    if args.top:
        columns += _ranked_columns(model, data, scores, names, args.top)
    if args.scores:
        columns += zip((f"score_{name}" for name in names), scores.T.tolist(), strict=True)
    header, rows = [name for name, _ in columns], list(zip(*(cells for _, cells in columns), strict=True))
    if args.out.suffix.lower() in (".jsonl", ".ndjson"):
        text = "".join(json.dumps(dict(zip(header, row, strict=True)), ensure_ascii=False) + "\n" for row in rows)
    else:
        text = csv_text([header, *rows])
    write_atomically(args.out, text)
    print(f"wrote {len(tags)} rows to {args.out}")
