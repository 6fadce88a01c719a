"""Each command: its flags become one Python call, whose result is printed."""

import io
import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from prompt_opt import study
from prompt_opt.cli.demo import run_demo
from prompt_opt.cli.learners import learner_of
from prompt_opt.commands.applying import audit_file, evaluate_file, explain_file
from prompt_opt.commands.evaluation import evaluation_tables
from prompt_opt.commands.fitting import fit_file
from prompt_opt.commands.predicting import as_text, predicted_blocks
from prompt_opt.common.output import write_atomically
from prompt_opt.datasets.label_files import Ratings
from prompt_opt.datasets.reading import OPTIONS, Reading
from prompt_opt.datasets.registry import (
    UNAVAILABLE,
    cache_folder,
    dataset_names,
    has_real_orders,
    is_cached,
    sources,
    why_unavailable,
)
from prompt_opt.datasets.sources import is_public, load_coded
from prompt_opt.metrics.registry import metric_title
from prompt_opt.models.table_ranker import TableRanker
from prompt_opt.study.comparison import DEFAULT_METHODS
from prompt_opt.study.methods import named_methods
from prompt_opt.study.report.tables import Table


def _reading(args: Namespace) -> dict[str, Any]:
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


def fit(args: Namespace) -> None:
    scale = not args.no_scale and args.kernel not in ("precomputed", "chi2")
    model = TableRanker(learner_of(args), scale=scale, fine_tune=args.fine_tune, descriptions=args.descriptions)
    model.set_params(ngrams=args.ngrams, shared_vocabulary=args.shared_vocabulary)
    options = {"resume": args.resume, "scheduler": args.scheduler, "part": args.part, "verbose": True}
    fit_file([args.data, *args.more], model, args.out, **options, **_reading(args))
    print(f"wrote {args.out}")


def _write(tables: Iterator[pd.DataFrame], out: Path | None) -> None:
    """To the file, or else to standard output."""
    counts = []

    def counted() -> Iterator[pd.DataFrame]:
        for table in tables:
            if "top_score_1" in table and not counts:
                print("note: only a cross-validated model has confidences, so these are scores", file=sys.stderr)
            counts.append(len(table))
            yield table

    if out is not None and str(out) != "-":
        write_atomically(out, as_text(counted(), out))
        print(f"wrote {sum(counts)} rows to {out}")
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    sys.stdout.writelines(as_text(counted(), None))
    sys.stdout.flush()


def predict(args: Namespace) -> None:
    options = {"top": args.top, "scores": args.scores, "add_tags": args.add_tags, "part": args.part, "verbose": True}
    _write(
        predicted_blocks(args.model, args.data, args.out, threshold=args.threshold, **options, **_reading(args)),
        args.out,
    )


def audit(args: Namespace) -> None:
    table = audit_file(args.model, args.data, args.out, top=args.top, part=args.part, verbose=True, **_reading(args))
    if args.out is None:
        _write(iter([table.round({"score": 3})]), None)
    else:
        print(f"wrote {len(table)} rows to {args.out}")


def evaluate(args: Namespace) -> None:
    report = evaluate_file(
        args.model, args.data, threshold=args.threshold, top=args.top, part=args.part, verbose=True, **_reading(args)
    )
    if args.json:
        print(json.dumps(report, indent=2))
    else:
        print(*evaluation_tables(f"{Path(args.data).name}, {report['rows']} rows", report), sep="\n\n")


def explain(args: Namespace) -> None:
    options = {"rows": args.row, "tags": args.tag, "top": args.top, "part": args.part, "verbose": True}
    found = explain_file(args.model, args.data, training=args.training, **options, **_reading(args))
    if args.json:
        print(found.to_json(orient="records", indent=2))
        return
    if found.empty:
        print("No feature moves these scores.")
    for key, lines in found.groupby(["row", "tag"] if args.data else ["tag"], sort=False):
        title = f"Row {key[0]}: {key[1]}, score {lines['score'].iloc[0]:.3f}" if args.data else key[0]
        rows = [[f"{effect:+.3f}", feature] for feature, effect in zip(lines["feature"], lines["effect"], strict=True)]
        notes = [f"The most similar training rows: {each}" for each in lines.get("similar", pd.Series()).dropna()]
        print(Table(title, ["Effect", "Feature"], rows, notes), end="\n\n")


def compare(args: Namespace) -> None:
    objective = {"loss": args.loss or "hinge", "penalty": args.penalty, "penalty_ratio": args.penalty_ratio}
    # Words after --benchmark are rivals, unless they name data.
    words = args.benchmark or []
    data = [*args.data, *(word for word in words if is_public(word) or Path(word).is_file())]
    benchmark = args.benchmark is not None and ([word for word in words if word not in data] or True)
    methods = named_methods(args.methods or (() if benchmark else DEFAULT_METHODS), **objective)
    same = (
        "splits",
        "folds",
        "own_split",
        "test",
        "stratify",
        "simulate_orders",
        "width",
        "part",
        "seed",
        "scheduler",
        "time_limit",
    )
    options = {name: getattr(args, name) for name in same}
    options["latex_names"] = dict(args.latex_name or ())
    found = study.compare(data, methods, args.out, benchmark=benchmark, n_jobs=args.jobs, **options, **_reading(args))
    print(*found.tables, "\n".join(f"wrote {path}" for path in found.paths), sep="\n\n")
    if len(failed := found.records[found.records["status"] != "ok"]):
        first = failed.iloc[0]
        count = f"{len(failed)} of {len(found.records)} runs failed"
        raise ValueError(f"{count}. {first['method']} on {first['dataset']}: {first['error']}")


def datasets(args: Namespace) -> None:
    if args.data:
        found = []
        for source in args.data:
            data = load_coded(source, Reading.of(**_reading(args)), args.part, sparse_labels=True)
            print(data.describe(), file=sys.stderr)
            found.append((source, data.statistics()))
        rows = [[Path(name).name, *(f"{round(value, 3):.10g}" for value in values.values())] for name, values in found]
        print(Table("Statistics, as in the LIFT paper's Table 2", ["Data set", *map(metric_title, found[0][1])], rows))
        return
    creators = {source.name: source.creators for source in sources()}
    rows = [
        [name, "yes" if is_cached(name) else "no", "real" if has_real_orders(name) else "none", creators[name]]
        for name in dataset_names()
    ]
    notes = [f"{name} {why_unavailable(name)}." for name in UNAVAILABLE]
    print(
        Table(f"Public data sets; the cache is {cache_folder()}", ["Name", "Cached", "Orders", "Creators"], rows, notes)
    )


def demo(args: Namespace) -> None:
    run_demo(args.out)
