"""The embedded data set, made from scikit-learn's bundled digits (Alpaydin and Kaynak)."""

import numpy as np
from sklearn.utils import check_random_state

from prompt_opt.common.checks import check_count
from prompt_opt.common.types import Seed
from prompt_opt.datasets.dataset import Dataset

BRIGHTNESS = (0.45, 0.7, 1.0)


def load_ranked_digits(n_samples: int = 1200, random_state: Seed = 0) -> Dataset:
    """Canvases of 8 × 24 pixels with one to three different digits; a brighter digit is more relevant.

    Parameters
    ----------
    n_samples : int
    random_state : int

    Returns
    -------
    Dataset

    Examples
    --------
    >>> load_ranked_digits(5).Y.shape
    (5, 10)
    """
    from sklearn.datasets import load_digits

    digits = load_digits()
    rng = check_random_state(random_state)
    examples = [digits.images[digits.target == digit] / 16 for digit in range(10)]
    canvases = np.zeros((check_count("n_samples", n_samples), 8, 3, 8))
    Y = np.zeros((n_samples, 10))
    for canvas, grades in zip(canvases, Y, strict=True):
        count = rng.choice([1, 2, 3], p=[0.2, 0.4, 0.4])
        shown = zip(rng.permutation(10), rng.permutation(3), BRIGHTNESS[-count:], strict=False)
        for grade, (digit, place, brightness) in enumerate(shown, 1):
            canvas[:, place] = brightness * examples[digit][rng.randint(len(examples[digit]))]
            grades[digit] = grade
    pixels = [f"pixel_{row}_{column}" for row in range(8) for column in range(24)]
    return Dataset(canvases.reshape(n_samples, -1), Y, list("0123456789"), pixels, "ranked-digits")
