"""ARFF, dense or sparse, with its labels named by a Mulan XML file or by MEKA's `-C`."""

import re
from array import array
from collections.abc import Callable, Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from scipy import sparse

from prompt_opt.datasets.files import MOST_COLUMNS, DataError, check_shape, composed
from prompt_opt.datasets.frame import Frame

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_BEFORE_COMMENT = re.compile(rf"""(?:(?<![^\s,{{])(?:{_QUOTED})|[^%])*+""")
_FIELD = re.compile(rf"""\s*((?:\d+\s+)?(?:{_QUOTED})|[^,]*?)\s*(,|\Z)""")
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
Line = tuple[int, str]


def _unquoted(token: str) -> str:
    if len(token) > 1 and token[0] in "'\"" and token[-1] == token[0]:
        return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])
    return token


def _fields(text: str) -> list[str]:
    """Split at commas outside quotes, keeping the quotes."""
    if "'" not in text and '"' not in text:
        return [token.strip() for token in text.split(",")]
    tokens = []
    for match in _FIELD.finditer(text):
        tokens.append(match[1])
        if not match[2]:
            break
    return tokens


def _lines(text: str) -> Iterator[Line]:
    for number, line in enumerate(text.split("\n"), 1):
        if "%" in line and (kept := _BEFORE_COMMENT.match(line)):
            line = kept[0]
        if line := line.strip():
            yield number, line


class _Column:
    """An attribute, and the way from its tokens to numbers."""

    def __init__(self, number: int, line: str) -> None:
        if not (declared := _ATTRIBUTE.fullmatch(line)):
            raise DataError(f"line {number}: expected @relation, @attribute or @data, found {line[:40]!r}")
        self.name, kind = _unquoted(declared[1]), declared[2]
        self.codes: dict[str, int] = {}
        self.open = kind.lower().startswith(("string", "date"))  # its values are not declared
        self.numeric = kind.lower().startswith(("numeric", "real", "integer"))
        if kind.startswith("{") and kind.endswith("}"):
            self.codes = {word: code for code, word in enumerate(dict.fromkeys(map(_unquoted, _fields(kind[1:-1]))))}
        elif self.open:
            self.codes = {"": 0}  # what a sparse row means by leaving the cell out
        elif not self.numeric:
            raise DataError(f"line {number}, column {self.name!r}: the type {kind[:40]!r} is not supported")
        self.read: Callable[[str], float] = float if self.numeric else self.codes.__getitem__
        if any(word == "?" or word != _unquoted(word) for word in self.codes):
            self.read = dict[str, float]().__getitem__  # a token would be taken for another value

    def read_carefully(self, token: str, number: int) -> float:
        if token == "?":
            return np.nan
        word = _unquoted(token)
        try:
            if self.numeric:
                return float(word)
            return self.codes.setdefault(word, len(self.codes)) if self.open else self.codes[word]
        except (ValueError, KeyError):
            wanted = "a number" if self.numeric else "one of its declared values"
            raise DataError(f"line {number}, column {self.name!r}: {word[:40]!r} is not {wanted}") from None


def _header(lines: Iterator[Line]) -> tuple[str, list[_Column]]:
    relation, columns = "", list[_Column]()
    for number, line in lines:
        keyword = line.split(maxsplit=1)[0].lower()
        if keyword == "@data" and columns:
            return relation, columns
        if keyword == "@relation":
            relation = line
        else:
            columns.append(_Column(number, line))
        if len(columns) > MOST_COLUMNS:
            check_shape(1, len(columns), is_sparse=True)
    raise DataError("it has no @data line, so it is cut short or is no ARFF file")


def _sparse_entries(number: int, line: str, width: int) -> tuple[list[int], list[str]]:
    if not line.endswith("}") or "}," in line.replace(" ", "")[-20:].rpartition("{")[0]:
        raise DataError(f"line {number}: a sparse row must end with its '}}' (row weights are not supported)")
    entries = [entry.split(maxsplit=1) for entry in _fields(line[1:-1])] if line[1:-1].strip() else []
    for entry in entries:
        if len(entry) != 2 or not entry[0].isdecimal() or int(entry[0]) >= width:
            raise DataError(f"line {number}: {' '.join(entry)[:40]!r} is not an index below {width} and a value")
    indices = [int(index) for index, _ in entries]
    if len(set(indices)) < len(indices):
        raise DataError(f"line {number}: a column is given twice")
    return indices, [token for _, token in entries]


def _cells(lines: Iterator[Line], columns: list[_Column]) -> tuple[np.ndarray | sparse.csr_matrix, list[int]]:
    width, every, any_sparse = len(columns), range(len(columns)), False
    values, positions, starts, numbers = array("d"), array("i"), [0], []
    readers = [None if column.open else column.read for column in columns]
    for number, line in lines:
        if line.startswith("{"):
            any_sparse = True
            indices, tokens = _sparse_entries(number, line, width)
        elif len(tokens := _fields(line)) == width:
            indices = list(every)
        else:
            raise DataError(f"line {number} has {len(tokens)} values, but {width} attributes are declared")
        try:
            row = [readers[j](token) for j, token in zip(indices, tokens, strict=True)]  # type: ignore[misc]
        except (ValueError, KeyError, TypeError):
            row = [columns[j].read_carefully(token, number) for j, token in zip(indices, tokens, strict=True)]
        values.extend(row)
        positions.extend(indices)
        starts.append(len(values))
        numbers.append(number)
    if not any_sparse:
        return np.array(values).reshape(-1, width), numbers
    matrix = sparse.csr_matrix((np.array(values), np.array(positions), starts), (len(numbers), width))
    matrix.eliminate_zeros()
    return matrix, numbers


def _mulan_labels(path: Path) -> tuple[Path, list[str]] | None:
    """The XML file of the same name, less any `-train` or `-test`, and the labels that it lists."""
    stems = [path.stem.lower(), re.sub(r"([-_.](train|test|sparse))+$", "", path.stem.lower())]
    beside = {other.stem.lower(): other for other in path.parent.iterdir() if other.suffix.lower() == ".xml"}
    for xml in (beside[stem] for stem in stems if stem in beside):
        try:
            elements = ElementTree.parse(xml).iter()
        except ElementTree.ParseError as error:
            raise DataError(f"{xml.name} beside it is damaged: {error}") from error
        if names := [
            composed(e.attrib["name"]) for e in elements if e.tag.rpartition("}")[2] == "label" and "name" in e.attrib
        ]:
            return xml, names
    return None


def read_arff(text: str, path: Path, find_labels: bool) -> Frame:
    """Parse ARFF text. Labels keep the ARFF file's order, whatever the XML's."""
    lines = _lines(text)
    relation, columns = _header(lines)
    values, numbers = _cells(lines, columns)
    categories = {j: list(column.codes) for j, column in enumerate(columns) if not column.numeric}
    frame = Frame(values, [column.name for column in columns], categories, lambda row: f"line {numbers[row]}")
    frame.free_text = {j for j, column in enumerate(columns) if column.open}
    if find_labels and (mulan := _mulan_labels(path)):
        xml, listed = mulan[0].name, set(mulan[1])
        if absent := listed - set(frame.names):
            raise DataError(f"{xml} lists the label {min(absent)!r}, which is no attribute of this file")
        frame.declared_labels = [name for name in frame.names if name in listed]
        frame.notes.append(f"the labels are those listed in {xml}")
    elif find_labels and (meka := re.search(r"[\s:]-C\s+(-?\d+)", relation)):
        frame.declared_labels = int(meka[1])
        frame.notes.append(f"the labels are those of -C {meka[1]} in the relation's name")
    return frame
