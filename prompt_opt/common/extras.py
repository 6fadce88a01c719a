"""Importing the optional dependencies."""

from importlib import import_module
from types import ModuleType


def extra(name: str, user: str, module: str | None = None) -> ModuleType:
    """The module that the extra `name` installs, or an error that says how `user` can get it."""
    try:
        return import_module(module or name)
    except ImportError as error:
        raise ImportError(
            f"{user} cannot do without {module or name}: install this package's {name!r} extra."
        ) from error
