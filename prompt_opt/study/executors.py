"""Where runs happen: on local cores, or on a Dask cluster."""

import uuid
from collections.abc import Generator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from functools import lru_cache
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from prompt_opt.common import cluster
from prompt_opt.study.isolation import Children, parcel
from prompt_opt.study.records import Record
from prompt_opt.study.trial import Data, Trial, failure, run_trial

if TYPE_CHECKING:
    from distributed import Client, Future

Results = Generator[tuple[str, Record], None, None]


def run_locally(trials: list[Trial], data: Mapping[str, Data], workers: int, seconds: float | None = None) -> Results:
    """Yield each result as it is ready. With one worker and no time limit, runs stay in this process."""
    if workers == 1 and seconds is None:
        yield from (run_trial(trial, data[trial.dataset]) for trial in trials)
        return
    children, threads = Children(), ThreadPoolExecutor(workers)

    def run(trial: Trial) -> tuple[str, Record]:
        return trial.key, children.run(parcel(trial), parcel(data[trial.dataset]), seconds)

    try:
        for future in as_completed([threads.submit(run, trial) for trial in trials]):
            yield future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        children.close()


@lru_cache(maxsize=8)
def _children_of(study: str) -> Children:
    """On a worker. Each study gets new processes, which import the user's code afresh."""
    return Children()


def _run_on_worker(study: str, trial: bytes, data: bytes, seconds: float | None) -> Record:
    return _children_of(study).run(trial, data, seconds)


def _close_on_worker(study: str) -> None:
    _children_of(study).close()


def _gathered(
    client: "Client", address: str, trials: list[Trial], data: Mapping[str, Data], seconds: float | None
) -> Results:
    study = uuid.uuid4().hex
    cluster.await_workers(client, address)
    # As a task, data stays with the scheduler too; scattered, it would die with its worker.
    held = {name: client.submit(bytes, parcel(data[name]), pure=False) for name in {t.dataset for t in trials}}
    keys = {
        client.submit(_run_on_worker, study, parcel(t), held[t.dataset], seconds, pure=False): t.key for t in trials
    }
    done: SimpleQueue[Future] = SimpleQueue()
    for future in keys:
        future.add_done_callback(done.put)
    try:
        while keys:
            try:
                future = done.get(timeout=3)
            except Empty:
                cluster.await_workers(client, address)
                continue
            error = future.exception()
            yield keys.pop(future), failure(error) if error else future.result()
    finally:
        if client.status == "running":
            with suppress(OSError, RuntimeError):
                client.run(_close_on_worker, study)


def run_on_dask(trials: list[Trial], data: Mapping[str, Data], address: str, seconds: float | None = None) -> Results:
    """Yield each result as it is ready. Data and results travel over the network, never by disk."""
    advice = "With a store, finished runs are kept and a rerun resumes."
    with cluster.connect(address) as client, cluster.scheduler_watched(client, address, advice):
        yield from _gathered(client, address, trials, data, seconds)
