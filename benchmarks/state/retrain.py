"""How often `retrain` fires on a steady stream, and how soon after K doubles."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

import streamppm

FIRST_DAY = 19_000


@dataclass(frozen=True)
class Stream:
    """Each day draws pairs from one population. A doubled K keeps the values' mean."""

    kind: str  # "counts", "ratings" or "clicks"
    users: int
    items: int
    rows: int  # a day
    k: int
    spectrum: bool = True
    seeds: int = 3

    def days(self, k: int, rng: np.random.Generator) -> Iterator[dict[str, np.ndarray]]:
        shape = {"counts": 2, "ratings": 4, "clicks": 0.15}[self.kind]
        p, q = (rng.gamma(shape, 1 / shape, (ids, k)) for ids in (self.users, self.items))
        while True:
            if self.kind == "clicks":
                user, item = self._clicks(p, q, rng)
                yield {"user": user, "item": item}
                continue
            user, item = (rng.integers(0, ids, self.rows) for ids in (self.users, self.items))
            mean = np.einsum("nk,nk->n", p[user], q[item]) / k
            if self.kind == "counts":
                yield {"user": user, "item": item, "plays": rng.poisson(150 * mean)}
            else:
                yield {"user": user, "item": item, "rating": rng.normal(3 * mean, 0.1).round(1)}

    def _clicks(self, p, q, rng) -> list[np.ndarray]:
        weights = p.sum(0) * q.sum(0)
        sizes = rng.multinomial(self.rows, weights / weights.sum())
        return [
            np.concatenate(
                [rng.choice(len(f), n, p=f / f.sum()) for f, n in zip(side.T, sizes, strict=True)]
            )
            for side in (p, q)
        ]


STREAMS = {
    "small": Stream("counts", 150, 150, 2500, 4),
    "counts": Stream("counts", 1000, 800, 5000, 8),
    "counts, no spectrum": Stream("counts", 1000, 800, 5000, 8, spectrum=False),
    "ratings": Stream("ratings", 1000, 800, 5000, 5),
    "clicks": Stream("clicks", 2000, 1000, 5000, 8),
    "sparse clicks": Stream("clicks", 8000, 3000, 2000, 8),
    "clicks past the panel": Stream("clicks", 60_000, 5000, 60_000, 8, seeds=1),
}


def fires(
    stream: Stream, folder: Path, window: int, steady_days: int, seed: int
) -> tuple[list[bool], list[str]]:
    """`retrain` for each steady day of a full window, and `why` for a window after K doubles."""
    rng, changes = np.random.default_rng(seed), []
    options = {"window": f"{window}d", "spectrum": stream.spectrum}
    options["repeats"] = "sum" if stream.kind == "clicks" else "last"
    options["task"] = "rank" if stream.kind == "clicks" else "predict"
    for k, length in ((stream.k, window + steady_days), (2 * stream.k, window)):
        for _, columns in zip(range(length), stream.days(k, rng), strict=False):
            time = np.full(stream.rows, 86_400 * (FIRST_DAY + len(changes)))
            result = streamppm.update(folder, pa.table(columns | {"time": time}), **options)
            changes.append(result.change)
    steady, doubled = changes[window:-window], changes[-window:]
    return [each.retrain for each in steady], [each.why or "" for each in doubled]


def main(home: Path) -> None:
    print("| stream | steady updates that fire | first fires after K doubles | names K |")
    print("| --- | --- | --- | --- |")
    for name, stream in list(STREAMS.items())[1:]:
        steady, first, named = [], [], []
        for seed in range(stream.seeds):
            own, whys = fires(stream, home / f"{name} {seed}", 30, 100, seed)
            steady += own
            first.append(next((day for day, why in enumerate(whys, 1) if why), "never"))
            named.append(next((day for day, why in enumerate(whys, 1) if "K went" in why), "never"))
        days = [f"day {', '.join(map(str, each))}" for each in (first, named)]
        print(f"| {name} | {sum(steady)} of {len(steady)} | {days[0]} | {days[1]} |", flush=True)
