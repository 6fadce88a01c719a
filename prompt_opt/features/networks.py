"""Finding and running a pretrained network. It needs the `encoders` extra, and never runs a model's own code."""

import hashlib
import json
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.preprocessing import normalize

from prompt_opt.common.extras import extra

# Weights come only as safetensors. Pickles and Python files are not even downloaded.
SAFE_FILES = ("*.json", "*.txt", "*.model", "*.safetensors")


def library(name: str) -> Any:
    return extra("encoders", "A pretrained encoder", name)


@cache
def _downloaded(name: str, revision: str | None) -> Path:
    hub = library("huggingface_hub")
    try:
        options = {"allow_patterns": list(SAFE_FILES), "ignore_patterns": ["onnx/*", "openvino/*"]}
        return Path(hub.snapshot_download(name, revision=revision, **options))
    except (OSError, ValueError, hub.errors.HfHubHTTPError) as error:
        raise OSError(
            f"The encoder {name!r} is no folder, and could not be fetched from the Hugging Face hub "
            f"({type(error).__name__}). Check its name, such as sentence-transformers/all-MiniLM-L6-v2. With no "
            "network, download it elsewhere and give its folder."
        ) from error


def model_folder(name: str, revision: str | None = None) -> Path:
    """The folder itself, or the hub's copy at this commit."""
    folder = Path(name) if Path(name).is_dir() else _downloaded(name, revision)
    if not (any(folder.glob("*.safetensors")) and (folder / "config.json").is_file()):
        raise ValueError(
            f"The encoder {name!r} needs a config.json and weights as safetensors. A pickle is never loaded."
        )
    listing = folder / "modules.json"
    for module in json.loads(listing.read_bytes()) if listing.is_file() else ():
        part = folder / module["path"]
        is_pickled = any(part.glob("*.bin")) and not any(part.glob("*.safetensors"))
        if is_pickled or not module["type"].startswith("sentence_transformers."):
            raise ValueError(f"The encoder {name!r} needs code or a pickle for {module['type']}, which is never run.")
    if "model_type" not in json.loads((folder / "config.json").read_bytes()):
        raise ValueError(
            f"The encoder {name!r} is no model of the transformers library, as timm's are not. Choose one that is, "
            "such as microsoft/resnet-50 or facebook/dinov2-small."
        )
    return folder


def revision_of(name: str) -> str:
    """The hub's commit, or for a folder a digest of its files."""
    folder = model_folder(name)
    if not Path(name).is_dir():
        return folder.name
    digest = hashlib.sha256()
    for path in sorted(path for pattern in SAFE_FILES for path in folder.rglob(pattern)):
        with path.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()[:40]


def takes_images(folder: Path) -> bool:
    return (folder / "preprocessor_config.json").is_file() and not (folder / "modules.json").is_file()


def device() -> str:
    torch = library("torch")
    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


def new_text_network(folder: Path) -> Any:
    library("transformers").utils.logging.disable_progress_bar()
    options = {"trust_remote_code": False, "model_kwargs": {"use_safetensors": True}}
    return library("sentence_transformers").SentenceTransformer(str(folder), device=device(), **options)


@lru_cache(maxsize=2)
def text_network(folder: Path, revision: str, tuned: bytes | None) -> Any:
    """The network, with any fine-tuned weights in place of its own. `revision` tells a folder's states apart."""
    network = new_text_network(folder)
    if tuned is not None:
        network.float()  # as it was trained
        weights = library("safetensors.torch").load(tuned)
        if strangers := network.load_state_dict(weights, strict=False).unexpected_keys:
            raise ValueError(f"The fine-tuned weights {strangers[0]!r} have no place in this version of the encoder.")
    return network


def default_prompt(network: Any) -> str:
    """The words that the network puts before every text."""
    return network.prompts.get(network.default_prompt_name) or ""


def chunks(network: Any, text: str) -> list[str]:
    """The text in pieces of about equal length that the network takes whole."""
    tokenizer = network.tokenizer
    prompt = default_prompt(network)
    # Leave room for special tokens, for a word that is cut otherwise, and for the prompt.
    limit = max(1, network.max_seq_length - 8 - (len(tokenizer.tokenize(prompt)) if prompt else 0))
    if len(text.encode(errors="replace")) <= limit:
        return [text]
    found = tokenizer(
        text, add_special_tokens=False, return_offsets_mapping=tokenizer.is_fast, truncation=False, verbose=False
    )
    count = -(-len(found["input_ids"]) // limit)
    if count <= 1 or len(text) < count:
        return [text]
    # A tokenizer that is written in Python does not say where its tokens start, so its pieces are measured again.
    starts = [start for start, _ in found["offset_mapping"]] if tokenizer.is_fast else range(len(text))
    cuts = [starts[len(starts) * piece // count] for piece in range(1, count)]
    pieces = [text[first:end] for first, end in pairwise([0, *cuts, len(text)])]
    return pieces if tokenizer.is_fast else [each for piece in pieces for each in chunks(network, piece)]


def embed_texts(network: Any, texts: Sequence[str]) -> np.ndarray:
    """A vector of unit length for each text. A long text gets the mean of its chunks'."""
    pieces = [chunks(network, text) for text in texts]
    flat = [piece for each in pieces for piece in each]
    vectors = network.encode(flat, batch_size=32, normalize_embeddings=True, show_progress_bar=False)
    return normalize(np.add.reduceat(vectors, np.cumsum([0, *map(len, pieces[:-1])])))
