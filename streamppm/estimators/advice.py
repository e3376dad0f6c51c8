"""From a problem and both estimates of K to a K and priors, and how far to trust them."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from streamppm.estimators.als import ALS, ClickFacts
from streamppm.estimators.check.checking import Check
from streamppm.estimators.choice import DEFAULT_K, WIDE_INTERVAL, Choice, Trust, choose_k, counted
from streamppm.estimators.evidence import Evidence
from streamppm.estimators.likelihoods.base import Match
from streamppm.estimators.likelihoods.poisson import SMALL_COUNTS
from streamppm.estimators.problem import Problem
from streamppm.estimators.spectrum.measure import Spectrum
from streamppm.predictive.priors import Priors

JSON_KEYS = ("model", "likelihood", "k", "k_source", "priors", "why", "task", "als")
FEWEST_TO_CHOOSE = 500  # cells
OR_ALS = ". --task rank gives the settings of ALS that `fit` would take"


@dataclass(frozen=True)
class Advice:
    model: str
    likelihood: str
    k: int
    k_source: str
    priors: Priors
    why: str
    task: str
    als: ALS | None
    exposed: float | None = field(repr=False)  # as in `Match`
    k_to_train: int = field(repr=False)
    trust: Trust = field(repr=False)
    check: Check = field(repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        own = {key: getattr(self, key) for key in JSON_KEYS}
        return own | {"priors": asdict(self.priors), "als": self.als and asdict(self.als)}


def simplest_that_passes(
    evidence: Evidence, problems: Sequence[Problem]
) -> tuple[Problem, Advice | str]:
    """Or else the one that misses its check by least."""
    failed: list[tuple[Problem, Advice | str]] = []
    for problem in problems:
        advice = advise(evidence, problem)
        # On a tiny log, or with no check, nothing speaks for a less simple model.
        is_last = len(problems) == 1 or evidence.log.cells < FEWEST_TO_CHOOSE
        if is_last or (isinstance(advice, Advice) and advice.check.passes):
            return problem, advice
        failed.append((problem, advice))
    return min(failed, key=lambda each: _misfit(each[1]))


def _misfit(advice: Advice | str) -> float:
    return math.inf if isinstance(advice, str) else sum(m.excess for m in advice.check.misses)


def advise(evidence: Evidence, problem: Problem) -> Advice | str:
    """Or why there is none."""
    likelihood = problem.likelihood
    spectrum = None if evidence.log.is_small else evidence.spectrum(problem.spectrum_of)
    if cause := _fault_of_clicks(evidence, problem, spectrum) or likelihood.objection(evidence):
        return cause
    choice = _choice(evidence, problem, spectrum)
    advice = choice and _advice(evidence, problem, spectrum, choice)
    if advice and spectrum and advice.trust.unconfirmed and _misses_the_median(advice):
        # Nothing bears this K̂ out: neither held-out cells, nor the values that its priors give.
        advice = _advice(evidence, problem, spectrum, counted(spectrum, overdispersed=True))
    if advice:
        return advice
    name, _ = likelihood.k_hat(evidence)
    reason = evidence.models[name].reason
    cause = f"this log is too small or flat, or does not fit `{name}`"
    cause += f" ({reason.message})" if reason else ""
    return cause if problem.has_priors else cause + OR_ALS


def _fault_of_clicks(evidence: Evidence, problem: Problem, spectrum: Spectrum | None) -> str | None:
    statistics = evidence.summary.statistics
    if not statistics.moments.is_constant:
        return None
    every = f"every value is {statistics.moments.maximum:g}"
    if statistics.moments.maximum <= 0:
        return f"{every}, which is no click. Give --count if each row is one"
    if problem.task == "predict" or evidence.kind not in problem.likelihood.kinds:
        return f"{every}, so there is nothing to predict. Give --task rank, and no --likelihood"
    if spectrum or evidence.summary.assumptions.k or evidence.summary.assumptions.task:
        return None
    cause = "this log is too small for one" if statistics.panel.limit else "none was kept"
    return f"{every}, so only the spectrum of a panel can fix K, and {cause}{OR_ALS}"


def _choice(evidence: Evidence, problem: Problem, spectrum: Spectrum | None) -> Choice | None:
    assumed, (name, k_hat) = evidence.summary.assumptions, problem.likelihood.k_hat(evidence)
    if assumed.k:
        return Choice(assumed.k, "given", "K is yours.")
    # Unless it is asked for, any count is better than a K̂ that takes unexposed cells for zeros.
    if spectrum and (problem.task == "rank" or (name == "original" and not assumed.model)):
        return counted(spectrum)
    wants_k_hat = assumed.model and (k_hat or problem.likelihood.fixes_its_noise)
    if choice := choose_k(k_hat, None if wants_k_hat else spectrum):
        return choice
    k = DEFAULT_K if assumed.task == "rank" else problem.likelihood.default_k(evidence)
    return Choice(k, "default", f"{k} is a default, not an estimate.") if k else None


def _advice(
    evidence: Evidence, problem: Problem, spectrum: Spectrum | None, choice: Choice
) -> Advice | None:
    match = problem.likelihood.priors_at(evidence, choice.k, choice.source == "estimate")
    trust = replace(choice.trust, plain_priors=not match)
    if not (match or spectrum or problem.task == "rank"):
        return None
    match, als = match or _plain(evidence, problem, choice.k), None
    if problem.task == "rank" and evidence.summary.statistics.moments.maximum > 0:
        als = ClickFacts.of(evidence).als(evidence.summary.assumptions.k)
    k_to_train = problem.likelihood.k_to_train(choice, spectrum)
    return Advice(
        model=match.model,
        likelihood=problem.likelihood.name,
        k=choice.k,
        k_source=choice.source,
        priors=match.priors,
        why=f"{choice.why} {match.remark}".strip() if problem.has_priors else choice.why,
        task=problem.task,
        als=als,
        exposed=match.exposed,
        k_to_train=min(k_to_train, max(evidence.narrower_side, choice.k)),
        trust=_in_k_hat(evidence, match, trust) if choice.source == "estimate" else trust,
        check=Check(evidence, match, problem.likelihood.fixes_its_noise),
    )


def _plain(evidence: Evidence, problem: Problem, k: int) -> Match:
    cells, (name, _) = evidence.summary.statistics.moments, problem.likelihood.k_hat(evidence)
    if problem.has_priors and problem.task == "predict" and not problem.likelihood.fault_of(cells):
        return Match(problem.likelihood.plain(cells.mean, cells.variance, k), name, None)
    mean = evidence.log.density * (cells.mean if cells.minimum >= 0 else 1)
    return Match(problem.likelihood.plain(mean, cells.variance, k), name, 1.0)


def _in_k_hat(evidence: Evidence, match: Match, trust: Trust) -> Trust:
    log, interval = evidence.log, evidence.models[match.model].interval
    hides_zeros = match.model == "hidden_zeros"
    may_lack_zeros = not evidence.summary.statistics.moments.zeros and log.mean < SMALL_COUNTS
    return replace(
        trust,
        lacks_zeros=match.priors.gives_counts and may_lack_zeros and not hides_zeros,
        uneven_exposure=hides_zeros and evidence.exposure_is_uneven,
        wide_interval=interval is not None and interval.high > WIDE_INTERVAL * interval.low,
        exceeds_shape=match.priors.k > min(log.users, log.items),
        small_log=log.is_small,
    )


def _misses_the_median(advice: Advice) -> bool:
    """By twice, and by more than chance."""
    medians = (m for m in advice.check.of_values if m.statistic == "median" and m.is_outside)
    return advice.priors.gives_counts and any(m.log > 2 * m.predicted + 1 for m in medians)
