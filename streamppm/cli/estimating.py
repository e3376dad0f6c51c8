"""The commands that end in an estimate."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

import streamppm
from streamppm.cli.options import ALL_GROUPS, AsJson, Logs, Quiet, with_options
from streamppm.cli.output import print_json, print_warnings, show_progress

if TYPE_CHECKING:
    from streamppm.report.result import Result

StateFolder = Annotated[str, typer.Argument(metavar="STATE", help="The state's folder.")]


@with_options(*ALL_GROUPS)
def estimate(
    logs: Logs, *, options: dict[str, Any], as_json: AsJson = False, quiet: Quiet = False
) -> None:
    """Read a log once, or open a saved state, and give K̂ and priors.

    \b
    Examples:
      streamppm estimate ratings.csv
      streamppm estimate 'logs/*.parquet' --json
      streamppm estimate sales/ --user CustomerID --item StockCode --count
    """
    _present(lambda: streamppm.estimate(logs, **options), as_json, quiet)


@with_options(*ALL_GROUPS)
def update(
    state: StateFolder,
    logs: Logs,
    *,
    options: dict[str, Any],
    batch_id: Annotated[
        str | None, typer.Option(metavar="ID", help="Skip the batch if this id was seen.")
    ] = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Add what is new in a log to a state, and give its estimate.

    \b
    Examples:
      streamppm update state/ logs/ --repeats last
      streamppm update state/ logs/ --quiet --json
    """
    _present(lambda: streamppm.update(state, logs, batch_id=batch_id, **options), as_json, quiet)


@with_options("Repeats", "Model", "Resources", leave_out=("max_users",))
def merge(
    out: Annotated[str, typer.Argument(metavar="OUT", help="A folder that does not exist yet.")],
    states: Annotated[list[str], typer.Argument(metavar="STATE...", help="Oldest first.")],
    *,
    options: dict[str, Any],
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Combine states that were built apart.

    \b
    Example:
      streamppm merge world/ europe/ asia/
    """
    _present(lambda: streamppm.merge(out, states, **options), as_json, quiet)


def history(state: StateFolder, as_json: AsJson = False) -> None:
    """Show how K̂ has moved from update to update.

    \b
    Example:
      streamppm history state/
    """
    from streamppm.report.result import SCHEMA
    from streamppm.report.terminal import history_table

    entries = streamppm.history(state)
    if as_json:
        print_json({"schema": SCHEMA, "version": streamppm.__version__, "history": entries})
    else:
        print(history_table(entries))


def _present(compute: Callable[[], Result], as_json: bool, quiet: bool) -> None:
    from streamppm.report.terminal import report

    show_progress(quiet)
    result = compute()
    warnings = result.warnings
    if as_json:
        print_json(result.to_dict())
    else:
        print(report(result))
        warnings = [warning for warning in warnings if warning.code != "no_advice"]
    if not quiet:
        print_warnings(warnings)
