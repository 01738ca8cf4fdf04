"""A server's tree of processes, under its guardian, as the worker sees it."""

import asyncio
import json
import os
import resource
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from fr_hpc.servers import guardian
from fr_hpc.servers.kinds import HOST
from fr_hpc.servers.launch import Launch


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


def allow_many_open_files() -> None:
    """Each request in flight holds a socket at both ends, and the usual limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 65536 if hard == resource.RLIM_INFINITY else min(hard, 65536)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(0.2)
        # On loopback a socket can meet itself, when the kernel gives it the very port it dials.
        return probe.connect_ex((HOST, port)) == 0 and probe.getsockname()[1] != port


class ProcessTree:
    def __init__(self, launch: Launch, log: Path) -> None:
        self._log, self._scratch = log, launch.scratch
        self._known: set[psutil.Process] = set()
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("ab") as output:
            self._log_start = output.tell()
            # Its own session, so that a SIGKILL to the worker's group leaves it to clear up.
            self._guardian = subprocess.Popen(
                [sys.executable, "-P", guardian.__file__],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self._tell(json.dumps(launch._asdict() | {"worker": os.getpid()}, default=str))

    def _tell(self, line: str) -> None:
        assert self._guardian.stdin
        with suppress(BrokenPipeError, ValueError):  # it has gone, or was stopped before
            self._guardian.stdin.write(line.encode() + b"\n")
            self._guardian.stdin.flush()

    @property
    def has_ended(self) -> bool:
        return self._guardian.poll() is not None

    def processes(self) -> set[psutil.Process]:
        """All that run now. They are remembered, in case the guardian itself gets killed."""
        roots = self._known.copy() if self.has_ended else {psutil.Process(self._guardian.pid)}
        for root in roots:
            with suppress(psutil.Error):
                self._known |= set(root.children(recursive=True))
        self._known = guardian.living(self._known)
        return self._known

    def holds(self, port: int) -> bool:
        """Whether the listener on `port` is one of these processes."""
        for process in self.processes():
            try:
                sockets = process.net_connections("tcp")
            except psutil.AccessDenied:  # a setuid wrapper hides its sockets: ask the other way
                return not _stranger_holds(port, {known.pid for known in self._known})
            except psutil.Error:
                continue
            if any(_listens(each, port) for each in sockets):
                return True
        return False

    def log_tail(self, lines: int = 25) -> str:
        """The last lines that this start wrote."""
        with suppress(OSError), self._log.open("rb") as file:
            file.seek(max(self._log_start, self._log.stat().st_size - 320 * lines))
            return "\n".join(file.read().decode(errors="replace").splitlines()[-lines:])
        return ""

    async def stop(self) -> None:
        """Return once every process has gone, even if cancelled meanwhile."""
        self._tell("stop")
        try:
            while not self.has_ended:
                await asyncio.sleep(0.02)
        finally:
            with suppress(BrokenPipeError), self._guardian:  # closes the pipe and waits
                pass
            guardian.clear(self.processes)
            shutil.rmtree(self._scratch, ignore_errors=True)


def _listens(connection: Any, port: int) -> bool:
    return bool(connection.status == psutil.CONN_LISTEN and connection.laddr.port == port)


def _stranger_holds(port: int, ours: set[int]) -> bool:
    owners = {each.pid for each in psutil.net_connections("tcp") if _listens(each, port)}
    return bool(owners - ours - {None})
