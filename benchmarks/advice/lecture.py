"""The comparisons of Mnih and Salakhutdinov's lecture, by how many ratings a user has."""

from itertools import pairwise

import numpy as np

from benchmarks.advice.common import RATINGS, parse_arguments, splits
from streamppm import fit

EDGES = (0, 20, 40, 80, 160, 320, np.inf)
METHODS = {
    "SVD (λ = 0.001)": {"method": "pmf", "zero_mean": True, "regularization": 1e-3},
    "pmf, zero mean": {"method": "pmf", "zero_mean": True},
    "pmf": {"method": "pmf"},
    "adaptive, spherical": {"method": "adaptive", "covariance": "spherical"},
    "adaptive, diagonal": {"method": "adaptive", "covariance": "diagonal"},
    "adaptive, full": {"method": "adaptive", "covariance": "full"},
    "constrained": {"method": "constrained"},
    "bayesian": {"method": "bayesian"},
}


def item_average(data):
    _, items, values = data.training
    size = data.held_out[1].max() + 1
    sums, counts = np.bincount(items, values, size), np.bincount(items, minlength=size)
    return np.where(counts > 0, sums / np.maximum(counts, 1), values.mean())[data.held_out[1]]


def by_activity(data, predictions):
    users = data.held_out[0]
    ratings = np.bincount(data.training[0], minlength=users.max() + 1)[users]
    squares = data.errors(predictions) ** 2
    groups = [squares[(low <= ratings) & (ratings < high)] for low, high in pairwise(EDGES)]
    return [np.sqrt(group.mean()) if len(group) else np.nan for group in (squares, *groups)]


def print_row(name, runs):
    print(f"| {name} | " + " | ".join(f"{x:.4f}" for x in np.mean(runs, axis=0)) + " |", flush=True)


if __name__ == "__main__":
    arguments = parse_arguments(__doc__, list(RATINGS)[:2], peers=False)
    for log in arguments.logs:
        every = splits(arguments.data, log)
        print(f"\n| {log} | all | " + " | ".join(f"{edge}+" for edge in EDGES[:-1]) + " |")
        print("| --- " * (len(EDGES) + 1) + "|")
        print_row("item average", [by_activity(data, item_average(data)) for data in every])
        for k in (10, 30):
            for name, options in METHODS.items():
                models = ((data, fit(data.table, k=k, **options)) for data in every)
                runs = [by_activity(data, data.predictions_of(model)) for data, model in models]
                print_row(f"{name}, K = {k}", runs)
