"""The default `fit` at the spectrum's K, beside the K of the moments alone."""

from benchmarks.advice.common import COUNTS, LARGER, RATINGS, parse_arguments, splits
from streamppm import fit
from streamppm.evaluation.holdout import Ranking


def score(data, is_ratings, spectrum):
    model = fit(data.table, spectrum=spectrum, likelihood="gaussian" if is_ratings else "poisson")
    if is_ratings:
        return f"{data.rmse(data.predictions_of(model)):.3f} ({model.k})"
    recall = Ranking(data.matrix, data.held_out).measure(model._trained.factors.score_all_items)[0]
    return f"{recall.value:.3f} ({model.k})"


if __name__ == "__main__":
    arguments = parse_arguments(__doc__, RATINGS | COUNTS | LARGER, peers=False)
    print("| log | metric | moments alone | spectrum |\n| --- | --- | --- | --- |")
    for log in arguments.logs:
        data, is_ratings = splits(arguments.data, log)[0], log in RATINGS or "MovieLens" in log
        scores = " | ".join(score(data, is_ratings, spectrum) for spectrum in (False, True))
        print(f"| {log} | {'RMSE' if is_ratings else 'recall@20'} | {scores} |", flush=True)
