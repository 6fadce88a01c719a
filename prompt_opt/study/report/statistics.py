"""Tests for comparing methods over data sets (Demšar, 2006), as the LIFT paper applies them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from prompt_opt.common.types import ArrayLike

# Values this close, relative to their size, differ by rounding only and are tied.
TIE_TOLERANCE = 1e-9


def _results(values: ArrayLike, alpha: float, least_rows: int = 2) -> np.ndarray:
    results = np.ma.filled(np.ma.asarray(values, dtype=np.float64), np.nan)
    if results.ndim != 2 or len(results) < least_rows or results.shape[1] < 2:
        raise ValueError(
            f"Need at least {least_rows} data sets (rows) and 2 methods (columns), got shape {results.shape}."
        )
    for row, column in np.argwhere(~np.isfinite(results))[:1]:
        raise ValueError(f"The result in row {row}, column {column} is missing or failed, so it cannot be ranked.")
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must be between 0 and 1, got {alpha!r}.")
    return results


def _tied_ranks(values: np.ndarray, noise: Any) -> np.ndarray:
    order = np.argsort(values)
    level = np.empty(len(values))
    level[order] = np.r_[0, np.cumsum(np.diff(values[order]) > noise)]
    return stats.rankdata(level)


def rank_methods(values: ArrayLike, lower_is_better: bool = True) -> np.ndarray:
    """Each data set's ranks, 1 for the best, with ties sharing their mean rank."""
    results = _results(values, 0.5, least_rows=1) * (1 if lower_is_better else -1)
    return np.array([_tied_ranks(row, TIE_TOLERANCE * np.sort(np.abs(row))[0]) for row in results])


@dataclass(frozen=True)
class FriedmanResult:
    statistic: float  # F_F; infinite if every data set gives the same ranking
    critical_value: float
    p_value: float
    chi_square: float
    mean_ranks: np.ndarray


def friedman_test(values: ArrayLike, lower_is_better: bool = True, alpha: float = 0.05) -> FriedmanResult:
    """F_F = (N − 1)χ²/(N(k − 1) − χ²), where χ² = 12N/(k(k + 1)) · Σ (Rⱼ − (k + 1)/2)².

    `values` is N data sets × k methods. As in the paper, and unlike scipy, there is no correction for ties.

    Parameters
    ----------
    values : array-like of shape (data sets, methods)
    lower_is_better : bool
    alpha : float
        The level of the test.

    Returns
    -------
    FriedmanResult
        With `statistic`, `critical_value`, `p_value`, `chi_square` and `mean_ranks`.

    Examples
    --------
    >>> round(friedman_test([[1, 2, 3], [1, 3, 2], [1, 2, 3]]).statistic, 4)
    7.0
    """
    ranks = rank_methods(_results(values, alpha), lower_is_better)
    n, k = ranks.shape
    # Sums of half-integers are exact, so a unanimous ranking leaves exactly nothing over.
    chi_square = 12 * float(((ranks.sum(axis=0) - n * (k + 1) / 2) ** 2).sum()) / (n * k * (k + 1))
    left = n * (k - 1) - chi_square
    statistic = (n - 1) * chi_square / left if left > 0 else np.inf
    null = stats.f(k - 1, (k - 1) * (n - 1))
    return FriedmanResult(statistic, float(null.isf(alpha)), float(null.sf(statistic)), chi_square, ranks.mean(axis=0))


@dataclass(frozen=True)
class PostHocResult:
    critical_difference: float
    mean_ranks: np.ndarray
    control: int | None = None
    alpha: float | None = None  # the level of the test

    @property
    def test(self) -> str:
        return "Nemenyi" if self.control is None else "Bonferroni-Dunn"

    @property
    def groups(self) -> list[list[int]]:
        """The sets of methods that a diagram joins, each from best to worst."""
        ranks = self.mean_ranks
        order = np.argsort(self.mean_ranks, kind="stable").tolist()
        if self.control is not None:
            found = [[j for j in order if abs(ranks[j] - ranks[self.control]) < self.critical_difference]]
        else:
            found = [
                [j for j in order[i:] if ranks[j] - ranks[a] < self.critical_difference] for i, a in enumerate(order)
            ]
        return [group for group in found if len(group) > 1 and not any(set(group) < set(other) for other in found)]


def _post_hoc(
    results: np.ndarray, lower_is_better: bool, quantile: float, control: int | None, alpha: float
) -> PostHocResult:
    n, k = results.shape
    difference = float(quantile * np.sqrt(k * (k + 1) / (6 * n)))
    return PostHocResult(difference, rank_methods(results, lower_is_better).mean(axis=0), control, alpha)


