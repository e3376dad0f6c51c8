"""The plots of K: the spectrum, and K̂ by model and against θ."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from streamppm.estimators import exposure, matching
from streamppm.estimators.results import Estimate
from streamppm.phrases import number
from streamppm.predictive.forward import Components
from streamppm.report.html.canvas import (
    GREY,
    INK,
    K_HAT,
    MODEL_COLOURS,
    USERS,
    Plot,
    legend,
    log_axis,
)

FARTHEST_END = 1000  # times K̂: a longer interval runs off the plot, and leaves the rest legible
SUBJECTS = {
    "presence": "who has which items",
    "values": "the values, less their biases",
    "logs": "the values' logarithms, less their biases",
}


def spectrum(estimate: Estimate) -> Plot:
    title, found = "The spectrum", estimate.spectrum
    if found is None:
        return Plot(title, "There is none: no panel of users was kept, or all its values are 0.")
    count = max(found.panel.k - (found.of == "values"), 0)
    shown = min(len(found.held_out), max(3 * count, 20))
    curves = {"learned": found.singular_values[:shown], "held out": found.held_out[:shown]}

    def draw(axes: Axes) -> None:
        for (name, curve), colour in zip(curves.items(), (GREY, USERS), strict=True):
            axes.plot(range(1, shown + 1), curve, ".-" if shown < 80 else "-", c=colour, label=name)
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.axvline(count + 0.5, color=INK, linestyle=":", label=f"count: {count}")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.set(xlabel="direction, strongest first", ylabel="singular value")
        legend(axes)

    subject = SUBJECTS[found.of]
    caption = (
        f"The main directions in {subject}, for {found.panel.users:,} users. A direction counts as "
        "a factor while it keeps about a tenth of its strength on cells that were held out."
    )
    if count < found.panel.k:
        caption += " The biases take one more."
    if found.k > found.panel.k:
        caption += f" The count is projected to {found.k} for all users."
    return Plot(title, caption, draw, f"The spectrum, with the count marked at {count}")


def by_model(estimate: Estimate) -> Plot:
    title, advice = "K̂ by model", estimate.advice
    models = {name: estimate.models[name] for name in MODEL_COLOURS}
    estimates = [model.k for model in models.values() if model.k]
    if not estimates:
        return Plot(title, "No exposure model gives a valid K̂. The table below says why.")

    def draw(axes: Axes) -> None:
        span = list(estimates)
        for row, (name, model) in enumerate(models.items()):
            if not model.k:
                axes.text(
                    0.02,
                    row,
                    "invalid",
                    color=GREY,
                    va="center",
                    transform=axes.get_yaxis_transform(),
                )
                continue
            if model.interval:
                ends = clipped(model.interval.low, model.interval.high, model.k)
                axes.plot(ends, [row, row], color=MODEL_COLOURS[name], linewidth=3, alpha=0.6)
                span += ends
            axes.plot(model.k, row, "o", color=MODEL_COLOURS[name])
            axes.text(model.k, row - 0.2, number(model.k), ha="center")
        log_axis(axes, "x", span, max(1.3, (max(span) / min(span)) ** 0.12))
        axes.set_yticks(range(len(models)), list(models))
        axes.set(ylim=(len(models) - 0.5, -0.7), xlabel=K_HAT)
        if advice and estimate.uses_k_hat and advice.model in models:
            axes.get_yticklabels()[list(models).index(advice.model)].set_fontweight("bold")

    caption = "Each model explains the absent cells in its own way, so they need not agree."
    if models["observed"].interval:
        caption += " The bar is the 90% interval, which only `observed` has."
    is_poisson = estimate.problem.likelihood.fixes_its_noise
    if advice and not (is_poisson or estimate.uses_k_hat) and estimate.assumptions.noise_sd is None:
        caption = "These take the values for Poisson counts, so the advice ignores them."
    elif advice and not estimate.uses_k_hat:
        caption += " The advised K is none of these."
    return Plot(title, caption, draw)


def clipped(low: float, high: float, k: float) -> list[float]:
    return [max(low, k / FARTHEST_END), min(high, k * FARTHEST_END)]


def against_theta(estimate: Estimate) -> Plot:
    title, logged = "K̂ against the exposure rate θ", estimate.evidence.components["original"]
    used, poles = estimate.models["dependent"].theta or 1.0, sorted(exposure.poles(logged))
    least = min([used, estimate.log.density, *poles]) / 1.5
    # K̂ climbs without limit just past a pole, where an even grid would have no point.
    near_poles = [pole * (1 + gap) for pole in poles for gap in np.geomspace(1e-6, 0.1, 30)]
    grid = map(float, [*np.geomspace(least, 1, 300), *near_poles, used])
    thetas = sorted(theta for theta in grid if theta <= 1)
    noise_sd, curves = estimate.assumptions.noise_sd, {}
    for name, model in (("dependent", exposure.dependent), ("independent", exposure.independent)):
        curves[name] = np.array([_valid_k(model(logged, theta), noise_sd) for theta in thetas])
    valid = np.concatenate(list(curves.values()))
    valid = valid[np.isfinite(valid)]
    bad_values = matching.fault_of_values(estimate.summary.statistics.moments, noise_sd)
    where = " or ".join(dict.fromkeys(number(pole, 4) for pole in poles))
    at_poles = f" Do not trust `dependent` (Model 1) near its pole, θ₀ = {where}." if poles else ""
    if bad_values or not len(valid):
        nowhere = "No θ makes `dependent` or `independent` valid on this log."
        return Plot(title, nowhere if bad_values else nowhere + at_poles)

    def draw(axes: Axes) -> None:
        for name, curve in curves.items():
            axes.plot(thetas, curve, color=MODEL_COLOURS[name], linewidth=2, label=name)
        if k := estimate.models["observed"].k:
            axes.axhline(k, color=MODEL_COLOURS["observed"], label="observed")
        for index, pole in enumerate(poles):
            label = None if index else "pole θ₀"
            axes.axvline(pole, color=MODEL_COLOURS["dependent"], linestyle="--", lw=1, label=label)
        axes.axvline(used, color=INK, linestyle=":", label="θ in use")
        # The curves run to zero and to infinity, so their extremes cannot set the scale.
        middle = float(np.median(valid))
        span = [max(valid.min(), middle / 30), min(valid.max(), middle * 30)]
        log_axis(axes, "y", span + [model.k for model in estimate.models.values() if model.k])
        log_axis(axes, "x", [least, 1], 1.03)
        axes.set(xlabel="θ, the share of cells that users were exposed to", ylabel=K_HAT)
        legend(axes)

    source = "as given" if estimate.assumptions.theta else "the log's density"
    caption = (
        f"A curve is drawn where its model is valid: the steeper it is, the more K̂ hangs on θ. "
        f"Here θ = {number(used, 4)}, {source}.{at_poles}"
    )
    return Plot(title, caption, draw)


def _valid_k(relevance: Components, noise_sd: float | None) -> float:
    valid = matching.fault_of(relevance, noise_sd) is None
    return matching.raw_k(relevance, noise_sd) if valid else math.nan
