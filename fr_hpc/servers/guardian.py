"""The parent of one server: it ends the server's whole tree, however the worker ends.

Run as a script, it reads one line of JSON from the worker and starts the server. It clears up when
the server exits, when the worker writes again, or when the pipe closes because the worker is dead.
"""

import ctypes
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import psutil

_GRACE_S = 4.0
_GIVE_UP_S = 60.0  # a process stuck in a driver or on NFS survives even SIGKILL
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def living(processes: Iterable[psutil.Process]) -> set[psutil.Process]:
    """Those that still run. psutil knows a reused process id by its start time."""
    found = set()
    for process in processes:
        with suppress(psutil.Error):
            # A zombie can have threads that are still giving back memory.
            is_over = process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
            if process.is_running() and not is_over:
                found.add(process)
    return found


def clear(find: Callable[[], set[psutil.Process]]) -> None:
    """Signal what `find` returns until nothing is left: TERM again and again, and then KILL."""
    began = time.monotonic()
    next_term_s = 0.0
    while (processes := find()) and (waited_s := time.monotonic() - began) < _GIVE_UP_S:
        for process in processes:
            with suppress(psutil.Error):
                # Python's resource tracker frees shared memory once the others have gone.
                is_late = waited_s > _GRACE_S + 2
                if is_late or (waited_s > _GRACE_S and not _is_tracker(process)):
                    process.kill()
                elif waited_s >= next_term_s:  # vLLM loses a TERM that comes while it loads
                    process.terminate()
                    process.resume()
        if waited_s >= next_term_s:
            next_term_s += 1
        time.sleep(0.02)


def _is_tracker(process: psutil.Process) -> bool:
    return any("multiprocessing.resource_tracker" in word for word in process.cmdline())


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def adopt_orphans() -> None:
    """Orphans become our children, so neither setsid nor a double fork lets one escape."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _main() -> None:
    # A scheduler signals every process of a job; what a warning means is the worker's decision.
    # Handlers, because a server would inherit SIG_IGN.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda *_: None)
    adopt_orphans()
    # Unbuffered, so that an early request to stop stays in the pipe.
    line = open(0, "rb", buffering=0, closefd=False).readline()  # noqa: SIM115
    order = json.loads(line)
    tree: set[psutil.Process] = set()

    def find() -> set[psutil.Process]:
        nonlocal tree
        # Two looks, since a process that forks and exits can slip through one.
        for _ in range(2):
            if tree := living(tree | set(psutil.Process().children(recursive=True))):
                break
        return tree

    try:
        server = subprocess.Popen(
            order["command"],
            env=order["variables"],
            cwd=order["folder"],
            stdin=subprocess.DEVNULL,
            process_group=0,
            preexec_fn=die_with_parent,
        )
        # A forked copy of the worker would keep the pipe open, hence the look at our parent.
        while server.poll() is None and os.getppid() == order["worker"]:
            if select.select([0], [], [], 0.1)[0]:
                break
            if sys.platform != "linux":  # no subreaper there, so remember them in good time
                find()
        if server.returncode is not None:
            print(f"frhpc: the server exited with status {server.returncode}", flush=True)
    except OSError as error:
        print(f"frhpc: can't run the server: {error}", flush=True)
    finally:
        clear(find)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        shutil.rmtree(order["scratch"], ignore_errors=True)


if __name__ == "__main__":
    _main()