def bonferroni_dunn(
    values: ArrayLike, control: int = 0, lower_is_better: bool = True, alpha: float = 0.05
) -> PostHocResult:
    """Each method against the one in column `control`: CD = z(α / 2(k − 1)) · √(k(k + 1)/6N).

    Parameters
    ----------
    values : array-like of shape (data sets, methods)
    control : int
    lower_is_better : bool
    alpha : float
        The level of the test.

    Returns
    -------
    PostHocResult
        With `critical_difference`, `mean_ranks` and `groups`.

    Examples
    --------
    >>> round(bonferroni_dunn([[1, 2, 3], [1, 3, 2], [1, 2, 3]]).critical_difference, 2)
    1.83
    """
    results = _results(values, alpha)
    if control not in range(results.shape[1]):
        raise ValueError(f"control must be a column number below {results.shape[1]}, got {control!r}.")
    return _post_hoc(results, lower_is_better, stats.norm.isf(alpha / (2 * (results.shape[1] - 1))), control, alpha)


def nemenyi(values: ArrayLike, lower_is_better: bool = True, alpha: float = 0.05) -> PostHocResult:
    """Every method against every other: CD = the studentised range's quantile / √2 · √(k(k + 1)/6N).

    Parameters
    ----------
    values : array-like of shape (data sets, methods)
    lower_is_better : bool
    alpha : float
        The level of the test.

    Returns
    -------
    PostHocResult
        With `critical_difference`, `mean_ranks` and `groups`.

    Examples
    --------
    >>> round(nemenyi([[1, 2, 3], [1, 3, 2], [1, 2, 3]]).critical_difference, 2)
    1.91
    """
    results = _results(values, alpha)
    quantile = stats.studentized_range.isf(alpha, results.shape[1], np.inf) / np.sqrt(2)
    return _post_hoc(results, lower_is_better, quantile, None, alpha)


@dataclass(frozen=True)
class WilcoxonResult:
    outcome: str  # "win", "tie" or "loss", for the first method
    p_value: float
    wins: int
    ties: int
    losses: int


def wilcoxon_test(
    first: ArrayLike, second: ArrayLike, lower_is_better: bool = True, alpha: float = 0.05
) -> WilcoxonResult:
    """The two-sided signed-ranks test over data sets. Tied sets are dropped; with up to 15 left the
    p-value is exact, and with more it is the normal approximation, as the paper's are.

    Parameters
    ----------
    first, second : array-like
        Each method's result on each data set.
    lower_is_better : bool
    alpha : float
        The level of the test.

    Returns
    -------
    WilcoxonResult
        With `outcome`, `p_value`, `wins`, `ties` and `losses`.

    Examples
    --------
    >>> wilcoxon_test([1, 2, 3, 4, 5, 6], [2, 4, 6, 8, 10, 12]).outcome
    'win'
    """
    results = _results(np.ma.column_stack([first, second]), alpha, least_rows=1)
    gains = (results[:, 1] - results[:, 0]) * (1 if lower_is_better else -1)
    gains = gains[np.abs(gains) > TIE_TOLERANCE * np.abs(results).max(axis=1)]
    wins = int((gains > 0).sum())
    losses = int((gains < 0).sum())
    outcome = "tie"
    p_value = 1.0
    if len(gains) > 1:
        signed = np.sign(gains) * _tied_ranks(np.abs(gains), TIE_TOLERANCE * np.abs(gains).min())
        exact = "exact" if len(set(np.abs(signed))) == len(signed) else stats.PermutationMethod(n_resamples=2**15)
        p_value = float(stats.wilcoxon(signed, method=exact if len(gains) <= 15 else "asymptotic").pvalue)
        if p_value < alpha:
            outcome = "win" if signed.sum() > 0 else "loss"
    return WilcoxonResult(outcome, p_value, wins, len(results) - wins - losses, losses)


def corrected_t_test(differences: ArrayLike, test_share: float = 0.5) -> float:
    """The two-sided p-value that two methods are level on one data set (Nadeau and Bengio, 2003).

    Splits share their rows, so the variance of the mean is taken as (1/J + test rows/training rows) · s².

    Parameters
    ----------
    differences : array-like of shape (J,)
        One method's result less the other's, on each split.
    test_share : float
        Of the rows, in a split.

    Returns
    -------
    float
        NaN for one split.

    Examples
    --------
    >>> round(corrected_t_test([1.0, 2.0, 3.0]), 3)
    0.225
    """
    values = np.asarray(differences, dtype=np.float64)
    if len(values) < 2:
        return float("nan")
    error = np.sqrt((1 / len(values) + test_share / (1 - test_share)) * values.var(ddof=1))
    return float(2 * stats.t.sf(abs(values.mean()) / error, len(values) - 1)) if error else float(not values.any())


def holm_correction(p_values: Sequence[float]) -> np.ndarray:
    """Adjust m p-values so that the chance of any false rejection stays under the level (Holm, 1979).

    The i-th smallest is multiplied by m − i + 1, and none may fall below an earlier one.
    """
    order = np.argsort(p_values)
    scaled = np.asarray(p_values, dtype=float)[order] * np.arange(len(order), 0, -1)
    return np.minimum(np.maximum.accumulate(scaled), 1)[np.argsort(order)]
