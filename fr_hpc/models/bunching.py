"""Join the small calls that an event loop's tasks make at one moment into one larger call."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from fr_hpc.errors import BackendError

# Enough to make the cost of reaching another thread or process small, and well under a batch.
_ROWS_A_BUNCH = 32

Call = Callable[[Sequence[Any]], Awaitable[list[Any]]]


class Bunches:
    """For one event loop. `call` gives an answer for each row."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._open: _Bunch | None = None

    async def run(self, rows: Sequence[Any]) -> list[Any]:
        if not (self._open and self._open.has_room):
            self._open = _Bunch(self._call)
        bunch, start = self._open, len(self._open.rows)
        bunch.rows += rows
        bunch.callers.append(ended := asyncio.get_running_loop().create_future())
        try:
            await ended
            answers = bunch.task.result()
        except BackendError:
            raise
        except Exception:
            if len(rows) == len(bunch.rows):
                raise
            return await self._call(rows)  # the fault may lie in another caller's rows
        finally:
            bunch.callers.remove(ended)
            if not bunch.callers:
                bunch.abandon()
        return answers[start : start + len(rows)]


class _Bunch:
    def __init__(self, call: Call) -> None:
        self.rows: list[Any] = []
        self.callers: list[asyncio.Future[None]] = []  # each can be cancelled alone
        self._is_closed = False
        # A new task starts after those that are ready now, which is when they add their rows.
        self.task = asyncio.create_task(self._send(call))
        self.task.add_done_callback(self._wake)

    @property
    def has_room(self) -> bool:
        return not self._is_closed and len(self.rows) < _ROWS_A_BUNCH

    def abandon(self) -> None:
        self._is_closed = True
        self.task.cancel()

    def _wake(self, _: object) -> None:
        for ended in self.callers:
            if not ended.done():
                ended.set_result(None)

    async def _send(self, call: Call) -> list[Any]:
        self._is_closed = True
        return await call(self.rows)
