"""Whether an update costs as much after hundreds of others as it did at first."""

import shutil
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import streamppm
from benchmarks.scan.logs import Log

FIRST_DAY, DAYS, WINDOW, ROWS = 19_000, 365, 30, 100_000
RUNS = 15
SHAPES = {
    "50,000 users": {"users": 50_000, "items": 17_770},
    "480,189 users": {"users": 480_189, "items": 17_770},
}


def _in_turns(calls: dict[str, tuple[Callable[[], object], Callable[[], object]]]) -> list[float]:
    """Each call's median, in milliseconds, after its own preparation."""
    times = {name: [] for name in calls}
    for _ in range(RUNS):
        for name, (prepare, call) in calls.items():
            prepare()
            start = time.perf_counter()
            call()
            times[name].append(1000 * (time.perf_counter() - start))
    return list(map(statistics.median, times.values()))


def _link(state: Path, copy: Path) -> None:
    """A state's files never change, so links are as good as copies."""
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(state, copy, copy_function=lambda source, to: Path(to).hardlink_to(source))


def _replay(home: Path, number: int, source: object, **options) -> tuple[Callable, Callable]:
    """The update that followed a state which was kept."""
    trial = home / "trial"
    update = partial(streamppm.update, trial, source, **options)
    return partial(_link, home / f"before-{number}", trial), update


def _megabytes(state: Path) -> float:
    return sum(path.stat().st_size for path in state.iterdir()) / 1e6


def daily(home: Path) -> None:
    print("| log | update 40 | update 365 | ratio | on disk | rescan | 365 ÷ rescan |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for shape in SHAPES:
        logs = _write_days(home / "logs", **SHAPES[shape])
        for repeats in ("check", "sum"):
            options = {"window": f"{WINDOW}d", "repeats": repeats, "spectrum": False}
            state, sizes = home / "state", {}
            for number, log in enumerate(logs, 1):
                if number in (40, DAYS):
                    _link(state, home / f"before-{number}")
                result = streamppm.update(state, log, **options)
                sizes[number] = _megabytes(state)
            rescan = partial(streamppm.estimate, logs[-WINDOW:], **options)
            _check_same(result, rescan())
            calls = {str(n): _replay(home, n, logs[n - 1], **options) for n in (40, DAYS)}
            early, last, whole = _in_turns(calls | {"rescan": (lambda: None, rescan)})
            print(
                f"| {shape}, `{repeats}` | {early:.0f} ms | {last:.0f} ms | {last / early:.2f} | "
                f"{sizes[40]:.1f} and {sizes[DAYS]:.1f} MB | {whole:.0f} ms | {last / whole:.2f} |",
                flush=True,
            )
            shutil.rmtree(state)


def _write_days(folder: Path, **shape) -> list[Path]:
    folder.mkdir(exist_ok=True)
    rng, paths = np.random.default_rng(0), []
    for day, table in enumerate(Log("", DAYS * ROWS, **shape).tables(ROWS)):
        seconds = 86_400 * (FIRST_DAY + day) + np.sort(rng.integers(0, 86_400, ROWS))
        paths.append(folder / f"day-{day}.parquet")
        pq.write_table(table.append_column("timestamp", pa.array(seconds)), paths[-1])
    return paths


def _check_same(ours: streamppm.Result, theirs: streamppm.Result) -> None:
    for part in ("log", "zero_filled"):
        figures = [list(vars(getattr(each, part)).values()) for each in (ours, theirs)]
        np.testing.assert_allclose(*figures, rtol=1e-9)


def small(home: Path) -> None:
    print("| 20 rows an update, given as | update 40 | update 1,600 | ratio |")
    print("| --- | --- | --- | --- |")
    options = {"repeats": "keep", "spectrum": False}
    tables = list(Log("", 20 * 1600, 200, 200).tables(20))
    logs, early_logs = home / "logs", home / "logs" / "early"
    early_logs.mkdir(parents=True)
    files = [(early_logs if n < 40 else logs) / f"{n}.parquet" for n in range(len(tables))]
    for name, sources in (("frame", tables), ("file", files)):
        for number, source in enumerate(sources, 1):
            if number in (40, 1600):
                _link(home / name, home / f"before-{number}")
            if name == "file":
                pq.write_table(tables[number - 1], source)
            streamppm.update(home / name, source, batch_id=str(number), **options)
        ways = {f"one {name}": (sources[39], sources[-1])}
        ways |= {"the folder of all files": (early_logs, logs)} if name == "file" else {}
        for way, given in ways.items():
            calls = {
                str(number): _replay(home, number, source, batch_id=str(number), **options)
                for number, source in zip((40, 1600), given, strict=True)
            }
            early, last = _in_turns(calls)
            print(f"| {way} | {early:.1f} ms | {last:.1f} ms | {last / early:.2f} |", flush=True)
