"""A table as Markdown and as LaTeX, in which every cell stays text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from prompt_opt.common.checks import check_positive
from prompt_opt.common.output import write_atomically
from prompt_opt.study.report.latex import Cell, float_code, heading, name_cell, value_cell


class Bold(str):
    """A cell to set in bold."""


def _markdown(cell: str) -> str:
    text = re.sub(
        r"[\\`*|<\[$~]|&(?=\S)|(?<![^\W_])_|_(?![^\W_])", lambda found: "\\" + found[0], " ".join(cell.split())
    )
    return f"**{text}**" if isinstance(cell, Bold) else text


def _slug(text: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", text.lower()))


@dataclass
class Table:
    """A title, a header, rows of text and notes below.

    Attributes
    ----------
    title : str
    header : sequence of str
    rows : sequence of sequences of str
    notes : sequence of str
    footer : int
        How many of the last rows sum up the others.

    Examples
    --------
    >>> print(Table("Losses", ["Method", "Loss"], [["mine", "0.5"]]))
    Losses
    Method  Loss
    mine    0.5
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    footer: int = 0

    @property
    def slug(self) -> str:
        """The title up to any colon or bracket, as part of a label."""
        return _slug(re.split("[:(]", self.title)[0])

    def markdown(self) -> str:
        lines = ["| " + " | ".join(map(_markdown, row)) + " |" for row in [self.header, *self.rows]]
        lines.insert(1, "|" + "---|" * len(self.header))
        return "\n\n".join([f"### {_markdown(self.title)}", "\n".join(lines), *map(_markdown, self.notes)]) + "\n"

    def latex(
        self, label: str | None = None, latex_names: Mapping[str, str] | None = None, width: float | None = None
    ) -> str:
        """A float with booktabs rules that fits a two-column paper. Columns that would not fit go below the others.

        All text is escaped, but for the names that `latex_names` maps to LaTeX of your own. `width` is the
        line's width in points on a page of one column, such as 345 in the article class.
        """
        names = latex_names or {}
        columns = list[list[Cell]]()
        aligns = ""
        for place, (title, *texts) in enumerate(zip(self.header, *self.rows, strict=True)):
            cells = [(value_cell if place else name_cell)(text, names, isinstance(text, Bold)) for text in texts]
            # Means line up on the left, whatever marks follow them, and plain numbers on the right.
            numbers = place and all(re.fullmatch(r"[-+>× \d.,e]*|not run", text) for text in texts)
            aligns += "r" if numbers else "l"
            columns.append([heading(title, names, max((cell.ems for cell in cells), default=0), aligns[-1]), *cells])
        caption = " ".join([self.title + ".", *self.notes])
        return float_code(
            columns, aligns, caption, label or f"tab:{self.slug}", self.footer, width and check_positive("width", width)
        )

    def __str__(self) -> str:
        """Aligned columns, for a terminal."""
        widths = [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in [self.header, *self.rows]]
        return "\n".join([self.title, *lines, *self.notes])

    def save(
        self, stem: str | Path, latex_names: Mapping[str, str] | None = None, width: float | None = None
    ) -> list[Path]:
        """Write `stem.md` and `stem.tex`."""
        return save_tables([self], stem, latex_names, width)


def save_tables(
    tables: Sequence[Table], stem: str | Path, latex_names: Mapping[str, str] | None = None, width: float | None = None
) -> list[Path]:
    """Write several tables into `stem.md` and `stem.tex`, where each is labelled `tab:FILE:TITLE`."""
    slugs = [table.slug for table in tables]
    floats = []
    for place, (table, slug) in enumerate(zip(tables, slugs, strict=True)):
        repeat = f":{slugs[: place + 1].count(slug)}" if slug in slugs[:place] else ""
        floats.append(table.latex(f"tab:{_slug(Path(stem).name)}:{slug}{repeat}", latex_names, width))
    return [
        write_atomically(f"{stem}.md", "\n".join(table.markdown() for table in tables)),
        write_atomically(f"{stem}.tex", "\n".join(floats)),
    ]
