"""The report as HTML: the advice, the warnings, the plots, and the figures behind them."""

import base64
import html
import re
from collections.abc import Mapping

from streamppm.estimators.check.checking import which_cells
from streamppm.estimators.check.comparison import DRAWS, Comparison
from streamppm.estimators.evidence import ModelEstimate
from streamppm.estimators.results import Estimate, History
from streamppm.phrases import counted, number, printable
from streamppm.report.html.canvas import Plot, svg
from streamppm.report.html.plots import plots
from streamppm.report.html.style import STYLE
from streamppm.report.wording import (
    about_models,
    advice_terms,
    change_terms,
    further_warnings,
    headline,
    reading_terms,
    segment_rows,
    size_of,
    span,
    trend_terms,
)
from streamppm.version import __version__

ASSUMPTIONS = {
    "original": "absent cells are true zeros",
    "dependent": "exposures are perfectly correlated (Model 1)",
    "independent": "exposures are independent (Model 2)",
    "hidden_zeros": "independent exposures, with zero counts not logged",
    "observed": "exposure is unrelated to relevance, with any popularity skew",
    "popularity": "the same, where a cell's chance follows activity and popularity",
}


def page(estimate: Estimate, source: str, history: History, step: tuple[str, str]) -> str:
    """A whole document, with no script and nothing to fetch."""
    return f"""\
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>streamppm: {_text(source)}</title>
<link rel="icon" href="data:,">
</head>
<body>
{fragment(estimate, source, history, step)}
</body>
</html>
"""


def fragment(estimate: Estimate, source: str, history: History, step: tuple[str, str]) -> str:
    """The same report, to stand inside a notebook."""
    warnings = [
        f'<p class="ppm-box ppm-warning"><b>Warning.</b> {_prose(warning.message)}</p>'
        for warning in further_warnings(estimate)
    ]
    return "\n".join(
        [
            # Without these two classes, a notebook typesets a name that holds $ as a formula.
            '<div class="streamppm tex2jax_ignore mathjax_ignore">',
            f"<style>{STYLE}</style>",
            f'<p class="ppm-quiet">{_text(source)} · {size_of(estimate)}</p>',
            _advice(estimate),
            *warnings,
            _change(estimate),
            _segments(estimate),
            '<div class="ppm-plots">',
            *map(_figure, plots(estimate, history)),
            "</div>",
            _check(estimate),
            _models(estimate),
            _log(estimate),
            f"<h2>Next, {step[0]}</h2><p><code>{_text(step[1])}</code></p>",
            f'<p class="ppm-quiet">streamppm {__version__}</p>',
            "</div>",
        ]
    )


def _text(text: str) -> str:
    return html.escape(printable(text))


def _prose(message: str) -> str:
    """One of our own messages, with its `names` and --options set as code."""
    return re.sub(
        r"`([^`]+)`|(--[a-z][a-z-]+)", lambda m: f"<code>{m[1] or m[2]}</code>", _text(message)
    )


def _terms(terms: Mapping[str, str]) -> str:
    return f"<dl>{''.join(f'<dt>{term}</dt><dd>{text}</dd>' for term, text in terms.items())}</dl>"


def _advice(estimate: Estimate) -> str:
    advice = estimate.advice
    plain = (advice_terms(estimate, advice) if advice else {}) | trend_terms(estimate)
    terms = _terms({label: _prose(text) for label, text in plain.items()}) if plain else ""
    if advice is None:
        cause = _prose(str(estimate.why_no_advice))
        return f'<div class="ppm-box ppm-none"><h1>No advice</h1><p>{cause}</p>{terms}</div>'
    return f'<div class="ppm-box"><h1>{headline(estimate, advice)}</h1>{terms}</div>'


def _change(estimate: Estimate) -> str:
    terms = {label: _text(text) for label, text in change_terms(estimate).items()}
    return f"<h2>This update</h2>{_terms(terms)}" if terms else ""


def _segments(estimate: Estimate) -> str:
    if not estimate.segments:
        return ""
    headings, *rows = (list(map(_text, row)) for row in segment_rows(estimate))
    lines = [f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in rows]
    return f"<h2>Segments</h2>{_table(headings, lines)}"


def _figure(plot: Plot) -> str:
    image = ""
    if plot.draw:
        # As an image, an SVG keeps its styles and ids to itself.
        data = base64.b64encode(svg(plot.draw)).decode()
        image = (
            f'<img alt="{plot.description or plot.title}" src="data:image/svg+xml;base64,{data}">'
        )
    caption = f'<figcaption class="ppm-quiet">{_prose(plot.caption)}</figcaption>'
    return f"<figure><h2>{plot.title}</h2>{image}{caption}</figure>"


def _check(estimate: Estimate) -> str:
    if not (estimate.check and estimate.advice and estimate.problem.has_priors):
        return ""
    rows = list(map(_compared, estimate.check))
    return (
        "<h2>Do the priors predict this log?</h2>"
        f"<p>Over {which_cells(estimate.advice.exposed)}. The range holds {DRAWS} logs drawn "
        "from the advised priors, and any difference too small to matter. A spread is the "
        "standard deviation of logarithms.</p>"
        f"{_table(['Statistic', 'The log', 'Predicted', 'Range'], rows)}"
    )


def _compared(each: Comparison) -> str:
    log, predicted, low, high = map(each.shown, (each.log, each.predicted, each.low, each.high))
    cells = f"<td>{each.label}</td><td>{log}</td><td>{predicted}</td><td>{low} to {high}"
    if each.is_outside:
        return f'<tr class="ppm-outside">{cells}: <b>the log is outside</b></td></tr>'
    return f"<tr>{cells}</td></tr>"


def _table(headings: list[str], rows: list[str]) -> str:
    top = "".join(f"<th>{heading}</th>" for heading in headings)
    return f"<table><thead><tr>{top}</tr></thead><tbody>{''.join(rows)}</tbody></table>"


def _models(estimate: Estimate) -> str:
    noise_sd = estimate.assumptions.noise_sd
    likelihood = "Poisson noise" if noise_sd is None else f"Gaussian noise of sd {noise_sd:g}"
    rows = [
        f"<tr><td><code>{name}</code><br>{ASSUMPTIONS[name]}</td>"
        f"<td>{'–' if model.theta is None else number(model.theta)}</td>"
        f"<td>{_outcome(model)}</td></tr>"
        for name, model in estimate.models.items()
    ]
    table = _table(["Model, and what it assumes", "θ", f"K̂, given {likelihood}"], rows)
    return f"<h2>The exposure models</h2><p>{_prose(about_models(estimate))}</p>{table}"


def _outcome(model: ModelEstimate) -> str:
    if model.k is None:
        return "invalid" + (f": {_prose(model.reason.message)}" if model.reason else "")
    return f"<b>{number(model.k)}</b>" + (f" ({span(model.interval)})" if model.interval else "")


def _log(estimate: Estimate) -> str:
    log, cells = estimate.log, estimate.summary.statistics.moments
    zeros = counted(cells.zeros, "zero") if cells.zeros else "no zeros"
    terms = {
        "Cells": f"{log.cells:,} ({number(100 * log.density)}% of the matrix)",
        "Values": f"{number(cells.minimum)} to {number(cells.maximum)}, mean {number(log.mean)}, "
        f"sd {number(log.variance**0.5)}, {zeros}",
        **{label: _text(text) for label, text in reading_terms(estimate).items()},
    }
    return f"<h2>The log</h2>{_terms(terms)}"
