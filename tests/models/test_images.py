"""An encoder must see what a viewer shows."""

import io

import numpy as np
import pytest

from prompt_opt.features.images import opened_image

Image = pytest.importorskip("PIL.Image")
RAMP = np.tile(np.arange(256), (4, 1))


def seen(array, kind="TIFF"):
    Image.fromarray(array).save(content := io.BytesIO(), kind)
    return np.asarray(opened_image(content.getvalue()))


@pytest.mark.parametrize(
    "array",
    [
        RAMP.astype(np.uint8),
        (RAMP * 257).astype(np.uint16),
        (RAMP * 257).astype(np.int32),
        (RAMP / 255).astype(np.float32),
        (RAMP * 9.0 - 1000).astype(np.float32),
    ],
    ids=["8 bits", "16 bits", "32 bits", "floats", "signed"],
)
def test_grey_levels_of_any_depth(array):
    assert (seen(array) == RAMP[..., None]).all()


@pytest.mark.parametrize("ink, paper", [(0, 255), (255, 0)])
def test_a_transparent_drawing_stands_out(ink, paper):
    drawing = np.full((2, 2, 4), ink, np.uint8)
    drawing[..., 3] = [[255, 0], [0, 0]]
    assert seen(drawing, "PNG")[..., 0].tolist() == [[ink, paper], [paper, paper]]
