"""How near a simulated twin comes to its log, beside one drawn from Gamma priors."""

from pathlib import Path

import numpy as np
import polars as pl

import streamppm
from benchmarks.paper.scores import table
from benchmarks.tails.logs import COLUMNS, cells_of, quantiles
from streamppm.estimators.twin import twin_of

SEEDS = range(10)


def gaps(cells: pl.DataFrame, estimate, seed: int) -> list[float]:
    """The worst of three quantiles: of the values, unless within 1, and of each side's cells."""
    blocks = zip(*twin_of(estimate, seed).blocks(), strict=True)
    twin = pl.DataFrame(list(map(np.concatenate, blocks)), COLUMNS)
    real, drawn = quantiles(cells["value"]), quantiles(twin["value"])
    found = [np.where(abs(drawn - real) <= 1, 0, abs(drawn / real - 1)).max()]
    for side in ("user", "item"):
        real, drawn = (quantiles(each[side].value_counts()["count"]) for each in (cells, twin))
        found.append(np.maximum(real / drawn, drawn / real).max())
    return [found[0], max(found[1:]), abs(len(twin) / len(cells) - 1)]


def compare(data: Path, names: list[str]) -> str:
    lines = []
    for name in names:
        cells = cells_of(data, name)
        advised = streamppm.estimate(cells, task="predict")
        gamma = streamppm.estimate(advised.summary, likelihood="poisson")
        misses = ", ".join(each.statistic for each in advised.check if each.is_outside)
        ours = np.array([gaps(cells, advised, seed) for seed in SEEDS])
        (values, _, _), worst = np.median(ours, axis=0), ours.max(axis=0)
        figures = [f"{values:.0%}", f"{worst[0]:.0%}", f"{worst[1]:.2f}", f"{worst[2]:.1%}"]
        advice = f"{advised.advice.likelihood}, K = {advised.advice.k}"
        lines.append([name, advice, misses or "none", *figures, f"{gaps(cells, gamma, 0)[0]:.0%}"])
        print(*lines[-1], flush=True)
    gaps_of = ["values, median twin", "worst twin", "cells by id", "rows", "values under Gamma"]
    return table(["log", "advice", "misses of the check", *gaps_of], lines)
