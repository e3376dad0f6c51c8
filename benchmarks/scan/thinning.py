"""What sampling pairs does to the trend: python -m benchmarks.scan.thinning [LOG...]"""

import sys

import numpy as np

import streamppm
from streamppm.accumulators.timeline import TIMELINE_PAIRS, Timeline
from streamppm.estimators.trend import THINNING, trend_of
from streamppm_connectors.reading import DAY

DAYS = 365
SIMULATED = [  # how exposure moves, the rows, the items, and the days that it takes
    ("walk", 5_000_000, 5000, 60),
    ("walk", 5_000_000, 50_000, 60),
    ("walk", 5_000_000, 20_000, 300),
    ("release", 5_000_000, 20_000, 20),
    ("season", 5_000_000, 20_000, 365),
    ("walk", 20_000_000, 20_000, 60),
    ("release", 20_000_000, 100_000, 20),
]


def simulated(kind: str, rows: int, items: int, pace: int) -> Timeline:
    """With every pair, each of a user of its own."""
    random = np.random.default_rng(0)
    appeal, walk = np.exp(random.normal(0, 1.5, items)), random.normal(size=items)
    born, kept, days = random.uniform(-3 * pace, DAYS, items), np.exp(-1 / pace), []
    for day in range(DAYS):
        if kind == "walk":
            walk = kept * walk + np.sqrt(1 - kept**2) * random.normal(size=items)
            demand = appeal * np.exp(0.8 * walk)
        elif kind == "release":
            demand = appeal * np.where(born <= day, 0.05 + np.exp(-abs(day - born) / pace), 0)
        else:
            demand = appeal * np.exp(np.sin(2 * np.pi * (day + born) / pace))
        counts = random.multinomial(rows // DAYS, demand / demand.sum())
        item = random.permutation(np.repeat(np.arange(items), counts))
        days.append((item, (19_000 + day + np.sort(random.random(len(item)))) * DAY))
    item, time = (np.concatenate(each).astype(np.int64) for each in zip(*days, strict=True))
    return Timeline(np.column_stack([np.arange(len(item)), item, time, time]))


def compare(name: str, whole: Timeline, pairs: int) -> None:
    sample = whole.within(pairs)
    true, found = trend_of(whole), trend_of(sample)
    figures = ["none"] * 3
    if true.half_life_days and found.half_life_days:
        corrected = found.half_life_days / true.half_life_days
        ratios = (corrected / sample.share**THINNING, corrected, found.gain / true.gain)
        figures = [f"{ratio:.2f}" for ratio in ratios]
    print(f"| {name} | 1/{1 / sample.share:.0f} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    print("| log | share | half-life ÷ the log's | corrected | gain ÷ the log's |")
    print("| --- " * 5 + "|")
    for path in sys.argv[1:]:
        timeline = streamppm.summarize(path, repeats="sum").statistics.timeline
        for part in (8, 16):
            compare(path, timeline, len(timeline) // part)
    for setting in SIMULATED:
        compare(", ".join(map(str, setting)), simulated(*setting), TIMELINE_PAIRS)
