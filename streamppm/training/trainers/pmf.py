"""Gaussian MAP by alternating least squares.

The model of Mnih and Salakhutdinov, "Probabilistic Matrix Factorization", with prior means.
"""

from streamppm.training.trainers.gaussian import GaussianTrainer


class PMF(GaussianTrainer):
    default_sweeps = 50

    def sweep(self) -> None:
        self.regress(self.users, self.items)
        self.squared_error = self.regress(self.items, self.users).squared_error

    def loss(self) -> float:
        misfit = 0.5 * self.squared_error / self.noise_variance
        return (misfit + self.users.prior_loss() + self.items.prior_loss()) / self.matrix.size
