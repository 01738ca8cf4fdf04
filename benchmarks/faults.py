"""What each kind of fault costs, as a ratio to the same run without it.

    python -m benchmarks.faults [NAME ...] [--processes N]

One local worker has 512 records in flight. A record takes 2 s, and a bad one fails half way.
"""

import argparse
import json
import random
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

from fr_hpc.runs.state.directory import Run
from fr_hpc.runs.state.heartbeat import read_reports
from fr_hpc.text.units import read_structure
from fr_hpc.validation.claims.answer import Answer
from fr_hpc.validation.claims.sentences import sentence_claims
from tests.support import chaos, frhpc, read_jsonl, wait_until, write_jsonl

# The records, the task, its bad records, and the process that gets one stray SIGKILL.
CASES = {
    "killers": (4000, "work", ["segfault", "sigkill"] * 5, None),
    "killers-in-threads": (4000, "work_in_thread", ["segfault", "sigkill"] * 5, None),
    "hangs": (4000, "work", ["hang", "stuck in C"], None),
    "stray-kill-process": (5000, "work", [], "task process"),
    "stray-kill-worker": (5000, "work", [], "supervisor"),
    "server-killer": (1500, "work", ["kill server"], None),
}
NAMES = ["long-text", "bad-judge", *CASES]
TOWER = "The tower is 31 metres tall."


def timed_run(records, task, faults, victim, has_server, processes):
    inputs = [{"id": number, "takes_s": 2} for number in range(records)]
    for record, fault in zip(random.Random(1).sample(inputs, len(faults)), faults, strict=True):
        record["fault"] = fault
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        toml = f"in_flight = 512\nrecord_timeout_s = 5\nprocesses = {processes}\n"
        toml += has_server * chaos.SERVER_TABLE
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
def clean_seconds(records, task, has_server, processes):
    return timed_run(records, task, [], None, has_server, processes)[0]


def bad_judge(after):
    """2,000 false claims, and a judge that says yes to everything after so many requests."""
    records = (
        {"id": n, "text": f"The tower is {100 + n} metres tall.", "contexts": [TOWER]}
        for n in range(2000)
    )
    command = json.dumps([*chaos.SERVER, "--fault", "yes", "--after", str(after)])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        write_jsonl(folder / "in.jsonl", records)
        (folder / "job.toml").write_text(
            'input = "in.jsonl"\nscheduler = "local"\n'
            'factcheck = {judge = "llm", search_type = "keyword"}\n'
            f'[servers.llm]\nkind = "command"\ncommand = {command}\nready = "/health"\napi = "chat"'
        )
        shown = frhpc("submit", "job.toml", "--run", "run", "--wait", cwd=folder, expect=1).stdout
        assert "says yes to everything" in shown, shown
        left = chaos.count_left(folder)
        frhpc("gather", "run", "--partial", cwd=folder, expect=1)
        rows = read_jsonl(folder / "run/results.partial.jsonl")
        (report,) = read_reports(Run.open(folder / "run"))
    grounded = sum(claim["grounded"] for row in rows for claim in row["claims"])
    return report.servers["llm"].requests - after, len(rows), grounded + left


def long_text_ratio():
    """CPU time to cut ten times the text, with no full stop in it, into claims and into units."""

    def seconds(words):
        text = " ".join(f"Word{n % 97}" if n % 7 else "and," for n in range(words))
        began = time.process_time()
        sentence_claims(Answer(text))
        read_structure(text)
        return time.process_time() - began

    seconds(1000)
    return seconds(300_000) / seconds(30_000)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(NAMES))
    parser.add_argument("--processes", type=int, default=1)
    options = parser.parse_args()
    names, mistakes = options.names or NAMES, 0
    if "long-text" in names:
        print(f"Ten times the text takes {long_text_ratio():.1f} times as long.")
    if "bad-judge" in names:
        print("| Goes wrong at request | Requests after that | Rows kept | False ones grounded |")
        for after in (0, 900, 2000):
            figures = bad_judge(after)
            print("|", " | ".join(map(str, (after, *figures))), "|", flush=True)
            mistakes += figures[-1]
    print("| Fault | Clean | With it | Ratio | Rounds | Wrong rows and processes left |")
    for name in filter(CASES.__contains__, names):
        records, task, faults, victim = CASES[name]
        worker = ("kill server" in faults, options.processes)
        clean_s = clean_seconds(records, task, *worker)
        seconds, rounds, wrong = timed_run(records, task, faults, victim, *worker)
        times = f"{clean_s:.1f} s | {seconds:.1f} s | {seconds / clean_s:.2f}"
        print(f"| {name} | {times} | {rounds} | {wrong} |", flush=True)
        mistakes += wrong
    sys.exit(bool(mistakes))


if __name__ == "__main__":
    main()
