"""The reserve holds the cells that its definition names, and shows what a thin panel hides."""

import shutil
from collections import Counter
from itertools import chain

import numpy as np
import pyarrow as pa
import pytest
from oracle import assert_same, codes
from states import FIXTURES
from test_panel import mix

import streamppm
from benchmarks.spectrum.large import Setting
from streamppm.engine.reserve_runs import filed_reserve, with_filed
from streamppm.engine.scratch import SharedFolder
from streamppm.state.store import read_state

pytestmark = pytest.mark.usefixtures("few_draws", "one_fold")

PANEL = 4000


@pytest.fixture(autouse=True)
def small_panel(monkeypatch):
    monkeypatch.setattr("streamppm.accumulators.panel.PANEL_CELLS", PANEL)
    monkeypatch.setattr("streamppm_connectors.log.SMALLEST_TASK", 1)
    monkeypatch.setattr("streamppm_connectors.formats.table.BATCH_ROWS", 3000)


def sparse_log(cells_a_user, items, rows=90_000, long_tail=False):
    return Setting("ratings", long_tail, rows, cells_a_user, items, 3).log(0)


def key_of(user, item):
    """With the hashes of docs/formats.md."""
    return mix(user + 0x9E3779B97F4A7C15) >> 28 << 28 | mix(item + 0x9E3779B97F4A7C15) >> 36


def cells_of(log):
    rows = zip(*(column.to_pylist() for column in log.columns[:3]), strict=True)
    return sorted((key_of(user, item), value) for user, item, value in rows)


def by_definition(log):
    def has_enough(cells):
        users, items = Counter(k >> 28 for k, _ in cells), Counter(k % 2**21 for k, _ in cells)
        asked = (key for key, _ in cells if (key >> 28) % 32 == key % 8 == 0)
        links = (min(max(users[key >> 28], 16), 256) * items[key % 2**21] for key in asked)
        return 256 * sum(each >= 8192 for each in links) > 2 * PANEL

    kept, cells = None, cells_of(log)
    for ceiling in (steps << shift for shift in range(60, 50, -1) for steps in range(16, 8, -1)):
        cells = [cell for cell in cells if cell[0] < ceiling]
        if kept and not has_enough(cells):
            return kept
        kept = cells if len(cells) <= 16 * PANEL else None
    return kept


def held(summary):
    reserve = summary.statistics.reserve
    return sorted(zip(reserve.keys.tolist(), reserve.values.tolist(), strict=True))


@pytest.mark.parametrize(
    ("log", "sizes"),
    [
        (sparse_log(10, 5000), range(14 * PANEL, 16 * PANEL + 1)),
        (sparse_log(30, 90), range(2 * PANEL, 12 * PANEL)),
        (sparse_log(20, 400, long_tail=True), range(2 * PANEL, 12 * PANEL)),
    ],
    ids=["thin", "dense", "long-tailed"],
)
def test_any_order_threads_and_updates_keep_the_cells_of_its_definition(log, sizes, state):
    expected = by_definition(log)
    assert len(expected) in sizes
    shuffled = log.take(np.random.default_rng(0).permutation(len(log)))
    for order, threads in ((log, 1), (shuffled, 1), (shuffled, 3), (log.sort_by("item"), 5)):
        assert held(streamppm.summarize(order, threads=threads)) == expected
    for start in range(0, len(log), 35_000):
        updated = streamppm.update(state, shuffled.slice(start, 35_000))
    assert held(read_state(str(state)).summary) == expected
    assert_same(updated, streamppm.estimate(log))


def test_reserves_that_were_filed_merge_as_they_would_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("streamppm.engine.reserve_runs.RUN_CELLS", 7000)
    log, scratch = sparse_log(10, 5000), SharedFolder(str(tmp_path))
    first, *others = (streamppm.summarize(log.slice(n * 40_000, 40_000)) for n in (2, 0, 1))
    rests, chunks = zip(
        *(filed_reserve(s.statistics.reserve, scratch) for s in others), strict=True
    )
    total = with_filed(first.statistics.reserve.merge(*rests), [*chain(*chunks)], scratch)
    assert sorted(zip(total.keys.tolist(), total.values.tolist(), strict=True)) == by_definition(
        log
    )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("kind", "long_tail"), [("ratings", False), ("ratings", True), ("clicks", False)]
)
def test_it_shows_the_factors_that_the_panel_hides(kind, long_tail, monkeypatch):
    setting = Setting(kind, long_tail, 100_000, 20, 3000, 3)
    result = streamppm.estimate(log := setting.log(0))
    assert setting.gap(log) > 1.05
    assert (result.advice.k, result.advice.k_source) == (3 + (kind == "ratings"), "spectrum")
    assert PANEL < result.spectrum.panel.cells <= 16 * PANEL
    assert result.spectrum.panel.share == pytest.approx(
        result.spectrum.panel.cells / len(log), rel=0.1
    )

    monkeypatch.setattr("streamppm.accumulators.reserve.MOST_PANELS", 0)
    assert streamppm.estimate(log).advice.k_source in ("default", "projected")


