"""The jobs on which people wait: 10,000 labels, the hinge at a large lam, and the default search."""

import json
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler, normalize

from prompt_opt import Problem, solve
from prompt_opt.datasets import load_dataset, make_tickets
from prompt_opt.models import TableEncoder
from prompt_opt.models.table_ranker import default_learner
from prompt_opt.study import Table
from prompt_opt.study.report.tables import save_tables
from prompt_opt.targets import grades_from_tags
from support.benchmark import Benchmark, Result, in_turn, parser
from support.generated import tagged_texts
from support.speed_problems import SHARED, warm_up

EARLIER_RELEASE = "f8a9803"  # version 0.3.0, which had no second-order core
MANY_LABELS = (100_000, 2_000, 10_000)
HINGES = (("tickets", 2500, 150), ("tickets", 12_500, 150), ("kebi-fried", 0, 1), ("kebi-fried", 0, 100))
SEARCHES = ("delicious", "bibtex")
REPOSITORY = Path(__file__).resolve().parents[1]
FIT = """
import json, sys, time
from prompt_opt import PROMPT
from support.generated import tagged_texts
X, Y = tagged_texts(*map(int, sys.argv[1:]))
PROMPT(solver="stream", tol=0.1).fit(X[:50], Y[:50])  # loads the compiled loops
began = time.process_time()
model = PROMPT().fit(X, Y)
print(json.dumps({"seconds": time.process_time() - began, "gap": model.gap_}))
"""


def many_labels(name: str, commit: str) -> Result:
    """`PROMPT().fit` in a process of its own, with the package of that commit, or with this one."""
    with tempfile.TemporaryDirectory() as folder:
        if commit != "now":
            archive = subprocess.check_output(["git", "archive", commit, "prompt_opt", "lift"], cwd=REPOSITORY)
            subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        paths = os.pathsep.join([folder, str(REPOSITORY), str(REPOSITORY / "experiments")])
        environment = os.environ | {"PYTHONPATH": paths, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        command = [sys.executable, "-c", FIT, *map(str, MANY_LABELS)]
        return json.loads(subprocess.check_output(command, cwd=folder, env=environment))


def _features_and_grades(name: str, rows: int) -> tuple[Any, np.ndarray]:
    if name == "tickets":
        table = make_tickets(rows)
        return TableEncoder().fit_transform(table.drop(columns="tags")), grades_from_tags(list(table["tags"]))[0]
    data = load_dataset(name)
    return StandardScaler().fit_transform(data.X), data.Y


def hinge(name: str, rows: int, lam: float) -> Result:
    """Ours, and the plain Newton method of `shared/prototypes` where that is present."""
    X, Y = _features_and_grades(name, rows)
    warm_up("admm", "dcd", "newton")
    calls = [lambda: solve(Problem.from_data(X, Y, lam))]
    if (path := SHARED / "prototypes" / "newton.py").exists():
        by_prototype = runpy.run_path(str(path))["solve"]
        problem = Problem.from_data(X, Y, lam)
        with_ones = np.c_[X.toarray() if name == "tickets" else X, np.ones(len(Y))]
        calls.append(lambda: by_prototype(with_ones, problem.rows(), Y.shape[1] + 1, lam * problem.costs))
    (seconds, *peer), (found, *_) = in_turn(*calls)
    return {"seconds": seconds, "peer": peer, "gap": found.gap, "solver": found.solver, "rows": len(Y)}


def search(name: str) -> Result:
    """The default search with its last fit, beside one cold fit of the settings that it chose."""
    data = load_dataset(name)
    X, Y = normalize(data.X[: data.n_train]), data.Y[: data.n_train]
    default_learner().fit(*tagged_texts(700, 900, 130))  # loads the compiled loops
    (tuned,), (model,) = in_turn(lambda: default_learner().fit(X, Y))
    (once,), _ = in_turn(lambda: clone(model._chosen()).fit(X, Y))
    return {"seconds": tuned, "once": once}


def many_labels_table(bench: Benchmark) -> Table:
    versions = {"This version": "now", "Version 0.3.0": EARLIER_RELEASE}
    results = {title: bench.result(many_labels, "texts", commit, seconds=4000) for title, commit in versions.items()}
    rows = [
        [title, found["failure"], ""]
        if "failure" in found
        else [title, f"{found['seconds']:.0f}", f"{found['gap']:.1e}"]
        for title, found in results.items()
    ]
    title = "PROMPT() on {:,} × {:,} generated texts with {:,} labels".format(*MANY_LABELS)
    return Table(title, ["Code", "Seconds", "Gap"], rows, ["CPU time on one thread, in one run each.", bench.note])


def hinge_table(bench: Benchmark) -> Table:
    rows = []
    for name, count, lam in HINGES:
        found = bench.result(hinge, name, count, lam)
        if "failure" in found:
            rows.append([name, "", str(lam), found["failure"], "", "", ""])
            continue
        peer = f"{found['peer'][0]:.2f}" if found["peer"] else "not run"
        ours = [f"{found['seconds']:.2f}", found["solver"], f"{found['gap']:.1e}"]
        rows.append([name, f"{found['rows']:,}", str(lam), *ours, peer])
    note = (
        "Median CPU time on one thread. Ours includes making the pairs. The peer is a semismooth Newton method in "
        "NumPy, which is handed its pairs and dense features. The tickets are generated."
    )
    header = ["Problem", "Rows", "λ", "Seconds", "Last solver", "Gap", "Plain Newton's seconds"]
    return Table("The hinge to a gap of 1e-3", header, rows, [note])


def search_table(bench: Benchmark) -> Table:
    rows = []
    for name in SEARCHES:
        found = bench.result(search, name)
        if "failure" in found:
            rows.append([name, found["failure"], "", ""])
            continue
        rows.append(
            [name, f"{found['seconds']:.1f}", f"{found['once']:.1f}", f"{found['seconds'] / found['once']:.1f}"]
        )
    note = "CPU time on one thread. One fit is a cold start at the settings that the search chose."
    return Table(
        "What the default search costs", ["Data set", "Search and fit (s)", "One fit (s)", "Ratio"], rows, [note]
    )


def main() -> None:
    bench = Benchmark(args := parser(__doc__).parse_args(), "speed_hard")
    print(*(tables := [hinge_table(bench), search_table(bench), many_labels_table(bench)]), sep="\n\n")
    bench.publish(save_tables(tables, args.out / "speed_hard"))


if __name__ == "__main__":
    main()
