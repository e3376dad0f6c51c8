"""PMF in which a user's prior mean depends on which items they rated.

From Mnih and Salakhutdinov, "Probabilistic Matrix Factorization": U = Y + the mean of W over the
user's items. Given U, the best W is a ridge regression, improved here by conjugate gradients.
"""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from streamppm.training.trainers.gaussian import GaussianSide
from streamppm.training.trainers.point import PointTrainer
from streamppm_native.arrays import Floats

_STEPS_PER_SWEEP = 4
_SHIFT_SHARE = 0.5  # the prior variance of a typical user's shift, as a share of Y's


class ConstrainedPMF(PointTrainer):
    name, description = "constrained", "also learns from which items were rated"
    margin = 1.25  # the shifts give noise a second way in

    def start(self) -> None:
        super().start()
        self._counts = self.matrix.users.counts[:, None]
        self.constraints = np.zeros_like(self.items.vectors)
        self.shifts = np.zeros_like(self.users.vectors)
        self.ridge = float(np.mean(1 / self._counts)) / _SHIFT_SHARE

    def sweep(self) -> None:
        self.regress(self.users, self.items, shifts=self.shifts)
        self.regress(self.items, self.users)
        shape, size = self.constraints.shape, self.constraints.size

        def normal_equations(flat: Floats) -> Floats:
            spread = self._to_items(self._to_users(flat.reshape(shape)))
            return spread.ravel() + self.ridge * flat

        solution, _ = cg(
            LinearOperator((size, size), normal_equations, dtype=np.float64),
            self._to_items(self.users.vectors - self.users.mean).ravel(),
            x0=self.constraints.ravel(),
            maxiter=_STEPS_PER_SWEEP,
        )
        self.constraints = solution.reshape(shape)
        self.shifts = self._to_users(self.constraints)
        self.learn_penalty()

    def _to_users(self, constraints: Floats) -> Floats:
        return self.workers.sum_over_cells(self.matrix.users, constraints) / self._counts

    def _to_items(self, shifts: Floats) -> Floats:
        return self.workers.sum_over_cells(self.matrix.items, shifts / self._counts)

    def scatter(self, side: GaussianSide) -> Floats:
        if side is self.items:
            return super().scatter(side)
        deviations = side.vectors - side.mean - self.shifts
        return deviations.T @ deviations + self.ridge * self.constraints.T @ self.constraints
