"""The warnings: whatever should lower a reader's trust in an estimate."""

from collections.abc import Iterator

from streamppm.errors import RunWarning
from streamppm.estimators.advice import SMALL_COUNTS
from streamppm.estimators.choice import WIDE_INTERVAL, is_small
from streamppm.estimators.input_warnings import about_rows
from streamppm.estimators.results import Estimate
from streamppm.estimators.sides import HANDFUL, SideSums

NEAR_POLE = 0.05


def cautions(
    estimate: Estimate, users: SideSums, items: SideSums, poles: list[float], is_uneven: bool
) -> Iterator[RunWarning]:
    yield from about_rows(estimate)
    yield from _about_theta(estimate, poles)
    yield from _about_advice(estimate)
    advice = estimate.advice
    relies_on_it = advice and (advice.model, advice.k_source) == ("hidden_zeros", "estimate")
    if relies_on_it and is_uneven:
        yield RunWarning(
            "uneven_exposure",
            "Some users or items have more cells than even exposure explains. `hidden_zeros` "
            "assumes it is even, so its K̂ may be far too low.",
        )
    if users.table.is_sample:
        yield RunWarning(
            "sampled_users",
            f"{len(users.table):,} users were sampled, so the number of users, the density, the "
            "user variances and all that follows from them (K̂, priors) are estimates.",
        )
    shares = {"users": users, "items": items}
    heavy = [
        f"{HANDFUL} {name} carry {side.top_share:.0%}"
        for name, side in shares.items()
        if side.top_share > 0.5 and len(side.table) >= 5 * HANDFUL
    ]
    if heavy and not estimate.summary.statistics.moments.is_constant:
        yield RunWarning(
            "dominant_ids", f"{' and '.join(heavy)} of the variance: K̂ and the priors hang on them."
        )


def _about_theta(estimate: Estimate, poles: list[float]) -> Iterator[RunWarning]:
    theta, density = estimate.models["dependent"].theta or 1, estimate.log.density
    if theta < min(density, 1) * (1 - 1e-9):
        yield RunWarning(
            "theta_below_density",
            f"θ = {theta:.4g} is below the density, {density:.4g}, though every logged cell was "
            "exposed. Check --theta.",
        )
    pole = min(poles, key=lambda pole: abs(theta / pole - 1), default=None)
    if pole and theta < 1 and abs(theta / pole - 1) < NEAR_POLE:
        yield RunWarning(
            "near_pole",
            f"θ = {theta:.4g} is close to θ₀ = {pole:.4g}, where the K̂ of `dependent` (Model 1) "
            "is infinite. Do not rely on that model.",
        )


def _about_advice(estimate: Estimate) -> Iterator[RunWarning]:
    advice, cells = estimate.advice, estimate.summary.statistics.moments
    narrow_side = min(estimate.log.users, estimate.log.items)
    if is_small(estimate.log):
        yield RunWarning(
            "small_log", "The log is too small to fix K: these figures are mostly noise."
        )
    if advice is None or advice.k_source != "estimate":
        return
    unlogged = advice.likelihood == "poisson" and not cells.zeros and cells.mean < SMALL_COUNTS
    if unlogged and advice.model != "hidden_zeros":
        yield RunWarning(
            "small_counts",
            "The counts are small and no zeros are logged: no model here is known to recover K "
            "from such a log.",
        )
    interval = estimate.models[advice.model].interval
    if interval and interval.high > WIDE_INTERVAL * interval.low:
        yield RunWarning("wide_interval", "The interval is so wide that the log barely fixes K.")
    if advice.k > narrow_side:
        yield RunWarning(
            "k_exceeds_shape",
            f"K̂ is more than the matrix's rank can be ({narrow_side:,}). Train with fewer factors.",
        )
