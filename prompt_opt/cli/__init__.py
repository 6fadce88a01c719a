"""The `prompt-opt` command. `flags` declares its commands, and each has a file of its name here."""

import importlib
import io
import sys
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from argparse import ArgumentParser


def build_parser() -> "ArgumentParser":
    """The flags. They load the numerical libraries, which `main` does where it can catch Ctrl-C."""
    return importlib.import_module("prompt_opt.cli.flags").build_parser()


def _say(kind: str, message: object) -> None:
    print(f"prompt-opt: {kind}: {' '.join(str(message).split())}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. The exit code is 0, 1 after an error, 2 for wrong flags, or 130 after Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may hold letters that the terminal lacks
    try:
        args = build_parser().parse_args(argv)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            getattr(importlib.import_module(f"prompt_opt.cli.{args.command}"), args.command)(args)
    except (ValueError, OSError, ImportError, MemoryError) as error:
        _say("error", str(error) or "out of memory")
        return 1
    except KeyboardInterrupt:
        _say("error", "interrupted")
        return 130
    return 0
