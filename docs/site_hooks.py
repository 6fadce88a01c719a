"""MkDocs hooks: the README as the first page, the generated figures, and maths that needs no script or network."""

import html
import re
from pathlib import Path

from latex2mathml.converter import convert
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[1]


def on_files(files: Files, config: MkDocsConfig) -> Files:
    outside = {"index.md": ROOT / "README.md", "LICENSE": ROOT / "LICENSE", "CITATION.cff": ROOT / "CITATION.cff"}
    outside["CHANGELOG.md"] = ROOT / "CHANGELOG.md"
    outside |= {f"paper_figs/{path.name}": path for path in (ROOT / "paper_figs").glob("*.*")}
    for name, path in outside.items():
        files.append(File.generated(config, name, abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Links are written for the repository, where these pages are in docs/."""
    return markdown.replace("](docs/", "](").replace("](../", "](")


def on_page_content(content: str, **_: object) -> str:
    """Browsers draw MathML themselves."""

    def as_mathml(found: re.Match[str]) -> str:
        return convert(html.unescape(found[2]).strip(), display="block" if found[1] == "div" else "inline")

    return re.sub(r'<(div|span) class="arithmatex">(.*?)</\1>', as_mathml, content, flags=re.DOTALL)
