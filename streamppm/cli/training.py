"""The commands that train a model, or use one."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import streamppm
from streamppm.cli.estimating import WITH_A_LOG
from streamppm.cli.options import (
    AsJson,
    Command,
    Library,
    Logs,
    Quiet,
    export_for,
    flags_of,
    parameter,
    with_flags,
)
from streamppm.cli.output import print_json, print_warnings, show_progress
from streamppm.options import HoldoutOptions

NOT_FOR_TRAINING = ("scheduler", "spectrum", "window", "last_day", "by")


def fit_with_flags() -> Command:
    """The trainers declare its flags, and take most of a second to import."""
    from streamppm.training.trainers import METHOD, OPTIONS, TRAINERS, methods_with

    methods = "; ".join(f"{name}: {trainer.description}" for name, trainer in TRAINERS.items())
    default = "the one that `estimate` advises, or else one that takes the options given"
    flags = [parameter("method", METHOD, f"{methods}. Default: {default}.", "Training")]
    for name, each in OPTIONS.items():
        takers, help = methods_with(name), each.metadata["help"]
        if len(takers) < len(TRAINERS):
            help += f" For {', '.join(takers)}."
        flags.append(parameter(name, each.metadata["domain"], help, "Training"))
    return with_flags(*flags, *flags_of(*WITH_A_LOG, but=[*NOT_FOR_TRAINING, "max_users"]))(fit)


def fit(
    logs: Logs,
    *,
    options: dict[str, Any],
    out: Annotated[str | None, typer.Option(metavar="DIR", help="Save the model here.")] = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Train the model that `estimate` advises.

    \b
    Examples:
      streamppm fit clicks.csv --out model/
      streamppm recommend model/ --out lists.parquet
      streamppm fit ratings.csv --task rank -k 64 --out ranker/
    """
    from streamppm.errors import RunWarning
    from streamppm.report.fitted import fit_report, how_to_use

    show_progress(quiet)
    model = streamppm.fit(logs, out=out, **options)
    description = model.to_dict()
    if as_json:
        print_json(description)
    else:
        print(fit_report(model._trained, out))
    if not quiet:
        print_warnings(RunWarning(**warning) for warning in description["warnings"])
    if not as_json:
        print(how_to_use(out, model._trained.predicts_values or options["task"] == "predict"))


def recommend(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A folder from `fit --out`.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .parquet, .csv or .tsv file.")],
    n: Annotated[int, typer.Option("-n", min=1, metavar="N", help="Items for each user.")] = 20,
    users: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Only these: an id a line, or a table's user column."),
    ] = None,
    include_seen: Annotated[
        bool,
        typer.Option(
            "--include-seen", help="Also list items that the user has, by their own rows."
        ),
    ] = False,
    quiet: Quiet = False,
) -> None:
    """Write each user's best unseen items: user, rank, item, score.

    \b
    Examples:
      streamppm recommend model/ --out lists.parquet
      streamppm recommend model/ --out lists.csv -n 10 --users active.txt
      streamppm recommend model/ --out baskets.parquet --include-seen
    """
    from streamppm.api.recommending import recommend_to_file
    from streamppm.phrases import printable

    show_progress(quiet)
    wrote, warnings = recommend_to_file(model, out, n, users, include_seen)
    if not quiet:
        print(printable(wrote))
        print_warnings(warnings)


@with_flags(*flags_of(HoldoutOptions, *WITH_A_LOG, but=NOT_FOR_TRAINING))
def verify(
    logs: Logs,
    *,
    options: dict[str, Any],
    test: Annotated[
        list[str] | None, typer.Option(metavar="LOG", help="Score on this log, and hold out none.")
    ] = None,
    out: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Train the pick on the whole log, and save it."),
    ] = None,
    as_json: AsJson = False,
    export: Library = None,
    quiet: Quiet = False,
) -> None:
    """Search from the advice for the best setting on held-out cells.

    \b
    Examples:
      streamppm verify ratings.csv
      streamppm verify clicks.parquet --split time --out model/
      streamppm verify train.csv --test test.csv --export implicit
    """
    from streamppm.api.training import verified
    from streamppm.report.fitted import how_to_use

    if exporting := export_for(export, as_json, options):
        options = exporting.options
    show_progress(quiet)
    verification = verified(logs, test, out, options, exporting)
    if as_json:
        print_json(verification.to_dict())
    elif exporting:
        if not quiet:
            print(verification, end="\n\n", file=sys.stderr)
        print(verification._export(exporting))
    else:
        print(verification)
    if not quiet:
        print_warnings(verification.warnings)
    if out and not (as_json or export):
        print(how_to_use(out, verification._findings.estimate.problem.task == "predict"))
