"""Checks of parameters."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import fields
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

Settings = TypeVar("Settings")


def check_positive(name: str, value: object) -> float:
    """Return a finite number above 0, or raise."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise ValueError(f"{name} must be a finite number above 0, got {value!r}.")
    return float(value)


def check_count(name: str, value: object, least: int = 1) -> int:
    """Return an integer of at least `least`, or raise."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer of at least {least}, got {value!r}.")
    return int(value)


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    """Return one of `choices`, or raise."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")
    return value


def check_lams(lams: object, name: str = "lams") -> list[float]:
    """Return a non-empty list of positive numbers, or raise."""
    values = list(lams) if isinstance(lams, Iterable) else []
    if not values:
        raise ValueError(f"{name} must be a non-empty sequence of numbers above 0, got {lams!r}.")
    return [check_positive(f"Each of {name}", value) for value in values]


def settings_of(kind: type[Settings], values: Mapping[str, Any]) -> Settings:
    """A dataclass from those of the values that are named as its fields are."""
    return kind(**{each.name: values[each.name] for each in fields(kind) if each.name in values})  # type: ignore[arg-type]
