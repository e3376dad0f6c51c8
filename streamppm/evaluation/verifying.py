"""Tests the advice: searches from it on held-out cells, and gives a verdict."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from streamppm.accumulators.hashes import ALL_HASHES
from streamppm.accumulators.summary import Summary
from streamppm.errors import InputError, RunWarning
from streamppm.estimators.estimate import estimate_from
from streamppm.estimators.results import Estimate
from streamppm.evaluation import holdout
from streamppm.evaluation.folds import Fold, metrics_of, pooled
from streamppm.evaluation.holdout import Split
from streamppm.evaluation.search import LeftOut, Search
from streamppm.evaluation.verdict import Trial, Verdict, judge
from streamppm.options import HoldoutOptions, Options
from streamppm.progress import progress
from streamppm.training.advised import absent_is_missing
from streamppm.training.fitting import Scanned, scanned, warnings_of_start
from streamppm.training.matrix import Chunk
from streamppm.training.methods import advised_method
from streamppm.training.trainers import TRAINERS, setting_of
from streamppm.training.trainers.base import Setting, Trainer
from streamppm.training.workers import Workers
from streamppm_connectors.reading import Source

_FEWEST_HELD_OUT, _FEW_HELD_OUT = 10, 500


@dataclass(frozen=True)
class Findings:
    """`trials` starts with the advice. `users` and `cells` are those of the sample, if any."""

    estimate: Estimate
    seed: int
    split: str  # "hash", "time" or "test"
    users: int
    cells: int
    folds: int
    held_out: int
    sampled: bool
    trials: list[Trial]
    left_out: list[LeftOut]
    verdict: Verdict
    warnings: list[RunWarning]

    @property
    def pick(self) -> tuple[type[Trainer], Setting]:
        """The best factorization, as `fit` would train it on the whole log."""
        own = {**(self.verdict.factorization.fit or {}), "seed": self.seed}
        trainer, k = TRAINERS[own.pop("method")], own.pop("k")
        return trainer, setting_of(trainer, own, self.estimate, k)


def verify_log(
    log: Scanned,
    test: Source | None,
    options: Options,
    held: HoldoutOptions,
    workers: Workers,
    with_priors: bool,
    check_start: Callable[[Estimate, Setting], object],
) -> Findings:
    """`check_start` may refuse where the search would start, before any time is spent on it."""
    estimate = estimate_from(log.summary, workers.threads)
    trainer, values = advised_method(estimate, with_priors), log.summary.statistics.moments
    start = setting_of(trainer, {}, estimate, trainer.first_trial_k(estimate))
    check_start(estimate, start)
    metrics = set(metrics_of(trainer.likelihood))
    if estimate.problem.task == "predict" and absent_is_missing(estimate):
        metrics.add("rmse")
    cells, splits = _splits(log, test, options, held, metrics)
    place = test.name if test else log.name
    folds = [_fold(each, metrics, workers, options, place) for each in splits]

    search = Search(trainer, estimate, folds, held.seed)
    with progress("Searching") as show:
        search.run(show)
    advice, *others = search.trials
    trials = [
        replace(
            advice, name="the advice" if estimate.advice else "the default", setting=advice.name
        ),
        *others,
    ]
    has_counts = values.minimum >= 0 and not values.is_constant
    plain = [fold.baselines(start.priors, has_counts) for fold in folds]
    trials += [Trial(name, None, pooled([fold[name] for fold in plain])) for name in plain[0]]

    kept, all_users = len(np.unique(cells[0])), len(log.summary.statistics.users)
    # Items have fewer cells in a sample, so a smaller K that wins there may lose on the whole log.
    least_k = start.priors.k if kept < all_users and not estimate.assumptions.k else 1
    verdict = judge(trials[0], [t for t in trials if not t.fit or t.fit["k"] >= least_k])
    repeated = sum(
        len(split[1][0]) - fold.held_out for split, fold in zip(splits, folds, strict=True)
    )
    scored = sum(fold.scored for fold in folds)
    of_search = _about_search(search, verdict, scored, repeated, kept, all_users)
    return Findings(
        estimate=estimate,
        seed=held.seed,
        split="test" if test else held.split or "hash",
        users=kept,
        cells=len(cells[0]),
        folds=len(folds),
        held_out=scored,
        sampled=kept < all_users,
        trials=trials,
        left_out=[*search.left_out, *_unscored(folds)],
        verdict=verdict,
        warnings=[*warnings_of_start(estimate, trainer, start), *of_search],
    )


def _splits(
    log: Scanned, test: Source | None, options: Options, held: HoldoutOptions, metrics: set[str]
) -> tuple[Chunk, list[Split]]:
    """The cells of the users that are kept, and each way that they are split."""
    ceiling = holdout.ceiling_of_sample(log.summary, options.scan.max_users)
    ceiling = ALL_HASHES if held.all_users else ceiling
    users, items, values, *times = holdout.cells_under(ceiling, log.chunks)
    cells = users, items, values
    if test:
        return cells, [(cells, _test_cells(test, log.summary, options, ceiling, metrics))]
    if held.split == "time":
        return cells, [holdout.by_time(cells, times[0], log.name)]
    return cells, holdout.by_hash(cells, held.seed)


def _test_cells(
    test: Source, summary: Summary, options: Options, ceiling: int, metrics: set[str]
) -> Chunk:
    options = options._replace(scan=replace(options.scan, spectrum=False))
    with scanned(test, options) as log:
        if "rmse" in metrics and log.summary.scope.counted != summary.scope.counted:
            raise InputError(
                f"Only one of the log and {test.name} has a column of values, so predictions "
                "cannot be scored. Give both the same columns, or give --task rank."
            )
        users, items, values = holdout.cells_under(ceiling, log.chunks)
    return users, items, values


def _fold(cells: Split, metrics: set[str], workers: Workers, options: Options, place: str) -> Fold:
    training, held_out = cells[0], holdout.unseen(*cells)
    if min(len(training[0]), len(held_out[0])) >= _FEWEST_HELD_OUT:
        fold = Fold((training, held_out), metrics, workers, options.resources.temp_dir)
        if fold.new == fold.held_out:
            raise InputError(
                f"No held-out cell of {place} has both a user and an item that occur in training. "
                "Check that the ids and the columns agree, or hold out by --split hash."
            )
        if fold.scored >= _FEWEST_HELD_OUT and fold.users > 1:
            return fold
    elif len(cells[1][0]) >= _FEWEST_HELD_OUT > len(held_out[0]):
        raise InputError(
            f"Nearly every held-out pair of {place} is also trained on, so it tests nothing. "
            "Hold out pairs that the training cells lack."
        )
    raise InputError(
        f"{place} is too small to verify: {_FEWEST_HELD_OUT} held-out cells must be left to "
        "score, from more than one user. Give a larger log."
    )


def _unscored(folds: list[Fold]) -> Iterator[LeftOut]:
    if folds[0].ranks and (new := sum(fold.new for fold in folds)):
        share = new / sum(fold.held_out for fold in folds)
        why = "their user or item is not in training, so they cannot be ranked"
        yield LeftOut(f"{new:,} held-out cells ({share:.1%})", why)
    if unranked := folds[0].unranked:
        yield LeftOut(f"the lists of {unranked:,} users", "ranking a sample is enough, and quicker")


def _about_search(
    search: Search, verdict: Verdict, scored: int, repeated: int, users: int, all_users: int
) -> Iterator[RunWarning]:
    if users < all_users:
        yield RunWarning(
            "sampled_users",
            f"Only {users:,} of the {all_users:,} users were used. The settings shown are carried "
            "over to the whole log, but the scores are the sample's, which favours a small K. "
            "--all-users takes no sample.",
        )
    if scored < _FEW_HELD_OUT:
        yield RunWarning(
            "few_held_out", f"Only {scored} cells were scored: small gaps are invisible."
        )
    if repeated:
        message = f"{repeated:,} held-out cells were not scored, since their pair is trained on."
        yield RunWarning("held_out_in_training", message)
    if search.is_still_rising and verdict.pick.fit:
        message = "The score was still rising at the largest K tried. Give a larger -k to go on."
        yield RunWarning("still_rising", message)
