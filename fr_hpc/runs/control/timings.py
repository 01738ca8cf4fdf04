"""The merged timing report: where the time and the GPU-hours went, and what to change."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from fr_hpc.runs.control.rounds import Round
from fr_hpc.runs.state.directory import Run
from fr_hpc.runs.state.heartbeat import WorkerReport, software_used
from fr_hpc.runs.task import Shares
from fr_hpc.schedulers.script import fill
from fr_hpc.servers.timings import ServerTimings


class Effort(NamedTuple):
    """For each worker's name: how many records it started, and how many gave the result a row."""

    started: Counter[str]
    kept: Counter[str]


class Hours(msgspec.Struct):
    """`allocated` is the sum of the others."""

    allocated: float = 0.0
    startup: float = 0.0
    useful: float = 0.0
    redone: float = 0.0
    idle: float = 0.0


class WorkerTimings(msgspec.Struct):
    name: str
    round: int
    index: int
    node: str
    gpus: int
    queue_wait_s: float
    start_s: float  # since the run was submitted
    startup_s: float
    useful_s: float
    redone_s: float
    idle_s: float
    elapsed_s: float
    records: int
    peak_host_mb: float
    cpu_s: float
    reason: str | None  # why it ended early
    gpu_use: list[tuple[float, float]]  # (seconds since its start, mean use of its GPUs)


class ServerSummary(msgspec.Struct):
    starts: int
    startup_s: float  # the mean
    restarts: int
    busy_share: float  # of its time up, with a request in flight
    slot_share: float  # of its `concurrency`, in use
    overlap_share: float  # of its busy time, while another server was busy too
    requests: int
    prompt_tokens: int
    generated_tokens: int
    latency_s: dict[str, float]
    gpus: list[str]


class GpuSummary(msgspec.Struct):
    name: str
    servers: list[str]
    mean_use: float
    peak_mb: float


class Timings(msgspec.Struct):
    records: int
    slices: int
    rounds: int
    wall_s: float
    queue_wait_s: float  # the mean
    records_per_s: float
    gpu_hours: Hours
    worker_hours: Hours
    stages_s: dict[str, float]
    servers: dict[str, ServerSummary]
    gpus: dict[str, GpuSummary]  # by UUID
    peak_host_mb: float
    workers: list[WorkerTimings]
    bottleneck: str = ""
    waits: dict[str, float] = {}  # the share of the working time for which each part was taken
    shares: dict[str, Shares] = {}
    software: dict[str, list[str]] = {}  # the versions that the workers used


def merge_timings(
    run: Run, rounds: Sequence[Round], reports: Sequence[WorkerReport], effort: Effort
) -> Timings:
    began_at = rounds[0].submitted_at if rounds else run.manifest.created_at
    submitted = {round_.number: round_.submitted_at for round_ in rounds}
    workers = [_worker(r, began_at, submitted.get(r.round, began_at), effort) for r in reports]
    wall_s = max((w.start_s + w.elapsed_s for w in workers), default=time.time() - began_at)
    stages: Counter[str] = Counter()
    for report in reports:
        stages.update(report.stages)
    timings = Timings(
        records=run.manifest.records,
        slices=run.slices,
        rounds=len({report.round for report in reports}),
        wall_s=wall_s,
        queue_wait_s=_share(sum(worker.queue_wait_s for worker in workers), len(workers)),
        records_per_s=_share(run.manifest.records, wall_s),
        gpu_hours=_hours(workers, run.job.resources.gpus),
        worker_hours=_hours(workers, 1),
        stages_s=dict(stages),
        servers=_servers(reports),
        gpus=_gpus(reports),
        peak_host_mb=max((worker.peak_host_mb for worker in workers), default=0.0),
        workers=workers,
        software=software_used(run),
    )
    timings.waits = _waits(reports, timings.servers)
    return timings


def timings_page(timings: Timings) -> str:
    """A run's TIMINGS.md: timings.json for a person."""
    return fill(
        "timings_page.md", [Path(__file__).parent], run=timings, f=format, workers_listed=100
    )


def describe_worker(report: WorkerReport, submitted_at: float) -> dict[str, Any]:
    """What a worker has done and used so far, for the timing report of a slice."""
    return {
        "name": report.name,
        "node": report.node,
        "queue_wait_s": max(0.0, report.started_at - submitted_at),
        "startup_s": report.ready_s,
        "elapsed_s": report.elapsed_s,
        "records": report.records,
        "stages_s": report.stages,
        "servers": _servers([report]),
        "gpus": _gpus([report]),
        "peak_host_mb": report.usage.peak_host_mb if report.usage else 0.0,
    }


