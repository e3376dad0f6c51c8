"""The commands that train."""

from typing import Annotated, Any

import typer

import streamppm
from streamppm.cli.options import AsJson, Command, Logs, Quiet, flags_of, parameter, with_flags
from streamppm.cli.output import print_json, print_warnings, show_progress
from streamppm.options import DECLARED


def fit_with_flags() -> Command:
    """The trainers declare its flags, and take most of a second to import."""
    from streamppm.training.trainers import METHOD, OPTIONS, TRAINERS, default_trainer, methods_with

    methods = "; ".join(f"{name}: {trainer.description}" for name, trainer in TRAINERS.items())
    defaults = f"{default_trainer(True).name} for ratings, else {default_trainer(False).name}"
    flags = [parameter("method", METHOD, f"{methods}. Default: {defaults}.")]
    for name, each in OPTIONS.items():
        takers = methods_with(name)
        whose = f" For {', '.join(takers)}." * (len(takers) < len(TRAINERS))
        flags.append(parameter(name, each.metadata["domain"], each.metadata["help"] + whose))
    return with_flags(*flags, *flags_of(DECLARED, "scheduler", "max_users", "spectrum"))(fit)


def fit(
    logs: Logs,
    *,
    options: dict[str, Any],
    out: Annotated[str | None, typer.Option(metavar="DIR", help="Save the model here.")] = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Train a factorization with the advised K and priors.

    \b
    Examples:
      streamppm fit ratings.csv --out model/
      streamppm fit plays.tsv -k 32 --min-shape 0.3 --log1p --out model/
    """
    from streamppm.estimators.results import Note
    from streamppm.report.verification import fit_report

    show_progress(quiet)
    description = streamppm.fit(logs, out=out, **options).to_dict()
    if as_json:
        print_json(description)
    else:
        print(fit_report(description, out))
    if not quiet:
        print_warnings(Note(**warning) for warning in description["warnings"])


@with_flags(*flags_of(DECLARED, "scheduler", "spectrum"))
def verify(
    logs: Logs,
    *,
    options: dict[str, Any],
    seed: Annotated[int, typer.Option(metavar="N", help="Decides what is held out.")] = 0,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Test the advice on held-out cells, and give a verdict.

    \b
    Examples:
      streamppm verify ratings.csv
      streamppm verify clicks.parquet --count --json
    """
    show_progress(quiet)
    verification = streamppm.verify(logs, seed=seed, **options)
    if as_json:
        print_json(verification.to_dict())
    else:
        print(verification)
    if not quiet:
        print_warnings(verification.warnings)
