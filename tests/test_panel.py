"""The panel holds the cells that its definition names, and a state keeps or gains it."""

import json
import shutil
from collections import defaultdict

import pyarrow.parquet as pq
import pytest
from commands import FIXTURES
from oracle import assert_same, codes, combined, random_rows, refused, run, table_of, text_of

import streamppm

pytestmark = pytest.mark.usefixtures("few_draws")

ROWS = random_rows(3000, 120, 60)
WORD = 2**64


@pytest.fixture
def small_panel(monkeypatch):
    monkeypatch.setattr("streamppm.accumulators.panel.PANEL_CELLS", 400)
    monkeypatch.setattr("streamppm.accumulators.panel.USER_CELLS", 30)


def mix(x):
    x = (x % WORD ^ x % WORD >> 30) * 0xBF58476D1CE4E5B9 % WORD
    x = (x ^ x >> 27) * 0x94D049BB133111EB % WORD
    return x ^ x >> 31


def panel_by_definition(cells, limit=400, user_limit=30):
    """With the hashes of docs/formats.md."""
    by_user, kept = defaultdict(list), []
    for user, item, value in cells:
        pair = mix(user * 0x9E3779B97F4A7C15 + item * 0xD1B54A32D192ED03)
        by_user[mix(user + 0x9E3779B97F4A7C15)].append((pair, value, user, item))
    for _, own in sorted(by_user.items()):
        own = [(user, item, value) for _, value, user, item in sorted(own)[:user_limit]]
        if len(kept) + len(own) > limit:
            break
        kept += own
    return sorted(kept)


def panel_of(summary):
    panel = summary.statistics.panel
    return sorted(zip(panel.user.tolist(), panel.item.tolist(), panel.value.tolist(), strict=True))


@pytest.mark.parametrize("repeats", ["keep", "sum", "mean", "last"])
def test_the_panel_is_the_same_however_the_rows_arrive(repeats, small_panel, tiny_pieces, tmp_path):
    crawler = [(user, item, 1.0) for user in range(0, 120, 7) for item in range(100, 200)]
    rows = random_rows(3000, 120, 60, repeats=True) + crawler
    expected = panel_by_definition(rows if repeats == "keep" else combined(rows, repeats))
    assert 370 < len(expected) <= 400
    (tmp_path / "log.csv").write_text(text_of(rows))
    for threads in (1, 3):
        summary = streamppm.summarize(tmp_path / "log.csv", repeats=repeats, threads=threads)
        assert panel_of(summary) == expected
    for state, some in (("a", rows[:50]), ("a", rows[50:2000]), ("b", rows[2000:])):
        streamppm.update(tmp_path / state, table_of(some), repeats=repeats)
    merged = streamppm.merge(tmp_path / "both", tmp_path / "a", tmp_path / "b")
    assert panel_of(merged.summary) == expected
    assert merged.spectrum == streamppm.estimate(summary).spectrum


def test_the_panel_keeps_no_user_that_max_users_leaves_out():
    summary = streamppm.summarize(table_of(ROWS), max_users=20)
    users = set(summary.statistics.users.records["key"].tolist())
    assert panel_of(summary) == sorted(row for row in ROWS if row[0] in users)


def test_no_spectrum_keeps_no_rows_and_holds_for_later_updates(tmp_path):
    state, log = tmp_path / "state", tmp_path / "log.csv"
    log.write_text(text_of(ROWS[:2000]))
    assert (
        json.loads(run("update", state, log, "--no-spectrum", "--json").stdout)["spectrum"] is None
    )
    result = streamppm.update(state, table_of(ROWS[2000:]))
    assert_same(result, streamppm.estimate(table_of(ROWS), spectrum=False))
    assert "no_panel" not in codes(result)
    assert not any("item" in pq.read_schema(path).names for path in state.glob("*.parquet"))


def test_a_panel_may_be_ignored_but_is_never_lost(tmp_path):
    with_panel = streamppm.update(tmp_path, table_of(ROWS))
    ignored = streamppm.estimate(tmp_path, spectrum=False)
    assert_same(ignored, streamppm.estimate(table_of(ROWS), spectrum=False))
    with refused("--no-spectrum would lose"):
        streamppm.update(tmp_path, table_of([(999, 1, 1.0)]), spectrum=False)
    assert_same(streamppm.estimate(tmp_path), with_panel)


@pytest.mark.parametrize("first_has_one", [True, False])
def test_half_a_panel_is_no_panel_unless_the_cells_are_kept(first_has_one, tmp_path):
    halves = [(table_of(ROWS[:1500]), first_has_one), (table_of(ROWS[1500:]), not first_has_one)]
    results = [streamppm.estimate(sum(streamppm.summarize(t, spectrum=s) for t, s in halves))]
    for repeats in ("check", "sum"):
        folders = [tmp_path / f"{repeats}{n}" for n in range(3)]
        for folder, (table, spectrum) in zip(folders, halves, strict=False):
            streamppm.update(folder, table, spectrum=spectrum, repeats=repeats)
        streamppm.merge(folders[2], folders[:2])
        results.append(streamppm.estimate(folders[2]))
    assert ["no_panel" in codes(each) for each in results] == [True, True, False]
    assert [each.spectrum is None for each in results] == [True, True, False]
    assert_same(results[2], streamppm.estimate(table_of(ROWS)))


@pytest.mark.parametrize("name", ["sum", "mean", "last"])
def test_a_format_1_state_with_cells_gains_a_panel(name, tmp_path):
    state, days = tmp_path / "state", sorted((FIXTURES / "format-1").glob("day*.csv"))
    shutil.copytree(FIXTURES / "format-1" / name, state)
    expected, before = panel_of(streamppm.summarize(days[:2], repeats=name)), set(state.iterdir())
    assert panel_of(streamppm.estimate(state).summary) == expected
    assert set(state.iterdir()) == before
    streamppm.update(state, days[:2])
    [saved] = state.glob("panel-*.parquet")
    assert sorted(zip(*pq.read_table(saved).to_pydict().values(), strict=True)) == expected


def test_a_format_1_state_without_cells_says_how_to_get_a_panel(tmp_path):
    shutil.copytree(FIXTURES / "format-1/check", state := tmp_path / "state")
    opened = streamppm.estimate(state)
    streamppm.update(state, FIXTURES / "format-1/day3.csv")
    for result in (opened, streamppm.estimate(state)):
        assert result.spectrum is None
        assert any("into a new state" in warning.message for warning in result.warnings)
