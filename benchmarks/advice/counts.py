"""Recall@20 on counts: the bare advice, its repairs and the pick of `verify`, beside hpfrec.

`verify` sees only the training cells, and its pick is scored on cells that it never saw.
"""

from functools import cache

import numpy as np

import streamppm
from benchmarks.advice.common import COUNTS, parse_arguments, print_means, run_peer, splits
from streamppm import fit, verify
from streamppm.evaluation.baselines import popularity
from streamppm.evaluation.holdout import Ranking
from streamppm.report.exports import export_code

HPFREC = "from hpfrec import HPF\nmodel = HPF(random_seed=1)"
SETTINGS = {
    "bare K̂, matched priors": {},
    "shapes ≥ 0.3": {"min_shape": 0.3},
    "log1p": {"log1p": True},
    "shapes ≥ 0.3, log1p": {"min_shape": 0.3, "log1p": True},
}


def measure(data, peers, known):
    matrix = data.matrix
    ranking = Ranking(matrix, data.held_out)

    @cache
    def ours(**options):
        model = fit(data.table, **({"method": "poisson"} | known | options))
        return ranking.measure(model._trained.factors.score_all_items)[0]

    def theirs(setup):
        found = run_peer(peers, "hpfrec", setup, data)
        left, right = found["users"].astype(np.float64), found["items"]
        return ranking.measure(lambda users: left[users] @ right.T)[0]

    estimate = streamppm.estimate(data.table, **known)
    matched = {"model": estimate.advice.model}  # naming the model keeps its shapes as matched
    priors = streamppm.estimate(data.table, **known, **matched).advice.priors
    recalls = {"popularity": ranking.measure(popularity(matrix))[0]}
    recalls |= {name: ours(**matched, **options) for name, options in SETTINGS.items()}
    recalls["expomf, K = 20"] = ours(method="expomf", k=20)
    recalls["advice"] = ours()
    verification = verify(data.table, **known)
    name, pick = verification.to_dict()["verdict"]["pick"], verification.fit_options
    print(f"verify picks {name} ({verification.verdict}); the advice is `{estimate.advice.model}`")
    baseline = popularity(matrix, by_count=name == "popularity by count")
    recalls["pick of verify"] = ours(**pick) if pick else ranking.measure(baseline)[0]
    recalls["hpfrec, defaults"] = theirs(HPFREC)
    recalls["hpfrec, export"] = theirs(export_code(estimate, "hpfrec") + "model.random_seed = 1")
    gap_error = recalls["pick of verify"].standard_error_of_gap(recalls["hpfrec, defaults"])
    return {
        "K": priors.k,
        "user shape": priors.user.shape,
        "item shape": priors.item.shape,
        **{name: recall.value for name, recall in recalls.items()},
        "standard error of pick − defaults": gap_error,
    }


if __name__ == "__main__":
    arguments = parse_arguments(__doc__, COUNTS)
    for log in arguments.logs:
        # Once split, a log no longer shows that its rows were counted, and would pass for ratings.
        runs = [
            measure(data, arguments.peers, {"likelihood": "poisson", "spectrum": False})
            for data in splits(arguments.data, log)
        ]
        print_means(log, runs)
