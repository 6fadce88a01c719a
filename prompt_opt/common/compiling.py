"""Compiling inner loops with numba."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba


@contextmanager
def _interrupts_deferred() -> Iterator[None]:
    """Hold Ctrl-C back to the end: inside the compiler it would be swallowed, or turned into another error."""
    handler, received = signal.getsignal(signal.SIGINT), []
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    signal.signal(signal.SIGINT, lambda *arguments: received.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if received:
        handler(*received[0])


def compiled(function: Callable[..., Any], **extra: bool) -> Callable[..., Any]:
    """Compile a function that works in place, releasing the GIL and caching on disk where possible.

    A cached function goes stale when a helper in another file changes, so helpers sit beside their callers.
    """
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}, **extra}
    try:
        dispatcher = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no cache folder is writable
        dispatcher = numba.njit(**options)(function)
    if not hasattr(dispatcher, "compile"):  # NUMBA_DISABLE_JIT
        return dispatcher
    compile_for = dispatcher.compile

    def compile_safely(signature: tuple) -> object:
        with _interrupts_deferred():
            try:
                return compile_for(signature)
            except OSError:  # the cache could not be written, but the code is in memory by then
                return compile_for(signature)

    dispatcher.compile = compile_safely
    return dispatcher


def compiled_inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper that allocates nothing, and so can skip the atomic reference counts on its arrays.

    `_nrt` is private to numba, which is why pyproject.toml bounds numba's version.
    """
    return compiled(function, _nrt=False, forceinline=True)
