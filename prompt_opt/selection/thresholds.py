"""What a `threshold` may ask for, and the summary of held-out rows from which any of them is found with no refit.

docs/thresholds.md states the promises.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Real
from typing import TypeAlias, cast

import numpy as np
from scipy.special import betaincinv, expit, logit

from prompt_opt.selection.cuts import MEASURES, best_cut
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.weights import as_groups

Threshold: TypeAlias = float | str | None
Cut: TypeAlias = float | np.ndarray | None  # in log-odds, or one for each label. None leaves the scores' own threshold

NAMES = (*MEASURES, "macro_f1")
GRID = np.arange(-20, 12, 1 / 32)  # the cuts that a promise may take, in log-odds
RISK = 0.1  # that a promise of precision is broken
LOWEST_PRECISION_CUT = -4.0
PRIOR_EXAMPLES = 30  # a tag with this many has its cut halfway between its own and the common one


def parsed(threshold: float | str) -> tuple[str, float]:
    """The kind of threshold, and its level if it has one."""
    if isinstance(threshold, str) and threshold in NAMES:
        return threshold, np.nan
    written = str(threshold) if isinstance(threshold, str | Real) else ""
    if match := re.fullmatch(r"\s*(?:(recall|precision)\s*:\s*)?([-+.\de]+)\s*", written):
        with suppress(ValueError):
            if 0 < (level := float(match[2])) < 1:
                return match[1] or "probability", level
    raise ValueError(
        f"threshold must be a probability, 'recall:0.9' or 'precision:0.9' with any level between 0 and 1, or one of "
        f"{list(NAMES)}; got {threshold!r}."
    )


def _above(log_odds: np.ndarray, worth: np.ndarray) -> np.ndarray:
    """For each cut of the grid, the worth of the cells that are above it."""
    passed = np.searchsorted(GRID, log_odds)  # how many cuts a cell is above
    return np.bincount(passed, worth, len(GRID) + 1)[::-1].cumsum()[::-1][1:]


def _as_independent(weights: np.ndarray, units: np.ndarray) -> np.ndarray:
    """The rows' weights, scaled so that their sum is Kish's effective number of units."""
    totals = np.bincount(units, weights)
    return weights * (totals.sum() / max(totals @ totals, 1e-300))


def _recalls(rows: Instances, log_odds: np.ndarray, is_reachable: np.ndarray) -> np.ndarray:
    """The recall that each cut promises: Σ of the n units' recalls / (n + 1), by conformal risk control."""
    relevant = rows.grades.values > 0
    counts = relevant.sum(axis=1)
    weights = _as_independent(rows.weights * (counts > 0), as_groups(rows.groups))
    row, label = np.nonzero(relevant & is_reachable)
    return _above(log_odds[row, label], weights[row] / counts[row]) / (weights.sum() + 1)


def _lower_bound(share: np.ndarray, count: np.ndarray, risk: float) -> np.ndarray:
    """Clopper and Pearson's, on a probability of which this share of so many trials succeeded."""
    return betaincinv(np.maximum(share * count, 1e-9), np.maximum(1 - share, 0) * count + 1, risk)


def _precisions(rows: Instances, log_odds: np.ndarray) -> np.ndarray:
    """Three rows: each cut's lower bound on the precision, its precision by the model's own word, and its tags.

    A unit's tags are not independent, so their count is lowered to that of independent tags whose precision would vary
    as much.
    """
    grades = rows.grades.values
    units = as_groups(rows.groups)
    row, label = np.nonzero((grades >= 0) & (log_odds > LOWEST_PRECISION_CUT))
    order = np.lexsort((-log_odds[row, label], units[row]))
    row, label = row[order], label[order]
    values = log_odds[row, label]
    dp = _as_independent(rows.weights, units)[row]
    dh = dp * (grades[row, label] > 0)
    # Once this cell is in, its unit has predicted p tags with h hits. Sums over the units follow from the increments.
    first = np.searchsorted(units[row], units[row])
    p, h = (each.cumsum() - (each.cumsum() - each)[first] for each in (dp, dh))
    predicted, hits, expected = (_above(values, each) for each in (dp, dh, dp * expit(values)))
    pp = _above(values, p**2 - (p - dp) ** 2)
    hh = _above(values, h**2 - (h - dh) ** 2)
    hp = _above(values, h * p - (h - dh) * (p - dp))
    total = np.maximum(predicted, 1e-9)
    share = np.minimum(hits / total, 1)
    variance = (hh - 2 * share * hp + share**2 * pp) / total**2
    independent = np.where(
        variance > 1e-12, share * (1 - share) / np.maximum(variance, 1e-12), total**2 / np.maximum(pp, 1e-9)
    )
    count = np.minimum(independent, predicted)
    bounds = _lower_bound(share, count, RISK)
    return np.array([bounds * (GRID >= LOWEST_PRECISION_CUT), expected / total, predicted])


