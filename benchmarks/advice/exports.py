"""RMSE of the Surprise and Spark exports, run as printed, beside those libraries' defaults."""

import streamppm
from benchmarks.advice.common import RATINGS, parse_arguments, print_means, run_peer, splits
from streamppm.report.exports import export_code

# Appended to the export, whose imports and rating scale they keep.
DEFAULTS = {"surprise": "model = SVD()", "spark": "model = ALS(coldStartStrategy='drop')"}


def measure(data, peers):
    estimate = streamppm.estimate(data.table)
    figures = {}
    for library, defaults in DEFAULTS.items():
        code = export_code(estimate, library)
        for name, setup in (("export", code), ("defaults", code + defaults)):
            predictions = run_peer(peers, library, setup, data)["predictions"]
            figures[f"{library}, {name}"] = data.rmse(predictions)
    return figures


if __name__ == "__main__":
    arguments = parse_arguments(__doc__, RATINGS)
    for name in arguments.logs:
        print_means(name, [measure(data, arguments.peers) for data in splits(arguments.data, name)])
