"""What the terminal and the page both say of an estimate, for a reader new to the method."""

from streamppm.errors import RunWarning
from streamppm.estimators.choice import is_small
from streamppm.estimators.kinds import kind_of
from streamppm.estimators.results import Advice, Estimate, Interval, Spectrum, Window
from streamppm.predictive.priors import GammaPriors

TASKS = {"rank": "to rank items", "predict": "to predict values"}
IN_THE_HEADLINE = {"no_advice", "no_factors"}
DISCREDITING = {"wide_interval", "k_exceeds_shape", "uneven_exposure", "small_log", "small_counts"}


def number(value: float, digits: int = 3) -> str:
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e9 else f"{value:.{digits}g}"


def printable(text: str) -> str:
    """A user's text, with no character that could steer a terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def span(interval: Interval) -> str:
    return f"{interval.level:.0%} interval {number(interval.low)} to {number(interval.high)}"


def why_no_advice(estimate: Estimate) -> str:
    return next(warning.message for warning in estimate.warnings if warning.code == "no_advice")


def further_warnings(estimate: Estimate) -> list[RunWarning]:
    return [warning for warning in estimate.warnings if warning.code not in IN_THE_HEADLINE]


def _warns_of(estimate: Estimate, *codes: str) -> bool:
    return any(warning.code in codes for warning in estimate.warnings)


def _is_discredited(estimate: Estimate, advice: Advice) -> bool:
    return advice.k_source == "estimate" and _warns_of(estimate, *DISCREDITING)


def headline(estimate: Estimate, advice: Advice) -> str:
    """What the log shows, and what to train."""
    values, spectrum = f"These {kind_of(estimate.summary)}", estimate.spectrum
    use = f"K = {advice.k:,} {TASKS[advice.task]}"
    if advice.als and advice.k_source != "given":
        use = f"ALS with {_factors(advice.als.factors)} {TASKS[advice.task]}"
    if advice.k_source == "given":
        return f"Use {use}, as you asked."
    if advice.k_source == "default":
        return f"{values} do not fix K. Start with {use}."
    if _is_discredited(estimate, advice):
        return f"{values} do not fix K. Find it by training."
    if advice.k_source == "estimate" or spectrum is None:
        return f"{values} vary as {_factors(advice.k)} would. Use {use}."
    baseline, verb = ("popularity", "is") if spectrum.of == "presence" else ("biases", "are")
    if _warns_of(estimate, "thin_panel"):
        return f"{values} are too sparse to show factors. Start with {baseline} alone."
    if not spectrum.k:
        return f"{values} show no factors: {baseline} {verb} enough."
    if advice.k_source == "projected":
        return f"{values} should show about {_factors(advice.k)}. Use {use}."
    about = {"cliff": "", "fades": "about ", "capped": "at least "}[spectrum.ending]
    return f"{values} show {about}{_factors(advice.k)}. Use {use}."


def _factors(k: int) -> str:
    return f"{k:,} factor{'s' * (k > 1)}"


def advice_terms(estimate: Estimate, advice: Advice) -> dict[str, str]:
    """Why, how far to trust it, and the priors, each under its label."""
    terms = {"Why": advice.why, "Trust": _trust(estimate, advice)}
    if als := advice.als:
        terms["ALS"] = (
            f"factors {als.factors}, alpha {als.alpha:g}, regularization {als.regularization:g}, "
            "as in `implicit`."
        )
        if als.factors > advice.k > 1:
            terms["ALS"] += " Regularized so, it gains from factors that are too weak to count."
    priors = advice.priors
    if isinstance(priors, GammaPriors):
        terms["Likelihood"] = "Poisson" + f", for a Bayesian model at K = {advice.k:,}" * bool(als)
        terms |= {
            side: f"Gamma(shape {number(prior.shape)}, rate {number(prior.rate)})"
            for side, prior in (("User prior", priors.user), ("Item prior", priors.item))
        }
    else:
        shift = f", after adding {number(priors.offset, 4)} to each value" if priors.offset else ""
        terms["Likelihood"] = f"Gaussian of variance {number(priors.noise_variance)}{shift}"
        terms |= {
            side: f"Normal(mean {number(prior.mean)}, variance {number(prior.variance)}), "
            f"λ = {number(prior.regularization)} toward that mean"
            for side, prior in (("User prior", priors.user), ("Item prior", priors.item))
        }
    return {label: text for label, text in terms.items() if text}


def _trust(estimate: Estimate, advice: Advice) -> str:
    spectrum = None if is_small(estimate.log) else estimate.spectrum
    interval = estimate.models[advice.model].interval
    if _is_discredited(estimate, advice):
        return f"Little: see the warnings. The priors below are for K = {advice.k:,}."
    if advice.k_source == "estimate":
        noise = f"{span(interval)}, if the model holds." if interval else "Only if the model holds."
        return noise + (f" The spectrum shows {spectrum.k or 'no'} factors." if spectrum else "")
    if spectrum is None or advice.k_source == "default":
        return ""
    if advice.k_source == "given":
        return f"The spectrum shows {spectrum.k or 'no'} factors: {span(spectrum.interval)}."
    return _trust_in_count(spectrum)


def _trust_in_count(spectrum: Spectrum) -> str:
    if not spectrum.k:
        sample = f"This is from {spectrum.panel.share:.1%} of the users. " * (
            spectrum.panel.share < 1
        )
        return f"{sample}More data may show factors that are too weak to see now."
    if spectrum.k > spectrum.panel.k:
        ending = f"As a projection from {spectrum.panel.share:.1%} of the users, it may be far off."
    else:
        ending = {
            "cliff": "They end sharply, as a true rank does.",
            "fades": "They fade out, so more data would show more.",
            "capped": "No more were sought, so choose K by its cost.",
        }[spectrum.ending]
    return f"{span(spectrum.interval)}. {ending}"


def about_models(estimate: Estimate) -> str:
    """What the five moment models are, and their part in the advice."""
    advice, noise_sd = estimate.advice, estimate.assumptions.noise_sd
    noise = "Poisson counts" if noise_sd is None else f"noise of sd {noise_sd:g}"
    part = "The advised K is none of them." if advice else ""
    if advice and advice.k_source == "estimate":
        part = f"The advice uses `{advice.model}`."
    return (
        f"Five models estimate K from the moments (K̂), assuming {noise} and that users saw a "
        f"share θ of the cells. {part}"
    ).strip()


def counted(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'s' * (amount != 1)}"


def days_of(window: Window) -> str:
    return f"{window.first} to {window.last}, in UTC"


def change_terms(estimate: Estimate) -> dict[str, str]:
    """What an update or `forget` did, under labels."""
    if erased := estimate.forgotten:
        found = f"{erased.users:,} of them, with {counted(erased.rows, 'row')}"
        return {"Forgot": f"{counted(erased.listed, 'user')}. The state held {found}."}
    if (change := estimate.change) is None:
        return {}
    added = counted(change.rows, "row")
    added += f" from {_some_inputs(change.read)}." if change.read else "."
    skipped = {"Skipped": f"{_some_inputs(change.skipped)}."} if change.skipped else {}
    steady = "The advice is within its noise." if change.rows else "Nothing was added."
    return {
        "Added": added,
        **skipped,
        "Retrain": f"Yes. {change.why}" if change.retrain else f"No. {steady}",
    }


def _some_inputs(names: list[str]) -> str:
    return ", ".join(names if len(names) <= 4 else [*names[:3], f"and {len(names) - 3:,} more"])


def segment_rows(estimate: Estimate) -> list[list[str]]:
    """Headings, and then a row for each segment."""
    by = estimate.summary.scope.columns["by"]
    rows = [[printable(by), "Rows", "Users", "Items", "Mean", "K", "Advice"]]
    for name, each in (estimate.segments or {}).items():
        log, advice = each.log, each.advice
        sizes = (f"{size:,}" for size in (log.rows, log.users, log.items))
        k = f"{advice.k:,}" if advice else "-"
        rows.append([printable(name) or "(empty)", *sizes, number(log.mean), k, _in_brief(each)])
    return rows


def _in_brief(estimate: Estimate) -> str:
    if (advice := estimate.advice) is None:
        return "none"
    remarks = [advice.likelihood.capitalize()]
    if als := advice.als:
        remarks = [f"ALS {als.factors}, α {als.alpha:g}, λ {als.regularization:g}"]
    is_weak = _is_discredited(estimate, advice) or _warns_of(estimate, "small_log", "thin_panel")
    remarks += ["unsure"] * (is_weak or advice.k_source == "default")
    return ", ".join(remarks + ["retrain"] * bool(estimate.change and estimate.change.retrain))
