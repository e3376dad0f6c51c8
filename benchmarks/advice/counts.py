"""Recall@20 on counts: `poisson` at the bare K̂ and with its repairs, beside hpfrec."""

import numpy as np

import streamppm
from benchmarks.advice.common import COUNTS, parse_arguments, print_means, run_peer, splits
from streamppm.evaluation.baselines import popularity
from streamppm.report.exports import Export

HPFREC = "from hpfrec import HPF\nmodel = HPF(random_seed=1)"
SETTINGS = {
    "bare K̂, matched priors": {},
    "shapes ≥ 0.3": {"min_shape": 0.3},
    "log1p": {"log1p": True},
    "shapes ≥ 0.3, log1p": {"min_shape": 0.3, "log1p": True},
}


def measure(data, peers, known):
    def ours(**options):
        model = streamppm.fit(data.table, "poisson", absent="zero", **known, **options)
        return data.recall(model._trained.factors.score_all_items)

    def theirs(setup):
        found = run_peer(peers, "hpfrec", setup, data)
        left, right = found["users"].astype(np.float64), found["items"]
        return data.recall(lambda users: left[users] @ right.T)

    estimate = streamppm.estimate(data.table, **known)
    matched = {"model": estimate.advice.model}  # naming the model keeps its shapes as matched
    priors = streamppm.estimate(data.table, **known, **matched).advice.priors
    recalls = {"popularity": data.recall(popularity(data.matrix))}
    recalls |= {name: ours(**matched, **options) for name, options in SETTINGS.items()}
    recalls["hpfrec, defaults"] = theirs(HPFREC)
    recalls["hpfrec, export"] = theirs(
        Export("hpfrec", {}).code(estimate) + "model.random_seed = 1"
    )
    return {
        "K": priors.k,
        "user shape": priors.user.shape,
        "item shape": priors.item.shape,
        **{name: recall.value for name, recall in recalls.items()},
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
