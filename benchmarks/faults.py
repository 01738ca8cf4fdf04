"""What each kind of fault costs, as a ratio to the same run without it.

    python -m benchmarks.faults [NAME ...]

One local worker has 512 records in flight. A record takes 2 s, and a bad one fails half way.
"""

import argparse
import random
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

from benchmarks import chaos
from tests.support import frhpc, read_jsonl, wait_until

# The records, the task, its bad records, and the process that gets one stray SIGKILL.
CASES = {
    "killers": (4000, "work", ["segfault", "sigkill"] * 5, None),
    "killers-in-threads": (4000, "work_in_thread", ["segfault", "sigkill"] * 5, None),
    "hangs": (4000, "work", ["hang", "stuck in C"], None),
    "stray-kill-host": (5000, "work", [], "host"),
    "stray-kill-worker": (5000, "work", [], "supervisor"),
    "server-killer": (1500, "work", ["kill server"], None),
}


def timed_run(records, task, faults, victim, has_server):
    inputs = [{"id": number, "takes_s": 2} for number in range(records)]
    for record, fault in zip(random.Random(1).sample(inputs, len(faults)), faults, strict=True):
        record["fault"] = fault
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        toml = "in_flight = 512\nrecord_timeout_s = 5\n" + has_server * chaos.SERVER_TABLE
        chaos.write_job(folder, inputs, toml, task)
        began = time.monotonic()
        frhpc("submit", "job.toml", "--run", "run", cwd=folder)
        if victim:
            wait_until(lambda: chaos.count_starts(folder) > records / 2)
            time.sleep(1.5)  # so that most of the work in flight is lost
            next(p for p, role in chaos.our_processes(folder).items() if role == victim).kill()
        wait_until(lambda: chaos.has_ended(folder), timeout_s=900)
        seconds = time.monotonic() - began
        wrong = chaos.judge_rows(read_jsonl(folder / "run/results.jsonl"), inputs)
        rounds = len(list(folder.glob("run/rounds/*.json")))
        return seconds, rounds, wrong + chaos.count_left(folder)


@cache
def clean_seconds(records, task, has_server):
    return timed_run(records, task, [], None, has_server)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(CASES))
    print("| Fault | Clean | With it | Ratio | Rounds | Wrong rows and processes left |")
    mistakes = 0
    for name in parser.parse_args().names or CASES:
        records, task, faults, victim = CASES[name]
        clean_s = clean_seconds(records, task, "kill server" in faults)
        seconds, rounds, wrong = timed_run(records, task, faults, victim, "kill server" in faults)
        times = f"{clean_s:.1f} s | {seconds:.1f} s | {seconds / clean_s:.2f}"
        print(f"| {name} | {times} | {rounds} | {wrong} |", flush=True)
        mistakes += wrong
    sys.exit(bool(mistakes))


if __name__ == "__main__":
    main()
