"""RMSE of the Surprise and Spark exports, run as printed, beside those libraries' defaults."""

import streamppm
from benchmarks.advice.common import RATINGS, parse_arguments, print_means, run_peer_jobs, splits
from streamppm.report.exports import Export

# Appended to the export, whose imports and rating scale they keep.
DEFAULTS = {"surprise": "model = SVD()", "spark": "model = ALS(coldStartStrategy='drop')"}


def jobs_of(data, library):
    export = Export(library, {"spectrum": False})
    code = export.code(streamppm.estimate(data.table, **export.options))
    return [(code, data), (code + DEFAULTS[library], data)]


if __name__ == "__main__":
    arguments = parse_arguments(__doc__, RATINGS, libraries=DEFAULTS)
    logs = {name: splits(arguments.data, name) for name in arguments.logs}
    for library in arguments.libraries:
        jobs = [job for every in logs.values() for data in every for job in jobs_of(data, library)]
        results = iter(run_peer_jobs(arguments.peers, library, jobs))
        for name, every in logs.items():
            runs = [
                {kind: data.rmse(next(results)["predictions"]) for kind in ("export", "defaults")}
                for data in every
            ]
            print_means(f"{library}, {name}", runs)
