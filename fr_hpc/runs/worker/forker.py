"""The parent of the task processes: it forks them on request, and leaves nothing of theirs behind.

The supervisor has threads and may hold a GPU, so it can't fork safely. The forker has neither,
which lets it replace a process in milliseconds. It also outlives a supervisor that is killed.
"""

import asyncio
import atexit
import gc
import io
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress

import psutil
from threadpoolctl import threadpool_limits

from fr_hpc.cells import Cells, open_cells
from fr_hpc.cores import usable_cores, within_thread_limit
from fr_hpc.runs.job import Job
from fr_hpc.runs.task import load_task
from fr_hpc.runs.worker.task_process import EXIT, PID, TaskProcess
from fr_hpc.schedulers.environment import THREAD_VARIABLES
from fr_hpc.servers import guardian

WARNINGS = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2)
_GPU_CHECK = "PYTORCH_NVML_BASED_CUDA_CHECK"
_EXIT_S = 1.0  # for a task process to run its exit handlers


class Forker:
    """The supervisor's handle on it. It starts soonest if made before any thread."""

    def __init__(self, job: Job, processes: int) -> None:
        self.job, self.processes = job, processes
        # A program that calls fr_hpc.Worker may have threads, or have used torch's.
        self._launch(can_fork=threading.active_count() == 1 and "torch" not in sys.modules)

    def order(self, descriptors: Sequence[int]) -> None:
        """`descriptors` are the new process's socket, its status and the servers' meters."""
        try:
            socket.send_fds(self._orders, [b"+"], descriptors)
        except ConnectionError:  # it was killed
            self.close()
            self._launch(can_fork=False)
            socket.send_fds(self._orders, [b"+"], descriptors)

    def close(self) -> None:
        """Returns once every task process, and all that it started, has ended."""
        with suppress(OSError):
            self._orders.shutdown(socket.SHUT_RDWR)
        self._orders.close()
        with suppress(psutil.Error):
            self._process.resume()
            self._process.wait(15)

    def _launch(self, *, can_fork: bool) -> None:
        self._orders, theirs = socket.socketpair()
        supervisor = os.getpid()
        with theirs:
            if not can_fork:
                # Through a pipe, since a job may hold secrets and `ps` shows the arguments.
                command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
                started = psutil.Popen(command, pass_fds=[theirs.fileno()], stdin=subprocess.PIPE)
                with started.stdin as pipe:
                    pickle.dump((sys.path, sys.argv), pipe)
                    pickle.dump((self.job, self.processes, supervisor), pipe)
                self._process: psutil.Process = started
                return

            def serve() -> None:
                self._orders.close()
                _ForkServer(theirs, self.job, self.processes, supervisor).serve()

            self._process = psutil.Process(_fork(serve))