def _macro_cuts(grades: np.ndarray, log_odds: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each label's cut of the best F1, shrunk toward the one cut of the best macro-F1."""
    cuts = np.arange(-7, 3, 1 / 8)
    q = grades.shape[1]
    rows, labels = np.nonzero((grades >= 0) & (log_odds > cuts[0]))
    cells = labels * (len(cuts) + 1) + np.searchsorted(cuts, log_odds[rows, labels])

    def above(worth: np.ndarray) -> np.ndarray:
        return np.bincount(cells, worth, q * (len(cuts) + 1)).reshape(q, -1)[:, ::-1].cumsum(axis=1)[:, -2::-1]

    relevant = weights @ (grades > 0)
    f1 = (
        2
        * above(weights[rows] * (grades[rows, labels] > 0))
        / np.maximum(above(weights[rows]) + relevant[:, None], 1e-9)
    )

    def best(values: np.ndarray) -> np.ndarray:
        """The middle of the cuts that come near the best, which varies less than the very best does."""
        is_near = values >= 0.97 * values.max(axis=-1, keepdims=True)
        return is_near @ cuts / is_near.sum(axis=-1)

    common = best(f1.sum(axis=0))
    trust = relevant / (relevant + PRIOR_EXAMPLES) * f1.any(axis=1)
    return common + trust * (best(f1) - common)


@dataclass(frozen=True, eq=False)
class Thresholds:
    """The cuts that have a name, with the model's own under "default", and what each cut of the grid promises."""

    named: Mapping[str, Cut]
    recalls: np.ndarray | None = None  # a model file before format 4 has none
    precisions: np.ndarray | None = None
    n_units: int = 0

    @classmethod
    def of(cls, rows: Instances, default: Cut = None, examples: np.ndarray | None = None) -> "Thresholds":
        """From held-out rows, whose X has their log-odds and whose groups are their units.

        `examples` counts each label's rows in the whole training data. A tag with one example stands for the tags that
        new rows will bring, which no cut can reach. If some label has none, the labels were listed in advance.
        """
        if rows.groups is None:
            rows = replace(rows, groups=np.arange(len(rows)))
        log_odds, grades, weights = rows.X, rows.grades.values, rows.weights
        named = {"default": default, "pro_loss": None, "macro_f1": _macro_cuts(grades, log_odds, weights)}
        named |= {measure: best_cut(grades, log_odds, measure, weights=weights) for measure in ("f1", "hamming")}
        is_reachable = examples > 1 if examples is not None and examples.all() else np.ones(grades.shape[1], bool)
        n_units = len(np.unique(as_groups(rows.groups)[weights > 0]))
        return cls(named, _recalls(rows, log_odds, is_reachable), _precisions(rows, log_odds), n_units)

    def _place_for(self, kind: str, level: float) -> int | None:
        """The place in the grid of the best cut that keeps this promise, if any does.

        For precision it is found by fixed-sequence testing: from the cut that the model's own probabilities make
        likeliest to pass, down to the last before one that fails.
        """
        if kind == "recall":
            enough = np.flatnonzero(cast(np.ndarray, self.recalls) >= level)
            return int(enough.max()) if len(enough) else None
        bounds, expected, counts = cast(np.ndarray, self.precisions)
        start = int(np.argmax((expected - level) * np.sqrt(counts) - (counts == 0) * 1e9))
        lowest = int(np.flatnonzero(bounds[: start + 1] < level).max(initial=-1)) + 1
        return lowest if lowest <= start else None

    def cut(self, threshold: Threshold) -> Cut:
        """The cut for this threshold. If there are too few rows to guarantee a promise's level, it raises."""
        kind, level = ("default", np.nan) if threshold is None else parsed(threshold)
        if kind in self.named:
            return self.named[kind]
        if kind == "probability":
            return float(logit(level))
        if self.recalls is None:
            raise ValueError(
                f"This model is of a release that kept nothing for the threshold {threshold!r}. Fit it again."
            )
        if (place := self._place_for(kind, level)) is not None:
            return float(GRID[place])
        lower = (percent / 100 for percent in range(int(100 * level), 0, -1))
        most = next((each for each in lower if self._place_for(kind, each) is not None), 0)
        allowed = f"at most '{kind}:{most:g}'" if most else f"no promise of {kind}"
        raise ValueError(
            f"The {self.n_units} held-out rows cannot promise a {kind} of {level:g}, where a group or copies of a row "
            f"count as one. They allow {allowed}. For more, give more rows or better features."
        )
