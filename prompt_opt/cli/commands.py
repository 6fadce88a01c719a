"""Each command: its flags become one Python call, whose result is printed."""

import json
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd

from prompt_opt import study
from prompt_opt.cli.demo import run_demo
from prompt_opt.cli.learners import learner_of
from prompt_opt.cli.predicting import reading_options, write_tables
from prompt_opt.commands.applying import audit_file, evaluate_file, explain_file
from prompt_opt.commands.fitting import fit_file
from prompt_opt.datasets.reading import Reading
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
from prompt_opt.metrics.pro import TERM_NAMES
from prompt_opt.metrics.registry import metric_title
from prompt_opt.models.table_ranker import TableRanker
from prompt_opt.study.comparison import DEFAULT_METHODS
from prompt_opt.study.methods import named_methods
from prompt_opt.study.report.tables import Table


def fit(args: Namespace) -> None:
    scale = not args.no_scale and args.kernel not in ("precomputed", "chi2")
    model = TableRanker(learner_of(args), scale=scale, fine_tune=args.fine_tune, descriptions=args.descriptions)
    model.set_params(
        ngrams=args.ngrams, shared_vocabulary=args.shared_vocabulary, min_count=args.min_count, ties=args.ties
    )
    options = {"resume": args.resume, "scheduler": args.scheduler, "part": args.part, "verbose": True}
    fit_file([args.data, *args.more], model, args.out, **options, **reading_options(args))
    print(f"wrote {args.out}")


def audit(args: Namespace) -> None:
    table = audit_file(
        args.model, args.data, args.out, top=args.top, part=args.part, verbose=True, **reading_options(args)
    )
    if args.out is None:
        write_tables(iter([table.round({"score": 3})]), None)
    else:
        print(f"wrote {len(table)} rows to {args.out}")


def _number(value: float | None) -> str:
    return "undefined" if value is None else str(value) if isinstance(value, int) else f"{value:.4f}"


def _evaluation_tables(title: str, report: dict[str, Any]) -> list[Table]:
    both = (report, report["no_features"])
    rows = []
    for name in report["no_features"]:
        if name == "pro_loss_terms":
            rows += [[f"  {term}", *(_number(each[name][term]) for each in both), ""] for term in TERM_NAMES]
            continue
        skipped = report["left_out"].get(name)
        count = f"{skipped} {'labels' if name.startswith('macro') else 'rows'}" if skipped else ""
        rows.append([metric_title(name), *(_number(each[name]) for each in both), count])
    by_tag = [[name, *map(_number, values.values())] for name, values in report["tags"].items()]
    tags = Table("Each tag", ["Tag", "Relevant", "Predicted", "Precision", "Recall", "F1"], by_tag)
    metrics = Table(title, ["Metric", "Value", "No features", "Left out"], rows, report["notes"])
    levels = [[f"{each['threshold']:g}", *map(_number, list(each.values())[1:])] for each in report["trade_off"]]
    header = ["--threshold", "Precision", "Recall", "Mean recall of a row", "Tags a row"]
    return [table for table in (tags, Table("Precision against recall", header, levels), metrics) if table.rows]


def evaluate(args: Namespace) -> None:
    report = evaluate_file(
        args.model,
        args.data,
        threshold=args.threshold,
        top=args.top,
        part=args.part,
        verbose=True,
        **reading_options(args),
    )
    if args.json:
        print(json.dumps(report, indent=2))
    else:
        print(*_evaluation_tables(f"{Path(args.data).name}, {report['rows']} rows", report), sep="\n\n")


def explain(args: Namespace) -> None:
    options = {"rows": args.row, "tags": args.tag, "top": args.top, "part": args.part, "verbose": True}
    found = explain_file(args.model, args.data, training=args.training, **options, **reading_options(args))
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
    found = study.compare(
        data, methods, args.out, benchmark=benchmark, n_jobs=args.jobs, **options, **reading_options(args)
    )
    print(*found.tables, "\n".join(f"wrote {path}" for path in found.paths), sep="\n\n")
    if len(failed := found.records[found.records["status"] != "ok"]):
        first = failed.iloc[0]
        count = f"{len(failed)} of {len(found.records)} runs failed"
        raise ValueError(f"{count}. {first['method']} on {first['dataset']}: {first['error']}")


def datasets(args: Namespace) -> None:
    if args.data:
        found = []
        for source in args.data:
            data = load_coded(source, Reading.of(**reading_options(args)), args.part, sparse_labels=True)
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
