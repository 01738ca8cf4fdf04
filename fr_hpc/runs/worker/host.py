"""A host: the process in which a task's code runs. Its supervisor may kill it at any time."""

import asyncio
import logging
import mmap
import os
import socket
import sys
import traceback
import types
from collections.abc import Awaitable, Generator, Mapping
from functools import partial
from typing import Any, NamedTuple

import orjson

from fr_hpc.errors import (
    BackendError,
    CheckError,
    FrhpcError,
    StoreError,
    TurnedAwayError,
    UntrustedError,
)
from fr_hpc.models import shared
from fr_hpc.runs.job import Job
from fr_hpc.runs.retry import may_pass
from fr_hpc.runs.state.directory import NO_ROOM, NO_ROOM_ADVICE, explain
from fr_hpc.runs.task import Row, UserTask, load_task
from fr_hpc.runs.worker.attempt import ROW_JSON
from fr_hpc.runs.worker.link import BlockingLink, Handlers, Link
from fr_hpc.runs.worker.remote import RemoteServer, RemoteServers

log = logging.getLogger(__name__)

# A host's notepad is shared memory, which the supervisor can read when the host is stuck or dead.
# It holds the host's pid, its exit status plus 256 once it has one, the record that its event
# loop is running just now, and the milliseconds for which its own models have run.
PID, EXIT, RUNNING, MODELS_MS = range(4)
NOTEPAD_BYTES = 32
NICENESS = 5
SWITCH_S = 0.1


class Failure(NamedTuple):
    """Why a record has no result."""

    message: str
    reply: str | None = None  # what a model said
    trace: str = ""
    is_certain: bool = True  # False where a dead server or a scheduler's signal may be the cause
    may_pass: bool = False
    cost_a_host: bool = False


def count_hosts(job: Job) -> int:
    return min(job.processes or load_task(job).default_processes(), job.in_flight or 1)


def open_notepad(descriptor: int) -> "memoryview[int]":
    return memoryview(mmap.mmap(descriptor, NOTEPAD_BYTES)).cast("q")


class Host:
    def __init__(self, job: Job, notepad: "memoryview[int]") -> None:
        self._task, self._notepad = load_task(job), notepad

    async def serve(self, connection: socket.socket, blocking: socket.socket) -> None:
        """Do as the supervisor asks until it hangs up."""
        self._blocking = BlockingLink(blocking)
        self._connected = asyncio.Event()
        handlers: Handlers = {"start": self._start, "do": self._do, "vouch": self._vouch}
        self._link = await Link.over(connection, handlers)
        self._connected.set()
        await self._link.lost.wait()

    async def _start(self) -> None:
        await self._connected.wait()
        job = self._task.job
        if not isinstance(self._task, UserTask):  # whose own threads and programs may need haste
            _share_the_core(job)
        if job.share_models or (job.share_models is None and count_hosts(job) > 1):
            call = partial(self._link.call, "network")
            shared.share_through(shared.Owner(call, self._link.loop, bool(job.share_models)))
        servers = RemoteServers(
            (name, RemoteServer(name, spec, self._link, self._blocking))
            for name, spec in job.servers.items()
        )
        try:
            self._handler = await self._task.start(servers)
        except Exception as error:
            raise _ending_the_worker(error) from None

    async def _vouch(self) -> None:
        try:
            await self._task.vouch()
        except Exception as error:
            raise _ending_the_worker(error) from None

    async def _do(
        self, number: int, line: bytes, reused: Row | None
    ) -> tuple[bytes | Failure, dict[str, float]]:
        """The record's row or failure, and the task's seconds by stage so far."""
        record = orjson.loads(line)
        record_id, outcome = record["id"], None
        try:
            result = await self._noting(number, self._handler(record, reused))
        except BaseException as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            if fault := _not_the_records_fault(error):
                raise _ending_the_worker(fault) from None
            outcome = _failure(error)
        self._notepad[MODELS_MS] = int(1000 * shared.busy_s())
        return outcome or _row(record_id, result), self._task.stage_seconds()

    @types.coroutine
    def _noting(self, number: int, work: Awaitable[Any]) -> Generator[Any, Any, Any]:
        """Await `work`, with `number` on the notepad whenever its code runs."""
        steps = work.__await__()
        resume: Any = steps.send
        value = None
        while True:
            self._notepad[RUNNING] = number
            try:
                awaited = resume(value)
            except StopIteration as end:
                return end.value
            finally:
                self._notepad[RUNNING] = 0
            try:
                resume, value = steps.send, (yield awaited)
            except BaseException as error:
                resume, value = steps.throw, error


def _share_the_core(job: Job) -> None:
    """Call it before any thread starts, since on Linux each has a priority of its own."""
    # The supervisor and the servers go first, as a GPU waits for them.
    if job.servers or job.resources.gpus:
        os.nice(NICENESS)
    # Short turns among a host's own threads would cut their batches small.
    sys.setswitchinterval(SWITCH_S)


def _row(record_id: object, fields: object) -> bytes | Failure:
    if not isinstance(fields, Mapping):
        return Failure(f"The task returned {type(fields).__name__}; it must return a dict.")
    ours = {"id": record_id, "status": "ok"}
    row = {**ours, **fields, **ours}
    try:
        for key, value in ours.items():
            if fields.get(key, value) != value:
                row[f"task_{key}"] = fields[key]
        return orjson.dumps(row, option=ROW_JSON)
    except (TypeError, ValueError) as error:
        return Failure(f"The task's result is not JSON: {error}")


def _failure(error: BaseException) -> Failure:
    message = f"{type(error).__name__}: {error}"
    if isinstance(error, CheckError):
        return Failure(message, error.reply)
    trace = "" if isinstance(error, FrhpcError) else "".join(traceback.format_exception(error))
    return Failure(message, trace=trace, is_certain=False, may_pass=may_pass(error))


def _not_the_records_fault(error: BaseException) -> BaseException | None:
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, map(_not_the_records_fault, error.exceptions)), None)
    is_disk_full = isinstance(error, OSError) and error.errno in NO_ROOM
    return error if is_disk_full or isinstance(error, BackendError | StoreError) else None


def _ending_the_worker(error: BaseException) -> BackendError:
    """The error as one of ours, since the supervisor can't import the task's own classes."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if not isinstance(error, FrhpcError) and explain(error) != NO_ROOM_ADVICE:
        log.error("The task failed.", exc_info=error)
    ours = (kind for kind in (UntrustedError, TurnedAwayError) if isinstance(error, kind))
    return next(ours, BackendError)(explain(error))
