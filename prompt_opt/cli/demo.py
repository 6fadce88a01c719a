"""`prompt-opt demo`."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from prompt_opt.common.output import check_output
from prompt_opt.datasets import Dataset, load_ranked_digits
from prompt_opt.metrics import f1, ndcg, pro_loss, pro_loss_terms
from prompt_opt.objective import Problem
from prompt_opt.plotting import plot_instance, plot_loss_terms, save_figure
from prompt_opt.solvers import solve
from prompt_opt.study import Table, half_splits
from prompt_opt.study.methods import NAMED_METHODS
from prompt_opt.study.plots import panels
from prompt_opt.targets import format_tags, grades_from_scores

CANVASES = 1600
ROWS_FOR_OSQP = 40
ROWS_SHOWN = 10
RECOMMENDED = "AutoPROMPT"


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
    plot_instance(scores, data.Y[row], data.label_names, instance).set_title(f"{RECOMMENDED}'s scores for it")
    print("wrote", *save_figure(figure, out / "demo", ["png"]))


def _results_table(Y: np.ndarray, scores: dict[str, np.ndarray]) -> Table:
    rows = [[name, *(f"{metric(Y, values):.3f}" for metric in (pro_loss, ndcg, f1))] for name, values in scores.items()]
    notes = [
        f"{RECOMMENDED} is the model that we recommend for columns of numbers. Here its threshold is tuned for F1.",
        "The other three are linear, as in the PROMPT paper. All tuning is done within the training half.",
    ]
    return Table("On the test half", ["Method", "PRO loss (lower is better)", "NDCG", "Micro-F1"], rows, notes)


def _answers_table(Y: np.ndarray, scores: np.ndarray, names: Sequence[str]) -> Table:
    pairs = zip(Y, grades_from_scores(scores), strict=True)
    rows = [[format_tags(grades, names) for grades in pair] for pair in pairs]
    return Table(f"The first {len(rows)} test canvases", ["True order", RECOMMENDED], rows)


def run_demo(out: Path) -> None:
    check_output(out / "demo.png")
    data = load_ranked_digits(CANVASES)
    ((train, test),) = half_splits(CANVASES, 1)
    print(f"{CANVASES} canvases of one to three digits. The first run compiles the solvers.\n", flush=True)
    print(_solver_table(data), end="\n\n", flush=True)
    models = {RECOMMENDED: NAMED_METHODS[RECOMMENDED](threshold="f1", n_jobs=-1)}
    models |= {name: NAMED_METHODS[name]() for name in ("PROMPT", "RankSVM", "BSVM")}
    scores = {
        name: model.fit(data.X[train], data.Y[train]).decision_function(data.X[test]) for name, model in models.items()
    }
    Y = data.Y[test]
    print(_results_table(Y, scores), end="\n\n")
    print(_answers_table(Y[:ROWS_SHOWN], scores[RECOMMENDED][:ROWS_SHOWN], data.label_names), end="\n\n")
    terms = {name: pro_loss_terms(Y, values) for name, values in scores.items()}
    shown = int((Y > 0).sum(axis=1).argmax())  # the first with three digits
    _draw(out, data, test[shown], scores[RECOMMENDED][shown], terms)
