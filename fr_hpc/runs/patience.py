"""Waiting for something, or trying it again, for a bounded time."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from fr_hpc.errors import SchedulerError

log = logging.getLogger(__name__)
T = TypeVar("T")

SCHEDULER_TRIES = 6


def wait_until(condition: Callable[[], object], limit_s: float) -> bool:
    """Ask ever more rarely. Returns whether the condition came true in time."""
    began = time.monotonic()
    while not condition():
        if (waited_s := time.monotonic() - began) > limit_s:
            return False
        time.sleep(min(0.1 + waited_s / 2, 30))
    return True


def patiently(call: Callable[[], T]) -> T:
    """Call again where the scheduler refuses, in case that passes."""
    for failures in range(1, SCHEDULER_TRIES):
        try:
            return call()
        except SchedulerError as error:
            log.warning("%s", error)
            time.sleep(0.25 * 2**failures)
    return call()
