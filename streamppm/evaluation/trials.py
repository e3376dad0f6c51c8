"""Tests the advice: trains it and its neighbours, and scores them on held-out cells."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamppm.engine.staging import StagedCells, stage_cells
from streamppm.errors import InputError
from streamppm.estimators.advice import SAFE_SHAPE
from streamppm.estimators.estimate import estimate_from
from streamppm.estimators.results import Note
from streamppm.evaluation import baselines
from streamppm.evaluation.holdout import (
    Measure,
    Ranking,
    rmse,
    select,
    split,
    uniform_hash,
)
from streamppm.evaluation.verdict import Trial, Verdict, judge
from streamppm.options import Options
from streamppm.progress import progress
from streamppm.training.advised import Advisor
from streamppm.training.factors import Factors
from streamppm.training.fitting import lay_out
from streamppm.training.matrix import Chunk, locate
from streamppm.training.overrides import Overrides
from streamppm.training.setting import Setting
from streamppm.training.trainers import train
from streamppm.training.workers import Workers
from streamppm_connectors.log import describe

HELD_OUT = 0.1
MOST_CELLS = 1_000_000
_LADDER = (1, 0.25, 0.5, 2, 4)  # the advice comes first
# One tenth of a small log is too noisy to judge by: it gets the folds that fit these budgets.
_FOLD_CELLS, _FOLD_IDS = 150_000, 20_000
_FEWEST_HELD_OUT, _FEW_HELD_OUT = 10, 500
_MOST_RANKED = 10**8  # users × items
_EXPOMF_K, _MOST_FOR_EXPOMF = 20, 5 * 10**7  # its sweeps visit absent cells too

Fit = dict[str, Any]
Measures = dict[str, Measure]


@dataclass(frozen=True)
class Findings:
    """`trials` starts with the advice. `users` and `cells` are those of the sample, if any."""

    likelihood: str
    seed: int
    users: int
    cells: int
    folds: int
    held_out: int
    sampled: bool
    trials: list[Trial]
    verdict: Verdict
    warnings: list[Note]


def verify_log(source: Any, options: Options, seed: int) -> Findings:
    with stage_cells(source, replace(options, max_users=None)) as staged:
        advisor = Advisor(estimate_from(staged.summary, options))
        cells = _sample_users(staged, options.max_users, seed)
    start = advisor.setting(Overrides(seed=seed))
    users, items = len(np.unique(cells[0])), len(np.unique(cells[1]))
    folds = int(np.clip(min(_FOLD_CELLS // len(cells[0]), _FOLD_IDS // (users + items)), 1, 5))
    kind = _RatingTest if advisor.has_ratings else _CountTest
    tests = []
    for fold in range(folds):
        training, held_out = split(cells, HELD_OUT, seed, fold)
        _require_enough(min(len(training[0]), len(held_out[0])), describe(source))
        tests.append(kind(training, held_out, options, seed))
        _require_enough(tests[-1].size if tests[-1].users > 1 else 0, describe(source))

    candidates: dict[Setting, Fit] = {}  # by setting, so that a change of nothing is not tried
    for fit in tests[0].candidates(advisor):
        overrides = Overrides(seed=seed, **{name: fit[name] for name in fit.keys() - {"k"}})
        candidates.setdefault(advisor.setting(overrides, fit["k"]), fit)
    trials: list[Trial] = []
    with Workers(options.threads) as workers, progress("Training") as show:
        for setting, fit in candidates.items():
            measures = _pool([test.measure(setting, workers) for test in tests])
            trials.append(Trial(_name(fit) if trials else advisor.title, fit, measures))
            show(len(trials) / len(candidates))
    plain = [test.baselines(start) for test in tests]
    trials += [Trial(name, None, _pool([fold[name] for fold in plain])) for name in plain[0]]

    scored = sum(test.size for test in tests)
    return Findings(
        likelihood="gaussian" if advisor.has_ratings else "poisson",
        seed=seed,
        users=users,
        cells=len(cells[0]),
        folds=folds,
        held_out=scored,
        sampled=users < len(staged.user_ids),
        trials=trials,
        verdict=judge(trials[0], trials),
        warnings=[*advisor.warnings, *_cautions(scored, users, len(staged.user_ids))],
    )


class _RatingTest:
    def __init__(self, training: Chunk, held_out: Chunk, options: Options, seed: int) -> None:
        self._matrix, self._held_out = lay_out(lambda: [training], False, options), held_out
        self.size, self.users = len(held_out[0]), len(np.unique(held_out[0]))

    def candidates(self, advisor: Advisor) -> Iterator[Fit]:
        for k in _ladder(advisor, _LADDER):
            yield {"method": "pmf", "k": k}

    def measure(self, setting: Setting, workers: Workers) -> Measures:
        return self._score(train(self._matrix, setting, workers)[0])

    def baselines(self, start: Setting) -> dict[str, Measures]:
        # Each bias is shrunk by the noise over its variance, which the priors imply.
        user_variance = start.k * start.item.mean**2 * start.user.variance
        item_variance = start.k * start.user.mean**2 * start.item.variance
        shrinkage = (start.noise_variance / each for each in (user_variance, item_variance))
        return {
            "item average": self._score(baselines.item_average(self._matrix)),
            "biases": self._score(baselines.biases(self._matrix, *shrinkage)),
        }

    def _score(self, factors: Factors) -> Measures:
        users, items = self._matrix.users, self._matrix.items
        held_users, held_items, _ = self._held_out
        scores = factors.scores(locate(users.keys, held_users), locate(items.keys, held_items))
        return {"rmse": rmse(self._held_out, scores.clip(users.values.min(), users.values.max()))}


class _CountTest:
    def __init__(self, training: Chunk, held_out: Chunk, options: Options, seed: int) -> None:
        self._matrix = lay_out(lambda: [training], False, options)
        self._log1p_matrix = lay_out(lambda: [training], True, options)
        self._has_counts = bool(np.ptp(np.concatenate([training[2], held_out[2]])) > 0)
        self._table_size = len(self._matrix.users) * len(self._matrix.items)
        ranked = uniform_hash(seed + 1, held_out[0]) < _MOST_RANKED / self._table_size
        self._ranking = Ranking(self._matrix, select(held_out, ranked))
        self.size, self.users = self._ranking.size, len(self._ranking.users)

    def candidates(self, advisor: Advisor) -> Iterator[Fit]:
        for k in _ladder(advisor, _LADDER):
            yield {"method": "poisson", "k": k}
        floor = {"min_shape": SAFE_SHAPE}
        log1p = {"log1p": True} if self._has_counts else {}
        for change in (floor, log1p):
            yield {"method": "poisson", "k": advisor.k, **change}
        for k in _ladder(advisor, (0.5, 1, 2)):
            yield {"method": "poisson", "k": k, **floor, **log1p}
        if self._table_size <= _MOST_FOR_EXPOMF:
            yield {"method": "expomf", "k": min(_EXPOMF_K, advisor.largest_k)}

    def measure(self, setting: Setting, workers: Workers) -> Measures:
        factors, _ = train(self._log1p_matrix if setting.log1p else self._matrix, setting, workers)
        measures = self._rank(factors.score_all_items)
        if setting.method != "poisson":  # its scores are not rates
            del measures["log_likelihood"]
        return measures

    def baselines(self, start: Setting) -> dict[str, Measures]:
        return {
            name: self._rank(baselines.popularity(self._matrix, by_count=by_count))
            for name, by_count in (("popularity", False), ("popularity by count", True))
            if self._has_counts or not by_count
        }

    def _rank(self, score_all_items: Callable[..., Any]) -> Measures:
        recall, likelihood = self._ranking.measure(score_all_items)
        return {"recall_at_20": recall, "log_likelihood": likelihood}


def _pool(folds: list[Measures]) -> Measures:
    first, *others = folds
    return {metric: sum((fold[metric] for fold in others), first[metric]) for metric in first}


def _ladder(advisor: Advisor, steps: tuple[float, ...]) -> list[int]:
    most = max(advisor.k, advisor.largest_k)
    return [min(max(1, round(step * advisor.k)), most) for step in steps]


def _name(fit: Fit) -> str:
    parts = ["expomf"] * (fit["method"] == "expomf") + [f"K = {fit['k']}"]
    parts += [f"shapes ≥ {SAFE_SHAPE}"] * ("min_shape" in fit) + ["log1p"] * ("log1p" in fit)
    return ", ".join(parts)


def _sample_users(staged: StagedCells, max_users: int | None, seed: int) -> Chunk:
    """All cells of the users with the smallest hashes."""
    hashes = np.sort(uniform_hash(seed, staged.user_ids["key"].to_numpy()))
    count = max_users or max(10, len(hashes) * MOST_CELLS // staged.summary.statistics.cells.n)
    ceiling = hashes[min(count, len(hashes)) - 1]
    kept = [select(chunk, uniform_hash(seed, chunk[0]) <= ceiling) for chunk in staged.chunks()]
    users, items, values = (np.concatenate(column) for column in zip(*kept, strict=True))
    order = np.lexsort((items, users))  # so that no sum depends on the order of the log
    return users[order], items[order], values[order]


def _require_enough(cells: int, place: str) -> None:
    if cells < _FEWEST_HELD_OUT:
        raise InputError(
            f"{place} is too small to verify: holding out a tenth must leave {_FEWEST_HELD_OUT} "
            "cells to score, from more than one user. Give a larger log."
        )


def _cautions(held_out: int, users: int, all_users: int) -> Iterator[Note]:
    if users < all_users:
        yield Note(
            "sampled_users",
            f"Only {users:,} of the {all_users:,} users were used. Items have fewer cells in a "
            "sample, which favours a small K. --max-users sets how many are used.",
        )
    if held_out < _FEW_HELD_OUT:
        yield Note("few_held_out", f"Only {held_out} cells were scored: small gaps are invisible.")
