"""The `prompt-opt` command. `flags` declares its commands, and `commands` carries them out."""

import gc
import importlib
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from argparse import ArgumentParser


def build_parser(argv: Sequence[str] = ("compare",)) -> "ArgumentParser":
    """The flags. They load the numerical libraries, which `main` does where it can catch Ctrl-C."""
    return importlib.import_module("prompt_opt.cli.flags").build_parser(argv)


def _say(kind: str, message: object) -> None:
    print(f"prompt-opt: {kind}: {' '.join(str(message).split())}", file=sys.stderr)


@contextmanager
def _stop_signals_as_interrupts() -> Iterator[None]:
    """Slurm, Docker and a closed terminal send SIGTERM or SIGHUP. Treat those as Ctrl-C, so that work is saved."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if is_main and hasattr(signal, name)]
    numbers = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]  # nohup ignores SIGHUP

    def interrupt(number: int, _: object) -> None:
        raise KeyboardInterrupt(number)

    for number in numbers:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def _no_collection() -> Iterator[None]:
    """Imports make many objects and no garbage. Hiding them from the collector saves a fifth of a short command."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. The exit code is 0, 1 after an error, 2 for wrong flags, or 128 plus a signal's number."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may hold letters that the terminal lacks
    try:
        with _no_collection() if argv is None else nullcontext():
            argv = sys.argv[1:] if argv is None else argv
            args = build_parser(argv).parse_args(argv)
            commands = importlib.import_module(
                f"prompt_opt.cli.{'predicting' if args.command == 'predict' else 'commands'}"
            )
        with warnings.catch_warnings(), _stop_signals_as_interrupts():
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            getattr(commands, args.command)(args)
    except BrokenPipeError:  # as `head` leaves it. Python would complain again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + 13
    except (ValueError, OSError, ImportError, MemoryError) as error:
        _say("error", str(error) or "out of memory")
        return 1
    except KeyboardInterrupt as stop:
        _say("error", "interrupted")
        return 128 + (stop.args[0] if stop.args else signal.SIGINT)
    return 0
