"""Sound rows that a run leaves out, as if the table did not have them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streamppm_native.arrays import Ints, Mask


@dataclass
class Omissions:
    kept: range | None = None  # of the table's usable rows. The others are counted elsewhere.
    is_forgotten: Callable[[Ints], Mask] | None = None
    _passed: int = 0

    def repeated(self, size: int, unusable: Mask | None) -> Mask | None:
        """Among the table's next rows. An unusable one goes with the usable one after it."""
        if self.kept is None:
            return None
        usable = np.ones(size, bool) if unusable is None else ~unusable
        positions = self._passed + np.cumsum(usable) - usable
        self._passed += int(usable.sum())
        outside: Mask = (positions < self.kept.start) | (positions >= self.kept.stop)
        return outside

    def forgotten(self, users: Ints) -> Mask | None:
        found = None if self.is_forgotten is None else self.is_forgotten(users)
        return found if found is not None and found.any() else None
