#!/usr/bin/env python3
"""Races the examples wiki_trends and flight_delays against DuckDB and Polars, from generated files to files."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))
from run import call, default_cache, digest, log  # noqa: E402

INPUTS = {"wiki_trends": ["edits.jsonl"], "flight_delays": ["flights.csv", "weather.csv"]}
PEERS = ["duckdb", "polars"]
SPELLINGS = ["usual", "other"]
# The usual files as DuckDB converts them. Only flight_delays and DuckDB race on these.
PARQUET = "parquet"


def build(cache, features):
    """Builds with Cargo's default release profile, as most programs are."""
    call("cargo", "build", "--release", "--locked", "--manifest-path", HERE.parent.parent / "Cargo.toml",
         "--target-dir", cache / "race-target", f"--features={features}", *(word for job in INPUTS for word in ("--example", job)))
    return cache / "race-target/release/examples"


def generate(cache, megabytes, spelling):
    folder = cache / "data" / f"race-{megabytes:g}-{spelling}-{digest([HERE / 'generate.py'])}"
    if not folder.exists():
        log(f"generating {folder}")
        folder.parent.mkdir(parents=True, exist_ok=True)
        unfinished = tempfile.mkdtemp(dir=folder.parent)
        if spelling == PARQUET:
            call(sys.executable, HERE / "peers.py", "convert", generate(cache, megabytes, "usual"), unfinished)
        else:
            call(sys.executable, HERE / "generate.py", unfinished, megabytes, spelling)
        os.rename(unfinished, folder)
        os.sync()
    return folder


def measure(engine, examples, job, workers, out, files):
    """Returns wall seconds and peak MB. millstream is timed as a whole process, and a peer without Python's start."""
    os.mkdir(out)
    command = ([sys.executable, HERE / "peers.py", "run", engine, job, str(workers), out, *files] if engine in PEERS
               else [examples / job, "--input", *files, "--output", out, "--parallelism", str(workers)])
    cores = sorted(os.sched_getaffinity(0))[:workers]
    began = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                             preexec_fn=lambda: os.sched_setaffinity(0, cores))
    said = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"error: {engine} failed on {job}:\n{said}")
    return float(said.split()[-2]) if engine in PEERS else time.perf_counter() - began, usage.ru_maxrss / 1024


def race(examples, job, workers, files, repeats):
    """The first round fills the page cache and checks the answers, and is not counted."""
    samples = {engine: [] for engine in [*(PEERS[:1] if files[0].suffix == ".parquet" else PEERS), "millstream"]}
    for repeat in range(1 + repeats):
        with tempfile.TemporaryDirectory() as folder:
            for engine, runs in samples.items():
                runs.append(measure(engine, examples, job, workers, f"{folder}/{engine}", files))
            if repeat == 0:
                call(sys.executable, HERE / "peers.py", "compare", *(f"{folder}/{engine}" for engine in samples))
    return {engine: [median(column) for column in zip(*runs[1:])] for engine, runs in samples.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--megabytes", type=float, default=300, help="of each job's input (default 300)")
    add("--repeats", type=int, default=5, help="default 5")
    add("--workers", type=int, nargs="+", default=[1, 2], help="default 1 2")
    add("--jobs", nargs="+", choices=INPUTS, default=list(INPUTS))
    add("--spellings", nargs="+", choices=[*SPELLINGS, PARQUET], default=SPELLINGS)
    add("--examples", type=Path, metavar="FOLDER", help="run the programs in this folder, and build none")
    add("--cache", type=Path, default=default_cache(), help="as for run.py")
    options = parser.parse_args()
    examples = options.examples or build(options.cache.resolve(), PARQUET if PARQUET in options.spellings else "")
    folders = {spelling: generate(options.cache, options.megabytes, spelling) for spelling in options.spellings}

    rows = []
    for job, spelling, workers in ((j, s, w) for j in options.jobs for s in folders for w in options.workers):
        files = [folders[spelling] / name for name in INPUTS[job]]
        if spelling == PARQUET:
            files = [file.with_suffix(".parquet") for file in files]
            if job != "flight_delays":
                continue
        figures = race(examples, job, workers, files, options.repeats)
        walls = [f"{figures[engine][0]:.2f}" if engine in figures else "" for engine in [*PEERS, "millstream"]]
        seconds, megabytes = figures.pop("millstream")
        best, leanest = (min(column) for column in zip(*figures.values()))
        rows.append([f"`{job}`", spelling, workers, *walls, f"{best / seconds:.2f}", f"{megabytes:.0f}", f"{leanest:.0f}"])
    print("| Job | Spelling | Workers | DuckDB | Polars | millstream | Against the better | Peak MB | Of the leaner peer |")
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |")


if __name__ == "__main__":
    main()
