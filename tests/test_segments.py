"""Each segment equals the run with the matching --where."""

import html
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from oracle import assert_same, codes, refused, text_of
from states import SALES, assert_describes, frame, sales

import streamppm

pytestmark = pytest.mark.usefixtures("few_draws", "one_fold")
HEADER = ",".join(SALES)
QUICK = {"repeats": "keep", "spectrum": False}


@pytest.mark.parametrize("repeats", ["check", "keep", "sum", "mean", "last"])
def test_a_batch_run_and_a_state_give_each_segment(repeats, saved, tmp_path, tiny_pieces):
    rows = sales(600, range(3), 1, 25, 25, distinct=repeats == "check")
    options = {"by": "country", "repeats": repeats, "threads": 3, "spectrum": repeats != "mean"}
    result = streamppm.estimate(saved(text_of(rows, HEADER)), **options)
    assert_describes(result, rows, **options)
    for state, some in (
        ("a", rows[:3]),
        ("a", rows[3:400]),
        ("a", rows[400:410]),
        ("b", rows[410:]),
    ):
        streamppm.update(tmp_path / state, frame(some), **options)
    merged = streamppm.merge(tmp_path / "both", tmp_path / "a", tmp_path / "b")
    for found in (merged, streamppm.estimate(tmp_path / "both")):
        assert list(found.segments) == list(result.segments)
        for name, segment in result.segments.items():
            assert_same(found.segments[name], segment)


def test_a_segment_has_the_whole_logs_window():
    rows = [(*row[:4], "A") for row in sales(50, range(4), 0)]
    rows += [(*row[:4], "B") for row in sales(50, [5], 1)]
    options = {"by": "country", "window": "3d", **QUICK}
    result = streamppm.estimate(frame(rows), **options)
    assert_describes(result, rows, **options)
    assert result.segments["A"].window == result.window


def test_summaries_add_by_segment():
    rows, options = sales(300, [0], 0), {"by": "country", **QUICK}
    total = sum(streamppm.summarize(frame(some), **options) for some in (rows[:5], rows[5:]))
    assert_describes(streamppm.estimate(total), rows, **options)
    with refused("differ in --by"):
        total + streamppm.summarize(frame(rows), **QUICK)


NAMES = ["007", "7", "7.0", "NA", "null", "=1+1", "<b>&", "O'Hara", "$x^$", "a\x1b[2Jb", "日本", ""]


@pytest.mark.parametrize("form", ["csv", "parquet", "categories", "json"])
def test_names_stay_text(form, tmp_path):
    rows = [(*row[:4], NAMES[n % len(NAMES)]) for n, row in enumerate(sales(120, [0], 0))]
    source, table = tmp_path / "log", frame(rows)
    if form == "csv":
        source.write_text(text_of(rows, HEADER))
    elif form == "json":
        source.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))
    elif form == "parquet":
        pq.write_table(table, source)
    else:
        entries = pa.array([*map(str, range(1000, 3000)), *NAMES[:-1]])
        indices = [2000 + NAMES.index(row[4]) if row[4] else None for row in rows]
        source = table.set_column(4, "country", pa.DictionaryArray.from_arrays(indices, entries))
    result = streamppm.estimate(source, by="Country", **QUICK)
    assert sorted(result.to_dict()["segments"]) == sorted(NAMES)
    assert "'7' and '7.0' were kept apart" in result.warnings[-1].message
    for segment in result.segments.values():
        assert_same(segment, streamppm.estimate(source, where=segment.options.where, **QUICK))
    if form == "csv":
        page, report = result.to_html(), repr(result)
        assert ("<b>&" not in page, html.escape("<b>&") in page, "\x1b" not in report) == (1, 1, 1)
        starts = [line.split("  ")[0] for line in report.splitlines()]
        assert {*NAMES[:9], "a\\x1b[2Jb", "(empty)"} <= set(starts)


@pytest.mark.parametrize(
    ("column", "names"),
    [
        (pa.array([7, -1, None], pa.int8()), ["7", "-1", ""]),
        (pa.array([7.0, 1.5, float("nan"), None]), ["7", "1.5", "", ""]),
        (pa.array([True, False]), ["true", "false"]),
        (pa.array([19_723], pa.date32()), ["2024-01-01"]),
        (pa.array([" a", "a ", None], pa.string_view()), ["a", "a", ""]),
        (pa.array([b"\xff", b"a"]), ["0xff", "a"]),
        (pa.nulls(2), ["", ""]),
    ],
    ids=range(7),
)
def test_typed_values_are_named_as_they_are_written(column, names):
    table = frame(sales(len(column), [0], 0)).set_column(4, "country", column)
    segments = streamppm.estimate(table, by="country", **QUICK).segments
    assert {n: each.log.rows for n, each in segments.items()} == {n: names.count(n) for n in names}


