"""One split of the cells: trains on a part, and scores the rest."""

import time
from collections.abc import Callable, Collection
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from streamppm.accumulators.hashes import in_sample, sample_ceiling
from streamppm.estimators.likelihoods import Likelihood
from streamppm.evaluation import baselines
from streamppm.evaluation.holdout import Split, select
from streamppm.evaluation.metrics import Measures, Ranking, rmse
from streamppm.predictive.priors import Priors
from streamppm.training.factors import Factors
from streamppm.training.layout import matrix_of
from streamppm.training.matrix import locate
from streamppm.training.trainers import train
from streamppm.training.trainers.base import Setting, Trainer
from streamppm.training.workers import Workers

_MOST_RANKED = 3 * 10**8  # users × items
OF_LISTS = "recall_at_20", "ndcg_at_20"


def metrics_of(likelihood: Likelihood | None) -> tuple[str, ...]:
    return likelihood.metrics if likelihood else OF_LISTS


class Run(NamedTuple):
    factors: Factors
    measures: Measures
    sweep_seconds: float


class Fold:
    def __init__(
        self, cells: Split, metrics: Collection[str], workers: Workers, temp: str | None
    ) -> None:
        training, self._held_out = cells
        self._metrics, self._workers = metrics, workers
        self.ranks = OF_LISTS[0] in metrics
        self._matrix_of = cache(lambda log1p: matrix_of(training, log1p, workers, temp))
        self.matrix = matrix = self._matrix_of(False)
        self._users = locate(matrix.users.keys, self._held_out[0])
        self._items = locate(matrix.items.keys, self._held_out[1])
        self.held_out = len(self._users)
        self.new = int(np.count_nonzero((self._users < 0) | (self._items < 0)))
        self.scored, self.users, self.unranked = self.held_out, len(np.unique(cells[1][0])), 0
        if self.ranks:
            known = np.unique(self._held_out[0][self._users >= 0])
            ceiling = sample_ceiling(known, max(_MOST_RANKED // len(matrix.items), 100))
            self.unranked = int(np.count_nonzero(~in_sample(known, ceiling)))
            self._ranking = Ranking(matrix, select(cells[1], in_sample(cells[1][0], ceiling)))
            self.scored, self.users = self._ranking.size, len(self._ranking.users)

    def run(self, trainer: type[Trainer], setting: Setting, warm: Factors | None) -> Run:
        log1p, ends = setting.variant.get("log1p", False), []
        matrix = self._matrix_of(log1p)
        factors, _ = train(
            trainer, matrix, setting, self._workers, lambda _: ends.append(time.monotonic()), warm
        )
        measures = self._errors(factors, np.expm1 if log1p else np.positive)
        measures |= self._ranks(factors.score_all_items)
        return Run(factors, measures, float(np.median(np.diff(ends))))

    def baselines(self, start: Priors, has_counts: bool) -> dict[str, Measures]:
        found = {}
        if "rmse" in self._metrics:
            found["item average"] = self._errors(baselines.item_average(self.matrix))
            found["biases"] = self._errors(baselines.biases(self.matrix, *_shrinkage(start)))
        if self.ranks:
            found["popularity"] = self._ranks(baselines.popularity(self.matrix))
        if self.ranks and has_counts:
            by_count = baselines.popularity(self.matrix, by_count=True)
            found["popularity by count"] = self._ranks(by_count)
        return found

    def _errors(self, factors: Factors, restore: Callable[..., Any] = np.positive) -> Measures:
        if "rmse" not in self._metrics:
            return {}
        predictions, values = (
            restore(factors.scores(self._users, self._items)),
            self.matrix.users.values,
        )
        return {"rmse": rmse(self._held_out, predictions.clip(values.min(), values.max()))}

    def _ranks(self, score_all_items: Callable[..., Any]) -> Measures:
        if not self.ranks:
            return {}
        return self._ranking.measure(
            score_all_items, self._workers, "log_likelihood" in self._metrics
        )


def _shrinkage(priors: Priors) -> tuple[float, float]:
    """Each bias is shrunk by the noise over its variance, which the priors imply."""
    implied = priors.moments()
    noise = implied.residual_variance
    return noise / implied.user_variance, noise / implied.item_variance


def pooled(folds: list[Measures]) -> Measures:
    first, *others = folds
    return {metric: sum((fold[metric] for fold in others), first[metric]) for metric in first}
