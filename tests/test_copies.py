"""Rows that several files hold count once, in a batch run as in a state. Honest repeats count."""

import random
import shutil
from collections import Counter

import numpy as np
import pyarrow.parquet as pq
import pytest
from oracle import assert_same, codes, random_rows, refused, table_of, text_of
from states import append, batch_run, contents

import streamppm
from streamppm.engine.copies.file_ends import joints
from streamppm.engine.copies.hashing import row_hashes
from streamppm.engine.copies.sink import PrintSink
from streamppm.state.ledger.entries import Entry
from streamppm_connectors.cells import Cells
from streamppm_connectors.values.stamps import Stamps

HEADER = "user,item,rating,timestamp"
OPTIONS = {"repeats": "sum", "spectrum": False}
ABOUT_COPIES = {"duplicate_file", "continued_file", "compacted_file", "overlapping_file"}


def clicks(count, seed=0, users=40, items=30, start=1_700_000_000):
    rows = random_rows(count, users, items, seed, repeats=True)
    return [(*row, start + number // 3) for number, row in enumerate(rows)]


CLICKS = clicks(3000)


def save(path, rows):
    if path.suffix == ".parquet":
        pq.write_table(table_of(rows), path)
    else:
        path.write_text(text_of(rows, ",".join(HEADER.split(",")[: len(rows[0])])))


@pytest.fixture
def logs(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs"


@pytest.fixture(params=["estimate", "one update", "an update a file"])
def read(request, logs, state):
    """Saves files by name. Gives the last result, and all the warnings about copies."""

    def run(files, **options):
        results = []
        for name, rows in files.items():
            save(logs / name, rows)
            if request.param == "an update a file":
                results.append(streamppm.update(state, logs, **OPTIONS | options))
        if request.param == "estimate":
            results.append(streamppm.estimate(logs, **OPTIONS | options))
        elif not results:
            results.append(streamppm.update(state, logs, **OPTIONS | options))
        return results[-1], ABOUT_COPIES & {code for each in results for code in codes(each)}

    return run


def assert_holds(result, rows):
    assert_same(result, batch_run([row[:3] for row in rows], **OPTIONS))


@pytest.mark.parametrize("size", [1, 2, 100, 500, 999])
@pytest.mark.parametrize("names", [("a.csv", "b.csv"), ("b.parquet", "a.csv")])
def test_a_file_that_starts_with_the_end_of_another(size, names, read):
    result, found = read(dict(zip(names, [CLICKS[:1000], CLICKS[1000 - size : 2000]], strict=True)))
    assert_holds(result, CLICKS[:2000])
    assert found == {"continued_file"}


def test_exports_that_put_the_newest_row_first(read):
    result, _ = read({"a.csv": CLICKS[:1000][::-1], "b.csv": CLICKS[950:2000][::-1]})
    assert_holds(result, CLICKS[:2000])


def test_each_night_exports_the_last_three_days(read):
    nights = {f"{day}.csv": CLICKS[max(day - 3, 0) * 200 : day * 200] for day in range(1, 9)}
    assert_holds(read(nights)[0], CLICKS[:1600])


@pytest.mark.parametrize("width", [3, 4], ids=["no times", "times"])
@pytest.mark.parametrize("copy", ["a.csv.bak", "a.parquet", "sorted.csv", "shuffled.csv"])
def test_a_copy_is_skipped_in_any_format_or_order(copy, width, read):
    rows = [row[:width] for row in CLICKS[:200]]
    arranged = {"sorted.csv": sorted(rows), "shuffled.csv": random.Random(0).sample(rows, 200)}
    result, found = read({"a.csv": rows, copy: arranged.get(copy, rows)})
    assert_holds(result, rows)
    assert found in ({"duplicate_file"}, {"compacted_file"})


def test_twenty_rows_sent_again_in_another_order(read):
    rows = [row[:3] for row in CLICKS[:20]]
    assert read({"a.csv": rows, "b.csv": rows[::-1]})[0].log.rows == 20


@pytest.mark.parametrize("part", [slice(99), slice(-99, None)], ids=["start", "end"])
@pytest.mark.parametrize("whole", ["a.parquet", "a.csv"])
def test_a_file_that_is_only_one_end_of_another(whole, part, read):
    rows = [row[:3] for row in CLICKS]
    assert_holds(read({whole: rows, "b.csv": rows[part]})[0], rows)


@pytest.mark.parametrize("whole", ["a.parquet", "a.csv"])
def test_a_shortened_copy_does_not_bring_back_old_values(whole, read):
    rows = [row[:3] for row in CLICKS]
    result, _ = read({whole: rows, "b.csv": rows[:99]}, repeats="last")
    assert_same(result, batch_run(rows, repeats="last", spectrum=False))


def test_identity_by_path_counts_every_row(read):
    files = {"a.csv": CLICKS[:200], "b.parquet": CLICKS[:200], "c.csv": CLICKS[150:300]}
    assert_holds(read(files, identity="path")[0], [row for rows in files.values() for row in rows])


@pytest.mark.parametrize(
    "later",
    [sorted(CLICKS[200:1100]), CLICKS[2000:2100] + CLICKS[300:900] + CLICKS[2100:2200]],
    ids=["reordered", "in the middle"],
)
def test_shared_rows_that_cannot_be_cut_stop_the_run(later, read):
    with refused("would count twice.*--identity path"):
        read({"a.csv": CLICKS[:1000], "b.csv": later})


DAYS = [(*row[:3], 86_400 * (19_000 + n // 100)) for n, row in enumerate(clicks(3000, 1, 90, 90))]
LATE_ROW = (7, 7, 1, CLICKS[0][3])
SAME_PERIOD = {
    "a date in another order": [DAYS[:1000], sorted(DAYS[900:1000]) + DAYS[1000:2000]],
    "half a date": [DAYS[:950], sorted(DAYS[900:2000])],
    "a late row": [CLICKS[:1000], [*CLICKS[900:950], LATE_ROW, *CLICKS[950:2000]]],
    "by user": [sorted(CLICKS[:1000]), sorted(CLICKS[400:1400])],
    "by user, briefly": [sorted(CLICKS[:999]), sorted(CLICKS[978:2000])],
    "inside": [CLICKS[:1000], CLICKS[400:600]],
    "a third file": [CLICKS[:1000], CLICKS[1000:1050], CLICKS[950:]],
}


@pytest.mark.parametrize("case", SAME_PERIOD)
def test_the_same_period_in_two_files_stops_the_run(case, read):
    with refused("would count twice.*--identity path"):
        read({f"{number}.csv": rows for number, rows in enumerate(SAME_PERIOD[case])})


@pytest.mark.parametrize("case", ["a date in another order", "by user, briefly"])
def test_the_same_period_as_a_file_that_is_gone(case, logs, state, tmp_path):
    for folder, rows in zip((state, tmp_path / "other"), SAME_PERIOD[case], strict=True):
        save(logs / f"{folder.name}.csv", rows)
        streamppm.update(folder, logs / f"{folder.name}.csv", **OPTIONS)
    (logs / f"{state.name}.csv").unlink()
    with refused("would count twice. Leave out .*other.csv"):
        streamppm.update(state, logs)
    with refused("overlap"):
        streamppm.merge(tmp_path / "out", state, tmp_path / "other")


@pytest.mark.parametrize("split", ["in order", "at random"])
@pytest.mark.parametrize("ids", [3, 12, 60])
def test_honest_repeats_within_a_date_count(ids, split, read):
    draw = np.random.default_rng(ids)
    pairs = (draw.zipf(1.3, (3000, 2)) % ids).tolist()
    rows = [(*pair, 1, 86_400 * (19_000 + number // 700)) for number, pair in enumerate(pairs)]
    parts = [rows[n::10] if split == "at random" else rows[300 * n :][:300] for n in range(10)]
    assert read({f"{n}.csv": part for n, part in enumerate(parts)})[0].log.rows == 3000


@pytest.mark.parametrize(("folder", "rows"), [("dt=2024-01-0", 2000), ("shop=", 2100)])
def test_a_date_folder_does_not_hide_an_overlap(folder, rows, logs, read):
    for number in "12":
        (logs / f"{folder}{number}").mkdir()
    files = {f"{folder}1/a.csv": CLICKS[:1000], f"{folder}2/a.csv": CLICKS[900:2000]}
    assert read(files)[0].log.rows == rows


@pytest.mark.parametrize("width", [3, 4], ids=["no times", "times"])
def test_equal_rows_of_other_segments_count(width, logs, state):
    header = ",".join([*HEADER.split(",")[:width], "shop"])
    for shop in "ab":
        (logs / f"{shop}.csv").write_text(
            text_of([(*r[:width], shop) for r in CLICKS[:200]], header)
        )
        result = streamppm.update(state, logs, by="shop", **OPTIONS)
    assert result.log.rows == streamppm.estimate(logs, by="shop", **OPTIONS).log.rows == 400


def test_an_overlap_with_a_file_that_was_converted_since(logs, state):
    save(logs / "a.csv", CLICKS[:1000])
    streamppm.update(state, logs, **OPTIONS)
    (logs / "a.csv").unlink()
    for name, rows in (("a.parquet", CLICKS[:1000]), ("b.csv", CLICKS[900:2000])):
        save(logs / name, rows)
        result = streamppm.update(state, logs)
    assert_holds(result, CLICKS[:2000])


def test_a_day_that_repeats_another_at_other_times_counts(read):
    again = [(*row[:3], row[3] + 86_400) for row in CLICKS[:300]]
    result, found = read({"a.csv": CLICKS[:300], "b.csv": again})
    assert_holds(result, CLICKS[:300] * 2)
    assert not found


@pytest.mark.parametrize("width", [3, 4], ids=["no times", "times"])
@pytest.mark.parametrize(("users", "items"), [(3, 3), (12, 10), (40, 30), (500, 500)])
def test_honest_repeats_count(users, items, width, read):
    rows = [(u, i, 1, t)[:width] for u, i, _, t in clicks(3000, users, users, items)]
    days = {f"{day}.csv": rows[500 * day :][:500] for day in range(6)}
    assert read(days)[0].log.rows == 3000


@pytest.mark.parametrize(("ids", "size"), [(5, 300), (40, 5000)])
def test_honest_repeats_count_in_sorted_files_without_times(ids, size, read):
    days = np.random.default_rng(ids).integers(ids, size=(8, size, 2)).tolist()
    files = {f"{n}.csv": [(*pair, 1) for pair in sorted(day)] for n, day in enumerate(days)}
    assert read(files)[0].log.rows == 8 * size


def test_a_double_click_across_midnight_counts_without_times(read):
    rows = [row[:3] for row in CLICKS[:600]]
    assert_holds(read({"a.csv": rows[:300], "b.csv": rows[299:]})[0], [*rows, rows[299]])


def test_a_double_click_across_midnight_counts_where_they_are_common(read):
    rows = [row for number, row in enumerate(CLICKS[:600]) for _ in range(1 + (number % 3 == 0))]
    result, found = read({"a.csv": rows[:401], "b.csv": rows[401:]})
    assert (rows[400], result.log.rows, found) == (rows[401], 800, {"overlapping_file"})


def test_text_times_of_any_spelling_tell_an_overlap(read):
    rows = [(*row[:3], f"day {row[3] // 100} at {row[3] % 100}") for row in CLICKS[:600]]
    assert_holds(read({"a.csv": rows[:300], "b.csv": rows[297:]})[0], rows)


def test_bad_rows_in_an_overlap_count_once_too(logs):
    save(logs / "a.csv", [*CLICKS[:95], (1, "", 1, 1_700_000_000), *CLICKS[95:100]])
    save(logs / "b.csv", [*CLICKS[90:95], (1, "", 1, 1_700_000_000), *CLICKS[95:200]])
    found = streamppm.estimate(logs, **OPTIONS).log
    assert (found.rows, found.skipped_rows) == (200, 1)


@pytest.mark.parametrize(("size", "is_cut"), [(1, True), (16, True), (17, False), (500, False)])
def test_an_overlap_with_a_file_that_is_gone(size, is_cut, logs, state):
    save(logs / "a.csv", CLICKS[:1000])
    streamppm.update(state, logs, **OPTIONS)
    (logs / "a.csv").unlink()
    save(logs / "b.csv", CLICKS[1000 - size : 2000])
    if not is_cut:
        before = contents(state)
        with refused("b.csv and .*a.csv share some rows.*--identity path"):
            streamppm.update(state, logs)
        assert contents(state) == before
        save(logs / "b.csv", CLICKS[1000:2000])
    assert_holds(streamppm.update(state, logs), CLICKS[:2000])


def test_files_that_grow_and_overlap(logs, state):
    save(logs / "a.csv", CLICKS[:500])
    streamppm.update(state, logs, **OPTIONS)
    append(logs / "a.csv", text_of(CLICKS[500:600], None))
    save(logs / "b.csv", CLICKS[570:700])
    assert_holds(streamppm.update(state, logs), CLICKS[:700])
    append(logs / "b.csv", text_of(CLICKS[700:720], None))
    streamppm.update(state, logs)
    save(logs / "c.parquet", CLICKS[650:900])
    assert_holds(streamppm.update(state, logs), CLICKS[:900])


def test_a_file_that_grows_into_the_rows_of_a_later_one(logs, state):
    save(logs / "a.csv", CLICKS[:1000])
    save(logs / "b.csv", CLICKS[1050:2000])
    streamppm.update(state, logs, **OPTIONS)
    append(logs / "a.csv", text_of(CLICKS[1000:1150], None))
    assert_holds(streamppm.update(state, logs), CLICKS[:2000])


@pytest.mark.parametrize("growth", [1, 10, 60])
@pytest.mark.parametrize("end", [0, 200])
def test_an_overlap_that_is_longer_than_the_last_growth(growth, end, logs, state):
    save(logs / "a.csv", CLICKS[:500])
    streamppm.update(state, logs, **OPTIONS)
    append(logs / "a.csv", text_of(CLICKS[500 : 500 + growth], None))
    save(logs / "b.csv", CLICKS[470 : 500 + growth + end])
    assert_holds(streamppm.update(state, logs), CLICKS[: 500 + growth + end])


@pytest.mark.parametrize("given", ["", "b.csv"], ids=["the folder", "the file"])
def test_an_overlap_with_a_file_that_an_earlier_release_read(given, logs, state, monkeypatch):
    save(logs / "a.csv", CLICKS[:1000])
    with monkeypatch.context() as patch:
        saved = Entry.saved
        patch.setattr(Entry, "saved", lambda entry: saved(entry) | {"ends": None})
        streamppm.update(state, logs, **OPTIONS)
    save(logs / "b.csv", CLICKS[970:2000])
    assert_holds(streamppm.update(state, logs / given), CLICKS[:2000])


def test_states_that_overlap_do_not_merge(logs, tmp_path):
    for name, rows in (("a", CLICKS[:1000]), ("b", CLICKS[999:2000])):
        save(logs / f"{name}.csv", rows)
        streamppm.update(tmp_path / name, logs / f"{name}.csv", **OPTIONS)
    for order in ("ab", "ba"):
        with refused("overlap"):
            streamppm.merge(tmp_path / "out", *(tmp_path / name for name in order))


def test_training_reads_a_copy_once(logs):
    save(logs / "a.csv", CLICKS)
    alone = streamppm.fit(logs, repeats="sum", k=2)
    shutil.copy(logs / "a.csv", logs / "a.csv.bak")
    assert np.array_equal(streamppm.fit(logs, repeats="sum", k=2).user_factors, alone.user_factors)


def sighting_of(rows, batch):
    sink = PrintSink({"a"})
    sink.open()
    for start in range(0, len(rows), batch):
        sink.add(cells_of(rows[start : start + batch]))
    sink.collect([sink.close(1)])
    return sink.sightings["a"]


def cells_of(rows):
    user, item, value, time = (np.array(column) for column in zip(*rows, strict=True))
    return Cells(user, item, value.astype(float), origin="a", stamps=Stamps(time, "seconds"))


@pytest.mark.parametrize("seed", range(20))
def test_fingerprints_against_brute_force(seed):
    draw = random.Random(seed)
    rows = clicks(draw.choice([1, 5, 130, 900]), seed, draw.choice([2, 50]), 3)
    plain, stamped = (each.tolist() for each in row_hashes(cells_of(rows)))
    seen = sighting_of(rows, draw.choice([1, 7, 200, 1000]))
    assert seen.print.rows == dict(sorted(Counter(plain).items())[:16])
    assert (seen.print.total, seen.ends.total) == (sum(plain) % 2**64, sum(stamped) % 2**64)
    lower = [[h, n] for n, h in enumerate(stamped) if all(h < other for other in stamped[:n])]
    no_higher = [[h, n] for n, h in enumerate(stamped) if h <= min(stamped[n:])]
    assert [record[:2] for record in seen.ends.first] == lower
    assert [record[:2] for record in seen.ends.last] == no_higher
    assert seen.ends == sighting_of(rows, 1000).ends
    draw.shuffle(mixed := rows.copy())
    timed = {(row[3], h) for row, h in zip(rows, stamped, strict=True)}
    for name, out in (("earliest", -1), ("latest", 1)):
        inward = sorted(timed, key=lambda each: (out * each[0], each[1] % 2**20), reverse=True)
        edge = [[t, h] for n, (t, h) in enumerate(inward) if all(h < o for _, o in inward[:n])]
        assert vars(seen.ends)[name] == vars(sighting_of(mixed, 300).ends)[name] == edge

    size = draw.randint(1, len(rows))
    later = rows[-size:] + clicks(50, seed + 1, start=1_800_000_000)
    assert size in dict(joints(seen.ends, sighting_of(later, 33).ends))
