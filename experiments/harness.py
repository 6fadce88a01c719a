"""What every experiment script does alike: its flags, its records and its entries in the manifest."""

import argparse
import json
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import pandas as pd
from sklearn.base import BaseEstimator

from prompt_opt.common.output import write_atomically
from prompt_opt.datasets import load_dataset
from prompt_opt.metrics import Metric
from prompt_opt.study import compact_study, load_study, run_study
from prompt_opt.study.benchmark import text_features
from prompt_opt.study.planning import DataSource
from prompt_opt.study.records import read_record, write_record

PAPER_SPLITS = 10


def parser(description: str | None, study: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--out", type=Path, default=Path(__file__).parents[1] / "paper_figs", help="folder for records and outputs")
    add("--draw-only", action="store_true", help="redraw from the records, with no data")
    add("--datasets", nargs="+", metavar="NAME", help="run these data sets only")
    if study:
        add("--splits", type=int, help="half splits of each data set")
        add("--paper", action="store_true", help="run the paper's full protocol")
        add("--jobs", type=int, default=-1, help="local processes (default: every core)")
        add("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler")
    return parser


def _command() -> str:
    """This run's command, less the flags that change no result and may name a machine's paths."""
    local = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in ("--out", "--jobs", "--scheduler"):
        local.add_argument(flag)
    local.add_argument("--resume", action="store_true")
    return " ".join(["python", f"experiments/{Path(sys.argv[0]).name}", *local.parse_known_args()[1]])


def remember_command(args: argparse.Namespace, name: str) -> None:
    write_record(args.out / "records" / "commands" / f"{name}.json", {"command": _command()})


def study(
    args: argparse.Namespace,
    name: str,
    splits: Mapping[str, int],
    methods: Mapping[str, BaseEstimator],
    load: Callable[[str], DataSource] = load_dataset,
    metrics: Mapping[str, Metric] | None = None,
) -> pd.DataFrame:
    """Run what is not yet stored, unless only drawing. `splits` gives the default sets and their counts."""
    store = args.out / "records"
    if args.draw_only:
        try:
            return load_study(store, name)
        except FileNotFoundError as error:
            sys.exit(f"{error} Run without --draw-only first.")
    counts = {
        each: args.splits or (PAPER_SPLITS if args.paper else splits.get(each, 2)) for each in args.datasets or splits
    }
    try:
        datasets = {each: load(each) for each in counts}
    except (OSError, ValueError) as error:
        sys.exit(str(error))
    remember_command(args, name)
    options = {"n_jobs": args.jobs, "scheduler": args.scheduler, "features": text_features(datasets)}
    records = run_study(datasets, methods, counts, metrics, store=store, name=name, **options)
    compact_study(store, name)
    return records


def publish(args: argparse.Namespace, name: str, outputs: Iterable[Path], records: pd.DataFrame) -> None:
    """Enter each output in the manifest, with the command, seeds and versions behind its records."""
    path = args.out / "manifest.json"
    manifest = json.loads(path.read_bytes()) if path.exists() else {}
    versions = {json.dumps(each) for each in records.get("versions", []) if isinstance(each, dict)}
    for output in outputs:
        manifest[output.name] = {
            "command": read_record(args.out / "records" / "commands" / f"{name}.json")["command"],
            "seeds": {"splits_and_orders": 0, "learners": sorted(set(records["seed"].tolist()))},
            "versions": [json.loads(each) for each in sorted(versions)],
        }
        print("wrote", output)
    entries = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in sorted(manifest.items()))
    write_atomically(path, "{\n" + ",\n".join(entries) + "\n}\n")
