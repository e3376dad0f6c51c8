"""`fit --task predict` on a held-out tenth, beside biases, other priors, and hpfrec."""

from itertools import product
from pathlib import Path

import numpy as np
from scipy import stats

import streamppm
from benchmarks.advice.common import Split, run_peer
from benchmarks.advice.counts import HPFREC
from benchmarks.paper.scores import table
from benchmarks.tails.logs import cells_of

SHRINKAGES = (1, 3, 10, 30)
SCALES = ((0.25, 1), (4, 1), (1, 2))  # of the factors' variance, and of the noise's sd


def best_biases(split: Split) -> float:
    """The error of least squares on log(1 + value), at the shrinkage that suits the test best."""
    (*ids, values), (*held, truth) = split.training, split.held_out
    logs, errors = np.log1p(values), []
    sizes = [max(own.max(), other.max()) + 1 for own, other in zip(ids, held, strict=True)]
    for shrinkage in product(SHRINKAGES, repeat=2):
        biases = list(map(np.zeros, sizes))
        for side in 15 * [1, 0]:
            rest = logs - logs.mean() - biases[1 - side][ids[1 - side]]
            cells = np.bincount(ids[side], minlength=sizes[side]) + shrinkage[side]
            biases[side] = np.bincount(ids[side], rest, sizes[side]) / cells
        errors.append(_error(logs.mean() + biases[0][held[0]] + biases[1][held[1]], truth))
    return min(errors)


def _error(logs, truth) -> float:
    return float(np.sqrt(np.mean((logs - np.log1p(truth)) ** 2)))


def log_likelihood(model, split: Split) -> float:
    trained, pairs = model._trained, model._pairs(*split.held_out[:2])
    means, sds = trained.factors.scores(*pairs), trained.factors.predictive_sds(*pairs)
    return float(trained.rounding.log_chances(split.held_out[2], means, sds).mean())


def searched(model, split: Split) -> float:
    """The best log-likelihood of the priors around the advised ones, chosen on the test."""
    priors, found = model.to_dict()["priors"], []
    for variance, noise in SCALES:
        prior, noise_sd = (
            (0, variance * priors["user"]["variance"]),
            priors["noise_variance"] ** 0.5,
        )
        own = {"user_prior": prior, "item_prior": prior, "noise_sd": noise * noise_sd}
        found.append(
            log_likelihood(streamppm.fit(split.table, model.method, k=model.k, **own), split)
        )
    return max(found)


def of_hpfrec(split: Split, peers: str) -> float:
    """Given that the cell is logged, and only for ids that it knows, both of which favour it."""
    found, known = run_peer(peers, "hpfrec", HPFREC, split), map(np.unique, split.training[:2])
    (users, items), (user, item, truth) = known, split.held_out
    kept = np.isin(user, users) & np.isin(item, items)
    rows, columns = np.searchsorted(users, user[kept]), np.searchsorted(items, item[kept])
    rates = (found["users"][rows].astype(float) * found["items"][columns]).sum(axis=1)
    chances = stats.poisson.logpmf(np.ceil(truth[kept]), rates) - np.log(-np.expm1(-rates))
    return float(chances.mean())


def compare(data: Path, names: list[str], peers: str | None) -> str:
    lines = []
    for name in names:
        cells = cells_of(data, name)
        is_held = np.random.default_rng(7).random(len(cells)) < 0.1
        split = Split(*(tuple(map(np.array, cells.filter(x))) for x in (~is_held, is_held)))
        model, (*pairs, truth) = streamppm.fit(split.table, task="predict"), split.held_out
        error, biases = _error(np.log1p(model.predict(*pairs)), truth), best_biases(split)
        constant = _error(np.log1p(split.training[2]).mean(), truth)
        low, high = model.predict_interval(*pairs)
        covered = np.mean((low <= truth) & (truth <= high))
        inside = np.mean((low <= truth) & (truth < high))
        ours, best = log_likelihood(model, split), searched(model, split)
        figures = [f"{each:.3f}" for each in (constant, biases, error, error / biases)]
        figures += [f"{covered:.1%}", f"{inside:.1%}", f"{ours:.3f}", f"{ours / best - 1:+.2%}"]
        lines.append([name, model.k, *figures, f"{of_hpfrec(split, peers):.2f}" if peers else ""])
        print(*lines[-1], flush=True)
    errors = ["a constant", "biases", "fit", "ratio", "covered", "less the top end"]
    return table(["log", "K", *errors, "log-likelihood", "short of a search", "hpfrec"], lines)
