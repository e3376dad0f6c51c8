"""A state on disk opens whole, or is refused: damaged, foreign, newer or older."""

import hashlib
import json
import shutil
from itertools import product

import pytest
from oracle import assert_same, long, refused, table_of
from states import FIXTURES, ROWS, batch_run, contents, frame, sales
from timed_logs import pairs_in

import streamppm

pytestmark = pytest.mark.usefixtures("few_draws", "one_fold")
KINDS = ["check", "keep-sampled", "sum", "mean", "last"]


@pytest.mark.parametrize("kind", ["manifest", "users", "items", "pairs", "cells"])
@pytest.mark.parametrize("harm", ["removed", "cut", "flipped"])
def test_a_damaged_state_is_refused(kind, harm, state):
    streamppm.update(state, table_of(ROWS), repeats="sum")
    path = next(state.glob(f"{kind}*"))
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data[:-9] if harm == "cut" else data)
    if harm == "removed":
        path.unlink()
    before = contents(state)
    with refused("is damaged"):
        streamppm.update(state, table_of(ROWS[:5]))
    assert contents(state) == before


@pytest.mark.parametrize("repeats", [long("sum"), long("mean"), "last"])
def test_no_flipped_byte_of_a_cells_file_goes_unnoticed(repeats, tmp_path):
    """A byte that nothing reads, such as one of the writer's name, may change nothing."""
    streamppm.update(before := tmp_path / "before", table_of(ROWS[:4]), repeats=repeats)
    [path] = before.glob("cells-*")
    data, expected, refusals = path.read_bytes(), batch_run(ROWS[:6], repeats=repeats), []
    for at in range(len(data) - 1, 0, -3):
        state = shutil.copytree(before, tmp_path / str(at))
        (state / path.name).write_bytes(
            data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :]
        )
        try:
            assert_same(streamppm.update(state, table_of(ROWS[4:6])), expected)
        except streamppm.StreamPPMError as error:
            assert f"{path.name} is damaged" in str(error)
            refusals.append(at)
    assert refusals[0] == len(data) - 1


def test_a_state_of_another_hash_is_refused(state, tmp_path):
    streamppm.update(state, table_of(ROWS))
    manifest = json.loads((state / "manifest.json").read_text()) | {"hash": "xxh3"}
    del manifest["checksum"]
    checksum = hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()
    (state / "manifest.json").write_text(json.dumps(manifest | {"checksum": checksum}))
    before = contents(state)
    for call in (
        lambda: streamppm.update(state, table_of(ROWS[:1])),
        lambda: streamppm.merge(tmp_path / "out", state),
        lambda: streamppm.estimate(state),
    ):
        with refused("the hash 'xxh3'"):
            call()
    assert contents(state) == before


def test_a_newer_format_is_refused(state):
    streamppm.update(state, table_of(ROWS))
    manifest = json.loads((state / "manifest.json").read_text())
    (state / "manifest.json").write_text(json.dumps(manifest | {"format": 99}))
    with refused("format 99.*Upgrade"):
        streamppm.estimate(state)


@pytest.mark.parametrize(
    ("version", "name"),
    [*product(range(1, 6), KINDS), *product([6], KINDS[:3]), *product([7], KINDS[1:3])],
)
def test_saved_states_open_and_take_updates(version, name, state):
    """These states must never be written again: they stand for those on users' disks."""
    shutil.copytree(FIXTURES / f"format-{version}" / name, state)
    logs = [FIXTURES / "format-1" / f"day{day}.csv" for day in (1, 2, 3)]
    options = {"repeats": name.split("-")[0], "max_users": 10 if "sampled" in name else None}
    options["spectrum"] = name in ("sum", "mean", "last") or (version > 1 and name != "check")
    assert_same(streamppm.estimate(state), streamppm.estimate(logs[:2], **options))
    assert [entry["rows"] for entry in streamppm.history(state)] == [200, 210]
    assert_same(result := streamppm.update(state, logs), streamppm.estimate(logs, **options))
    with_times = streamppm.summarize(logs if version >= 6 else logs[2], **options)
    assert pairs_in(result.summary) == pairs_in(with_times) or not options["spectrum"]


def test_a_saved_state_knows_how_its_files_end(state, saved):
    shutil.copytree(FIXTURES / "format-5" / "sum", state)
    logs = [FIXTURES / "format-1" / f"day{day}.csv" for day in (1, 2, 3)]
    header, *new = logs[2].read_bytes().splitlines(True)
    resent = logs[1].read_bytes().splitlines(True)[-2:]
    result = streamppm.update(state, saved(b"".join([header, *resent, *new])))
    assert_same(result, streamppm.estimate(logs, repeats="sum"))


def test_a_saved_state_keeps_out_the_users_that_it_forgot(state, saved):
    shutil.copytree(FIXTURES / "format-5" / "forgotten", state)
    logs = [FIXTURES / "format-1" / f"day{day}.csv" for day in (1, 2, 3)]
    lines = [line for log in logs for line in log.read_bytes().splitlines(True)[1:]]
    others = [line for line in lines if not line.startswith((b"013,", b"user-21,"))]
    without = saved(b"".join([b"user,item,rating,timestamp\n", *others]))
    assert_same(streamppm.update(state, logs), streamppm.estimate(without, repeats="sum"))


@pytest.mark.parametrize(
    ("version", "repeats"), [*product([4, 5], ["keep", "sum"]), (6, "sum"), (7, "sum")]
)
def test_saved_windows_open_and_know_their_files(version, repeats, state, saved):
    shutil.copytree(FIXTURES / f"format-{version}" / f"window-{repeats}", state)
    header, *lines = (log := FIXTURES / "format-4" / "sales.csv").read_bytes().splitlines(True)
    options = {"window": "2d", "by": "country", "repeats": repeats, "spectrum": repeats == "sum"}
    assert [entry["update"] for entry in streamppm.history(state)] == list(range(1, 21))
    assert streamppm.update(state, saved(header + b"".join(lines[:12]))).change.rows == 0
    assert streamppm.update(state, saved(header + b"".join(lines[-24:]), "b.csv")).change.rows == 0
    later = frame(sales(30, [4], 0))
    result, expected = streamppm.update(state, later), streamppm.estimate([log, later], **options)
    assert_same(result, expected)
    assert_same(result.segments["France"], expected.segments["France"])
    if version >= 6:
        for key, each in result.by_population().items():
            assert pairs_in(each.summary) == pairs_in(expected.by_population()[key].summary)


def test_a_saved_window_of_statistics_keeps_its_spectrum(state):
    shutil.copytree(FIXTURES / "format-7" / "window-keep", state)
    later = frame(sales(30, [4], 0))
    logs, options = [FIXTURES / "format-4" / "sales.csv", later], {"by": "country", "window": "2d"}
    result = streamppm.update(state, later)
    assert_same(result, streamppm.estimate(logs, repeats="keep", **options))
    assert result.spectrum


@pytest.mark.parametrize("harm", ["removed", "flipped"])
def test_no_damaged_file_of_a_window_goes_unnoticed(harm, tmp_path):
    """A day's files are read when a row of that day arrives."""
    original, late = FIXTURES / "format-4" / "window-keep", frame(sales(30, [2, 3], 0))
    for path in sorted(original.glob("*-*"))[:: 1 if harm == "flipped" else 4]:
        state = shutil.copytree(original, tmp_path / path.name)
        data = path.read_bytes()
        (state / path.name).write_bytes(data[:20] + bytes([data[20] ^ 1]) + data[21:])
        if harm == "removed":
            (state / path.name).unlink()
        with refused(f"is damaged: {path.name}"):
            streamppm.update(state, late)
