"""Requests to one running instance, and the judgement of whether it is still well.

A frozen vLLM answers /health with 200, so the evidence is a canary: a tiny real request.
"""

import asyncio
import itertools
import time
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import TypeVar

from fr_hpc.errors import ServerError
from fr_hpc.models.client import Fault
from fr_hpc.models.client.dialects import Api, Call, Dialect, tokens_in
from fr_hpc.servers.instance import Instance
from fr_hpc.servers.timings import Meter

T = TypeVar("T")
OnDeath = Callable[[int, set[Hashable]], None]  # the answers of its life, and who was waiting

ATTEMPTS = 8  # on a server that is well, before the request gets the blame
WAIT_SCALE = 1 / 30  # of a hosted model's waits: ours is close by, and its GPU must not idle
_CANARY_TRIES = 10
_CENSUS_S = 10.0
_QUIET_S = 0.5
# Of a server that speaks both, decisions make the better judge.
_APIS: tuple[Api, ...] = ("systemone", "chat")


class Channel:
    """Open from the moment an instance is ready until it is found unwell."""

    def __init__(
        self, instance: Instance, dialect: Dialect, meter: Meter, on_death: OnDeath
    ) -> None:
        self.instance = instance
        self.in_flight = 0
        self.trouble: str | None = None
        self.waiting: set[Hashable] = set()  # senders whose request it has got and not answered
        self._dialect, self._meter, self._on_death = dialect, meter, on_death
        self._api: Api = "chat"
        self._canaries: dict[Api, asyncio.Task[Fault | None]] = {}
        self.answers = 0
        self._silent_s = 0.0  # waited since any answer, a canary's included
        self._unanswered_s = 0.0  # waited since an answer to a caller

    def condemn(self, trouble: str) -> None:
        if not self.trouble:
            self.trouble = trouble
            self._on_death(self.answers, self.waiting)

    async def send(self, call: Call[T], sender: Hashable) -> T:
        """One attempt. If it fails, a canary shows whether the server is to blame."""
        self._api, began = call.api, time.monotonic()
        self.waiting.add(sender)
        try:
            with self._meter.request():
                value, tokens = await self._post(call)
        except Fault as fault:
            if not fault.was_sent or fault.is_busy:
                self.waiting.discard(sender)
            raise await self._diagnose(fault, call.api, time.monotonic() - began) from None
        self._unanswered_s = 0
        self._meter.count_answer(time.monotonic() - began, *tokens)
        return value

    async def prove(self, api: Api, canaries: int) -> None:
        """Send canaries in turn. If it survives them, a death that follows had another cause."""
        for _ in range(canaries):
            await asyncio.shield(self._canary(api))

    async def examine(self) -> None:
        """Condemn it if it is dead or frozen. It gets a canary only if requests wait in vain."""
        if not self.trouble and not await self.instance.is_alive():
            self.condemn("it no longer answers.")
        elif self.in_flight and self._silent_s > _QUIET_S:
            await self.prove(self._api, 1)

    async def _diagnose(self, fault: Fault, api: Api, waited_s: float) -> Fault:
        if fault.blames_request:
            return replace(fault, is_endpoint_well=True)
        if fault.is_busy and self.in_flight:
            return replace(fault, cost=0)
        canary = await asyncio.shield(self._canary(api))
        if canary and canary.lasting_problem():
            return canary
        if self.trouble or not fault.was_sent:
            return replace(fault, cost=0)
        has_stalled = waited_s > self.instance.stall_timeout_s
        return replace(fault, cost=ATTEMPTS // 2 if has_stalled else 1, is_endpoint_well=True)

    async def _post(self, call: Call[T]) -> tuple[T, tuple[int, int]]:
        if self.trouble:
            raise Fault(self.trouble, was_sent=False)
        self.in_flight += 1
        try:
            reply = await self.instance.connection.request(call.route, call.body)
        finally:
            self.in_flight -= 1
        try:
            answer = call.read(reply), tokens_in(reply)
        except (LookupError, TypeError, ValueError, AttributeError):
            raise Fault(f"a malformed reply: {reply!r:.200}") from None
        self.answers += 1
        self._silent_s = 0
        return answer

    async def _probe(self, api: Api, tries: int) -> Fault | None:
        """Send a canary until it is answered or refused. A busy server has until it stalls."""
        waits = itertools.count()
        while True:
            try:
                await self._post(self._dialect.canary(api))
                return None
            except Fault as fault:
                tries -= not fault.is_busy
                if _is_refusal(fault) or not tries or self.trouble:
                    return fault
                await asyncio.sleep(fault.wait_s(next(waits), WAIT_SCALE))

    def _canary(self, api: Api) -> asyncio.Task[Fault | None]:
        """One canary serves all who ask while it is under way."""
        if api not in self._canaries or self._canaries[api].done():
            self._canaries[api] = asyncio.create_task(self._examine(api))
        return self._canaries[api]

    async def _examine(self, api: Api) -> Fault | None:
        answers = self.answers
        fault = await self._probe(api, _CANARY_TRIES)
        if fault and _is_refusal(fault):
            self._silent_s = 0
        elif self.answers == answers:
            self.condemn(f"it fails every request: {fault}.")
        return fault

    async def find_api(self, server: object) -> Api | None:
        """What it speaks, or None if it turns out to be unwell. `server` is named in the error."""
        faults: dict[Api, Fault] = {}
        for api in _APIS:
            if (fault := await self._probe(api, tries=4)) is None:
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
        self.condemn(f"it fails every request: {said}.")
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
                self.condemn("it exited.")
            elif tree and (census_s := census_s + tick_s) > _CENSUS_S:
                census_s = 0
                tree.processes()  # remembers them, for the clean-up after a killed guardian
            if self.instance.gpu_uuids is None and self.answers and not self.trouble:
                await self.instance.confirm_gpus()
            await self._time_silence(tick_s)
        return self.trouble

    async def _time_silence(self, tick_s: float) -> None:
        if not self.in_flight and all(canary.done() for canary in self._canaries.values()):
            self._silent_s = self._unanswered_s = 0
            return
        limit_s = self.instance.stall_timeout_s
        self._silent_s += tick_s
        self._unanswered_s += tick_s
        if self._silent_s > limit_s:
            fix = "If it is only slow, raise `stall_timeout_s`."
            self.condemn(f"it answered nothing for {limit_s:g} s. {fix}")
        elif self._unanswered_s > 2 * limit_s:
            # Canaries come back, so it is well but has lost these requests. They are sent again.
            self._unanswered_s = 0
            await self.instance.connection.close()
        elif self._silent_s > limit_s / 2:
            self._canary(self._api)

    async def close(self) -> None:
        self.trouble = self.trouble or "it was stopped."
        await self.instance.stop()
        await asyncio.gather(*self._canaries.values())


def _is_refusal(fault: Fault) -> bool:
    return fault.blames_request or fault.lasting_problem() is not None
