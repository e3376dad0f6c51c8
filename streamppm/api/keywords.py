"""Gives the public calls the options' records as keywords, for `help` and for notebooks."""

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import Field
from typing import Any, TypeVar

Path = str | os.PathLike[str]
Call = TypeVar("Call", bound=Callable[..., Any])


def type_of(option: Field[Any]) -> Any:
    domain = option.metadata["domain"]
    accepted = domain.accepts or domain.typed_as
    return accepted | None if option.default is None else accepted


def spelled_out(declared: Mapping[str, Field[Any]]) -> Callable[[Call], Call]:
    """Type checkers cannot run this, so they read typed.pyi, which `make keywords` writes."""

    def decorate(call: Call) -> Call:
        *own, rest = (signature := inspect.signature(call)).parameters.values()
        own += (
            rest.replace(name=name, kind=rest.KEYWORD_ONLY, default=None, annotation=type_of(each))
            for name, each in declared.items()
        )
        call.__signature__ = signature.replace(parameters=own)  # type: ignore[attr-defined]
        call.__annotations__[rest.name] = Any
        return call

    return decorate
