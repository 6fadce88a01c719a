"""Data in parts on Dask workers. Each part is a task's result, so the scheduler makes a lost one again."""

import copy
import operator
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

from prompt_opt.common.partitions import Part, Partitions, Result
from prompt_opt.common.workers import Workers, blas_threads

if TYPE_CHECKING:
    from distributed import Client, Future

WORKER_WAIT_SECONDS = 60


def connect(address: str) -> "Client":
    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError("A scheduler needs Dask: install the 'dask' extra of this package.") from error
    return Client(address, set_as_default=False)


def is_lazy(X: object) -> bool:
    """Whether this is a Dask collection."""
    return hasattr(type(X), "to_delayed")


def client_for(X: object) -> "Client | None":
    """The current client, if there is one and X is a Dask collection."""
    if not is_lazy(X) or "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].Client.current()
    except ValueError:
        return None


def await_workers(client: "Client", address: str) -> None:
    if not client.nthreads():
        print(f"The scheduler at {address} has no workers; waiting up to {WORKER_WAIT_SECONDS} s.", file=sys.stderr)
        try:
            client.wait_for_workers(1, timeout=WORKER_WAIT_SECONDS)
        except TimeoutError as error:
            raise ValueError(f"No worker joined {address}. Start one with `dask worker {address}`.") from error


@contextmanager
def scheduler_watched(client: "Client", address: str, advice: str = "") -> Iterator[None]:
    """Dask reports a lost scheduler by whichever exception the call in flight happens to meet."""
    from distributed.comm import CommClosedError

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        try:
            yield
        except (Exception, CancelledError) as error:
            lost = isinstance(error, CommClosedError | CancelledError) or "Timed out trying to connect" in str(error)
            if client.status == "running" and not lost:
                raise
            raise ConnectionError(f"Lost the Dask scheduler at {address}. {advice}".strip()) from error


def _summed(function: Callable[[Sequence[Part], int], Result], threads: int, everywhere: int, *parts: Part) -> Result:
    with Workers(threads) as workers, blas_threads(1):
        return workers.total(lambda first: function(parts[first::threads], everywhere), range(threads))


def _one_by_one(function: Callable[[Part], Result], parts: Sequence[Part], _: int) -> Result:
    return reduce(operator.add, map(function, parts))


def _on_all(function: Callable[[list[Part]], Result], *parts: Part) -> Result:
    return function(list(parts))


class ClusterPartitions(Partitions[Part]):
    """`parts` are futures."""

    is_local = False

    def __init__(self, parts: Sequence["Future"], client: "Client") -> None:
        self.parts = list(parts)
        self.client = client
        self.address = getattr(client.scheduler, "address", "its last address")

    @classmethod
    def of(cls, collection: Any, client: "Client") -> "ClusterPartitions":
        """The partitions of a Dask frame, or the blocks of rows of a Dask array."""
        if hasattr(collection, "rechunk"):
            collection = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
        found = cls([], client)
        tasks = collection.to_delayed()
        with scheduler_watched(client, found.address):
            found.parts = client.compute(list(getattr(tasks, "flat", tasks)))
        return found

    @classmethod
    def of_values(cls, values: Sequence[object], client: "Client") -> "ClusterPartitions":
        """Small values of this process, such as paths, each as a partition."""
        return cls([client.submit(copy.copy, value, pure=False) for value in values], client)

    def submit(self, function: Callable[..., object], *arguments: object, **where: object) -> "Future":
        with scheduler_watched(self.client, self.address):
            return self.client.submit(function, *arguments, pure=False, **where)

    def _awaited(self, futures: list["Future"]) -> list["Future"]:
        from distributed import wait

        with self.client.as_current():
            while not all(future.done() for future in futures):
                try:
                    wait(futures, timeout=3)
                except TimeoutError:
                    await_workers(self.client, self.address)
        return futures

    def _results(self, futures: list["Future"]) -> list[Any]:
        with scheduler_watched(self.client, self.address):
            return self.client.gather(self._awaited(futures))

    def map(self, function: Callable[..., Result], *columns: Sequence[object]) -> "ClusterPartitions[Result]":
        futures = [self.submit(function, *arguments) for arguments in zip(self.parts, *columns, strict=True)]
        return ClusterPartitions(futures, self.client)

    def each(self, function: Callable[[Part], Result]) -> list[Result]:
        return self._results(self.map(function).parts)

    def total(self, function: Callable[[Part], Result]) -> Result:
        return self.total_by_thread(partial(_one_by_one, function))

    def total_by_thread(self, function: Callable[[Sequence[Part], int], Result]) -> Result:
        """One task and one sum for each worker. A part stays with its holder, unless that has more than its share."""
        with scheduler_watched(self.client, self.address):
            holders = self.client.who_has(self._awaited(self.parts))
            while not (threads := self.client.nthreads()):
                await_workers(self.client, self.address)
        shares: dict[str, list[Future]] = {worker: [] for worker in sorted(threads)}
        fair = -(-len(self.parts) // sum(threads.values()))
        for part in sorted(self.parts, key=lambda part: len(holders.get(part.key, ())) or len(shares) + 1):
            held = shares.keys() & set(holders.get(part.key, ()))
            free = sorted(each for each in held if len(shares[each]) < fair * threads[each])
            shares[min(free or shares, key=lambda each: len(shares[each]) / threads[each])].append(part)
        busy = {worker: min(threads[worker], len(parts)) for worker, parts in shares.items() if parts}
        sums = [
            self.submit(
                partial(_summed, function, count, sum(busy.values())),
                *shares[worker],
                workers=[worker],
                allow_other_workers=True,
            )
            for worker, count in busy.items()
        ]
        return reduce(operator.add, self._results(sums))

    def together(self, function: Callable[[list[Part]], Result], *others: Partitions[Part]) -> Result:
        parts = [part for each in (self, *others) for part in each.parts]
        return self._results([self.submit(partial(_on_all, function), *parts)])[0]
