"""Ctrl-C, and the signals of a closed terminal or a `kill`, at moments of our choosing."""

import signal
import threading
from contextlib import suppress
from typing import Any, Self

from fr_hpc.runs.task import Note


class Interrupts:
    """Inside this block each of those signals raises KeyboardInterrupt, unless it is held.

    They are held while a job is submitted: one that came before its id was saved would leave a
    job that nobody knows of. After the first they are always held, so that tidying up can finish.
    """

    def __init__(self, note: Note) -> None:
        self._note = note
        self._is_held = self._has_come = False
        self._replaced: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                # A program's own handlers stay, and so does nohup.
                if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                    self._replaced[number] = signal.signal(number, self._receive)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._replaced.items():
            signal.signal(number, handler)

    def hold(self) -> None:
        self._is_held = True

    def release(self) -> None:
        self.raise_if_come()
        self._is_held = False

    def raise_if_come(self) -> None:
        if self._has_come:
            raise KeyboardInterrupt

    def _receive(self, *_: object) -> None:
        was_held, self._is_held, self._has_come = self._is_held, True, True
        if not was_held:
            raise KeyboardInterrupt
        with suppress(OSError, RuntimeError):  # the terminal is gone, or is being written to
            self._note("Stopping as soon as the scheduler has answered...")
