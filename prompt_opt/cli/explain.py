"""`prompt-opt explain`."""

from argparse import Namespace

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing

from prompt_opt.cli.scoring import model_input, read_unlabelled
from prompt_opt.models import explanation
from prompt_opt.persistence import load_model
from prompt_opt.study import Table


def _for_rows(model: BaseEstimator, args: Namespace) -> pd.DataFrame:
    data = read_unlabelled(model, args)
    rows = np.array(args.row or [1])
    if not ((rows >= 1) & (rows <= data.X.shape[0])).all():
        raise ValueError(f"--row must be from 1 to {data.X.shape[0]}.")
    with model_input(model, data) as X:
        chosen = _safe_indexing(X, rows - 1)
        chosen = chosen.reset_index(drop=True) if isinstance(chosen, pd.DataFrame) else chosen
        found = explanation.explain(model, chosen, args.tag, args.top)
    return found.assign(row=rows[found["row"].to_numpy(int)])


def explain(args: Namespace) -> None:
    if args.row and not args.data:
        raise ValueError("--row needs a data file.")
    model = load_model(args.model)
    found = _for_rows(model, args) if args.data else explanation.explain(model, None, args.tag, args.top)
    if args.json:
        print(found.to_json(orient="records", indent=2))
    elif found.empty:
        print("No feature moves these scores.")
    for key, lines in () if args.json else found.groupby(["row", "tag"] if args.data else ["tag"], sort=False):
        title = f"Row {key[0]}: {key[1]}, score {lines['score'].iloc[0]:.3f}" if args.data else key[0]
        rows = [[f"{effect:+.3f}", feature] for feature, effect in zip(lines["feature"], lines["effect"], strict=True)]
        print(Table(title, ["Effect", "Feature"], rows), end="\n\n")
