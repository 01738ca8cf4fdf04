"""The part of `frhpc check` that runs a worker's own parts: its keepers and its task processes."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path

import orjson

from fr_hpc.errors import CheckError, first_error
from fr_hpc.loops import all_or_none
from fr_hpc.models import gpus
from fr_hpc.runs.explaining import explain
from fr_hpc.runs.findings import Forecast, Report
from fr_hpc.runs.job import Job
from fr_hpc.runs.task import Note, Record, Row, load_task
from fr_hpc.runs.worker.forker import Forker
from fr_hpc.runs.worker.handle import Ticket
from fr_hpc.runs.worker.pool import ProcessPool
from fr_hpc.runs.worker.task_process import count_processes
from fr_hpc.servers import ServerSpec, launch, node
from fr_hpc.servers.keeper import Keeper
from fr_hpc.servers.keepers import Keepers
from fr_hpc.servers.kinds import Place

_FEED_S = 30
_LONGEST_STEP_S = 300


class _ReportingKeepers(Keepers):
    """A check wants every problem, so a server that doesn't start leaves the others going."""

    report: Report

    async def _start_one(self, keeper: Keeper, places: list[Place]) -> None:
        subject = f"server {keeper.name}"
        with self.report.trying(subject):
            await keeper.start(places)
            timings = keeper.timings()
            self.report.startup_s[subject] = timings.startup_s
            where = f" on {', '.join(timings.gpus)}" if timings.gpus else ""
            self.report.passed(subject, f"Ready after {timings.startup_s:.1f} s{where}.")


async def try_worker(
    report: Report, job: Job, folder: Path, records: int, sample: list[Record], note: Note
) -> None:
    """Everything that the problems found so far still allow."""
    processes = count_processes(job)
    keepers = _ReportingKeepers(_startable(report, job), folder / "server", processes)
    keepers.report, to_check = report, None
    async with AsyncExitStack() as stack:
        if keepers:
            note(f"Starting the servers: {', '.join(keepers)}...")
        with report.trying("servers"):
            await stack.enter_async_context(keepers)
        up = {name for name, keeper in keepers.items() if keeper.state.addresses}
        note("Starting the task, and loading its models...")
        with report.trying("task"):
            if not report.has_problem("weights", "servers"):
                to_check = await asyncio.to_thread(load_task(job).job_to_check, report, up, folder)
            if to_check is None:
                report.skipped("task", "Not started, because of the problems above.")
        if report.has_problem("input", "store", "GPUs", *(f"server {n}" for n in job.servers)):
            sample = []
        if to_check:
            for name in keepers.keys() - up:
                await keepers.pop(name).stop()
            forker = Forker(to_check, processes)
            stack.callback(forker.close)
            await _use_pool(report, ProcessPool(forker, keepers), forker, sample, note)
        if not any(finding.subject == "sample" for finding in report.findings):
            report.skipped("sample", "No records were tried, so there is no forecast.")
        if restarts := sum(keeper.timings().restarts for keeper in keepers.values()):
            report.failed("servers", f"Restarts: {restarts}. The logs say why.")
    if report.records_per_s:
        report.forecast = _forecast(job, records, report.records_per_s, report.startup_s)


def _startable(report: Report, job: Job) -> dict[str, ServerSpec]:
    allocated = len(gpus.allocation())
    specs = {}
    for name, spec in job.servers.items():
        if max(spec.positions(job.resources.gpus), default=-1) >= allocated:
            report.skipped(f"server {name}", "Not started, for lack of its GPU.")
        elif not report.has_problem(f"server {name}"):
            specs[name] = spec
            if spec.positions(allocated):
                for problem in node.problems(spec, launch.find_program(spec.server_kind)):
                    report.failed(f"node, for server {name}", problem)
    return specs


async def _use_pool(
    report: Report, pool: ProcessPool, forker: Forker, sample: list[Record], note: Note
) -> None:
    """A fault that would end a worker is the problem of the step that it interrupts."""
    task, step, began = load_task(forker.job), "task", time.monotonic()
    try:
        async with asyncio.TaskGroup() as tasks:
            await pool.start(tasks)
            while len(pool.ready) < forker.processes:
                await asyncio.sleep(0.02)
            report.startup_s[step] = startup_s = time.monotonic() - began
            report.passed(step, f"{task.job.task} is ready after {startup_s:.1f} s.")
            step = "known claims" if task.has_verdicts else "known results"
            with report.trying(step):
                checking = task.check_results(report, partial(_row_for, pool))
                await asyncio.wait_for(checking, _LONGEST_STEP_S)
            step = "sample"
            if sample:
                note(f"Timing a sample of the input, for up to {_FEED_S} s...")
                await _time_sample(report, pool, sample, task.job.in_flight or 1)
            pool.stop()
    except Exception as error:
        report.failed(step, explain(first_error(error)))


async def _row_for(pool: ProcessPool, record: Record, reused: Row | None = None) -> Row:
    pool.submit(ticket := Ticket(orjson.dumps(record), reused))
    if not isinstance(result := await ticket.result, bytes):
        raise CheckError(result.message if result else "The check has ended.")
    row: Row = orjson.loads(result)
    return row


async def _time_sample(
    report: Report, pool: ProcessPool, sample: list[Record], in_flight: int
) -> None:
    began, waiting = time.monotonic(), iter(sample)
    errors: list[str] = []
    done = 0

    async def work() -> None:
        nonlocal done
        while time.monotonic() - began < _FEED_S and (record := next(waiting, None)):
            try:
                await _row_for(pool, record)
                done += 1
            except CheckError as error:
                errors.append(f"record {record['id']!r}: {error}")

    with suppress(TimeoutError):
        await asyncio.wait_for(all_or_none(work() for _ in range(in_flight)), _LONGEST_STEP_S)
    elapsed_s = time.monotonic() - began
    if errors:
        report.failed("sample", f"{len(errors)} of {done + len(errors)} failed, first {errors[0]}")
    elif not done:
        report.failed("sample", f"No record finished in {elapsed_s:.0f} s. Lower `in_flight`.")
    else:
        report.passed("sample", f"{done:,} records in {elapsed_s:.1f} s.")
    report.records_per_s = (done + len(errors)) / elapsed_s if done else None


def _forecast(job: Job, records: int, rate: float, startup_s: Mapping[str, float]) -> Forecast:
    workers = min(job.resources.workers, records)
    # A worker loads its task while its servers start.
    hours = (max(startup_s.values()) + records / rate / workers) / 3600
    return Forecast(records, workers, hours, hours * workers, hours * workers * job.resources.gpus)
