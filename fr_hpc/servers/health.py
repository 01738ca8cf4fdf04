"""Whether a running replica is still well.

A frozen vLLM answers /health with 200, so the evidence is a canary: a tiny real request.
"""

import asyncio
import itertools
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from fr_hpc.errors import ServerError
from fr_hpc.models.client import Fault
from fr_hpc.models.client.dialects import Api, Call, Dialect, tokens_in
from fr_hpc.servers.instance import Instance
from fr_hpc.servers.timings import LATEST_API, Meter

if TYPE_CHECKING:
    from fr_hpc.models.client.connection import Connection

T = TypeVar("T")

WAIT_SCALE = 1 / 30  # of a hosted model's waits: ours is close by, and its GPU must not idle
# Of a server that speaks both, decisions make the better judge.
APIS: tuple[Api, ...] = ("systemone", "chat")
_CANARY_TRIES = 10
_CENSUS_S = 10.0
_QUIET_S = 0.5


async def post(connection: "Connection", call: Call[T]) -> tuple[T, tuple[int, int]]:
    """One attempt: the answer, with its prompt and generated tokens."""
    reply = await connection.request(call.route, call.body)
    try:
        return call.read(reply), tokens_in(reply)
    except (LookupError, TypeError, ValueError, AttributeError):
        raise Fault(f"a malformed reply: {reply!r:.200}") from None


class Address(NamedTuple):
    """Where a replica listens. A change in any field makes the clients connect anew."""

    replica: int
    ready_at: float  # tells one start from the next
    url: str
    stall_timeout_s: float
    is_well: bool = True
    reconnects: int = 0


