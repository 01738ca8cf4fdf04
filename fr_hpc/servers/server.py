"""A model server as its callers see it: requests that survive its faults."""

import asyncio
import os
import tempfile
import time
from collections.abc import Callable, Coroutine, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from fr_hpc.errors import CheckError, RequestError, ServerError
from fr_hpc.servers.channel import Channel, Outcome, Reply, pause
from fr_hpc.servers.launch import key_for, without_proxy
from fr_hpc.servers.lifetime import Lifetime, all_or_none
from fr_hpc.servers.process import allow_many_open_files
from fr_hpc.servers.protocol import Dialect, Messages, Request
from fr_hpc.servers.replicas import Replicas, assign_seats
from fr_hpc.servers.spec import Api, ServerSpec
from fr_hpc.servers.timings import Meter, ServerTimings

T = TypeVar("T")

# How often a request may fail on a server that is well, before the request gets the blame.
_STRIKES = 8
# Of a server that speaks both, decisions make the better judge.
_APIS: tuple[Api, ...] = ("systemone", "chat")


class Server(Lifetime):
    """Started by `with` or `async with`, and then called from any thread's event loop.

    A call raises a CheckError when its request is at fault, and ServerError when the server is.
    The output goes to `<log_stem>-<name>.log`, or without a stem to a temporary file.
    """

    def __init__(self, spec: ServerSpec, name: str = "server", log_stem: Path | None = None):
        self.name = name
        self.spec = spec
        self.key: str | None = None  # for callers with an HTTP client of their own
        self._log_stem = log_stem
        self._temporary: tempfile.TemporaryDirectory[str] | None = None
        self._api = spec.api
        self._meter = Meter(spec.slots, [])
        self._replicas: Replicas | None = None

    @property
    def url(self) -> str:
        """The least busy replica's address. A restart changes it, so read it for each request."""
        channels = list(self._running().channels.values())
        if not channels:
            raise ServerError(f"Server '{self.name}' is not ready yet.")
        return min(channels, key=lambda each: (bool(each.trouble), each.in_flight)).instance.url

    @property
    def model(self) -> str:
        """The name that it answers to."""
        return self._replicas.dialect.model if self._replicas else self.spec.model or self.name

    async def chat(
        self,
        messages: Messages,
        *,
        schema: Mapping[str, Any] | None = None,
        max_tokens: int = 1024,
        **extra: Any,
    ) -> str:
        """The reply's text, at temperature 0 and without thinking unless `extra` says otherwise."""
        (text,) = await self._ask(lambda d: [d.chat(messages, schema, max_tokens, extra)])
        return str(text)

    async def choose(self, messages: Messages, letters: Sequence[str]) -> dict[str, float]:
        """How likely each letter is as the reply's first token. They add up to 1."""
        (probabilities,) = await self._ask(lambda dialect: [dialect.choose(messages, letters)])
        return dict(probabilities)

    async def decide(self, state: Any, questions: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
        """A decision model's answer to each of any number of questions, by their ids."""
        parts = await self._ask(lambda dialect: list(dialect.decide(state, questions)))
        return {name: answer for part in parts for name, answer in part.items()}

    async def api(self) -> Api:
        """What it speaks. Where the spec doesn't say, the first call finds out."""
        return self._api or await self._at_home(self._find_api)

    def timings(self) -> ServerTimings:
        timings = self._meter.read()
        timings.gpus = self._replicas.gpu_uuids if self._replicas else []
        return timings

    async def _start(self) -> None:
        seats = assign_seats({self.name: self.spec})
        await self._open().start(seats[self.name])

    def _open(self) -> Replicas:
        """From here on, calls wait for the server to be ready."""
        self.key = key_for(self.spec)
        if any(name.lower() in ("http_proxy", "all_proxy") for name in os.environ):
            os.environ.update(without_proxy(os.environ))  # for callers that use `url` themselves
        allow_many_open_files()
        self._slots = asyncio.Semaphore(self.spec.slots)
        self._finding_api = asyncio.Lock()
        self._replicas = Replicas(self.name, self.spec, self.key, self._logs(), self._meter)
        return self._replicas

    def _logs(self) -> list[Path]:
        if (stem := self._log_stem) is None:
            self._temporary = tempfile.TemporaryDirectory(prefix="frhpc-log-")
            stem = Path(self._temporary.name, "server")
        stem.parent.mkdir(parents=True, exist_ok=True)
        name = quote(self.name, safe="")
        endings = (
            [f"-{n + 1}" for n in range(self.spec.replicas)] if self.spec.replicas > 1 else [""]
        )
        return [Path(f"{stem}-{name}{ending}.log") for ending in endings]

    async def _stop(self) -> None:
        if self._replicas:
            await self._replicas.stop()
        if self._temporary:
            self._temporary.cleanup()

    def _running(self) -> Replicas:
        if self._replicas is None:
            raise ServerError(f"Server '{self.name}' was never started. Use it in a `with` block.")
        return self._replicas

    async def _at_home(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Do work on the loop that started the server, which owns its connections."""
        home = self._running().loop
        if home is asyncio.get_running_loop():
            return await work()
        if not home.is_running():
            raise ServerError(f"Server '{self.name}' has been stopped.")
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work(), home))

    async def _ask(self, write: Callable[[Dialect], list[Request]]) -> list[Any]:
        async def ask() -> list[Any]:
            await self._running().pick()  # the dialect is known once a replica is ready
            requests = write(self._running().dialect)
            if len(requests) == 1:
                return [await self._send(requests[0])]
            return await all_or_none(map(self._send, requests))

        return await self._at_home(ask)

    async def _send(self, request: Request) -> Any:
        strikes = tries = 0
        async with self._slots:
            while strikes < _STRIKES:
                channel = await self._running().pick()
                began = time.monotonic()
                self._meter.change_in_flight(+1)
                try:
                    reply = await channel.send(request)
                finally:
                    self._meter.change_in_flight(-1)
                waited_s = time.monotonic() - began
                if reply.outcome is Outcome.ANSWERED:
                    self._meter.count_answer(waited_s, *reply.tokens)
                    if isinstance(reply.value, CheckError):
                        raise reply.value
                    return reply.value
                if reply.outcome is Outcome.REFUSED:
                    break
                if await self._is_to_blame(request, reply, channel):
                    strikes += _STRIKES // 2 if waited_s > channel.stall_timeout_s else 1
                await pause(tries)
                tries += 1
        raise RequestError(f"Server '{self.name}' refused the request: {reply.value}")

    async def _is_to_blame(self, request: Request, reply: Reply, channel: Channel) -> bool:
        """Whether a request failed although its server is well."""
        if reply.outcome is Outcome.BUSY and channel.in_flight:
            return False
        canary = await channel.examine(request.api)
        if canary.outcome is Outcome.UNSUPPORTED:
            raise ServerError(
                f"Server '{self.name}' turns down every request to {request.route}: "
                f"{canary.value}. Check its `model`, `api` and `key_env`."
            )
        return not channel.trouble and reply.outcome is not Outcome.UNREACHED

    async def _find_api(self) -> Api:
        async with self._finding_api:
            while self._api is None:
                self._api = await self._probe_apis(await self._running().pick())
        return self._api

    async def _probe_apis(self, channel: Channel) -> Api | None:
        replies: dict[Api, Reply] = {}
        for api in _APIS:
            replies[api] = await channel.probe(api, tries=4)
            if replies[api].outcome is Outcome.ANSWERED:
                return api
        outcomes = {reply.outcome: api for api, reply in replies.items()}
        said = "; ".join(f"{api}: {reply.value}" for api, reply in replies.items())
        if list(outcomes) == [Outcome.UNSUPPORTED]:
            raise ServerError(
                f"Server '{self.name}' answers neither OpenAI chat nor /v1/systemone ({said}). "
                "Check its `model` and `key_env`."
            )
        if Outcome.REFUSED not in outcomes:
            channel.condemn(f"it fails every request ({said}).")
        return outcomes.get(Outcome.REFUSED)
