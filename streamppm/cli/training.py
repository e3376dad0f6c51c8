"""The commands that train."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from streamppm.cli.options import ALL_GROUPS, AsJson, Logs, Quiet, with_options
from streamppm.cli.output import print_json, print_warnings, show_progress


def _option(name: str, metavar: str | None, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False)


_METHODS = "pmf, adaptive, constrained, bayesian, poisson or expomf. Default: pmf or poisson."
Seed = Annotated[int, _option("--seed", "N", "The same seed gives the same result. Default: 0.")]
MeanAndVariance = tuple[float, float] | None


@with_options(*ALL_GROUPS, leave_out=("scheduler", "max_users"))
def fit(
    logs: Logs,
    *,
    options: dict[str, Any],
    method: Annotated[str | None, _option("--method", "NAME", _METHODS)] = None,
    out: Annotated[str | None, _option("--out", "DIR", "Save the model in a new folder.")] = None,
    seed: Seed = 0,
    sweeps: Annotated[int | None, _option("--sweeps", "N", "Run exactly N sweeps.")] = None,
    user_prior: Annotated[
        MeanAndVariance, _option("--user-prior", "MEAN VARIANCE", "The prior of a user's factors.")
    ] = None,
    item_prior: Annotated[
        MeanAndVariance, _option("--item-prior", "MEAN VARIANCE", "The prior of an item's factors.")
    ] = None,
    regularization: Annotated[
        float | None, _option("--regularization", "X", "λ, for users and items alike.")
    ] = None,
    offset: Annotated[
        float | None, _option("--offset", "X", "Add X to every rating before training.")
    ] = None,
    zero_mean: Annotated[
        bool, _option("--zero-mean", None, "Centre the ratings, and shrink toward zero.")
    ] = False,
    covariance: Annotated[
        str | None, _option("--covariance", "NAME", "adaptive: spherical, diagonal or full.")
    ] = None,
    absent: Annotated[
        str | None, _option("--absent", "NAME", "poisson: an absent cell is zero, or missing.")
    ] = None,
    min_shape: Annotated[
        float | None, _option("--min-shape", "X", "poisson: raise Gamma shapes to X.")
    ] = None,
    log1p: Annotated[bool, _option("--log1p", None, "poisson: train on log(1 + count).")] = False,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Train a factorization with the advised K and priors.

    \b
    Examples:
      streamppm fit ratings.csv --method bayesian --out model/
      streamppm fit plays.tsv -k 32 --min-shape 0.3 --log1p --out model/
    """
    from streamppm.api import training
    from streamppm.estimators.results import Note
    from streamppm.report.verification import fit_report

    show_progress(quiet)
    description = training.fit(
        logs,
        method,
        out=out,
        seed=seed,
        sweeps=sweeps,
        user_prior=user_prior,
        item_prior=item_prior,
        regularization=regularization,
        offset=offset,
        zero_mean=zero_mean,
        covariance=covariance,
        absent=absent,
        min_shape=min_shape,
        log1p=log1p,
        **options,
    ).to_dict()
    if as_json:
        print_json(description)
    else:
        print(fit_report(description, out))
    if not quiet:
        print_warnings(Note(**warning) for warning in description["warnings"])


@with_options(*ALL_GROUPS, leave_out=("scheduler",))
def verify(
    logs: Logs,
    *,
    options: dict[str, Any],
    seed: Seed = 0,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Test the advice on held-out cells, and give a verdict.

    \b
    Examples:
      streamppm verify ratings.csv
      streamppm verify clicks.parquet --count --json
    """
    from streamppm.api import training

    show_progress(quiet)
    verification = training.verify(logs, seed=seed, **options)
    if as_json:
        print_json(verification.to_dict())
    else:
        print(verification)
    if not quiet:
        print_warnings(verification.warnings)
