"""Requests to one running instance, and the judgement of whether it is still well.

A frozen vLLM answers /health with 200, so the evidence is a canary: a tiny real request.
"""

import asyncio
import random
from enum import Enum, auto
from typing import Any, NamedTuple

import aiohttp
import orjson

from fr_hpc.errors import CheckError
from fr_hpc.servers.instance import Instance
from fr_hpc.servers.protocol import Dialect, Request, error_in, tokens_in
from fr_hpc.servers.spec import Api

_FIRST_PAUSE_S = 0.05
_LONGEST_PAUSE_S = 1.0
_CANARY_TRIES = 10
_CENSUS_S = 10.0


class Outcome(Enum):
    ANSWERED = auto()
    REFUSED = auto()  # this request is bad
    UNSUPPORTED = auto()  # a wrong key, model or route
    BUSY = auto()
    UNREACHED = auto()
    FAULT = auto()


_OUTCOMES = {
    **dict.fromkeys((400, 413, 422), Outcome.REFUSED),
    **dict.fromkeys((401, 403, 404, 405, 501), Outcome.UNSUPPORTED),
    **dict.fromkeys((429, 503, 529), Outcome.BUSY),
}


class Reply(NamedTuple):
    outcome: Outcome
    value: Any  # the answer, or the CheckError that it earned; otherwise words for what failed
    tokens: tuple[int, int] = (0, 0)


async def pause(tries: int) -> None:
    longest_s = min(_FIRST_PAUSE_S * 2 ** min(tries, 20), _LONGEST_PAUSE_S)
    await asyncio.sleep(longest_s * random.uniform(0.5, 1))


class Channel:
    """Open from the moment an instance is ready until it is found unwell."""

    def __init__(self, instance: Instance, dialect: Dialect, stall_timeout_s: float) -> None:
        self.instance = instance
        self.stall_timeout_s = stall_timeout_s
        self.in_flight = 0
        self.trouble: str | None = None
        self._dialect = dialect
        self._api: Api = "chat"
        self._canaries: dict[Api, asyncio.Task[Reply]] = {}
        self._answers = 0
        self._silent_s = 0.0  # waited since any answer, a canary's included
        self._unanswered_s = 0.0  # waited since an answer to a caller

    def condemn(self, trouble: str) -> None:
        self.trouble = self.trouble or trouble

    async def send(self, request: Request) -> Reply:
        self._api = request.api
        reply = await self._post(request)
        if reply.outcome is Outcome.ANSWERED:
            self._unanswered_s = 0
        return reply

    async def _post(self, request: Request) -> Reply:
        if self.trouble:
            return Reply(Outcome.UNREACHED, self.trouble)
        self.in_flight += 1
        try:
            async with self.instance.session.post(
                self.instance.url + request.route, data=request.body, allow_redirects=False
            ) as response:
                content = await response.read()
        except aiohttp.ClientConnectorError as error:
            return Reply(Outcome.UNREACHED, str(error))
        except (aiohttp.ClientError, OSError) as error:
            return Reply(Outcome.FAULT, f"no reply ({str(error) or type(error).__name__})")
        finally:
            self.in_flight -= 1
        if response.status != 200:
            outcome = _OUTCOMES.get(response.status, Outcome.FAULT)
            return Reply(outcome, f"{error_in(content)} (status {response.status})")
        try:
            payload = orjson.loads(content)
            value = request.read(payload)
        except CheckError as error:
            value = error
        except (LookupError, TypeError, ValueError, AttributeError):
            return Reply(Outcome.FAULT, f"a malformed reply: {error_in(content)}")
        self._answers += 1
        self._silent_s = 0
        return Reply(Outcome.ANSWERED, value, tokens_in(payload))

    async def probe(self, api: Api, tries: int = _CANARY_TRIES) -> Reply:
        """Send a canary until the reply is clear. A busy server has until it counts as stalled."""
        faults = pauses = 0
        while True:
            reply = await self._post(self._dialect.canary(api))
            faults += reply.outcome in (Outcome.FAULT, Outcome.UNREACHED)
            is_clear = reply.outcome in (Outcome.ANSWERED, Outcome.REFUSED, Outcome.UNSUPPORTED)
            if is_clear or faults == tries or self.trouble:
                return reply
            await pause(pauses)
            pauses += 1

    async def examine(self, api: Api) -> Reply:
        """A canary's reply, shared by all who ask meanwhile. A failure condemns the channel."""
        return await asyncio.shield(self._canary(api))

    def _canary(self, api: Api) -> asyncio.Task[Reply]:
        if api not in self._canaries or self._canaries[api].done():
            self._canaries[api] = asyncio.create_task(self._examine(api))
        return self._canaries[api]

    async def _examine(self, api: Api) -> Reply:
        answers = self._answers
        reply = await self.probe(api)
        if reply.outcome in (Outcome.REFUSED, Outcome.UNSUPPORTED):
            self._silent_s = 0
        elif self._answers == answers:
            self.condemn(f"it fails every request: {reply.value}.")
        return reply

    async def watch(self) -> str:
        """Return what went wrong, once something has.

        Time is counted in ticks, so that a suspended job doesn't wake to a stall.
        """
        tick_s = min(0.1, self.stall_timeout_s / 10)
        tree = self.instance.tree
        census_s = 0.0
        while not self.trouble:
            await asyncio.sleep(tick_s)
            if tree and tree.has_ended:
                self.condemn("it exited.")
            elif tree and (census_s := census_s + tick_s) > _CENSUS_S:
                census_s = 0
                tree.processes()
            if self.instance.gpu_uuids is None and self._answers and not self.trouble:
                await self.instance.confirm_gpus()
            await self._time_silence(tick_s)
        return self.trouble

    async def _time_silence(self, tick_s: float) -> None:
        if not self.in_flight and all(canary.done() for canary in self._canaries.values()):
            self._silent_s = self._unanswered_s = 0
            return
        self._silent_s += tick_s
        self._unanswered_s += tick_s
        if self._silent_s > self.stall_timeout_s:
            self.condemn(
                f"it answered nothing for {self.stall_timeout_s:g} s. If it is only slow, raise "
                "`stall_timeout_s`."
            )
        elif self._unanswered_s > 2 * self.stall_timeout_s:
            # Canaries come back, so it is well but has lost these requests.
            self._unanswered_s = 0
            await self.instance.drop_requests()
        elif self._silent_s > self.stall_timeout_s / 2:
            self._canary(self._api)

    async def close(self) -> None:
        self.condemn("it was stopped.")
        await self.instance.stop()
        await asyncio.gather(*self._canaries.values())
