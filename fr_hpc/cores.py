"""How many cores this process may use."""

import contextlib
import math
import os
import sys
from collections.abc import Mapping
from pathlib import Path


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    # A container sees all the host's cores, and is held to a quota. "max" means none.
    with contextlib.suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


def within_thread_limit(threads: int, environment: Mapping[str, str] = os.environ) -> int:
    """`threads`, or fewer where OMP_NUM_THREADS says so, as it does in every job."""
    asked = environment.get("OMP_NUM_THREADS", "")
    return min(threads, int(asked) or threads) if asked.isdecimal() else threads