@pytest.mark.parametrize("twins", [("True", "true"), ("é", "e\u0301"), ("d’Or", "d'Or.")])
def test_names_that_are_nearly_alike_are_warned_of(twins):
    rows = [(*row[:4], name) for row, name in zip(sales(2, [0], 0), twins, strict=True)]
    result = streamppm.estimate(frame(rows), by="country", **QUICK)
    assert (len(result.segments), "doubtful_reading" in codes(result)) == (2, True)


def test_the_column_may_be_a_folder_a_position_or_another_role(tmp_path, saved):
    rows = sales(90, [0], 0)
    for name in {row[4] for row in rows}:
        (folder := tmp_path / "logs" / f"country={name}").mkdir(parents=True)
        pq.write_table(frame([row[:3] for row in rows if row[4] == name]), folder / "part.parquet")
    unnamed = saved(text_of([(row[4], *row[:3]) for row in rows], None))
    for source, by in ((tmp_path / "logs", "country"), (unnamed, 1)):
        assert_describes(streamppm.estimate(source, by=by, **QUICK), rows, by=by, **QUICK)
    by_value = streamppm.estimate(frame(rows), by="rating", **QUICK).segments
    assert [each.log.mean for each in by_value.values()] == list(map(float, by_value))


def test_skipped_rows_fall_to_their_segment(saved):
    rows = [*sales(60, [0], 0), ("", 1, 1, 1, "7"), (1, 1, "x", 1, "7"), (1, 1, "", 1, "Peru")]
    path, options = saved(text_of(rows, HEADER) * 2), {"bad_rows": "skip", **QUICK}
    result = streamppm.estimate(path, by="country", **options)
    assert_same(result, streamppm.estimate(path, **options))
    assert (result.segments["7"].log.skipped_rows, len(result.segments)) == (4, 4)
    for segment in result.segments.values():
        assert_same(segment, streamppm.estimate(path, where=segment.options.where, **options))


@pytest.mark.parametrize("window", [None, "3d"])
def test_panels_share_a_budget_and_small_segments_keep_theirs(
    window, state, monkeypatch, no_reserve
):
    monkeypatch.setattr("streamppm.accumulators.populations.PANELS_CELLS", 400)
    monkeypatch.setattr("streamppm.accumulators.populations.HELD_CELLS", 100)
    monkeypatch.setattr("streamppm_connectors.formats.table.BATCH_ROWS", 70)
    rows, options = sales(1500, range(4), 0, 200), {"repeats": "keep", "window": window}
    rows.sort(key=lambda row: row[3])
    result = streamppm.estimate(frame(rows), by="country", **options)
    for start in range(0, len(rows), 250):
        updated = streamppm.update(state, frame(rows[start : start + 250]), by="country", **options)
    assert "shared_panel" in codes(result)
    assert 350 < sum(each.spectrum.panel.cells for each in result.segments.values()) <= 400
    for name, segment in result.segments.items():
        assert_same(updated.segments[name], segment)
        alone = streamppm.estimate(frame([row for row in rows if row[4] == name]), **options)
        is_small = name == "Côte d'Ivoire"
        assert ("shared_panel" in codes(segment)) != is_small
        assert_same(segment, alone, ignoring=[] if is_small else ["panel"])


def test_too_many_values_are_refused_at_once(state):
    def batches():
        for start in range(0, 10**9, 600):
            taken.append(start)
            ids = np.arange(start, start + 600)
            yield pa.record_batch({"user": ids, "item": ids, "rating": ids, "shop": ids})

    taken, stream = [], batches()
    first = next(stream)
    with refused("more than 1,000 values"):
        streamppm.estimate(pa.RecordBatchReader.from_batches(first.schema, stream), by="shop")
    assert len(taken) < 10
    streamppm.update(state, first[:2], by="shop", **QUICK)
    with refused("more than 1,000 values"):
        streamppm.update(state, pa.Table.from_batches([next(stream), next(stream)[:399]]))


def test_a_name_in_another_encoding_is_not_garbled(saved):
    path = saved(text_of(sales(60, [0], 0), HEADER).encode("cp1252"))
    with refused("--encoding"):
        streamppm.estimate(path, by="country", **QUICK)
    segments = streamppm.estimate(path, by="country", encoding="cp1252", **QUICK).segments
    assert "Côte d'Ivoire" in segments
