"""From both estimates of K to a task, a K and priors, and the reasons for them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from streamppm.accumulators.summary import Summary
from streamppm.errors import RunWarning
from streamppm.estimators import matching
from streamppm.estimators.choice import DEFAULT_K, Choice, MomentK, choose_k, is_small, is_thin
from streamppm.estimators.kinds import kind_of
from streamppm.estimators.results import Advice, LogFacts, ModelEstimate, Reason, Spectrum
from streamppm.predictive.forward import Components
from streamppm.predictive.priors import GammaPriors, Priors

SMALL_COUNTS = 10
TINY_SHAPE = 0.1  # Gamma shapes below this train badly
Advised = tuple[Advice | None, list[RunWarning]]


@dataclass(frozen=True)
class Evidence:
    summary: Summary
    log: LogFacts
    components: Mapping[str, Components]
    models: Mapping[str, ModelEstimate]
    exposure_is_uneven: bool  # as `hidden_zeros` sees it
    spectrum: Callable[[str], Spectrum | None]  # of "presence" or "values", taken when asked for


def task_of(evidence: Evidence) -> tuple[str, str]:
    """The task, and the spectrum that serves it."""
    summary, assumed = evidence.summary, evidence.summary.assumptions
    kind, task = kind_of(summary), assumed.task
    if task is None and (_asks_gaussian(summary) or (assumed.model and kind == "counts")):
        task = "predict"
    task = task or {"clicks": "rank", "amounts": "rank", "ratings": "predict"}.get(kind)
    name, moments = _poisson_estimate(evidence)
    is_credible = moments is not None and moments.is_credible
    if task is None and (summary.statistics.moments.zeros or (is_credible and name != "observed")):
        task = "predict"
    if task is None:
        # Large counts have no zeros to log. They differ from a log of choices in that who has
        # which items says nothing.
        presence = evidence.spectrum("presence")
        is_blank = presence and not presence.interval.low and (is_credible or not is_thin(presence))
        task = "predict" if is_blank else "rank"
    hides_zeros = name == "hidden_zeros" and kind == "counts" and not _asks_gaussian(summary)
    return task, "presence" if task == "rank" or (hides_zeros and is_credible) else "values"


def advise(evidence: Evidence, task: str, spectrum: Spectrum | None) -> Advised:
    summary, cells = evidence.summary, evidence.summary.statistics.moments
    spectrum = None if is_small(evidence.log) else spectrum
    if cells.is_constant and (cause := _fault_of_clicks(summary, task, spectrum)):
        return _no_advice(f"every value is {cells.maximum:g}, {cause}")
    return (_gaussian if is_gaussian(summary, task) else _poisson)(evidence, task, spectrum)


def _fault_of_clicks(summary: Summary, task: str, spectrum: Spectrum | None) -> str | None:
    if summary.statistics.moments.maximum <= 0:
        return "which is no click. Give --count if each row is one"
    if task == "predict" or _asks_gaussian(summary):
        return "so there is nothing to predict. Give --task rank, and no Gaussian likelihood"
    if spectrum or summary.assumptions.k:
        return None
    cause = "this log is too small for one" if summary.statistics.panel.limit else "none was kept"
    return f"so only the spectrum of a panel can fix K, and {cause}"


def is_gaussian(summary: Summary, task: str | None) -> bool:
    is_measured = task == "predict" and kind_of(summary) in ("ratings", "amounts")
    return _asks_gaussian(summary) or (is_measured and not summary.assumptions.likelihood)


def _asks_gaussian(summary: Summary) -> bool:
    return summary.assumptions.noise_sd is not None or summary.assumptions.likelihood == "gaussian"


def _no_advice(cause: str) -> Advised:
    return None, [RunWarning("no_advice", f"No K or priors can be advised: {cause}.")]


def _cannot_use(name: str, fault: Reason | None) -> Advised:
    assert fault is not None
    return _no_advice(f"this log is too small or flat, or does not fit `{name}` ({fault.message})")


def _advised(
    name: str, task: str, choice: Choice, priors: Priors, basis: str, exposed: float | None
) -> Advised:
    likelihood = "poisson" if isinstance(priors, GammaPriors) else "gaussian"
    why = f"{choice.why} {basis}".strip()
    advice = Advice(name, likelihood, priors.k, choice.source, priors, why, task, exposed)
    return advice, [*choice.warnings]


def _plain(name: str, task: str, choice: Choice, priors: Priors, exposed: float | None) -> Advised:
    plain = RunWarning(
        "default_priors", "No priors match the log's moments: these are plain defaults."
    )
    choice = choice._replace(warnings=(*choice.warnings, plain))
    return _advised(name, task, choice, priors, "", exposed)


def _exposed(evidence: Evidence, name: str) -> float | None:
    """A model that has more cells exposed than were logged takes the others for zeros."""
    theta = evidence.models[name].theta or 0
    return theta if name != "observed" and theta > evidence.log.density else None


def _choice(
    evidence: Evidence, task: str, moments: MomentK | None, spectrum: Spectrum | None
) -> Choice | None:
    assumed = evidence.summary.assumptions
    if assumed.k:
        return Choice(assumed.k, "given", "K is yours.")
    if spectrum and task == "rank":
        return choose_k(None, spectrum)
    return choose_k(moments, None if moments and assumed.model else spectrum)


def _gaussian(evidence: Evidence, task: str, spectrum: Spectrum | None) -> Advised:
    assumed, cells = evidence.summary.assumptions, evidence.summary.statistics.moments
    name = assumed.model or "observed"
    model = evidence.models[name]
    if name not in evidence.components:
        return _cannot_use(name, model.reason)
    exposed = _exposed(evidence, name)
    knows_noise = assumed.noise_sd is not None and model.priors is not None
    moments = MomentK.of(model, evidence.log, True) if knows_noise else None
    choice = _choice(evidence, task, moments, spectrum)
    if choice and choice.source == "estimate" and model.priors:
        # This K̂ takes the scale's zero as it is, so the priors that go with it do too.
        hangs = "It hangs on the given noise, and on the scale's zero."
        return _advised(name, task, choice, model.priors, hangs, exposed)

    relevance = evidence.components[name]
    could_be_counts = not (
        _asks_gaussian(evidence.summary) or cells.fractional or cells.minimum < 0
    )
    doubt = "If these are counts, give --likelihood poisson." * (
        could_be_counts and relevance.residual_variance > relevance.mean
    )
    shifted = matching.SHIFTED_MEAN * math.sqrt(abs(relevance.variance))
    user, item, rest = relevance.user_variance, relevance.item_variance, relevance.residual_variance
    fault = matching.fault_of_priors(Components(shifted, user, item, rest))
    for k in () if fault else [choice.k] if choice else range(DEFAULT_K, 0, -1):
        if priors := matching.gaussian_priors(relevance, k, shifted - relevance.mean):
            why = f"The moments alone cannot fix K here: {k} is a default, not an estimate."
            choice = choice or Choice(k, "default", why)
            return _advised(name, task, choice, priors, doubt, exposed)
    if choice and spectrum and (fault or not assumed.k):
        plain = matching.plain_gaussian_priors(cells.mean, cells.variance, choice.k)
        return _plain(name, task, choice, plain, None)
    if fault:
        return _cannot_use(name, fault)
    most = math.ceil(rest / user * shifted**2 / item) - 1
    fix = f"Give -k {most} or less" if most > 0 else "The log is too small or flat for factors"
    return _no_advice(f"K = {assumed.k or 1} would leave no noise under `{name}`. {fix}")


def _poisson_models(evidence: Evidence) -> list[str]:
    """Those that may suit the log, the best first."""
    cells, chosen = evidence.summary.statistics.moments, evidence.summary.assumptions.model
    hides_zeros = cells.mean < SMALL_COUNTS and (evidence.models["hidden_zeros"].k or 0) >= 2
    return [chosen] if chosen else [*["hidden_zeros"] * hides_zeros, "observed", "original"]


def _poisson_estimate(evidence: Evidence) -> tuple[str, MomentK | None]:
    names = _poisson_models(evidence)
    name = next((name for name in names if evidence.models[name].valid), names[0])
    fits = name == "observed" or (name == "hidden_zeros" and not evidence.exposure_is_uneven)
    return name, MomentK.of(evidence.models[name], evidence.log, fits)


def _poisson(evidence: Evidence, task: str, spectrum: Spectrum | None) -> Advised:
    summary, cells = evidence.summary, evidence.summary.statistics.moments
    chosen, (name, moments) = summary.assumptions.model, _poisson_estimate(evidence)
    is_valid, components = moments is not None, evidence.components
    if spectrum and name == "original" and not chosen:
        moments = None  # it takes unexposed cells for zeros, so any count is better
    choice = _choice(
        evidence, task, moments, spectrum if is_valid or task == "rank" or not chosen else None
    )
    if choice is None and kind_of(summary) == "amounts" and not chosen:
        choice = Choice(DEFAULT_K, "default", "K is not an estimate: no model fits these values.")
    names = [name] if is_valid else _poisson_models(evidence) if cells.minimum >= 0 else []
    usable = [n for n in names if n in components and not matching.fault_of_priors(components[n])]
    if choice and not usable and (spectrum or task == "rank"):
        mean = evidence.log.density * (cells.mean if cells.minimum >= 0 else 1)
        mean, exposed = (cells.mean, None) if task == "predict" and cells.mean > 0 else (mean, 1.0)
        return _plain(name, task, choice, matching.plain_gamma_priors(mean, choice.k), exposed)
    if not (choice and usable):
        return _cannot_use(name, evidence.models[name].reason)

    name = usable[0]
    priors, basis = matching.gamma_priors(components[name], choice.k), f"The priors match `{name}`"
    # The fallback takes unexposed cells for zeros, which makes its priors far too sparse.
    floor = matching.SAFE_SHAPE * (name == "original" and not chosen)
    if min(priors.user.shape, priors.item.shape) < floor:
        user, item = (side.with_shape_at_least(floor) for side in (priors.user, priors.item))
        priors, basis = GammaPriors(choice.k, user, item), f"{basis}, with shapes raised to {floor}"
    return _advised(name, task, choice, priors, f"{basis}.", _exposed(evidence, name))
