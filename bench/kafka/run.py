#!/usr/bin/env python3
"""Runs one job from Kafka to Kafka on millstream, Flink and Kafka Streams, and compares the CPU time that each takes."""

import argparse
import os
import select
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).resolve().parent
KAFKA = HERE.parent.parent / ".ci/kafka"
CACHE = Path(os.environ.get("PEERS_CACHE", Path.home() / ".cache/stream-peers"))
JVM = ["-Xms2g", "-Xmx2g", "-XX:+UseParallelGC", "--add-opens=java.base/java.util=ALL-UNNAMED"]
ENGINES = ["millstream", "flink", "streams"]


def build(engine):
    """The command that runs the job."""
    if engine == "millstream":
        options = ["--release", "--locked", "--manifest-path", HERE / "Cargo.toml", "--target-dir", CACHE / "target"]
        subprocess.run(["cargo", "build", *options], check=True)
        return [CACHE / "target/release/kafka-bench"]
    folder = CACHE / f"kafka-{engine}"
    goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
    options = ["--batch-mode", "--quiet", "--file", HERE / engine / "pom.xml", f"-DoutputDirectory={folder}"]
    subprocess.run(["mvn", *options, goal], check=True, stdout=sys.stderr)
    sources = [HERE / "Click.java", HERE / engine / "Job.java"]
    subprocess.run(["javac", "-proc:none", "--class-path", f"{folder}/*", "-d", folder, *sources], check=True)
    return ["java", *JVM, "--class-path", f"{folder}:{folder}/*", "Job"]


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def expect(process, words, job=None):
    while not select.select([process.stdout], [], [], 0.2)[0]:
        if job and job.poll() is not None:
            sys.exit("error: the job has ended before its results were complete")
    if not process.stdout.readline().startswith(words):
        sys.exit(f"error: {process.args[0]} did not say {words!r}")


def measure(command, driver, variables):
    """CPU seconds, seconds and peak megabytes, from the job's start until a reader has all its results."""
    print(variables["OUTPUT"], file=driver.stdin, flush=True)
    expect(driver, "made")
    with tempfile.TemporaryDirectory() as state:
        started = time.monotonic()
        with running(command, env=os.environ | variables | {"MILLSTREAM_CHECKPOINT_DIR": state}, stdout=sys.stderr) as job:
            expect(driver, "right", job)
            user, system = Path(f"/proc/{job.pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
            peak = Path(f"/proc/{job.pid}/status").read_text().split("VmHWM:")[1].split()[0]
            job.kill()
            return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK"), time.monotonic() - started, int(peak) * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--records", type=int, default=20_000_000, help="each takes about 130 bytes of disk")
    parser.add_argument("--repeats", type=int, default=3, help="the table has the median")
    parser.add_argument("--parallelism", default="2", help="workers, slots or threads")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=ENGINES, help="the first is the baseline")
    parser.add_argument("--port", type=int, default=19092, help="for the broker, which takes the next one too")
    options = parser.parse_args()
    commands = {engine: build(engine) for engine in options.engines}
    brokers, results = f"127.0.0.1:{options.port}", {engine: [] for engine in commands}
    variables = {"BROKERS": brokers, "INPUT": "clicks", "MILLSTREAM_PARALLELISM": options.parallelism,
                 "MILLSTREAM_CHECKPOINT_INTERVAL": "10000ms"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with running([KAFKA, str(options.port)], env=os.environ | {"KAFKA_JVM_OPTIONS": "-Xmx1g"}, **pipes) as broker:
        expect(broker, "Kafka is ready")
        with running([KAFKA, "java", HERE / "Driver.java", brokers, "clicks", str(options.records)], **pipes) as driver:
            expect(driver, "filled")
            for repeat in range(options.repeats):
                for engine, command in commands.items():
                    results[engine].append(measure(command, driver, variables | {"OUTPUT": f"{engine}-{repeat}"}))
                    print("{}: {:.1f} CPU-s, {:.1f} s, {:.0f} MB".format(engine, *results[engine][-1]), file=sys.stderr)
    print("| Engine | Records per CPU-second | CPU seconds | Range | Times the first | Peak MB |\n|---|---|---|---|---|---|")
    baseline = statistics.median(cpu for cpu, _, _ in results[options.engines[0]])
    for engine, runs in results.items():
        cpus, _, peaks = zip(*runs)
        cpu = statistics.median(cpus)
        print(f"| {engine} | {options.records / cpu:,.0f} | {cpu:.1f} | {min(cpus):.1f} to {max(cpus):.1f} "
              f"| {cpu / baseline:.1f} | {max(peaks):.0f} |")


if __name__ == "__main__":
    main()
