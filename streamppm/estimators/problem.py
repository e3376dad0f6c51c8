"""Decides the task, and which likelihoods may serve it. Every command and export follows."""

from dataclasses import dataclass, replace

from streamppm.estimators.choice import is_far_above
from streamppm.estimators.evidence import Evidence
from streamppm.estimators.likelihoods import GAUSSIAN, LIKELIHOODS, LOGNORMAL, POISSON, Likelihood
from streamppm.options import POPULARITY

FEW_ZEROS = 0.01  # counts that log more are those of the paper's model, whatever their noise


@dataclass(frozen=True)
class Problem:
    task: str  # "rank" or "predict"
    likelihood: Likelihood
    has_priors: bool  # if not, the advice is ALS, which neither the likelihood nor K̂ bears on
    spectrum_of: str  # the one that counts its factors
    settles_task: bool  # the log alone showed the task, and plainly enough for a state to keep it


def decide(evidence: Evidence) -> list[Problem]:
    """The simplest first, where the check is to choose. A method or a library that is named has
    put what it needs among the assumptions."""
    assumed, kind = evidence.summary.assumptions, evidence.kind
    implied = None if assumed.noise_sd is None else GAUSSIAN
    named = LIKELIHOODS.get(assumed.likelihood or "", implied)
    shown = None
    if assumed.task:
        task = assumed.task
    elif named not in (None, POISSON) or (assumed.model and kind == "counts"):
        task = "predict"
    else:
        shown = evidence.summary.default_task or _task_shown(evidence)
        task = shown or "rank"
    is_measured = task == "predict" and kind in GAUSSIAN.kinds
    likelihood = named or (GAUSSIAN if is_measured else POISSON)
    hides_zeros = likelihood is POISSON and kind == "counts" and _k_of_hidden_zeros(evidence)
    simplest = Problem(
        task,
        likelihood,
        has_priors=task == "predict" or bool(named and not assumed.task),
        spectrum_of="presence" if task == "rank" or hides_zeros else likelihood.spectrum_of,
        settles_task=bool(shown) and not (named or assumed.model or evidence.log.is_small),
    )
    is_open = task == "predict" and not named and assumed.model in (None, POPULARITY)
    cells = evidence.summary.statistics.moments
    if is_open and (kind == "amounts" or (kind == "counts" and cells.zeros < FEW_ZEROS * cells.n)):
        return [
            simplest,
            replace(simplest, likelihood=LOGNORMAL, spectrum_of=LOGNORMAL.spectrum_of),
        ]
    return [simplest]


def _task_shown(evidence: Evidence) -> str | None:
    """Values are predicted only where the log gives a reason to. None if it cannot tell."""
    if evidence.kind != "counts" or evidence.summary.scope.counted:
        return "predict" if evidence.kind == "ratings" else "rank"
    if evidence.summary.statistics.moments.zeros:
        return "predict"
    presence = evidence.spectrum("presence")
    # K̂ counts weak factors too, so a model whose K̂ is far below the spectrum's does not hold.
    if (k := _k_of_hidden_zeros(evidence)) and not (presence and is_far_above(presence.k, k)):
        return "predict"
    if presence is None or presence.interval.low:
        return "rank" if presence else None
    # Large counts have no zeros to log. They differ from a log of choices in that who has which
    # items says nothing.
    _, k_hat = POISSON.k_hat(evidence)
    varies_by_factors = k_hat and k_hat.is_credible and k_hat.low >= 2 and not presence.k
    return "predict" if varies_by_factors or not presence.is_thin else None


def _k_of_hidden_zeros(evidence: Evidence) -> float | None:
    name, k_hat = POISSON.k_hat(evidence)
    return k_hat.k if name == "hidden_zeros" and k_hat and k_hat.is_credible else None
