"""The warnings of an estimate, in groups by what they bear on."""

import math
from collections.abc import Iterator

from streamppm.accumulators.summary import MOST_REPEATS
from streamppm.errors import RunWarning
from streamppm.estimators.advice import Advice
from streamppm.estimators.check.checking import which_cells
from streamppm.estimators.exposure import poles
from streamppm.estimators.input_warnings import about_rows
from streamppm.estimators.results import Estimate
from streamppm.estimators.sides import HANDFUL, SideSums
from streamppm.estimators.spectrum.reserve_matrix import may_be_larger
from streamppm.estimators.time_warnings import about_times
from streamppm.phrases import counted, number

NEAR_POLE = 0.05


def warnings_of(estimate: Estimate) -> list[RunWarning]:
    found = [*in_the_headline(estimate), *about_the_log(estimate)]
    if estimate.problem.has_priors:
        found += [*about_k_hat(estimate), *about_priors(estimate)]
    return found


def in_the_headline(estimate: Estimate) -> Iterator[RunWarning]:
    """A report says these first, and so does not repeat them."""
    if estimate.why_no_advice:
        yield RunWarning("no_advice", estimate.why_no_advice)
    elif estimate.trust.no_factors and estimate.spectrum:
        seen = "The log" if estimate.spectrum.panel.share == 1 else "A sample of the log"
        message = f"{seen} shows no factors beyond {estimate.spectrum.baseline}."
        yield RunWarning("no_factors", message)


def about_the_log(estimate: Estimate) -> Iterator[RunWarning]:
    """These bear on any model."""
    yield from about_rows(estimate)
    if estimate.problem.task == "rank":
        yield from _about_clicks(estimate)
    yield from about_times(estimate)
    if estimate.log.is_small:
        yield RunWarning(
            "small_log", "The log is too small to fix K: these figures are mostly noise."
        )
    if estimate.trust.too_sparse:
        yield RunWarning("thin_panel", _too_sparse(estimate))
    if (users := estimate.summary.statistics.users).is_sample:
        yield RunWarning(
            "sampled_users",
            f"{len(users):,} users were sampled, so the number of users, the density and all "
            "that follows from them are estimates.",
        )
    if estimate.is_about_models:
        yield from _about_theta(estimate)


def _about_clicks(estimate: Estimate) -> Iterator[RunWarning]:
    summary, cells = estimate.summary, estimate.summary.statistics.moments
    if cells.minimum <= 0 < cells.maximum:
        share = number(100 * (1 - estimate.clicks.click_share), 2)
        left_out = f"{cells.zeros:,}" if cells.minimum == 0 else f"about {share}%"
        message = (
            "For ranking, a value of 0 or less is no click, which leaves out "
            f"{'a few' if share == '0' else left_out} of the cells. Give --count to take every "
            "row as a click, in a new state if you keep one."
        )
        if cells.minimum < 0 and estimate.evidence.kind == "amounts":
            message += " Negative amounts may be returns: --where can leave those rows out."
        yield RunWarning("not_clicks", message)
    if summary.scope.repeats == "keep" and summary.repeat_share > MOST_REPEATS:
        yield RunWarning(
            "repeated_clicks",
            "The settings of ALS assume one cell a pair, and libraries add repeated rows up. Give "
            "--repeats sum, or they and the model will be off.",
        )


def _too_sparse(estimate: Estimate) -> str:
    assert estimate.spectrum
    if (panel := estimate.spectrum.panel).share == 1:
        return "This log has too few cells for each user and item to show or train factors."
    fix = "keep its more popular items with --where"
    if (estimate.summary.scope.max_users or math.inf) < 2 * panel.users:
        fix = f"raise --max-users, or {fix}"
    elif may_be_larger(estimate.summary.statistics):
        fix = f"if this is a state of an earlier release, build it again, or else {fix}"
    return (
        f"The sample of {panel.users:,} users ({number(100 * panel.share, 2)}%) has too few cells "
        f"for each item to show factors. The log may have some: {fix}."
    )


