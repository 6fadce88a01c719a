"""Embeddings on disk, by model and content, so that folds, studies and reruns pay for each only once."""

import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pooch


def _connection(model: str) -> sqlite3.Connection:
    """The model's database under `PROMPT_OPT_CACHE` or the user's cache, or one in memory if that is not usable."""
    folder = Path(os.environ.get("PROMPT_OPT_CACHE") or pooch.os_cache("prompt-opt")).expanduser() / "embeddings"
    create = "CREATE TABLE IF NOT EXISTS vectors (content BLOB PRIMARY KEY, vector BLOB)"
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)  # a vector gives much of its text away
        database = sqlite3.connect(folder / f"{model}.sqlite", timeout=60)
        database.execute(create)
    except (OSError, sqlite3.Error):
        database = sqlite3.connect(":memory:")
        database.execute(create)
    return database


def cached_vectors(
    model: str, contents: Sequence[bytes], compute: Callable[[list[int]], Iterator[tuple[Sequence[int], np.ndarray]]]
) -> np.ndarray:
    """A vector for each content's digest. `compute` gets the places of those that are not stored, and yields batches.

    Each batch is stored as it comes, so an interrupted run loses little.
    """
    vectors: dict[int, np.ndarray] = {}
    with closing(_connection(model)) as database:
        for place, content in enumerate(contents):
            if row := database.execute("SELECT vector FROM vectors WHERE content = ?", (content,)).fetchone():
                vectors[place] = np.frombuffer(row[0], "<f4")
        missing = [place for place in range(len(contents)) if place not in vectors]
        for places, batch in compute(missing) if missing else ():
            vectors.update(zip(places, batch.astype("<f4"), strict=True))
            with suppress(sqlite3.Error), database:  # a full or read-only disk costs only time
                rows = [(contents[place], vectors[place].tobytes()) for place in places]
                database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
    return np.array([vectors[place] for place in range(len(contents))], dtype=np.float64)
