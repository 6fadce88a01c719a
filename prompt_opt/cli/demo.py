"""`prompt-opt demo`."""

import time
from pathlib import Path

import numpy as np

from prompt_opt.common.output import check_output
from prompt_opt.datasets import Dataset, load_ranked_digits
from prompt_opt.metrics import TERM_NAMES, pro_loss_terms
from prompt_opt.objective import Problem
from prompt_opt.plotting import plot_instance, plot_loss_terms, save_figure
from prompt_opt.solvers import solve
from prompt_opt.study import Table, half_splits
from prompt_opt.study.methods import NAMED_METHODS, TUNING_NOTE
from prompt_opt.study.plots import panels
from prompt_opt.targets import format_tags, grades_from_scores

ROWS_FOR_OSQP = 60


def _solver_table(data: Dataset) -> Table:
    problem = Problem.from_data(data.X[:ROWS_FOR_OSQP], data.Y[:ROWS_FOR_OSQP])
    rows = []
    solve(problem, tol=1e-5)  # compiles the kernels
    for solver in ("osqp", "auto"):
        began = time.perf_counter()
        found = solve(problem, solver, tol=1e-5)
        seconds = time.perf_counter() - began
        rows.append(
            [found.solver, f"{found.objective:.4f}", f"{found.lower_bound:.4f}", f"{found.gap:.1e}", f"{seconds:.3f}"]
        )
    return Table(f"Two solvers on {problem}", ["Solver", "Objective", "Lower bound", "Gap", "Seconds"], rows)


def _draw(out: Path, data: Dataset, row: int, scores: np.ndarray, terms: dict[str, np.ndarray]) -> None:
    figure, (losses, canvas, instance) = panels(3, 3, (4.2, 3.2))
    plot_loss_terms(terms, losses).set_title("PRO loss on the test half")
    canvas.imshow(data.X[row].reshape(8, -1), cmap="gray", vmin=0, vmax=1)
    canvas.set(title="A test canvas: brighter is more relevant", xticks=[], yticks=[])
    plot_instance(scores, data.Y[row], data.label_names, instance).set_title("PROMPT's scores for it")
    print("wrote", *save_figure(figure, out / "demo", ["png"]))


def run_demo(out: Path) -> None:
    check_output(out / "demo.png")
    data = load_ranked_digits()
    ((train, test),) = half_splits(len(data.Y), 1)
    print(f"{len(data.Y)} canvases of one to three digits. The first run compiles the solvers.\n", flush=True)
    print(_solver_table(data), end="\n\n", flush=True)
    scores = {
        name: NAMED_METHODS[name]().fit(data.X[train], data.Y[train]).decision_function(data.X[test])
        for name in ("PROMPT", "RankSVM", "BSVM")
    }
    terms = {name: pro_loss_terms(data.Y[test], values) for name, values in scores.items()}
    rows = [[name, *(f"{value:.3f}" for value in (values.sum(), *values))] for name, values in terms.items()]
    print(Table("PRO loss on the test half; lower is better", ["Method", "PRO loss", *TERM_NAMES], rows, [TUNING_NOTE]))
    tagger = NAMED_METHODS["PROMPT"](threshold="f1").fit(data.X[train], data.Y[train])
    tagged = tagger.decision_function(data.X[test])
    pairs = zip(data.Y[test[:6]], grades_from_scores(tagged[:6]), strict=True)
    rows = [[format_tags(grades, data.label_names) for grades in pair] for pair in pairs]
    print(
        "",
        Table("The first test canvases, with the threshold tuned for F1", ["True order", "PROMPT"], rows),
        "",
        sep="\n",
    )
    shown = int((data.Y[test] > 0).sum(axis=1).argmax())
    _draw(out, data, test[shown], tagged[shown], terms)
