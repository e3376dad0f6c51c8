"""The `streamppm` program."""

import errno
import gc
import logging
import os
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from streamppm.cli import training
from streamppm.cli.demo import demo
from streamppm.cli.estimating import estimate, forget, history, merge, update
from streamppm.cli.options import GroupedCommand, with_flags
from streamppm.cli.output import print_json_error, spell_out_missing_symbols
from streamppm.cli.serving import predict, recommend
from streamppm.cli.signals import stop_as_on_ctrl_c
from streamppm.cli.simulating import simulate
from streamppm.errors import InputError, StreamPPMError, UsageError
from streamppm.phrases import printable
from streamppm.version import __version__
from streamppm_connectors.urls import without_secrets

INTERRUPTED = 130


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        wants_json = "--json" in ctx.args
        try:
            return super().invoke(ctx)
        except Exception as error:
            # The parser's errors have no public class that every version of typer shares.
            explain = getattr(error, "format_message", None)
            if explain and (message := getattr(error, "message", None)):  # it quotes arguments
                vars(error)["message"] = without_secrets(message)
            if wants_json and (explain or isinstance(error, StreamPPMError)):
                print_json_error(explain() if explain else str(error))
            raise


def program(arguments: Sequence[str]) -> typer.Typer:
    """The commands, as far as these arguments need them."""
    app = typer.Typer(
        cls=_Commands,
        callback=overview,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    fit = training.fit_with_flags() if "fit" in arguments else with_flags()(training.fit)
    with_model = (training.verify, fit, recommend, predict)
    for command in (estimate, update, merge, forget, history, *with_model, simulate, demo):
        app.command(cls=GroupedCommand)(command)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        print(f"streamppm {__version__}")
        raise typer.Exit


def overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """K, priors and settings for a matrix factorization, from one pass over its log.

    \b
    Examples:
      streamppm demo
      streamppm estimate clicks.csv
      streamppm fit clicks.csv --out model/
      streamppm recommend model/ --out lists.parquet
      streamppm update state/ logs/
    """


def _run() -> None:
    try:
        try:
            program(sys.argv)(prog_name="streamppm")
        finally:
            sys.stdout.flush()
    except OSError as error:
        if error.filename or error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EPIPE):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or the exit would try to write it again
        raise InputError(
            f"The output cannot be written: {error.strerror}. Send it elsewhere."
        ) from None


def main() -> None:
    # Imports make a great many objects and no garbage: collecting it would only slow the start.
    gc.set_threshold(1_000_000, 100, 100)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Arrow's allocator would hand back pages that the next batch needs: 5 to 10% of a text scan.
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "-1")
    stop_as_on_ctrl_c()
    logging.getLogger("distributed.client").disabled = True  # it logs tracebacks beside our error
    spell_out_missing_symbols()
    try:
        _run()
    except StreamPPMError as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except SystemExit as stop:
        if stop.code == INTERRUPTED:  # all is cleaned up, but a thread may still be compiling
            sys.stdout.flush()
            os._exit(INTERRUPTED)
        raise
    finally:
        gc.freeze()  # or the exit would walk them all once more
