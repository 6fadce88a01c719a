"""New rows in the forms that a program has at hand: dicts, or bare strings."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from prompt_opt.common.tables import brief
from prompt_opt.features.columns import other_slots
from prompt_opt.features.pretrained import Picture
from prompt_opt.features.slots import Columns, Words


def as_rows(X: Any, columns: Columns) -> Any:
    """Dicts as a table, and strings as the cells of the one column of text. A table or a matrix passes as it is."""
    if isinstance(X, str) or (isinstance(X, Mapping) and not all(map(np.ndim, X.values()))):
        X = [X]
    cells = list(X) if isinstance(X, list | tuple) or getattr(X, "ndim", 0) == 1 else []
    if cells and all(isinstance(cell, Mapping) for cell in cells):
        return pd.DataFrame(cells, dtype=object)
    if not any(isinstance(cell, str) for cell in cells):
        return X
    slots = other_slots(columns)
    text = [name for name in slots if isinstance(slots[name], Words | Picture) or len(columns) == 1]
    if len(text) != 1:
        raise ValueError(
            f"Strings need a model with one column of text. Give dicts with the keys {brief(list(columns))}."
        )
    return pd.DataFrame({text[0]: cells}, dtype=object).reindex(columns=list(columns))
