"""The interface that every training method implements."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from streamppm.training.factors import Factors
from streamppm.training.matrix import Matrix
from streamppm.training.setting import Setting
from streamppm.training.workers import Workers


class Trainer(ABC):
    default_sweeps: ClassVar[int]
    tolerance: ClassVar[float | None] = 1e-4
    """Training stops once a sweep lowers the loss by less than this. None never stops early."""

    def __init__(self, matrix: Matrix, setting: Setting, workers: Workers) -> None:
        self.matrix = matrix
        self.setting = setting
        self.workers = workers
        self.sweeps = setting.sweeps or self.default_sweeps
        self.random = np.random.default_rng(setting.seed)
        self.start()

    @abstractmethod
    def start(self) -> None:
        """Set the first factors, drawing only from `self.random`."""

    @abstractmethod
    def sweep(self) -> None:
        """Update every user and every item once."""

    @abstractmethod
    def loss(self) -> float:
        """What the method minimises, after a sweep, in nats per observation up to a constant."""

    @abstractmethod
    def factors(self) -> Factors:
        """The result so far."""
