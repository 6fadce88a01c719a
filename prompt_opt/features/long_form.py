"""Tables that have a line for each tag of an item."""

import numpy as np
import pandas as pd
from scipy import sparse

from prompt_opt.common.cells import distinct
from prompt_opt.features.roles import is_named_as_identifier
from prompt_opt.targets.columns import Labels
from prompt_opt.targets.grades import SparseGrades


def items_of_lines(features: pd.DataFrame, labels: Labels) -> np.ndarray | None:
    """Each line's item, if the table has a line for each tag: many lines are alike but for one tag, which differs."""
    if not labels.style.holds_tags or len(features) < 10 or np.diff(labels.grades.listed().start).max() > 1:
        return None
    kept = [cells for name, cells in features.items() if not (is_named_as_identifier(name) and _is_unique(cells))]
    items = np.zeros(len(features), np.int64)
    for cells in kept:
        items = pd.factorize(items * len(features) + distinct(cells)[1])[0]
        if items.max() >= 0.8 * len(features):
            return None
    tags = labels.grades.as_csr() @ np.arange(1, labels.grades.shape[1] + 1)
    repeats = pd.DataFrame({"item": items, "tag": tags}).duplicated().mean()
    return items if items.max() >= 4 and repeats <= 0.02 else None


def _is_unique(cells: pd.Series) -> bool:
    return len(distinct(cells)[0]) >= len(cells)


def joined_lines(labels: Labels, items: np.ndarray) -> Labels:
    """A row for each item. If the tags are ordered, an item's earlier lines are better."""
    later_lines = pd.Series(items).groupby(items).cumcount(ascending=False).to_numpy()
    of_item = sparse.csr_matrix((1.0 + later_lines, (items, np.arange(len(items)))))
    cells = (of_item @ labels.grades.as_csr()).sorted_indices()
    grades = SparseGrades(cells if labels.style.ordered_tags else cells.sign(), labels.grades.label_names)
    note = f"{len(items)} lines, one for each tag, are joined into {len(grades)} items; --tag-separator prevents it"
    return labels._replace(grades=grades, notes=[note, *labels.notes])
