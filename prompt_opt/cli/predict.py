"""`prompt-opt predict`."""

import json
import sys
from argparse import Namespace
from collections.abc import Sequence

import numpy as np
from sklearn.base import BaseEstimator

from prompt_opt.cli.data import inputs
from prompt_opt.cli.scoring import label_count, model_input, model_label_names, model_layout, read_unlabelled
from prompt_opt.common.output import check_output, csv_text, write_atomically
from prompt_opt.common.types import MatrixLike
from prompt_opt.persistence import load_model
from prompt_opt.targets import format_tags, grades_from_scores
from prompt_opt.targets.learners import scores_by_rows, top_labels

Columns = list[tuple[str, Sequence[object]]]
MAX_SCORES = 500_000_000


def _ranked_columns(model: BaseEstimator, X: MatrixLike, names: list[str], k: int) -> Columns:
    """Each of the k best tags with its confidence or, from a model that has none, its score."""
    best, scores, confidences = top_labels(model, X, len(names), k)
    kind, values = ("top_score", scores) if confidences is None else ("confidence", confidences)
    if confidences is None:
        print("note: only a cross-validated model has confidences, so these are scores", file=sys.stderr)
    columns: Columns = []
    for place, (labels, numbers) in enumerate(zip(best.T, values.T, strict=True), 1):
        columns += [(f"tag_{place}", [names[label] for label in labels]), (f"{kind}_{place}", numbers.tolist())]
    return columns


def predict(args: Namespace) -> None:
    check_output(args.out, *inputs(args))
    model = load_model(args.model)
    data = read_unlabelled(model, args)
    layout = model_layout(model)
    with model_input(model, data) as X:
        scores = scores_by_rows(model, X, label_count(model))
        if args.scores and np.prod(scores.shape) > MAX_SCORES:
            raise ValueError(f"--scores would write more than {MAX_SCORES:,} numbers. Use --top, or fewer rows.")
        names = model_label_names(model) or [str(k) for k in range(scores.shape[1])]
        tags = [format_tags(row, names) for block in scores.blocks() for row in grades_from_scores(block, args.top)]
        columns: Columns = [*data.identifiers.items(), ((layout and layout.tags_column) or "labels", tags)]
        if args.top:
            columns += _ranked_columns(model, X, names, args.top)
        if args.scores:
            columns += zip((f"score_{name}" for name in names), np.asarray(scores).T.tolist(), strict=True)
    header = [name for name, _ in columns]
    rows = list(zip(*(cells for _, cells in columns), strict=True))
    if args.out.suffix.lower() in (".jsonl", ".ndjson"):
        text = "".join(json.dumps(dict(zip(header, row, strict=True)), ensure_ascii=False) + "\n" for row in rows)
    else:
        text = csv_text([header, *rows])
    write_atomically(args.out, text)
    print(f"wrote {len(tags)} rows to {args.out}")
