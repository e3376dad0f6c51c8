"""The count on real logs: its spread, its time, and a check by other code."""

from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import svds

import streamppm
from benchmarks.paper.scores import table
from benchmarks.scan import measure
from streamppm.estimators.kinds import kind_of

LOGS = {
    "MovieLens 100K": "ml-100k/u.data",
    "ml-latest-small": "ml-latest-small/ratings.csv",
    "part of MovieLens 1M": "ml-1m-excerpt/ratings.dat",
    "MovieLens 1M": "benchmark/ratings/ml-1m.parquet",
    "Jester": "benchmark/ratings/jester-1.parquet",
    "Douban films": "benchmark/ratings/douban-3k.parquet",
    "Amazon": "benchmark/ratings/amazon-hin.parquet",
    "Yelp": "benchmark/ratings/yelp-hin.parquet",
    "part of Amazon electronics": "amazon-excerpt/ratings_Electronics.csv",
    "Gowalla": "benchmark/clicks/gowalla.parquet",
    "Douban books": "benchmark/clicks/douban-book.parquet",
    "CiteULike": "benchmark/clicks/citeulike-a.parquet",
    "Amazon beauty": "benchmark/clicks/amazon-beauty.parquet",
    "Last.fm": "lastfm/user_artists.dat",
    "Foursquare": "benchmark/counts/foursquare-checkins.parquet",
    "Online Retail": "benchmark/counts/retail-year.parquet",
    "KOS": "benchmark/counts/kos.parquet",
    "Steam": "benchmark/counts/steam-play.parquet",
}


def counts(data: Path, runs: int) -> str:
    rows = []
    for name, path in LOGS.items():
        result = streamppm.estimate(data / path)
        found, kind = result.spectrum, kind_of(result.summary)
        again = [result.evidence.measured(found.of, seed).k for seed in range(runs)]
        moved = max(abs(k - found.k) for k in again) / max(found.k, 1)
        timing = measure.side_by_side({"": measure.streamppm("estimate", data / path)}, 3)[""]
        interval, seeds = (found.interval.low, found.interval.high), (min(again), max(again))
        ranges = [f"{low}–{high}" for low, high in (interval, seeds)]
        row = [name, kind, found.k, found.ending, *ranges, f"{moved:.0%}"]
        rows.append([*row, f"{timing.seconds:.1f} s"])
    header = ["log", "kind", "K", "ending", "interval", "other hold-outs", "largest change", "time"]
    return table(header, rows)


def arpack(data: Path, runs: int) -> str:
    rows = []
    for name, path in LOGS.items():
        result = streamppm.estimate(data / path)
        found, panel = result.spectrum, result.summary.statistics.panel
        if 0 < found.k < 150:
            values = panel.value if found.of == "values" else None
            theirs = [
                plain_count(panel.user, panel.item, values, 2 * found.k + 10, seed)
                for seed in range(runs)
            ]
            rows.append(
                [name, found.panel.k - (found.of == "values"), f"{min(theirs)}–{max(theirs)}"]
            )
    return table(["log", "components", "by svds"], rows)


def plain_count(user, item, value, directions: int, seed: int) -> int:
    """One random hold-out, one threshold, and ARPACK. It shares no code with the product."""
    rows, columns = (np.unique(ids, return_inverse=True)[1] for ids in (user, item))
    learned = np.random.default_rng(seed).random(len(rows)) >= 0.1
    x = np.ones(len(rows)) if value is None else value - value[learned].mean()
    for side in (columns, rows) * (0 if value is None else 6):
        x -= (np.bincount(side, x * learned) / np.bincount(side, learned).clip(1))[side]
    energies = [np.bincount(side, x * x * learned) for side in (rows, columns)]
    for side, energy in zip((rows, columns), energies, strict=True):
        x /= np.sqrt(energy + energy.mean())[side]
    training, held_out = (sparse.csr_array((x * at, (rows, columns))) for at in (learned, ~learned))
    left, s, right = svds(training, min(directions, min(training.shape) - 1), random_state=seed)
    gains = 9 * (left * (held_out @ right.T)).sum(axis=0) - 0.1 * s
    return int(np.argmax(np.concatenate([[0], np.cumsum(gains[np.argsort(-s)])])))


TABLES = {"real": counts, "svds": arpack}
