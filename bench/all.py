#!/usr/bin/env python3
"""Measures all that the book's performance page says of millstream against its peers, and prints its tables."""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import chart
import run

EVENTS = 10_000_000
WINDOWED = ["q5", "q7", "q8", "q11", "timers"]
REPLAY_SECONDS = 10


def build(kind, name):
    """Builds one of millstream's targets with the release profile, and returns its program."""
    command = ["cargo", "build", "--release", "--locked", "--message-format", "json-render-diagnostics", kind, name]
    lines = subprocess.run(command, cwd=run.HERE / "millstream", stdout=subprocess.PIPE, check=True).stdout.splitlines()
    # Cargo builds the package's binaries along with a benchmark, and reports them in any order.
    artifacts = [message for message in map(json.loads, lines) if message.get("executable")]
    return next(artifact["executable"] for artifact in artifacts if artifact["target"]["name"] == name)


def table(header, rows):
    print(f"| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(run.number(cell) if isinstance(cell, float) else str(cell) for cell in row)} |")
    print(flush=True)


def compare(options, *flags):
    """Runs run.py, and returns the median rate and memory by query, parallelism and engine."""
    with tempfile.NamedTemporaryFile() as results:
        run.call(sys.executable, run.HERE / "run.py", "--pin", "--cache", options.cache, "--json", results.name,
                 "--engine", f"millstream={build('--bin', 'nexmark')}", *flags)
        runs = json.loads(Path(results.name).read_text())["runs"]
    cells = {}
    for one in filter(lambda one: "rate" in one, runs):
        name = one["query"] + (":jsonl" if one["mode"] == "jsonl" else "")
        cells.setdefault((name, one["parallelism"], one["engine"]), []).append(one)
    return [{key: statistics.median(one[field] for one in cell) for key, cell in cells.items()}
            for field in ("rate", "peak_rss_mb")]


def throughput(options):
    rates, memory = compare(options, "--repeats", options.repeats)
    cells = [(name, p) for name, p, engine in rates if engine == "millstream"]
    cells.sort(key=lambda cell: (run.QUERIES.index(cell[0]), cell[1]))

    def against(figures, cell, *engines):
        return figures[(*cell, "millstream")] / max(figures[(*cell, engine)] for engine in engines)

    table(["Query", "Workers", "Loop", "Timely", "Renoir", "Flink", "millstream", "Against the better of Timely and Renoir",
           "Against Flink"],
          [[*cell, rates.get((*cell, "loop"), ""), *(rates[(*cell, engine)] for engine in chart.ENGINES),
            f"{against(rates, cell, 'timely', 'renoir'):.2f}", f"{against(rates, cell, 'flink'):.1f}"] for cell in cells])
    in_memory = [cell for cell in cells if ":" not in cell[0]]
    for engines in (["timely", "renoir"], ["flink"]):
        mean = statistics.geometric_mean(against(rates, cell, *engines) for cell in in_memory)
        print(f"Geometric mean in memory against {' or '.join(engines)}: {mean:.2f}")
    print(f"Highest peak memory against Timely's: {max(against(memory, cell, 'timely') for cell in in_memory):.2f}\n")
    if options.chart:
        options.chart.write_text(chart.draw(cells, rates))


def scale(options):
    """q1 has no state, so its peak is the input."""
    queries = ",".join(["q1", *WINDOWED])
    sizes = [compare(options, "--events", events, "--queries", queries, "--engines", "loop", "--repeats", 1)
             for events in (EVENTS, 10 * EVENTS)]
    table(["Query", "Workers", "M/s", "M/s at ten times the events", "MiB beyond the input", "MiB at ten times"],
          [[name, p, *(rates[name, p, "millstream"] for rates, _ in sizes),
            *(round(memory[name, p, "millstream"] - memory["q1", p, "millstream"]) for _, memory in sizes)]
           for name in WINDOWED for p in (1, 2)])


