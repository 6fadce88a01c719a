"""Text as LaTeX, and the layout that makes a table fit its page."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

COLUMN_WIDTH = 229
PAGE_WIDTH = 469  # points, as in the article class, which is narrower than most venues' styles
MIN_GAP = 7
MAX_GAP = 12  # points between columns
# Each font size, with the points in an em of Computer Modern, which is wider than Times and widens as it shrinks.
EMS = {9: 9.3, 8: 8.55, 7: 8.0}

_SIGNS = {"≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx", "∞": "infty", "√": "surd", "ℓ": "ell", "∇": "nabla"}
_SIGNS |= {"∂": "partial", "∑": "Sigma", "∆": "Delta", "∈": "in", "‖": "Vert", "→": "rightarrow", "←": "leftarrow"}
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho varsigma sigma tau"
_GREEK_NAMES = dict(zip("αβγδεζηθικλμνξοπρςστυφχψω", f"{_GREEK} upsilon phi chi psi omega".split(), strict=True))
_LIKE_LATIN = dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True))  # LaTeX has no command for these
_ESCAPES = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # they would be options of a row's end
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "†": r"$\dagger$",
    "•": r"$\bullet$",
    "★": r"$\star$",
    **{sign: rf"$\{name}$" for sign, name in _SIGNS.items()},
    "−": "$-$",
    "′": "$'$",
    "\n": " ",
}
_WIDTHS = {
    **dict.fromkeys(" -()fjrt", 0.39),
    **dict.fromkeys(".,;:'il[]|", 0.28),
    **dict.fromkeys("abdghknpquvxy", 0.55),
    **dict.fromkeys("0123456789ceosz•★†/", 0.5),
    **dict.fromkeys("mwMW%@", 0.95),
}


class Cell(NamedTuple):
    code: str
    ems: float  # its width


def _character(character: str) -> str:
    """pdfLaTeX takes accented Latin letters as they are, but no Greek, and no raised or lowered characters."""
    if character in _ESCAPES:
        return _ESCAPES[character]
    plain = unicodedata.normalize("NFKD", character)[0]  # without an accent or a variant form
    mark = {"<super>": "^", "<sub>": "_"}.get(unicodedata.decomposition(character).partition(" ")[0])
    if mark and ord(character) > 255 and character != "™":
        return f"${mark}{{{_character(plain).strip('$')}}}$"
    if plain in _LIKE_LATIN:
        return _LIKE_LATIN[plain]
    if name := _GREEK_NAMES.get(plain.lower()):
        return rf"$\{name.capitalize() if plain.isupper() else name}$"
    return character


def escaped(text: str) -> str:
    """LaTeX that prints `text`."""
    return re.sub("-(?=-)", "-{}", "".join(map(_character, text)))


def _ems(text: str) -> float:
    return sum(_WIDTHS.get(character, 0.78) for character in text)


def name_cell(text: str, latex_names: Mapping[str, str], bold: bool = False) -> Cell:
    """A cell of text, in which a method's name gives way to its entry in `latex_names`."""
    parts = [text] if text in latex_names else re.split("( versus |, paper$)", text)
    code = "".join(latex_names.get(part, escaped(part)) for part in parts)
    width = sum(_ems(re.sub(r"\\[a-zA-Z]+|[${}_^]", "", latex_names.get(part, ""))) for part in parts)
    ems = max(width, _ems(text))
    return Cell(rf"\textbf{{{code}}}", 1.16 * ems) if bold else Cell(code, ems)


def value_cell(text: str, latex_names: Mapping[str, str], bold: bool = False) -> Cell:
    """`name_cell`, with a number's signs and exponent set as mathematics."""
    code, ems = name_cell(text, latex_names, bold)
    if text not in latex_names:
        code = re.sub(r"(?<![\w.])(\d(?:\.\d+)?)e(?:\+|(-))0*(\d+)\b", r"$\1{\\times}10^{\2\3}$", code)
        code = re.sub(r"(^|[ (]|textbf\{)-(?=\d)", r"\1$-$", code).replace(r" $\pm$ ", r"$\pm$")
    return Cell(code, ems + 1.3 * code.count("10^") + 0.4 * code.count("$-$") - 0.78 * text.count(" ± "))


