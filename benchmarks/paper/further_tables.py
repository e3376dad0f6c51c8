"""The experiments that the paper does not make, and the targets that we set ourselves."""

from collections.abc import Mapping

import polars as pl

from benchmarks.paper.paper_tables import relevance_under
from benchmarks.paper.scores import percent, scored, table, verdict

EXPOSURES = {False: "even", True: "long-tailed"}


def sparse(runs: pl.DataFrame) -> str:
    scores = scored(runs, "prior", "long_tail", "users", "model")
    rows = []
    for (prior, long_tail, users, model), score in scores.items():
        if model == "observed":
            rivals = [scores[prior, long_tail, users, name] for name in ("original", "independent")]
            numbers = [score["absolute"], score["coverage"], *(each["absolute"] for each in rivals)]
            signed = percent(score["signed"], "+")
            rows.append([prior, EXPOSURES[long_tail], f"{users:,}", signed, *map(percent, numbers)])
    header = ["prior", "exposure", "users", "`observed` signed", "absolute", "coverage"]
    return table([*header, "`original` absolute", "`independent` absolute"], rows)


def _whole_and_tenth(runs: pl.DataFrame) -> dict[tuple, tuple[dict, dict]]:
    scores = scored(runs.filter(model="observed"), "prior", "long_tail", "view")
    return {key[:2]: (scores[*key[:2], "unaided"], scores[*key[:2], "tenth"]) for key in scores}


def sampled(runs: pl.DataFrame) -> str:
    rows = [
        [
            prior,
            EXPOSURES[long_tail],
            percent(whole["absolute"]),
            percent(tenth["absolute"]),
            percent(tenth["absolute"] - whole["absolute"], "+"),
            percent(whole["coverage"]),
            percent(tenth["coverage"]),
        ]
        for (prior, long_tail), (whole, tenth) in _whole_and_tenth(runs).items()
    ]
    header = ["prior", "exposure", "absolute error, all users", "a tenth", "growth"]
    return table([*header, "coverage, all users", "a tenth"], rows)


def unlogged_zeros(runs: pl.DataFrame) -> str:
    by = ("prior", "long_tail", "theta")
    scores = scored(runs, *by, "view", "model")
    advised = scored(runs.filter(view="unaided", advised=True), *by)
    rows = []
    for key in dict.fromkeys(key[:3] for key in scores):
        hidden, shaped = (scores[*key, view, "hidden_zeros"] for view in ("unaided", "shape"))
        errors = [
            *(score[name] for score in (hidden, shaped) for name in ("theta_absolute", "absolute")),
            scores[*key, "unaided", "observed"]["absolute"],
            advised.get(key, {}).get("absolute"),
        ]
        numbers = [hidden["valid_share"], *errors, hidden["warned"]]
        rows.append([key[0], EXPOSURES[key[1]], f"{key[2]:g}", *map(percent, numbers)])
    header = ["prior", "exposure", "θ", "`hidden_zeros` valid", "its θ", "its K̂"]
    header += ["θ, given the shape", "K̂, given the shape", "`observed` K̂", "advised K̂", "warned"]
    return f"Absolute errors:\n\n{table(header, rows)}"


def overdispersed(runs: pl.DataFrame) -> str:
    rows = []
    scores = scored(runs.filter(model="observed"), "prior", "k", "dispersion")
    for (prior, k, dispersion), score in scores.items():
        # The extra noise, d E[λ²], is taken for interaction, to which K̂ is proportional.
        relevance = relevance_under(prior, k)
        extra = dispersion * (relevance.variance - relevance.mean + relevance.mean**2)
        expected = 100 * extra / (relevance.residual_variance - relevance.mean)
        errors = [percent(each, "+") for each in (score["signed"], expected)]
        rows.append([prior, f"{dispersion:g}", *errors, percent(score["coverage"])])
    return table(["prior", "d", "`observed` signed", "predicted", "coverage"], rows)


def targets(runs: Mapping[str, pl.DataFrame]) -> str:
    grid = scored(runs["grid"].filter(model="observed"), "theta", "prior")
    sparsest = [abs(score["signed"]) for (theta, _), score in grid.items() if theta == 0.01]
    others = [abs(score["signed"]) for (theta, _), score in grid.items() if theta > 0.01]
    small = scored(runs["sparse"].filter(model="observed"), "prior", "long_tail", "users")
    rows = [
        verdict("grid: signed error, θ > 0.01", max(others), 5),
        verdict("grid: signed error, θ = 0.01", max(sparsest), 8),
    ]
    for name, scores, limit in (("grid", grid.values(), 25), ("200,000 cells", small.values(), 10)):
        rows += [
            verdict(f"{name}: absolute error", max(each["absolute"] for each in scores), limit),
            verdict(f"{name}: coverage", min(each["coverage"] for each in scores), 85, True),
        ]
    samples = _whole_and_tenth(runs["sampled"])
    for long_tail, exposure in EXPOSURES.items():
        growth = max(
            tenth["absolute"] - whole["absolute"]
            for key, (whole, tenth) in samples.items()
            if key[1] == long_tail
        )
        rows.append(verdict(f"a tenth of the users, {exposure}: growth of the error", growth, 3))
    hidden = runs["unlogged_zeros"].filter(model="hidden_zeros", prior="D", long_tail=False)
    for by, each in (("theta", "θ"), ("k", "K")):
        worst = max(s["theta_absolute"] for s in scored(hidden.filter(view="unaided"), by).values())
        rows.append(verdict(f"`hidden_zeros` on D: absolute error of θ, at each {each}", worst, 5))
    return table(["measure, in %", "target", "worst setting", "result"], rows)
