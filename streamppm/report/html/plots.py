"""The page's plots. No text of the user's goes into one, so none can be read as mathtext."""

import math
from dataclasses import astuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from streamppm.estimators.results import Estimate, History
from streamppm.phrases import number
from streamppm.predictive.priors import GammaPrior
from streamppm.report.html import plots_check, plots_history, plots_k, plots_trend
from streamppm.report.html.canvas import GREY, INK, ITEMS, USERS, Plot, legend, log_axis

_SIDES = (("users", USERS, "-"), ("items", ITEMS, "--"))


def plots(estimate: Estimate, history: History) -> list[Plot]:
    makers = [plots_k.spectrum, plots_k.by_model, variance, activity, plots_k.against_theta, priors]
    if estimate.advice and not estimate.problem.has_priors:
        makers = [plots_k.spectrum, activity, plots_k.by_model]
    elif estimate.advice and not estimate.advice.priors.is_linear:
        makers = [plots_k.spectrum, variance, activity, priors]
    of_state = [plots_history.advice_over_time, plots_history.over_time] if history else []
    found = [make(estimate) for make in makers] + [make(history) for make in of_state]
    if estimate.trend and estimate.trend.gains:
        found.insert(1, plots_trend.gain_by_half_life(estimate.trend))
    if estimate.advice and estimate.problem.has_priors and estimate.check:
        found.insert(1, plots_check.over_replicates(estimate.advice.check))
    return found


def variance_parts(estimate: Estimate) -> dict[str, float]:
    """The variance of one cell, split as far as the advice splits it. Empty if it is undefined."""
    advice = estimate.advice
    model = estimate.models[advice.model if advice else "observed"]
    user, item, rest = model.user_variance, model.item_variance, model.residual_variance
    if advice and not advice.priors.is_linear:
        _, user, item, rest = astuple(advice.priors.moments())
    if user is None or item is None or rest is None or user + item + rest <= 0:
        return {}
    noise = advice.priors.noise if advice and not advice.trust.plain_priors else None
    if noise is None or noise > rest:
        return {"users": user, "items": item, "interaction\nand noise": rest}
    return {"users": user, "items": item, "interaction": rest - noise, "noise": noise}


def variance(estimate: Estimate) -> Plot:
    title, parts, advice = "Where the variance goes", variance_parts(estimate), estimate.advice
    if estimate.summary.statistics.moments.is_constant:
        return Plot(title, "All values are equal, so there is no variance to split.")
    if not parts:
        return Plot(title, "Too few users or items have two cells to split the variance.")
    total = sum(parts.values())
    shares = [part / total for part in parts.values()]

    def draw(axes: Axes) -> None:
        axes.barh(list(parts), shares, 0.6, color=[USERS, ITEMS, INK, GREY][: len(parts)])
        for row, share in enumerate(shares):
            axes.text(max(share, 0), row, f" {number(100 * share, 2)}%", va="center")
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.set(xlim=(min(0, *shares), 1.22 * max(shares)), xticks=[])
        axes.spines[["left", "bottom"]].set_visible(False)
        axes.tick_params(left=False)
        axes.invert_yaxis()

    name = advice.model if advice else "observed"
    what = "value's logarithm" if advice and not advice.priors.is_linear else "value"
    caption = f"Shares of the variance of one {what} ({number(total)}), under `{name}`."
    if min(shares) < 0:
        caption += " A negative share means that the log is too small for the model, or defies it."
    elif advice and "noise" in parts and advice.k_source == "estimate":
        caption += " K̂ comes from the first three, so a tiny share among them makes it fragile."
    elif advice and "noise" in parts and advice.priors.is_symmetric:
        caption += f" The split of interaction from noise follows from K = {advice.k:,}."
    spoken = ", ".join(f"{name} {part / total:.1%}" for name, part in parts.items())
    return Plot(title, caption, draw, spoken)


def activity(estimate: Estimate) -> Plot:
    sides = (estimate.evidence.users, estimate.evidence.items)
    tables, sizes = [side.table for side in sides], [side.sizes for side in sides]

    def draw(axes: Axes) -> None:
        for (name, colour, line), (cells, ids) in zip(_SIDES, sizes, strict=True):
            steps = np.unique(np.geomspace(cells[0], cells[-1], 200).round())
            shares = np.cumsum(ids[::-1])[::-1][np.searchsorted(cells, steps)] / ids.sum()
            axes.plot(steps, shares, line, color=colour, label=name, drawstyle="steps-pre")
            axes.plot(steps[-1], shares[-1], "o", color=colour, markersize=4)
        log_axis(axes, "x", [cells[end] for cells, _ in sizes for end in (0, -1)])
        log_axis(axes, "y", [1 / max(map(len, tables)), 1])
        axes.yaxis.set_major_formatter(
            FuncFormatter(lambda y, _: f"{100 * y:g}%" if y <= 1 else "")
        )
        axes.set(xlabel="n, a number of logged cells", ylabel="share with n or more")
        legend(axes)

    facts = [
        f"Cells per {name}: median {number(own.median)}, maximum {number(own.cells[-1])}"
        + (f", in a sample of {len(table):,}" if table.is_sample else "")
        for name, own, table in zip(("user", "item"), sizes, tables, strict=True)
    ]
    caption = ". ".join(
        [*facts, "Only `observed` and `popularity` allow for exposure that is uneven."]
    )
    varies = any(cells[0] < cells[-1] for cells, _ in sizes)
    return Plot("Activity per user and per item", caption, draw if varies else None)


def priors(estimate: Estimate) -> Plot:
    title = "The matched priors"
    if estimate.advice is None:
        return Plot(title, "There are none, since no K can be advised.")
    matched = estimate.advice.priors
    sides = (matched.user, matched.item)
    gammas = [prior for prior in sides if isinstance(prior, GammaPrior)]
    spiked = any(prior.shape < 1 for prior in gammas)

    def draw(axes: Axes) -> None:
        mean, reach = matched.user.mean, 4 * math.sqrt(max(prior.variance for prior in sides))
        if spiked:
            x = np.geomspace(mean / 100, max(mean + reach, *(4 / p.rate for p in gammas)), 300)
        else:
            x = np.linspace(
                max(mean - reach, mean / 1e6 if gammas else -math.inf), mean + reach, 300
            )
        # One prior can be far narrower than the other, and fall between the points.
        narrow = mean + math.sqrt(min(prior.variance for prior in sides)) * np.linspace(-4, 4, 100)
        x = np.union1d(x, narrow[narrow > x[0]])
        densities = [np.exp(prior.log_density(x)) for prior in sides]
        for (name, colour, line), y in zip(_SIDES, densities, strict=True):
            axes.plot(x, y, line, color=colour, label=name)
        axes.axvline(mean, color=INK, linestyle=":", label="their mean")
        if spiked:
            log_axis(axes, "x", [x[0], x[-1]], 1)
            log_axis(axes, "y", [max(y[-1] for y in densities), max(map(max, densities))], 2)
        else:
            axes.xaxis.set_major_locator(MaxNLocator(5))
            axes.set(ylim=(0, None), yticks=[])
        axes.set(xlabel="value of one factor", ylabel="density")
        legend(axes)

    caption = f"Each of a user's or an item's {matched.k:,} factors is drawn from these."
    if matched.k == 1:
        caption = "The one factor of a user or an item is drawn from these."
    if spiked:
        caption += " With a shape under 1, most factors are near zero and a few are large."
    return Plot(title, caption, draw)
