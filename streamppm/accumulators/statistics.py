"""Every statistic that a pass keeps."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Self, cast, get_type_hints

from streamppm.accumulators.id_moments import ById, ItemMoments, UserMoments
from streamppm.accumulators.moments import Moments
from streamppm.accumulators.pairs import PairSample
from streamppm.accumulators.panel import Keeper, Panel
from streamppm.accumulators.reserve import Reserve, Reserver
from streamppm.accumulators.scope import Scope
from streamppm.accumulators.statistic import Statistic
from streamppm.accumulators.timeline import Timeline
from streamppm_connectors.cells import Cells


class Statistics(SimpleNamespace):
    """A line here registers a statistic, under the name that it has in a state."""

    moments: Moments
    users: UserMoments
    items: ItemMoments
    pairs: PairSample
    panel: Panel
    reserve: Reserve
    timeline: Timeline

    @classmethod
    def empty(cls, scope: Scope) -> Self:
        return cls(**{name: kind.empty(scope) for name, kind in REGISTRY.items()})

    def each(self, change: Callable[[str, Statistic], Statistic]) -> Self:
        return type(self)(**{name: change(name, ours) for name, ours in vars(self).items()})

    def having(self, **others: Statistic) -> Self:
        return type(self)(**vars(self) | others)

    def merge(self, *others: Self) -> Self:
        return self.each(lambda name, ours: ours.merge(*(vars(each)[name] for each in others)))

    def join(self, *shards: Self) -> Self:
        return self.each(lambda name, ours: ours.join(*(vars(each)[name] for each in shards)))


REGISTRY: dict[str, type[Statistic]] = get_type_hints(Statistics)


class Accumulators:
    def __init__(self, scope: Scope) -> None:
        self._empty = Statistics.empty(scope)
        of_cells = {name: empty for name, empty in vars(self._empty).items() if not empty.of_rows}
        self._each = {name: empty.accumulator() for name, empty in of_cells.items()}

    def update(self, cells: Cells) -> None:
        for accumulator in self._each.values() if len(cells.value) else ():
            accumulator.update(cells)

    @property
    def users(self) -> ById[UserMoments]:
        return cast(ById[UserMoments], self._each["users"])

    @property
    def reserver(self) -> Reserver:
        return cast(Reserver, self._each["reserve"])

    def limit_samples(self, panel: int, reserve: int) -> None:
        cast(Keeper, self._each["panel"]).lower_limit(panel)
        self.reserver.lower_limit(reserve)

    def freeze(self, shards: int = 1) -> list[Statistics]:
        frozen = {name: iter(each.freeze(shards)) for name, each in self._each.items()}
        return [
            self._empty.each(lambda name, empty: next(frozen.get(name, iter(())), empty))
            for _ in range(shards)
        ]
