"""Python's defaults, changed for a host that runs one of our tasks.

A user's function is left as it is: its garbage may hold a GPU's memory, and its threads may need
short turns.
"""

import gc
import os
import sys

from fr_hpc.runs.job import Job

NICENESS = 5
SWITCH_S = 0.1
OBJECTS_BETWEEN_COLLECTIONS = 50_000


def give_way(job: Job) -> None:
    """On a full core, the supervisor and the servers go first, since a GPU waits for them.

    Call it before any thread starts, as on Linux each has a priority of its own.
    """
    if job.servers or job.resources.gpus:
        os.nice(NICENESS)


def settle_in() -> None:
    """Call it once the task has loaded what it keeps."""
    # Records in flight are many objects and little garbage, so frequent searches find none.
    gc.freeze()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    # A host's threads share one core. Short turns would cut their batches small.
    sys.setswitchinterval(SWITCH_S)
