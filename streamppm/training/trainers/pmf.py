"""Gaussian MAP by alternating least squares.

The model of Mnih and Salakhutdinov, "Probabilistic Matrix Factorization", with prior means.
"""

from collections.abc import Iterator

from streamppm.training.advised import LADDER, Advisor
from streamppm.training.matrix import Matrix
from streamppm.training.trainers.base import Arguments
from streamppm.training.trainers.gaussian import GaussianTrainer


class PMF(GaussianTrainer):
    name, description = "pmf", "alternating least squares"
    default_sweeps = 50

    @classmethod
    def trials(cls, advisor: Advisor, matrix: Matrix) -> Iterator[tuple[str, Arguments]]:
        return ((f"K = {k}", {"k": k}) for k in advisor.ladder(*LADDER))

    def sweep(self) -> None:
        self.regress(self.users, self.items)
        self.regress(self.items, self.users)

    def loss(self) -> float:
        misfit = 0.5 * self.squared_error / self.noise_variance
        return (misfit + self.users.prior_loss() + self.items.prior_loss()) / self.matrix.size
