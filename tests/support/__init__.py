"""What tests of every package share. Benchmarks may use this package and tests.standins."""

import json
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]


def frhpc(*args, expect=0, **options):
    """Run the real command, as a user would, and check its exit status."""
    command = [sys.executable, "-m", "fr_hpc", *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert expect is None or done.returncode == expect, done.stdout + done.stderr
    return done


def call(*args, expect=0, **options):
    """Run a command in this process, which is quicker, and check its exit status."""
    from click.testing import CliRunner

    from fr_hpc.cli import main

    done = CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False, **options)
    assert expect is None or done.exit_code == expect, done.output
    return done


def wait_until(condition, timeout_s=90):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout_s} s: {condition}"
        time.sleep(0.05)
    return value


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_jsonl(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]
