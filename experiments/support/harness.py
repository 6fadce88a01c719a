"""What every experiment script does alike: its flags, its data and its records."""

import argparse
import json
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.model_selection import RepeatedKFold

from prompt_opt.common.output import write_atomically
from prompt_opt.datasets import Dataset, load_dataset, read_dataset
from prompt_opt.metrics import Metric
from prompt_opt.study import compact_study, half_splits, load_study, run_study
from prompt_opt.study.benchmark import text_features
from prompt_opt.study.planning import DataSource
from prompt_opt.study.records import read_record, write_record
from support.gallery import gallery

PAPER_SPLITS = 10
EVERY_SPLIT = sys.maxsize


def parser(description: str | None, study: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--out", type=Path, default=Path(__file__).parents[2] / "paper_figs", help="folder for records and outputs")
    add("--draw-only", action="store_true", help="redraw from the records, with no data")
    add("--datasets", nargs="+", metavar="NAME", help="run these data sets only")
    if study:
        add(
            "--copy",
            nargs="+",
            action="append",
            default=[],
            metavar="NAME FILE [LABELS]",
            help="your own copy of a set, which joins the others or replaces ours; LABELS is as for prompt-opt fit",
        )
        add("--splits", type=int, help="splits of each data set")
        add("--paper", action="store_true", help="run the paper's full protocol")
        add("--jobs", type=int, default=-1, help="local processes (default: every core)")
        add("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler")
    return parser


def _command() -> str:
    """This run's command, less the flags that change no result, and less any machine's paths."""
    local = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in ("--out", "--jobs", "--scheduler"):
        local.add_argument(flag)
    local.add_argument("--resume", action="store_true")
    local.add_argument("--copy", nargs="+", action="append", default=[])
    given, others = local.parse_known_args()
    copies = [word for name, file, *labels in given.copy for word in ("--copy", name, Path(file).name, *labels)]
    return shlex.join(["python", f"experiments/{Path(sys.argv[0]).name}", *others, *copies])


def _command_path(args: argparse.Namespace, name: str) -> Path:
    return args.out / "records" / "commands" / f"{name}.json"


def remember_command(args: argparse.Namespace, name: str, **facts: object) -> None:
    write_record(_command_path(args, name), {"command": _command(), **facts})


def _copies(args: argparse.Namespace) -> dict[str, list[str]]:
    if any(len(words) not in (2, 3) for words in args.copy):
        sys.exit("--copy takes a set's name, its file and, if the file does not say which they are, its labels.")
    return {name: rest for name, *rest in args.copy}


def dataset(args: argparse.Namespace, name: str) -> Dataset:
    """The user's copy of this set, or else the public one as the papers had it. Tables say where that leaks."""
    try:
        own = _copies(args).get(name)
        return replace(read_dataset(*own), name=name) if own else load_dataset(name, as_published=True)
    except (OSError, ValueError) as error:
        sys.exit(f"{error} To use a file of your own, give --copy {name} FILE [LABELS].")


def split_counts(args: argparse.Namespace, defaults: Mapping[str, int], in_paper: int = PAPER_SPLITS) -> dict[str, int]:
    """The sets to run, each with its number of splits."""
    names = [*(args.datasets or defaults), *_copies(args)]
    return {name: args.splits or (in_paper if args.paper else defaults.get(name, 2)) for name in names}


def study(
    args: argparse.Namespace,
    name: str,
    splits: Mapping[str, int],
    methods: Mapping[str, BaseEstimator],
    prepare: Callable[[Dataset], DataSource] = lambda data: data,
    metrics: Mapping[str, Metric] | None = None,
    most_splits: Callable[[str, str], int] = lambda dataset, method: EVERY_SPLIT,
    splitter: RepeatedKFold | None = None,
    simulate_orders: bool = False,
) -> pd.DataFrame:
    """Run what is not yet stored, unless only drawing. `splits` gives the default sets and their counts.

    They count half splits, or the first folds of `splitter`. The records gain the columns `own_copy`, and
    `own_orders` where that copy has orders.
    """
    store = args.out / "records"
    if not args.draw_only:
        counts = split_counts(args, splits, splitter.get_n_splits() if splitter else PAPER_SPLITS)
        sets = {each: dataset(args, each) for each in counts}
        remember_command(args, name, copies={each: sets[each].has_orders for each in _copies(args)})
        fewer = {(each, method): min(counts[each], most_splits(each, method)) for each in counts for method in methods}
        options = {"n_jobs": args.jobs, "scheduler": args.scheduler, "fewer_splits": fewer, "store": store}
        prepared = {each: prepare(data) for each, data in sets.items()}
        halves = {each: half_splits(len(data.Y), counts[each]) for each, data in sets.items()}  # as in both papers
        options |= {"name": name, "features": text_features(sets), "simulate_orders": simulate_orders}
        run_study(prepared, methods, splitter or halves, metrics, **options)
        compact_study(store, name)
    try:
        records = load_study(store, name)
        copies = read_record(_command_path(args, name)).get("copies", {})
    except FileNotFoundError as error:
        sys.exit(f"{error} Run without --draw-only first.")
    ordered = [each for each, has_orders in copies.items() if has_orders]
    return records.assign(own_copy=records["dataset"].isin(copies), own_orders=records["dataset"].isin(ordered))


def enter(
    args: argparse.Namespace,
    name: str,
    outputs: Iterable[Path],
    captions: Mapping[str, str] | None,
    seconds: float,
    seeds: list[int],
    versions: list[dict[str, str]],
) -> None:
    """Enter each output in the manifest, and write the folder's README from that. `captions` go by a figure's stem."""
    path = args.out / "manifest.json"
    manifest = json.loads(path.read_bytes()) if path.exists() else {}
    command = read_record(_command_path(args, name))["command"]
    facts = {"seconds": round(seconds), "seeds": {"splits_and_orders": 0, "learners": seeds}, "versions": versions}
    for output in outputs:
        caption = {"caption": (captions or {})[output.stem]} if output.suffix == ".png" else {}
        manifest[output.name] = {"command": command, **caption, **facts}
        print("wrote", output)
    entries = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in sorted(manifest.items()))
    write_atomically(path, "{\n" + ",\n".join(entries) + "\n}\n")
    write_atomically(args.out / "README.md", gallery(manifest))


def publish(
    args: argparse.Namespace,
    name: str,
    outputs: Iterable[Path],
    records: pd.DataFrame,
    captions: Mapping[str, str] | None = None,
) -> None:
    """`enter` a study's outputs, with the time, seeds and versions behind its records."""
    versions = {json.dumps(each) for each in records.get("versions", []) if isinstance(each, dict)}
    seconds = float(records.reindex(columns=["fit_seconds", "predict_seconds"]).sum().sum())
    seeds = sorted(set(records["seed"].tolist()))
    enter(args, name, outputs, captions, seconds, seeds, [json.loads(each) for each in sorted(versions)])
