"""Timing a function in a child process, under caps on time and memory, and storing what was measured."""

import argparse
import math
import multiprocessing
import platform
import re
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from prompt_opt import __version__
from prompt_opt.common.workers import blas_threads
from prompt_opt.study.records import library_versions, read_record, write_record
from support import harness

Result = dict[str, Any]
MAX_MB = 12_000


def parser(description: str | None) -> argparse.ArgumentParser:
    parser = harness.parser(description, study=False)
    parser.add_argument("--resume", action="store_true", help="keep stored results, and measure only the others")
    parser.add_argument(
        "--budget", type=float, default=math.inf, metavar="SECONDS", help="then mark the rest as not run"
    )
    return parser


def peak_mb() -> int:
    if sys.platform == "win32":
        return round(psutil.Process().memory_info().peak_wset / 1e6)
    import resource  # Windows has no such module

    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)


def _child(pipe: Connection, function: Callable[..., Result], arguments: tuple) -> None:
    pipe.send("imported")
    try:
        with blas_threads(1):
            result = function(*arguments)
    except Exception as error:
        result = {"failure": "too large" if "too large" in str(error) else f"failed: {type(error).__name__}"}
    pipe.send({"peak_mb": peak_mb(), **result})


def measure(function: Callable[..., Result], arguments: tuple, seconds: float) -> Result:
    """Return the function's dict with the process's `peak_mb`, or a dict whose `failure` says what happened.

    The `seconds` count from the end of the child's imports, so that a slow start takes nothing from a peer's time.
    """
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe(duplex=False)
    child = context.Process(target=_child, args=(theirs, function, arguments))
    child.start()
    theirs.close()
    peak = 0
    try:
        ours.recv()
        deadline = time.monotonic() + seconds
        while not ours.poll(0.25):
            peak = max(peak, round(psutil.Process(child.pid).memory_info().rss / 1e6))
            if peak > MAX_MB or time.monotonic() > deadline:
                return {"failure": f"> {MAX_MB} MB" if peak > MAX_MB else "time cap", "peak_mb": peak}
        return ours.recv()
    except (EOFError, psutil.NoSuchProcess):
        return {"failure": "crashed", "peak_mb": peak}
    finally:
        child.kill()
        child.join()


def in_turn(*calls: Callable[[], object]) -> tuple[list[float], list]:
    """Each call's median CPU time and its result. A first round warms every call up, and is not counted.

    Three rounds follow, or up to five if they total under ten seconds, or two if the first took over a minute.
    """

    def one_round() -> tuple[list[float], list]:
        seconds, results = [], []
        for call in calls:
            began = time.process_time()
            results.append(call())
            seconds.append(time.process_time() - began)
        return seconds, results

    cold, results = one_round()
    fewest = 2 if sum(cold) > 60 else 3
    rounds: list[list[float]] = []
    while len(rounds) < fewest or (len(rounds) < 5 and sum(map(sum, rounds)) < 10):
        seconds, results = one_round()
        rounds.append(seconds)
    return [median(each) for each in zip(*rounds, strict=True)], results


def _hardware() -> str:
    described = Path("/proc/cpuinfo")
    named = described.exists() and re.search(r"model name\s*: (.*)", described.read_text())
    memory = psutil.virtual_memory().total / 2**30
    processor = named[1] if named else platform.machine()
    return f"{processor}, {psutil.cpu_count()} cores, {memory:.0f} GiB, {platform.system()}"


class Benchmark:
    """Results by case, each stored as it is measured in `records/benchmarks/NAME.json`."""

    def __init__(self, args: argparse.Namespace, name: str) -> None:
        self.args = args
        self.name = name
        self.path = args.out / "records" / "benchmarks" / f"{name}.json"
        if args.draw_only and not self.path.exists():
            sys.exit(f"{self.path} does not exist. Run without --draw-only first.")
        kept = (args.draw_only or args.resume) and self.path.exists()
        self.record: Result = (
            read_record(self.path) if kept else {"hardware": _hardware(), "versions": library_versions()}
        )
        self.deadline = time.monotonic() + args.budget
        self.seconds = dict[str, float]()
        if not args.draw_only:
            harness.remember_command(args, name)

    @property
    def note(self) -> str:
        first = f"Measured with version {self.record['versions']['prompt-multilabel']} on {self.record['hardware']}"
        later = {case["later"] for case in self.record.values() if isinstance(case, dict) and "later" in case}
        return ", and in part ".join([first, *sorted(later)]) + ". Memory is the whole process's peak."

    def result(self, function: Callable[..., Result], *arguments: Any, seconds: float = 600) -> Result:
        """Measure `function(*arguments)`, unless it is stored. The first argument names the data."""
        case = " ".join(map(str, [function.__name__, *arguments]))
        if case not in self.record:
            began = time.monotonic()
            chosen = not self.args.datasets or arguments[0] in self.args.datasets
            if self.args.draw_only or not chosen or began > self.deadline:
                return {"failure": "not run"}
            found = measure(function, arguments, min(seconds, self.deadline - began))
            if found.get("failure") == "time cap" and self.deadline - began < seconds:
                return {"failure": "not run"}
            self.record[case] = {**found, "wall_seconds": round(time.monotonic() - began, 1)}
            if (_hardware(), __version__) != (self.record["hardware"], self.record["versions"]["prompt-multilabel"]):
                self.record[case]["later"] = f"with version {__version__} on {_hardware()}"
            write_record(self.path, self.record)
            print(case, {key: value for key, value in self.record[case].items() if key != "curve"}, flush=True)
        found = self.record[case]
        timed = seconds if found.get("failure") == "time cap" else found.get("seconds")
        self.seconds[case] = found.get("wall_seconds", timed if isinstance(timed, float | int) else 0)
        return found

    def publish(self, outputs: Iterable[Path], captions: Mapping[str, str] | None = None) -> None:
        harness.enter(
            self.args, self.name, outputs, captions, sum(self.seconds.values()), [0], [self.record["versions"]]
        )
