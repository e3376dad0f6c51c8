"""The command that writes a simulated log."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import streamppm
from streamppm.cli.options import Quiet, Seed, flags_of, with_flags
from streamppm.cli.output import print_warnings, show_progress
from streamppm.errors import UsageError, local_path
from streamppm.options import DECLARED, Assumptions, Resources, ScanOptions
from streamppm_connectors.options import Reading, flag

if TYPE_CHECKING:
    from streamppm.predictive.priors import Priors
    from streamppm.predictive.simulation import Simulation

DEFAULTS = {"k": 25, "shape": "2000x2000", "theta": 0.05}
LONG_TAILED_PRIOR, LONG_TAILED_NOISE = "4,1,0.7,0.8", 0.5
OF_THE_LOG = flags_of(
    Assumptions,
    ScanOptions,
    Reading,
    Resources,
    but=[*Assumptions.declared().keys() - {"model"}, "by"],
)


@with_flags(*OF_THE_LOG)
def simulate(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new .parquet, .csv or .tsv file.")],
    *,
    options: dict[str, Any],
    like: Annotated[
        list[str] | None,
        typer.Option(metavar="LOG", help="Take the shape and the priors from this log or state."),
    ] = None,
    prior: Annotated[
        str | None,
        typer.Option(
            metavar="A..G|a,b,c,d",
            help="One of the paper's priors (default: F), or the users' Gamma shape and rate, then "
            "the items'. For lognormal: the logarithms' mean, then the standard deviations of "
            f"users' effects, items' and the factors' product (default: {LONG_TAILED_PRIOR}).",
        ),
    ] = None,
    k: Annotated[
        int | None, typer.Option("-k", min=1, metavar="N", help="The number of factors (else 25).")
    ] = None,
    shape: Annotated[
        str | None, typer.Option(metavar="IxJ", help="Users x items (else 2000x2000).")
    ] = None,
    theta: Annotated[
        float | None, typer.Option(metavar="X", help="The share of cells exposed (else 0.05).")
    ] = None,
    exposure: Annotated[
        Literal["even", "long-tailed"] | None, typer.Option(help="How it is spread (else even).")
    ] = None,
    zeros: Annotated[
        bool | None, typer.Option("--zeros/--no-zeros", help="Whether counts of 0 are logged.")
    ] = None,
    likelihood: Annotated[
        Literal["poisson", "gaussian", "lognormal"] | None,
        typer.Option(help="Gaussian draws the factors from Normals with the priors' moments."),
    ] = None,
    noise_sd: Annotated[
        float | None,
        typer.Option(
            metavar="X", help="Gaussian noise (else 1), or that of logarithms (else 0.5)."
        ),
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
    """Write a synthetic log: one whose K is known, or one like yours.

    \b
    Examples:
      streamppm simulate log.parquet --prior A -k 50 --shape 100000x5000
      streamppm simulate log.csv --prior 0.3,1,0.3,1 --exposure long-tailed --no-zeros
      streamppm simulate clicks.csv --prior D -k 10 --theta 0.3 --clicks
      streamppm simulate twin.parquet --like plays.csv
    """
    from streamppm.engine.writing import check_new_log, write_log

    local_path(out, "OUT")
    check_new_log(out)
    show_progress(quiet)
    model = {"k": k, "likelihood": likelihood, "noise_sd": noise_sd}
    drawing = {"prior": prior, "shape": shape, "theta": theta, "exposure": exposure, "zeros": zeros}
    drawing |= {"dispersion": dispersion or None, "clicks": clicks or None}
    drawing = {name: given for name, given in drawing.items() if given is not None}
    if like:
        for name in drawing:
            raise UsageError(f"--like takes that from the log. Drop {flag(name)}, or --like.")
        simulation = _twin(like, options | model, seed, quiet)
    else:
        for name in (name for name in options if options[name] != DECLARED[name].default):
            raise UsageError(f"{flag(name)} is for the log of --like. Give that, or drop it.")
        given = {name: each for name, each in model.items() if each is not None}
        simulation = _drawn(Assumptions.of(DEFAULTS | drawing | given), drawing, seed)
    rows = write_log(simulation, out)
    if not quiet:
        factors = "" if len(simulation.steps) == 1 else f" with K = {simulation.priors.k}"
        print(f"Wrote {rows:,} rows{factors} to {out}")


def _twin(log: list[str], options: dict[str, Any], seed: int, quiet: bool) -> "Simulation":
    from streamppm.estimators.twin import twin_of
    from streamppm.report.wording import further_warnings

    estimate = streamppm.estimate(log, task="predict", **options)
    twin = twin_of(estimate, seed)
    if not quiet:
        print_warnings(further_warnings(estimate))
    return twin


def _drawn(given: Assumptions, drawing: dict[str, Any], seed: int) -> "Simulation":
    from streamppm.estimators.likelihoods.lognormal import LognormalPriors
    from streamppm.predictive.simulation import Simulation

    assert given.shape and given.k and given.theta
    dispersion, clicks = drawing.get("dispersion", 0), drawing.get("clicks", False)
    if not (dispersion == 0 or 1e-100 < dispersion < 1e100):
        raise UsageError(f"--dispersion is {dispersion:g}. Give 0 or a positive number.")
    noise_sd = given.noise_sd
    if noise_sd is None:
        noise_sd = {"gaussian": 1.0, "lognormal": LONG_TAILED_NOISE}.get(given.likelihood or "")
    if noise_sd is not None and (clicks or dispersion):
        raise UsageError(
            "--clicks and --dispersion are for Poisson counts. Drop them or the other noise."
        )
    if given.likelihood == "lognormal" and noise_sd is not None:
        mean, *sds = _log_scale_of(drawing.get("prior", LONG_TAILED_PRIOR))
        priors: Priors = LognormalPriors.of_counts(given.k, mean, [*sds, noise_sd])
    else:
        priors = priors_of(drawing.get("prior", "F"), given.k, noise_sd)
    return Simulation(
        priors=priors,
        users=given.shape[0],
        items=given.shape[1],
        theta=given.theta,
        long_tail=drawing.get("exposure") == "long-tailed",
        log_zeros=drawing.get("zeros", True),
        dispersion=dispersion,
        clicks=clicks,
        seed=seed,
    )


def _log_scale_of(text: str) -> list[float]:
    try:
        mean, user, item, product = numbers = [float(piece) for piece in text.split(",")]
        if not (abs(mean) < 100 and all(0 <= sd < 100 for sd in (user, item, product))):
            raise ValueError(text)
    except ValueError:
        raise UsageError(
            f"--prior is {text!r}. For lognormal, give a mean and three standard deviations, all "
            f"under 100: {LONG_TAILED_PRIOR}."
        ) from None
    return numbers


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
