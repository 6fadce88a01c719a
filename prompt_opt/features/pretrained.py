"""Pretrained encoders, and the slots that they fill: for text beside its words, and for pictures."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import gen_batches

from prompt_opt.common.cells import MISSING, CellError, distinct, texts
from prompt_opt.common.matrices import side_by_side
from prompt_opt.common.progress import progress_bar
from prompt_opt.common.types import Matrix
from prompt_opt.features.columns import other_slots
from prompt_opt.features.embedding_cache import cached_vectors
from prompt_opt.features.images import embed_images, image_network, opened_image
from prompt_opt.features.networks import embed_texts, library, model_folder, revision_of, takes_images, text_network
from prompt_opt.features.roles import holds_image_paths
from prompt_opt.features.slots import Columns, Slot, Words
from prompt_opt.features.words import tokens

ENGLISH = "sentence-transformers/all-mpnet-base-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
PICTURES = "facebook/dinov2-small"
PROBE_TOLERANCE = 0.02
_PROBE = "Cattle graze below a mountain, beside a road."
_ENGLISH_WORDS = frozenset(
    tokens("the and of to that it for with you this my is have not how what was are be can from")
)


@dataclass(frozen=True, eq=False)
class Encoder:
    """A pretrained network by its name and revision. `probe` is its vector for a fixed input."""

    name: str
    revision: str
    is_for_images: bool
    probe: np.ndarray
    tuned: np.ndarray | None = None  # the bytes of a safetensors file of fine-tuned weights
    sees_whole: bool = False  # as in `embed_images`

    @classmethod
    def named(cls, name: str) -> "Encoder":
        name = str(Path(name).resolve()) if Path(name).is_dir() else name
        encoder = cls(name, revision_of(name), takes_images(model_folder(name)), np.empty(0), sees_whole=True)
        try:
            return encoder.probed()
        except (ValueError, TypeError, AttributeError, LookupError) as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise ValueError(f"The encoder {name!r} cannot embed a text or an image by itself ({cause}).") from error

    def probed(self) -> "Encoder":
        def compute(_: list[int]) -> Iterator[tuple[Sequence[int], np.ndarray]]:
            found = self._probe_now()
            if not np.linalg.norm(found - self._probe_now()) < PROBE_TOLERANCE:
                raise ValueError("it gives other vectors each time")
            yield [0], found

        (vector,) = cached_vectors(self._identity, [b"probe"], compute)
        return replace(self, probe=vector)

    @cached_property
    def _tuned_bytes(self) -> bytes | None:
        return None if self.tuned is None else self.tuned.tobytes()

    @cached_property
    def _identity(self) -> str:
        content = f"{self.revision} {self.sees_whole}".encode() + (self._tuned_bytes or b"")
        return hashlib.sha256(content).hexdigest()[:32]

    @property
    def folder(self) -> Path:
        return model_folder(self.name, self.revision)

    def _embed(self, items: Sequence[Any]) -> np.ndarray:
        if self.is_for_images:
            return embed_images(image_network(self.folder, self.revision), items, self.sees_whole)
        return embed_texts(text_network(self.folder, self.revision, self._tuned_bytes), items)

    def _probe_now(self) -> np.ndarray:
        image = library("PIL.Image").radial_gradient("L").convert("RGB") if self.is_for_images else None
        return self._embed([image or _PROBE])

    def check(self) -> None:
        """Raise unless the network still gives the vectors that it gave in training."""
        found = self._probe_now()[0]
        if found.shape != self.probe.shape or np.linalg.norm(found - self.probe) > PROBE_TOLERANCE:
            raise ValueError(
                f"The encoder {self.name!r} no longer gives the vectors that this model learned from. Restore its "
                f"revision {self.revision} and the libraries that ran it, or fit the model again."
            )

    def vectors(
        self, digests: Sequence[bytes], item_at: Callable[[int], Any], size_at: Callable[[int], int]
    ) -> np.ndarray:
        """The vectors of the items with these digests. Items of like size share a batch, which spares padding."""

        def compute(places: list[int]) -> Iterator[tuple[Sequence[int], np.ndarray]]:
            places = sorted(places, key=size_at)
            with progress_bar(f"encoding with {Path(self.name).name}", total=len(places)) as bar:
                for span in gen_batches(len(places), 16 if self.is_for_images else 128):
                    yield places[span], self._embed(list(map(item_at, places[span])))
                    bar.update(len(places[span]))

        return cached_vectors(self._identity, digests, compute).reshape(len(digests), len(self.probe))

    def of_texts(self, texts: Sequence[str]) -> np.ndarray:
        digests = [hashlib.sha256(text.encode(errors="replace")).digest() for text in texts]
        return self.vectors(digests, texts.__getitem__, lambda place: len(texts[place]))


def _by_distinct(cells: pd.Series, encode: Callable[[list[str]], np.ndarray]) -> np.ndarray:
    """Encode each different cell once. A missing one gets zeros."""
    values, places = distinct(cells)
    present = np.array([value not in MISSING for value in values], dtype=bool)
    found = encode([value for value in values if value not in MISSING])
    vectors = np.zeros((len(values), found.shape[1]))
    vectors[present] = found
    return vectors[places]


def _dimension_names(column: str, encoder: Encoder) -> list[str]:
    return [f"{column}: embedding {j}" for j in range(len(encoder.probe))]


@dataclass(frozen=True)
class EmbeddedText(Words):
    """A text's words and then its embedding, each of unit length."""

    encoder: Encoder = field(default=None, compare=False)  # type: ignore[assignment]

    @property
    def role(self) -> str:  # type: ignore[override]
        return f"text, with {'a fine-tuned ' * (self.encoder.tuned is not None)}{self.encoder.name}"

    def names(self, column: str) -> list[str]:
        return super().names(column) + _dimension_names(column, self.encoder)

    def __call__(self, cells: pd.Series) -> Matrix:
        return side_by_side(super().__call__(cells), _by_distinct(cells, self.encoder.of_texts))


