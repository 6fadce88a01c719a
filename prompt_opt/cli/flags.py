"""The commands of `prompt-opt`, and their flags."""

import argparse
import re
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from prompt_opt import __version__
from prompt_opt.datasets.readers.number_marks import THOUSANDS
from prompt_opt.features.dates import DATE_ORDERS
from prompt_opt.features.kernels import KERNELS
from prompt_opt.objective import LOSSES, PENALTIES
from prompt_opt.selection.criteria import SEARCH_METRICS
from prompt_opt.selection.thresholds import NAMES, parsed
from prompt_opt.solvers import SOLVERS
from prompt_opt.targets.columns import BLANKS
from prompt_opt.targets.ratings import COMBINATIONS

_DATA = "a data file, - for standard input, or the name of a public set"

_THRESHOLD = f"which tags are predicted: a probability, recall:0.9, precision:0.9, or the best for {', '.join(NAMES)}"
_ENCODER = "a pretrained model for text or images: auto, a name on the Hugging Face hub, or a folder"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}. See {self.prog} --help.\n")


class _Numbers(argparse.Action):
    """Numbers between spaces or commas."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: Namespace, values: Any, option_string: str | None = None
    ) -> None:
        try:
            setattr(namespace, self.dest, [float(word) for word in re.findall(r"[^,\s]+", " ".join(values))])
        except ValueError:
            parser.error(f"{option_string} takes numbers, got {' '.join(values)!r}")


def _threshold(word: str) -> float | str:
    try:
        kind, level = parsed(word)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error).rstrip(".")) from None
    return level if kind == "probability" else word


def _reading_flags(parser: argparse.ArgumentParser, training: bool, common: Any = None) -> None:
    add = parser.add_argument_group("reading the file").add_argument
    (common or parser).add_argument(
        "--labels", metavar="SPEC", help="label columns: last:5, a,b,c, a..f, tag_*, or one column of tags"
    )
    add("--ranks", action="store_true", default=None, help="the labels are ranks, where 1 is best")
    add("--grades", dest="ranks", action="store_false", default=None, help="they are grades, where larger is better")
    add("--tag-separator", metavar="MARK", help="what stands between a cell's tags, such as / or space")
    add("--ordered-tags", action="store_true", default=None, help="a cell lists its tags best first, even without '>'")
    add(
        "--unordered-tags", dest="ordered_tags", action="store_false", default=None, help="columns of tags are no order"
    )
    add("--blank", choices=BLANKS, help="what an empty label means")
    add("--separator", metavar="MARK", help="what stands between a row's cells, such as ; or tab")
    add("--header-rows", type=int, metavar="N", help="the rows above the data, with any titles")
    add(
        "--no-header",
        dest="header",
        action="store_false",
        default=None,
        help="the table has no header; columns are x1, x2 ...",
    )
    add("--relevant-from", type=float, metavar="GRADE", help="the least grade that is relevant, or the worst rank")
    add("--ids", metavar="SPEC", help="identifier columns, which are no features")
    if training:
        add("--nominal", metavar="SPEC", help="columns that are categories, whatever they look like")
        add("--text", metavar="SPEC", help="columns of free text, whatever they look like")
        add("--dates", metavar="SPEC", help="dates that are written as numbers; '' for none")
        add("--drop", metavar="SPEC", help="columns to leave out")
        add("--groups", metavar="COLUMN", help="rows with one value here stay in one fold or split")
        add("--weights", metavar="COLUMN", help="each row's weight in training")
    add("--date-order", choices=DATE_ORDERS, help="of dates such as 01/02/2024")
    add("--features", metavar="NAME", help="the features' variable in a .mat or .npz file")
    add("--orientation", help="where instances are in its features and labels, such as rows,columns")
    add(
        "--format",
        help="arff, csv, fasttext, jsonl (or JSON), mat, npz, parquet, svmlight or xlsx, if the suffix does not say",
    )
    add("--encoding", default="utf-8", help="of a text file, such as cp1252 (default: utf-8)")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, . or ,")
    add("--thousands", choices=[*THOUSANDS, "space"], metavar="MARK", help="the thousands mark: , . ' or space")
    add("--sheet", help="the sheet of an xlsx file")
    add("--part", choices=["train", "test"], help="use one part of a file that has both")
    second = parser.add_argument_group("labels in a second file")
    add = second.add_argument
    either = second.add_mutually_exclusive_group().add_argument
    either("--labels-file", metavar="FILE", help="a row for each item, matched by a shared column or by position")
    either(
        "--ratings",
        metavar="FILE",
        help="lines of item, label, rating or rank, and perhaps rater; or item, better, worse",
    )
    for role in ("item", "label", "rating", "rater"):
        add(f"--{role}", metavar="COLUMN", help=f"the ratings' column of each {role}, if it has another name")
    add("--combine", choices=COMBINATIONS, default="mean", help="how raters are combined (default: mean)")


def _objective_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("PROMPT's objective").add_argument
    add("--loss", choices=list(LOSSES), help="default: hinge, but squared_hinge where fit tunes for another metric")
    add(
        "--penalty",
        choices=list(PENALTIES),
        default="l2",
        help="l1 zeroes weights, group features, and nuclear lowers the rank (default: l2)",
    )
    add(
        "--penalty-ratio", type=float, default=1.0, metavar="R", help="the penalty's share; the rest is l2 (default: 1)"
    )


def _fit_flags(parser: argparse.ArgumentParser) -> Any:
    """Returns the group of the few flags that most people need."""
    parser.add_argument("data", help=f"{_DATA}, or a quoted pattern such as 'part-*.csv'")
    parser.add_argument("more", nargs="*", metavar="data", help="further files of the same columns")
    common = parser.add_argument_group("what most people need")
    add = common.add_argument
    add("--out", required=True, type=Path, metavar="MODEL", help="the model file to write")
    add(
        "--metric",
        choices=SEARCH_METRICS,
        metavar="NAME",
        help=f"what to tune for (default: ndcg): {' '.join(SEARCH_METRICS)}",
    )
    add("--encoder", metavar="NAME", help=_ENCODER)
    add("--auto", action="store_true", help="blend several kernels: slower, and more accurate on numbers")

    add = parser.add_argument_group("the search").add_argument
    add("--lam", nargs="+", action=_Numbers, help="one value for a single solve, or several to cross-validate")
    add("--cv", type=int, help="folds (default: 5, fewer for more rows, and at last one held-out third)")
    add("--threshold", type=_threshold, help=f"{_THRESHOLD} (default: f1, or what suits the metric)")
    add(
        "--term-weights",
        nargs="+",
        action=_Numbers,
        metavar="W",
        help="of the four terms (default: 1, with the third searched)",
    )
    add("--ties", action="store_true", help="learn from equal grades, and predict labels as level where they are close")
    add("--min-count", type=int, default=1, metavar="N", help="leave out tags with fewer examples (default: 1)")
    add("--seed", type=int, default=0, help="default: 0")

    add = parser.add_argument_group("features").add_argument
    kernels = [kernel for kernel in KERNELS if kernel != "polynomial"]
    either: dict[str, Any] = {"action": argparse.BooleanOptionalAction, "default": None}
    add("--ngrams", **either, help="character n-grams beside the words of short texts (default: if validation gains)")
    add("--shared-vocabulary", **either, help="read all columns of text as one (default: if validation gains)")
    add("--fine-tune", action="store_true", help="train the text encoder too, which takes minutes or hours on a CPU")
    add("--descriptions", metavar="FILE", help="a table of tags and their descriptions, for the encoder")
    add("--kernel", choices=["auto", *kernels], help="default: auto, which tries two on a table of numbers")
    add("--gamma", nargs="+", help="a number, scale (the default) or 2*scale; several are cross-validated")
    add("--degree", type=int, default=3, help="of the polynomial kernel (default: 3)")
    add("--landmarks", type=int, metavar="N", help="the most rows behind a kernel (default: up to 3000)")
    add("--lift", action="store_true", help="use LIFT's label-specific features")
    add("--ratio", type=float, help="LIFT's r (default: 0.1); implies --lift")
    add("--max-centres", type=int, metavar="N", help="the most centres on each side of a label; implies --lift")
    add("--append-original", action="store_true", help="add the original features to LIFT's; implies --lift")
    add("--no-scale", action="store_true", help="leave the features unscaled")

    add = parser.add_argument_group("solving").add_argument
    add("--surrogate", choices=["full", "adjacent"], help="all pairs, or the linear-size bound (default: by the data)")
    add("--solver", choices=["auto", *SOLVERS], default="auto", help="default: auto")
    add("--tol", type=float, default=1e-3, help="the duality gap to reach (default: 0.001)")
    add("--max-iter", type=int, metavar="N", help="stop after this many iterations, whatever the gap")
    add("--resume", action="store_true", help="go on from the model at --out, if any, and save to it when stopped")
    add("--scheduler", metavar="ADDRESS", help="read the files and fit on this Dask scheduler's workers")
    add("--jobs", type=int, default=-1, help="cores to use (default: all)")
    return common


def _compare_flags(parser: argparse.ArgumentParser) -> None:
    from prompt_opt.study.methods import NAMED_METHODS

    add = parser.add_argument
    add("data", nargs="*", help="data files, or names of public sets")
    add("--benchmark", nargs="*", metavar="RIVAL", help="join our stored comparison, beside these of its methods")
    add("--out", type=Path, default=Path("comparison"), metavar="DIR", help="default: comparison")
    add(
        "--methods",
        nargs="+",
        help="module:Class for your own, or any of these, of which the first four are the default: "
        + " ".join(name.replace(" ", "-") for name in NAMED_METHODS),
    )
    either = parser.add_mutually_exclusive_group().add_argument
    either(
        "--splits", type=int, help="random half splits of each file (default: 5, or the stored ones with --benchmark)"
    )
    either("--folds", type=int, metavar="K", help="k folds in place of halves")
    either("--own-split", action="store_true", help="the file's own training and test parts")
    either("--test", metavar="FILE", help="the test part, where the data file is the training part")
    add("--encoder", metavar="NAME", help=_ENCODER)
    add("--stratify", action="store_true", help="spread each label evenly over the halves or folds")
    add("--seed", type=int, default=0, help="default: 0")
    add("--jobs", type=int, default=-1, help="local processes (default: every core)")
    add("--simulate-orders", action="store_true", help="give data that has no orders model-labelled ones")
    add("--latex-name", nargs=2, action="append", metavar=("METHOD", "LATEX"), help="a method's name in tables.tex")
    add("--width", type=float, metavar="POINTS", help="of the tables in tables.tex, for a page of one column")
    add("--time-limit", type=float, metavar="SECONDS", help="end a run after this long, and record it as failed")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler")


def build_parser(argv: Sequence[str] = ()) -> argparse.ArgumentParser:
    """The flags of `compare` are slow to load, so they are there only if `argv` has that word."""
    parser = _Parser(prog="prompt-opt", description="Multi-label learning with ordered relevant labels.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary.capitalize() + ".", allow_abbrev=False)

    demo = command("demo", "train and compare four methods on the embedded digits")
    demo.add_argument("--out", type=Path, default=Path("demo-output"), metavar="DIR", help="default: demo-output")
    fit = command("fit", "train a model and print its certificate")
    common = _fit_flags(fit)
    fit.usage = "%(prog)s DATA --out MODEL [options]"
    predict = command("predict", "write each row's ordered tags")
    evaluate = command("evaluate", "print a model's metrics beside those of no features, and a line for each tag")
    explain = command("explain", "show the features or words that put a tag where it is")
    for sub in (predict, evaluate):
        sub.add_argument("--threshold", type=_threshold, help=f"{_THRESHOLD} (default: the model's)")
    audit = command("audit", "list the rows whose tags are most likely wrong")
    audit.add_argument("--top", type=int, metavar="K", help="the most rows to list (default: all)")
    for sub in (predict, audit):
        sub.add_argument("--out", type=Path, metavar="FILE", help=".csv, .tsv, .json or .jsonl (default: CSV, printed)")
    for sub in (predict, evaluate, explain, audit):
        sub.add_argument("model", type=Path, help="a file written by fit or by save_model")
        sub.add_argument("data", nargs="?" if sub is explain else None, help=_DATA)
        sub.add_argument("--encoder", metavar="DIR", help="the folder of the model's encoder, if it has moved")
    explain.add_argument(
        "--row", type=int, nargs="+", metavar="N", help="rows of the data, counted from 1 (default: 1)"
    )
    explain.add_argument("--tag", nargs="+", help="default: every tag for the model, and the best three for a row")
    explain.add_argument("--top", type=int, default=5, metavar="K", help="features for and against (default: 5)")
    explain.add_argument("--json", action="store_true", help="print JSON in place of a table")
    predict.add_argument("--top", type=int, metavar="K", help="each row's k best tags, with their confidences")
    evaluate.add_argument("--top", type=int, default=3, metavar="K", help="the k of precision at k (default: 3)")
    predict.add_argument("--add-tags", nargs="+", default=(), metavar="TAG", help="new tags, ranked by their names")
    explain.add_argument("--training", metavar="FILE", help="the training table, to show the most similar rows in it")
    predict.add_argument("--scores", action="store_true", help="add a column of scores for each label")
    evaluate.add_argument("--json", action="store_true", help="print JSON in place of a table")
    compare = command("compare", "compare tuned methods, with tables and figures; a rerun resumes")
    if "compare" in argv:
        _compare_flags(compare)
    for sub in (fit, compare):
        _objective_flags(sub)
    datasets = command("datasets", "list the public sets, or print the statistics of files")
    datasets.add_argument("data", nargs="*", help="data files, or names of public sets")
    for sub in (fit, predict, evaluate, explain, audit, compare, datasets):
        _reading_flags(sub, sub in (fit, compare, datasets), common if sub is fit else None)
    return parser
