"""Times streamppm beside its peers on Linux, and prints the tables of docs/measurements.md."""

from __future__ import annotations

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path

from benchmarks.scan.cases import CASES, NO_SPECTRUM, Bench
from benchmarks.scan.measure import compile_sources

PEERS = {
    "polars": "Polars",
    "dask": "Dask DataFrame",
    "decode": "decoding alone",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scan", description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; default: all")
    parser.add_argument("--folder", type=Path, default=Path("bench-data"), help="needs 20 GB")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="a share of the rows, for a trial")
    parser.add_argument("--chart", type=Path, help="draw all results in the folder to this file")
    arguments = parser.parse_args()
    for name in set(arguments.cases) - set(CASES):
        parser.error(f"there is no case {name!r}")
    folder = arguments.folder.resolve() / (f"x{arguments.scale}" if arguments.scale != 1 else "")
    folder.mkdir(parents=True, exist_ok=True)
    compile_sources()
    bench, saved = Bench(folder, arguments.runs, arguments.scale), folder / "results.json"
    results = json.loads(saved.read_text()) if saved.exists() else {}

    for name in arguments.cases or CASES:
        title, case, *details = CASES[name]
        print(f"Timing: {title}", file=sys.stderr)
        timings = case(bench, *details)
        results[name] = {who: asdict(timing) | {"output": None} for who, timing in timings.items()}
        saved.write_text(json.dumps(results))
    print_tables({name: results[name] for name in arguments.cases or CASES})
    if arguments.chart:
        draw(results, arguments.chart)


def print_tables(results: dict) -> None:
    def cost(timing: dict) -> str:
        return f"{timing['seconds']:.1f} s, {timing['megabytes']:,.0f} MB"

    def ratio(ours: dict, theirs: dict) -> str:
        return f"{ours['seconds'] / theirs['seconds']:.2f}"

    with_duckdb = [["log", "DuckDB", f"`{NO_SPECTRUM}`", "ratio", "with the spectrum", "ratio"]]
    others = [["case", "streamppm", "beside it", "ratio"]]
    for name, timings in results.items():
        title, ours = CASES[name][0], timings["streamppm"]
        if duckdb := timings.get("duckdb"):
            both = [[cost(each), ratio(each, duckdb)] for each in (timings[NO_SPECTRUM], ours)]
            with_duckdb.append([title, cost(duckdb), *both[0], *both[1]])
            title, ours = f"{title}, `{NO_SPECTRUM}`", timings[NO_SPECTRUM]
        lead = [title, cost(ours)]
        for who, theirs in timings.items():
            if who not in ("streamppm", "duckdb", NO_SPECTRUM):
                others.append(
                    [*lead, f"{PEERS.get(who, who)}: {cost(theirs)}", ratio(ours, theirs)]
                )
                lead = ["", ""]
    for header, *rows in (with_duckdb, others):
        for row in [header, ["---"] * len(header), *rows] if rows else ():
            print(f"| {' | '.join(row)} |")
        print()


def draw(results: dict, path: Path) -> None:
    import numpy as np
    from matplotlib.figure import Figure

    names = [name for name in CASES if "duckdb" in results.get(name, ())]
    figure = Figure((8, 0.42 * len(names) + 1.1), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(names))
    for shift, who, label in (
        (-0.2, NO_SPECTRUM, NO_SPECTRUM),
        (0.2, "streamppm", "with the spectrum"),
    ):
        ratios = [
            results[name][who]["seconds"] / results[name]["duckdb"]["seconds"] for name in names
        ]
        axes.bar_label(
            axes.barh(places + shift, ratios, 0.4, label=label), fmt="%.2f", padding=3, size=8
        )
    axes.axvline(1, color="grey", linewidth=1, zorder=0)
    axes.set(xlabel="Wall time ÷ DuckDB's (less is faster)")
    axes.set_yticks(places, [CASES[name][0] for name in names])
    axes.invert_yaxis()
    axes.legend(frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    main()
