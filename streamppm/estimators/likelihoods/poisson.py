"""Counts: Poisson values, from Gamma factors."""

import math
from dataclasses import dataclass

import numpy as np

from streamppm.accumulators.moments import Moments
from streamppm.estimators.choice import DEFAULT_K, MomentK
from streamppm.estimators.evidence import Evidence
from streamppm.estimators.likelihoods.base import Likelihood, Match
from streamppm.estimators.matching import fault_of_priors
from streamppm.options import OF_LOGGED_CELLS
from streamppm.predictive.forward import Components
from streamppm.predictive.priors import GammaPrior, Priors
from streamppm_native.arrays import Floats, Ints

SMALL_COUNTS = 10  # a mean under which some counts would be 0
SAFE_SHAPE, TINY_SHAPE = 0.3, 0.1  # Gamma shapes below the second train badly
LARGEST_RATE = 1e15  # past it, the noise is lost in rounding


@dataclass(frozen=True)
class GammaPriors(Priors):
    user: GammaPrior
    item: GammaPrior
    family: str = "gamma"

    @property
    def gives_counts(self) -> bool:
        return True

    @property
    def noise(self) -> float:
        return self.k * self.user.mean * self.item.mean

    @property
    def least_shape(self) -> float:
        return min(self.user.shape, self.item.shape)

    def with_shapes_at_least(self, floor: float) -> "GammaPriors":
        user, item = (side.with_shape_at_least(floor) for side in (self.user, self.item))
        return GammaPriors(self.k, user, item)

    def draw(self, products: Floats, random: np.random.Generator) -> Floats:
        rates = products.clip(max=LARGEST_RATE)
        return np.asarray(random.poisson(rates) + (products - rates))

    def totals(self, side: int, cells: Ints, random: np.random.Generator) -> tuple[Ints, Floats]:
        own, other = (self.user, self.item)[:: 1 - 2 * side]
        factors = own.draw(random, (len(cells), self.k)) / other.rate
        sums = random.gamma(other.shape * cells[:, None], size=factors.shape)
        chance = -np.expm1(-other.shape * np.log1p(factors).sum(axis=1))
        return random.binomial(cells, chance), self.draw((factors * sums).sum(axis=1), random)

    def describe(self) -> str:
        return "Poisson"

    def code(self, product: str) -> tuple[list[str], str, str]:
        tiny = ["# Gamma shapes this small make sampling slow, and often train badly."]
        remarks = tiny if self.least_shape < TINY_SHAPE else []
        return [*remarks, f"mean = {product}"], "Poisson", "mean"


class Poisson(Likelihood):
    name, library = "poisson", "hpfrec"
    kinds = "counts", "clicks", "weights", "amounts"
    metrics = "recall_at_20", "ndcg_at_20", "log_likelihood"
    fixes_its_noise = True

    def fault_of(self, values: Moments) -> str | None:
        if values.minimum < 0:
            return f"it holds {values.minimum:g}, and counts cannot be negative"
        return "no value is above 0" if values.maximum <= 0 else None

    def matched(self, relevance: Components, k: int) -> GammaPriors:
        """Only the product of the two scales is identified, so the two means are set equal."""
        mean = math.sqrt(relevance.mean / k)
        return GammaPriors(
            k,
            GammaPrior.with_moments(mean, relevance.user_variance / relevance.mean),
            GammaPrior.with_moments(mean, relevance.item_variance / relevance.mean),
        )

    def plain(self, mean: float, variance: float, k: int) -> GammaPriors:
        prior = GammaPrior.with_shape(SAFE_SHAPE, SAFE_SHAPE / math.sqrt(mean / k))
        return GammaPriors(k, prior, prior)

    def k_hat(self, evidence: Evidence) -> tuple[str, MomentK | None]:
        names = _suited_models(evidence)
        name = next((name for name in names if evidence.models[name].valid), names[0])
        fits = name in OF_LOGGED_CELLS or (
            name == "hidden_zeros" and not evidence.exposure_is_uneven
        )
        return name, MomentK.of(evidence.models[name], evidence.log, fits)

    def default_k(self, evidence: Evidence) -> int | None:
        """Counts that no model fits are a fault to report. Of other values it is to be expected."""
        is_expected = evidence.kind in ("amounts", "weights")
        return DEFAULT_K if is_expected and not evidence.summary.assumptions.model else None

    def priors_at(self, evidence: Evidence, k: int, is_k_hat: bool = False) -> Match | None:
        if evidence.summary.statistics.moments.minimum < 0:
            return None
        best, k_hat = self.k_hat(evidence)
        solved = (name for name in _suited_models(evidence) if name in evidence.components)
        usable = (name for name in solved if not fault_of_priors(evidence.components[name]))
        if not (name := best if k_hat else next(usable, None)):
            return None
        priors, remark = self.matched(evidence.components[name], k), ""
        # The fallback takes unexposed cells for zeros, which makes its priors far too sparse.
        # Under other models the gain is too small to give up a match (benchmarks.advice.shapes).
        is_fallback = name == "original" and not evidence.summary.assumptions.model
        if is_fallback and priors.least_shape < SAFE_SHAPE:
            priors = priors.with_shapes_at_least(SAFE_SHAPE)
            remark = f"The priors' shapes were raised to {SAFE_SHAPE}, which trains better."
        return Match(priors, name, evidence.exposed(name), remark)


def _suited_models(evidence: Evidence) -> list[str]:
    """The best first."""
    if chosen := evidence.summary.assumptions.model:
        return [chosen]
    if evidence.log.mean < SMALL_COUNTS and (evidence.models["hidden_zeros"].k or 0) >= 2:
        return ["hidden_zeros", "observed", "original"]
    return ["observed", "original"]


POISSON = Poisson()
