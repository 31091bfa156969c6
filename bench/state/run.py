#!/usr/bin/env python3
"""Runs two jobs with large state on millstream and on Flink with RocksDB, each with one worker and 256 MiB for state."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("PEERS_CACHE", Path.home() / ".cache/stream-peers"))


def output_of(command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


def build_millstream():
    options = ["--locked", "--manifest-path", HERE.parent / "Cargo.toml", "--target-dir", CACHE / "target"]
    lines = output_of(["cargo", "bench", *options, "--bench", "state", "--no-run", "--message-format", "json"]).splitlines()
    return next(message["executable"] for message in map(json.loads, lines) if message.get("target", {}).get("name") == "state")


def build_flink():
    folder = CACHE / "state-flink"
    goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
    options = ["--batch-mode", "--quiet", "--file", HERE / "pom.xml", f"-DoutputDirectory={folder}"]
    subprocess.run(["mvn", *options, goal], check=True, stdout=sys.stderr)
    subprocess.run(["javac", "-proc:none", "--class-path", f"{folder}/*", "-d", folder, HERE / "Job.java"], check=True)
    return ["java", "-Xmx1g", "-XX:+UseParallelGC", "--add-opens=java.base/java.util=ALL-UNNAMED", "--class-path", f"{folder}:{folder}/*", "Job"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--millions", default="10", help="of records, of which half have a new key")
    parser.add_argument("--value-bytes", default="200")
    parser.add_argument("--repeats", type=int, default=3, help="the table has the median")
    parser.add_argument("--jobs", nargs="+", choices=["dedup", "process"], default=["dedup", "process"])
    options = parser.parse_args()
    millstream, flink, size = build_millstream(), build_flink(), [options.millions, options.value_bytes]
    print("| Job | millstream | Flink | Ratio |\n|---|--:|--:|--:|")
    for job in options.jobs:
        own, theirs = [], []
        for _ in range(options.repeats):
            with tempfile.TemporaryDirectory(dir=CACHE) as folder:
                variables = {"STATE_BENCH_JOB": job, "MILLSTREAM_PARALLELISM": "1", "MILLSTREAM_STATE_MEMORY": "256MiB",
                             "MILLSTREAM_STATE_DIR": folder}
                own.append(json.loads(output_of([millstream, *size], env=os.environ | variables))[1])
                theirs.append(float(output_of([*flink, *size, job, folder]).split()[-1]))
        own, theirs = statistics.median(own), statistics.median(theirs)
        print(f"| {job} | {own:.1f} s | {theirs:.1f} s | {theirs / own:.1f} |", flush=True)


if __name__ == "__main__":
    main()
