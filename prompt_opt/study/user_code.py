"""A digest of a user's own code: the source files that it rests on, and what is loaded of them."""

import ast
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.machinery import PathFinder
from importlib.util import find_spec, resolve_name
from itertools import accumulate
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import cast

# Code from these packages is known by its name alone.
LIBRARIES = frozenset({"prompt_opt", "lift", "sklearn", "scipy", "numpy", "builtins"})
NO_SOURCE = "no source file"


def digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()[:24]


def package_of(code: object) -> str:
    return (getattr(code, "__module__", None) or "").partition(".")[0]


def _is_installed(path: Path) -> bool:
    return bool({"site-packages", "dist-packages"} & set(path.parts)) or path.is_relative_to(
        sysconfig.get_path("stdlib")
    )


def _file_of(module: ModuleType | None) -> Path | None:
    name = getattr(module, "__file__", None)
    return Path(name) if name and Path(name).is_file() else None


def is_own(module: ModuleType | None) -> bool:
    path = _file_of(module)
    return bool(module and path and module.__name__.partition(".")[0] not in LIBRARIES and not _is_installed(path))


def _located(name: str) -> Iterator[tuple[Path, str]]:
    """The files that importing `name` runs, each with its package, found without running them."""
    folders = None
    for module in accumulate(name.split("."), lambda package, part: f"{package}.{part}"):
        try:
            spec = find_spec(module) if folders is None else PathFinder.find_spec(module, folders)
        except (ImportError, ValueError, KeyError):
            return
        if spec is None or module in LIBRARIES or (spec.has_location and _is_installed(Path(str(spec.origin)))):
            return
        if spec.has_location:
            yield Path(str(spec.origin)), spec.parent or ""
        folders = list(spec.submodule_search_locations or ())


def _imported(tree: ast.AST, package: str) -> Iterator[str]:
    """Every module that a file may import, at its top or inside a function."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in node.names)


def _sources(modules: Iterable[ModuleType | None]) -> list[bytes]:
    """The syntax of these modules and of all the user's files that they import. Comments and layout do not count."""
    waiting = [(path, module.__package__ or "") for module in modules if module and (path := _file_of(module))]
    found: dict[Path, bytes] = {}
    while waiting:
        path, package = waiting.pop()
        if path.resolve() not in found:
            found[path.resolve()] = path.read_bytes()
            with suppress(SyntaxError, ValueError):  # a compiled extension, or an edit in progress
                tree = ast.parse(found[path.resolve()])
                found[path.resolve()] = ast.dump(tree).encode()
                waiting += (file for name in _imported(tree, package) for file in _located(name))
    return sorted(found.values())


def _body(code: CodeType) -> bytes:
    constants = [
        _body(c) if inspect.iscode(c) else sorted(map(repr, c)) if isinstance(c, frozenset) else c
        for c in code.co_consts
    ]
    return repr((code.co_code, code.co_names, constants)).encode()


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if inspect.iscode(inner)))


def _reached(start: type | FunctionType) -> list[type | FunctionType]:
    """The class or function, and the user's classes and functions that it refers to, as they are loaded."""
    found = [start]
    for code in found:
        if inspect.isfunction(code):
            names = _names(code.__code__)
            used = [code.__globals__.get(name) for name in names]
            used += [vars(each).get(name) for each in used if inspect.ismodule(each) and is_own(each) for name in names]
        else:
            used = [*cast(type, code).__bases__, *vars(code).values()]
        for each in used:
            is_code = inspect.isfunction(each) or inspect.isclass(each)
            if is_code and each not in found and is_own(sys.modules.get(each.__module__)):
                found.append(cast(type, each))
    return found


@cache
def _distributions() -> Mapping[str, list[str]]:
    return metadata.packages_distributions()


def code_digest(code: type | FunctionType) -> str:
    """A digest that changes with the code, or `NO_SOURCE` where no file can vouch for it, as in a notebook.

    The loaded functions count beside the files, since a file may have been edited after it was imported.
    An installed package is known by its version and the one file.
    """
    module = sys.modules.get(code.__module__)
    if (path := _file_of(module)) is None:
        return NO_SOURCE
    if _is_installed(path):
        versions = sorted(metadata.version(name) for name in _distributions().get(package_of(code), ()))
        return digest(path.read_bytes(), str(versions).encode())
    reached = _reached(code)
    bodies = sorted(_body(each.__code__) for each in reached if inspect.isfunction(each))
    return digest(*_sources(sys.modules.get(each.__module__) for each in reached), *bodies)
