"""Kills updates at random moments. The state must be the old one or the new, and then catch up."""

import os
import random
import shutil
import signal
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

import streamppm

KINDS = [
    {"repeats": repeats, "window": window, "by": by}
    for repeats in ("check", "keep", "sum", "mean", "last")
    for window in (None, "3d")
    for by in (None, "country")
]
ROWS, USERS, ITEMS = 400, 40, 30


def _write_day(logs: Path, day: int, is_distinct: bool) -> None:
    """Some of its rows are a day late."""
    rng = np.random.default_rng(day)
    user, item = np.divmod(rng.choice(USERS * ITEMS, ROWS, replace=False), ITEMS)
    columns = {
        "user": user,
        "item": item + ITEMS * day * is_distinct,
        "rating": rng.integers(1, 6, ROWS),
        "time": 86_400 * (19_000 + day) + rng.integers(-9000, 86_400, ROWS),
        "country": rng.choice(["FR", "PE"], ROWS),
    }
    pyarrow.csv.write_csv(pa.table(columns), logs / f"day-{day}.csv")


def _figures(source: Path, **options) -> list[float]:
    summary = streamppm.estimate(source, spectrum=False, **options)
    parts = [summary, *(summary.segments or {}).values()]
    return [
        x for each in parts for part in (each.log, each.zero_filled) for x in vars(part).values()
    ]


def _same(ours: list[float], theirs: list[float]) -> bool:
    return len(ours) == len(theirs) and np.allclose(ours, theirs, rtol=1e-9, atol=1e-12)


def _update_in_child(state: Path, logs: Path, options: dict, seconds: float | None) -> bool:
    """Whether it was killed."""
    if not (child := os.fork()):
        try:
            streamppm.update(state, logs, temp_dir=state.with_name("scratch"), **options)
            os._exit(0)
        finally:
            os._exit(1)
    if seconds is not None:
        time.sleep(seconds)
        os.kill(child, signal.SIGKILL)
    status = os.waitpid(child, 0)[1]
    assert status in (0, signal.SIGKILL), "an update failed"
    return status == signal.SIGKILL


def kill_updates(home: Path, options: dict, kills: int, rng: random.Random) -> Counter[str]:
    """How many kills left the old state, and how many the new."""
    state, logs, left = home / "state", home / "logs", Counter()
    logs.mkdir(parents=True)
    _write_day(logs, 0, options["repeats"] == "check")
    streamppm.update(home / "warm", logs, **options)
    start = time.perf_counter()
    _update_in_child(home / "timed", logs, options, None)
    seconds, before, day = time.perf_counter() - start, [], 0
    while left.total() < kills:
        _write_day(logs, day, options["repeats"] == "check")
        expected = _figures(logs, **options)
        was_killed = _update_in_child(state, logs, options, rng.uniform(0, seconds))
        found = _figures(state) if (state / "manifest.json").exists() else []
        assert _same(found, expected) or (was_killed and _same(found, before)), options
        left["new" if _same(found, expected) else "old"] += was_killed
        # The commit comes last, so the delay follows it.
        seconds *= 1.05 if not _same(found, expected) else 0.8
        streamppm.update(state, logs, **options)
        assert _same(_figures(state), expected), options
        assert len(streamppm.history(state)) == day + 1
        before, day = expected, day + 1
    shutil.rmtree(home)
    return left


def main(home: Path, kills: int = 1000) -> None:
    rng, left = random.Random(0), Counter()
    for options in KINDS:
        left += kill_updates(home / "run", options, kills // len(KINDS), rng)
    print(
        f"{left.total():,} kills over {len(KINDS)} kinds of state: {left['old']} left the old one "
        f"and {left['new']} the new. After each, the next update equalled a batch run."
    )
