"""Builds and runs the programs of a benchmark that sets millstream beside one Flink job."""

import json
import os
import subprocess
import sys
from pathlib import Path

CACHE = Path(os.environ.get("PEERS_CACHE", Path.home() / ".cache/stream-peers"))


def output_of(command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


def build_bench(name):
    """Builds one of millstream's benchmarks, and returns its path."""
    options = ["--locked", "--manifest-path", Path(__file__).resolve().parent.parent / "Cargo.toml", "--target-dir", CACHE / "target"]
    lines = output_of(["cargo", "bench", *options, "--bench", name, "--no-run", "--message-format", "json"]).splitlines()
    return next(message["executable"] for message in map(json.loads, lines) if message.get("target", {}).get("name") == name)


def build_flink_job(source, heap):
    """Builds the `Job.java` and `pom.xml` of a folder, and returns the command that runs the job."""
    folder = CACHE / f"{source.name}-flink"
    goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
    options = ["--batch-mode", "--quiet", "--file", source / "pom.xml", f"-DoutputDirectory={folder}"]
    subprocess.run(["mvn", *options, goal], check=True, stdout=sys.stderr)
    subprocess.run(["javac", "-proc:none", "--class-path", f"{folder}/*", "-d", folder, source / "Job.java"], check=True)
    return ["java", f"-Xmx{heap}", "-XX:+UseParallelGC", "--add-opens=java.base/java.util=ALL-UNNAMED", "--class-path", f"{folder}:{folder}/*", "Job"]
