"""Blocking work that concurrent checks share, done in batches off the event loop."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

from fr_hpc.errors import BackendError

Item = TypeVar("Item")
Output = TypeVar("Output")


class Batcher(Generic[Item, Output]):
    """Calls `work` in a thread, on what has gathered since its last call, from any event loop."""

    def __init__(
        self, work: Callable[[list[Item]], Sequence[Output]], batch_size: int, threads: int = 1
    ) -> None:
        self.busy_s = 0.0
        self._work = work
        self._batch_size = batch_size
        self._waiting: deque[tuple[Sequence[Item], Future[list[Output]]]] = deque()
        self._is_called = False  # whether a drain that has yet to begin will see new work
        self._taking = threading.Lock()
        self._thread = ThreadPoolExecutor(threads, thread_name_prefix="frhpc-batch")

    async def run(self, items: Sequence[Item]) -> list[Output]:
        if not items:
            return []
        future: Future[list[Output]] = Future()
        self._waiting.append((items, future))
        # After the loop's other ready tasks, so that calls made together share the first batch.
        try:
            await asyncio.sleep(0)
        except asyncio.CancelledError:
            future.cancel()
            raise
        if not self._is_called:
            self._is_called = True
            self._thread.submit(self._drain)
        return await asyncio.wrap_future(future)

    def _drain(self) -> None:
        self._is_called = False
        while self._waiting:
            calls, size = [], 0
            with self._taking:
                while self._waiting and size < self._batch_size:
                    items, future = self._waiting.popleft()
                    if future.set_running_or_notify_cancel():
                        calls.append((items, future))
                        size += len(items)
            if calls:
                started = time.perf_counter()
                self._answer(calls)
                self.busy_s += time.perf_counter() - started

    def _answer(self, calls: list[tuple[Sequence[Item], Future[list[Output]]]]) -> None:
        try:
            answers = self._work([item for items, _ in calls for item in items])
        except BaseException as error:
            if len(calls) == 1 or isinstance(error, BackendError):
                for _, future in calls:
                    future.set_exception(error)
            else:  # Halve the batch until the fault stays with the call that caused it.
                self._answer(calls[: len(calls) // 2])
                self._answer(calls[len(calls) // 2 :])
            return
        start = 0
        for items, future in calls:
            future.set_result(list(answers[start : start + len(items)]))
            start += len(items)
