"""Runs every exposure model and the spectrum on a summary, and advises from them."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from streamppm.accumulators.moments import Moments
from streamppm.accumulators.summary import Summary
from streamppm.errors import InputError, UsageError
from streamppm.estimators import exposure, matching
from streamppm.estimators.advice import simplest_that_passes
from streamppm.estimators.evidence import Evidence, LogFacts, ModelEstimate, PopularityEstimate
from streamppm.estimators.hidden_zeros import exposure_is_uneven, solve_theta
from streamppm.estimators.input_warnings import about_segment_names, about_shared_panels
from streamppm.estimators.interval import interval_of
from streamppm.estimators.likelihoods import GAUSSIAN, POISSON
from streamppm.estimators.matching import Reason
from streamppm.estimators.problem import decide
from streamppm.estimators.results import Estimate, Window, ZeroFilled
from streamppm.estimators.sides import side_of
from streamppm.estimators.time_warnings import why_no_times
from streamppm.estimators.trend import Trend, trend_of
from streamppm.estimators.warnings import warnings_of
from streamppm.options import MODELS, NO_HALF_LIFE, POPULARITY, Assumptions, cores
from streamppm.predictive.forward import Components, ratio
from streamppm.predictive.popularity import CellsPrior
from streamppm_connectors.cells import LARGEST_VALUE
from streamppm_connectors.options import NO_TIME
from streamppm_connectors.row_counts import date_of


def estimate_from(summary: Summary, threads: int | None = None) -> Estimate:
    _check_scale(summary)
    threads, days = threads or cores(), summary.days
    window = Window(date_of(days[0]), date_of(days[-1])) if days else None
    estimate = _estimate(_evidence(summary, threads), window)
    _check_half_life(estimate)
    if not (summaries := summary.segments()):
        return estimate
    with ThreadPoolExecutor(threads) as pool:
        each = pool.map(lambda own: _estimate(_evidence(own, 1), window), summaries.values())
        estimate = replace(estimate, segments=dict(zip(summaries, each, strict=True)))
    warnings = [*about_segment_names(summaries), *about_shared_panels(estimate)]
    return replace(estimate, warnings=[*estimate.warnings, *warnings])


def advised_again(estimate: Estimate, **assumed: Any) -> Estimate:
    """For another task or model, of the whole log. Neither changes the evidence, so the models and
    the spectra are not computed again."""
    summary = estimate.summary
    summary = replace(summary, assumptions=replace(summary.assumptions, **assumed))
    return _estimate(replace(estimate.evidence, summary=summary), estimate.window)


def _check_scale(summary: Summary) -> None:
    values = summary.statistics.moments
    if 0 < (largest := max(values.maximum, -values.minimum)) < 1 / LARGEST_VALUE:
        raise InputError(
            f"No value of this log is further from 0 than {largest:g}, which is too small to "
            f"compute with. Scale the values to above {1 / LARGEST_VALUE:g}, or give --count."
        )


def _check_half_life(estimate: Estimate) -> None:
    """Under --no-spectrum, nothing is known of the times."""
    is_wanted = estimate.assumptions.half_life_days and estimate.problem.task == "rank"
    if is_wanted and estimate.summary.scope.time == NO_TIME:
        raise UsageError("--half-life needs the rows' times, and --time none drops them. Give one.")
    if is_wanted and estimate.summary.scope.spectrum and not estimate.trend:
        cause = why_no_times(estimate) or (
            "This log has none, or they are all the same. Name their column with --time, or leave "
            "--half-life out."
        )
        raise InputError(f"--half-life needs the rows' times. {cause}")


def _trend(summary: Summary) -> Trend | None:
    if not summary.scope.spectrum or summary.scope.time == NO_TIME:
        return None
    assumed = summary.assumptions
    half_life = math.inf if assumed.half_life == NO_HALF_LIFE else assumed.half_life_days
    return trend_of(summary.statistics.timeline, half_life)


def _estimate(evidence: Evidence, window: Window | None) -> Estimate:
    summary = evidence.summary
    problem, advice = simplest_that_passes(evidence, decide(evidence))
    estimate = Estimate(
        evidence.log,
        _zero_filled(
            evidence.components["original"], summary.statistics.moments, evidence.log.density
        ),
        evidence.models,
        evidence.spectrum(problem.spectrum_of),
        None if isinstance(advice, str) else advice,
        window,
        evidence,
        problem,
        f"No K or priors can be advised: {advice}." if isinstance(advice, str) else None,
        _trend(summary) if problem.task == "rank" else None,
    )
    return replace(estimate, warnings=warnings_of(estimate))


def _evidence(summary: Summary, threads: int) -> Evidence:
    cells, assumed = summary.statistics.moments, summary.assumptions
    users, items = (
        side_of(summary.statistics.users, cells),
        side_of(summary.statistics.items, cells),
    )
    shape = _shape(summary, assumed.shape)
    density = cells.n / (shape[0] * shape[1])
    logged = exposure.zero_filled(cells, users, items, shape)

    theta = assumed.theta or min(density, 1.0)
    thetas = {"original": 1.0, "dependent": theta, "independent": theta, "observed": theta}
    components = {
        "original": logged,
        "dependent": exposure.dependent(logged, theta),
        "independent": exposure.independent(logged, theta),
        "observed": exposure.observed(cells, users, items),
    }
    unsolved = matching.fault_of_values(cells, assumed.noise_sd)
    if not unsolved and (cells.fractional or cells.zeros or assumed.noise_sd is not None):
        unsolved = Reason("not_positive_counts", "needs Poisson counts without zeros")
    if not unsolved and (root := solve_theta(logged, min(density, 1.0))):
        thetas["hidden_zeros"] = root
        components["hidden_zeros"] = exposure.independent(logged, root)
    unsolved = unsolved or Reason("no_root", "no θ explains the number of cells")

    models = {
        name: _match(components[name], thetas[name], cells, assumed)
        if name in components
        else ModelEstimate(False, reason=unsolved)
        for name in MODELS
        if name != POPULARITY
    }
    if models["observed"].valid:
        interval = interval_of(components["observed"], assumed.noise_sd, cells, users, items)
        models["observed"] = replace(models["observed"], interval=interval)
    activity, popularity = (CellsPrior.matched(s.sizes) for s in (users, items))
    components[POPULARITY] = components["observed"]
    models[POPULARITY] = PopularityEstimate(
        **vars(models["observed"]), activity=activity, popularity=popularity
    )
    sizes = (summary.rows, summary.skipped_rows, cells.n, *shape)
    log = LogFacts(*sizes, density, cells.mean, cells.variance, summary.repeat_share)
    is_uneven = exposure_is_uneven(models["hidden_zeros"], log, users, items)
    return Evidence(summary, log, users, items, components, models, is_uneven, threads)


def _zero_filled(logged: Components, cells: Moments, density: float) -> ZeroFilled:
    # Not `logged.variance`: that is undefined wherever one of its parts is.
    variance = exposure.zero_filled_variance(cells, density)
    user, item = (ratio(part, variance) for part in (logged.user_variance, logged.item_variance))
    return ZeroFilled(logged.mean, variance, _defined(user), _defined(item))


def _shape(summary: Summary, given: tuple[int, int] | None) -> tuple[int, int]:
    users, items = summary.statistics.users, summary.statistics.items
    if given is None:
        declared = summary.shape[0] if summary.shape[0] >= len(users) else users.distinct
        return declared, max(summary.shape[1], len(items))
    # A sample's count of users is an estimate: allow it five standard errors.
    least = users.distinct * (1 - 5 * users.is_sample / math.sqrt(len(users)))
    if given[0] < max(least, len(users)) or given[1] < len(items):
        raise InputError(
            f"--shape {given[0]}x{given[1]} is smaller than the log, which has {users.distinct:,} "
            f"users and {len(items):,} items. Give at least that, users first, or drop --shape."
        )
    return given


def _match(
    relevance: Components, theta: float, cells: Moments, assumed: Assumptions
) -> ModelEstimate:
    raw = matching.raw_k(relevance, assumed.noise_sd)
    fault = matching.fault_of_values(cells, assumed.noise_sd) or matching.fault_of(
        relevance, assumed.noise_sd
    )
    match = (POISSON if assumed.noise_sd is None else GAUSSIAN).matched
    return ModelEstimate(
        valid=fault is None,
        k=None if fault else raw,
        raw_k=_defined(raw),
        reason=fault,
        theta=theta,
        rho_user=_defined(relevance.rho_user),
        rho_item=_defined(relevance.rho_item),
        mean=_defined(relevance.mean),
        user_variance=_defined(relevance.user_variance),
        item_variance=_defined(relevance.item_variance),
        residual_variance=_defined(relevance.residual_variance),
        priors=None if fault else match(relevance, assumed.k or matching.whole_k(raw)),
    )


def _defined(number: float) -> float | None:
    return number if math.isfinite(number) else None
