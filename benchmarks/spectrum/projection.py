"""Real logs with samples that are made small: the projected K, and what ALS loses by it."""

from functools import cache
from pathlib import Path
from unittest.mock import patch

import streamppm
from benchmarks.paper.scores import table
from benchmarks.spectrum.real import LOGS

FEWEST_CELLS = 90_000
SHARES = (2, 4, 8)  # the panel holds one cell in so many, and there is no reserve


def projections(data: Path, runs: int) -> str:
    rows = []
    for name, path in LOGS.items():
        cells = streamppm.estimate(data / path, spectrum=False).log.cells
        tasks = ("rank", "predict")[: 1 + ("ratings" in path)] if cells >= FEWEST_CELLS else ()
        for task in tasks:
            whole, *small = (each.spectrum for each in _estimates(data / path, cells, task))
            ratios = [
                f"{each.k / whole.k:.2f} ({each.panel.k / whole.k:.2f})" if whole.k else each.k
                for each in small
            ]
            recalls = _recalls(data, name) if task == "rank" else [""] * len(SHARES)
            rows.append([name, whole.of, whole.k, *ratios, *recalls])
            print(rows[-1], flush=True)
    shares = [f"{what}, 1/{share}" for what in ("K (not projected)", "recall") for share in SHARES]
    return table(["log", "spectrum", "K", *shares], rows)


def _estimates(log, cells: int, task: str):
    """From all the cells, and from each share."""
    for share in (1, *SHARES):
        with (
            patch("streamppm.accumulators.panel.PANEL_CELLS", cells // share),
            patch("streamppm.accumulators.reserve.MOST_PANELS", 0),
        ):
            yield streamppm.estimate(log, task=task, time="none")


def _recalls(data: Path, name: str) -> list[str]:
    """Of `implicit`, trained on all known cells, as shares of that with the whole's settings."""
    from benchmarks.ranking.logs import parts_of, recall, table_of
    from benchmarks.ranking.search import trained

    @cache
    def score(als, is_weighted: bool) -> float:
        settings = als.factors, als.alpha, als.regularization, "log" if is_weighted else "clicks"
        return recall(*trained(parts.known, *settings), parts.known, parts.test)

    parts = parts_of(data, name)
    results = _estimates(table_of(parts.known), parts.known.nnz, "rank")
    whole, *small = (score(each.advice.als, each.clicks.is_weighted) for each in results)
    return [f"{each / whole:.3f}" for each in small]
