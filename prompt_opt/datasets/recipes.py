"""From each public set's files to a `Dataset`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from prompt_opt.common.matrices import compact, dense
from prompt_opt.datasets.dataset import Dataset
from prompt_opt.datasets.reading import read_dataset
from prompt_opt.datasets.scenarios import scenario
from prompt_opt.targets.grades import grades_from_ranks

EMOTIONS = ["anger", "disgust", "fear", "joy", "sadness", "surprise"]

RAW_TEXT = "X is raw text; learn a vocabulary on the training part alone"


def joined_parts(paths: Sequence[Path], labels: int | None = None) -> Dataset:
    """Files that say what their labels are, a training part before its test part."""
    parts = [read_dataset(path, labels) for path in paths if path.suffix != ".xml"]
    X = parts[0].X if len(parts) == 1 else np.vstack([dense(part.X) for part in parts])
    return replace(parts[0], X=compact(X), Y=np.vstack([part.Y for part in parts]), notes=[])


def official_parts(paths: Sequence[Path]) -> Dataset:
    """As `joined_parts`, where results are published for that very split."""
    training = read_dataset(paths[0])
    return replace(joined_parts(paths), n_train=len(training.Y))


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
    return Dataset(X, Y, EMOTIONS, ["headline"], notes=[RAW_TEXT])


def _texts(parts: Sequence[pd.DataFrame], Y: np.ndarray, label_names: list[str]) -> Dataset:
    """The official training, development and test parts. The first two together are the training part."""
    X = pd.concat(parts)["text"].to_numpy(object)
    return Dataset(X, Y, label_names, ["text"], n_train=len(X) - len(parts[-1]), notes=[RAW_TEXT])


def brighter(paths: Sequence[Path]) -> Dataset:
    """Texts with each emotion's intensity, from 0 to 3."""
    parts = [pd.read_csv(path, keep_default_na=False) for path in paths]
    grades = pd.concat(parts).drop(columns=["id", "text"])
    return _texts(parts, grades.to_numpy(np.float64), list(grades.columns))


def goemotions(paths: Sequence[Path]) -> Dataset:
    """Comments with the numbers of their emotions, and a last file of the emotions' names."""
    parts = [
        pd.read_csv(path, sep="\t", names=["text", "labels", "id"], dtype=str, na_filter=False) for path in paths[:-1]
    ]
    names = paths[-1].read_text("utf-8").split()
    marks = pd.concat(parts)["labels"].str.get_dummies(",")
    return _texts(parts, marks[[str(k) for k in range(len(names))]].to_numpy(np.float64), names)


def kebi(paths: Sequence[Path]) -> Dataset:
    """Features A1, A2 … and the ranks L1, L2 … of all labels, where 1 is best."""
    table = pd.read_csv(paths[0])
    ranks = table.filter(regex=r"^L\d+$")
    features = table.drop(columns=ranks.columns)
    return Dataset(features.to_numpy(np.float64), grades_from_ranks(ranks.to_numpy()), list(ranks), list(features))


def political(paths: Sequence[Path]) -> Dataset:
    """A survey's answers, of which 977 is a missing one, and each voter's ranks of six parties, where 1 is best."""
    table = pd.read_csv(paths[0]).drop(columns="caseid")
    ranks = table.iloc[:, -6:]
    features = pd.get_dummies(table.iloc[:, :-6].replace(977, np.nan))
    parties = [name.removeprefix("Pos. of ").removesuffix(" in Ranking") for name in ranks]
    return Dataset(features.to_numpy(np.float64), grades_from_ranks(ranks.to_numpy()), parties, list(features))


# By the name of a set, or of its family.
RECIPES: dict[str, Callable[[Sequence[Path]], Dataset]] = {
    "semeval2007": headlines,
    "brighter": brighter,
    "goemotions": goemotions,
    "kebi": kebi,
    "political": political,
    "aslib": scenario,
    "delicious": official_parts,
    "water-quality": partial(joined_parts, labels=-14),
    "sjaffe": above_an_even_share,
    "sbu-3dfe": above_an_even_share,
}
