"""Figures 1 to 4 of the paper."""

from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from benchmarks.paper import printed
from benchmarks.paper.experiments import PRIORS, THETAS
from benchmarks.paper.paper_tables import relevance_under
from benchmarks.paper.scores import scored
from streamppm.estimators.exposure import poles
from streamppm.predictive.forward import Components
from streamppm.report.html.canvas import MODEL_COLOURS

DOTS_PER_INCH = 90


def errors(grid: pl.DataFrame, path: Path) -> None:
    """Figures 1 to 3, one above the other."""
    scores = scored(grid, "prior", "model", "theta")
    figure = Figure(figsize=(9, 9), layout="constrained")
    for number, (prior, axes) in enumerate(zip(PRIORS, figure.subplots(3), strict=True), 1):
        for index, model in enumerate((*printed.MODELS, "observed")):
            places, colour = np.arange(len(THETAS)) + (index - 1.5) * 0.16, MODEL_COLOURS[model]
            low, middle, high = (
                [scores[prior, model, theta][name] for theta in THETAS]
                for name in ("lower_quartile", "signed", "upper_quartile")
            )
            axes.vlines(places, low, high, colour)
            axes.plot(places, middle, "o", color=colour, markersize=4, label=model)
            if model in printed.MODELS:
                theirs = [printed.TABLE_3[prior, model, theta] for theta in THETAS]
                axes.plot(places, theirs, "x", color=colour, markersize=5)
        axes.plot([], [], "kx", label="as printed")
        axes.axhline(0, color="black", linewidth=0.5)
        axes.set_yscale("symlog", linthresh=10)
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.set_xticks(range(len(THETAS)), [f"{theta:g}" for theta in THETAS])
        axes.set(title=f"Figure {number}: prior {prior}", ylabel="error of K, %")
    axes.set_xlabel("exposure rate θ")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=5)
    figure.savefig(path, dpi=DOTS_PER_INCH)


def pole_against_rho(path: Path) -> None:
    """Figure 4: Eq. 24 at Table 1's moments. Below ρ = 0 the pole lies outside [0, 1]."""
    figure = Figure(figsize=(6, 3.2), layout="constrained")
    axes, rhos = figure.add_subplot(), np.linspace(1e-9, 1, 200)
    for prior in PRIORS:
        relevance = relevance_under(prior)
        covariances = rhos * relevance.variance
        thetas = [poles(Components(relevance.mean, each, 0, 0))[0] for each in covariances]
        axes.plot(rhos, thetas, label=f"prior {prior}: θ₀ ≥ {thetas[-1]:.3f}")
    axes.set(title="Figure 4: Model 1's pole", xlabel="ρ", ylabel="θ₀", ylim=(0, 1.05))
    axes.legend(loc="lower left", fontsize="small")
    figure.savefig(path, dpi=DOTS_PER_INCH)
