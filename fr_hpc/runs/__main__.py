"""The program that a job script starts."""

import gc
import logging
import os
import signal
import sys
import threading

from fr_hpc.errors import FrhpcError
from fr_hpc.runs.roles import gather_or_go_on, stand_by, work
from fr_hpc.runs.state.directory import Run


def main(role: str, path: str, round_: str) -> int:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("fr_hpc").setLevel(logging.INFO)
    # With the default, the collector keeps walking the many records in flight.
    gc.set_threshold(50_000, 20, 20)
    # As an exception, so that a gather under way removes its draft.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        run = Run.open(path)
        if role == "gather":
            return gather_or_go_on(run, int(round_))
        if role == "standby":
            return stand_by(run)
        return work(run, int(round_), int(os.environ.get("FRHPC_INDEX", "1")))
    except (FrhpcError, OSError) as error:
        logging.error("%s", error)
        return 1


if __name__ == "__main__":
    status = 1
    try:
        status = main(*sys.argv[1:])
    finally:
        # Python waits for every thread at exit, and a task's thread may never return.
        last_resort = threading.Timer(1, os._exit, [status])
        last_resort.daemon = True
        last_resort.start()
    sys.exit(status)
