"""Reading a command's data."""

import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from prompt_opt.datasets import Dataset, Ratings, dataset_names, load_dataset, read_dataset
from prompt_opt.datasets.registry import UNAVAILABLE

_FLAGS = (
    "labels ids nominal ranks features orientation format encoding decimal sheet header tag_separator ordered_tags "
    "text drop groups weights date_order thousands relevant_from labels_file"
)


def reading_options(args: Namespace) -> dict[str, Any]:
    options = {flag: getattr(args, flag) for flag in _FLAGS.split() if hasattr(args, flag)}
    options["sparse_labels"] = getattr(args, "command", "compare") != "compare"
    columns = {role: getattr(args, role, None) for role in ("item", "label", "rating", "rater")}
    if getattr(args, "ratings", None):
        return options | {"labels_file": Ratings(args.ratings, **columns, combine=args.combine)}
    if given := [role for role, name in columns.items() if name]:
        raise ValueError(
            f"--{given[0]} names a column of --ratings, which is not given. For a table's labels, use --labels."
        )
    return options


def inputs(args: Namespace) -> list[str]:
    """Every file that the command reads, so that no output replaces one."""
    named = [getattr(args, flag, None) for flag in ("model", "labels_file", "ratings", "test")]
    return [*filter(None, named), *([args.data] if isinstance(args.data, str) else args.data)]


def is_public(source: str) -> bool:
    return source in (*dataset_names(), *UNAVAILABLE) and not Path(source).is_file()


def _part(data: Dataset, part: str) -> Dataset:
    if data.n_train is None:
        raise ValueError(f"{data.name} is not divided into training and test parts, so --part does not apply.")
    rows = slice(data.n_train) if part == "train" else slice(data.n_train, None)
    return replace(data, X=data.X[rows], Y=data.Y[rows], notes=[*data.notes, f"only the {part} part is used"])


def read(source: str, args: Namespace, **overrides: Any) -> Dataset:
    """A file or a public set. What was taken as labels, features and identifiers goes to standard error."""
    options = reading_options(args) | overrides
    if not is_public(source):
        data = read_dataset(source, **options)
    elif given := [
        flag for flag in ("text", "drop", "groups", "weights", "relevant_from", "labels_file") if options.get(flag)
    ]:
        raise ValueError(f"--{given[0].replace('_', '-')} applies to a file, and {source} is a public set.")
    else:
        data = load_dataset(source)
    data = _part(data, args.part) if args.part else data
    print(data.describe(), file=sys.stderr)
    return data


def read_labelled(source: str, args: Namespace, **overrides: Any) -> Dataset:
    """As `read`, for commands that need known labels."""
    data = read(source, args, **overrides)
    if data.X.ndim == 1 and args.command != "compare":
        raise ValueError(f"{source} is raw text. Use compare, or in Python give it to TableRanker.")
    if np.isnan(data.grades.extremes()).all():
        raise ValueError(f"{source} has no known label. It can be used to predict, but not to {args.command}.")
    return data
