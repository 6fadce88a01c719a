"""Embeddings on disk, by model and content, so that folds, studies and reruns pay for each only once."""

import os
import sqlite3
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np

_CREATE = "CREATE TABLE IF NOT EXISTS vectors (content BLOB PRIMARY KEY, vector BLOB, checksum INTEGER)"


def _path(model: str) -> Path:
    """The model's database under `PROMPT_OPT_CACHE` or the user's cache."""
    import pooch

    cache = Path(os.environ.get("PROMPT_OPT_CACHE") or pooch.os_cache("prompt-opt")).expanduser()
    return cache / "embeddings" / f"{model}.sqlite"


@contextmanager
def _optional(path: Path) -> Iterator[None]:
    """A cache that is full, locked or read-only costs only time. A damaged one is deleted, and so begun again."""
    try:
        yield
    except (OSError, sqlite3.OperationalError):
        pass
    except sqlite3.DatabaseError:
        with suppress(OSError):
            path.unlink()


@contextmanager
def _connection(path: Path) -> Iterator[sqlite3.Connection]:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)  # a vector gives much of its text away
    with closing(sqlite3.connect(path, timeout=60)) as database, database:
        database.execute(_CREATE)
        yield database


def cached_vectors(
    model: str, contents: Sequence[bytes], compute: Callable[[list[int]], Iterator[tuple[Sequence[int], np.ndarray]]]
) -> np.ndarray:
    """A vector for each content's digest. `compute` gets the places of those that are not stored, and yields batches.

    Each batch is stored as it comes, so an interrupted run loses little.
    """
    path = _path(model)
    vectors: dict[int, np.ndarray] = {}
    with _optional(path), _connection(path) as database:
        for place, content in enumerate(contents):
            row = database.execute("SELECT vector, checksum FROM vectors WHERE content = ?", (content,)).fetchone()
            if row and isinstance(row[0], bytes) and zlib.crc32(row[0]) == row[1]:  # SQLite checks no content
                vectors[place] = np.frombuffer(row[0], "<f4")
    missing = [place for place in range(len(contents)) if place not in vectors]
    for places, batch in compute(missing) if missing else ():
        vectors.update(zip(places, batch.astype("<f4", order="C"), strict=True))
        rows = [(contents[place], vectors[place].tobytes(), zlib.crc32(vectors[place].data)) for place in places]
        with _optional(path), _connection(path) as database:
            database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)
    return np.array([vectors[place] for place in range(len(contents))], dtype=np.float64)