class Health:
    """Watches one instance, from when it is ready until it is found unwell."""

    def __init__(self, instance: Instance, replica: int, dialect: Dialect, meter: Meter) -> None:
        self.instance, self.replica, self._dialect, self._meter = instance, replica, dialect, meter
        url, limit_s = instance.connection.url, instance.stall_timeout_s
        self.address = Address(replica, time.monotonic(), url, limit_s)
        self.on_change: Callable[[], None] = lambda: None  # of its address
        self.trouble: str | None = None
        self._canaries: dict[Api, asyncio.Task[Fault | None]] = {}
        self._answers_at_start = self._answers_seen = meter.answers(replica)
        self._silent_s = 0.0  # waited since any answer, a canary's included
        self._unanswered_s = 0.0  # waited since an answer to a client

    async def canary(self, api: Api) -> Fault | None:
        """Condemns the instance if it fails."""
        return await asyncio.shield(self._start_canary(api))

    async def examine(self) -> None:
        """Condemn it if it is dead or frozen. It gets a canary only if requests wait in vain."""
        if not self.trouble and not await self.instance.is_alive():
            self._condemn("it no longer answers.")
        elif self._silent_s > _QUIET_S and (api := self._api_in_use()):
            await self.canary(api)

    async def require_answers(self, count: int) -> None:
        """After a restart, so that a server that dies of anything gets no record blamed."""
        for api in filter(None, [self._api_in_use()] * count):
            try:
                async with asyncio.timeout(self.instance.stall_timeout_s):
                    fault = await self._probe(api, _CANARY_TRIES)
            except TimeoutError:
                raise ServerError(self._silence()) from None
            if fault and not _is_refusal(fault):
                raise ServerError(f"it fails every request: {fault}.")

    async def find_api(self, server: object) -> Api | None:
        """What it speaks, or None if it turns out to be unwell. `server` is named in the error."""
        faults: dict[Api, Fault] = {}
        for api in APIS:
            if (fault := await asyncio.shield(self._start_canary(api, condemns=False))) is None:
                return api
            faults[api] = fault
        said = "; ".join(map(str, faults.values()))
        if all(fault.lasting_problem() for fault in faults.values()):
            raise ServerError(
                f"{server} answers neither OpenAI chat nor /v1/systemone: {said}. Check its "
                "`model` and `key_env`."
            )
        # A route that refuses the canary itself does exist.
        if found := [api for api, fault in faults.items() if fault.blames_request]:
            return found[-1]
        self._condemn(f"it fails every request: {said}.")
        return None

    async def watch(self) -> str:
        """Return what went wrong, once something has.

        Time is counted in ticks, so that a suspended job doesn't wake to a stall.
        """
        tick_s = min(0.1, self.instance.stall_timeout_s / 10)
        tree = self.instance.tree
        census_s = 0.0
        while not self.trouble:
            await asyncio.sleep(tick_s)
            if tree and tree.has_ended:
                self._condemn("it exited.")
            elif tree and (census_s := census_s + tick_s) > _CENSUS_S:
                census_s = 0
                tree.processes()  # remembers them, for the clean-up after a killed guardian
            has_answered = self._answers_seen > self._answers_at_start
            if self.instance.gpu_uuids is None and has_answered and not self.trouble:
                await self.instance.confirm_gpus()
            self._time_silence(tick_s)
        return self.trouble

    async def close(self) -> None:
        self.trouble = self.trouble or "it was stopped."
        await self.instance.stop()
        await asyncio.gather(*self._canaries.values())

    def _condemn(self, trouble: str) -> None:
        if not self.trouble:
            self.trouble, self.address = trouble, self.address._replace(is_well=False)
            self.on_change()

    def _api_in_use(self) -> Api | None:
        """None while only tasks with an HTTP client of their own have called the server."""
        return (None, *APIS)[int(self._meter.cells[LATEST_API])]

    def _start_canary(self, api: Api, *, condemns: bool = True) -> asyncio.Task[Fault | None]:
        """One canary serves all who ask while it is under way."""
        if api not in self._canaries or self._canaries[api].done():
            sending = self._judge_by_canary(api) if condemns else self._probe(api, tries=4)
            self._canaries[api] = asyncio.create_task(sending)
        return self._canaries[api]

    async def _judge_by_canary(self, api: Api) -> Fault | None:
        answers = self._meter.answers(self.replica)
        fault = await self._probe(api, _CANARY_TRIES)
        if not fault or _is_refusal(fault):
            self._silent_s = 0
        elif self._meter.answers(self.replica) == answers:
            self._condemn(f"it fails every request: {fault}.")
        return fault

    async def _probe(self, api: Api, tries: int) -> Fault | None:
        """Send a canary until it is answered or refused. A busy server has until it stalls."""
        waits = itertools.count()
        while not self.trouble:
            try:
                await post(self.instance.connection, self._dialect.canary(api))
                return None
            except Fault as fault:
                tries -= not fault.is_busy
                if _is_refusal(fault) or not tries:
                    return fault
                await asyncio.sleep(fault.wait_s(next(waits), WAIT_SCALE))
        return Fault(self.trouble, was_sent=False)

    def _time_silence(self, tick_s: float) -> None:
        is_asked = any(not canary.done() for canary in self._canaries.values())
        before, self._answers_seen = self._answers_seen, self._meter.answers(self.replica)
        if self._answers_seen != before or not (is_asked or self._meter.in_flight(self.replica)):
            self._silent_s = self._unanswered_s = 0
            return
        limit_s = self.instance.stall_timeout_s
        self._silent_s += tick_s
        self._unanswered_s += tick_s
        if self._silent_s > limit_s:
            self._condemn(self._silence())
        elif self._unanswered_s > 2 * limit_s:
            # Canaries come back, so it is well but has lost these requests. They are sent again.
            self._unanswered_s = 0
            self.address = self.address._replace(reconnects=self.address.reconnects + 1)
            self.on_change()
        elif self._silent_s > limit_s / 2 and (api := self._api_in_use()):
            self._start_canary(api)

    def _silence(self) -> str:
        limit_s = self.instance.stall_timeout_s
        return f"it answered nothing for {limit_s:g} s. If it is slow, raise `stall_timeout_s`."


def _is_refusal(fault: Fault) -> bool:
    return fault.blames_request or fault.lasting_problem() is not None
