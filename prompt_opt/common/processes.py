"""Independent tasks on worker processes, with a progress bar."""

import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

import joblib
from sklearn.utils.parallel import Parallel, delayed

from prompt_opt.common.progress import progress_bar
from prompt_opt.common.workers import blas_threads, worker_count

Result = TypeVar("Result")


def _end_with_parent(parent: int) -> None:
    """A killed parent cannot dismiss its workers, so each watches for itself."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.getpid() != parent and multiprocessing.get_start_method() != "forkserver":
        threading.Thread(target=watch, daemon=True).start()


def process_pool(n_jobs: int | None) -> Parallel:
    """joblib's pool, which gives results in order, with workers that end when this process does."""
    backend, _ = joblib.parallel.get_active_backend()
    return_as = "generator" if backend.supports_return_generator else "list"
    return Parallel(worker_count(n_jobs), return_as=return_as, initializer=_end_with_parent, initargs=(os.getpid(),))


def _on_one_thread(function: Callable[..., Result], arguments: tuple) -> Result:
    with blas_threads(1):
        return function(*arguments)


def map_labels(
    function: Callable[..., Result], tasks: Sequence[tuple], n_jobs: int | None = None, title: str | None = None
) -> list[Result]:
    """Call `function(*task)` for each task, with a bar called `title` if that takes long.

    Each call gets one BLAS thread: results then do not depend on `n_jobs`, and jobs do not fight for cores.
    """
    calls = (delayed(_on_one_thread)(function, task) for task in tasks)
    results = process_pool(n_jobs)(calls)
    return list(progress_bar(title, results, len(tasks)))
