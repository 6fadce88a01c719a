"""A table as Markdown and as LaTeX, in which every cell stays text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from prompt_opt.common.output import write_atomically

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # they would be options of a row's end
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "†": r"\dag{}",
    "\n": " ",
}


class Bold(str):
    """A cell to set in bold."""


def _markdown(cell: str) -> str:
    text = re.sub(
        r"[\\`*|<\[$~]|&(?=\S)|(?<![^\W_])_|_(?![^\W_])", lambda found: "\\" + found[0], " ".join(cell.split())
    )
    return f"**{text}**" if isinstance(cell, Bold) else text


def _latex(cell: str) -> str:
    text = "".join(_LATEX.get(character, character) for character in cell)
    return rf"\textbf{{{text}}}" if isinstance(cell, Bold) else text


@dataclass
class Table:
    """A title, a header, rows of text and notes below.

    Attributes
    ----------
    title : str
    header : sequence of str
    rows : sequence of sequences of str
    notes : sequence of str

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

    def markdown(self) -> str:
        lines = ["| " + " | ".join(map(_markdown, row)) + " |" for row in [self.header, *self.rows]]
        lines.insert(1, "|" + "---|" * len(self.header))
        return "\n\n".join([f"### {_markdown(self.title)}", "\n".join(lines), *map(_markdown, self.notes)]) + "\n"

    def latex(self) -> str:
        """A `table` that needs no package."""
        header, *rows = [" & ".join(map(_latex, row)) + r" \\" for row in [self.header, *self.rows]]
        caption = _latex(" ".join([self.title + ".", *self.notes]))
        opening = [
            r"\begin{table}",
            r"\centering\scriptsize",
            rf"\caption{{{caption}}}",
            rf"\begin{{tabular}}{{{'l' * len(self.header)}}}",
        ]
        return (
            "\n".join([*opening, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}", r"\end{table}"])
            + "\n"
        )

    def __str__(self) -> str:
        """Aligned columns, for a terminal."""
        widths = [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in [self.header, *self.rows]]
        return "\n".join([self.title, *lines, *self.notes])

    def save(self, stem: str | Path) -> list[Path]:
        """Write `stem.md` and `stem.tex`."""
        return save_tables([self], stem)


def save_tables(tables: Sequence[Table], stem: str | Path) -> list[Path]:
    """Write several tables into `stem.md` and `stem.tex`."""
    return [
        write_atomically(f"{stem}.md", "\n".join(table.markdown() for table in tables)),
        write_atomically(f"{stem}.tex", "\n".join(table.latex() for table in tables)),
    ]
