"""An unattended run under every kind of fault at once.

Bad records raise, crash, hang, or kill their server. Supervisors, task processes, forkers, servers
and gather jobs get SIGKILL. File locks fail, and other file operations now and then give ESTALE or
EIO. It uses the local scheduler and the stand-in server. The seed fixes the bad records, and when
and what kind of process is killed.
"""

import itertools
import json
import os
import random
import shutil
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from fr_hpc.runs.control.rounds import read_rounds
from fr_hpc.runs.state.directory import Run
from tests.support import ROOT, frhpc, read_jsonl, wait_until, write_jsonl

EARNED = {
    "raise": "ValueError: asked for",
    "segfault": "killed its worker twice",
    "sigkill": "killed its worker twice",
    "hang": "Timed out",
    "stuck in C": "Timed out",
    "kill server": "killed its server twice",
}
START_BYTES = 8
BAD_FILE_SYSTEM = """
import errno, fcntl, os, random, sys

def refuse(*_):
    raise OSError(errno.ENOLCK, "No locks available")

fcntl.flock = fcntl.lockf = refuse
chance = random.Random()

def fail_now_and_then(event, arguments):
    if event in ("open", "os.listdir", "os.rename", "os.link") and chance.random() < 0.005:
        if "/run/" in (path := str(arguments[0])) and "/scheduler" not in path:
            with open("io-errors", "a") as count:
                count.write(".")
            number = chance.choice([errno.ESTALE, errno.EIO])
            raise OSError(number, os.strerror(number), path)

if "fr_hpc.runs" in sys.orig_argv:
    sys.addaudithook(fail_now_and_then)
"""
SERVER = [sys.executable, str(ROOT / "tests/standins/model_server.py"), "--port", "{port}"]
SERVER_TABLE = f"""
[servers.llm]
kind = "command"
command = {json.dumps([*SERVER, "--delay-s", "0.005"])}
ready = "/health"
"""
JOB = "in_flight = 32\nslice_size = 200\nrecord_timeout_s = 4\nprocesses = 2\nresources.workers = 2"
VICTIMS = {"supervisor": 3, "task process": 3, "forker": 1, "server": 2, "waiting gather": 1}


def write_job(folder, records, toml, task="work"):
    write_jsonl(folder / "in.jsonl", records)
    (folder / "starts").mkdir()
    shutil.copy(Path(__file__).with_name("chaos_task.py"), folder)
    head = f'input = "in.jsonl"\ntask = "chaos_task:{task}"\nscheduler = "local"\n'
    (folder / "job.toml").write_text(head + toml)


def our_processes(folder):
    """Each process of the run with its role. They alone work in our private folder."""
    found = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cwd() == str(folder) and process.status() != psutil.STATUS_ZOMBIE:
                found[process] = _role(process, folder)
    return found


def _role(process, folder):
    words = process.cmdline()
    if words[1:2] == SERVER[1:2]:
        return "server"
    if (folder / f"starts/{process.pid}").exists():
        return "task process"
    if words[3:4] != ["fr_hpc.runs"]:
        return "other"
    if words[4] != "worker":
        return f"running {words[4]}"
    if (parent := process.parent()) and parent.cmdline() == words:  # a fork has the same words
        return "forker" if process.children() else "other"
    return "supervisor"


def count_starts(folder):
    return sum(file.stat().st_size for file in (folder / "starts").iterdir()) // START_BYTES


def has_ended(folder):
    return (folder / "run/summary.json").exists() or (folder / "run/stopped").exists()


def _is_working(folder, process):
    """Only those are killed, since three rounds killed at birth rightly stop a run."""
    family = [process, *process.children(recursive=True)]
    files = (folder / f"starts/{member.pid}" for member in family)
    return any(file.exists() and file.stat().st_size for file in files)


def _kill_one(folder, role, rng):
    if role == "waiting gather":
        run = Run.open(folder / "run")
        last = read_rounds(run)[-1]
        jobs = [last.gather_job, last.standby_job]
        if not all(jobs) or {each.state for each in run.scheduler.query(jobs)} != {"pending"}:
            return False
        run.scheduler.cancel(jobs[:1])
        return True
    with suppress(psutil.Error, IndexError):
        living = [process for process, its in our_processes(folder).items() if its == role]
        is_worker = role in ("supervisor", "forker", "task process")
        rng.choice([p for p in living if not is_worker or _is_working(folder, p)]).kill()
        return True
    return False


def kill_at_random(folder, records, kills, rng):
    done, seen = Counter(), set()
    moments = sorted(rng.randrange(1, int(0.8 * records)) for _ in range(kills))
    deck = [role for role, share in VICTIMS.items() for _ in range(share)]
    roles = rng.sample(deck * -(-kills // len(deck)), kills)
    for moment, role in zip(moments, roles, strict=True):
        while not has_ended(folder):
            time.sleep(0.2)
            for log in set(folder.glob("run/logs/*-gather.log")) - seen:  # one has just started
                seen.add(log)
                if rng.random() < 0.5 and _kill_one(folder, "running gather", rng):
                    done["running gather"] += 1
            if count_starts(folder) >= moment and _kill_one(folder, role, rng):
                done[role] += 1
                break
    return done


def judge_rows(rows, records):
    """How many rows are neither the clean run's nor an error that their record earned."""

    def is_right(row, record):
        if not (row and record) or row["id"] != record["id"]:
            return False
        if earned := EARNED.get(record.get("fault")):
            return earned in row.get("error", "")
        return row["status"] == "ok" and row["reply"].endswith(f"record {record['id']}")

    return sum(not is_right(*pair) for pair in itertools.zip_longest(rows, records))


def count_left(folder):
    with suppress(AssertionError):
        wait_until(lambda: not our_processes(folder), timeout_s=30)
    return len(our_processes(folder))


def run_chaos(folder, records, kills, bad, seed, timeout_s=3600):
    rng = random.Random(seed)
    inputs = [{"id": number} for number in range(records)]
    faults = itertools.cycle([*EARNED, "stale once"])
    for record in rng.sample(inputs, bad):
        record["fault"] = next(faults)
    write_job(folder, inputs, JOB + SERVER_TABLE)
    (folder / "site").mkdir()
    (folder / "site/sitecustomize.py").write_text(BAD_FILE_SYSTEM)
    (folder / "io-errors").touch()
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (folder / "site", ROOT)))}
    frhpc("submit", "job.toml", "--run", "run", cwd=folder, env=environment)
    try:
        killed = kill_at_random(folder, records, kills, rng)
        wait_until(lambda: has_ended(folder), timeout_s)
    finally:
        if not has_ended(folder):
            frhpc("cancel", folder / "run")
    assert not (folder / "run/stopped").exists(), (folder / "run/stopped").read_text()
    rows = read_jsonl(folder / "run/results.jsonl")
    return {
        "kills": dict(killed),
        "file errors": (folder / "io-errors").stat().st_size,
        "rounds": len(list(folder.glob("run/rounds/*.json"))),
        "error rows": sum(row["status"] == "error" for row in rows),
        "lost, wrong or unearned": judge_rows(rows, inputs),
        "done again": count_starts(folder) - records,
        "processes left": count_left(folder),
    }


def is_clean(figures):
    return not (figures["lost, wrong or unearned"] or figures["processes left"])
