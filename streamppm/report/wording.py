"""What the terminal and the page both say of an estimate, for a reader new to the method."""

import math

from streamppm.errors import RunWarning
from streamppm.estimators.advice import Advice
from streamppm.estimators.als import ALS
from streamppm.estimators.results import Estimate
from streamppm.estimators.spectrum.measure import Interval, Spectrum
from streamppm.estimators.trend import Trend
from streamppm.estimators.warnings import in_the_headline
from streamppm.options import NO_HALF_LIFE, POPULARITY
from streamppm.phrases import counted, duration, number, printable

TASKS = {"rank": "to rank items", "predict": "to predict values"}
SHARP = 1.2  # the most that a cliff's interval spans, as a ratio, beyond two factors


def span(interval: Interval) -> str:
    return f"{interval.level:.0%} interval {number(interval.low)} to {number(interval.high)}"


def further_warnings(estimate: Estimate) -> list[RunWarning]:
    said = list(in_the_headline(estimate))
    return [warning for warning in estimate.warnings if warning not in said]


def advised_als(estimate: Estimate) -> ALS | None:
    return estimate.advice.als if estimate.advice and not estimate.problem.has_priors else None


def headline(estimate: Estimate, advice: Advice) -> str:
    """What to train, and first that its priors do not fit, if so."""
    if not (estimate.problem.has_priors and advice.check.misses):
        return _what_to_train(estimate, advice)
    return f"No priors that were tried pass the check. {_what_to_train(estimate, advice)}"


def _what_to_train(estimate: Estimate, advice: Advice) -> str:
    if als := advised_als(estimate):
        verb = "Start with ALS of" if advice.k_source == "default" else "Use ALS with"
        return (
            f"{verb} {counted(als.factors, 'factor')}, alpha {als.alpha:g} and "
            f"regularization {als.regularization:g} to rank items."
        )
    use = f"K = {advice.k:,} {TASKS[advice.task]}"
    if advice.k_source == "given":
        return f"Use {use}, as you asked."
    if advice.trust.discredits_k_hat:
        return f"{_values(estimate)} do not fix K. Find it by training."
    is_a_start = advice.k_source == "default" or (
        advice.trust.no_factors and _is_of_a_sample(estimate)
    )
    return f"{_finding(estimate, advice)} {'Start with' if is_a_start else 'Use'} {use}."


def _values(estimate: Estimate) -> str:
    kind = estimate.evidence.kind
    return f"These {'weighted clicks' if kind == 'weights' else kind}"


def _finding(estimate: Estimate, advice: Advice) -> str:
    values, spectrum, factors = _values(estimate), estimate.spectrum, counted(advice.k, "factor")
    if advice.trust.too_sparse and _is_of_a_sample(estimate):
        return f"A sample of {values.lower()} is too sparse to show factors."
    if advice.trust.too_sparse:
        return f"{values} are too sparse to show factors."
    if estimate.uses_k_hat:
        return f"{values} vary as {factors} would."
    if spectrum is None or advice.k_source not in ("spectrum", "projected"):
        return f"{values} do not fix K."
    if advice.trust.no_factors and _is_of_a_sample(estimate):
        return f"A sample of {values.lower()} shows no factors beyond {spectrum.baseline}."
    if advice.trust.no_factors:
        return f"{values} show no factors beyond {spectrum.baseline}."
    if spectrum.of == "presence" and estimate.evidence.kind != "clicks":
        factors += " in who has which items"  # their values may show another number
    if advice.k_source == "projected":
        return f"{values} should show about {factors}."
    about = "at least " if spectrum.ending == "capped" else "" if _is_sharp(spectrum) else "about "
    return f"{values} show {about}{factors}."


def _is_of_a_sample(estimate: Estimate) -> bool:
    return estimate.spectrum is not None and estimate.spectrum.panel.share < 1


def _is_sharp(spectrum: Spectrum) -> bool:
    return (
        spectrum.ending == "cliff" and spectrum.interval.high <= SHARP * spectrum.interval.low + 2
    )


def advice_terms(estimate: Estimate, advice: Advice) -> dict[str, str]:
    """Why, how far to trust it, and the details, each under its label."""
    terms = {"Why": advice.why, "Trust": _trust(estimate, advice)}
    if als := advised_als(estimate):
        terms["Why"] = _why_als(estimate, advice, als)
        weights = "Each value above 0 is one click."
        if estimate.clicks.is_weighted:
            weights = "A click weighs more with the logarithm of its value."
        terms["Settings"] = f"They mean what they do in `implicit`. {weights}"
    else:
        priors = advice.priors
        user, item = priors.describe_sides()
        terms |= {"Likelihood": priors.describe(), "User prior": user, "Item prior": item}
        if advice.model == POPULARITY:
            terms["Exposure"] = about_popularity(estimate)
        if advice.k_to_train > advice.k:
            terms["Training"] = (
                f"`fit` adds weaker factors, up to {advice.k_to_train} in all, since it can use "
                "those that are too weak to count."
            )
    return {label: text for label, text in terms.items() if text}


def about_popularity(estimate: Estimate) -> str:
    exposure = estimate.evidence.popularity
    users, items = (number(side.log_sd, 2) for side in (exposure.activity, exposure.popularity))
    return (
        "A cell's chance follows its user's activity and its item's popularity, whose logarithms "
        f"have sds of {users} and {items}."
    )


def trend_terms(estimate: Estimate) -> dict[str, str]:
    trend = estimate.trend
    return {"Trend": f"{_fading(estimate, trend)} {_repeats(trend)}"} if trend else {}


def _fading(estimate: Estimate, trend: Trend) -> str:
    asked = estimate.assumptions.half_life
    if asked == NO_HALF_LIFE:
        return "Items' popularity is taken as steady, as you asked."
    if trend.half_life_days is None:
        return "Recent clicks were not found to predict the next better than all clicks do."
    change = math.expm1(trend.gain)
    return (
        f"Items' popularity fades with a half-life of {duration(trend.half_life_days)}"
        f"{', as you asked' if asked else ''}. It predicts the next clicks {abs(change):.0%} "
        f"{'worse' if change < 0 else 'better'} than all-time popularity."
    )


def _repeats(trend: Trend) -> str:
    if not trend.returning:
        return "None of the latest pairs is a repeat."
    share = f"{number(100 * trend.returning, 2)}% of the latest pairs are repeats"
    if trend.repeats_are_common:
        return f"{share}: give --include-seen to `recommend` and `verify`."
    return f"{share}."


def _why_als(estimate: Estimate, advice: Advice, als: ALS) -> str:
    if advice.k_source == "given":
        return "The number of factors is yours. The rest follows from how the clicks are spread."
    if (advice.trust.no_factors or advice.trust.too_sparse) and not _is_of_a_sample(estimate):
        return f"{_finding(estimate, advice)} So expect lists much like the most popular items."
    if advice.k_source not in ("spectrum", "projected"):
        return (
            "The log does not fix the number of factors. The rest follows from its clicks' spread."
        )
    if advice.trust.no_factors:
        return _finding(estimate, advice)
    more = " Regularized so, ALS gains from weaker ones too." if als.factors > advice.k else ""
    return _finding(estimate, advice) + more


def _trust(estimate: Estimate, advice: Advice) -> str:
    spectrum = None if estimate.log.is_small else estimate.spectrum
    if estimate.uses_k_hat and advice.trust.discredits_k_hat:
        return f"Little: see the warnings. The priors below are for K = {advice.k:,}."
    if estimate.uses_k_hat:
        interval = estimate.models[advice.model].interval
        noise = f"{span(interval)}, if the model holds." if interval else "Only if the model holds."
        if spectrum and advice.trust.unconfirmed:
            return f"{noise} Most are too weak for held-out cells to confirm."
        return f"{noise} Held-out cells confirm {spectrum.k}." if spectrum and spectrum.k else noise
    if spectrum is None or advice.k_source in ("default", "estimate"):
        return ""
    seen = "A sample of the log" if spectrum.panel.share < 1 else "The log"
    if advice.k_source == "given" and spectrum.k > spectrum.panel.k:
        return f"The log should show about {counted(spectrum.k, 'factor')}, by a projection."
    if advice.k_source == "given" and spectrum.k:
        return f"{seen} shows {counted(spectrum.k, 'factor')}: {span(spectrum.interval)}."
    if advice.k_source == "given" and spectrum.is_thin:
        return f"{seen} is too sparse to show factors."
    if advice.k_source == "given":
        return f"{seen} shows no factors beyond {spectrum.baseline}."
    return _trust_in_count(spectrum)


def _trust_in_count(spectrum: Spectrum) -> str:
    sample = f"{number(100 * spectrum.panel.share, 2)}% of the users"
    if not spectrum.k:
        more = "More data may show factors that are too weak to see now."
        return more if spectrum.panel.share == 1 else f"This is from {sample}. {more}"
    if spectrum.k > spectrum.panel.k:
        ending = f"As a projection from {sample}, it may be far off."
    elif _is_sharp(spectrum):
        ending = "They end sharply, as a true rank does."
    else:
        ending = {
            "cliff": "Where they end depends on which cells are held out.",
            "fades": "They fade out, so more data would show more.",
            "capped": "No more were sought, so choose K by its cost.",
        }[spectrum.ending]
    is_single = spectrum.interval.low == spectrum.interval.high
    return ending if is_single else f"{span(spectrum.interval)}. {ending}"


def about_models(estimate: Estimate) -> str:
    """What the exposure models are, and their part in the advice."""
    advice, noise_sd = estimate.advice, estimate.assumptions.noise_sd
    noise = "Poisson counts" if noise_sd is None else f"noise of sd {noise_sd:g}"
    about = (
        f"Exposure models estimate K from the moments (K̂), assuming {noise} and that users saw a "
        "share θ of the cells."
    )
    if advice and estimate.uses_k_hat:
        return f"{about} The advice uses `{advice.model}`."
    return f"{about} The advice uses none of them." if advice else about


def size_of(estimate: Estimate) -> str:
    log, summary = estimate.log, estimate.summary
    cells = f" in {log.cells:,} cells ({summary.scope.repeats})" if log.cells != log.rows else ""
    about = "about " if summary.statistics.users.is_sample and not summary.assumptions.shape else ""
    shape = f"{counted(log.users, 'user')} × {counted(log.items, 'item')}"
    return f"{counted(log.rows, 'row')}{cells}, {about}{shape}"


def reading_terms(estimate: Estimate) -> dict[str, str]:
    """Which rows and columns were read, under labels."""
    scope, window = estimate.summary.scope, estimate.window
    columns = [
        f"{role} = {name.replace('column_', 'column ')}" for role, name in scope.columns.items()
    ]
    if scope.counted:
        columns.append("each row counts 1")
    days = {"Window": f"{window.first} to {window.last}, in UTC"} if window else {}
    return days | {"Columns": ", ".join(columns)}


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
    verdict = f"have changed. {change.why}" if change.retrain else f"have not changed. {steady}"
    verdict = str(change.why) if change.is_first else f"The settings {verdict}"
    return {"Added": added, **skipped, "Change": verdict}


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
    if als := advised_als(estimate):
        remarks = [f"ALS {als.factors}, α {als.alpha:g}, λ {als.regularization:g}"]
    is_weak = advice.trust.discredits_k_hat or estimate.log.is_small
    if is_weak or advice.k_source == "default":
        remarks.append("unsure")
    if estimate.change and estimate.change.retrain:
        remarks.append("settings changed")
    return ", ".join(remarks)
