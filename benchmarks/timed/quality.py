"""Recall on the rows that follow each cut, of `fit` with default options and of its rivals."""

import time
from pathlib import Path

import numpy as np

import streamppm
from benchmarks.paper.scores import table
from benchmarks.timed import search
from benchmarks.timed.logs import AHEAD, CUTS, DAY, TOP, Future, Rows, rows_of

HALVINGS = range(-1, 13)  # of the log's span, for the half-lives of recent popularity
REPEATS = 0.01  # a log with fewer rows that repeat a pair has no use for --include-seen


def _timed_fit(past: Rows, **options):
    rows, start = past.table(), time.perf_counter()
    return streamppm.fit(rows, **options), time.perf_counter() - start


def _recall(model, future: Future, include_seen=False):
    lists = model.recommend_all(TOP, future.users, include_seen=include_seen)
    return future.recall_of_lists(lists["item"].to_numpy().reshape(-1, TOP))


def _recent_popularity(past: Rows, future: Future, days: float):
    """Of every row, and of each pair's first: whichever does better is the rival."""
    firsts = np.unique(past.user * past.shape[1] + past.item, return_index=True)[1]
    return [
        future.recall(np.bincount(past.item[rows], past.decay(half_life)[rows], past.shape[1]))
        for half_life in (days / 2**halvings for halvings in HALVINGS)
        for rows in (slice(None), firsts)
    ]


def _at_cut(past: Rows, later: Rows, days: float) -> dict:
    (ours, seconds), (plain, plain_seconds) = _timed_fit(past), _timed_fit(past, half_life="none")
    future, with_seen = Future(past, later), Future(past, later, include_seen=True)
    own = past.counts[with_seen.users].toarray() + past.counts.getnnz(axis=0) / len(past.user)
    return {
        "users": len(future.users),
        "fit": _recall(ours, future),
        "none": _recall(plain, future),
        "recent": _recent_popularity(past, future, days),
        "seen": _recall(ours, with_seen, include_seen=True),
        "own": with_seen.recall(own),
        "seconds": seconds,
        "plain_seconds": plain_seconds,
    }


def compare(data: Path, names: list[str]) -> str:
    """Each figure is a mean over the cuts. The half-life of popularity is chosen with hindsight."""
    lines, ratios = [], []
    for name in names:
        rows = rows_of(data, name)
        days = (rows.time[-1] - rows.time[0]) / DAY
        cuts = [_at_cut(*rows.split(cut, cut + AHEAD), days) for cut in CUTS]
        mean = {key: np.mean([each[key] for each in cuts], axis=0) for key in cuts[0]}
        searched = np.mean([each["recall"] for each in search.saved().get(name, [])] or np.nan)
        rivals = [mean["none"], recent := mean["recent"].max(), max(mean["none"], recent), searched]
        has_repeats = rows.counts.nnz < (1 - REPEATS) * len(rows.user)
        with_seen = mean["seen"] / mean["own"] if has_repeats else np.nan
        slower = mean["seconds"] / mean["plain_seconds"]
        ratios.append([*(mean["fit"] / rival for rival in rivals), with_seen, slower])
        lines.append([name, f"{mean['users']:.0f}", f"{mean['fit']:.3f}", *_shown(ratios[-1])])
        print(*lines[-1], "by cut:", *_shown(c["fit"] / c["none"] for c in cuts), flush=True)
    worst = [*np.nanmin(ratios, axis=0)[:-1], np.max(ratios, axis=0)[-1]]
    lines += [
        ["median", "", "", *_shown(np.nanmedian(ratios, axis=0))],
        ["worst", "", "", *_shown(worst)],
    ]
    rivals = ["none", "recent", "the better", "search", "seen: own most frequent", "time"]
    return table(["log", "users", "recall@20", *rivals], lines)


def _shown(ratios):
    return ["" if np.isnan(ratio) else f"{ratio:.2f}" for ratio in ratios]