def _about_theta(estimate: Estimate) -> Iterator[RunWarning]:
    theta, density = estimate.models["dependent"].theta or 1, estimate.log.density
    if theta < min(density, 1) * (1 - 1e-9):
        yield RunWarning(
            "theta_below_density",
            f"θ = {theta:.4g} is below the density, {density:.4g}, though every logged cell was "
            "exposed. Check --theta.",
        )
    both = poles(estimate.evidence.components["original"])
    pole = min(both, key=lambda pole: abs(theta / pole - 1), default=None)
    if pole and theta < 1 and abs(theta / pole - 1) < NEAR_POLE:
        yield RunWarning(
            "near_pole",
            f"θ = {theta:.4g} is close to θ₀ = {pole:.4g}, where the K̂ of `dependent` (Model 1) "
            "is infinite. Do not rely on that model.",
        )


def about_k_hat(estimate: Estimate) -> Iterator[RunWarning]:
    """And about the moments, which K̂ and the priors both come from."""
    trust, advice, spectrum = estimate.trust, estimate.advice, estimate.spectrum
    if trust.overdispersed and advice:
        cause = "Counts that are noisier than Poisson do this."
        if estimate.assumptions.noise_sd is not None:
            cause = "Too low a --noise-sd does this, or a scale whose zero is arbitrary."
        yield RunWarning(
            "overdispersed",
            f"K̂ is {estimate.models[advice.model].k:,.0f}, and was passed over, since it takes "
            f"noise for factors here. {cause}",
        )
    if trust.unconfirmed and spectrum:
        yield RunWarning(
            "unconfirmed_k",
            f"Held-out cells confirm {spectrum.k or 'none'} of the factors that K̂ counts. The "
            "others are too weak to see, or are noise. Fewer may train as well.",
        )
    if trust.lacks_zeros:
        yield RunWarning(
            "small_counts",
            "The counts are small and no zeros are logged: no model here is known to recover K "
            "from such a log.",
        )
    if trust.uneven_exposure:
        yield RunWarning(
            "uneven_exposure",
            "Some users or items have more cells than even exposure explains. `hidden_zeros` "
            "assumes it is even, so its K̂ may be far too low.",
        )
    if trust.wide_interval:
        yield RunWarning("wide_interval", "The interval is so wide that the log barely fixes K.")
    if trust.exceeds_shape:
        rank = min(estimate.log.users, estimate.log.items)
        message = f"K̂ is more than the matrix's rank can be ({rank:,}). Train with fewer factors."
        yield RunWarning("k_exceeds_shape", message)
    sides = {"user": estimate.evidence.users, "item": estimate.evidence.items}
    heavy = list(filter(None, (_dominant(estimate, *each) for each in sides.items())))
    uses_moments = not advice or advice.priors.is_linear
    if heavy and uses_moments and not estimate.summary.statistics.moments.is_constant:
        yield RunWarning("dominant_ids", f"K̂ and the priors hang on a few ids. {' '.join(heavy)}")


def _dominant(estimate: Estimate, role: str, side: SideSums) -> str | None:
    """The fewest ids that carry over half the variance, if they are a handful."""
    keys, share = side.fewest_with_half()
    if not keys or len(side.table) < 5 * HANDFUL:
        return None
    verb = "carries" if len(keys) == 1 else "carry"
    found = f"{counted(len(keys), role)} {verb} {share:.0%} of the variance"
    if names := list(filter(None, (estimate.summary.name_of(role, key) for key in keys))):
        return f"{found}: {', '.join(names)}{'' if len(names) == len(keys) else ' and others'}."
    return f"{found}. Their ids are text, of which only hashes were kept."


def about_priors(estimate: Estimate) -> Iterator[RunWarning]:
    if estimate.trust.plain_priors:
        yield RunWarning(
            "default_priors", "No priors give the log's variances: these are plain defaults."
        )
    if estimate.advice and estimate.advice.check.misses:
        has_zeros = estimate.evidence.kind == "counts" and estimate.summary.statistics.moments.zeros
        is_untried = has_zeros and estimate.advice.priors.is_linear
        fix = " --likelihood lognormal may fit." if is_untried else ""
        message = f"The priors do not fit this log well. {misses_of(estimate.advice)}{fix}"
        yield RunWarning("prior_misfit", message)


def misses_of(advice: Advice) -> str:
    gaps = ", ".join(
        f"{each.label} {each.shown(each.predicted)} (the log's is {each.shown(each.log)})"
        for each in advice.check.misses
    )
    return f"Over {which_cells(advice.exposed)}, they predict: {gaps}."
