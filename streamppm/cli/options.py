"""Turns the fields of `Options` into a command's flags."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from dataclasses import fields
from typing import Annotated, Any

import typer

from streamppm.options import Options, flag

Command = Callable[..., None]
ALL_GROUPS = ("Columns", "Reading", "Repeats", "Model", "Resources")

Logs = Annotated[
    list[str],
    typer.Argument(metavar="LOG...", help="Files, folders, globs or URLs; - is standard input."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON in place of the report.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="No progress bar and no warnings.")]


def with_options(*groups: str, leave_out: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Adds the flags of these groups. The command gets their values as the dict `options`."""
    chosen = [
        field
        for field in fields(Options)
        if field.metadata["group"] in groups and field.name not in leave_out
    ]

    def decorate(command: Command) -> Command:
        own = inspect.signature(command, eval_str=True).parameters
        parameters = [parameter for name, parameter in own.items() if name != "options"]
        for field in chosen:
            kind = {"bool": bool, "int": int, "float": float}.get(str(field.type).split()[0], str)
            metavar, text = field.metadata["metavar"], field.metadata["help"]
            if metavar and "|" in metavar:
                metavar, text = "NAME", f"{text} One of {metavar.replace('|', ', ')}."
            described = typer.Option(
                flag(field.name), metavar=metavar, help=text, show_default=False
            )
            parameters.append(
                inspect.Parameter(
                    field.name,
                    inspect.Parameter.KEYWORD_ONLY,
                    default=field.default,
                    annotation=Annotated[kind | None, described],
                )
            )

        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            options = {field.name: arguments.pop(field.name) for field in chosen}
            command(**arguments, options=options)

        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate
