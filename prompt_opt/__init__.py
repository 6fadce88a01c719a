"""Multi-label learning with ordered relevant labels: the PRO loss and PROMPT.

Names load on first use, so that `lift` can import the lower layers and a command can start at once.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from prompt_opt.commands import audit_file, evaluate_file, explain_file, fit_file, predict_file
    from prompt_opt.ensemble.auto_prompt import AutoPROMPT
    from prompt_opt.ensemble.blend import Blend
    from prompt_opt.models import (
        PROMPT,
        PROMPTCV,
        BoostedPROMPT,
        ConvexPROMPT,
        TableRanker,
        TunedByPROLoss,
        audit,
        explain,
        influence,
        leave_one_out_scores,
        out_of_fold_scores,
    )
    from prompt_opt.objective import Problem, certify
    from prompt_opt.persistence import load_model, save_model
    from prompt_opt.solvers import Solution, solve, solve_path
    from prompt_opt.targets import Preferences

__version__ = "0.5.0"
__all__ = [
    "AutoPROMPT",
    "Blend",
    "BoostedPROMPT",
    "ConvexPROMPT",
    "PROMPT",
    "PROMPTCV",
    "Preferences",
    "Problem",
    "Solution",
    "TableRanker",
    "TunedByPROLoss",
    "audit",
    "audit_file",
    "certify",
    "evaluate_file",
    "explain",
    "explain_file",
    "fit_file",
    "influence",
    "leave_one_out_scores",
    "load_model",
    "out_of_fold_scores",
    "predict_file",
    "save_model",
    "solve",
    "solve_path",
]


def __getattr__(name: str) -> object:
    if name in __all__:
        for layer in ("targets", "objective", "solvers", "models", "ensemble", "persistence", "commands"):
            if name in (package := import_module(f"{__name__}.{layer}")).__all__:
                return globals().setdefault(name, getattr(package, name))
    if name.isidentifier() and not name.startswith("_") and find_spec(f"{__name__}.{name}"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
