"""The import paths of earlier releases. Nothing else in the package knows of them."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

# Each old module, with the modules of `prompt_opt` that now hold its names.
MOVED = {
    "lift.base": "common.estimator",
    "lift.binary": "common.binary common.estimator",
    "lift.products": "common.products",
    "lift.runtime": "common.processes common.workers common.compiling",
    "lift.validation": "common.checks common.matrices common.types targets",
    "prompt_opt.archive": "persistence.archive",
    "prompt_opt.base": "models.base",
    "prompt_opt.commands": "",
    "prompt_opt.commands.compare": "cli.compare cli.designs",
    "prompt_opt.commands.data": "cli.data cli.datasets",
    "prompt_opt.commands.demo": "cli.demo",
    "prompt_opt.commands.models": "cli.fit cli.predict cli.evaluate",
    "prompt_opt.convex": "objective.convex",
    "prompt_opt.design": "objective.design objective.shared_design objective.block_design common.matrices",
    "prompt_opt.estimators": "models.estimators solvers.paths",
    "prompt_opt.kernels": "models.kernels",
    "prompt_opt.label_names": "targets.names",
    "prompt_opt.margin": "models.margin",
    "prompt_opt.output": "common.output",
    "prompt_opt.pairs": "objective.pairs objective.grade_pairs",
    "prompt_opt.preprocessing": "models.preprocessing",
    "prompt_opt.problem": "objective.problem objective.program",
    "prompt_opt.representations": "models.representations",
    "prompt_opt.scorers": "models.predictors",
    "prompt_opt.solution": "_released.functions solvers.solution objective.certificate",
    "prompt_opt.solvers.generic": "solvers.cvxpy_route objective.backends",
    "prompt_opt.solvers.ridge": "_released.functions objective.shared_design objective.block_design",
    "prompt_opt.solving": "solvers.driver solvers.paths solvers.best",
    "prompt_opt.spectrum": "objective.spectrum",
    "prompt_opt.study.runner": "study.run study.planning",
    "prompt_opt.tuning": "_released.functions models.tuning models.folds",
    "prompt_opt.workers": "common.workers",
}
RENAMED = {
    "BlockScorer": "BlockPredictor",
    "KernelScorer": "KernelPredictor",
    "LinearScorer": "LinearPredictor",
    "Scorer": "Predictor",
    "inner_kernel": "compiled_inline",
    "kernel": "compiled",
}


def _homes(old: str) -> list[ModuleType]:
    return [import_module(f"prompt_opt.{home}") for home in MOVED[old].split()]


class _OldModule(ModuleType):
    """Setting a name also sets it where it now lives, so that changing a limit still has its effect."""

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self) and not name.startswith("__") and f"{self.__name__}.{name}" not in MOVED:
            new = RENAMED.get(name, name)
            for home in _homes(self.__name__):
                if hasattr(home, new):
                    setattr(home, new, value)
        super().__setattr__(name, value)


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        is_package = any(other.startswith(f"{name}.") for other in MOVED)
        return ModuleSpec(name, self, is_package=is_package) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _OldModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        for home in reversed(_homes(module.__name__)):
            vars(module).update({name: value for name, value in vars(home).items() if not name.startswith("__")})
        vars(module).update({old: vars(module)[new] for old, new in RENAMED.items() if new in vars(module)})


def install() -> None:
    """Make the old paths importable. It goes first, since an upgrade may leave an old module's folder behind."""
    sys.meta_path.insert(0, _Finder())


def old_submodule(package: str, name: str) -> ModuleType:
    """For a package's `__getattr__`, since importing it used to load these too."""
    if f"{package}.{name}" not in MOVED:
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    return import_module(f"{package}.{name}")
