"""What a user may choose about training, checked before the log is read."""

import math
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Self

from streamppm.errors import UsageError
from streamppm.options import flag

GAUSSIAN_METHODS = ("pmf", "adaptive", "constrained", "bayesian")
METHODS = (*GAUSSIAN_METHODS, "poisson", "expomf")

_CHOICES = {
    "method": METHODS,
    "covariance": ("spherical", "diagonal", "full"),
    "absent": ("zero", "missing"),
}
_ONLY_FOR = {
    "regularization": (*GAUSSIAN_METHODS, "expomf"),
    "offset": GAUSSIAN_METHODS,
    "zero_mean": GAUSSIAN_METHODS,
    "covariance": ("adaptive",),
    "absent": ("poisson",),
    "min_shape": ("poisson",),
    "log1p": ("poisson",),
}


@dataclass(frozen=True, kw_only=True)
class Overrides:
    """None leaves a choice to the advice."""

    method: str | None = None
    seed: int = 0
    sweeps: int | None = None
    user_prior: tuple[float, float] | None = None
    item_prior: tuple[float, float] | None = None
    regularization: float | None = None
    offset: float | None = None
    zero_mean: bool | None = None
    covariance: str | None = None
    absent: str | None = None
    min_shape: float | None = None
    log1p: bool | None = None

    @classmethod
    def take_from(cls, given: dict[str, Any]) -> Self:
        """Remove this record's fields from keyword arguments."""
        taken = {field.name: given.pop(field.name, None) for field in fields(cls)}
        return cls(**{k: v for k, v in taken.items() if v is not None and v is not False})

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            self._require(name, choices.__contains__, f"one of {', '.join(choices)}")
        self._require("seed", lambda n: isinstance(n, Integral) and int(n) >= 0, "0, 1, 2 or so on")
        self._require("sweeps", lambda n: isinstance(n, Integral) and int(n) > 0, "1 or more")
        self._require("offset", _is_finite, "a finite number")
        for name in ("regularization", "min_shape"):
            self._require(name, _is_positive, "a number above 0")
        for name in ("user_prior", "item_prior"):
            self._require(name, _is_prior, "a mean, and a variance above 0")
        if (self.user_prior or self.item_prior) and (self.regularization or self.zero_mean):
            other = "--regularization" if self.regularization else "--zero-mean"
            raise UsageError(f"{other} and a prior of your own set the same thing. Give one.")
        if self.method:
            self.check_method(self.method)

    def check_method(self, method: str) -> None:
        for name, methods in _ONLY_FOR.items():
            if getattr(self, name) is not None and method not in methods:
                raise UsageError(
                    f"{flag(name)} does not apply to {method}. "
                    f"Drop it, or give --method {' or '.join(methods)}."
                )
        for mean, _ in filter(None, (self.user_prior, self.item_prior)):
            if method == "poisson" and mean <= 0:
                raise UsageError("A Gamma prior's mean is positive. Give a mean above 0.")
            if method == "expomf" and mean != 0:
                raise UsageError("The priors of expomf are centred. Give a mean of 0.")

    def _require(self, name: str, holds: Any, what: str) -> None:
        if (value := getattr(self, name)) is not None and not holds(value):
            raise UsageError(f"{flag(name)} cannot be {value!r}. Give {what}.")


def _is_finite(number: Any) -> bool:
    return isinstance(number, Real) and math.isfinite(number)


def _is_positive(number: Any) -> bool:
    return _is_finite(number) and number > 0


def _is_prior(pair: Any) -> bool:
    is_pair = isinstance(pair, tuple | list) and len(pair) == 2
    return is_pair and _is_finite(pair[0]) and _is_positive(pair[1])
