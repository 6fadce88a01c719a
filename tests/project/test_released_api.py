"""Programs written against an earlier release. This file uses the old import paths on purpose."""

import importlib
import inspect
import json
import subprocess
import sys
from pathlib import Path

import literal
import numpy as np
import pytest

API = json.loads((Path(__file__).parents[1] / "fixtures" / "api-0.1.0.json").read_bytes())


@pytest.mark.parametrize("module", API)
def test_every_name_and_argument_is_still_there(module):
    for name, arguments in API[module].items():
        found = importlib.import_module(module)
        for part in name.split("."):
            found = getattr(found, part)
        if arguments:
            now = [each for each in inspect.signature(getattr(found, "py_func", found)).parameters if each != "self"]
            positional = [each for each in arguments.split() if each[0] != "*"]
            assert now[: len(positional)] == positional and set(arguments.replace("*", "").split()) <= set(now), name


def test_old_submodules_need_no_import_of_their_own():
    code = "import lift, prompt_opt; prompt_opt.scorers.LinearScorer, prompt_opt.metrics, lift.validation.dense"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_solver_written_for_the_first_release(data, monkeypatch):
    from prompt_opt.solution import fill_from_alpha

    from prompt_opt import Problem, solve
    from prompt_opt.solvers import SOLVERS
    from prompt_opt.solvers.protocol import Iterate

    def projected_gradient(task):
        problem = task.problem
        A, caps = problem.constraint_matrix().toarray(), problem.lam * problem.costs
        alpha, step = np.zeros(len(caps)), 1 / np.linalg.norm(A, 2) ** 2
        for n_iter in range(1, 5000):
            alpha = np.clip(alpha + step * (1 - A @ (A.T @ alpha)), 0, caps)
            yield Iterate(n_iter, lambda w=A.T @ alpha: problem.design.arrange(w), fill_from_alpha(problem, alpha))

    monkeypatch.setitem(SOLVERS, "mine", projected_gradient)
    found = solve(Problem.from_data(*data, lam=0.01), "mine")
    assert (
        found.objective == pytest.approx(literal.optimum(*data, 0.01), rel=1e-3) and len(found.history) == found.n_iter
    )


def test_the_old_name_of_a_fitted_models_predictor(data):
    from prompt_opt.scorers import LinearScorer

    from prompt_opt import PROMPT

    model = PROMPT().fit(*data)
    assert (
        isinstance(model.scorer_, LinearScorer) and (model.scorer_(data[0]) == model.decision_function(data[0])).all()
    )


def test_a_model_pickled_by_the_first_release(data):
    from prompt_opt import PROMPT

    model, old = PROMPT().fit(*data), PROMPT.__new__(PROMPT)
    kept = {name: value for name, value in vars(model).items() if name not in ("loss", "predictor_")}
    old.__setstate__({**kept, "scorer_": model.scorer_})
    assert old.get_params() == model.get_params() and old.score(*data) == model.score(*data)


def test_no_newer_parameter_orphans_the_runs_of_format_1():
    from prompt_opt.study.keys import _SINCE_FORMAT_1

    newer = set()
    for module, names in API.items():
        for name, arguments in names.items():
            if arguments and hasattr(found := getattr(importlib.import_module(module), name, None), "get_params"):
                newer |= set(inspect.signature(found).parameters) - set(arguments.replace("*", "").split())
    assert newer == _SINCE_FORMAT_1
