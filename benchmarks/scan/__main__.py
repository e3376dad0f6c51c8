"""Times streamppm beside its peers on Linux, and prints the table of docs/performance.md."""

from __future__ import annotations

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from benchmarks.scan.cases import CASES, Bench

PEERS = {
    "duckdb": "DuckDB",
    "polars": "Polars",
    "dask": "Dask DataFrame",
    "decode": "decoding alone",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scan", description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; default: all")
    parser.add_argument("--folder", type=Path, default=Path("bench-data"), help="needs 25 GB")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="a share of the rows, for a trial")
    parser.add_argument("--chart", type=Path, help="draw all results in the folder to this file")
    arguments = parser.parse_args()
    for name in set(arguments.cases) - set(CASES):
        parser.error(f"there is no case {name!r}")
    folder = arguments.folder.resolve() / (f"x{arguments.scale}" if arguments.scale != 1 else "")
    folder.mkdir(parents=True, exist_ok=True)
    bench, saved = Bench(folder, arguments.runs, arguments.scale), folder / "results.json"
    results = json.loads(saved.read_text()) if saved.exists() else {}

    print("| log | streamppm | cores busy | peak memory | beside it | ratio |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name in arguments.cases or CASES:
        title, case, *details = CASES[name]
        timings = case(bench, *details)
        results[name] = {who: asdict(timing) | {"output": None} for who, timing in timings.items()}
        saved.write_text(json.dumps(results))
        ours = timings.pop("streamppm")
        cores = ours.cpu_seconds / ours.seconds
        lead = f"{title} | {ours.seconds:.1f} s | {cores:.1f} | {ours.megabytes:,.0f} MB"
        for who, theirs in timings.items():
            beside = f"{PEERS.get(who, who)}: {theirs.seconds:.1f} s, {theirs.megabytes:,.0f} MB"
            print(f"| {lead} | {beside} | {ours.seconds / theirs.seconds:.2f} |", flush=True)
            lead = "| | |"
    if arguments.chart:
        draw(results, arguments.chart)


def draw(results: dict, path: Path) -> None:
    from matplotlib.figure import Figure

    names = [name for name in CASES if "duckdb" in results.get(name, ())]
    pairs = [[results[name][who]["seconds"] for who in ("streamppm", "duckdb")] for name in names]
    figure = Figure((8, 0.33 * len(names) + 0.9), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh([CASES[name][0] for name in names], [ours / theirs for ours, theirs in pairs])
    axes.bar_label(
        bars,
        [f"{ours:.1f} s against {theirs:.1f} s" for ours, theirs in pairs],
        padding=4,
        size=8,
        backgroundcolor="white",
    )
    axes.axvline(1, color="grey", linewidth=1, zorder=0)
    axes.set(xlabel="Wall time ÷ DuckDB's (less is faster)")
    axes.margins(x=0.3)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    main()