def heading(text: str, latex_names: Mapping[str, str], room: float, align: str) -> Cell:
    """A column's heading, on two or three lines if it is wider than the `room` that its cells need."""
    whole = name_cell(text, latex_names)
    if whole.ems <= room or whole.code != escaped(text):
        return whole
    wrapped = (textwrap.wrap(text, width, break_long_words=False) for width in range(len(text), 0, -1))
    choices = [lines for lines in wrapped if 0 < len(lines) <= 3] or [[text]]
    lines = min(choices, key=lambda lines: max(room, *map(_ems, lines)) + 0.8 * len(lines))
    code = r"\\".join(map(escaped, lines))
    stacked = rf"\begin{{tabular}}[b]{{@{{}}{align}@{{}}}}{code}\end{{tabular}}"
    return Cell(stacked, max(map(_ems, lines))) if len(lines) > 1 else whole


class Arrangement(NamedTuple):
    size: int
    blocks: list[list[int]]  # the columns of each tabular
    widths: np.ndarray  # of each column, in points
    room: float

    @property
    def gap(self) -> float:
        """The most that can stand between columns."""
        return min((self.room - self.widths[block].sum()) / max(len(block) - 1, 1) for block in self.blocks)


def _layouts(ems: Sequence[float], keys: int, width: float | None) -> Iterator[Arrangement]:
    """From the best: one text column, then the page, then ever more tabulars, which each repeat the `keys` columns.

    Given a `width`, the page is that wide and has one column.
    """
    page = width or PAGE_WIDTH

    def widths(size: int) -> np.ndarray:
        return np.minimum(EMS[size] * np.asarray(ems), 0.9 * page / (keys + 1))

    every = list(range(len(ems)))
    in_a_column = [] if width else [(9, COLUMN_WIDTH), (8, COLUMN_WIDTH)]
    for size, room in (*in_a_column, (9, page), (8, page), (7, page)):
        yield Arrangement(size, [every], widths(size), room)
    for count in range(2, len(ems) - keys + 1):
        yield Arrangement(
            8, [every[:keys] + part.tolist() for part in np.array_split(every[keys:], count)], widths(8), page
        )


def _key_count(columns: Sequence[Sequence[Cell]]) -> int:
    """How many of the first columns it takes to tell the rows apart, up to two."""
    return 1 if len(set(columns[0])) == len(columns[0]) or len(columns) < 4 else 2


def float_code(
    columns: Sequence[Sequence[Cell]], aligns: str, caption: str, label: str, footer: int, width: float | None
) -> str:
    """A float of these columns, each beginning with its heading and ending with `footer` cells below a rule."""
    ems = [max(cell.ems for cell in column) for column in columns]
    layout = next(each for each in _layouts(ems, _key_count(columns), width) if each.gap >= MIN_GAP)
    size, blocks, widths, room = layout
    gap = int(min(layout.gap, MAX_GAP))
    kinds = [
        f"p{{{given:.0f}pt}}" if EMS[size] * natural > given else align
        for natural, given, align in zip(ems, widths, aligns, strict=True)
    ]

    def tabular(block: list[int]) -> str:
        head, *rows = (
            " & ".join(cell.code for cell in row) + r" \\" for row in zip(*(columns[j] for j in block), strict=True)
        )
        rows[len(rows) - footer : len(rows) - footer] = [r"\midrule"] * bool(footer)
        opening = rf"\begin{{tabular}}{{@{{}}{''.join(kinds[j] for j in block)}@{{}}}}"
        return "\n".join([opening, r"\toprule", head, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"])

    environment = "table*" if room == PAGE_WIDTH and not width else "table"
    lines = [
        rf"\begin{{{environment}}}",
        "".join(rf"\providecommand{{\{rule}rule}}{{\hline}}" for rule in ("top", "mid", "bottom"))
        + "% without booktabs",
        rf"\caption{{{escaped(caption)}}}",
        rf"\label{{{label}}}\smallskip",
        rf"\centering\fontsize{{{size}}}{{{size + 2}}}\selectfont\setlength{{\tabcolsep}}{{{gap / 2:g}pt}}",
        # On a page that is narrower than was planned for, a tabular is scaled down to fit.
        r"\providecommand{\fittable}[1]{\sbox0{#1}\ifdim\wd0>\linewidth\ifdefined\resizebox"
        r"\resizebox{\linewidth}{!}{\usebox0}\else\usebox0\fi\else\usebox0\fi}% with graphicx",
        "\n\\par\\medskip\n".join(f"\\fittable{{%\n{tabular(block)}}}" for block in blocks),
        rf"\end{{{environment}}}",
    ]
    return "\n".join(lines) + "\n"
