"""The one progress display."""

import multiprocessing
import threading
from collections.abc import Iterable
from typing import Any

QUIET_SECONDS = 2


def progress_bar(title: str | None, items: Iterable | None = None, total: int | None = None, **options: Any) -> Any:
    """A bar on a terminal, which appears once the work has taken two seconds. `options` go to tqdm.

    There is none without a title. Worker processes and threads show none, since they would write over each other.
    """
    from tqdm import tqdm

    is_worker = multiprocessing.parent_process() or threading.current_thread() is not threading.main_thread()
    hidden = bool(is_worker) or not title
    return tqdm(items, title, total, **{"leave": False, "delay": QUIET_SECONDS, "disable": hidden or None, **options})
