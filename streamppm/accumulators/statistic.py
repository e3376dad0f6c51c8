"""The protocol of a statistic. The graph, the state and the law test know no more of one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeVar

from numpy.typing import NDArray

from streamppm.accumulators.scope import Scope
from streamppm_connectors.cells import Cells

Frozen = TypeVar("Frozen", covariant=True)


class Saved(NamedTuple):
    """A statistic on disk: facts for the manifest, and the columns of a table."""

    facts: Mapping[str, Any]
    columns: Mapping[str, NDArray[Any]]


class Accumulator(Protocol[Frozen]):
    """A statistic while cells arrive."""

    def update(self, cells: Cells) -> None:
        """Takes at least one cell. Whatever it keeps of the arrays, it must copy."""

    def freeze(self, shards: int) -> Sequence[Frozen]:
        """The statistic in at most this many shards, which merge apart from each other."""


class Statistic(ABC):
    """Immutable, and the same for any order and grouping of the cells."""

    of_rows: ClassVar[bool] = False  # combined cells cannot give it, so it has a sink of its own

    @classmethod
    @abstractmethod
    def empty(cls, scope: Scope) -> Self:
        """That of no cells. It carries whatever limits the statistic's size."""

    @abstractmethod
    def accumulator(self) -> Accumulator[Self]:
        """A new one, under this statistic's limit."""

    @abstractmethod
    def merge(self, *others: Self) -> Self:
        """As if all their cells had been accumulated together."""

    def join(self, *shards: Self) -> Self:
        """Merges the shards of one statistic, for which there may be a quicker way."""
        return self.merge(*shards)

    def moved(self, arriving: Sequence[Self], leaving: Sequence[Self]) -> Self | None:
        """With some cells added, and some of its own removed. None if it must be merged afresh."""
        return None

    @abstractmethod
    def saved(self) -> Saved: ...

    @abstractmethod
    def restored(self, saved: Saved) -> Self:
        """What was saved, under this statistic's limit."""
