"""`prompt-opt predict`. It stands apart from the other commands, so that it loads only what it needs."""

import io
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from prompt_opt.commands.predicting import predicted_blocks
from prompt_opt.commands.writing import as_text, write_table
from prompt_opt.datasets.label_files import Ratings
from prompt_opt.datasets.reading import OPTIONS


def reading_options(args: Namespace) -> dict[str, Any]:
    """The flags that are arguments of `read_dataset`."""
    options = {name: value for name, value in vars(args).items() if name in OPTIONS}
    columns = {role: getattr(args, role) for role in ("item", "label", "rating", "rater")}
    if args.ratings:
        return options | {"labels_file": Ratings(args.ratings, **columns, combine=args.combine)}
    if given := [role for role, name in columns.items() if name]:
        raise ValueError(
            f"--{given[0]} names a column of --ratings, which is not given. For a table's labels, use --labels."
        )
    return options


def write_tables(tables: Iterator[pd.DataFrame], out: Path | None) -> None:
    """To the file, or else to standard output."""
    counts: list[int] = []

    def counted() -> Iterator[pd.DataFrame]:
        for table in tables:
            if "top_score_1" in table and not counts:
                print("note: only a cross-validated model has confidences, so these are scores", file=sys.stderr)
            counts.append(len(table))
            yield table

    if out is not None and str(out) != "-":
        write_table(out, counted())
        print(f"wrote {sum(counts)} rows to {out}")
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    for piece in as_text(counted()):
        print(piece, end="", flush=True)


def predict(args: Namespace) -> None:
    options = {"top": args.top, "scores": args.scores, "add_tags": args.add_tags, "part": args.part, "verbose": True}
    write_tables(
        predicted_blocks(args.model, args.data, args.out, threshold=args.threshold, **options, **reading_options(args)),
        args.out,
    )
