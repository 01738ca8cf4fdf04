"""The part of `frhpc check` that works as a worker does: start, judge known claims, and time."""

import asyncio
import itertools
import time
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import msgspec

from fr_hpc.errors import BackendError
from fr_hpc.loops import all_or_none
from fr_hpc.models import gpus
from fr_hpc.preflight.smoke_report import Forecast, Report, describe
from fr_hpc.runs.job import Job
from fr_hpc.runs.task import Handler, Record, load_task
from fr_hpc.servers import Server, Servers, ServerSpec
from fr_hpc.tasks.factcheck.options import read_options
from fr_hpc.tasks.index import IndexTask

_FEED_S = 30
_LONGEST_TRIAL_S = 300
_SAMPLE_DOCUMENTS = 200
_EVIDENCE = "The Varnby Bridge was opened in 1932. The Varnby Bridge is made of steel."
_KNOWN_CLAIMS = {
    "The Varnby Bridge was opened in 1932.": "supports",
    "The Varnby Bridge was opened in 1987.": "contradicts",
    "A famous poet once wrote a song about Varnby Bridge.": "unrelated",
}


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
    servers = TrialServers(specs, folder / "server", report)
    async with AsyncExitStack() as stack:
        with report.trying("servers"):
            await stack.enter_async_context(servers)
        handler = None
        with report.trying("task"):
            handler = await _start_task(report, job, servers, folder)
        if handler and job.task == "factcheck":
            with report.trying("known claims"):
                await asyncio.wait_for(_judge_known_claims(report, handler), _LONGEST_TRIAL_S)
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
    up = servers.ready
    if job.task == "factcheck":
        job = _around_problems(report, job, up)
        is_possible = read_options(job).judge in up or read_options(job).judge not in job.servers
    else:
        is_possible = len(up) == len(job.servers)
    if not is_possible or report.has_problem("weights", "servers"):
        report.skipped("task", "Not started, because of the problems above.")
        return None
    job, indexing = load_task(job).prepare(folder.parent, lambda _: None)
    if indexing:
        job = await asyncio.to_thread(_with_sample_store, job, indexing, folder / "store")
        report.skipped(
            "store",
            f"Not built yet: the trial searches the first {_SAMPLE_DOCUMENTS} documents at most, "
            "and the forecast leaves out indexing.",
        )
    task, began = load_task(job), time.monotonic()
    handler = await task.start(servers)
    report.startup_s["task"] = time.monotonic() - began
    report.passed("task", f"{job.task} is ready after {report.startup_s['task']:.1f} s.")
    return None if isinstance(task, IndexTask) else handler  # its records would write to the store


def _around_problems(report: Report, job: Job, up: Mapping[str, Server]) -> Job:
    """The known claims need only the judge, so it can be tried whatever else is broken."""
    table = dict(job.factcheck)
    if report.has_problem("store"):
        table |= {"stores": [], "corpus": []}
    if table.get("claims") in job.servers.keys() - up.keys():
        del table["claims"]
    return msgspec.structs.replace(job, factcheck=table)


def _with_sample_store(job: Job, indexing: Job, path: Path) -> Job:
    from fr_hpc.records import read_documents
    from fr_hpc.store.build import build_store

    documents = read_documents(indexing.input, note=lambda _: None)
    model = indexing.index["embedding_model"]
    build_store(
        path, itertools.islice(documents, _SAMPLE_DOCUMENTS), embedding_model=model, corpus=None
    )
    stores = [str(path) if s == indexing.index["store"] else s for s in job.factcheck["stores"]]
    return msgspec.structs.replace(job, factcheck=job.factcheck | {"stores": stores})


async def _judge_known_claims(report: Report, handler: Handler) -> None:
    record = {
        "id": "known-claims",
        "text": " ".join(_KNOWN_CLAIMS),
        "claims": list(_KNOWN_CLAIMS),
        "contexts": [{"id": "bridge", "text": _EVIDENCE}],
    }
    row = await handler(record, None)
    wrong = [
        f'"{claim}" came out as {found["polarity"]}, not {expected}.'
        for (claim, expected), found in zip(_KNOWN_CLAIMS.items(), row["claims"], strict=True)
        if found["polarity"] != expected
    ]
    if wrong:
        fix = "Choose a stronger factcheck.judge, or look at the job's thresholds."
        report.failed("known claims", f'Against "{_EVIDENCE}": {" ".join(wrong)} {fix}')
    else:
        report.passed("known claims", "All three were judged rightly.")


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
                errors.append(f"record {record['id']!r}: {describe(error)}")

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
