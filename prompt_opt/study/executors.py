"""Where runs happen: on local cores, or on a Dask cluster."""

import uuid
from collections.abc import Generator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import lru_cache, partial

from prompt_opt.cluster.tasks import run_tasks
from prompt_opt.study.isolation import Children, parcel
from prompt_opt.study.records import Record
from prompt_opt.study.trial import Data, Trial, failure, run_trial

Results = Generator[tuple[str, Record], None, None]


def run_locally(trials: list[Trial], data: Mapping[str, Data], workers: int, seconds: float | None = None) -> Results:
    """Yield each result as it is ready. With one worker and no time limit, runs stay in this process."""
    if workers == 1 and seconds is None:
        yield from (run_trial(trial, data[trial.dataset]) for trial in trials)
        return
    children = Children()
    threads = ThreadPoolExecutor(workers)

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


def run_on_dask(trials: list[Trial], data: Mapping[str, Data], address: str, seconds: float | None = None) -> Results:
    """Yield each result as it is ready. Data and results travel over the network, never by disk."""
    study = uuid.uuid4().hex
    tasks = {trial.key: (parcel(trial), trial.dataset) for trial in trials}
    parcels = {name: parcel(data[name]) for name in {trial.dataset for trial in trials}}
    run = partial(_run_on_worker, study, seconds=seconds)
    for key, outcome in run_tasks(address, run, tasks, parcels, partial(_close_on_worker, study)):
        yield key, failure(outcome) if isinstance(outcome, BaseException) else outcome
