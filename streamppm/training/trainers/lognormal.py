"""Gibbs sampling of the lognormal model.

Each sweep draws every cell's logarithm from the range that its rounded value allows, after Albert
and Chib, "Bayesian Analysis of Binary and Polychotomous Response Data". The rest is Gaussian.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from streamppm.accumulators.hashes import id_hashes
from streamppm.errors import UsageError
from streamppm.estimators.likelihoods.gaussian import GaussianPriors
from streamppm.estimators.likelihoods.lognormal import LOGNORMAL, LognormalPriors
from streamppm.estimators.results import Estimate
from streamppm.predictive.priors import NormalPrior
from streamppm.predictive.rounding import Band, Rounding
from streamppm.predictive.simulation import dot_rows
from streamppm.training.advised import about_k
from streamppm.training.matrix import RowBlock
from streamppm.training.trainers.base import Setting, TrainerOptions
from streamppm.training.trainers.gaussian import GaussianSide
from streamppm.training.trainers.gibbs import GibbsTrainer, even_factors

EFFECTS = 2  # a user's vector starts with their effect and a 1, and an item's with a 1 and its own
_FIXED = 1e-14  # the variance of those ones, for a unit of noise


@dataclass(frozen=True, kw_only=True)
class LognormalOptions(TrainerOptions):
    def setting(self, estimate: Estimate, k: int) -> Setting:
        values, noise_sd = estimate.summary.statistics.moments, estimate.assumptions.noise_sd
        if noise_sd is not None and noise_sd**2 == 0:
            raise UsageError(f"No method can train with --noise-sd {noise_sd:g}. Drop it.")
        priors = estimate.priors_for(LOGNORMAL, k)
        if not isinstance(priors, LognormalPriors):
            least = min(values.mean / 100, 1) if values.fractional else 1.0
            rounding = Rounding(not values.fractional, least if values.zeros else 0.0)
            priors = replace(LOGNORMAL.plain(values.mean, values.variance, k), rounding=rounding)
        user, item = (
            NormalPrior(*own) if own else advised
            for own, advised in ((self.user_prior, priors.user), (self.item_prior, priors.item))
        )
        spectrum = estimate.evidence.spectrum(LOGNORMAL.spectrum_of)
        return Setting(
            replace(priors, user=user, item=item),
            {"absent": "missing"},
            is_advised=not (self.user_prior or self.item_prior),
            even_factors=even_factors(spectrum),
            # Where the log shows none, they would grow only to fit its noisiest ids.
            learns_factors=spectrum is None or spectrum.k > 0 or spectrum.is_thin,
            warnings=tuple(about_k(estimate, k)),
        )


class LognormalMF(GibbsTrainer):
    name, description = "lognormal", "Gibbs sampling, for long tails"
    options, likelihood, is_default = LognormalOptions, LOGNORMAL, True
    spare_columns, follows_cells = EFFECTS, True

    def start_sides(self) -> None:
        priors = self.setting.priors
        assert isinstance(priors, LognormalPriors)
        self._rounding, self.noise_variance = priors.rounding, priors.noise
        self.residual_variance = priors.moments().residual_variance
        unit, width = (0.0, 1.0), priors.k + EFFECTS  # the sides hold the real means and variances
        self.priors = GaussianPriors.with_moments(width, unit, unit, priors.noise, -priors.log_mean)
        sides = []
        for own, rows in enumerate((self.matrix.users, self.matrix.items)):
            factor = (priors.user, priors.item)[own]
            mean, variances = np.full(width, factor.mean), np.full(width, factor.variance)
            mean[own], variances[own] = 0, priors.effects[own].variance
            mean[1 - own], variances[1 - own] = 1, _FIXED * priors.noise
            vectors = self.random.normal(mean, np.sqrt(variances), (len(rows), width))
            vectors[:, :EFFECTS] = mean[:EFFECTS]
            learned = np.delete(
                np.arange(width if self.setting.learns_factors else EFFECTS), 1 - own
            )
            sides.append(GaussianSide(rows, vectors, mean, np.diag(variances), learned))
        self.users, self.items = sides

    def sweep(self) -> None:
        self._seed = int(self.random.integers(1 << 62))
        super().sweep()

    def targets(
        self, side: GaussianSide, other: GaussianSide, span: slice, block: RowBlock
    ) -> RowBlock:
        edges, sd = self._rounding.edges(block.values), math.sqrt(self.noise_variance)
        logs, cells = edges[1], np.flatnonzero(edges[0] < edges[1])
        rows = np.repeat(np.arange(span.start, span.stop), np.diff(block.starts))[cells]
        columns = block.columns[cells].astype(np.int64)
        means = dot_rows(side.vectors, other.vectors, rows, columns) - self.priors.offset
        # By the cell's place, so that neither the threads nor the blocks change the draw.
        first = self._seed + int(side.rows.starts[span.start]) + (side is self.items) * (1 << 61)
        uniform = (id_hashes(first + cells) >> 11) / 2**53
        logs[cells] = means + sd * Band.of((edges[0][cells], logs[cells]), means, sd).draw(uniform)
        return block._replace(values=logs)
