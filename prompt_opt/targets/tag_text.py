"""Tags as text: the ways that people write several in one cell."""

import ast
import json
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from itertools import groupby

import numpy as np

Groups = list[list[str]]  # equally relevant tags, from the best group to the worst
_TAG_TOKEN = re.compile(r'\s*(?:"((?:[^"]|"")*)"|([^>=,"\s][^>=,]*))\s*([>=,]|\Z)')
_QUOTED = re.compile(r'"[^"]*"')
_QUOTED_LIST = re.compile(r"""[\[({]\s*['"\]]""")
_LIST = re.compile(r"""\[(.*)\]|\{(.*)\}|c?\((\s*['"].*|)\)|(?:set\(|character\(0)()\)""", re.DOTALL)
_ADVICE = (
    "Name the separator with --tag-separator (tag_separator= in Python), such as '|', ' ' or ','. "
    "'>' means the form `a > b = c`, in which all else is part of a tag"
)


def parse_tags(text: str) -> Groups:
    """Split `a > b = c` into groups of equally relevant tags, best first. `a, b` is one group.

    A tag that holds `>`, `=` or `,` stands in double quotes, with a quote inside it doubled.

    Parameters
    ----------
    text : str

    Returns
    -------
    list of list of str

    Examples
    --------
    >>> parse_tags("cattle > mountain = road")
    [['cattle'], ['mountain', 'road']]
    """
    text = text.strip().removesuffix(",")
    if not text:
        return []
    groups: Groups = [[]]
    separators = set()
    position = 0
    while token := _TAG_TOKEN.match(text, position):
        quoted, bare, separator = token.groups()
        groups[-1].append(bare.strip() if quoted is None else quoted.replace('""', '"'))
        separators.add(separator)
        if not separator:
            if {",", ">"} <= separators:
                raise ValueError(f"{text!r} mixes ',' with '>'; write '=' between equally relevant tags")
            return groups
        if separator == ">":
            groups.append([])
        position = token.end()
    raise ValueError(f"{text!r} has an empty tag; put a tag that holds '>', '=' or ',' in double quotes")


def format_tags(grades: np.ndarray, label_names: Sequence[str]) -> str:
    """Write one row of grades as `parse_tags` reads it.

    Parameters
    ----------
    grades : ndarray of shape (q,)
    label_names : sequence of str

    Returns
    -------
    str

    Examples
    --------
    >>> format_tags(np.array([1, 0, 2]), ["road", "sea", "cattle"])
    'cattle > road'
    """

    def quote(name: str) -> str:
        plain = name == name.strip() and not re.search(r'[>=,"|;]|^[\[({]', name)
        return name if plain else '"' + name.replace('"', '""') + '"'

    relevant = np.flatnonzero(grades > 0)
    ties = groupby(relevant[np.argsort(-grades[relevant].astype(float), kind="stable")].tolist(), grades.__getitem__)
    return " > ".join(" = ".join(quote(label_names[k]) for k in tie) for _, tie in ties)


def _unquoted(token: str) -> str:
    """A string as JSON writes it, or else as Python does."""
    with suppress(ValueError):
        return json.loads(token, strict=False)
    try:
        return ast.literal_eval(token)
    except SyntaxError as error:
        raise ValueError(f"the tag {token[:40]!r} is not quoted properly") from error


def _listed(text: str) -> list[str] | None:
    """The tags of a list as Python, JSON, numpy or R prints one, or None if this is no list."""
    if not (inside := _LIST.fullmatch(text)):
        return None
    body = next(group for group in inside.groups() if group is not None).strip()
    if re.match("u?['\"]", body):
        string = r"""u?(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
        if not re.fullmatch(rf"(?:{string}[\s,]*)+", body):
            raise ValueError(f"{text[:60]!r} is a list that is cut short or nested")
        return [_unquoted(token).strip() for token in re.findall(string, body)]
    return None if re.search(r"[][{}>=]", body) else [tag.strip() for tag in body.split(",")]


def _split(text: str, separator: str) -> list[str]:
    return [tag.strip() for tag in text.split(None if separator == " " else separator)]


def _separator_of(cells: Collection[str]) -> str:
    """The bar or the semicolon, where a column uses that alone, and otherwise ">" for our own form."""
    bare = [_QUOTED.sub("", cell) for cell in cells]
    own, bar, semicolon = (next((c for c in bare if re.search(marks, c)), None) for marks in ("[>=,]", r"\|", ";"))
    if own and bar:
        raise ValueError(f"the tags are written both as {own[:40]!r} and as {bar[:40]!r}. {_ADVICE}")
    if bar or (semicolon and not own):
        return "|" if bar else ";"
    for mark in () if own else " /+":
        joined = {cell: _split(cell, mark) for cell in bare if mark in cell}
        words = {word for parts in joined.values() for word in parts}
        if suspects := [c for c, parts in joined.items() if set(parts) <= set(cells) or len(words) < len(joined)]:
            raise ValueError(f"{min(suspects)[:40]!r} may be one tag or several. {_ADVICE}")
    return ">"


def tag_parser(
    cells: Iterable[str], separator: str | None = None, ordered: bool = False, known: Collection[str] = ()
) -> Callable[[str], Groups]:
    """The parser for one column of cells, which is judged as a whole. A cell that is a `known` tag is not split.

    Lists, and tags between bars or another `separator`, are in no order unless `ordered`.
    """
    known = set(known)
    texts = {text for cell in cells if (text := cell.strip()) and text not in known}
    printed_lists = separator is None and all(
        re.match(r"""[\[{]|c?\(\s*['")]|set\(|character\(""", text) for text in texts
    )
    mark = separator or (
        ">" if printed_lists else _separator_of({text for text in texts if not _QUOTED_LIST.match(text)})
    )

    def parse(cell: str) -> Groups:
        text = cell.strip()
        if text in known:
            return [[text]]
        tags = _listed(text) if printed_lists or (separator is None and _QUOTED_LIST.match(text)) else None
        if tags is None and separator is None and _QUOTED_LIST.match(text):
            raise ValueError(f"{text[:60]!r} is a list that is cut short")
        if tags is None and mark == ">":
            groups = parse_tags(text)
            if not ordered or len(groups) != 1 or "=" in _QUOTED.sub("", text):
                return groups
            tags = groups[0]
        tags = list(dict.fromkeys(filter(None, _split(text, mark) if tags is None else tags)))
        return [[tag] for tag in tags] if ordered else [tags][: len(tags)]

    return parse
