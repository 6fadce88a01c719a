"""Running work in pieces: short enough for Ctrl-C, and on several threads when asked."""

import ctypes
import operator
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from functools import cache, reduce
from itertools import pairwise
from numbers import Integral
from typing import TypeVar

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# In rough multiply-adds: a piece of the first size takes about 0.1 s, and below the second a thread's
# wake-up costs more than it saves.
LARGEST_PIECE = 2e8
SMALLEST_SHARED_PIECE = 1e6
_this_thread = threading.local()


class Workers:
    """A pool of `count` threads; with one, work stays on the calling thread."""

    def __init__(self, count: int = 1) -> None:
        self.count = count
        self._pool = ThreadPoolExecutor(count) if count > 1 else None

    def spans(self, n: int, work: float) -> list[slice]:
        """Cut n instances that need `work` operations in all into pieces."""
        threads = self.count if work >= self.count * SMALLEST_SHARED_PIECE else 1
        pieces = min(n, threads * max(1, int(np.ceil(work / (threads * LARGEST_PIECE)))))
        return [slice(*ends) for ends in pairwise(n * piece // pieces for piece in range(pieces + 1))]

    def map(self, function: Callable[[Item], Result], pieces: Sequence[Item]) -> Iterable[Result]:
        """Apply `function` to each piece, in order of the pieces."""
        if self._pool is None or len(pieces) == 1:
            return map(function, pieces)
        return self._pool.map(function, pieces)

    def total(self, function: Callable[[Item], Result], pieces: Sequence[Item]) -> Result:
        """Add up `function` over the pieces."""
        return reduce(operator.add, self.map(function, pieces))

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)


def interruptible(function: Callable[[], Result], waits_at_exit: bool = False) -> Result:
    """Make one long library call on a background thread, so that Ctrl-C need not wait for it.

    The thread is then interrupted too, which ends it as soon as it is back in Python. A Rust or C++ call that
    returns while Python shuts down aborts the process, so for one of those Python `waits_at_exit`. LAPACK can be left.
    """
    outcome: Future[Result] = Future()
    abandoned = threading.Event()

    def call() -> None:
        _this_thread.abandoned = abandoned
        try:
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=call, daemon=not waits_at_exit)
    try:
        thread.start()
        while not outcome.done():
            wait([outcome], 0.1)
    except BaseException:
        abandoned.set()
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit))
        raise
    return outcome.result()


def abandonment() -> threading.Event:
    """Within an `interruptible` call: the event that is set once its caller has stopped waiting."""
    return getattr(_this_thread, "abandoned", threading.Event())


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def blas_threads(count: int) -> AbstractContextManager[object]:
    """Hold BLAS and OpenMP to `count` threads."""
    return _thread_pools().limit(limits=count)


def worker_count(n_jobs: int | None) -> int:
    """Turn scikit-learn's `n_jobs` into a count that never exceeds the cores."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer, got {n_jobs!r}.")
    asked = joblib.effective_n_jobs(n_jobs)
    return 1 if asked == 1 else min(asked, joblib.cpu_count())  # counting the cores reads files
