"""Reading a command's data."""

import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from prompt_opt.datasets import Dataset, dataset_names, load_dataset, read_dataset
from prompt_opt.datasets.registry import UNAVAILABLE

_FLAGS = (
    "labels",
    "ids",
    "nominal",
    "ranks",
    "features",
    "orientation",
    "format",
    "encoding",
    "decimal",
    "sheet",
    "tag_separator",
    "ordered_tags",
)


def _part(data: Dataset, part: str) -> Dataset:
    if data.n_train is None:
        raise ValueError(f"{data.name} is not divided into training and test parts, so --part does not apply.")
    rows = slice(data.n_train) if part == "train" else slice(data.n_train, None)
    return replace(data, X=data.X[rows], Y=data.Y[rows], notes=[*data.notes, f"only the {part} part is used"])


def read(source: str, args: Namespace, **overrides: Any) -> Dataset:
    """A file or a public set. What was taken as labels, features and identifiers goes to standard error."""
    if source in (*dataset_names(), *UNAVAILABLE) and not Path(source).is_file():
        data = load_dataset(source)
    else:
        flags = {flag: getattr(args, flag) for flag in (*_FLAGS, "header") if hasattr(args, flag)}
        data = read_dataset(source, **{**flags, **overrides})
    data = _part(data, args.part) if args.part else data
    print(data.describe(), file=sys.stderr)
    return data


def read_labelled(source: str, args: Namespace, **overrides: Any) -> Dataset:
    """As `read`, for commands that need known labels."""
    data = read(source, args, **overrides)
    if data.X.ndim == 1:
        raise ValueError(f"{source} is raw text. In Python, put a TfidfVectorizer before the learner.")
    if data.mask.all():
        raise ValueError(f"{source} has no known label. It can be used to predict, but not to {args.command}.")
    return data
