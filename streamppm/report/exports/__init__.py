"""The advice as code to paste, for other libraries. Only numbers of ours go into the code."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from streamppm.errors import InputError, RunWarning, UsageError
from streamppm.estimators.advice import is_gaussian
from streamppm.estimators.als import ClickFacts
from streamppm.estimators.estimate import estimate_from
from streamppm.estimators.kinds import lacks_large_counts
from streamppm.estimators.results import ALS, Advice, Estimate
from streamppm.predictive.priors import GaussianPriors, Priors
from streamppm.report.exports import probabilistic, ranking, values
from streamppm.report.wording import why_no_advice

_DATA = {"gaussian": "ratings", "poisson": "counts"}
_RANKERS = {"implicit": ranking.implicit, "spark": ranking.implicit_spark}
_PREDICTORS = {
    "surprise": ("gaussian", values.surprise),
    "spark": ("gaussian", values.explicit_spark),
    "hpfrec": ("poisson", values.hpfrec),
}
LANGUAGES = {"pymc": probabilistic.PYMC, "numpyro": probabilistic.NUMPYRO}
_REMARKS = {
    ("log1p", True): "The pick was trained on log(1 + count).",
    ("absent", "missing"): "The pick left absent cells out, but this library takes them for zeros.",
}


class Pick(NamedTuple):
    """What `verify` found, to be printed in place of the advice."""

    priors: Priors
    variant: Mapping[str, Any]
    ranks: bool


def implied_by(library: str, options: Mapping[str, Any], searches: bool) -> dict[str, str]:
    """The options that make a run suit a library. Refuses those that rule it out."""
    if library in _RANKERS and library not in _PREDICTORS:
        task, implied = "rank", {"task": "rank"}
    elif searches and library in _PREDICTORS and library not in _RANKERS:
        task, implied = "predict", {"likelihood": _PREDICTORS[library][0]}
    else:  # it takes the log as the report does
        return {}
    for name, wanted in ({"task": task} | implied).items():
        if options[name] not in (None, wanted):
            raise UsageError(f"--export {library} is for --{name} {wanted}. Drop one of the two.")
    return implied


def export_code(estimate: Estimate, library: str, pick: Pick | None = None) -> str:
    """Python that builds `model`. Refuses a library that does not suit the log."""
    if library not in (known := _RANKERS | _PREDICTORS | LANGUAGES):
        raise UsageError(f"--export cannot be {library!r}. Choose from {', '.join(known)}.")
    if library in LANGUAGES:
        return _for_language(estimate, LANGUAGES[library], pick)
    ranks = pick.ranks if pick else _is_implicit_feedback(estimate)
    if library in _RANKERS and (ranks or library not in _PREDICTORS):
        return _for_ranking(estimate, library, pick)
    return _for_values(estimate, library, pick)


def warnings_beside(estimate: Estimate, library: str) -> list[RunWarning]:
    has_priors = library in LANGUAGES or library == "hpfrec"
    return [each for each in estimate.warnings if has_priors or each.code != "prior_misfit"]


def _is_implicit_feedback(estimate: Estimate) -> bool:
    assumed, advice = estimate.assumptions, estimate.advice
    if assumed.task or (advice and advice.task == "rank"):
        return assumed.task != "predict"
    return not (is_gaussian(estimate.summary, None) or lacks_large_counts(estimate.summary))


def _for_ranking(estimate: Estimate, library: str, pick: Pick | None) -> str:
    if estimate.summary.statistics.moments.maximum <= 0:
        raise InputError("No value is above 0, so none is a click. Give --count if each row is.")
    if estimate.spectrum and estimate.spectrum.of != "presence":
        assumed = replace(estimate.assumptions, task="rank")
        estimate = estimate_from(replace(estimate.summary, assumptions=assumed))
    clicks = ClickFacts.of(estimate.summary, estimate.spectrum)
    als = clicks.als(estimate.assumptions.k)
    if pick and isinstance(priors := pick.priors, GaussianPriors):
        als = ALS(priors.k, priors.user.regularization, pick.variant["alpha"])
    return _RANKERS[library](als, clicks)


def _for_values(estimate: Estimate, library: str, pick: Pick | None) -> str:
    likelihood, write = _PREDICTORS[library]
    reported, estimate = estimate, estimate if pick else _suited_to(likelihood, estimate)
    advice = _advice_of(estimate)
    if advice.likelihood != likelihood:
        suited = [name for name, (each, _) in _PREDICTORS.items() if each == advice.likelihood]
        raise InputError(
            f"{library} models {_DATA[likelihood]}, but this log holds {_DATA[advice.likelihood]}. "
            f"Give --export {' or '.join(suited)}, or --likelihood {likelihood} if the values "
            f"are {_DATA[likelihood]}. For ALS that ranks, give --task rank."
        )
    if pick:
        advice = replace(advice, k=pick.priors.k, k_source="given", priors=pick.priors)
        remarks = (text for key, text in _REMARKS.items() if key in pick.variant.items())
        return write(estimate, advice) + "".join(f"# {text}\n" for text in remarks)
    other = f"# This takes the values for {_DATA[likelihood]}, so K is not that of the report.\n"
    return write(estimate, advice) + other * (estimate is not reported)


def _for_language(estimate: Estimate, language: probabilistic.Language, pick: Pick | None) -> str:
    if pick is None:
        advice, kind = _advice_of(estimate), "Exact: the advised K, likelihood and priors."
        priors, exposed, log1p = advice.priors, advice._exposed, False
    else:
        kind = "Heuristic: the pick's K, with the priors that its training started from."
        priors, log1p = pick.priors, pick.variant.get("log1p", False)
        exposed = 1.0 if pick.variant.get("absent") == "zero" else None
    return f"# {kind}\n{probabilistic.model_code(language, estimate, priors, exposed, log1p)}"


def _advice_of(estimate: Estimate) -> Advice:
    if estimate.advice is None:
        raise InputError(f"There is nothing to export. {why_no_advice(estimate)}")
    return estimate.advice


def _suited_to(likelihood: str, estimate: Estimate) -> Estimate:
    """Where the values could be taken either way, the choice of a library says which is meant."""
    summary, assumed, advice = estimate.summary, estimate.assumptions, estimate.advice
    is_settled = assumed.task or assumed.likelihood or assumed.noise_sd is not None
    if is_settled or (advice and advice.likelihood == likelihood):
        return estimate
    if lacks_large_counts(summary) != (likelihood == "gaussian"):
        return estimate
    return estimate_from(replace(summary, assumptions=replace(assumed, likelihood=likelihood)))
