"""Tags as text: the ways that people write several in one cell."""

import ast
import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import groupby

import numpy as np

from prompt_opt.common.cells import cell_text, mark_named, plain_number
from prompt_opt.targets.label_checks import ADVICE, LISTING_MARKS, check_keys, check_split

Groups = list[list[str]]  # equally relevant tags, from the best group to the worst
_BRACKETED = r"\((?![\s,])[^()]*\)|\[(?![\s,])[^][]*\]"  # a mark in brackets parts nothing
_TAG_TOKEN = re.compile(rf"""\s*(?:"((?:[^"]|"")*)"|((?![\s"])(?:{_BRACKETED}|[^>=,])++))\s*([>=,]|\Z)""")
_QUOTED = re.compile(rf'"[^"]*"|{_BRACKETED}')
_LIST = re.compile(r"""\[(.*)\]|\{(.*)\}|c?\((\s*['"].*|)\)|(?:set\(|character\(0)()\)""", re.DOTALL)
_STRUCTURE = re.compile(r"""[\[({]\s*(?:u?['"{\]])""")  # the start of a printed list or object of strings
_ANGLED = re.compile(r"(?:<[^<>]+>\s*)+")
_TAG_FIELDS = ("choices", "labels", "tags", "name", "label", "tag", "text", "title", "value")
COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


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
                raise ValueError(
                    f"{text!r} mixes ',' with '>'; write '=' between equally relevant tags, or give --tag-separator "
                    "',' if '>' is part of a tag"
                )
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
        plain = name == name.strip() and not re.search(rf'[>=,"{LISTING_MARKS}]|^[\[({{<]|^\?$|\([^)]*$|\[[^]]*$', name)
        return name if plain else '"' + name.replace('"', '""') + '"'

    relevant = np.flatnonzero(grades > 0)
    ties = groupby(relevant[np.argsort(-grades[relevant].astype(float), kind="stable")].tolist(), grades.__getitem__)
    return " > ".join(" = ".join(quote(label_names[k]) for k in tie) for _, tie in ties)


@cache
def _splitter(separators: tuple[str, ...], has_brackets: bool) -> Callable[[str], list[str]]:
    mark = "|".join(r"\s" if each == " " else re.escape(each) for each in separators)
    if has_brackets:
        return re.compile(rf"(?s){mark}|((?:{_BRACKETED}|(?!{mark}).)+)").findall
    return re.compile(mark).split


def _split(text: str, *separators: str) -> list[str]:
    pieces = _splitter(separators, "(" in text or "[" in text)(text)
    return [tag for piece in pieces if (tag := piece.strip())]


class _Exact(str):
    """A tag that is already parsed. Any spaces round it were quoted, and are meant."""


