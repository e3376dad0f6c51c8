"""Tables 1, 3, 4 and 5 of the paper, with its printed values in brackets."""

import timeit
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl
import pyarrow as pa

import streamppm
from benchmarks.paper import printed
from benchmarks.paper.experiments import PRIORS, SIDE, THETAS
from benchmarks.paper.scores import percent, scored, table
from streamppm.estimators.likelihoods import priors_like
from streamppm.predictive.forward import Components, predict
from streamppm.predictive.priors import PAPER_PRIORS
from streamppm.predictive.simulation import Simulation


def relevance_under(prior: str, k: int = 25) -> Components:
    user, item = PAPER_PRIORS[prior]
    return predict(k, user.mean, user.variance, item.mean, item.variance)


def table_1() -> str:
    rows = []
    for prior, theirs in printed.TABLE_1.items():
        relevance = relevance_under(prior)
        pairs = list(zip((relevance.mean, relevance.variance), theirs, strict=True))
        agrees = all(round(ours, 2) == their for ours, their in pairs)
        cells = [f"{ours:.2f} ({their:.2f})" for ours, their in pairs]
        rows.append([prior, *cells, "yes" if agrees else "NO"])
    return table(["prior", "E[R]", "V[R]", "agrees"], rows)


def table_3(grid: pl.DataFrame) -> str:
    scores = scored(grid, "prior", "model", "theta")

    def row(prior: str, theta: float) -> list[str]:
        cells = [f"{theta:g}"]
        for model in printed.MODELS:
            score = scores[prior, model, theta]
            ours = percent(score["signed"], "+") + "†" * (score["valid_share"] < 50)
            cells.append(f"{ours} ({percent(printed.TABLE_3[prior, model, theta], '+')})")
        score = scores[prior, "observed", theta]
        extra = [percent(score["absolute"]), percent(score["coverage"])]
        return [*cells, percent(score["signed"], "+"), *extra]

    header = ["θ", *(f"`{model}`" for model in (*printed.MODELS, "observed"))]
    header += ["its absolute error", "its coverage"]
    return "\n\n".join(
        f"Prior {prior}:\n\n{table(header, (row(prior, theta) for theta in THETAS))}"
        for prior in PRIORS
    )


def table_4(files: Sequence[Path]) -> str:
    rows = []
    for path in files:
        result = streamppm.estimate(path)
        log, models = result.log, [result.models[name] for name in printed.MODELS]
        numbers = [1 - log.density, log.mean, log.variance, *(model.raw_k for model in models)]
        marks = ["", "", "", *("†" * (not model.valid) for model in models)]
        ours = [
            "–" if number is None else f"{number:.2f}{mark}"
            for number, mark in zip(numbers, marks, strict=True)
        ]
        theirs = printed.TABLE_4.get((log.users, log.items))
        if theirs:
            ours = [f"{our} ({their:.2f})" for our, their in zip(ours, theirs, strict=True)]
        rows.append([_name(path), f"{log.users:,} × {log.items:,}", f"{log.rows:,}", *ours])
    header = ["log", "shape", "ratings", "sparsity", "mean", "variance"]
    return table([*header, *(f"`{model}` K̂" for model in printed.MODELS)], rows)


def table_5(files: Sequence[Path]) -> str:
    user, item = PAPER_PRIORS["F"]
    drawn = Simulation(priors=priors_like(user, item, 25), users=SIDE, items=SIDE).blocks()
    columns = [np.concatenate(column) for column in zip(*drawn, strict=True)]
    logs = [("synthetic, dense, in memory", pa.table(columns, ["user", "item", "value"]))]
    rows = []
    for name, log in logs + [(_name(path), path) for path in files]:
        summarize = partial(streamppm.summarize, log, spectrum=False)
        summary = summarize()  # also loads the compiled kernels, before any timing
        facts = streamppm.estimate(summary).log
        scan = _milliseconds(summarize)
        estimate = _milliseconds(partial(streamppm.estimate, summary))
        if theirs := printed.TABLE_5.get((facts.users, facts.items)):
            scan += f" ({1e3 * theirs[3]:,.0f})"
            estimate += f" ({1e3 * sum(theirs[:3]):.2f})"
        rows.append([name, scan, estimate])
    return table(["log", "statistics, ms", "all estimates, ms"], rows)


def _milliseconds(work: Callable[[], object]) -> str:
    return f"{1e3 * median(timeit.repeat(work, number=1, repeat=5)):,.1f}"


def _name(path: Path) -> str:
    return f"{path.resolve().parent.name}/{path.name}"
