"""How solve(problem) holds up: hard settings, paths, threads, more rows, memory and start-up."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from prompt_opt import Problem, solve, solve_path
from prompt_opt.common.matrices import dense
from prompt_opt.datasets import read_dataset
from prompt_opt.solvers.timing import fastest
from prompt_opt.study import Table
from prompt_opt.study.report.tables import save_tables
from support.benchmark import Benchmark, Result, parser
from support.speed_problems import MAIN_SETS, SHARED, generated, timed_solve, training_half, warm_up

SMALL = ("emotions", "scene", "yeast")
CHANGES = {"as given": (1, 0), "× 1e-3": (1e-3, 0), "× 1e3": (1e3, 0), "+ 100": (1, 100)}
PATH = np.logspace(-3, 2, 10)
SHAPES = {
    "a tenth of mediamill's shape": (2200, 120, 101, 4),
    "mediamill's shape": (22_000, 120, 101, 4),
    "1,000 labels": (10_000, 100, 1000, 20),
}


def hard_settings(name: str, change: str) -> Result:
    X, Y = training_half(name)
    factor, shift = CHANGES[change]
    warm_up("admm", "dcd", "newton", "ipm")
    seconds = []
    converged = 0
    for lam in np.logspace(-4, 3, 8):
        began = time.perf_counter()
        converged += solve(Problem.from_data(dense(X) * factor + shift, Y, lam)).converged
        seconds.append(time.perf_counter() - began)
    return {"text": f"{converged} of 8; slowest {max(seconds):.2g} s"}


def tight(name: str) -> Result:
    result = timed_solve(*training_half(name), 1, tol=1e-6)
    return {"text": f"gap {result['gap']:.1e} in {result['seconds']:.2g} s"}


def path(name: str) -> Result:
    X, Y = training_half(name)
    warm_up()
    whole = fastest(lambda: solve_path(Problem.from_data(X, Y), PATH)[-1].gap)[0]
    hardest = max(timed_solve(X, Y, lam)["seconds"] for lam in PATH[-3:])
    return {"text": f"{whole:.3g} s, {whole / hardest:.1f} times {hardest:.3g} s"}


def large(name: str, threads: int) -> Result:
    if name == "rcv1subset1-full":
        if not (path := SHARED / "user-files" / f"{name}.arff.bz2").exists():
            return {"failure": "no data"}
        data = read_dataset(path)
        X = data.X
        Y = data.Y
    else:
        X, Y = generated(*SHAPES[name]) if name in SHAPES else training_half(name)
    warm_up()
    return {**timed_solve(X, Y, 1, n_jobs=threads), "curve": [], "pairs": Problem.from_data(X, Y).n_constraints}


def start_up(name: str) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "data.npz"), *training_half(name))
        fit = "import numpy, prompt_opt; prompt_opt.PROMPT().fit(*numpy.load('data.npz').values())"
        floor, ours = (
            fastest(partial(subprocess.run, [sys.executable, "-c", code], cwd=folder, check=True), 20)[0]
            for code in ("import sklearn, numba", fit)
        )
    return {"text": f"{ours:.2f} s, {ours / floor:.2f} times the {floor:.2f} s of importing scikit-learn and numba"}


def text(result: Result) -> str:
    return result.get("failure") or result["text"]


def size_table(bench: Benchmark) -> Table:
    rows = []
    seconds = {}
    for name in ("enron", "cal500", "bibtex", "corel5k", "rcv1subset1-full", *SHAPES):
        one, two = (bench.result(large, name, threads) for threads in (1, 2))
        if failure := one.get("failure") or two.get("failure"):
            rows.append([name, failure, *[""] * 5])
            continue
        seconds[name] = one["seconds"]
        times = [f"{value:.3g}" for value in (one["seconds"], two["seconds"], one["seconds"] / two["seconds"])]
        if name in MAIN_SETS:  # a second timing of the same solve would only differ by the machine's noise
            times[:2] = ["", ""]
        rows.append([name, f"{one['pairs']:,}", one["solver"], *times, str(max(one["peak_mb"], two["peak_mb"]))])
    tenth, whole = (seconds.get(name) for name in list(SHAPES)[:2])
    notes = [f"Ten times the rows costs {whole / tenth:.1f} times the time."] if tenth and whole else []
    shapes = "; ".join(f"{n:,} × {d} × {q:,} with {r} relevant a row" for n, d, q, r in SHAPES.values())
    header = ["Problem", "Pairs", "Solver", "Seconds", "On two threads", "Speed-up", "Peak MB"]
    return Table(
        "Large problems at λ = 1", header, rows, [*notes, f"The last three are generated: {shapes}.", bench.note]
    )


def main() -> None:
    args = parser(__doc__).parse_args()
    bench = Benchmark(args, "speed_scaling")
    settings = [
        [
            name,
            *(text(bench.result(hard_settings, name, change)) for change in CHANGES),
            text(bench.result(tight, name)),
        ]
        for name in SMALL
    ]
    paths = [[name, text(bench.result(path, name))] for name in (*SMALL, "enron", "cal500")]
    tables = [
        Table(
            "Solves that converge, for λ from 0.0001 to 1,000",
            ["Features", *CHANGES, "λ = 1, to a gap of one millionth"],
            settings,
        ),
        Table("Ten values of λ from 0.001 to 100", ["Problem", "The path against its hardest single solve"], paths),
        size_table(bench),
        Table(
            "A new process, with a warm cache",
            ["Problem", "Import and fit"],
            [["emotions", text(bench.result(start_up, "emotions"))]],
        ),
    ]
    print(*tables, sep="\n\n")
    bench.publish(save_tables(tables, args.out / "speed_scaling"))


if __name__ == "__main__":
    main()
