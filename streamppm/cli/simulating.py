"""The command that writes a simulated log."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from streamppm.cli.options import Quiet, Seed
from streamppm.cli.output import show_progress
from streamppm.errors import UsageError, local_path
from streamppm.options import Assumptions

if TYPE_CHECKING:
    from streamppm.predictive.priors import Priors


def simulate(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new .parquet, .csv or .tsv file.")],
    prior: Annotated[
        str,
        typer.Option(
            metavar="A..G|a,b,c,d",
            help="One of the paper's priors, or the users' Gamma shape and rate, then the items'.",
        ),
    ] = "F",
    k: Annotated[int, typer.Option("-k", min=1, metavar="N", help="The number of factors.")] = 25,
    shape: Annotated[str, typer.Option(metavar="IxJ", help="Users x items.")] = "2000x2000",
    theta: Annotated[float, typer.Option(metavar="X", help="The share of cells exposed.")] = 0.05,
    exposure: Annotated[
        Literal["even", "long-tailed"], typer.Option(help="How it is spread.")
    ] = "even",
    zeros: Annotated[bool, typer.Option(help="Whether counts of 0 are logged.")] = True,
    likelihood: Annotated[
        Literal["poisson", "gaussian"] | None,
        typer.Option(help="Gaussian draws the factors from Normals with the priors' moments."),
    ] = None,
    noise_sd: Annotated[
        float | None, typer.Option(metavar="X", help="Gaussian values with this noise (else 1).")
    ] = None,
    dispersion: Annotated[
        float, typer.Option(metavar="X", help="Negative-binomial counts, of variance μ + X μ².")
    ] = 0,
    clicks: Annotated[
        bool, typer.Option("--clicks", help="Log a 1 for each count above 0, and nothing else.")
    ] = False,
    seed: Seed = 0,
    quiet: Quiet = False,
) -> None:
    """Write a synthetic log whose K is known.

    \b
    Examples:
      streamppm simulate log.parquet --prior A -k 50 --shape 100000x5000
      streamppm simulate log.csv --prior 0.3,1,0.3,1 --exposure long-tailed --no-zeros
      streamppm simulate clicks.csv --prior D -k 10 --theta 0.3 --clicks
    """
    from streamppm.engine.writing import write_log
    from streamppm.predictive.simulation import Simulation

    local_path(out, "OUT")
    given = Assumptions.of(
        {"shape": shape, "theta": theta, "noise_sd": noise_sd, "likelihood": likelihood, "k": k}
    )
    assert given.shape is not None
    if likelihood == "gaussian" and noise_sd is None:
        noise_sd = 1.0
    if not (dispersion == 0 or 1e-100 < dispersion < 1e100):
        raise UsageError(f"--dispersion is {dispersion:g}. Give 0 or a positive number.")
    if noise_sd is not None and (clicks or dispersion):
        raise UsageError(
            "--clicks and --dispersion are for counts. Drop them or the Gaussian noise."
        )
    simulation = Simulation(
        priors=priors_of(prior, k, noise_sd),
        users=given.shape[0],
        items=given.shape[1],
        theta=theta,
        long_tail=exposure == "long-tailed",
        log_zeros=zeros,
        dispersion=dispersion,
        clicks=clicks,
        seed=seed,
    )
    show_progress(quiet)
    rows = write_log(simulation, out)
    if not quiet:
        print(f"Wrote {rows:,} rows with K = {k} to {out}")


def priors_of(text: str, k: int, noise_sd: float | None = None) -> "Priors":
    from streamppm.estimators.likelihoods import priors_like
    from streamppm.predictive.priors import PAPER_PRIORS, GammaPrior

    if text.upper() in PAPER_PRIORS:
        return priors_like(*PAPER_PRIORS[text.upper()], k, noise_sd)
    try:
        a, b, c, d = numbers = [float(piece) for piece in text.split(",")]
        if not all(1e-100 < number < 1e100 for number in numbers):
            raise ValueError(text)
    except ValueError:
        raise UsageError(
            f"--prior is {text!r}. Give a letter from A to G, or four positive numbers: 1,1,2,2."
        ) from None
    return priors_like(GammaPrior.with_shape(a, b), GammaPrior.with_shape(c, d), k, noise_sd)
