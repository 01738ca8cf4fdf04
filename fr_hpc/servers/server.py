"""A model server as its callers see it: requests that survive its faults."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from fr_hpc.errors import FatalRequestError, FrhpcError, ServerError
from fr_hpc.loops import all_or_none
from fr_hpc.models.client import Client, Reply
from fr_hpc.models.client.dialects import MAX_QUESTIONS, Api, Call, Dialect, Messages, Schema
from fr_hpc.servers.channel import ATTEMPTS, WAIT_SCALE
from fr_hpc.servers.replicas import Replicas

T = TypeVar("T")

_TRIAL_QUESTIONS = 4
_ROUNDING = 0.03  # a batch's shape alone moves kev's half-precision probabilities by up to 0.02


class _NeedsMoreSlotsError(FrhpcError):
    """The request has been in flight at a death, and goes again in smaller company."""


class Server(Client, Replicas):
    """Started by `with` or `async with`, and then called from any thread's event loop.

    A call raises a CheckError when its request is at fault, and ServerError when the server is.
    The output goes to `<log_stem>-<name>.log`, or without a stem to a temporary file.
    """

    _failure = _lasting_failure = ServerError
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

    async def first_token(self, prompt: str | Messages, **extra: Any) -> dict[str, float]:
        """The logprobs of the likeliest first tokens. A plain text goes without a chat template.

        A server that gives no logprobs has only the token that it chose, at 0.
        """
        (reply,) = await self._ask(lambda dialect: [dialect.first_token(prompt, **extra)])
        return reply._replace(cut_off=False).whole(self).first_logprobs

    async def decide(self, state: Any, questions: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
        """A decision model's answer to each of any number of questions, by their ids.

        Questions share a request only on a server where none sways another's answer.
        """
        if len(questions) > 1 and self._dialect.max_questions is None:
            known = await self._on_own_loop(lambda: self._try_neighbours(state, questions))
            if known.keys() == questions.keys():
                return known
        parts = await self._ask(lambda dialect: dialect.decide(state, questions))
        return {name: answer for part in parts for name, answer in part.items()}

    async def _try_neighbours(self, state: Any, questions: Mapping[str, Any]) -> dict[str, Any]:
        """Ask an unknown server a few questions both together and alone, and compare.

        Returns the answers that it gave alone.
        """
        await self._pick()
        async with self._finding_out:
            if (dialect := self._dialect).max_questions is not None:
                return {}
            few = dict(list(questions.items())[:_TRIAL_QUESTIONS])
            groups = [few, *({name: question} for name, question in few.items())]
            calls = [dialect.questions(state, group) for group in groups]
            together, *alone = await all_or_none(map(self._send, calls))
            agree = all(_agree(together[n], each[n]) for n, each in zip(few, alone, strict=True))
            dialect.max_questions = MAX_QUESTIONS if agree else 1
            return {name: answer for each in alone for name, answer in each.items()}

    async def api(self) -> Api:
        """What it speaks. Where the spec doesn't say, the first call finds out."""
        return self.spec.api or self._found_api or await self._on_own_loop(self._find_api)

    async def _find_api(self) -> Api:
        while self._found_api is None:
            async with self._finding_out:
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
        """Retried by the client's rule, and after a death as `Deaths` says."""
        deaths, sender, all_slots = self._deaths, object(), self._slots.count

        async def attempt() -> T:
            channel = await self._pick()
            if deaths.is_killer(sender):
                raise FatalRequestError(f"This request killed {self} twice while it ran alone.")
            if deaths.slots_for(sender, all_slots) != slots:
                raise _NeedsMoreSlotsError
            if (witnessed := deaths.witnessed(sender)) and (witnessed > 1 or not channel.answers):
                await channel.prove(call.api, witnessed)
            return await channel.send(call, sender)

        guilty: bool | None = False
        try:
            while True:
                slots = deaths.slots_for(sender, all_slots)
                with suppress(_NeedsMoreSlotsError):
                    async with self._slots.hold(slots):
                        return await self._retry(attempt)
        except (FatalRequestError, asyncio.CancelledError) as error:
            guilty = isinstance(error, FatalRequestError) or None
            raise
        finally:
            deaths.settle(sender, guilty=guilty)
            for channel in self._channels.values():
                channel.waiting.discard(sender)


def _agree(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Whether two answers give the same probabilities, but for rounding."""
    first, second = (
        each.get("probabilities") or {"yes": each.get("noul")} for each in (one, other)
    )
    try:
        return all(abs(first[name] - second[name]) <= _ROUNDING for name in first)
    except (LookupError, TypeError):
        return one == other
