"""A model server as its callers see it: requests that survive its faults."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from fr_hpc.errors import ServerError
from fr_hpc.loops import all_or_none
from fr_hpc.models.client import Client, Reply
from fr_hpc.models.client.dialects import Api, Call, Dialect, Messages, Schema
from fr_hpc.servers.channel import ATTEMPTS, WAIT_SCALE
from fr_hpc.servers.replicas import Replicas

T = TypeVar("T")


class Server(Client, Replicas):
    """Started by `with` or `async with`, and then called from any thread's event loop.

    A call raises a CheckError when its request is at fault, and ServerError when the server is.
    The output goes to `<log_stem>-<name>.log`, or without a stem to a temporary file.
    """

    _failure = ServerError
    _retries = ATTEMPTS - 1
    _wait_scale = WAIT_SCALE
    _found_api: Api | None = None

    async def chat(
        self,
        messages: Messages,
        *,
        schema: Schema | None = None,
        max_tokens: int = 1024,
        **extra: Any,
    ) -> str:
        """The reply's text, at temperature 0 and without thinking unless `extra` says otherwise."""
        reply = await self.reply(messages, schema=schema, max_tokens=max_tokens, **extra)
        return reply.whole(self).text

    async def reply(self, messages: Messages, **options: Any) -> Reply:
        """As `chat`, but a reply that hits the token limit is returned, with `cut_off` set."""
        (reply,) = await self._ask(lambda dialect: [dialect.chat(messages, **options)])
        return reply.whole(self) if reply.refusal else reply

    async def choose(self, messages: Messages, letters: Sequence[str]) -> dict[str, float]:
        """How likely each letter is as the reply's first token. They add up to 1."""
        (reply,) = await self._ask(lambda dialect: [dialect.choose(messages, letters)])
        return reply._replace(cut_off=False).whole(self).chances(letters)

    async def decide(self, state: Any, questions: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
        """A decision model's answer to each of any number of questions, by their ids."""
        parts = await self._ask(lambda dialect: dialect.decide(state, questions))
        return {name: answer for part in parts for name, answer in part.items()}

    async def api(self) -> Api:
        """What it speaks. Where the spec doesn't say, the first call finds out."""
        return self.spec.api or self._found_api or await self._on_own_loop(self._find_api)

    async def _find_api(self) -> Api:
        while self._found_api is None:
            async with self._finding_api:
                self._found_api = self._found_api or await (await self._pick()).find_api(self)
        return self._found_api

    async def _on_own_loop(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Do work on the loop that started the server, which owns its connections."""
        if (loop := self._loop) is None:
            raise ServerError(f"{self} was never started. Use it in a `with` block.")
        if loop is asyncio.get_running_loop():
            return await work()
        if not loop.is_running():
            raise ServerError(f"{self} has been stopped.")
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work(), loop))

    async def _ask(self, write: Callable[[Dialect], Iterable[Call[T]]]) -> list[T]:
        async def ask() -> list[T]:
            await self._pick()  # the dialect is known once a replica is ready
            return await all_or_none(map(self._send, list(write(self._dialect))))

        return await self._on_own_loop(ask)

    async def _send(self, call: Call[T]) -> T:
        async def attempt() -> T:
            return await (await self._pick()).send(call)

        async with self._slots:
            return await self._retry(attempt)
