"""How far an export may be trusted: whether it is the advised model, and whether that held."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from streamppm.estimators.results import Estimate
from streamppm.estimators.warnings import misses_of
from streamppm.predictive.priors import Priors

ADDS_REPEATS = "Rows that repeat a pair were advised as cells of their own, but here they add up."


class Pick(NamedTuple):
    """What `verify` found, to be printed in place of the advice."""

    priors: Priors
    variant: Mapping[str, Any]
    is_timeless: bool = False
    beats_baselines: bool = True


def claim_of(
    estimate: Estimate, pick: Pick | None, departures: Sequence[str], of_values: bool
) -> list[str]:
    """Paragraphs. Only a model `of_values` rests on the priors, and so on their check."""
    failures = list(_failures(estimate, pick, of_values))
    model = "the model that was picked" if pick else "the advised model"
    headline = f"Exact: this is {model}."
    if departures or failures:
        headline = "Heuristic: " + " ".join(
            departures or [f"This is {model}, but it did not hold."]
        )
    return [headline, *failures, *(() if pick else _doubts(estimate, of_values))]


def of_priors(estimate: Estimate, pick: Pick | None) -> Iterator[str]:
    """Departures, for a library that is given the priors."""
    if pick:
        yield "This has the pick's K, with the priors that its training started from."
    elif estimate.trust.plain_priors:
        yield "No priors match this log, so these are plain defaults."


def _failures(estimate: Estimate, pick: Pick | None, of_values: bool) -> Iterator[str]:
    if pick and not pick.beats_baselines:
        yield "The check failed: on held-out cells, no setting clearly beat the best baseline."
    if of_values and (advice := estimate.advice) and advice.check.misses:
        yield f"The check failed: the advised priors do not fit this log. {misses_of(advice)}"


def _doubts(estimate: Estimate, of_values: bool) -> Iterator[str]:
    if not (advice := estimate.advice):
        return
    if of_values and not advice.check.is_possible:
        yield "The priors were not checked against the log."
    if advice.k_source == "default" or (of_values and advice.trust.discredits_k_hat):
        yield "The log does not fix K: find it with `streamppm verify`."
