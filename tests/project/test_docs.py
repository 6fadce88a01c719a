import doctest
import inspect
import re
import shlex
from pathlib import Path
from pkgutil import resolve_name

import pytest

from prompt_opt.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```" in page.read_text("utf-8")], ids=lambda page: page.name
)
def test_every_example_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        assert language in ("python", "sh", "text")
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        for line in code.splitlines() if language == "sh" else ():
            program, *arguments = shlex.split(line, comments=True)
            if program == "make":
                assert f"make {arguments[0]}\n" in (ROOT / ".ci" / "run").read_text()
            else:
                assert program == "prompt-opt" and main(arguments) == 0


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
    assert attempted and not failed


@pytest.mark.parametrize("name", REFERENCE)
def test_each_public_name_is_documented_with_an_example(name):
    text = inspect.getdoc(importable(name))
    assert re.search(r"^(Parameters|Returns|Attributes)\n---", text, re.MULTILINE) and "Examples\n---" in text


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
