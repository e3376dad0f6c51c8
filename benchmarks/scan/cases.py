"""What is timed. Each case gives the timings of its commands, streamppm's first."""

from __future__ import annotations

import shutil
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.scan.cluster import two_workers
from benchmarks.scan.measure import (
    Timing,
    check_against_peer,
    check_same,
    once,
    peer,
    side_by_side,
    streamppm,
)

MEMORY_CAP = 10**9
NO_SPECTRUM, NO_TIME = "--no-spectrum", "--time none"
CROWD = {"users": 106_400_000, "items": 200_000, "ids": "sparse"}  # 100M of them get a row
LOGS = {
    "netflix.parquet": {},
    "billion.parquet": {"rows": 10**9},
    "counts.parquet": {"ids": "sparse", "counts": True},
    "text.parquet": {"ids": "text"},
    "uuid.parquet": {"ids": "uuid"},
    "netflix.csv": {},
    "sparse.parquet": {"rows": 50_000_000, "users": 10_000_000, "ids": "sparse"},
    "crowd.parquet": {"rows": 300_000_000, **CROWD},
    "half-crowd.parquet": {"rows": 150_000_000, **CROWD, "users": CROWD["users"] // 2},
    "more-crowd.parquet": {"rows": 3_000_000, "first_row": 300_000_000, **CROWD},
    "sorted.parquet": {"by_user": True},
    "small-files": {"files": 10_000},
    "skewed.parquet": {"skewed": True},
    "countries.parquet": {"segments": "by user"},
    "channels.parquet": {"segments": "by row"},
    "timed.parquet": {"times": "timestamp"},
    "epochs.csv": {"times": "epoch"},
    "dates.csv": {"times": "iso"},
    "clicks.parquet": {"times": "timestamp", "pairs": 2_000_000},
    "more.parquet": {"rows": 10**6, "first_row": 10**8},
    "rerated.parquet": {"rows": 10**6, "first_row": 99_500_000},
    "ml-10m.parquet": {"rows": 10_000_054, "users": 69_878, "items": 10_677},
    "ml-100k.csv": {"rows": 100_000, "users": 943, "items": 1682},
}


@dataclass
class Bench:
    folder: Path
    runs: int
    scale: float

    def log(self, name: str) -> Path:
        """Made in a process of its own, and read once so that every engine finds it cached."""
        shape = {"rows": 10**8, **LOGS[name]}
        for key in shape.keys() & {"rows", "first_row", "files"}:
            shape[key] = max(int(shape[key] * self.scale), 2)
        path = self.folder / name
        if not path.exists():
            make = f"logs.Log({name!r}, **{shape!r}).make(logs.Path({str(self.folder)!r}))"
            once([sys.executable, "-c", f"from benchmarks.scan import logs; {make}"])
        once(streamppm("estimate", path, "--repeats", "keep", "--no-spectrum"))
        return path


def _beside(bench: Bench, ours: list[str], peers: dict[str, list[str]]) -> dict[str, Timing]:
    commands = {"streamppm": ours, NO_SPECTRUM: [*ours, NO_SPECTRUM], **peers}
    timings = side_by_side(commands, bench.runs)
    check_same(timings["streamppm"], timings[NO_SPECTRUM])
    for engine in peers.keys() - {"decode"}:
        check_against_peer(timings["streamppm"], timings[engine])
    return timings


def scan(bench: Bench, name: str, engines: tuple[str, ...] = ("duckdb",)) -> dict[str, Timing]:
    path = bench.log(name)
    return _beside(bench, streamppm("estimate", path), {each: peer(each, path) for each in engines})


def combine(bench: Bench, name: str) -> dict[str, Timing]:
    path = bench.log(name)
    ours = streamppm("estimate", path, "--repeats", "sum", "--temp-dir", bench.folder)
    return _beside(bench, ours, {"duckdb": peer("duckdb-combine", path)})


def panel(bench: Bench, name: str) -> dict[str, Timing]:
    """The scan alone, with a panel and without."""
    call = f"import streamppm; streamppm.summarize({str(bench.log(name))!r}, spectrum=%s)"
    kinds = {"streamppm": True, "no panel": False}
    commands = {who: [sys.executable, "-c", call % kept] for who, kept in kinds.items()}
    return side_by_side(commands, bench.runs)


def times(bench: Bench, name: str) -> dict[str, Timing]:
    """The scan alone, with the times and without."""
    call = f"import streamppm; streamppm.summarize({str(bench.log(name))!r}, time=%r)"
    kinds = {"streamppm": None, NO_TIME: "none"}
    commands = {who: [sys.executable, "-c", call % column] for who, column in kinds.items()}
    return side_by_side(commands, bench.runs)


def trend(bench: Bench, name: str) -> dict[str, Timing]:
    ours = streamppm("estimate", bench.log(name), "--task", "rank")
    timings = side_by_side({"streamppm": ours, NO_TIME: [*ours, *NO_TIME.split()]}, bench.runs)
    check_same(*timings.values())
    return timings


def segments(bench: Bench, name: str, *flags: str) -> dict[str, Timing]:
    plain = streamppm("estimate", bench.log(name), *flags)
    commands = {"streamppm": [*plain, "--by", "country"], "no segments": plain}
    timings = side_by_side(commands, bench.runs)
    check_same(*timings.values())
    return timings


def layout(bench: Bench, name: str) -> dict[str, Timing]:
    """`fit`, as far as its first sweep."""
    path, script = bench.log(name), Path(__file__).with_name("layout.py")
    last = streamppm("estimate", path, "--repeats", "last", "--temp-dir", bench.folder)
    ours = [sys.executable, str(script), str(path), str(bench.folder)]
    timings = side_by_side({"streamppm": ours, "estimate --repeats last": last}, bench.runs)
    timings["streamppm"].megabytes -= float(timings["streamppm"].output)
    return timings


def update(bench: Bench, repeats: str, name: str) -> dict[str, Timing]:
    old, new, tiny = bench.log("netflix.parquet"), bench.log(name), bench.log("ml-100k.csv")
    kept, state = bench.folder / "kept-state", bench.folder / "state"
    flags = ["--repeats", repeats, "--temp-dir", bench.folder]

    def reset(command: str) -> None:
        shutil.rmtree(state, ignore_errors=True)
        if command == "streamppm":  # a state's files never change, so links are as good as copies
            shutil.copytree(
                kept, state, copy_function=lambda source, to: Path(to).hardlink_to(source)
            )

    shutil.rmtree(kept, ignore_errors=True)
    once(streamppm("update", kept, old, *flags))
    both = streamppm("update", state, old, new, *flags)
    commands = {
        "streamppm": both,
        "rebuild": both,
        "start-up": streamppm("update", state, tiny, *flags),
    }
    timings = side_by_side(commands, bench.runs, reset)
    check_same(timings["streamppm"], timings["rebuild"])
    for folder in (kept, state):
        shutil.rmtree(folder)
    return timings


def threads(bench: Bench, name: str) -> dict[str, Timing]:
    estimate = partial(streamppm, "estimate", bench.log(name), "--threads")
    timings = side_by_side({"streamppm": estimate(2), "one thread": estimate(1)}, bench.runs)
    check_same(*timings.values())
    return timings


def workers(bench: Bench, name: str) -> dict[str, Timing]:
    path = bench.log(name)
    with two_workers("--no-nanny") as (address, _):
        on_cluster = streamppm("estimate", path, "--scheduler", address)
        once(on_cluster)
        commands = {
            "streamppm": on_cluster,
            "two threads": streamppm("estimate", path, "--threads", 2),
        }
        timings = side_by_side(commands, bench.runs)
    check_same(*timings.values())
    return timings


def capped(bench: Bench, name: str) -> dict[str, Timing]:
    """The kernel refuses the process any memory past the cap."""
    command = streamppm("estimate", bench.log(name), "--threads", 2)
    commands = {"streamppm": ["prlimit", f"--data={MEMORY_CAP}", *command], "no cap": command}
    timings = side_by_side(commands, bench.runs)
    check_same(*timings.values())
    return timings


CASES = {
    "counts": ("100M rows, 64-bit ids, large counts", scan, "counts.parquet", ("duckdb", "decode")),
    "text": ("100M rows, text ids", scan, "text.parquet", ("duckdb", "decode")),
    "uuid": ("100M rows, UUIDs as text", scan, "uuid.parquet"),
    "sparse": ("50M rows, 10M users, 64-bit ids", scan, "sparse.parquet"),
    "netflix": ("100M rows", scan, "netflix.parquet", ("duckdb", "decode", "polars", "dask")),
    "billion": ("1B rows", scan, "billion.parquet"),
    "csv": ("100M rows, CSV", scan, "netflix.csv"),
    "sorted": ("100M rows, sorted by user", scan, "sorted.parquet"),
    "files": ("100M rows in 10,000 files", scan, "small-files"),
    "ml-10m": ("MovieLens 10M's shape", scan, "ml-10m.parquet"),
    "ml-100k": ("MovieLens 100K's shape, CSV", scan, "ml-100k.csv"),
    "sum": ("100M rows, --repeats sum", combine, "netflix.parquet"),
    "skewed": ("The same, one user with a third of the rows", combine, "skewed.parquet"),
    "panel": ("100M rows, the scan alone", panel, "netflix.parquet"),
    "trend": ("100M rows with timestamps, --task rank", trend, "timed.parquet"),
    "epochs": ("The same, CSV with epoch seconds", trend, "epochs.csv"),
    "dates": ("The same, CSV with ISO times", trend, "dates.csv"),
    "clicks": ("The same, counted clicks on 2M pairs", trend, "clicks.parquet"),
    "times": ("100M rows with timestamps, the scan alone", times, "timed.parquet"),
    "by": ("100M rows, 20 segments of users", segments, "countries.parquet"),
    "by-scan": ("The same, --no-spectrum", segments, "countries.parquet", "--no-spectrum"),
    "by-row": ("100M rows, every user in all 20 segments", segments, "channels.parquet"),
    "by-row-scan": ("The same, --no-spectrum", segments, "channels.parquet", "--no-spectrum"),
    "layout": ("100M rows laid out by fit, mapped cells aside", layout, "netflix.parquet"),
    "update": ("1% more rows, check", update, "check", "more.parquet"),
    "update-sum": ("1% more rows, sum", update, "sum", "rerated.parquet"),
    "threads": ("1B rows, two threads", threads, "billion.parquet"),
    "workers": ("1B rows, two worker processes", workers, "billion.parquet"),
    "capped": ("1B rows under a 1 GB cap", capped, "billion.parquet"),
}
