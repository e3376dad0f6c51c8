"""The laws that every registered statistic obeys, and that a new one needs nothing else."""

import json
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import close_to, random_rows, table_of

import streamppm
from streamppm.accumulators.scope import Scope
from streamppm.accumulators.statistic import Saved, Statistic
from streamppm.accumulators.statistics import REGISTRY, Statistics
from streamppm.accumulators.summary import Summary
from streamppm.state.manifest import State
from streamppm.state.store import read_state, write_state
from streamppm_connectors.cells import Cells, times_from


@dataclass(frozen=True)
class ValuesSeen(Statistic):
    """A statistic that the product does not know, with rows in every shard."""

    values: frozenset = frozenset()

    @classmethod
    def empty(cls, scope):
        return cls()

    def accumulator(self):
        return _Seeing()

    def merge(self, *others):
        return ValuesSeen(self.values.union(*(other.values for other in others)))

    def saved(self):
        return Saved({"size": len(self.values)}, {"value": np.array(sorted(self.values), float)})

    def restored(self, saved):
        return ValuesSeen(frozenset(saved.columns["value"].tolist()))


class _Seeing(set):
    def update(self, cells):
        super().update(cells.value.tolist())

    def freeze(self, shards):
        return [
            ValuesSeen(frozenset(v for v in self if int(v) % shards == n)) for n in range(shards)
        ]


@pytest.fixture
def newcomer(monkeypatch):
    monkeypatch.setitem(REGISTRY, "seen", ValuesSeen)


def accumulated(empty, rows, cuts=(), shards=1):
    accumulator = empty.accumulator()
    for start, stop in pairwise([0, *cuts, len(rows)]):
        if start < stop:
            *columns, time = map(np.array, zip(*rows[start:stop], strict=True))
            accumulator.update(Cells(*columns, times=times_from(time)))
    pieces = list(accumulator.freeze(shards))
    return pieces + [empty] * (shards - len(pieces))


def assert_equal(ours, theirs):
    """In all that is saved. The order of a table's rows means nothing."""
    (facts, columns), (their_facts, their_columns) = ours.saved(), theirs.saved()
    assert (facts, list(columns)) == (
        {key: close_to(v, 1e-9) for key, v in their_facts.items()},
        list(their_columns),
    )
    tables = (zip(*(c.tolist() for c in t.values()), strict=True) for t in (columns, their_columns))
    for row, their_row in zip(*map(sorted, tables), strict=True):
        exact = [v if isinstance(v, int) else pytest.approx(v, 1e-9, 1e-9) for v in their_row]
        assert list(row) == exact


@pytest.mark.parametrize("name", [*REGISTRY, "seen"])
@given(data=st.data())
def test_laws(name, data, newcomer, monkeypatch, tmp_path_factory):
    monkeypatch.setattr("streamppm.accumulators.pairs.PAIR_SAMPLE_SIZE", 40)
    monkeypatch.setattr("streamppm.accumulators.panel.PANEL_CELLS", 30)
    monkeypatch.setattr("streamppm.accumulators.panel.USER_CELLS", 3)
    monkeypatch.setattr("streamppm.accumulators.reserve.MOST_PANELS", 1)
    monkeypatch.setattr("streamppm.accumulators.timeline.TIMELINE_PAIRS", 12)
    options = {"repeats": "keep", "max_users": data.draw(st.sampled_from([None, 10]))}
    scope = Scope(**options, columns={"user": "user", "item": "item", "value": "value"})
    size, seed = data.draw(st.integers(1, 90)), data.draw(st.integers(0, 999))
    step, scale = data.draw(st.sampled_from([(0.5, 1), (0.3, 1), (1, -(2**40))]))
    drawn = random_rows(size, 25, 9, seed, True, step)
    rows = [(u * scale, i, v, 7 * n % 11) for n, (u, i, v) in enumerate(drawn)]
    cuts = st.lists(st.integers(0, size), max_size=5).map(sorted)
    empty = REGISTRY[name].empty(scope)
    [whole] = accumulated(empty, rows)

    # Identity.
    for same in (whole.merge(), whole.merge(empty), empty.merge(whole)):
        assert_equal(same, whole)
    assert_equal(accumulated(empty, [])[0], empty)

    # Any order and chunking.
    shuffled = data.draw(st.permutations(rows))
    assert_equal(accumulated(empty, shuffled, data.draw(cuts))[0], whole)

    # Any merge tree, shard by shard.
    shards, edges = data.draw(st.sampled_from([1, 3])), [0, *data.draw(cuts), size]
    parts = [accumulated(empty, shuffled[a:b], shards=shards) for a, b in pairwise(edges)]
    while len(parts) > 1:
        parts, width = data.draw(st.permutations(parts)), data.draw(st.integers(2, 3))
        parts[:width] = [[one.merge(*rest) for one, *rest in zip(*parts[:width], strict=True)]]
    assert_equal(parts[0][0].join(*parts[0][1:]), whole)

    # A round trip through disk, after which it still merges under its limit.
    folder, cut = str(tmp_path_factory.mktemp("state")), size // 2
    first, second = (accumulated(empty, half)[0] for half in (rows[cut:], rows[:cut]))
    statistics = Statistics.empty(scope).each(
        lambda its_name, nothing: first if its_name == name else accumulated(nothing, rows)[0]
    )
    write_state(folder, State(options, Summary(statistics, size, scope)))
    restored = getattr(read_state(folder).summary.statistics, name)
    assert_equal(restored, first)
    assert_equal(restored.merge(second), whole)


@pytest.mark.parametrize("repeats", ["keep", "sum"])
def test_the_graph_and_the_state_take_a_new_statistic(repeats, newcomer, tiny_pieces, tmp_path):
    rows = [(user, item, float(n)) for n, (user, item, _) in enumerate(random_rows())]
    options, expected = {"repeats": repeats, "threads": 3}, set(range(len(rows)))
    assert streamppm.summarize(table_of(rows), **options).statistics.seen.values == expected
    for state, some in (("a", rows[:90]), ("a", rows[90:200]), ("b", rows[200:])):
        streamppm.update(tmp_path / state, table_of(some), **options)
    streamppm.merge(tmp_path / "both", tmp_path / "a", tmp_path / "b")
    assert read_state(str(tmp_path / "both")).summary.statistics.seen.values == expected
    assert len(list(tmp_path.glob("a/seen-*"))) == 1
    assert json.loads((tmp_path / "a/manifest.json").read_text())["tables"]["seen"]["size"] == 200