def _worker(
    report: WorkerReport, began_at: float, submitted_at: float, effort: Effort
) -> WorkerTimings:
    startup_s = report.elapsed_s if report.ready_s is None else report.ready_s
    busy_s = max(0.0, min(report.busy_s, report.elapsed_s - startup_s))
    kept = effort.kept[report.name]
    useful_s = busy_s * min(1.0, _share(kept, effort.started[report.name]))
    return WorkerTimings(
        name=report.name,
        round=report.round,
        index=report.index,
        node=report.node,
        gpus=report.gpus,
        queue_wait_s=max(0.0, report.started_at - submitted_at),
        start_s=max(0.0, report.started_at - began_at),
        startup_s=startup_s,
        useful_s=useful_s,
        redone_s=busy_s - useful_s,
        idle_s=report.elapsed_s - startup_s - busy_s,
        elapsed_s=report.elapsed_s,
        records=kept,
        peak_host_mb=report.usage.peak_host_mb if report.usage else 0.0,
        cpu_s=report.usage.cpu_s if report.usage else 0.0,
        reason=report.reason,
        gpu_use=report.gpu_use,
    )


def _hours(workers: Sequence[WorkerTimings], each: int) -> Hours:
    parts = ("elapsed_s", "startup_s", "useful_s", "redone_s", "idle_s")
    return Hours(*(each * sum(getattr(w, part) for w in workers) / 3600 for part in parts))


def _servers(reports: Sequence[WorkerReport]) -> dict[str, ServerSummary]:
    by_name: dict[str, list[ServerTimings]] = {}
    for report in reports:
        for name, timings in report.servers.items():
            if timings.serving_s:
                by_name.setdefault(name, []).append(timings)
    return {name: summarise_server(starts) for name, starts in by_name.items()}


def summarise_server(starts: Sequence[ServerTimings]) -> ServerSummary:
    def total(figure: str) -> Any:
        return sum(getattr(start, figure) for start in starts)

    merged = ServerTimings(latencies=sum((Counter(each.latencies) for each in starts), Counter()))
    return ServerSummary(
        starts=len(starts),
        startup_s=total("startup_s") / len(starts),
        restarts=total("restarts"),
        busy_share=total("busy_s") / total("serving_s"),
        slot_share=_share(total("slot_s"), sum(each.serving_s * each.slots for each in starts)),
        overlap_share=_share(total("overlap_s"), total("busy_s")),
        requests=total("requests"),
        prompt_tokens=total("prompt_tokens"),
        generated_tokens=total("generated_tokens"),
        latency_s={f"p{q}": merged.percentile_s(q / 100) or 0.0 for q in (50, 90, 99)},
        gpus=sorted({gpu for start in starts for gpu in start.gpus}),
    )


def _gpus(reports: Sequence[WorkerReport]) -> dict[str, GpuSummary]:
    gpus: dict[str, GpuSummary] = {}
    samples: Counter[str] = Counter()
    for report in reports:
        for uuid, usage in (report.usage.gpus if report.usage else {}).items():
            gpu = gpus.setdefault(uuid, GpuSummary(usage.name, [], 0.0, 0.0))
            pinned = {name for name, server in report.servers.items() if uuid in server.gpus}
            gpu.servers = sorted({*gpu.servers, *pinned})
            use_sum = gpu.mean_use * samples[uuid] + usage.use_sum
            samples[uuid] += usage.samples
            gpu.mean_use = _share(use_sum, samples[uuid])
            gpu.peak_mb = max(gpu.peak_mb, usage.peak_mb)
    return gpus


def _waits(reports: Sequence[WorkerReport], servers: dict[str, ServerSummary]) -> dict[str, float]:
    seconds: Counter[str] = Counter()
    for report in reports:
        seconds.update(report.waits)
    parts = ("host", "supervisor", "device", "storage")
    shares = {part: min(1.0, _share(seconds[part], seconds["measured"])) for part in parts}
    # A server is up before the task is, and its slots can't be used until then.
    slot_s: dict[str, float] = defaultdict(float)
    offered_s: dict[str, float] = defaultdict(float)
    for report in reports:
        for name, server in report.servers.items():
            slot_s[name] += server.slot_s
            offered_s[name] += server.slots * report.busy_s
    used = (_share(slot_s[name], offered_s[name]) for name in servers)
    return shares | {"server": min(1.0, max(used, default=0.0))}


def _share(part: float, whole: float) -> float:
    return part / whole if whole else 0.0
