"""Find the log that a person wants, and the cause of a failure in it."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from fr_hpc.errors import RunError, SchedulerError
from fr_hpc.runs.control import rounds
from fr_hpc.runs.state.directory import Run
from fr_hpc.runs.state.heartbeat import WorkerReport, read_reports
from fr_hpc.schedulers import log_path


def worker_log(run: Run, round_: int, index: int) -> Path:
    return log_path(run.log_stem(round_, "worker"), index)


def tail(path: Path, lines: int = 8) -> list[str]:
    try:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 400 * lines))
            return file.read().decode(errors="replace").splitlines()[-lines:]
    except OSError:
        return []


def explain_round(run: Run, number: int) -> str:
    """Why the workers of a round that has ended got nothing done."""
    reports = [report for report in read_reports(run) if report.round == number]
    worst = max(reports, key=_trouble, default=None)
    index = worst.index if worst else 1
    cause = worst.reason if worst else None
    if not cause:
        cause = "it died and gave no reason" if worst else "it never started"
        with suppress(SchedulerError, IndexError):
            jobs = rounds.job_ids([rounds.read_rounds(run)[number - 1]])[:1]
            statuses = run.scheduler.query(jobs)
            cause += "".join(f" ({s.reason})" for s in statuses if s.index == index and s.reason)
    return f"Worker {index}: {cause}\n{_quote(worker_log(run, number, index), said=cause)}"


def explain_lost_gathers(run: Run, round_: rounds.Round) -> str:
    log = log_path(run.log_stem(round_.number, "gather"), None)
    return (
        f"Its gather job died {round_.gathers_lost} times. If it lacks memory or time, raise "
        f"`gather_resources` in the site profile.\n{_quote(log)}"
    )


def _quote(log: Path, said: str = "") -> str:
    lines = "".join(f"\n  {line}" for line in tail(log) if line.strip() not in said)
    return f"The end of {log}:{lines or ' (empty)'}"


def find_log(run: Run, *, worker: int | None, server: str | None, gather: bool) -> Path:
    """The latest log of that kind; by default, of the worker that is in most trouble."""
    if gather:
        pattern = "round*-gather.log"
    elif server:
        pattern = f"round*-worker-{worker or '*'}-{server}*.log"
    else:
        reports = [report for report in read_reports(run) if worker in (None, report.index)]
        if reports:
            chosen = max(reports, key=lambda r: (r.round, _trouble(r), -r.index))
            if (path := worker_log(run, chosen.round, chosen.index)).exists():
                return path
        pattern = f"round*-worker-{worker}.log" if worker else "*.*"
    if found := list(run.logs.glob(pattern)):
        return max(found, key=lambda path: path.stat().st_mtime)
    raise RunError(f"No such log in {run.logs} yet. `frhpc status {run.top}` says why a job waits.")


def follow(run: Run, path: Path, position: int) -> Iterator[bytes]:
    """What is appended to a log, and to its like in later rounds, until the run is over."""
    while True:
        name = re.sub(r"(?<=^round)\d+", lambda number: str(int(number[0]) + 1), path.name)
        has_successor, is_over = name != path.name and (run.logs / name).exists(), run.is_over
        with path.open("rb") as file:  # opened anew, so that a network folder shows new lines
            file.seek(position)
            yield file.read()
            position = file.tell()
        if has_successor:
            path, position = run.logs / name, 0
        elif is_over:
            return
        else:
            time.sleep(0.5)


def _trouble(report: WorkerReport) -> tuple[bool, bool]:
    return report.has_failed, report.state != "ended"
