"""The keywords of the public calls, as editors, type checkers and `help` show them."""

import inspect
import os
from collections.abc import Callable
from datetime import date
from typing import Any, Literal, TypedDict, TypeVar, get_args

Path = str | os.PathLike[str]
Call = TypeVar("Call", bound=Callable[..., Any])


class Keywords(TypedDict, total=False):
    user: str | int | None
    item: str | int | None
    value: str | int | None
    time: str | int | None
    count: bool
    where: str | None
    window: str | None
    by: str | int | None
    repeats: Literal["check", "keep", "sum", "mean", "last"] | None
    max_users: int | None
    spectrum: bool
    layout: Literal["cells", "lists", "wide"] | None
    sep: str | None
    encoding: str | None
    skip_rows: int
    decimal_comma: bool
    decimal_point: bool
    no_header: bool
    bad_rows: Literal["error", "skip"]
    identity: Literal["content", "path"] | None
    last_day: str | date | None
    task: Literal["rank", "predict"] | None
    theta: float | None
    shape: tuple[int, int] | str | None
    noise_sd: float | None
    likelihood: Literal["poisson", "gaussian"] | None
    model: str | None
    k: int | None
    threads: int | None
    scheduler: str | None
    temp_dir: Path | None


class FitKeywords(Keywords, total=False):
    seed: int
    sweeps: int | None
    user_prior: tuple[float, float] | None
    item_prior: tuple[float, float] | None
    regularization: float | None
    offset: float | None
    zero_mean: bool
    covariance: Literal["spherical", "diagonal", "full"] | None
    absent: Literal["zero", "missing"] | None
    min_shape: float | None
    log1p: bool
    alpha: float | None


def spelled_out(call: Call) -> Call:
    """Lists the keywords in the signature too, since notebooks do not look inside `Unpack`."""
    signature = inspect.signature(call)
    *own, rest = signature.parameters.values()
    keywords = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in get_args(rest.annotation)[0].__annotations__.items()
    ]
    call.__signature__ = signature.replace(parameters=own + keywords)  # type: ignore[attr-defined]
    return call
