"""The tables of text that several benchmarks share, each split into training and test rows."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from prompt_opt.common.matrices import dense
from prompt_opt.datasets import load_dataset, read_dataset
from support.speed_problems import SHARED

BRIGHTER = tuple(f"brighter-{language}" for language in ("eng", "deu", "esp", "chn", "arq"))
# Sets with no official split train on their first rows.
FIRST_ROWS = {"cooking": 2000, "semeval2007": 1000}
SPLITS_NOTE = (
    "BRIGHTER and GoEmotions train on their official training and development rows, and are tested on their official "
    "test rows. cooking (fastText's cooking.valid) trains on its first 2,000 rows and semeval2007 on its first 1,000."
)


class Split(NamedTuple):
    X: pd.DataFrame  # one column of text
    Y: pd.DataFrame  # grades, under the labels' names
    X_test: pd.DataFrame
    Y_test: np.ndarray


def text_split(name: str) -> Split:
    data = read_dataset(SHARED / "user-files" / "cooking.valid") if name == "cooking" else load_dataset(name)
    X = pd.DataFrame({"text": data.X}) if data.table is None else data.table[["text"]]
    Y = pd.DataFrame(dense(data.Y), columns=data.label_names)
    end = FIRST_ROWS.get(name) or data.n_train
    return Split(X[:end], Y[:end], X[end:], Y[end:].to_numpy())
