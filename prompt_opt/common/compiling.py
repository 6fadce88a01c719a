"""Compiling inner loops with numba."""

import pickle
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial, update_wrapper
from typing import Any

_compiling = threading.local()  # this thread's seconds in the compiler


def clock() -> float:
    """`time.perf_counter`, which stands still while this thread loads numba or compiles."""
    return time.perf_counter() - getattr(_compiling, "seconds", 0.0)


@contextmanager
def _off_the_clock() -> Iterator[None]:
    began = clock()
    try:
        yield
    finally:
        _compiling.seconds = time.perf_counter() - began


@contextmanager
def _interrupts_deferred() -> Iterator[None]:
    """Hold signals back to the end: inside the compiler an interrupt would be swallowed, or become another error."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if is_main and hasattr(signal, name)]
    handlers = {number: handler for number in numbers if callable(handler := signal.getsignal(number))}
    received = []
    for number in handlers:
        signal.signal(number, lambda *arguments: received.append(arguments))
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    for number, frame in received[:1]:
        handlers[number](number, frame)


def _dispatcher(function: Callable[..., Any], **extra: bool) -> Any:
    import numba

    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}, **extra}
    try:
        dispatcher = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no cache folder is writable
        dispatcher = numba.njit(**options)(function)
    if not hasattr(dispatcher, "compile"):  # NUMBA_DISABLE_JIT
        return dispatcher
    compile_for = dispatcher.compile

    def compile_safely(signature: tuple) -> object:
        with _interrupts_deferred(), _off_the_clock():
            try:
                return compile_for(signature)
            except OSError:  # the cache could not be written, but the code is in memory by then
                return compile_for(signature)
            except (EOFError, pickle.UnpicklingError):  # a cache file is empty or cut short, as after a power cut
                try:
                    dispatcher._cache.flush()
                except OSError:
                    dispatcher._cache.disable()
                return compile_for(signature)

    dispatcher.compile = compile_safely
    return dispatcher


class _Compiled:
    """It loads numba only when it is first used, so that a command which only predicts never does."""

    def __init__(self, function: Callable[..., Any], options: dict[str, bool]) -> None:
        update_wrapper(self, function)
        self.make = partial(_dispatcher, function, **options)

    @cached_property
    def dispatcher(self) -> Any:
        with _off_the_clock():
            return self.make()

    @property
    def _numba_type_(self) -> Any:
        """How numba sees it from inside another compiled function."""
        return self.dispatcher._numba_type_

    def __call__(self, *arguments: Any) -> Any:
        return self.dispatcher(*arguments)

    def __reduce__(self) -> str:
        return self.__qualname__  # type: ignore[attr-defined]


def compiled(function: Callable[..., Any], **extra: bool) -> Callable[..., Any]:
    """Compile a function that works in place, releasing the GIL and caching on disk where possible.

    A cached function goes stale when a helper in another file changes, so helpers sit beside their callers.
    """
    return _Compiled(function, extra)


def compiled_inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper that allocates nothing, and so can skip the atomic reference counts on its arrays.

    `_nrt` is private to numba, which is why pyproject.toml bounds numba's version.
    """
    return compiled(function, _nrt=False, forceinline=True)
