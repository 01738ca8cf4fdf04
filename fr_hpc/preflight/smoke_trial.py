"""The part of `frhpc check` that works as a worker does: start, judge known claims, and time."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from fr_hpc.errors import BackendError
from fr_hpc.loops import all_or_none
from fr_hpc.models import gpus
from fr_hpc.runs.findings import Forecast, Report
from fr_hpc.runs.job import Job
from fr_hpc.runs.state.directory import explain
from fr_hpc.runs.task import Handler, Record, load_task
from fr_hpc.servers import Server, Servers, ServerSpec, launch, node

_FEED_S = 30
_LONGEST_TRIAL_S = 300


class TrialServers(Servers):
    """A check wants every problem, so a server that doesn't start leaves the others going."""

    def __init__(self, specs: Mapping[str, ServerSpec], log_stem: Path, report: Report) -> None:
        super().__init__(specs, log_stem)
        self.ready: dict[str, Server] = {}
        self._report = report

    async def _start_one(self, server: Server) -> None:
        subject = f"server {server.name}"
        with self._report.trying(subject):
            await super()._start_one(server)
            self.ready[server.name] = server
            timings = server.timings()
            self._report.startup_s[subject] = timings.startup_s
            where = f" on {', '.join(timings.gpus)}" if timings.gpus else ""
            self._report.passed(subject, f"Ready after {timings.startup_s:.1f} s{where}.")


async def try_worker(
    report: Report, job: Job, folder: Path, records: int, sample: list[Record]
) -> None:
    """Everything that the problems found so far still allow."""
    allocated = len(gpus.allocation())
    specs = {}
    for name, spec in job.servers.items():
        if max(spec.positions(job.resources.gpus), default=-1) >= allocated:
            report.skipped(f"server {name}", "Not started, for lack of its GPU.")
        elif not report.has_problem(f"server {name}"):
            specs[name] = spec
            if spec.positions(allocated):
                for problem in node.problems(spec, launch.find_program(spec)):
                    report.failed(f"node, for server {name}", problem)
    servers = TrialServers(specs, folder / "server", report)
    async with AsyncExitStack() as stack:
        with report.trying("servers"):
            await stack.enter_async_context(servers)
        handler = None
        with report.trying("task"):
            handler = await _start_task(report, job, servers, folder)
        if handler:
            with report.trying("known results"):
                checking = load_task(job).check_results(report, handler)
                await asyncio.wait_for(checking, _LONGEST_TRIAL_S)
        needs = ["input", "store", "GPUs", *(f"server {name}" for name in job.servers)]
        if handler and sample and not report.has_problem(*needs):
            with report.trying("sample"):
                await _time_sample(report, handler, sample, job.in_flight or 1)
        else:
            report.skipped("sample", "No records were tried, so there is no forecast.")
        if servers.restarts:
            report.failed("servers", f"Restarts: {servers.restarts}. The logs say why.")
    if report.records_per_s:
        report.forecast = _forecast(job, records, report.records_per_s, report.startup_s)


async def _start_task(
    report: Report, job: Job, servers: TrialServers, folder: Path
) -> Handler | None:
    trial = None
    if not report.has_problem("weights", "servers"):
        trial = await asyncio.to_thread(load_task(job).trial_job, report, servers.ready, folder)
    if trial is None:
        report.skipped("task", "Not started, because of the problems above.")
        return None
    task, began = load_task(trial), time.monotonic()
    handler = await task.start(servers)
    report.startup_s["task"] = time.monotonic() - began
    report.passed("task", f"{job.task} is ready after {report.startup_s['task']:.1f} s.")
    return handler


async def _time_sample(
    report: Report, handler: Handler, sample: list[Record], in_flight: int
) -> None:
    began, waiting = time.monotonic(), iter(sample)
    errors: list[str] = []
    done = 0

    async def work() -> None:
        nonlocal done
        while time.monotonic() - began < _FEED_S and (record := next(waiting, None)):
            try:
                await handler(record, None)
                done += 1
            except BackendError:
                raise
            except Exception as error:
                errors.append(f"record {record['id']!r}: {explain(error)}")

    with suppress(TimeoutError):
        await asyncio.wait_for(all_or_none(work() for _ in range(in_flight)), _LONGEST_TRIAL_S)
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
