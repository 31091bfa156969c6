#!/usr/bin/env python3
"""Runs three patterns over 100,000 keys as `match_pattern`, as process functions and on Flink's CEP, with one worker.

The times are CPU seconds. millstream's are those of its whole process. Flink's are those of the one thread that runs CEP,
without its source, its garbage collector and its start, and after a smaller job has warmed the JVM up.
"""

import argparse
import resource
import statistics
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "shared"))
from programs import build_bench, build_flink_job, output_of  # noqa: E402

PATTERNS = ["sequence", "repeat", "absence"]


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(form, command):
    """Gives the matches, their checksum, the CPU seconds, and for millstream the peak memory."""
    before = children_seconds()
    figures = output_of(command).splitlines()[-1].split()
    if form != "flink":
        figures[2] = children_seconds() - before
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--millions", type=float, default=2, help="of events")
    parser.add_argument("--repeats", type=int, default=3, help="the table has the medians")
    parser.add_argument("--patterns", nargs="+", choices=PATTERNS, default=PATTERNS)
    options = parser.parse_args()
    millstream, flink = build_bench("patterns"), build_flink_job(HERE, heap="4g")
    print("| Pattern | Matches | `match_pattern` | Flink | By hand | By hand, in order | Peak MB | At ten times the events |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for pattern in options.patterns:
        arguments = [str(options.millions), pattern]
        commands = {form: [millstream, *arguments, form] for form in ["pattern", "by_hand", "in_order"]}
        commands["flink"] = [*flink, *arguments]
        runs = {form: [] for form in commands}
        for _ in range(options.repeats):
            for form, command in commands.items():
                runs[form].append(measure(form, command))
        # `in_order` gets its events with no disorder, and so has other matches.
        answers = {tuple(run[:2]) for form in ["pattern", "by_hand", "flink"] for run in runs[form]}
        if len(answers) != 1:
            sys.exit(f"the matches of {pattern} differ: {runs}")
        seconds = {form: statistics.median(float(run[2]) for run in runs[form]) for form in runs}
        peak = statistics.median(float(run[3]) for run in runs["pattern"])
        large_peak = float(output_of([millstream, str(10 * options.millions), pattern, "pattern"]).split()[3])
        own = seconds["pattern"]
        others = " | ".join(f"{seconds[form]:.2f} s, {seconds[form] / own:.2f}×" for form in ["flink", "by_hand", "in_order"])
        print(f"| {pattern} | {int(answers.pop()[0]):,} | {own:.2f} s | {others} | {peak:.0f} | {large_peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
