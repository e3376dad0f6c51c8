"""Clicks whose items' exposure moves in a known way, and a timeline found by brute force."""

import numpy as np
import pyarrow as pa

START = 1_704_067_200  # 2024-01-01
DAY = 86_400


def clicks(rows, life=None, items=200, users=10**9, days=200, seed=0):
    """Items come out in turn, and their demand halves each `life` days. Or it is steady."""
    random = np.random.default_rng(seed)
    appeal, born = random.lognormal(0, 1, items), np.linspace(-days / 4, days, items)
    ages = np.arange(days)[:, None] - born
    demand = appeal * (np.where(ages < 0, 0, 0.5 ** (abs(ages) / life)) if life else ages**0)
    shares = demand / demand.sum(axis=1, keepdims=True)
    item = np.concatenate([random.choice(items, rows // days, p=each) for each in shares])
    time = START + np.arange(len(item)) // (rows // days) * DAY + random.integers(0, DAY, len(item))
    return pa.table({"user": random.integers(0, users, len(item)), "item": item, "time": time})


def with_times(log, times):
    return log.set_column(2, "time", pa.array(times))


def pairs_of(rows):
    """Of rows that are (user, item, value, seconds)."""
    times = {}
    for user, item, value, time, *_ in rows:
        if value > 0:
            times.setdefault((user, item), []).append(time * 10**9)
    return sorted([*pair, min(own), max(own)] for pair, own in times.items())


def pairs_in(summary):
    return sorted(summary.statistics.timeline.pairs.tolist())
