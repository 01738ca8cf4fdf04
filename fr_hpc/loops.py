"""What lets a checker or a server serve plain calls, notebooks and several event loops."""

import asyncio
import os
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager
from typing import Any, Generic, Self, TypeVar

T = TypeVar("T")

_own_loops: dict[int, asyncio.AbstractEventLoop] = {}  # by process, as a fork keeps no threads
_starting = threading.Lock()


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """Wait for a coroutine from plain code, even under a running event loop.

    All calls share one lasting loop, because an async client's connections belong to the loop that
    opened them.
    """
    with _starting:
        if (loop := _own_loops.get(os.getpid())) is None:
            loop = _own_loops[os.getpid()] = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="frhpc-loop", daemon=True).start()
    future = asyncio.run_coroutine_threadsafe(coroutine, loop)
    try:
        return future.result()
    finally:
        future.cancel()  # After Ctrl-C the work must not go on.


async def all_or_none(coroutines: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Run coroutines together. The first to fail cancels the others, and its error is raised."""
    work = list(coroutines)
    if len(work) == 1:
        return [await work[0]]
    tasks = [asyncio.create_task(coroutine) for coroutine in work]
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        raise


class Lifetime(ABC):
    """`with` and `async with`, for anything that starts and stops."""

    @abstractmethod
    async def _start(self) -> None: ...

    @abstractmethod
    async def _stop(self) -> None:
        """Also called after a start that failed or was cancelled."""

    async def __aenter__(self) -> Self:
        try:
            await self._start()
        except BaseException:
            await self._stop()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stop()

    def __enter__(self) -> Self:
        return run_blocking(self.__aenter__())

    def __exit__(self, *_: object) -> None:
        run_blocking(self._stop())


class PerLoop(Generic[T]):
    """One value for each event loop, since asyncio's locks and futures can't be shared."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._values: dict[asyncio.AbstractEventLoop, T] = {}

    def get(self) -> T:
        loop = asyncio.get_running_loop()
        if loop not in self._values:
            for closed in [other for other in list(self._values) if other.is_closed()]:
                self._values.pop(closed, None)
            self._values[loop] = self._make()
        return self._values[loop]


class Slots:
    """A semaphore whose holders take several places at once, in the order of their asking."""

    def __init__(self, count: int) -> None:
        self.count = self._free = count
        self._waiting: deque[tuple[int, asyncio.Future[None]]] = deque()

    @asynccontextmanager
    async def hold(self, count: int) -> AsyncIterator[None]:
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.append((count, turn))
        self._admit()
        try:
            await turn
            yield
        finally:
            turn.cancel()  # does nothing once it has come
            if not turn.cancelled():
                self._free += count
            self._admit()

    def _admit(self) -> None:
        while self._waiting:
            count, turn = self._waiting[0]
            if not turn.cancelled():
                if count > self._free:
                    return
                self._free -= count
                turn.set_result(None)
            self._waiting.popleft()
