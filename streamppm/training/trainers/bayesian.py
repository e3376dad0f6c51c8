"""Gibbs sampling under Gaussian-Wishart hyperpriors centred on the advice.

From Salakhutdinov and Mnih, "Bayesian Probabilistic Matrix Factorization using Markov Chain
Monte Carlo". The noise variance is sampled too.
"""

from dataclasses import dataclass, replace

import numpy as np

from streamppm.estimators.choice import DEFAULT_K
from streamppm.estimators.results import Estimate
from streamppm.training.advised import advised_k
from streamppm.training.factors import Factors, FactorSide
from streamppm.training.trainers.base import Setting
from streamppm.training.trainers.gaussian import GaussianSide, GaussianTrainer, RatingOptions
from streamppm_native.arrays import Floats

_MOST_DRAWS = 100
_FEWEST_DRAWS = 10
_DRAW_BYTES = 1 << 30  # a large log keeps fewer draws
_ADVICE_WEIGHT = 2.0  # the advised means and noise count as this many observations
# And the advised covariance as this many. More helps some real logs as much as it harms others.
_COVARIANCE_WEIGHT = 20
_STRONGEST = 0.004  # the share of the residual variance that the first true factor starts with


@dataclass(frozen=True, kw_only=True)
class BayesianOptions(RatingOptions):
    def setting(self, estimate: Estimate, k: int) -> Setting:
        setting = super().setting(estimate, k)
        if not setting.is_advised:
            return setting
        # Matched priors describe factors that are about equally strong: all before a cliff, and of
        # a fading spectrum only the one for the biases.
        if (spectrum := estimate.evidence.spectrum("values")) is None:
            return replace(setting, even_factors=DEFAULT_K)
        return replace(setting, even_factors=spectrum.k if spectrum.ending == "cliff" else 1)


class BayesianPMF(GaussianTrainer):
    name, description = "bayesian", "Gibbs sampling"
    options, samples_posterior, is_default = BayesianOptions, True, True
    default_sweeps = 150
    tolerance = None
    most_k, trial_sweeps = 128, 60

    @classmethod
    def starting_k(cls, estimate: Estimate) -> int:
        advice = estimate.advice
        return (
            advice.k_to_train if advice and advice.k_to_train != advice.k else advised_k(estimate)
        )

    @classmethod
    def first_trial_k(cls, estimate: Estimate) -> int:
        """The count, without the spare factors."""
        return min(advised_k(estimate), cls.starting_k(estimate))

    @classmethod
    def model_bytes(cls, ids: int, k: int) -> int:
        return 4 * ids * k * _affordable_draws(ids * k)

    @classmethod
    def least_bytes(cls, ids: int, setting: Setting) -> int:
        k = setting.priors.k
        draws = min(
            _after_burn_in(setting.sweeps or cls.default_sweeps), _affordable_draws(ids * k)
        )
        return (16 + 4 * draws) * ids * k + (32 + 16 * draws) * k * k

    def start(self) -> None:
        super().start()
        if self.setting.is_advised:
            # Real factors weaken one after another, and the chain is slow to move a variance.
            # Starting them so keeps the last of many from adding noise.
            product = self.priors.user.variance * self.priors.item.variance
            even = min(self.setting.even_factors, self.priors.k)
            wanted = _STRONGEST * self.residual_variance / np.arange(even, self.priors.k)
            shares = np.append(np.ones(even), np.sqrt(wanted / product))
            for side in (self.users, self.items):
                side.covariance *= shares
                side.vectors *= np.sqrt(shares)
        after_burn_in = _after_burn_in(self.sweeps)
        entries = self.users.vectors.size + self.items.vectors.size
        draws = min(after_burn_in, _affordable_draws(entries))
        self._kept_sweeps = range(self.sweeps, 0, -(after_burn_in // draws))[:draws][::-1]
        self._chains = [_Chain(side, draws) for side in (self.users, self.items)]
        self._noise_draws: list[float] = []
        self._sweeps_done = 0

    def sweep(self) -> None:
        for side, other in ((self.users, self.items), (self.items, self.users)):
            jitter = self.random.normal(0, np.sqrt(self.noise_variance), side.vectors.shape)
            self.regress(side, other, jitter=jitter)
        for chain in self._chains:
            chain.sample_prior(self.random)
        scatter = self.squared_error + _ADVICE_WEIGHT * self.priors.noise_variance
        self.noise_variance = scatter / self.random.chisquare(self.matrix.size + _ADVICE_WEIGHT)
        self._sweeps_done += 1
        if self._sweeps_done in self._kept_sweeps:
            for chain in self._chains:
                chain.keep(len(self._noise_draws))
            self._noise_draws.append(self.noise_variance)

    def loss(self) -> float:
        """The current draw's negative log-likelihood. It wanders, as a sampler's must."""
        misfit = self.squared_error / self.matrix.size / self.noise_variance
        return 0.5 * float(misfit + np.log(self.noise_variance))

    def factors(self) -> Factors:
        users, items = (chain.kept for chain in self._chains)
        return Factors(users, items, self.priors.offset, float(np.mean(self._noise_draws)))


def _after_burn_in(sweeps: int) -> int:
    return sweeps - sweeps // 6


def _affordable_draws(entries: int) -> int:
    return min(_MOST_DRAWS, max(_FEWEST_DRAWS, _DRAW_BYTES // (4 * entries)))


class _Chain:
    """One side's hyperprior, and the draws kept of it."""

    def __init__(self, side: GaussianSide, draws: int) -> None:
        self._side = side
        self._advised_mean, self._advised_covariance = side.mean, side.covariance
        count, k = side.vectors.shape
        vectors = np.zeros((count, draws, k), np.float32)
        self.kept = FactorSide(vectors, np.zeros((draws, k)), np.zeros((draws, k, k)))

    def sample_prior(self, random: np.random.Generator) -> None:
        side = self._side
        count, k = side.vectors.shape
        centre = side.vectors.mean(axis=0)
        deviations, gap = side.vectors - centre, centre - self._advised_mean
        weight = _ADVICE_WEIGHT + count
        freedom = k + _COVARIANCE_WEIGHT
        scatter = freedom * self._advised_covariance + deviations.T @ deviations
        scatter += _ADVICE_WEIGHT * count / weight * np.outer(gap, gap)
        root = inverse_wishart_root(scatter, freedom + count, random)
        side.covariance = root @ root.T
        side.mean = self._advised_mean + count / weight * gap
        side.mean += root @ random.standard_normal(k) / np.sqrt(weight)

    def keep(self, draw: int) -> None:
        self.kept.vectors[:, draw] = self._side.vectors
        self.kept.prior_mean[draw] = self._side.mean
        self.kept.prior_covariance[draw] = self._side.covariance


def inverse_wishart_root(scatter: Floats, freedom: float, random: np.random.Generator) -> Floats:
    """R such that R·Rᵀ is an inverse-Wishart draw, by Bartlett's decomposition."""
    k = len(scatter)
    bartlett = np.tril(random.standard_normal((k, k)), -1)
    bartlett += np.diag(np.sqrt(random.chisquare(freedom - np.arange(k))))
    root: Floats = np.linalg.cholesky(scatter) @ np.linalg.inv(bartlett).T
    return root
