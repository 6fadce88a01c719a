"""How much memory this process may use."""

from contextlib import suppress
from pathlib import Path

import psutil

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def memory_limit() -> int:
    """In bytes: the least of the machine's memory, a container's limit and the process's own."""
    limits = [psutil.virtual_memory().total]
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    with suppress(OSError, ValueError):  # there is no such file, or it says "max"
        limits.append(int(_CONTAINER_LIMIT.read_text()))
    return min(limit for limit in limits if limit > 0)
