"""What all the plots share: their size, colours and axes, and their way into SVG."""

import io
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from streamppm.phrases import number

K_HAT = r"$\hat{K}$"
INK, GREY = "#1f2933", "#66707a"
# Okabe and Ito's palette, which colour-blind readers can tell apart.
USERS, ITEMS = "#0072b2", "#d55e00"
MODEL_COLOURS = {
    "original": GREY,
    "dependent": "#e69f00",
    "independent": "#56b4e9",
    "hidden_zeros": "#cc79a7",
    "observed": "#009e73",
}
_STYLE = {
    "font.size": 10.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "legend.frameon": False,
    "legend.fontsize": 9.5,
    "svg.hashsalt": "streamppm",  # else the ids within an SVG are random
}


@dataclass(frozen=True)
class Plot:
    """`draw` is None when the log leaves nothing to draw, and the caption then says why."""

    title: str
    caption: str
    draw: Callable[[Axes], None] | None = None
    description: str = ""  # for a screen reader, where the page gives the numbers nowhere else


def svg(draw: Callable[[Axes], None]) -> bytes:
    """Drawn in our own style, whatever a notebook has done to matplotlib's settings."""
    with matplotlib.style.context(["default", _STYLE]):
        figure = Figure(figsize=(4.6, 3.0), layout="constrained")
        draw(figure.add_subplot())
        image = io.BytesIO()
        figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return image.getvalue()


def log_axis(axes: Axes, which: str, values: Iterable[float], margin: float = 1.3) -> None:
    """A logarithmic x or y axis that spans these values, and is labelled with plain numbers."""
    ordered = sorted(values)
    low, high = ordered[0] / margin, ordered[-1] * margin
    axes.set(**{f"{which}scale": "log", f"{which}lim": (low, high)})
    axis: Axis = axes.xaxis if which == "x" else axes.yaxis
    if high < 8 * low:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    else:
        steps = (1, 2, 5) if high < 150 * low else (1,)
        axis.set_major_locator(LogLocator(subs=steps, numticks=9 if len(steps) > 1 else 6))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: _tick(value)))


def _tick(value: float) -> str:
    return f"{value / 1e6:g}M" if 1e6 <= value < 1e9 else number(value)


def legend(axes: Axes) -> None:
    """Above the plot, where no log can put a curve under it."""
    axes.figure.legend(loc="outside upper center", ncols=3, columnspacing=1.2, handlelength=1.6)
