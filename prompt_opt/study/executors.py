"""Where runs happen: on local cores, or on a Dask cluster."""

import sys
import uuid
import warnings
from collections.abc import Generator, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import suppress
from functools import lru_cache
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from prompt_opt.study.isolation import Children, parcel
from prompt_opt.study.records import Record
from prompt_opt.study.trial import Data, Trial, failure, run_trial

if TYPE_CHECKING:
    from distributed import Client, Future

Results = Generator[tuple[str, Record], None, None]
WORKER_WAIT_SECONDS = 60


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


def _await_workers(client: "Client", address: str) -> None:
    if not client.nthreads():
        print(f"The scheduler at {address} has no workers; waiting up to {WORKER_WAIT_SECONDS} s.", file=sys.stderr)
        try:
            client.wait_for_workers(1, timeout=WORKER_WAIT_SECONDS)
        except TimeoutError as error:
            raise ValueError(f"No worker joined {address}. Start one with `dask worker {address}`.") from error


def _gathered(
    client: "Client", address: str, trials: list[Trial], data: Mapping[str, Data], seconds: float | None
) -> Results:
    study = uuid.uuid4().hex
    _await_workers(client, address)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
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
                _await_workers(client, address)
                continue
            error = future.exception()
            yield keys.pop(future), failure(error) if error else future.result()
    finally:
        if client.status == "running":
            with suppress(OSError, RuntimeError):
                client.run(_close_on_worker, study)


def run_on_dask(trials: list[Trial], data: Mapping[str, Data], address: str, seconds: float | None = None) -> Results:
    """Yield each result as it is ready. Data and results travel over the network, never by disk."""
    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError("A scheduler needs Dask: install the 'dask' extra of this package.") from error
    with Client(address, set_as_default=False) as client:
        try:
            yield from _gathered(client, address, trials, data, seconds)
        except (Exception, CancelledError) as error:
            # Dask reports a lost scheduler by whichever exception the call in flight happens to meet.
            if client.status == "running" and not isinstance(error, OSError | CancelledError):
                raise
            raise ConnectionError(
                f"Lost the Dask scheduler at {address}. With a store, finished runs are kept and a rerun resumes."
            ) from error
