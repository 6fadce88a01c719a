"""Checks of the labels that were read, however they were written. Each refusal gives the flag for either reading."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from os.path import commonprefix

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import rankdata

from prompt_opt.common.cells import CellError
from prompt_opt.common.matrices import is_sparse
from prompt_opt.common.types import Matrix

LISTING_MARKS = "|;、，；"  # these stand between tags, and hardly ever inside one
_EDGES = " \t\n'\"“”‘’()[]{},.;|"
MOST_LEVELS = 12  # of a rating scale, with a mark for unknown
_IN_WORDS = "-_.'"
_WITH_NUMBER = re.compile(r"(.*[^\W\d])\W+\d[\d.]*\W*")
ADVICE = (
    "Name the separator with --tag-separator (tag_separator= in Python), such as '|', ',' or space. "
    "'>' means the form `a > b = c`, in which all else is part of a tag"
)


def check_keys(cells: Sequence[str]) -> None:
    """`a = b` is a tie, but `topic=paint` is one tag. A key never stands anywhere but before `=`."""
    pairs = [pair.split("=", 1) for cell in cells for pair in re.split("[,;|]", cell) if "=" in pair]
    keys = {key.strip() for key, _ in pairs}
    elsewhere = {tag.strip() for cell in cells for tag in re.split("[,;|=]", re.sub("(^|[,;|])[^,;|=]*=", ",", cell))}
    is_clear = len(pairs) > 3 or any(not key.endswith(" ") for key, _ in pairs)
    if len(keys) < len(pairs) and is_clear and not keys & elsewhere and not any(">" in cell for cell in cells):
        raise ValueError(f"{'='.join(pairs[0]).strip()[:40]!r} may be a key with its value, or two tags. {ADVICE}")


def _joined(labels: Collection[str], cores: Collection[str], mark: str, was_split: bool) -> list[str]:
    """The labels that seem to be several with this mark between them."""
    pieces = {label: [part for part in label.split(mark) if part.strip()] for label in labels if mark in label}
    parts = {label: [part.strip(_EDGES) for part in found] for label, found in pieces.items() if len(found) > 1}
    if mark in LISTING_MARKS:
        return [label for label in parts if mark == "|" or any(part in cores for part in parts[label])]
    made_of_labels = [label for label in parts if all(part in cores for part in parts[label])]
    if was_split or mark in _IN_WORDS:  # `pop rock` may well stand beside `pop` and `rock`, but not in most labels
        return made_of_labels if len(made_of_labels) > max(2, len(labels) / 2) else []
    # A few words that come in many combinations, and at more than one place.
    placed = {each for found in parts.values() for each in enumerate(found)}
    if len({word for _, word in placed}) < min(len(parts), len(placed)):
        return list(parts)
    # A sign that starts each piece, as in `#a #b` or `#a#b`.
    signed = (label for label in parts if re.match(r"[^\w\s]", label))
    return made_of_labels or [
        label for label in signed if {piece[0] for piece in pieces[label]} == {label[0]} or label[0] == mark
    ]


def _check_remnants(rows: Sequence[Sequence[str]]) -> None:
    """A split within a longer separator, such as `;#` or `->`, leaves the rest on all but a row's first or last tag."""
    for step in (1, -1):  # read backwards, a suffix is a prefix
        turned = [[tag[::step] for tag in row[::step]] for row in rows if row]
        firsts = {row[0] for row in turned}
        others = {tag for row in turned for tag in row[1:]}
        remnant = commonprefix(sorted(others))
        if re.search(r"\W", remnant) and len(firsts & {tag.removeprefix(remnant) for tag in others}) > 1:
            example = min(others)[::step]
            raise ValueError(f"{remnant[::step]!r} in {example[:40]!r} may be part of the separator. {ADVICE}")


def _check_scores(rows: Sequence[Sequence[str]]) -> None:
    """`bike:0.8` is a tag with its score if a few names come with many numbers, and each once in a row."""
    tags = {tag for row in rows for tag in row}
    name_of = {tag: match[1] for tag in tags if (match := _WITH_NUMBER.fullmatch(tag))}
    if len(name_of) < len(tags) or not any(len(row) > 1 for row in rows):
        return
    is_once = all(len({name_of[tag] for tag in row}) == len(row) for row in rows)
    if is_once and 3 * len(set(name_of.values())) <= len(tags):
        raise ValueError(f"{min(tags)[:40]!r} may be a tag with its score, which needs a column of its own. {ADVICE}")


