import doctest
import inspect
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from importlib.util import find_spec
from itertools import filterfalse
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest

from prompt_opt.cli import main
from prompt_opt.datasets import make_tickets

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def commands_in(language, code):
    """The lines of a block that a shell would run. Those that need a cluster are left out."""
    is_command = re.compile(r"(prompt-opt|python|pip|make|cat) ").match
    lines = code.splitlines() if language == "sh" else filter(is_command, code.splitlines() * (language == "text"))
    return [line for line in lines if "--scheduler" not in line]


def run(line):
    program, *arguments = shlex.split(line, comments=True)
    if program == "make":
        assert f"make {arguments[0]}\n" in (ROOT / ".ci" / "run").read_text()
    elif program == "pip":
        extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
        assert re.fullmatch(r"\.\[(\w+)\]", arguments[1])[1] in extras
    elif program == "prompt-opt":
        assert main(arguments) == 0
    else:
        line = line.replace(
            "python experiments/", f"{shlex.quote(sys.executable)} {shlex.quote(str(ROOT))}/experiments/"
        )
        line = line.replace("prompt-opt", f"{shlex.quote(sys.executable)} -m prompt_opt")
        done = subprocess.run(line, shell=True, capture_output=True, text=True, check=True)
        assert done.stdout
        assert "error" not in done.stderr


@pytest.fixture
def readers_files(tmp_path, monkeypatch):
    """The files that the pages take the reader to have."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PROMPT_OPT_CACHE", str(tmp_path / "cache"))
    for name in ("train", "test", "new"):
        make_tickets(60).to_csv(f"{name}.csv", index=False)


SLOW_PAGES = ("tutorial", "selection", "derivatives")


def is_heavy(line):
    return "--encoder" in shlex.split(line, comments=True) or "photos" in line or "experiments/" in line


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.slow] if page.stem in SLOW_PAGES else [])
        for page in PAGES
        if "```" in page.read_text("utf-8")
    ],
)
def test_every_example_runs(page, readers_files):
    names = {"__name__": "example"}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        assert language in ("python", "sh", "text")
        if language == "python" and (find_spec("torch") or not re.search("torch", code)):
            exec(compile(code, page.name, "exec"), names)
        for line in filterfalse(is_heavy, commands_in(language, code)):
            run(line)


HEAVY = [
    line
    for page in PAGES
    for block in BLOCK.findall(page.read_text("utf-8"))
    for line in filter(is_heavy, commands_in(*block))
]


@pytest.mark.encoders
def test_the_commands_with_an_encoder_run(readers_files):
    pytest.importorskip("sentence_transformers", reason="needs the encoders extra")
    image = pytest.importorskip("PIL.Image")
    Path("img").mkdir()
    for k in range(10):
        image.new("RGB", (32, 32), (25 * k, 0, 250 - 25 * k)).save(f"img/{k}.jpg")
    for name in ("photos.csv", "new_photos.csv"):
        Path(name).write_text(
            "photo,tags\n" + "".join(f"img/{k}.jpg,{'sea' if k < 5 else 'road'}\n" for k in range(10))
        )
    for line in HEAVY:
        if line.startswith("prompt-opt"):
            run(line)


@pytest.mark.slow
def test_the_commands_of_the_experiments_run(readers_files):
    rng = np.random.default_rng(0)
    head = "@relation r\n" + "".join(f"@attribute a{j} numeric\n" for j in range(104)) + "@data"
    np.savetxt(
        "mediamill.arff", np.c_[rng.random((12, 3)), rng.random((12, 101)) < 0.1], "%g", ",", header=head, comments=""
    )
    shutil.copytree(ROOT / "paper_figs" / "records", "records")
    for line in HEAVY:
        if line.startswith("python"):
            run(line.partition("#")[0] + " --out ." * ("--draw-only" in line))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)", BLOCK.sub("", page.read_text("utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []


REFERENCE = re.findall(r"^::: (.*)", (ROOT / "docs" / "reference.md").read_text("utf-8"), re.MULTILINE)
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for package in ("prompt_opt", "lift")
    for path in sorted((ROOT / package).rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]


def importable(name):
    return pytest.importorskip("torch") and resolve_name(name) if ".torch" in name else resolve_name(name)


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_docstring_examples_run(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testmod(importable(module))
    assert attempted
    assert not failed


@pytest.mark.parametrize("name", REFERENCE)
def test_each_public_name_is_documented_with_an_example(name):
    text = inspect.getdoc(importable(name))
    assert re.search(r"^(Parameters|Returns|Attributes)\n---", text, re.MULTILINE)
    assert "Examples\n---" in text


@pytest.mark.parametrize(
    "package", ["prompt_opt", "lift", "prompt_opt.baselines", "prompt_opt.datasets", "prompt_opt.study"]
)
def test_the_reference_lists_every_export(package):
    listed = [resolve_name(name) for name in REFERENCE if ".torch" not in name]
    module = resolve_name(package)
    assert [name for name in module.__all__ if getattr(module, name) not in listed] == []


def test_the_guide_from_an_idea_to_a_figure_is_short():
    ((_, code),) = BLOCK.findall((ROOT / "docs" / "idea-to-figure.md").read_text("utf-8"))
    assert len(code.splitlines()) < 40


def test_the_page_of_solvers_shows_the_rules_as_they_are():
    from prompt_opt.solvers.auto import L2_RULES, OTHER_RULES

    page = (ROOT / "docs" / "solvers.md").read_text("utf-8")
    for rules in (L2_RULES, OTHER_RULES):
        lines = (f"| {rule.when} | {', '.join(f'`{name}`' for name in rule.solvers)} |\n" for rule in rules)
        assert "".join(["|---|---|\n", *lines, "\n"]) in page


def test_help_shows_a_signature_that_can_be_read():
    from inspect import signature

    from prompt_opt import PROMPTCV, Problem

    assert all(len(str(signature(each))) < 700 for each in (Problem.from_data, Problem.from_rows, PROMPTCV.fit))
