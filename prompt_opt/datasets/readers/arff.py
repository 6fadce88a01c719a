"""ARFF, dense or sparse, with its labels named by a Mulan XML file, MEKA's `-C` or a ranking attribute."""

import re
from array import array
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from scipy import sparse

from prompt_opt.common.cells import as_number, distinct
from prompt_opt.common.matrices import is_sparse
from prompt_opt.common.types import Matrix
from prompt_opt.datasets.readers.files import MAX_COLUMNS, DataError, check_shape, composed
from prompt_opt.targets.grades import HOLDS_GRADES, NAN_IS_UNKNOWN

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_BEFORE_COMMENT = re.compile(rf"""(?:(?<![^\s,{{])(?:{_QUOTED})|[^%])*+""")
_FIELD = re.compile(rf"""\s*+((?:\d++\s++)?(?:{_QUOTED})\s*+|[^,]*+)(,|\Z)""")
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
        tokens.append(match[1].rstrip())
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
        self.name = _unquoted(declared[1])
        kind = declared[2]
        self.codes: dict[str, int] = {}
        self.open = kind.lower().startswith(("string", "date"))  # its values are not declared
        self.numeric = kind.lower().startswith(("numeric", "real", "integer"))
        ranking = re.fullmatch(r"(?i)ranking\s*\{(.*)\}", kind)
        self.ranked = list(dict.fromkeys(map(_unquoted, _fields(ranking[1])))) if ranking else []
        self.open |= bool(ranking)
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
    relation = ""
    columns = list[_Column]()
    for number, line in lines:
        keyword = line.split(maxsplit=1)[0].lower()
        if keyword == "@data" and columns:
            return relation, columns
        if keyword == "@relation":
            relation = line
        else:
            columns.append(_Column(number, line))
        if len(columns) > MAX_COLUMNS:
            check_shape(1, len(columns), is_sparse=True)
    raise DataError("it has no @data line, so it is cut short or is no ARFF file")


def _sparse_entries(number: int, line: str, width: int) -> tuple[list[int], list[str]]:
    if not line.endswith("}"):
        raise DataError(f"line {number}: a sparse row must end with its '}}'")
    entries = [entry.split(maxsplit=1) for entry in _fields(line[1:-1])] if line[1:-1].strip() else []
    for entry in entries:
        if len(entry) != 2 or not entry[0].isdecimal() or int(entry[0]) >= width:
            raise DataError(f"line {number}: {' '.join(entry)[:40]!r} is not an index below {width} and a value")
    indices = [int(index) for index, _ in entries]
    if len(set(indices)) < len(indices):
        raise DataError(f"line {number}: a column is given twice")
    return indices, [token for _, token in entries]


def _without_weights(lines: Iterator[Line], weights: list[float]) -> Iterator[Line]:
    """Take each row's weight, which ends it in braces, into `weights`."""
    for number, line in lines:
        start = line.rfind("{") if line.endswith("}") else 0
        weighted = start > 0 and re.fullmatch(r"\{\s*[^\s,'\"]+\s*\}", line[start:])
        weight = as_number(line[start + 1 : -1]) if weighted else 1.0
        if weight is None or weight < 0:
            raise DataError(f"line {number}: {line[start:][:40]} is no weight; a weight is a number, 0 or more")
        weights.append(weight)
        yield number, line[:start].rstrip().removesuffix(",").rstrip() if weighted else line


def _tokens(line: str, width: int) -> list[str]:
    """A dense row's values. Weka also takes tabs or spaces between them."""
    tokens = _fields(line)
    return (
        tokens
        if len(tokens) == width
        else max(tokens, re.findall(rf"{_QUOTED}|[^\s,]+", line), key=lambda t: len(t) == width and "" not in tokens)
    )


