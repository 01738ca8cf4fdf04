"""One host, as its supervisor sees it."""

import os
import signal
import socket
import sys
import tempfile
from contextlib import suppress
from typing import IO

import psutil

from fr_hpc.runs.worker.blame import Ticket, Trial
from fr_hpc.runs.worker.host import EXIT, MODELS_MS, NOTEPAD_BYTES, PID, open_notepad
from fr_hpc.runs.worker.link import Handlers, Link
from fr_hpc.runs.worker.nursery import Nursery


class HostHandle:
    def __init__(self) -> None:
        self.tickets: dict[Ticket, None] = {}  # in the order of their sending
        self.trial: Trial | None = None
        self.is_ready = False
        self.clock_s = self.stopped_s = 0.0  # its time running, and its present suspension
        self.stages: dict[str, float] = {}
        self.timeout: str | None = None  # in words, once it was killed for one
        self._links: list[Link] = []

    async def start(self, nursery: Nursery, handlers: Handlers) -> None:
        pairs = [socket.socketpair() for _ in range(2)]
        with _memory_file() as file, pairs[0][1], pairs[1][1]:
            file.truncate(NOTEPAD_BYTES)
            self.notepad = open_notepad(file.fileno())
            nursery.order_host([*(theirs.fileno() for _, theirs in pairs), file.fileno()])
        for ours, _ in pairs:
            self._links.append(await Link.over(ours, handlers))
        self.link = self._links[0]
        await self.link.call("start")

    @property
    def models_ms(self) -> int:
        return self.notepad[MODELS_MS] if self._links else 0

    def process(self) -> psutil.Process:
        if self.notepad[EXIT] or not self.notepad[PID]:
            raise psutil.NoSuchProcess(self.notepad[PID])
        return psutil.Process(self.notepad[PID])

    def how_it_ended(self) -> str:
        if not self.notepad[EXIT]:
            return "killed"
        status = self.notepad[EXIT] - 256
        return f"exit status {status}" if status >= 0 else f"{signal.strsignal(-status)}"

    def hang_up(self) -> None:
        self.is_ready = False
        for link in self._links:
            link.close()

    def kill(self) -> None:
        with suppress(psutil.Error):
            self.process().kill()
        self.hang_up()


def _memory_file() -> IO[bytes]:
    if sys.platform == "linux":
        return os.fdopen(os.memfd_create("frhpc-notepad"), "r+b")
    return tempfile.TemporaryFile()
