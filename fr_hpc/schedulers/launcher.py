"""The detached process that starts one local job's elements and notes how they end."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from fr_hpc.schedulers.local_job import LaunchOrder, LocalJob, ask_to_end

POLL_S = 0.05
KILL_AFTER_S = 30


def wait_for_turn(job: LocalJob, order: LaunchOrder) -> None:
    earlier = [LocalJob(job.folder.parent / job_id) for job_id in order.after]
    while any(status.state.alive for other in earlier for status in other.statuses()):
        if all(map(job.is_cancelled, order.variables)):
            return
        time.sleep(4 * POLL_S)


def run_elements(job: LocalJob, order: LaunchOrder) -> None:
    running = {}
    for index, variables in order.variables.items():
        if not job.is_cancelled(index):
            running[index] = subprocess.Popen(
                order.command, env=os.environ | variables, start_new_session=True
            )
            with contextlib.suppress(OSError):  # on a full disk the element still needs watching
                job.note_start(index, running[index].pid)
    kill_at: dict[int, float] = {}
    while running:
        time.sleep(POLL_S)
        for index, process in list(running.items()):
            if (status := process.poll()) is not None:
                _kill_group(process.pid)
                with contextlib.suppress(OSError):
                    job.note_exit(index, status)
                del running[index]
            elif index not in kill_at:
                if job.is_cancelled(index):
                    ask_to_end(process.pid)
                    kill_at[index] = time.monotonic() + KILL_AFTER_S
            elif time.monotonic() > kill_at[index]:
                _kill_group(process.pid)


def _kill_group(leader: int) -> None:
    """As on a cluster, an element's children end with it. Jobs that it submitted live on."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def main(folder: Path) -> None:
    job = LocalJob(folder)
    order = job.order()
    assert order is not None
    # The submitter waits only for the parent, which first records the child that carries on.
    if child := os.fork():
        job.note_launcher(child)
        os._exit(0)
    wait_for_turn(job, order)
    run_elements(job, order)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