@dataclass(frozen=True)
class Picture(Slot):
    """The embedding of the image at each cell's path."""

    encoder: Encoder
    fixed_white: bool = True  # as in `opened_image`
    is_scaled = True

    @property
    def role(self) -> str:
        return f"picture, with {self.encoder.name}"

    def names(self, column: str) -> list[str]:
        return _dimension_names(column, self.encoder)

    def __call__(self, cells: pd.Series) -> Matrix:
        def read(path: str, convert: Callable[[bytes], Any]) -> Any:
            try:
                return convert(Path(path).read_bytes())
            except (OSError, ValueError, SyntaxError, library("PIL.Image").DecompressionBombError) as error:
                cause = "is missing" if isinstance(error, FileNotFoundError) else "cannot be read as an image"
                raise CellError(cells.name, list(texts(cells)).index(path), f"{path} {cause}") from error

        def encode(paths: list[str]) -> np.ndarray:
            rule = b"fixed white" * self.fixed_white  # the cache must not mix the two
            digests = [read(path, lambda content: hashlib.sha256(rule + content).digest()) for path in paths]
            opened = partial(opened_image, fixed_white=self.fixed_white)
            return self.encoder.vectors(digests, lambda place: read(paths[place], opened), int)

        return _by_distinct(cells, encode)


def is_english(cells: pd.Series) -> bool:
    """Whether nearly all of a column is English: in Latin letters, and with its commonest words in any long text."""
    sample = [tokens(text) for text in texts(cells.iloc[:: -(-len(cells) // 1000)])]
    words = [word for each in sample for word in each if word.isalpha()]
    if not words or np.mean([word.isascii() for word in words]) < 0.98:
        return False
    long = [each for each in sample if len(each) >= 12]
    if len(long) >= 10:
        return bool(np.mean([not _ENGLISH_WORDS.isdisjoint(each) for each in long]) > 0.85)
    return bool(np.mean([word in _ENGLISH_WORDS for word in words]) > 0.04)


def encoded_slot(slot: Slot | None, cells: pd.Series, name: str) -> Slot | None:
    """The slot that a column gets once there is an encoder. `name` may be "auto".

    A text model leaves pictures to the default image model. An image model leaves text to its words.
    """
    if holds_image_paths(cells):
        given = None if name == "auto" else Encoder.named(name)
        return Picture(given if given and given.is_for_images else Encoder.named(PICTURES))
    if not isinstance(slot, Words):
        return slot
    encoder = Encoder.named(name if name != "auto" else ENGLISH if is_english(cells) else MULTILINGUAL)
    return slot if encoder.is_for_images else EmbeddedText(encoder=encoder)


def embedding_spans(columns: Columns) -> dict[str, slice]:
    """Where each column's embedding stands among the features."""
    spans = {}
    end = 0
    for name, slot in columns.items() if other_slots(columns) else ():
        end += len(slot.names(name))
        if isinstance(slot, EmbeddedText | Picture):
            spans[name] = slice(end - len(slot.encoder.probe), end)
    return spans
