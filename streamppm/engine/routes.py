"""The three ways from rows to cells, and the choice among them. Batch runs and states share it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

from streamppm.accumulators.populations import Populations
from streamppm.accumulators.scope import Scope
from streamppm.accumulators.timelines import with_timelines
from streamppm.engine.combine import Combining, combine
from streamppm.engine.days import DaySink, feed_days
from streamppm.engine.gathering import StatisticsSink, TimelineSink, levels_of, populations_in
from streamppm.engine.labels import LabelSink
from streamppm.engine.runner import Workspace
from streamppm.engine.sinks import Sink
from streamppm.engine.spill import SpillSink, extras_for
from streamppm_connectors.row_counts import UNDATED


class Route(ABC):
    """Rows go into its `inlets`. Their cells have reached `sinks` once it is finished.

    With `labels`, which the caller fills, the rows wait with their times, for a state to keep.
    """

    def __init__(
        self,
        scope: Scope,
        work: Workspace,
        sinks: Sequence[Sink] = (),
        labels: LabelSink | None = None,
    ) -> None:
        self.scope, self.work, self._sinks, self.labels = scope, work, sinks, labels

    @abstractmethod
    def inlets(self, first_day: int = UNDATED) -> Sequence[Sink]:
        """A window is known not to start before `first_day`."""

    @abstractmethod
    def finish(self, window: range) -> Populations: ...


class Direct(Route):
    """Each row is a cell."""

    def inlets(self, first_day: int = UNDATED) -> Sequence[Sink]:
        self._gathering = [StatisticsSink(level, self.work) for level in levels_of(self.scope)]
        self.times = TimelineSink(self.scope)
        return [*self._gathering, self.times, *self._sinks]

    def finish(self, window: range = range(0)) -> Populations:
        return self._populations

    @cached_property
    def _populations(self) -> Populations:
        return with_timelines(populations_in(self._gathering, self.work), self.times.timelines)


class Combined(Route):
    """The rows wait in scratch files, until those of each pair can become one cell."""

    def inlets(self, first_day: int = UNDATED) -> Sequence[Sink]:
        # Under `last` a time would choose the cell's value, so only the scope's own may be there.
        with_time = bool(self.labels) and self.scope.repeats != "last"
        self.rows = SpillSink(self.work.scratch, extras_for(self.scope, with_time))
        self.times = TimelineSink(self.scope)
        return [self.rows, self.times]

    def finish(self, window: range) -> Populations:
        of_cells, _ = combine(Combining(self.scope, [self.rows.spill]), self.work, self._sinks)
        return with_timelines(of_cells, self.times.timelines)


class Windowed(Route):
    """The rows wait by day, until the last day is known. Then they take one of the other routes."""

    def inlets(self, first_day: int = UNDATED) -> Sequence[Sink]:
        self.rows = DaySink(self.work.scratch, self.scope, first_day, bool(self.labels))
        return [self.rows]

    def onward(self, days: range) -> Route:
        route = route_within(self.scope)(self.scope, self.work, self._sinks, self.labels)
        feed_days(self.rows.spill, days, route.inlets(), self.work.runner)
        return route

    def finish(self, window: range) -> Populations:
        return self.onward(window).finish(window)


def route_of(scope: Scope) -> type[Route]:
    return Windowed if scope.window else route_within(scope)


def route_within(scope: Scope) -> type[Route]:
    """That of the rows which are known to count."""
    return Combined if scope.combines else Direct
