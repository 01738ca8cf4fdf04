"""A run's TIMINGS.md: timings.json for a person."""

from collections.abc import Iterable

import msgspec

from fr_hpc.runs.control.timings import Timings

WORKERS_LISTED = 100


def timings_page(timings: Timings) -> str:
    hours = [
        (name, *(f"{value:.4f}" for value in msgspec.structs.astuple(split)))
        for name, split in (("GPU", timings.gpu_hours), ("Worker", timings.worker_hours))
    ]
    stages = [(stage, f"{seconds:.1f}") for stage, seconds in timings.stages_s.items()]
    servers = [
        (
            name,
            f"{server.startup_s:.1f}",
            server.restarts,
            *(f"{s:.0%}" for s in (server.busy_share, server.slot_share, server.overlap_share)),
            f"{server.requests:,}",
            f"{server.prompt_tokens:,} / {server.generated_tokens:,}",
            " / ".join(f"{1000 * seconds:.0f}" for seconds in server.latency_s.values()),
        )
        for name, server in timings.servers.items()
    ]
    gpus = [
        (uuid, gpu.name, ", ".join(gpu.servers), f"{gpu.mean_use:.0%}", f"{gpu.peak_mb:,.0f}")
        for uuid, gpu in timings.gpus.items()
    ]
    workers = [
        (
            f"{w.round}.{w.index}",
            w.node,
            *(f"{s:.1f}" for s in (w.queue_wait_s, w.startup_s, w.useful_s, w.redone_s, w.idle_s)),
            f"{w.records:,}",
            f"{w.peak_host_mb:,.0f}",
        )
        for w in timings.workers[:WORKERS_LISTED]
    ]
    unlisted = len(timings.workers) - len(workers)
    sections = [
        "# Timings",
        f"{timings.records:,} records in {timings.wall_s:,.1f} s from submission "
        f"({timings.records_per_s:,.2f} a second). Slices: {timings.slices:,}. "
        f"Rounds: {timings.rounds}. Mean queue wait: {timings.queue_wait_s:,.1f} s.",
        f"**Bottleneck.** {timings.bottleneck}",
        _table("Hours | Allocated | Start-up | Useful | Redone | Idle", hours),
        _table("Stage | Busy s (stages overlap)", stages),
        _table(
            "Server | Start-up s | Restarts | Busy | Slots used | Overlap | Requests "
            "| Tokens in / out | Latency ms p50 / p90 / p99",
            servers,
        ),
        _table("GPU | Model | Servers | Mean use | Peak MB", gpus),
        _table(
            "Round.worker | Node | Queue s | Start-up s | Useful s | Redone s | Idle s | Records "
            "| Peak host MB",
            workers,
        ),
        f"{unlisted:,} more workers are in timings.json." if unlisted else "",
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def _table(header: str, rows: Iterable[Iterable[object]]) -> str:
    lines = [" | ".join(map(str, row)) for row in rows]
    rule = " | ".join("---" for _ in header.split("|"))
    return "\n".join(f"| {line} |" for line in (header, rule, *lines)) if lines else ""