def _with_ranking(table: pd.DataFrame, name: str, labels: list[str]) -> pd.DataFrame:
    """A label-ranking attribute as a column of grades for each label. A label left out of a ranking is unknown."""
    orders, places = distinct(table[name])
    grades = np.full((len(orders), len(labels)), np.nan)
    for code, order in enumerate(orders):
        parts = [] if order in ("", "?") else order.split(">")
        groups = [[_unquoted(tag.strip()) for tag in re.split("[=|]", part)] for part in parts]
        tags = [tag for group in groups for tag in group]
        if len(set(tags) & set(labels)) < len(tags):
            line = table.index[np.argmax(places == code)]
            raise DataError(f"line {line}, column {name!r}: {order[:60]!r} is no ranking of the declared labels")
        for place, group in enumerate(groups):
            grades[code, list(map(labels.index, group))] = len(groups) - place
    # A label may be named as a feature is.
    features = table.drop(columns=name).rename(columns={label: f"{label} (feature)" for label in labels})
    return pd.concat([features, pd.DataFrame(grades[places], table.index, labels)], axis=1)


def _table(values: Matrix, columns: list[_Column], lines: list[int]) -> pd.DataFrame:
    """Numbers stay sparse if they were. Declared values become categories, and strings become text."""
    if is_sparse(values):
        by_column = values.tocsc()
        arrays = []
        for span in (slice(*ends) for ends in pairwise(by_column.indptr)):
            cells = np.zeros(len(lines))
            cells[by_column.indices[span]] = by_column.data[span]
            arrays.append(pd.arrays.SparseArray(cells, fill_value=0))
    else:
        arrays = list(values.T)
    for j, column in enumerate(columns):
        words = list(column.codes)
        if not column.numeric and words != ["0", "1"]:
            codes = np.nan_to_num(np.asarray(arrays[j]), nan=-1).astype(int)
            arrays[j] = (
                np.array([*words, "?"], object)[codes] if column.open else pd.Categorical.from_codes(codes, words)
            )
    table = pd.DataFrame(dict(enumerate(arrays)), pd.Index(lines, name="line"))
    return table.set_axis([column.name for column in columns], axis=1)


def _cells(lines: Iterator[Line], columns: list[_Column]) -> tuple[np.ndarray | sparse.csr_matrix, list[int]]:
    width = len(columns)
    every = range(len(columns))
    any_sparse = False
    values = array("d")
    positions = array("i")
    starts = [0]
    numbers = []
    readers = [None if column.open else column.read for column in columns]
    for number, line in lines:
        if line.startswith("{"):
            any_sparse = True
            indices, tokens = _sparse_entries(number, line, width)
        elif len(tokens := _tokens(line, width)) == width:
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


def read_arff(text: str, path: Path, find_labels: bool) -> pd.DataFrame:
    """Parse ARFF text. Labels keep the ARFF file's order, whatever the XML's."""
    lines = _lines(text)
    relation, columns = _header(lines)
    weights: list[float] = []
    values, numbers = _cells(_without_weights(lines, weights), columns)
    table = _table(values, columns, numbers)
    notes: list[str] = []
    declared: dict[str, Any] = {NAN_IS_UNKNOWN: True, "notes": notes}
    if set(weights) - {1}:
        declared["weights"] = np.array(weights)
        notes.append("its rows have weights")
    if rankings := [column for column in columns if column.ranked]:
        if len(rankings) > 1:
            raise DataError("it has more than one ranking attribute")
        table = _with_ranking(table, rankings[0].name, rankings[0].ranked)
        declared |= {"labels": rankings[0].ranked, HOLDS_GRADES: True}
    elif find_labels and (mulan := _mulan_labels(path)):
        xml = mulan[0].name
        listed = set(mulan[1])
        if absent := listed - set(table.columns):
            raise DataError(f"{xml} lists the label {min(absent)!r}, which is no attribute of this file")
        declared["labels"] = [name for name in table.columns if name in listed]
        notes.append(f"the labels are those listed in {xml}")
    elif find_labels and (meka := re.search(r"[\s:]-C\s+(-?\d+)", relation)):
        declared["labels"] = int(meka[1])
        notes.append(f"the labels are those of -C {meka[1]} in the relation's name")
    table.attrs = declared
    return table
