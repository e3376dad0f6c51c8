"""What `fit` prints."""

from streamppm.estimators.trend import Trend
from streamppm.phrases import counted, number, printable
from streamppm.report.next_step import command
from streamppm.report.terminal import labelled, next_step
from streamppm.training.adjustment import Adjustment
from streamppm.training.low_rank import low_rank
from streamppm.training.trained import Trained


def fit_report(trained: Trained, folder: str | None) -> str:
    fit = trained.description
    log, priors = fit["log"], fit["priors"]
    terms = {"Log": f"{log['cells']:,} cells, {log['users']:,} users × {log['items']:,} items"}
    if fit["alpha"]:
        terms["Setting"] = (
            f"alpha {fit['alpha']:g}, regularization {priors['user']['regularization']:g}"
        )
        if fit["weighted"]:
            terms["Setting"] += ", clicks weighted by their values' logarithm"
    else:
        for side in ("user", "item"):
            mean, variance = (number(priors[side][name]) for name in ("mean", "variance"))
            terms[f"{side.title()}s"] = (
                f"started from {priors['family']} priors of mean {mean} and variance {variance}"
            )
    if fit["adjustment"]:
        terms["Time"] = _about_time(Adjustment(**fit["adjustment"]))
    if fit["trend"] and (trend := Trend(**fit["trend"])).repeats_are_common:
        terms["Repeats"] = about_repeats(trend)
    if folder:
        terms |= {"Factors": low_rank(trained.factors).closeness, "Saved": folder}
    headline = f"Trained {fit['method']} with K = {fit['k']} in {counted(fit['sweeps'], 'sweep')}."
    return "\n".join([headline, *(labelled(*term) for term in terms.items() if term[1])])


def _about_time(adjustment: Adjustment) -> str:
    changes = []
    if (days := adjustment.half_life_days) and (adjustment.strength or adjustment.popularity):
        changes.append(f"items' exposure, with a half-life of {number(days)} days")
    if adjustment.memory:
        changes.append("each user's latest items")
    follows = f"The lists follow {', and '.join(changes)}." if changes else ""
    if users := adjustment.checked_users:
        check = f"on the latest rows of {counted(users, 'user')}"
        return f"{follows} Checked {check}." if follows else f"No adjustment helped {check}."
    check = "Too few users came back in the latest rows to check"
    return f"{follows} {check} it, so it is mild." if follows else f"{check} an adjustment."


def about_repeats(trend: Trend) -> str:
    return (
        f"{trend.returning:.0%} of the latest pairs are ones that the user already had. Give "
        "--include-seen to `recommend` and `verify` for lists that may hold them."
    )


def how_to_use(folder: str | None, predicts_values: bool) -> str:
    if not folder:
        return "\nThe model was not saved. Give --out DIR to keep it."
    load = f"streamppm.load_model({printable(repr(folder))})"
    if predicts_values:
        return next_step("predict values, in Python", f"{load}.predict(users, items)")
    lists = command("recommend", [folder], {"out": "recommendations.parquet"})
    return (
        f"{next_step('write the top 20 items of every user', lists)}\n"
        f"Or in Python, for recommend_all() and item_factors:\n  model = {load}"
    )
