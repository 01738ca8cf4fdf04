"""A task process, in which a task's code runs. Its supervisor may kill it at any time."""

import asyncio
import logging
import os
import socket
import sys
import threading
import time
import traceback
import types
from collections.abc import Awaitable, Generator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
import orjson

from fr_hpc.cells import Cells
from fr_hpc.errors import (
    BackendError,
    CheckError,
    FrhpcError,
    ServerLostError,
    StoreError,
    TurnedAwayError,
    UntrustedError,
    first_error,
)
from fr_hpc.models import shared
from fr_hpc.models.client.dialects import Call
from fr_hpc.runs.explaining import NO_ROOM, NO_ROOM_ADVICE, explain
from fr_hpc.runs.job import Job
from fr_hpc.runs.replies import Replies, noting
from fr_hpc.runs.retry import may_pass
from fr_hpc.runs.task import Row, UserTask, load_task
from fr_hpc.runs.worker.attempt import ROW_JSON
from fr_hpc.runs.worker.link import Link
from fr_hpc.servers.client import ServerClient, ServerClients
from fr_hpc.servers.keeper import ServerState
from fr_hpc.servers.spec import ServerSpec
from fr_hpc.servers.timings import Meter

log = logging.getLogger(__name__)
T = TypeVar("T")

# The cells of a process's status: its pid, its exit status plus 256 once it has one, the number of
# the record whose code is running just now, and its task's items done: in all, and of open records.
PID, EXIT, RUNNING, ITEMS, OPEN_ITEMS, STATUS_CELLS = range(6)
OWN_MODELS = "own models"  # beside the task's stages: the time for which they have run
_KEPT_KINDS = (UntrustedError, TurnedAwayError, ServerLostError)  # the supervisor tells them apart
NICENESS = 5
SWITCH_S = 0.1
FOLLOW_THREADS_S = 60  # after a death; it slows the threads' Python code severalfold


class Failure(NamedTuple):
    """Why a record has no result."""

    message: str
    reply: str | None = None  # what a model said
    trace: str = ""
    is_certain: bool = True  # False where a dead server or a scheduler's signal may be the cause
    may_pass: bool = False
    lost_server: bool = False
    is_costly: bool = False  # it took a process or a server with it


@dataclass(slots=True)
class _RunningRecord:
    number: int
    lost_server: bool = False


_record: ContextVar[_RunningRecord | None] = ContextVar("record", default=None)


class _TaskClient(ServerClient):
    async def _send(self, call: Call[T]) -> T:
        try:
            return await super()._send(call)
        except ServerLostError:
            if record := _record.get():  # the task may catch the error, and make a row of it
                record.lost_server = True
            raise


def count_processes(job: Job) -> int:
    """Each needs a record to work on, and a slot of every server."""
    slots = (spec.slots for spec in job.servers.values())
    return min(job.processes or load_task(job).default_processes(), job.in_flight or 1, *slots)


class TaskProcess:
    def __init__(self, job: Job, processes: int, status: Cells, meters: Sequence[Cells]) -> None:
        self._task, self._processes = load_task(job), processes
        self._status, self._meters = status, meters
        self._servers = ServerClients()
        self._task.on_items_done = self._count_items

    async def serve(self, connection: socket.socket) -> None:
        """Do as the supervisor asks until it hangs up."""
        self._link = Link(
            {"start": self._start, "update": self._update, "do": self._do, "vouch": self._vouch}
        )
        await self._link.connect(connection)
        await self._link.listening

    async def _start(
        self, number: int, servers: dict[str, tuple[ServerSpec, ServerState]], is_replacement: bool
    ) -> None:
        job, link = self._task.job, self._link
        if not isinstance(self._task, UserTask):  # whose own threads and programs may need haste
            _share_the_core(job)
        elif is_replacement:
            self._follow_threads()
        if job.share_models or (job.share_models is None and self._processes > 1):
            owner = shared.Owner(partial(link.call, "model"), link.loop, bool(job.share_models))
            shared.share_through(owner)
        for (name, (spec, state)), cells in zip(servers.items(), self._meters, strict=True):
            client = self._servers[name] = _TaskClient(spec, name, Meter(spec, cells))
            client.attach(partial(link.call, "keeper", name), number, self._processes)
            client.update(state)
        try:
            self._handler = await self._task.start(self._servers)
        except Exception as error:
            raise _ending_the_worker(error) from None

    async def _update(self, server: str, state: ServerState) -> None:
        self._servers[server].update(state)

    async def _vouch(self) -> None:
        try:
            await self._task.vouch()
        except Exception as error:
            raise _ending_the_worker(error) from None

    async def _do(
        self, number: int, line: bytes, reused: Row | None, earlier_replies: Path | None
    ) -> tuple[bytes | Failure, tuple[int, bytes], dict[str, float]]:
        """The record's row or failure, its `Ticket.replies`, and the seconds by stage so far."""
        record = orjson.loads(line)
        record_id, failure = record["id"], None
        _record.set(running := _RunningRecord(number))
        noting.set((replies := Replies(), earlier_replies))
        try:
            fields = await self._noting(number, self._handler(record, reused))
        except BaseException as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            fault = _not_the_records_fault(error)
            if isinstance(fault, ServerLostError):  # records may share a request
                running.lost_server = True
            elif fault:
                raise _ending_the_worker(fault) from None
            failure = _failure(error)
        if running.lost_server:
            failure = Failure("Its server died.", is_certain=False, lost_server=True)
        self._status[OPEN_ITEMS] = 0
        row = failure or _row(record_id, fields)
        said = msgspec.json.encode(replies.by_key if isinstance(row, bytes) else {})
        spent = self._task.stage_seconds() | {OWN_MODELS: shared.busy_s()}
        return row, (replies.reused, said), spent

    def _count_items(self, more: int) -> None:
        self._status[ITEMS] += more
        self._status[OPEN_ITEMS] += more

    def _follow_threads(self) -> None:
        """For a while, note the running record at each call in a thread, in case it dies again."""
        until = time.monotonic() + FOLLOW_THREADS_S

        def note(*_: object) -> None:
            if time.monotonic() > until:
                sys.setprofile(None)
            elif record := _record.get():
                self._status[RUNNING] = record.number

        threading.setprofile(note)

    @types.coroutine
    def _noting(self, number: int, work: Awaitable[Any]) -> Generator[Any, Any, Any]:
        """Await `work`, with `number` in the status whenever its code runs."""
        steps = work.__await__()
        resume: Any = steps.send
        value = None
        while True:
            self._status[RUNNING] = number
            try:
                awaited = resume(value)
            except StopIteration as end:
                return end.value
            finally:
                self._status[RUNNING] = 0
            try:
                resume, value = steps.send, (yield awaited)
            except BaseException as error:
                resume, value = steps.throw, error


def _share_the_core(job: Job) -> None:
    """Call it before any thread starts, since on Linux each has a priority of its own."""
    # The supervisor and the servers go first, as a GPU waits for them.
    if job.servers or job.resources.gpus:
        os.nice(NICENESS)
    # Short turns among a process's own threads would cut their batches small.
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
    error = first_error(error)
    if not isinstance(error, FrhpcError) and explain(error) != NO_ROOM_ADVICE:
        log.error("The task failed.", exc_info=error)
    ours = (kind for kind in _KEPT_KINDS if isinstance(error, kind))
    return next(ours, BackendError)(explain(error))
