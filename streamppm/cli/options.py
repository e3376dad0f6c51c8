"""Turns the fields of option records into a command's flags."""

import functools
import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import Field
from typing import Annotated, Any, Literal

import typer

from streamppm.errors import UsageError
from streamppm_connectors.options import Domain, flag

Command = Callable[..., None]

Logs = Annotated[
    list[str],
    typer.Argument(metavar="LOG...", help="Files, folders, globs or URLs; - is standard input."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON in place of the report.")]
Export = Annotated[
    Literal["implicit", "spark", "surprise", "hpfrec", "pymc", "numpyro"] | None,
    typer.Option(help="Print code for this library in place of the report."),
]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="No progress bar and no warnings.")]


def for_export(
    export: str | None, as_json: bool, options: dict[str, Any], searches: bool
) -> dict[str, Any]:
    """The options, with those that the library implies."""
    if export is None:
        return options
    if as_json:
        raise UsageError("--json and --export both replace the report. Give one of them.")
    from streamppm.report.exports import implied_by

    return options | implied_by(export, options, searches)


def parameter(name: str, domain: Domain, help: str, default: Any = None) -> inspect.Parameter:
    described = typer.Option(flag(name), metavar=domain.metavar, help=help, show_default=False)
    if default is True:  # so its flag turns it off
        described = typer.Option(flag(f"no_{name}"), help=help, callback=lambda given: not given)
        default = False
    kind = Annotated[domain.typed_as | None, described]  # type: ignore[name-defined]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)


def flags_of(declared: Mapping[str, Field[Any]], *but: str) -> list[inspect.Parameter]:
    chosen = (each for name, each in declared.items() if name not in but)
    return [parameter(each.name, **each.metadata, default=each.default) for each in chosen]


def with_flags(*flags: inspect.Parameter) -> Callable[[Command], Command]:
    """The command gets the flags' values as the dict `options`."""

    def decorate(command: Command) -> Command:
        own = inspect.signature(command).parameters
        parameters = [*(each for name, each in own.items() if name != "options"), *flags]

        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            options = {each.name: arguments.pop(each.name) for each in flags}
            if (options.get("threads") or 0) > 0:  # Polars sizes its pool once, on first use
                os.environ.setdefault("POLARS_MAX_THREADS", str(options["threads"]))
            command(**arguments, options=options)

        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate
