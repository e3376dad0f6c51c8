"""Tests the advice: trains it and its neighbours, and scores them on held-out cells."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from streamppm.accumulators.hashes import in_sample, sample_ceiling
from streamppm.errors import InputError
from streamppm.estimators.results import Note
from streamppm.evaluation import baselines
from streamppm.evaluation.holdout import Measure, Ranking, rmse, select, split
from streamppm.evaluation.verdict import Trial, Verdict, judge
from streamppm.options import Options
from streamppm.predictive.priors import GammaPriors, GaussianPriors, Priors
from streamppm.progress import progress
from streamppm.training.advised import Advisor
from streamppm.training.factors import Factors
from streamppm.training.fitting import Scanned, scanned
from streamppm.training.layout import matrix_of
from streamppm.training.matrix import Chunk, Matrix, locate
from streamppm.training.trainers import TRAINERS, default_trainer, setting_of, train
from streamppm.training.trainers.base import Arguments, Setting, Trainer
from streamppm.training.workers import Workers
from streamppm_connectors.sources.source import Source

HELD_OUT = 0.1
MOST_CELLS = 1_000_000
# One tenth of a small log is too noisy to judge by: it gets the folds that fit these budgets.
_FOLD_CELLS, _FOLD_IDS = 150_000, 20_000
_FEWEST_HELD_OUT, _FEW_HELD_OUT = 10, 500
_MOST_RANKED = 10**8  # users × items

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


def verify_log(source: Source, options: Options, seed: int, workers: Workers) -> Findings:
    with scanned(source, options) as log:
        advisor = Advisor(log.summary, workers.threads, None)
        cells = _sample_users(log, options.meaning.max_users)
    start = setting_of(default_trainer(advisor.has_ratings), {}, advisor, advisor.k)
    users, items = len(np.unique(cells[0])), len(np.unique(cells[1]))
    folds = int(np.clip(min(_FOLD_CELLS // len(cells[0]), _FOLD_IDS // (users + items)), 1, 5))
    kind = _RatingTest if advisor.has_ratings else _CountTest
    tests = []
    for fold in range(folds):
        training, held_out = split(cells, HELD_OUT, seed, fold)
        _require_enough(min(len(training[0]), len(held_out[0])), source.name)
        lay_out = partial(matrix_of, training, workers=workers, temp_dir=options.resources.temp_dir)
        tests.append(kind(lay_out, held_out, advisor))
        _require_enough(tests[-1].size if tests[-1].users > 1 else 0, source.name)

    candidates = list(_candidates(advisor, tests[0].matrix, seed))
    trials: list[Trial] = []
    with progress("Training") as show:
        for label, arguments, trainer, setting in candidates:
            measures = _pool([test.measure(trainer, setting, workers) for test in tests])
            trials.append(Trial(label if trials else advisor.title, arguments, measures))
            show(len(trials) / len(candidates))
    plain = [test.baselines(start.priors) for test in tests]
    trials += [Trial(name, None, _pool([fold[name] for fold in plain])) for name in plain[0]]

    scored, all_users = sum(test.size for test in tests), len(log.summary.statistics.users)
    return Findings(
        likelihood="gaussian" if advisor.has_ratings else "poisson",
        seed=seed,
        users=users,
        cells=len(cells[0]),
        folds=folds,
        held_out=scored,
        sampled=users < all_users,
        trials=trials,
        verdict=judge(trials[0], trials),
        warnings=[*advisor.warnings, *_cautions(scored, users, all_users)],
    )


def _candidates(
    advisor: Advisor, matrix: Matrix, seed: int
) -> Iterator[tuple[str, Arguments, type[Trainer], Setting]]:
    """Those of every method that suits the log, the advice first."""
    for trainer in (each for each in TRAINERS.values() if each.for_ratings == advisor.has_ratings):
        tried = []
        for label, arguments in trainer.trials(advisor, matrix):
            own = {name: value for name, value in arguments.items() if name != "k"}
            setting = setting_of(trainer, own | {"seed": seed}, advisor, arguments["k"])
            if setting not in tried:
                tried.append(setting)
                yield label, {"method": trainer.name, **arguments}, trainer, setting


class _RatingTest:
    def __init__(self, lay_out: Callable[..., Matrix], held_out: Chunk, advisor: Advisor) -> None:
        self.matrix, self._held_out = lay_out(log1p=False), held_out
        self.size, self.users = len(held_out[0]), len(np.unique(held_out[0]))

    def measure(self, trainer: type[Trainer], setting: Setting, workers: Workers) -> Measures:
        return self._score(train(trainer, self.matrix, setting, workers)[0])

    def baselines(self, start: Priors) -> dict[str, Measures]:
        assert isinstance(start, GaussianPriors)
        # Each bias is shrunk by the noise over its variance, which the priors imply.
        user_variance = start.k * start.item.mean**2 * start.user.variance
        item_variance = start.k * start.user.mean**2 * start.item.variance
        shrinkage = (start.noise_variance / each for each in (user_variance, item_variance))
        return {
            "item average": self._score(baselines.item_average(self.matrix)),
            "biases": self._score(baselines.biases(self.matrix, *shrinkage)),
        }

    def _score(self, factors: Factors) -> Measures:
        users, items = self.matrix.users, self.matrix.items
        held_users, held_items, _ = self._held_out
        scores = factors.scores(locate(users.keys, held_users), locate(items.keys, held_items))
        return {"rmse": rmse(self._held_out, scores.clip(users.values.min(), users.values.max()))}


class _CountTest:
    def __init__(self, lay_out: Callable[..., Matrix], held_out: Chunk, advisor: Advisor) -> None:
        self.matrix, self._log1p_matrix = lay_out(log1p=False), lay_out(log1p=True)
        self._has_counts = not advisor.moments.is_constant
        ceiling = sample_ceiling(self.matrix.users.keys, _MOST_RANKED // len(self.matrix.items))
        ranked = in_sample(held_out[0], ceiling)
        self._ranking = Ranking(self.matrix, select(held_out, ranked))
        self.size, self.users = self._ranking.size, len(self._ranking.users)

    def measure(self, trainer: type[Trainer], setting: Setting, workers: Workers) -> Measures:
        matrix = self._log1p_matrix if setting.variant.get("log1p") else self.matrix
        factors, _ = train(trainer, matrix, setting, workers)
        measures = self._rank(factors.score_all_items)
        if not isinstance(setting.priors, GammaPriors):  # its scores are not rates
            del measures["log_likelihood"]
        return measures

    def baselines(self, start: Priors) -> dict[str, Measures]:
        return {
            name: self._rank(baselines.popularity(self.matrix, by_count=by_count))
            for name, by_count in (("popularity", False), ("popularity by count", True))
            if self._has_counts or not by_count
        }

    def _rank(self, score_all_items: Callable[..., Any]) -> Measures:
        recall, likelihood = self._ranking.measure(score_all_items)
        return {"recall_at_20": recall, "log_likelihood": likelihood}


def _pool(folds: list[Measures]) -> Measures:
    first, *others = folds
    return {metric: sum((fold[metric] for fold in others), first[metric]) for metric in first}


def _sample_users(log: Scanned, max_users: int | None) -> Chunk:
    """All cells of the users that `--max-users` would keep."""
    table, cells = log.summary.statistics.users, log.summary.statistics.moments.n
    limit = max_users or max(10, len(table) * MOST_CELLS // cells)
    ceiling = sample_ceiling(table.records["key"], limit)
    kept = [select(chunk := read(), in_sample(chunk[0], ceiling)) for read in log.chunks]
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
