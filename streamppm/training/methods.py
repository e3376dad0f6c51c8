"""Which method trains a log: the advised one, unless `--method` or an option needs another."""

from collections.abc import Sequence
from dataclasses import replace

from streamppm.accumulators.summary import Summary
from streamppm.errors import UsageError
from streamppm.estimators.estimate import estimate_from
from streamppm.estimators.results import Estimate
from streamppm.training.trainers import TRAINERS, methods_with, options_of
from streamppm.training.trainers.base import Arguments, Trainer
from streamppm_connectors.options import flag

Methods = Sequence[type[Trainer]]


def methods_taking(given: Arguments, named: str | None) -> Methods:
    """Refuses options that no method takes together, before any time goes into the scan."""
    names = [name for name in TRAINERS if all(name in methods_with(each) for each in given)]
    if not (names or named):
        own = (flag(each) for each in given if len(methods_with(each)) < len(TRAINERS))
        raise UsageError(f"No one method takes {' and '.join(own)}. Drop one of them.")
    able, refusals = [], []
    for name in [named] if named else names:
        try:
            options_of(TRAINERS[name], given)
            able.append(TRAINERS[name])
        except UsageError as refusal:
            refusals.append(refusal)
    if not able:
        raise refusals[0]
    return able


def advised_method(estimate: Estimate, with_priors: bool = False) -> type[Trainer]:
    """`with_priors` asks for the likelihood's, even where ALS is advised."""
    problem = estimate.problem
    wanted = problem.likelihood if problem.has_priors or with_priors else None
    return next(each for each in TRAINERS.values() if each.is_default and each.likelihood == wanted)


def chosen_among(able: Methods, summary: Summary, threads: int) -> tuple[type[Trainer], Estimate]:
    """And the estimate for the problem that it solves."""
    if len(able) > 1:
        estimate, values = estimate_from(summary, threads), summary.statistics.moments
        if (advised := advised_method(estimate)) in able:
            return advised, estimate
        nearest = estimate.problem.likelihood
        able = sorted(
            able,
            key=lambda t: (bool(t.fault_of(values)), t.likelihood != nearest, not t.is_default),
        )
    needs = {"likelihood": able[0].likelihood.name} if able[0].likelihood else {"task": "rank"}
    if (named := summary.assumptions.likelihood) and needs.get("likelihood", named) != named:
        raise UsageError(f"{able[0].name} does not train --likelihood {named}. Drop that option.")
    assumptions = summary.assumptions.of(needs | summary.assumptions.given())
    return able[0], estimate_from(replace(summary, assumptions=assumptions), threads)