def check_split(rows: Sequence[Sequence[str]], known: Collection[str]) -> None:
    """Refuse tags that show a wrong split: by brackets, by punctuation, or by being made of one another."""
    labels = sorted({tag for row in rows for tag in row} - set(known))
    for left, right in ("()", "[]", "{}"):
        excess = {label.count(left) - label.count(right): label for label in labels}
        if min(excess, default=0) < 0 < max(excess):
            raise ValueError(f"{excess[max(excess)][:40]!r} and {excess[min(excess)][:40]!r} share a bracket. {ADVICE}")
    cores = {label.strip(_EDGES): label for label in known}
    for label in labels:
        if (core := label.strip(_EDGES)) and (twin := cores.setdefault(core, label)) != label:
            raise ValueError(f"{twin[:40]!r} and {label[:40]!r} differ only in punctuation. Correct one, or: {ADVICE}")
    was_split = any(len(row) > 1 for row in rows)
    marks = {mark for label in labels for mark in re.findall(r"[\W_]", label)}
    inner_words = Counter(word for label in labels for word in re.findall(r" \w+(?= )", label))
    marks |= {word + " " for word, _ in inner_words.most_common(1)}  # as in `a, b and c`
    for mark in sorted(marks):
        if suspects := _joined(labels, cores, mark, was_split):
            raise ValueError(f"{suspects[0][:40]!r} may be one tag or several. {ADVICE}")
    if labels:
        _check_remnants(rows)
        _check_scores(rows)


def check_shared(cells: sparse.csr_matrix, names: Sequence[str]) -> None:
    """Refuse a column in which nearly every row has only labels of its own. It was not split, or holds no tags."""
    relevant = cells > 0
    shares_one = relevant @ (relevant.getnnz(axis=0) > 1) > 0
    n_tagged = np.count_nonzero(relevant.getnnz(axis=1))
    if n_tagged >= 20 and shares_one.sum() < n_tagged / 5:
        raise ValueError(f"nearly every row has a label of its own, such as {max(names, key=len)[:60]!r}. {ADVICE}")


def check_outer_rows(values: np.ndarray, names: Sequence[str]) -> None:
    """Refuse a first or last row of counts or means: most of its numbers are none of the few that other rows have."""
    outer = [0, 1, len(values) - 2, len(values) - 1]
    if len(values) < 30 or values.shape[1] < 2 or len(usual := pd.unique(values[2:-2].ravel())) > MOST_LEVELS:
        return
    is_new = ~np.isin(values[outer], usual) & ~np.isnan(values[outer])
    for place in np.flatnonzero(is_new.mean(axis=1) > 0.5)[:1]:
        problem = "this row is unlike the others, and may hold totals. Delete it, or give --grades if it is data"
        raise CellError(names[is_new[place].argmax()], outer[place], problem)


def check_direction(values: Matrix, names: Sequence[str]) -> None:
    """Refuse numbers that count up from 1 in nearly every row, since ranks would be learned backwards as grades.

    It is for labels that go past 1.
    """
    q = values.shape[1]
    if is_sparse(values):
        telling = np.flatnonzero((values > 1).getnnz(axis=1))[: 3 + 5_000_000 // max(q, 1)]
        values = values.tocsr()[telling].toarray()
    is_placed = (values > 0) & ~((values > q) & (values == np.nanmax(values, initial=0)))  # 99 may mean "not ranked"
    places = np.where(is_placed, values, np.inf)[(is_placed & (values > 1)).any(axis=1)][:5000]
    is_placed = np.isfinite(places)
    # However ties are counted, a rank is at most the number of labels that are no worse.
    counts_up = ((places <= rankdata(places, "max", axis=1)) & (np.where(is_placed, places, 0) % 1 == 0)) | ~is_placed
    is_averaged = (places == rankdata(places, axis=1)) | ~is_placed
    is_ranking = (counts_up.all(axis=1) & (places == 1).any(axis=1)) | is_averaged.all(axis=1)
    advice = "Give --ranks (ranks=True) if 1 is best, or --grades (ranks=False) if larger is better"
    if len(places) and is_ranking.mean() >= 0.9 and (len(places) > 2 or (values > 0).all()):
        raise ValueError(f"the rows of labels count up from 1, so they may be ranks or grades. {advice}")
    if all(re.search("(?i)(?<![a-z])rank", name) for name in names):
        raise ValueError(f"the labels are named as ranks are, and may be ranks or grades. {advice}")


BLANK_ADVICE = "Give --blank unknown (blank='unknown') if nobody judged them, or --blank irrelevant if no label applies"


def check_blanks(is_blank: np.ndarray) -> None:
    """A few rows with no tag have none. A third of the rows, or a long run at the end, may never have been tagged."""
    at_end = int(np.argmin(is_blank[::-1]))
    is_many = is_blank.sum() >= max(10, len(is_blank) / 3) or at_end >= max(10, len(is_blank) / 10)
    if is_many and not is_blank.all():
        raise ValueError(f"{is_blank.sum()} of {len(is_blank)} rows have no tags. {BLANK_ADVICE}")
