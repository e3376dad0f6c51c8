"""What `fit` prints."""

from streamppm.phrases import counted, number, printable
from streamppm.report.next_step import command
from streamppm.report.terminal import labelled, next_step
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
    if folder:
        terms |= {"Factors": low_rank(trained.factors).closeness, "Saved": folder}
    headline = f"Trained {fit['method']} with K = {fit['k']} in {counted(fit['sweeps'], 'sweep')}."
    return "\n".join([headline, *(labelled(*term) for term in terms.items() if term[1])])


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
