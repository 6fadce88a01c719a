"""Independent tasks on worker processes, with a progress bar."""

import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from sklearn.utils.parallel import Parallel, delayed
from tqdm import tqdm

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
    """joblib's pool, which yields results in order, with workers that end when this process does."""
    return Parallel(worker_count(n_jobs), return_as="generator", initializer=_end_with_parent, initargs=(os.getpid(),))


def shows_progress() -> bool:
    """Worker processes show none, since they would write over each other."""
    return multiprocessing.parent_process() is None


def with_progress(items: Iterable[Result], title: str | None, total: int) -> Iterable[Result]:
    """Show a bar on a terminal after two seconds; none without a title, or from a worker process."""
    hidden = not title or not shows_progress()
    return tqdm(items, title, total, leave=False, delay=2, disable=hidden or None)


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
    return list(with_progress(results, title, len(tasks)))