class _ForkServer:
    def __init__(self, orders: socket.socket, job: Job, processes: int, supervisor: int) -> None:
        self._orders, self._job, self._count, self._supervisor = orders, job, processes, supervisor
        self._children: dict[int, tuple[socket.socket, Cells]] = {}
        self._wakeups, self._waker = socket.socketpair()
        self._job_group = os.getpgrp()
        self._may_preload = self._count > 1

    def serve(self) -> None:
        guardian.adopt_orphans()
        os.setpgid(0, 0)  # so that it survives a kill of the job's group, and can clear up
        for number in (*WARNINGS, signal.SIGHUP):
            signal.signal(number, self._pass_on)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._waker.setblocking(False)
        signal.set_wakeup_fd(self._waker.fileno(), warn_on_full_buffer=False)
        if self._count > 1:
            threads = max(1, within_thread_limit(usable_cores()) // self._count)
            os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(threads)))
            threadpool_limits(threads)  # for libraries that have read those already
        try:
            self._take_orders()
        finally:
            deadline = time.monotonic() + _EXIT_S
            while self._children and time.monotonic() < deadline:
                time.sleep(0.005)
                self._reap()
            for pid in self._children:
                os.kill(pid, signal.SIGKILL)
            self._children.clear()
            self._end_strays()
            self._reap()

    def _pass_on(self, number: int, _: object) -> None:
        """A scheduler may signal any process of a job. What follows is the supervisor's choice."""
        with suppress(ProcessLookupError):
            os.kill(self._supervisor, number)

    def _take_orders(self) -> None:
        # A forked copy of the supervisor would keep the socket open, hence the look at our parent.
        while os.getppid() == self._supervisor:
            readable = select.select([self._orders, self._wakeups], [], [], 1)[0]
            if self._wakeups in readable:
                self._wakeups.recv(4096)
            self._reap()
            if self._orders in readable:
                most = 2 + len(self._job.servers)
                if not (descriptors := socket.recv_fds(self._orders, 1, most)[1]):
                    return
                self._preload()
                self._fork_child(*descriptors)

    def _preload(self) -> None:
        """The task processes then share one import of the task's libraries, and its memory."""
        if not self._may_preload:
            return
        self._may_preload = False
        # A process that has asked CUDA itself for a GPU leaves its forks unable to use one.
        os.environ[_GPU_CHECK], before = "1", os.environ.get(_GPU_CHECK, "0")
        with suppress(Exception):  # each of them will meet the fault again, and report it
            load_task(self._job).preload()
        os.environ[_GPU_CHECK] = before

    def _fork_child(self, link: int, *files: int) -> None:
        connection, (status, *meters) = socket.socket(fileno=link), map(open_cells, files)
        for descriptor in files:
            os.close(descriptor)

        def be_task_process() -> None:
            guardian.die_with_parent()
            os.setpgid(0, self._job_group)
            guardian.adopt_orphans()  # so that the task's daemons count as this process's
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            others = (other for other, _ in self._children.values())
            for inherited in (self._orders, self._wakeups, self._waker, *others):
                inherited.close()
            os.register_at_fork(after_in_child=_restore_signals)
            connection.set_inheritable(False)
            # Not asyncio.run, which would wait for threads that a task has left behind.
            loop = asyncio.new_event_loop()
            process = TaskProcess(self._job, self._count, status, meters)
            loop.run_until_complete(process.serve(connection))
            _tidy_up()

        status[PID] = pid = _fork(be_task_process)
        self._children[pid] = connection, status

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] in self._children:
                    connection, status = self._children.pop(ended[0])
                    status[EXIT] = os.waitstatus_to_exitcode(ended[1]) + 256
                    # Only now does the supervisor see the end, so the status is there to read.
                    with connection, suppress(OSError):
                        connection.shutdown(socket.SHUT_RDWR)
                    self._end_strays()

    def _end_strays(self) -> None:
        """End what dead task processes have left behind. Those are our children now."""

        def find() -> set[psutil.Process]:
            children = psutil.Process().children()
            return guardian.living(child for child in children if child.pid not in self._children)

        guardian.clear(find)


def _fork(work: Callable[[], None]) -> int:
    """Run `work` in a child, which never returns into its parent's code."""
    sys.stdout.flush()
    sys.stderr.flush()
    if pid := os.fork():
        return pid
    status = 1
    try:
        atexit._clear()
        gc.freeze()  # the collector would write to, and so copy, every inherited page
        work()
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def _restore_signals() -> None:
    """A task's own forks, such as those of a multiprocessing pool, must end when told to."""
    for number in (*WARNINGS, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def _tidy_up() -> None:
    """What Python does for a program at its exit, and `os._exit` leaves out."""
    atexit._run_exitfuncs()
    writers = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
    opened = [each for each in gc.get_objects() if type(each) in writers]
    for file in (*opened, sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            file.flush()


if __name__ == "__main__":
    orders = socket.socket(fileno=int(sys.argv[1]))
    sys.path, sys.argv = pickle.load(sys.stdin.buffer)
    _ForkServer(orders, *pickle.load(sys.stdin.buffer)).serve()
