"""From an image file to its embedding."""

import io
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.preprocessing import normalize

from prompt_opt.features.networks import device, library

_WHITES = (1, 255, 4095, 65535)  # of floats, and of 8, 12 and 16 bits


def _in_eight_bits(image: Any, white: float | None) -> Any:
    """Grey levels from 0 to `white`, or else to the least usual white that holds them, or over their own range."""
    values = np.asarray(image, dtype=np.float64)
    finite = values[np.isfinite(values)]
    black, brightest = (finite.min(), finite.max()) if finite.size else (0, 1)
    if black >= 0 and brightest <= _WHITES[-1]:
        black, brightest = 0, white or next(each for each in _WHITES if brightest <= each)
    levels = np.nan_to_num((values - black) / (brightest - black or 1)).clip(0, 1)
    return library("PIL.Image").fromarray(np.round(255 * levels).astype(np.uint8))


def _on_a_background(image: Any) -> Any:
    """A transparent picture on white, or on black if it is itself white."""
    image = image.convert("RGBA")
    grey, opacity = np.moveaxis(np.asarray(image.convert("LA"), dtype=np.float32), -1, 0)
    is_white = (grey * opacity).sum() > 230 * opacity.sum()
    background = library("PIL.Image").new("RGBA", image.size, "black" if is_white else "white")
    return library("PIL.Image").alpha_composite(background, image)


def opened_image(content: bytes, fixed_white: bool = True) -> Any:
    """The picture upright and in colour, as a viewer shows it. A model up to format 4 learned with no `fixed_white`."""
    stored = library("PIL.Image").open(io.BytesIO(content))
    has_16_bits = stored.mode.startswith("I;16") or stored.format == "PNG"
    image = library("PIL.ImageOps").exif_transpose(stored)
    if image.mode.startswith(("I", "F")):
        image = _in_eight_bits(image, 65535 if has_16_bits and fixed_white else None)
    if image.has_transparency_data:
        image = _on_a_background(image)
    return image.convert("RGB")


class ImageNetwork(NamedTuple):
    processor: Any
    network: Any
    size: tuple[int, int]  # the width and height of what the network is given
    has_trained_pooler: bool


@lru_cache(maxsize=1)
def image_network(folder: Path, revision: str) -> ImageNetwork:
    """`revision` tells a folder's states apart."""
    transformers = library("transformers")
    transformers.utils.logging.disable_progress_bar()
    processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    network, report = transformers.AutoModel.from_pretrained(
        folder, trust_remote_code=False, use_safetensors=True, output_loading_info=True
    )
    # The library fills in missing weights at random. A classifier's checkpoint often has no pooler.
    missing = [name for name in report["missing_keys"] if not name.endswith(("num_batches_tracked", "mask_token"))]
    if untrained := [name for name in missing if "pooler" not in name]:
        raise ValueError(f"it lacks the weights {untrained[0]!r}")
    square = processor(images=[library("PIL.Image").new("RGB", (256, 256))], return_tensors="pt")
    height, width = square["pixel_values"].shape[-2:]
    return ImageNetwork(processor, network.to(device()).eval(), (width, height), not missing)


def _pooled(model: ImageNetwork, found: Any) -> Any:
    """The model's own summary of each image. Failing that, its class token, or else the mean over the image."""
    if model.has_trained_pooler and getattr(found, "pooler_output", None) is not None:
        return found.pooler_output.flatten(1)
    states = found.last_hidden_state
    if states.ndim == 4:
        return states.mean(dim=(2, 3))
    has_class_token = any("cls_token" in name for name, _ in model.network.named_parameters())
    return states[:, 0] if has_class_token else states.mean(dim=1)


def embed_images(model: ImageNetwork, images: Sequence[Any], whole: bool = True) -> np.ndarray:
    """A vector of unit length for each image.

    The `whole` image is scaled to the network's size. Otherwise the network gets its middle, and a transformer is read
    by its first token, which is what a model up to format 3 learned from.
    """
    options = {"do_resize": False, "do_center_crop": False} if whole else {}
    if whole:
        images = [image.resize(model.size, library("PIL.Image").Resampling.BICUBIC) for image in images]
    inputs = model.processor(images=list(images), return_tensors="pt", **options)
    pixels = inputs["pixel_values"].to(model.network.device, model.network.dtype)
    # A model of both text and images, such as CLIP, has a method for images alone.
    run = getattr(model.network, "get_image_features", model.network)
    with library("torch").inference_mode():
        found = run(pixel_values=pixels)
    by_first_token = not whole and found.last_hidden_state.ndim == 3
    pooled = found.last_hidden_state[:, 0] if by_first_token else _pooled(model, found)
    return normalize(pooled.float().cpu().numpy())
