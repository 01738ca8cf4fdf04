"""The timing report's one line of advice, from the waits that the workers measured."""

from fr_hpc.runs.control.timings import Timings
from fr_hpc.runs.task import Task

# A part of the worker that is taken for this share of the time sets the pace.
_LIMITING = 0.6
# Task processes may look as busy as a full device or server, but more would gain nothing.
_FULL = 0.9
# Storage's share counts only time in which it kept places empty, so a smaller one matters.
_LIMITING_STORAGE = 0.25


def bottleneck(timings: Timings, task: Task) -> str:
    hours = timings.worker_hours
    if task.job.reuse and not timings.workers:
        return "None: every row was reused."
    if timings.queue_wait_s > max(60, timings.wall_s / 2):
        return "The queue: workers waited longer than they ran. Lower resources.time or workers."
    if hours.redone > hours.allocated / 4:
        lost = hours.redone / hours.allocated
        return f"Lost work: {lost:.0%} of the time. Raise resources.time or lower in_flight."
    if hours.startup > hours.allocated / 2:
        return (
            f"Start-up: {hours.startup / hours.allocated:.0%} of the workers' time. "
            "Give each more records: lower resources.workers or submit more at once."
        )
    if part := _limiting(timings.waits):
        return _explain(part, timings, task)
    return _with_room_everywhere(timings, task)


def _limiting(waits: dict[str, float]) -> str | None:
    fed = max(("device", "server"), key=waits.__getitem__)
    busiest = max(waits, key=waits.__getitem__)
    if waits[fed] >= _FULL:
        return fed
    if waits[busiest] >= _LIMITING:
        # A process that runs a model on its own cores is busy because of that model.
        is_model = busiest == "host" and waits["device"] > 0.75 * waits["host"]
        return "device" if is_model else busiest
    return "storage" if waits["storage"] >= _LIMITING_STORAGE else None


def _explain(part: str, timings: Timings, task: Task) -> str:
    share = f"{timings.waits[part]:.0%}"
    match part:
        case "server":
            name = max(timings.servers, key=lambda name: timings.servers[name].slot_share)
            return (
                f"The server {name}: {share} of its slots were in use. Raise "
                f"servers.{name}.concurrency if its GPU has room, or else its replicas."
            )
        case "device":
            return f"The device: a model ran for {share} of the time. {task.advice('device')}"
        case "host":
            return f"The task processes: busy {share} of the time. {task.advice('processes')}"
        case "supervisor":
            return f"The supervisor: busy with rows {share} of the time. Raise resources.workers."
    return (
        f"Storage: records waited for files {share} of the time. Raise slice_size, or put the run "
        "(--run) and any store on a faster file system."
    )


def _with_room_everywhere(timings: Timings, task: Task) -> str:
    slots = sum(spec.slots for spec in task.job.servers.values())
    if timings.records < slots * len({worker.index for worker in timings.workers}):
        return "The input: too few records to fill the servers' slots. Submit more at once."
    if timings.stages_s and not timings.servers:
        stage = max(timings.stages_s, key=timings.stages_s.__getitem__)
        return f"The {stage} stage: records waited longest there. {task.advice(stage)}"
    if timings.servers:
        return "The worker: its servers had free slots, and its cores were free. Raise in_flight."
    return "The task itself: it waited, while the worker's cores were free. Raise in_flight."
