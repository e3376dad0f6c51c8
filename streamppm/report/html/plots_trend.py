"""The plot of the trend: what each half-life gains."""

from matplotlib.axes import Axes

from streamppm.estimators.trend import Trend
from streamppm.phrases import duration
from streamppm.report.html.canvas import GREY, INK, ITEMS, Plot, legend, log_axis


def gain_by_half_life(trend: Trend) -> Plot:
    title, chosen = "How fast popularity fades", trend.half_life_days
    points = dict(trend.gains) | ({chosen: trend.gain} if chosen else {})
    days, gains = zip(*sorted(points.items()), strict=True)

    def draw(axes: Axes) -> None:
        axes.plot(days, gains, ".-", color=ITEMS, label="gain")
        axes.axhline(0, color=GREY, linewidth=0.8, label="no fading")
        if chosen:
            axes.axvline(chosen, color=INK, linestyle=":", label=f"half-life: {duration(chosen)}")
            axes.plot(chosen, trend.gain, "o", color=INK)
        log_axis(axes, "x", days)
        axes.set(xlabel="half-life in days", ylabel="gain, in nats a click")
        legend(axes)

    caption = (
        "The latest fifth of the new pairs, predicted from items' earlier clicks, which fade with "
        "each half-life. Above 0, that is better than counting all clicks alike."
    )
    marked = f"with {duration(chosen)} marked" if chosen else "with none chosen"
    return Plot(title, caption, draw, f"The gain of each half-life, {marked}")
