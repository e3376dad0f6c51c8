"""The plot of the prior predictive check."""

import numpy as np
from matplotlib.axes import Axes

from streamppm.estimators.check.checking import Check, which_cells
from streamppm.estimators.check.values import CURVE_LEVELS
from streamppm.report.html.canvas import GREY, ITEMS, Plot, legend, log_axis

SHOWN = 20
TICKS = {0.01: "1%", 0.1: "10%", 0.5: "median", 0.9: "90%", 0.99: "99%", 0.999: "99.9%"}


def over_replicates(check: Check) -> Plot:
    title, (log, replicates) = "The log over its replicates", check.curves
    replicates = replicates[:SHOWN]
    every = np.vstack([log, replicates])
    positive = every[every > 0]
    is_long = every.min() >= 0 and len(positive) and positive.max() > 30 * positive.min()

    def draw(axes: Axes) -> None:
        places, ticks = (np.log(each / (1 - each)) for each in (CURVE_LEVELS, np.array([*TICKS])))
        first, *_ = axes.plot(places, replicates.T, color=GREY, alpha=0.15, linewidth=1)
        first.set_label("drawn from the priors")
        axes.plot(places, log, color=ITEMS, linewidth=2, label="the log")
        if is_long:
            log_axis(axes, "y", [max(positive.min(), positive.max() / 1e9), positive.max()])
        axes.set_xticks(ticks, list(TICKS.values()))
        axes.set(xlabel="share of cells with no larger value", ylabel="value")
        legend(axes)

    caption = (
        f"The quantiles of {which_cells(check.match.exposed)}, over those of {len(replicates)} "
        "logs drawn from the priors. Where the priors fit, the log runs among the grey lines."
    )
    return Plot(title, caption, draw)
