"""What tests of every package share. Benchmarks may use this package and tests.standins."""

import json
import subprocess
import sys
import time
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

ROOT = Path(__file__).parents[2]


def frhpc(*args, expect=0, **options):
    """Run the real command, as a user would, and check its exit status."""
    command = [sys.executable, "-m", "fr_hpc", *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert expect is None or done.returncode == expect, done.stdout + done.stderr
    return done


def call(*args, expect=0, cwd=".", **options):
    """Run a command in this process, which is quicker, and check its exit status."""
    from click.testing import CliRunner

    from fr_hpc.cli import main

    # A command may add its job's folder to the path, where the next test would find its modules.
    with chdir(cwd), patch.object(sys, "path", list(sys.path)):
        words = list(map(str, args))
        done = CliRunner().invoke(main, words, catch_exceptions=False, prog_name="frhpc", **options)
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
