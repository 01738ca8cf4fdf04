"""When each worker waited, started up and worked, and how busy its GPUs were, as percentages."""

import math
from statistics import fmean
from typing import NamedTuple

from fr_hpc.runs.control.timings import Timings, WorkerTimings

MAX_LANES = 200
_GPU_POINTS = 120


class Lane(NamedTuple):
    worker: WorkerTimings
    phases: list[tuple[str, float, float]]  # name, left, width
    gpu_line: str  # the points of an SVG polyline in a box of 100 by 100


def lanes_of(timings: Timings) -> list[Lane]:
    """Past MAX_LANES, every n-th worker by its start."""
    workers = sorted(timings.workers, key=lambda worker: (worker.start_s, worker.index))
    step = math.ceil(len(workers) / MAX_LANES) or 1
    return [_lane(worker, 100 / (timings.wall_s or 1)) for worker in workers[::step]]


def _lane(worker: WorkerTimings, scale: float) -> Lane:
    waited_s = min(worker.queue_wait_s, worker.start_s)
    phases = [
        ("queued", worker.start_s - waited_s, waited_s),
        ("starting", worker.start_s, worker.startup_s),
        ("working", worker.start_s + worker.startup_s, worker.elapsed_s - worker.startup_s),
    ]
    step = math.ceil(len(worker.gpu_use) / _GPU_POINTS) or 1
    points = []
    for first in range(0, len(worker.gpu_use), step):
        at_s, use = map(fmean, zip(*worker.gpu_use[first : first + step], strict=True))
        points.append(f"{(worker.start_s + at_s) * scale:.1f},{100 - 100 * use:.0f}")
    scaled = [(name, round(at * scale, 2), round(long * scale, 2)) for name, at, long in phases]
    return Lane(worker, scaled, " ".join(points))
