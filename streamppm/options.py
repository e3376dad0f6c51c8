"""The options of a run: one record for the command line and Python alike."""

from __future__ import annotations

import math
import operator
import os
import re
from dataclasses import dataclass, fields
from typing import Any, Self

from streamppm.errors import InputError, UsageError
from streamppm_connectors.errors import quoted
from streamppm_connectors.options import Reading, option

MODELS = ("original", "dependent", "independent", "hidden_zeros", "observed")
COMBINING = ("sum", "mean", "last")
SMALLEST = {"k": 1, "threads": 1, "max_users": 10, "skip_rows": 0}


@dataclass(frozen=True, kw_only=True)
class Options(Reading):
    repeats: str | None = option(
        "Repeats",
        "check|keep|sum|mean|last",
        "What two rows for one pair mean. Default: check, or sum when rows are counted.",
    )
    theta: float | None = option("Model", "X", "The exposure rate. Default: the density.")
    shape: tuple[int, int] | None = option("Model", "IxJ", "Users x items, with those not logged.")
    noise_sd: float | None = option("Model", "X", "The Gaussian noise's standard deviation.")
    likelihood: str | None = option("Model", "poisson|gaussian", "Overrule the advice's choice.")
    model: str | None = option("Model", "|".join(MODELS), "The exposure model to advise from.")
    k: int | None = option("Model", "N", "Match the priors for this number of factors.")
    threads: int | None = option("Resources", "N", "Threads to use. Default: one a core.")
    scheduler: str | None = option("Resources", "ADDRESS", "Run on this Dask cluster.")
    max_users: int | None = option("Resources", "N", "Bound memory with a sample of N users.")
    temp_dir: str | None = option("Resources", "DIR", "A folder or URL for scratch files.")

    @classmethod
    def of(cls, given: dict[str, Any]) -> Self:
        """From keyword arguments, where None stands for an option that is not given."""
        known = [field.name for field in fields(cls)]
        for name in given.keys() - known:
            raise UsageError(f"There is no option {name!r}. The options are: {', '.join(known)}.")
        return cls(**{name: value for name, value in given.items() if value is not None})

    def __post_init__(self) -> None:
        super().__post_init__()
        for field in fields(self):
            value, choices = getattr(self, field.name), (field.metadata["metavar"] or "").split("|")
            if value is not None and len(choices) > 1 and value not in choices:
                raise UsageError(
                    f"{flag(field.name)} cannot be {value!r}. Choose from {', '.join(choices)}."
                )
        for name, least in SMALLEST.items():
            self._convert(name, operator.index, f"a whole number of at least {least}")
            if getattr(self, name) is not None and getattr(self, name) < least:
                raise UsageError(f"{flag(name)} must be at least {least}.")
        self._convert("theta", float, "a number")
        self._convert("noise_sd", float, "a number")
        self._convert("temp_dir", os.fspath, "a path")
        self._convert("shape", parse_shape, "users x items, such as 943x1682")
        if self.theta is not None and not 0 < self.theta <= 1:
            raise InputError(
                f"--theta is {self.theta:g}, but it is the share of cells that were exposed. "
                "Give a number in (0, 1]."
            )
        if self.noise_sd is not None and not 0 <= self.noise_sd < math.sqrt(1e300):
            raise InputError(f"--noise-sd is {self.noise_sd:g}. Give a finite number, 0 or more.")
        if self.noise_sd is not None and self.likelihood == "poisson":
            raise UsageError("--noise-sd belongs to the Gaussian likelihood. Drop it or Poisson.")

    def _convert(self, name: str, convert: Any, what: str) -> None:
        if (value := getattr(self, name)) is not None:
            try:
                object.__setattr__(self, name, convert(value))
            except (TypeError, ValueError):
                raise UsageError(f"{flag(name)} is {quoted(str(value))}. Give {what}.") from None

    @property
    def needs_time(self) -> bool:
        return self.repeats == "last"

    def given(self, *groups: str) -> dict[str, Any]:
        """The options of these groups that differ from their defaults."""
        return {
            field.name: getattr(self, field.name)
            for field in fields(self)
            if field.metadata["group"] in groups and getattr(self, field.name) != field.default
        }


def flag(name: str) -> str:
    return "-k" if name == "k" else "--" + name.replace("_", "-")


def parse_shape(shape: Any) -> tuple[int, int]:
    if isinstance(shape, str):
        shape = [int(side) for side in re.split("[xX×]", shape)]
    users, items = map(operator.index, shape)
    if not (0 < users < 2**63 and 0 < items < 2**63):
        raise ValueError(shape)
    return users, items
