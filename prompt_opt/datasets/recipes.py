"""From each public set's files to a `Dataset`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from prompt_opt.common.matrices import compact
from prompt_opt.datasets.dataset import Dataset
from prompt_opt.datasets.reading import read_dataset

EMOTIONS = ["anger", "disgust", "fear", "joy", "sadness", "surprise"]


def joined_parts(paths: Sequence[Path], labels: int | None = None) -> Dataset:
    """Files that say what their labels are, a training part before its test part."""
    parts = [read_dataset(path, labels) for path in paths if path.suffix != ".xml"]
    X = parts[0].X if len(parts) == 1 else np.vstack([part.X for part in parts])
    return replace(parts[0], X=compact(X), Y=np.vstack([part.Y for part in parts]), notes=[])


def above_an_even_share(paths: Sequence[Path]) -> Dataset:
    """Degrees that sum to 1 and are never 0. A label is relevant past 1/q, and keeps its degree as its grade."""
    data = joined_parts(paths)
    return replace(data, Y=np.where(1 / data.Y.shape[1] + 1e-9 < data.Y, data.Y, 0))


def headlines(paths: Sequence[Path]) -> Dataset:
    """SemEval's XML files of text, each followed by its lines of an id and six scores. X is a vector of text."""
    texts = dict[int, str]()
    scores = dict[int, np.ndarray]()
    for corpus, gold in zip(paths[::2], paths[1::2], strict=True):
        texts |= {int(each.attrib["id"]): each.text or "" for each in ElementTree.parse(corpus).iter("instance")}
        scores |= {int(row[0]): row[1:] for row in np.loadtxt(gold)}
    X = np.array(list(texts.values()), dtype="O")
    Y = np.array([scores[number] for number in texts])
    return Dataset(X, Y, EMOTIONS, ["headline"], notes=["X is raw text; learn a vocabulary on the training part alone"])


RECIPES: dict[str, Callable[[Sequence[Path]], Dataset]] = {
    "semeval2007": headlines,
    "water-quality": partial(joined_parts, labels=-14),
    "sjaffe": above_an_even_share,
    "sbu-3dfe": above_an_even_share,
}