def checkpoints(options):
    program = build("--bench", "replay")
    data = run.generate(options.cache, run.build_rust(options.cache, ["generate"]) / "generate", EVENTS, 2, "memory")

    def replay(query, workers, laps, saves):
        with tempfile.TemporaryDirectory() as folder:
            flags = ["--query", query, "--input", data, "--parallelism", workers, "--mode", "memory", "--laps", laps,
                     "--checkpoint-dir", folder if saves else "none"]
            result = run.measure([program, *map(str, flags)], sorted(os.sched_getaffinity(0))[:workers], 300)
        return result if "rate" in result else sys.exit(f"error: {result}")

    rows = []
    for query, workers in ((query, workers) for query in ("q5", "timers") for workers in (1, 2)):
        laps = math.ceil(1.1 * REPLAY_SECONDS * 10 / replay(query, workers, 10, False)["seconds"])
        pairs = [[replay(query, workers, laps, saves) for saves in (False, True)] for _ in range(options.long_repeats)]
        if len({(one["rows"], one["checksum"]) for pair in pairs for one in pair}) > 1:
            sys.exit(f"error: checkpoints changed the answer of {query}")
        without, saving = (statistics.median(pair[side]["rate"] for pair in pairs) for side in (0, 1))
        shortest = min(one["seconds"] for pair in pairs for one in pair)
        rows.append([query, workers, without, saving, f"{1 - saving / without:.1%}", shortest])
    table(["Query", "Workers", "M/s", "With a checkpoint every second", "Cost", "Seconds of the shortest run"], rows)


def latency(options):
    ours, theirs = build("--bench", "latency"), run.build_rust(options.cache, ["timely_latency"]) / "timely_latency"
    found = {}
    for _ in range(options.long_repeats):
        with tempfile.TemporaryDirectory() as folder:
            saving = [ours, "--checkpoint-dir", folder, "--checkpoint-interval", "1s"]
            for name, command in [("Timely", [theirs]), ("millstream", [ours]), ("with a checkpoint every second", saving)]:
                printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
                found.setdefault(name, []).append(json.loads(printed))
    table(["Microseconds", "p50", "p99", "p99.99"], [[name, *map(statistics.median, zip(*runs))] for name, runs in found.items()])


def rebuild(options):
    jobs = {
        "millstream": (run.HERE / "millstream/benches/twenty_stages.rs", lambda: build("--bench", "twenty_stages")),
        "Renoir": (run.HERE / "engines/src/bin/renoir_twenty_stages.rs",
                   lambda: run.build_rust(options.cache, ["renoir_twenty_stages"])),
    }
    rows = []
    for profile, lto, units in [("Cargo's default", "false", "16"), ("Fat LTO, one codegen unit", "fat", "1")]:
        os.environ.update(CARGO_PROFILE_RELEASE_LTO=lto, CARGO_PROFILE_RELEASE_CODEGEN_UNITS=units)
        seconds = {name: [] for name in jobs}
        for _ in range(1 + options.long_repeats):
            for name, (source, compile_it) in jobs.items():
                source.touch()
                started = time.monotonic()
                compile_it()
                seconds[name].append(time.monotonic() - started)
        # The first build includes the dependencies.
        rows.append([profile, *(statistics.median(times[1:]) for times in seconds.values())])
    table(["Release profile", *(f"{name}, seconds" for name in jobs)], rows)


def main():
    parts = {part.__name__: part for part in (throughput, scale, checkpoints, latency, rebuild)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)} (default all)")
    parser.add_argument("--repeats", type=int, default=7, help="of each throughput cell (default 7)")
    parser.add_argument("--long-repeats", type=int, default=3, help="of the last three parts (default 3)")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw the throughput here")
    parser.add_argument("--cache", type=Path, default=run.default_cache(), help="as for run.py")
    options = parser.parse_args()
    options.cache = options.cache.resolve()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no part named {unknown.pop()}")
    for name in options.parts or parts:
        parts[name](options)


if __name__ == "__main__":
    main()
