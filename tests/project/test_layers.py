import ast
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[2]
LAYERS = [
    "common",
    "targets",
    "metrics",
    "objective",
    "solvers",
    "torch",
    "cluster",
    "lift",
    "features",
    "selection",
    "models",
    "ensemble",
    "baselines",
    "datasets",
    "persistence",
    "plotting",
    "study",
    "commands",
    "cli",
]
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in ("prompt_opt", "lift")
    for path in (ROOT / package).rglob("*.py")
}


def imports(module):
    """Every module of ours that this one names, inside functions and for type checking too."""
    for node in ast.walk(ast.parse(FILES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in FILES)
        elif isinstance(node, ast.ImportFrom) and node.module in FILES:
            for name in {alias.name for alias in node.names} - {"__version__"}:
                yield f"{node.module}.{name}" if f"{node.module}.{name}" in FILES else node.module


def layer(module):
    name = module.removeprefix("prompt_opt.").partition(".")[0]
    return len(LAYERS) if name in ("prompt_opt", "__main__") else LAYERS.index(name)


def test_no_import_points_up_a_layer():
    upward = {(module, other) for module in FILES for other in imports(module) if layer(other) > layer(module)}
    assert upward == set()


def test_no_imports_form_a_circle():
    graph = {module: set(imports(module)) for module in FILES}
    order = list(TopologicalSorter(graph).static_order())
    assert sorted(order) == sorted(FILES)


def test_few_files_know_of_the_cluster():
    users = {module for module in FILES for other in imports(module) if ".cluster" in other}
    outside = {module.removeprefix("prompt_opt.") for module in users if ".cluster" not in module}
    assert outside == {"models.base", "features.scaling", "commands.fitting", "study.executors"}
