"""Data in parts, to which functions are sent. `cluster` has the same for parts that lie on Dask workers."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, Generic, TypeVar

from prompt_opt.common.workers import Workers

Part = TypeVar("Part")
Result = TypeVar("Result")


class Partitions(Generic[Part]):
    """Parts in this process."""

    is_local = True

    def __init__(self, parts: Sequence[Any], workers: Workers | None = None) -> None:
        self.parts = list(parts)
        self.workers = workers or Workers()

    @property
    def only(self) -> Part:
        """The one part of data that lies in this process."""
        (part,) = self.parts
        return part

    def map(self, function: Callable[..., Result], *columns: Sequence[object]) -> "Partitions[Result]":
        """function(part, …) for each part, with one further argument from each of `columns`, left where it is."""
        return Partitions([function(*arguments) for arguments in zip(self.parts, *columns, strict=True)])

    def each(self, function: Callable[[Part], Result]) -> list[Result]:
        """Each part's small result."""
        return list(self.workers.map(function, self.parts))

    def total(self, function: Callable[[Part], Result]) -> Result:
        """The sum of the parts' results."""
        return reduce(operator.add, self.workers.map(function, self.parts))

    def total_by_thread(self, function: Callable[[Sequence[Part], int], Result]) -> Result:
        """The sum of function(one thread's parts, the number of such threads)."""
        return function(self.parts, 1)

    def together(self, function: Callable[[list[Part]], Result], *others: "Partitions[Part]") -> Result:
        """The result for the list of all these parts and the others', which must be small."""
        return function([part for each in (self, *others) for part in each.parts])