def test_a_crawler_changes_no_count(monkeypatch):
    monkeypatch.setattr("streamppm.accumulators.panel.USER_CELLS", 100)
    log, items = sparse_log(20, 3000, 50_000), np.arange(12_000, dtype="i4")
    stars = np.random.default_rng(0).integers(1, 6, len(items)).astype("f4")
    crawled = pa.concat_tables([log, pa.table([items * 0 + 7777, items, stars], log.column_names)])
    ours, expected = (streamppm.estimate(each).spectrum for each in (crawled, log))
    assert (ours.k, ours.ending, ours.panel.share) == (4, "cliff", 1)
    assert ours.linkage == pytest.approx(expected.linkage, rel=0.05)


def test_a_sample_that_began_as_a_panel_says_how_to_get_a_larger_one():
    summary = streamppm.summarize(sparse_log(10, 5000))
    statistics = summary.statistics
    begun = statistics.having(reserve=statistics.reserve.restored(statistics.panel.saved()))
    result = streamppm.estimate(summary.with_populations({None: begun}))
    assert "build it again" in next(w.message for w in result.warnings if w.code == "thin_panel")
    assert "too sparse" in str(streamppm.estimate(result.summary, k=5))


@pytest.mark.parametrize("of", ["presence", "values", "logs"])
def test_one_that_holds_the_whole_log_counts_as_a_whole_panel_does(of, monkeypatch):
    """With zeros, and pairs that repeat."""
    log = Setting("counts", False, 50_000, 40, 400, 4).log(0)
    log = pa.concat_tables([log, log.slice(0, 3000)])
    monkeypatch.setattr("streamppm.accumulators.reserve.WELL_LINKED", 10**9)
    ours = streamppm.estimate(log, repeats="keep").evidence.spectrum(of)
    monkeypatch.setattr("streamppm.accumulators.panel.PANEL_CELLS", len(log))
    theirs = streamppm.estimate(log, repeats="keep").evidence.spectrum(of)
    assert ours.panel == theirs.panel
    assert ours.linkage == pytest.approx(theirs.linkage, rel=1e-3)
    assert ours.singular_values[0] == pytest.approx(theirs.singular_values[0], rel=0.1)


@pytest.mark.parametrize(("scale", "shift"), [(1, 1e9), (1e60, 0), (1e-60, 0)])
def test_values_that_it_would_blur_are_left_to_the_panel(scale, shift):
    log = sparse_log(10, 5000)
    values = log["value"].to_numpy().astype(float) * scale + shift
    result = streamppm.estimate(log.set_column(2, "value", pa.array(values)), task="predict")
    assert result.spectrum.panel.cells <= PANEL
    assert "thin_panel" in codes(result)


def test_it_holds_only_users_that_max_users_keeps():
    summary = streamppm.summarize(sparse_log(10, 5000), max_users=2000)
    sampled = {key_of(user, 0) >> 28 for user in summary.statistics.users.records["key"].tolist()}
    users = {key >> 28 for key, _ in held(summary)}
    assert users < sampled
    assert len(users) > 1500


def test_segments_share_one_budget(state):
    log = sparse_log(10, 5000)
    log = log.append_column("shop", pa.array(np.minimum(log["user"].to_numpy() % 20, 2)))
    result = streamppm.estimate(log, by="shop")
    for half in (log.slice(0, 50_000), log.slice(50_000)):
        updated = streamppm.update(state, half, by="shop")
    kept = {name: held(segment.summary) for name, segment in result.segments.items()}
    assert kept == {name: held(segment.summary) for name, segment in updated.segments.items()}
    assert kept["0"] == cells_of(log.filter(log["shop"].to_numpy() == 0))
    assert 14 * PANEL < sum(map(len, kept.values())) <= 16 * PANEL


def test_forgotten_users_leave_it(state):
    streamppm.update(state, log := sparse_log(10, 5000, 30_000))
    streamppm.forget(state, list(range(100)))
    rest = log.filter(log["user"].to_numpy() >= 100)
    assert held(read_state(str(state)).summary) == cells_of(rest)


@pytest.mark.parametrize("name", ["format-5/keep-sampled", "format-7/sum", "format-7/window-keep"])
def test_that_of_an_earlier_state_begins_as_its_panel(name, state):
    summary = read_state(str(shutil.copytree(FIXTURES / name, state))).summary
    for own in (summary, *summary.segments().values()):
        panel = own.statistics.panel
        cells = cells_of(pa.table([panel.user, panel.item, panel.value.astype("f4")], [*"uiv"]))
        assert held(own) == cells[: len(held(own))]
        assert len(held(own)) > 0.6 * len(cells)
