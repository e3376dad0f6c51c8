"""Gaussian MAP by alternating least squares.

The model of Mnih and Salakhutdinov, "Probabilistic Matrix Factorization", with prior means.
"""

from collections.abc import Iterator

from streamppm.estimators.results import Estimate
from streamppm.training.trainers.base import Arguments, Trainer
from streamppm.training.trainers.point import PointTrainer


class PMF(PointTrainer):
    name, description = "pmf", "alternating least squares"

    @classmethod
    def alternatives(
        cls, estimate: Estimate, searched: type[Trainer]
    ) -> Iterator[tuple[str, Arguments]]:
        yield cls.name, {}

    def sweep(self) -> None:
        self.regress(self.users, self.items)
        self.regress(self.items, self.users)
        self.learn_penalty()
