"""The commands that make their own log."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import streamppm
from streamppm.cli.options import AsJson, Quiet
from streamppm.cli.output import print_json, print_warnings, show_progress
from streamppm.errors import UsageError, local_path
from streamppm.options import Assumptions

if TYPE_CHECKING:
    from streamppm.predictive.priors import GammaPrior

Seed = Annotated[int, typer.Option(min=0, metavar="N", help="The same seed gives the same log.")]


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
    user_prior, item_prior = _priors(prior)
    simulation = Simulation(
        user_prior=user_prior,
        item_prior=item_prior,
        k=k,
        users=given.shape[0],
        items=given.shape[1],
        theta=theta,
        long_tail=exposure == "long-tailed",
        log_zeros=zeros,
        noise_sd=noise_sd,
        gaussian_factors=noise_sd is not None,
        dispersion=dispersion,
        clicks=clicks,
        seed=seed,
    )
    show_progress(quiet)
    rows = write_log(simulation, out)
    if not quiet:
        print(f"Wrote {rows:,} rows with K = {k} to {out}")


def _priors(text: str) -> "tuple[GammaPrior, GammaPrior]":
    from streamppm.predictive.priors import PAPER_PRIORS, GammaPrior

    if text.upper() in PAPER_PRIORS:
        return PAPER_PRIORS[text.upper()]
    try:
        a, b, c, d = numbers = [float(piece) for piece in text.split(",")]
        if not all(1e-100 < number < 1e100 for number in numbers):
            raise ValueError(text)
    except ValueError:
        raise UsageError(
            f"--prior is {text!r}. Give a letter from A to G, or four positive numbers: 1,1,2,2."
        ) from None
    return GammaPrior.with_shape(a, b), GammaPrior.with_shape(c, d)


def demo(seed: Seed = 0, as_json: AsJson = False) -> None:
    """Estimate a simulated log, and show the truth beside it."""
    from streamppm.engine.writing import write_log
    from streamppm.predictive.priors import PAPER_PRIORS, GammaPriors
    from streamppm.predictive.simulation import Simulation
    from streamppm.report.terminal import report
    from streamppm.report.wording import number

    user, item = PAPER_PRIORS["F"]
    truth = Simulation(
        user_prior=user,
        item_prior=item,
        k=25,
        users=20_000,
        items=10_000,
        theta=0.005,
        long_tail=True,
        seed=seed,
    )
    with tempfile.TemporaryDirectory() as folder:
        write_log(truth, Path(folder, "demo.parquet"))
        result = streamppm.estimate(folder)
    if as_json:
        print_json(result.to_dict())
        return
    print("A simulated log of counts: 0.5% of the cells are seen, with long-tailed exposure.\n")
    print(report(result))
    priors = result.advice and result.advice.priors
    if isinstance(priors, GammaPriors):
        print(f"\n{'':<9}{'K':>6}{'user shape':>13}{'item shape':>13}")
        for name, row in {
            "Truth": (truth.k, user.shape, item.shape),
            "Estimate": (result.models["observed"].k or 0, priors.user.shape, priors.item.shape),
        }.items():
            print(f"{name:<9}{number(row[0]):>6}{number(row[1]):>13}{number(row[2]):>13}")
    print_warnings(result.warnings)
