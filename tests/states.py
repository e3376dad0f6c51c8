"""What the tests of states share."""

import os
import time
from pathlib import Path

import numpy as np
from oracle import assert_same, random_rows, table_of
from timed_logs import pairs_in

import streamppm

ROWS = random_rows(1200, 60, 50)
FIXTURES = Path(__file__).parent / "fixtures"
SALES = ("user", "item", "rating", "timestamp", "country")
COUNTRIES = ("France", "007", "7", "Côte d'Ivoire")
FIRST_DAY = 19_723  # 2024-01-01


def batch_run(rows, **options):
    """Through a summary, which keeps the times whatever the task, as a state does."""
    return streamppm.estimate(streamppm.summarize(table_of(rows), **options))


def append(path, text):
    with open(path, "a", newline="") as file:
        file.write(text)


def make_still(path):
    os.utime(path, (time.time() - 61,) * 2)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def sales(count, days, seed, users=40, items=30, distinct=False):
    """Rows of SALES, on these days from FIRST_DAY. Times are few, so that some tie."""
    rng = np.random.default_rng(seed)
    rows = random_rows(count, users, items, seed, repeats=not distinct)
    hours = (FIRST_DAY + rng.choice(days, count)) * 24 + rng.choice([0, 11, 23], count)
    countries = rng.choice(COUNTRIES, count, p=[0.6, 0.2, 0.15, 0.05])
    return [
        (
            user,
            item + items * seed * distinct,
            value,
            3600 * int(hour) + 3599 * (hour % 24 == 23),
            str(country),
        )
        for (user, item, value), hour, country in zip(rows, hours.tolist(), countries, strict=True)
    ]


def frame(rows):
    return table_of(rows, SALES)


def assert_describes(result, rows, window=None, by=None, **options):
    """Against plain runs over the rows that a list comprehension keeps."""
    if window:
        last = max(row[3] // 86_400 for row in rows)
        first = last - int(window[:-1]) + 1
        rows = [row for row in rows if row[3] // 86_400 >= first]
        dates = [str(np.datetime64(day, "D")) for day in (first, last)]
        assert [result.window.first, result.window.last] == dates
    _assert_same_with_times(result, batch_run(rows, **options))
    assert set(result.segments or ()) == ({row[4] for row in rows} if by else set())
    for name, segment in (result.segments or {}).items():
        own = [row for row in rows if row[4] == name]
        _assert_same_with_times(segment, batch_run(own, **options))


def _assert_same_with_times(result, expected):
    assert_same(result, expected)
    assert pairs_in(result.summary) == pairs_in(expected.summary)
