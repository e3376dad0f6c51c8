"""Picks one of the five estimates, and says why and how far to trust it."""

import math
from collections.abc import Mapping

from streamppm.accumulators.summary import Summary
from streamppm.estimators.matching import fault_of_priors, gamma_priors, gaussian_priors, whole_k
from streamppm.estimators.results import Advice, ModelEstimate, Note
from streamppm.options import Assumptions
from streamppm.predictive.forward import Components
from streamppm.predictive.priors import GammaPriors

DEFAULT_K = 10
SMALL_COUNTS = 10
SAFE_SHAPE = 0.3
TINY_SHAPE = 0.1  # Gamma shapes below this train badly
SHIFTED_MEAN = 4  # standard deviations: λ depends on where the scale's zero lies
TRUST_COUNTS = (
    "On real counts K̂ is a starting point, seldom the best rank: test it with `streamppm verify`."
)


def looks_like_ratings(summary: Summary) -> bool:
    cells = summary.statistics.moments
    return not summary.meaning.counted and (
        cells.fractional > 0 or cells.minimum < 0 or cells.maximum <= 10
    )


def advise(
    summary: Summary,
    components: Mapping[str, Components],
    models: Mapping[str, ModelEstimate],
    assumed: Assumptions,
) -> Advice | Note:
    """The advice, or the reason why there is none."""
    if summary.statistics.moments.is_constant:
        return _no_advice(
            f"every value is {summary.statistics.moments.maximum:g}, and a log so flat, like "
            "clicks without counts, cannot fix K. `streamppm verify` finds one by training"
        )
    gaussian = assumed.noise_sd is not None or looks_like_ratings(summary)
    if (assumed.likelihood or ("gaussian" if gaussian else "poisson")) == "gaussian":
        return _for_ratings(components, models, assumed)
    return _for_counts(summary, components, models, assumed)


def _no_advice(cause: str) -> Note:
    return Note("no_advice", f"No K or priors can be advised: {cause}.")


def _cannot_use(name: str, fault: Note | None) -> Note:
    assert fault is not None
    return _no_advice(f"this log is too small or flat, or does not fit `{name}` ({fault.message})")


def _for_ratings(
    components: Mapping[str, Components], models: Mapping[str, ModelEstimate], assumed: Assumptions
) -> Advice | Note:
    name = assumed.model or "observed"
    if name not in components:
        return _cannot_use(name, models[name].reason)
    relevance, estimate = components[name], models[name]
    lead = "Ratings vary less than Poisson counts, so the model is Gaussian."
    if assumed.likelihood or assumed.noise_sd is not None:
        lead = "The likelihood is Gaussian, as you asked."
    elif relevance.residual_variance > relevance.mean > 0:
        lead = "The values look like ratings; if they are counts, give --likelihood poisson."
    if assumed.noise_sd is not None and assumed.k is None and estimate.k and estimate.priors:
        # This K̂ takes the scale's zero as it is, so the priors that go with it do too.
        why = f"{lead} K is K̂ for the given noise, and hangs on it and on the scale's zero."
        return Advice(name, "gaussian", estimate.priors.k, "estimate", estimate.priors, why)

    shifted = SHIFTED_MEAN * math.sqrt(abs(relevance.variance))
    spread = (relevance.user_variance, relevance.item_variance, relevance.residual_variance)
    if fault := fault_of_priors(Components(shifted, *spread)):
        return _cannot_use(name, fault)
    for k in [assumed.k] if assumed.k else range(DEFAULT_K, 0, -1):
        if priors := gaussian_priors(relevance, k, shifted - relevance.mean):
            source = "K is yours."
            if assumed.k is None:
                cause = "Without --noise-sd" if assumed.noise_sd is None else "With this noise"
                source = f"{cause} the log cannot fix K: {k} is a default, not an estimate."
            why = f"{lead} {source} Such priors train well on real ratings."
            return Advice(name, "gaussian", k, "given" if assumed.k else "default", priors, why)
    most = math.ceil(spread[2] / spread[0] * shifted**2 / spread[1]) - 1
    fix = f"Give -k {most} or less" if most > 0 else "The log is too small or flat for factors"
    return _no_advice(f"K = {assumed.k or 1} would leave no noise under `{name}`. {fix}")


def _for_counts(
    summary: Summary,
    components: Mapping[str, Components],
    models: Mapping[str, ModelEstimate],
    assumed: Assumptions,
) -> Advice | Note:
    cells = summary.statistics.moments
    reasons = {}
    if cells.zeros:
        reasons["observed"] = "The log holds its zeros, and `observed` allows any popularity skew."
    if cells.mean < SMALL_COUNTS and (models["hidden_zeros"].k or 0) >= 2:
        reasons["hidden_zeros"] = "Small counts lack their zeros, which `hidden_zeros` allows for."
    reasons.setdefault("observed", "`observed` uses logged cells alone, whatever their popularity.")
    reasons["original"] = "`observed` is invalid here, so absent cells are taken as true zeros."
    if assumed.model:
        reasons = {assumed.model: f"You chose `{assumed.model}`."}

    usable = [name for name in reasons if models[name].valid]
    if assumed.k and not usable and cells.minimum >= 0:
        usable = [n for n in reasons if n in components and not fault_of_priors(components[n])]
    if not usable:
        name = next(iter(reasons))
        return _cannot_use(name, models[name].reason)
    name = usable[0]
    k = assumed.k or whole_k(models[name].k or 1)
    why = f"{reasons[name]} {'K is yours.' if assumed.k else TRUST_COUNTS}"
    source = "given" if assumed.k else "estimate"
    priors = gamma_priors(components[name], k)
    # The fallback takes unexposed cells for zeros, which makes its priors far too sparse.
    fell_back = name == "original" and not assumed.model
    if fell_back and min(priors.user.shape, priors.item.shape) < SAFE_SHAPE:
        user, item = (side.with_shape_at_least(SAFE_SHAPE) for side in (priors.user, priors.item))
        priors = GammaPriors(k, user, item)
        why += f" Shapes are raised to {SAFE_SHAPE}, which trains better."
    return Advice(name, "poisson", k, source, priors, why)
