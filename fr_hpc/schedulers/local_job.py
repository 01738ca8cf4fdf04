"""A local job's folder, through which any later process can query or cancel it."""

import contextlib
import os
import signal
import socket
from pathlib import Path
from typing import TypeVar

import msgspec
import psutil

from fr_hpc.files import publish
from fr_hpc.schedulers.base import JobStatus, State

T = TypeVar("T")


class LaunchOrder(msgspec.Struct):
    command: list[str]
    after: list[str]
    variables: dict[int, dict[str, str]]  # for each index; a plain job has only 0


class Identity(msgspec.Struct):
    """A process, with its start time because a pid may be used again."""

    host: str
    pid: int
    started_s: float

    @classmethod
    def of(cls, pid: int) -> "Identity":
        # Linux counts from the boot, whose time moves whenever the clock is set.
        since = psutil.boot_time() if psutil.LINUX else 0
        return cls(socket.gethostname(), pid, round(psutil.Process(pid).create_time() - since, 2))

    def state(self) -> State | None:
        """RUNNING or SUSPENDED; None if it has ended, or can't be seen from this machine."""
        with contextlib.suppress(psutil.Error):
            if Identity.of(self.pid) == self:
                status = psutil.Process(self.pid).status()
                if status != psutil.STATUS_ZOMBIE:
                    return State.SUSPENDED if status == psutil.STATUS_STOPPED else State.RUNNING
        return None


class LocalJob:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.id = folder.name
        self.script = folder / "script.sh"
        self.complaints = folder / "launcher.log"

    def write(self, order: LaunchOrder, script: bytes) -> None:
        publish(self.script, script, durable=False)
        self._write("plan", order)

    def order(self) -> LaunchOrder | None:
        return self._read("plan", LaunchOrder)

    def note_launcher(self, pid: int) -> None:
        self._write("launcher", Identity.of(pid))

    def note_start(self, index: int, pid: int) -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            self._write(f"{index}.process", Identity.of(pid))

    def note_exit(self, index: int, status: int) -> None:
        self._write(f"{index}.exit", status)

    def is_cancelled(self, index: int) -> bool:
        return (self.folder / f"{index}.cancel").exists()

    def cancel(self, index: int) -> None:
        """Leave the rest to the launcher, which alone knows whether it is starting the element."""
        (self.folder / f"{index}.cancel").touch()
        process = self._read(f"{index}.process", Identity)
        if not self._is_watched() and process and process.state():
            ask_to_end(process.pid)

    def statuses(self) -> list[JobStatus]:
        order = self.order()
        # Asked before the exits are read, as the launcher writes all of those before it ends.
        watched = self._is_watched()
        return [self._status(order, index, watched) for index in order.variables] if order else []

    def _status(self, order: LaunchOrder, index: int, watched: bool) -> JobStatus:
        process = self._read(f"{index}.process", Identity)
        status = self._read(f"{index}.exit", int)
        reason = ""
        if status is None and process and (seen := process.state()):
            state = seen
        elif status is None and process and watched:
            state = State.RUNNING
        elif self.is_cancelled(index):
            state = State.CANCELLED
        elif status == 0:
            state = State.DONE
        elif status is not None:
            state = State.FAILED
            reason = f"exit {status}" if status > 0 else f"killed by signal {-status}"
        elif watched:
            state, reason = State.PENDING, "it waits for an earlier job" if order.after else ""
        else:
            state, reason = State.FAILED, "its process is gone, or is on another machine"
        return JobStatus(self.id, index or None, state, reason, process.host if process else "")

    def _is_watched(self) -> bool:
        launcher = self._read("launcher", Identity)
        return bool(launcher and launcher.state())

    def _write(self, name: str, value: object) -> None:
        publish(self.folder / f"{name}.json", msgspec.json.encode(value), durable=False)

    def _read(self, name: str, kind: type[T]) -> T | None:
        try:
            return msgspec.json.decode((self.folder / f"{name}.json").read_bytes(), type=kind)
        except (FileNotFoundError, msgspec.DecodeError):  # a power cut can leave it empty
            return None


def ask_to_end(pid: int) -> None:
    """TERM goes to the element alone, which stops its own children in good order."""
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGTERM)
        os.killpg(pid, signal.SIGCONT)
