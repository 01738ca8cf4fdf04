"""`async with` for anything that starts and stops, and a plain `with` on top of it."""

import asyncio
import threading
from abc import ABC, abstractmethod
from collections.abc import Coroutine, Iterable
from concurrent.futures import Future
from typing import Any, Self, TypeVar

T = TypeVar("T")


async def all_or_none(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Like gather, but after a failure or a cancellation none of the work is still running."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        if unfinished := [task for task in tasks if task.cancel()]:
            await asyncio.gather(*unfinished, return_exceptions=True)


class Lifetime(ABC):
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
        """Run on an event loop in a thread of its own."""
        started: Future[None] = Future()
        loop = asyncio.new_event_loop()

        async def live() -> None:
            outer_tasks = asyncio.all_tasks()
            try:
                async with self:
                    started.set_result(None)
                    await asyncio.Event().wait()
            except BaseException as error:
                if not started.done():
                    started.set_exception(error)
            # Other threads' calls must learn that it is over before this loop stops.
            if calls := asyncio.all_tasks() - outer_tasks:
                await asyncio.wait(calls, timeout=5)

        self._life = loop.create_task(live())
        self._thread = threading.Thread(
            target=loop.run_until_complete, args=[self._life], daemon=True
        )
        self._thread.start()
        try:
            started.result()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        loop = self._life.get_loop()
        loop.call_soon_threadsafe(self._life.cancel)
        self._thread.join()
        loop.close()
