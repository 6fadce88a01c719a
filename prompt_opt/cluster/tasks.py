"""Independent tasks on a Dask cluster, whose results come back as they are ready."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from prompt_opt.cluster.partitions import await_workers, connect, scheduler_watched


def run_tasks(
    address: str,
    function: Callable[[bytes, bytes], Any],
    tasks: Mapping[str, tuple[bytes, str]],
    data: Mapping[str, bytes],
    clean_up: Callable[[], None],
) -> Iterator[tuple[str, Any]]:
    """Yield each task's name with function(its argument, its data), or with the exception that ended it.

    A task names its entry in `data`, which is sent only once. At the end, `clean_up` runs on every worker.
    """
    advice = "With a store, finished runs are kept and a rerun resumes."
    with connect(address) as client, scheduler_watched(client, address, advice):
        await_workers(client, address)
        # As a task's result, data stays with the scheduler too. Scattered data would die with its worker.
        sent = {name: client.submit(bytes, content, pure=False) for name, content in data.items()}
        names = {
            client.submit(function, argument, sent[source], pure=False): name
            for name, (argument, source) in tasks.items()
        }
        done: SimpleQueue[Any] = SimpleQueue()
        for future in names:
            future.add_done_callback(done.put)
        try:
            while names:
                try:
                    future = done.get(timeout=3)
                except Empty:
                    await_workers(client, address)
                    continue
                yield names.pop(future), future.exception() or future.result()
        finally:
            if client.status == "running":
                with suppress(OSError, RuntimeError):
                    client.run(clean_up)
