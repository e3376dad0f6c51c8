"""The report for a terminal: one screen at 80 columns, with the answer first."""

import textwrap
from collections.abc import Iterable, Mapping

from streamppm.estimators.results import Advice, Estimate, History, Interval, ModelEstimate, Note
from streamppm.predictive.priors import GammaPriors

WIDTH = 80
K_SOURCES = {"estimate": "estimated", "given": "as given", "default": "a default, not an estimate"}


def number(value: float, digits: int = 3) -> str:
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e9 else f"{value:.{digits}g}"


def printable(text: str) -> str:
    """A user's text, with no character that could steer a terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def labelled(label: str, text: str, indent: int = 11) -> str:
    return textwrap.fill(
        printable(text),
        WIDTH,
        initial_indent=label.ljust(indent),
        subsequent_indent=" " * indent,
        break_on_hyphens=False,
    )


def warning_lines(warnings: Iterable[Note]) -> list[str]:
    return [labelled("Warning:", warning.message, 9) for warning in warnings]


def report(estimate: Estimate) -> str:
    sections = [_answer(estimate), _models(estimate.models), _log(estimate)]
    return "\n\n".join("\n".join(section) for section in sections)


def _answer(estimate: Estimate) -> list[str]:
    advice = estimate.advice
    if advice is None:
        return [labelled("", why_no_advice(estimate), 0)]
    source, likelihood = K_SOURCES[advice.k_source], advice.likelihood.title()
    lead = f"Use K = {advice.k:,} ({source}) with a {likelihood} likelihood."
    return [lead, *(labelled(*term) for term in advice_terms(estimate, advice).items())]


def why_no_advice(estimate: Estimate) -> str:
    return next(warning.message for warning in estimate.warnings if warning.code == "no_advice")


def advice_terms(estimate: Estimate, advice: Advice) -> dict[str, str]:
    """The priors, why they were chosen and how far to trust them, each under its label."""
    priors = advice.priors
    if isinstance(priors, GammaPriors):
        terms = {
            side: f"Gamma(shape {number(prior.shape)}, rate {number(prior.rate)})"
            for side, prior in (("User prior", priors.user), ("Item prior", priors.item))
        }
    else:
        terms = {
            side: f"Normal(mean {number(prior.mean)}, variance {number(prior.variance)}), "
            f"λ = {number(prior.regularization)} toward that mean"
            for side, prior in (("User prior", priors.user), ("Item prior", priors.item))
        }
        shift = f"; add {number(priors.offset, 4)} to every value first" if priors.offset else ""
        terms["Noise"] = f"variance {number(priors.noise_variance)}{shift}"
    terms["Why"] = advice.why
    interval = estimate.models[advice.model].interval
    if interval and advice.k_source == "estimate":
        terms["Trust"] = f"{span(interval)}: sampling noise only, not a wrong model."
    return terms


def span(interval: Interval) -> str:
    return f"{interval.level:.0%} interval {number(interval.low)} to {number(interval.high)}"


def _models(models: Mapping[str, ModelEstimate]) -> list[str]:
    # The hat is a combining character: it counts as one and takes no column.
    lines = [f"{'Model':<13}{'θ':>9}{'K̂':>10}"]
    for name, model in models.items():
        theta = "-" if model.theta is None else number(model.theta)
        remark = span(model.interval) if model.interval else ""
        if model.reason:
            remark = f"invalid: {model.reason.message}"
        k = "-" if model.k is None else number(model.k)
        lines.append(f"{name:<13}{theta:>9} {k:>8}  {remark}".rstrip())
    return lines


def _log(estimate: Estimate) -> list[str]:
    log, summary = estimate.log, estimate.summary
    cells = f" in {log.cells:,} cells ({summary.meaning.repeats})" if log.cells != log.rows else ""
    about = "about " * summary.statistics.users.is_sample
    facts = (
        f"{log.rows:,} rows{cells}, {about}{log.users:,} users × {log.items:,} items, "
        f"mean {number(log.mean)}, sd {number(log.variance**0.5)}"
    )
    columns = [
        f"{role} = {name.replace('column_', 'column ')}"
        for role, name in summary.meaning.columns.items()
    ]
    columns += ["each row counts 1"] * summary.meaning.counted
    return [labelled("Log", facts), labelled("Columns", ", ".join(columns))]


def history_table(history: History) -> str:
    lines = ["    #  Time (UTC)                 Rows      K  original  observed  90% interval"]
    for entry in history:
        original, observed = entry["models"]["original"], entry["models"]["observed"]
        ks = (entry["advice"] and entry["advice"]["k"], original["k"], observed["k"])
        advised, *estimates = ("-" if k is None else number(k) for k in ks)
        interval = observed["interval"]
        ends = f"{number(interval['low'])} to {number(interval['high'])}" if interval else ""
        when = entry["time"][:16].replace("T", " ")
        row = f"{entry['update']:>5}  {when} {entry['rows']:>14,} {advised:>6}"
        lines.append(f"{row} {estimates[0]:>9} {estimates[1]:>9}  {ends}".rstrip())
    return "\n".join(
        [*lines, "K is as advised; then come two models' K̂, where valid. --json has all five."]
    )
