#!/usr/bin/env python3
"""Runs two jobs with large state on millstream and on Flink with RocksDB, each with one worker and 256 MiB for state."""

import argparse
import json
import os
import statistics
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "shared"))
from programs import CACHE, build_bench, build_flink_job, output_of  # noqa: E402


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--millions", default="10", help="of records, of which half have a new key")
    parser.add_argument("--value-bytes", default="200")
    parser.add_argument("--repeats", type=int, default=3, help="the table has the median")
    parser.add_argument("--jobs", nargs="+", choices=["dedup", "process"], default=["dedup", "process"])
    options = parser.parse_args()
    millstream, flink, size = build_bench("state"), build_flink_job(HERE, heap="1g"), [options.millions, options.value_bytes]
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
