"""A run under random SIGKILLs of workers, servers and gather, with file locking made to fail.

    python -m benchmarks.chaos [--records 100000] [--kills 200] [--seed 1]

It uses the local scheduler and the stand-in server. The seed fixes when and what kind it kills.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support import ROOT, read_jsonl, wait_until, write_jsonl

IN_FLIGHT = 32
START_BYTES = 8
TASK = f"""
import os

starts = os.open(f"starts/{{os.getpid()}}", os.O_WRONLY | os.O_CREAT | os.O_APPEND)

async def echo(record, servers):
    os.write(starts, bytes({START_BYTES}))
    reply = await servers["llm"].chat([{{"role": "user", "content": f"record {{record['id']}}"}}])
    return {{"reply": reply, "pid": os.getpid()}}
"""
NO_LOCKS = """
import errno, fcntl

def refuse(*_):
    raise OSError(errno.ENOLCK, "No locks available")

fcntl.flock = fcntl.lockf = refuse
"""
SERVER = [sys.executable, str(ROOT / "tests/standins/model_server.py"), "--port", "{port}"]
JOB = f"""
input = "in.jsonl"
task = "chaos_task:echo"
scheduler = "local"
in_flight = {IN_FLIGHT}
slice_size = 200
resources.workers = 3

[servers.llm]
kind = "command"
command = {json.dumps([*SERVER, "--delay-s", "0.005"])}
ready = "/health"
"""


def our_processes(folder):
    """Each process of the run with its role. They alone work in our private folder."""
    found = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cwd() == str(folder) and process.status() != psutil.STATUS_ZOMBIE:
                words = process.cmdline()
                if words[1:2] == SERVER[1:2]:
                    found[process] = "server"
                else:
                    found[process] = words[4] if words[3:4] == ["fr_hpc.runs"] else "other"
    return found


def starts_by_pid(folder):
    return {int(f.name): f.stat().st_size // START_BYTES for f in (folder / "starts").iterdir()}


def kill_at_random(folder, waiter, records, kills, seed):
    rng, done, seen = random.Random(seed), Counter(), set()
    moments = sorted(rng.randrange(1, int(0.8 * records)) for _ in range(kills))
    roles = rng.choices(["worker", "server"], [3, 1], k=kills)
    while waiter.poll() is None and (number := done.total()) < kills:
        time.sleep(0.05)
        processes = our_processes(folder)
        gathers = {process for process, role in processes.items() if role == "gather"} - seen
        seen |= gathers
        if number == kills - 1:  # the last is for whoever is merging the result
            role, victims = "gather", []
            if any((folder / "run").glob("rounds/*.gatherer")):
                victims = [p for p, its in processes.items() if its in ("worker", "gather")]
        elif gathers and rng.random() < 0.5:
            role, victims = "gather", list(gathers)
        elif sum(starts_by_pid(folder).values()) >= moments[number]:
            role, working = roles[number], starts_by_pid(folder)
            # Only once it works: three rounds killed at birth rightly stop a run.
            victims = [
                process
                for process, its in processes.items()
                if its == role and (role == "server" or working.get(process.pid))
            ]
        else:
            continue
        with suppress(psutil.Error, IndexError):
            rng.choice(victims).kill()
            done[role] += 1
    return done


def run_chaos(folder, records, kills, seed):
    write_jsonl(folder / "in.jsonl", ({"id": number} for number in range(records)))
    (folder / "starts").mkdir()
    (folder / "site").mkdir()
    (folder / "site/sitecustomize.py").write_text(NO_LOCKS)
    (folder / "chaos_task.py").write_text(TASK)
    (folder / "job.toml").write_text(JOB)
    command = [sys.executable, "-m", "fr_hpc", "submit", "job.toml", "--run", "run", "--wait"]
    environment = os.environ | {"PYTHONPATH": str(folder / "site")}
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=sys.stderr) as waiter:
        killed = kill_at_random(folder, waiter, records, kills, seed)
    with suppress(AssertionError):
        wait_until(lambda: not our_processes(folder), timeout_s=30)

    result = read_jsonl(folder / "run/results.jsonl")
    written = Counter()
    for file in (folder / "run/slices").glob("*.jsonl"):
        written.update(json.loads(line).get("pid") for line in file.read_text().split("\n")[:-1])
    starts = starts_by_pid(folder)
    right = sum(row["id"] == n and str(n) in row.get("reply", "") for n, row in enumerate(result))
    return {
        "kills": dict(killed),
        "rounds": len(list(folder.glob("run/rounds/*.json"))),
        "lost or wrong": records - right,
        "saved twice": written.total() - records,
        "done again": sum(starts.values()) - records,
        "most lost by one worker": max(count - written[pid] for pid, count in starts.items()),
        "processes left": len(our_processes(folder)),
    }


def is_clean(figures):
    faults = figures["lost or wrong"], figures["saved twice"], figures["processes left"]
    return not any(faults) and figures["most lost by one worker"] <= IN_FLIGHT


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=100_000)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        figures = run_chaos(Path(folder).resolve(), options.records, options.kills, options.seed)
    for name, value in {"records": options.records, "in flight": IN_FLIGHT, **figures}.items():
        print(f"| {name} | {value} |")
    sys.exit(not is_clean(figures))


if __name__ == "__main__":
    main()