def printed_value(text: str) -> object:
    """The list or object that JSON, Python, numpy or R printed as this text, or the text itself if it is none."""
    if not (inside := _LIST.fullmatch(text)):
        if _STRUCTURE.match(text):
            raise ValueError(f"{text[:60]!r} is a list that is cut short")
        return text
    with suppress(ValueError, RecursionError):
        return json.loads(text, strict=False)
    body = next(group for group in inside.groups() if group is not None).strip()
    string = r"""u?(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
    try:
        if re.fullmatch(rf"(?:{string}[\s,]*)+", body):  # numpy prints no commas
            return [ast.literal_eval(token) for token in re.findall(string, body)]
        if body and (_STRUCTURE.match(text) or re.match(r"""[][{]{2,}\s*['"]|\[{9}""", text)):
            return ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError) as error:
        raise ValueError(f"{text[:60]!r} is a list that is cut short, or is not quoted properly") from error
    if re.fullmatch(r"[\d.\s,]+", body):
        return [plain_number(word) for word in re.findall(r"[\d.]+", body)]
    return text if re.search(r"[][{}>=]", body) else [tag for tag in body.split(",") if tag.strip()]


def tags_in(value: object) -> list[str]:
    """The one rule for a structured cell.

    A list holds the tags of its items. An object holds those of its field such as `name` or `choices`, or of its only
    field. An object of true and false holds the keys that are true. Anything else is one tag.
    """
    if isinstance(value, _Exact):
        return [str(value)]
    if isinstance(value, COLLECTIONS):
        return [tag for item in value for tag in tags_in(item)]
    if not isinstance(value, Mapping):
        return [] if value is None else [cell_text(value)]
    if all(isinstance(field, bool) for field in value.values()):
        return [str(key) for key, is_set in value.items() if is_set]
    named = [key for name in _TAG_FIELDS for key in value if str(key).lower() == name]
    worded = [key for key, field in value.items() if isinstance(field, (str, *COLLECTIONS))]
    if not named and len(worded) != 1:
        raise ValueError(
            f"it is not clear which of the fields {list(value)} holds the tag. Export the tags as a plain list, or "
            "pick them out in pandas and give that table to TableRanker"
        )
    return tags_in(value[(named or worded)[0]])


def _separator_of(texts: Collection[str], known: Collection[str]) -> str:
    """The mark between a column's tags, or ">" for our own form: the one whose different tags are shortest in all.

    A wrong mark leaves tags joined, in ever new ways. One cell changes that length by no more than its own, so the
    choice must be clearer than that. The split is then checked.
    """
    unquoted = [re.sub('"[^"]*"', "", text) for text in sorted(texts)]
    bare = [_QUOTED.sub("", text) for text in texts]
    marks = {">": ">=,"} | {mark: mark for mark in LISTING_MARKS}
    cells = {mark: sum(map(bool, map(re.compile(f"[{signs}]").search, bare))) for mark, signs in marks.items()}
    splits = {mark: [_split(text, *marks[mark]) for text in unquoted] for mark in list(filter(cells.get, marks)) or ">"}
    lengths = {mark: sum(map(len, set().union(*rows) - set(known))) for mark, rows in splits.items()}
    best, *others = sorted(splits, key=lengths.__getitem__)
    for other in others:
        is_clear = lengths[other] - lengths[best] > max(map(len, unquoted))
        if not is_clear and not (best == ">" and cells[best] >= cells[other]):
            raise ValueError(f"either of {marks[best][-1]!r} and {marks[other][-1]!r} may part the tags. {ADVICE}")
    check_keys(unquoted)
    check_split(splits[best], known)
    return best


def _is_printed(text: str) -> bool:
    """Whether this is meant as one list or object. `[a][b]` only starts like one."""
    if not re.match(r"""[\[{]|c?\(\s*['")]|set\(|character\(""", text):
        return False
    with suppress(ValueError):  # a damaged list is reported later, with its line
        return bool(_STRUCTURE.match(text)) or printed_value(text) is not text
    return True


def tag_reader(
    cells: Iterable[str], separator: str | None, known: Collection[str], notes: list[str]
) -> Callable[[str], object]:
    """From one of these texts to its value: `Groups` in order as a tuple, or else a list or object in no order.

    The column is judged as a whole, and `notes` gets its separator. A cell that is a `known` tag is not split.
    """
    known = set(known)
    separator = mark_named(separator)
    texts = {text for cell in cells if (text := cell.strip()) and text not in known}
    all_printed = all(map(_is_printed, texts))
    all_quoted = all(map(_STRUCTURE.match, texts))  # such lists are plain to see, whatever the separator
    all_angled = all(map(_ANGLED.fullmatch, texts))
    unstructured = set() if all_printed or all_angled else {text for text in texts if not _STRUCTURE.match(text)}
    mark = separator or _separator_of(unstructured, known)
    signs = [sign for sign in (">=," if mark == ">" else [mark]) if any(sign in text for text in unstructured)]
    if signs and not separator:
        notes.append(f"the tags are separated by {' and '.join(map(repr, signs))}")

    def read(cell: str) -> object:
        text = cell.strip()
        if text in known:
            return [_Exact(text)]
        if all_angled and separator in (None, "><"):
            return re.findall("<([^<>]+)>", text)
        is_printed = all_quoted or (separator is None and (all_printed or _STRUCTURE.match(text)))
        if is_printed and (value := printed_value(text)) is not text:
            return list(value) if isinstance(value, tuple | set) else value
        if mark == " " and text.startswith("#"):  # hashtags are often typed with no space between them
            return _split(re.sub(r"(?<=\w)#(?=\w)", " #", text), mark)
        if mark != ">":
            return list(filter(None, _split(text, mark)))
        groups: Groups = [list(map(_Exact, group)) for group in parse_tags(text)]
        return groups[0] if len(groups) == 1 and "=" not in _QUOTED.sub("", text) else tuple(groups)

    return read
