"""The named public data sets: pinned addresses, checksums and the download cache."""

import csv
import hashlib
import os
from dataclasses import replace
from functools import cache
from importlib import resources
from pathlib import Path
from typing import NamedTuple

import numpy as np

from prompt_opt.datasets.dataset import Dataset
from prompt_opt.datasets.recipes import RECIPES, joined_parts
from prompt_opt.features.slots import NUMBER

REAL_ORDERS = ("emotion6", "painting", "semeval2007", "water-quality", "sjaffe", "sbu-3dfe")
UNAVAILABLE = ("msra", "eurlex-sm", "eurlex-dc", "mediamill")
# Columns that give a label away, and that label, all counted from 0.
LEAKS = {"rcv1-s1": ((3,), 32), "rcv1-s2": ((0, 1, 2, 3, 4, 13, 72, 96, 100, 121, 371), 21)}


class Source(NamedTuple):
    name: str
    file: str
    sha256: str
    url: str
    creators: str


@cache
def sources() -> tuple[Source, ...]:
    """Every file of every set, a training part before its test part."""
    text = resources.files("prompt_opt.datasets").joinpath("sources.csv").read_text("utf-8")
    return tuple(Source(**row) for row in csv.DictReader(text.splitlines()))


def dataset_names() -> list[str]:
    """The names that `load_dataset` takes.

    Returns
    -------
    list of str

    Examples
    --------
    >>> "yeast" in dataset_names()
    True
    """
    return sorted({source.name for source in sources()})


def has_real_orders(name: str) -> bool:
    """Whether a public set has grades of its own."""
    return name in REAL_ORDERS or name.startswith(("aslib", "brighter", "kebi", "political"))


def cache_folder() -> Path:
    """`PROMPT_OPT_DATA`, or the user's cache."""
    import pooch

    return Path(os.environ.get("PROMPT_OPT_DATA") or pooch.os_cache("prompt-opt")).expanduser()


def why_unavailable(name: str) -> str:
    """The rest of a sentence about one of `UNAVAILABLE`."""
    if name == "msra":
        return "has no public copy"
    return "is in the R package mldr.datasets, at no address that can be pinned: export it as ARFF and give that file"


def _files(name: str) -> dict[Path, Source]:
    files = {cache_folder() / name / source.file: source for source in sources() if source.name == name}
    if not files:
        reason = why_unavailable(name) if name in UNAVAILABLE else "is unknown"
        raise ValueError(f"The data set {name!r} {reason}. The names are {', '.join(dataset_names())}.")
    return files


def is_cached(name: str) -> bool:
    """Whether the set's files are in the cache.

    Parameters
    ----------
    name : str

    Returns
    -------
    bool

    Examples
    --------
    >>> at_hand = [name for name in dataset_names() if is_cached(name)]
    """
    return all(path.is_file() for path in _files(name))


def _fetch(files: dict[Path, Source], download: bool) -> None:
    import pooch

    wanted = {
        path: source
        for path, source in files.items()
        if not (path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == source.sha256)
    }
    try:
        for path, source in wanted.items():
            if not download:
                raise OSError("downloading is off")
            pooch.retrieve(
                source.url,
                f"sha256:{source.sha256}",
                path.name,
                path.parent,
                downloader=pooch.HTTPDownloader(timeout=30),
            )
    except (OSError, ValueError) as error:
        mismatch = "does not match the known hash" in str(error)  # pooch has no exception of its own for this
        cause = "its checksum is wrong" if mismatch else f"{type(error).__name__}: {error}"[:150]
        steps = "; ".join(
            f"save {source.url} as {path}" + (", which is damaged" if path.exists() else "")
            for path, source in wanted.items()
        )
        raise OSError(
            f"Could not get {source.file} ({cause}). To go on offline, {steps}. PROMPT_OPT_DATA moves the cache."
        ) from error


def load_dataset(name: str, *, download: bool = True, as_published: bool = False) -> Dataset:
    """Load a public set, from the cache or its pinned address. Mostly zero features come as CSR.

    The X of semeval2007, goemotions and the BRIGHTER sets is a vector of texts, which `TableRanker` takes. The
    `aslib-*` sets come as a `Scenario`.

    Parameters
    ----------
    name : str
        One of `dataset_names()`.
    download : bool
        False raises OSError in place of a download.
    as_published : bool
        Keep the columns of the two rcv1 sets that give a label away. By default they are dropped.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> if is_cached("emotions"):
    ...     assert load_dataset("emotions").Y.shape == (593, 6)
    """
    files = _files(name.lower())
    _fetch(files, download)
    recipe = RECIPES.get(name.lower()) or RECIPES.get(name.lower().partition("-")[0], joined_parts)
    data = recipe(list(files))
    notes = [f"created by {next(iter(files.values())).creators}", *data.notes]
    if name.lower() in LEAKS:
        columns, label = LEAKS[name.lower()]
        fate = "kept as published" if as_published else "dropped"
        notes.append(f"columns {list(columns)} give label {label} away, counting from 0, and are {fate}")
        if not as_published:
            kept = np.delete(np.arange(data.X.shape[1]), columns)
            names = [data.feature_names[j] for j in kept]
            data = replace(data, X=data.X[:, kept], feature_names=names, columns=dict.fromkeys(names, NUMBER))
    return replace(data, name=name.lower(), notes=notes)
