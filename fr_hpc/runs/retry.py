"""Waiting for something, or trying it again, for a bounded time."""

import errno
import logging
import time
from collections.abc import Callable
from typing import TypeVar

from fr_hpc.errors import SchedulerError

log = logging.getLogger(__name__)
T = TypeVar("T")

TRIES = 6  # over 15 s
# What a network file system answers while its server restarts, or a file is replaced elsewhere.
PASSING = (errno.ESTALE, errno.EIO, errno.ETIMEDOUT, errno.EAGAIN, errno.EBUSY)
_GIVEN_UP = "It was tried again, in vain."


def wait_until(condition: Callable[[], object], limit_s: float) -> bool:
    """Ask ever more rarely. Returns whether the condition came true in time."""
    began = time.monotonic()
    while not condition():
        if (waited_s := time.monotonic() - began) > limit_s:
            return False
        time.sleep(min(0.1 + waited_s / 2, 30))
    return True


def may_pass(error: BaseException) -> bool:
    if _GIVEN_UP in getattr(error, "__notes__", ()):  # nested calls must not multiply the wait
        return False
    is_passing = isinstance(error, OSError) and error.errno in PASSING
    return is_passing or isinstance(error, SchedulerError)


def patiently(call: Callable[[], T]) -> T:
    """Call again where the scheduler or the file system fails in a way that may pass."""
    failures = 0
    while True:
        try:
            return call()
        except Exception as error:
            if not may_pass(error):
                raise
            if (failures := failures + 1) == TRIES:
                error.add_note(_GIVEN_UP)
                raise
            log.warning("Trying again after: %s", error)
            time.sleep(0.25 * 2**failures)
