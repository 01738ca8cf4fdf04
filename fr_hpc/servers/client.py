"""The calling half of a server. It sends requests itself, and asks the keeper only at a fault."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from fr_hpc.errors import ServerError, ServerLostError
from fr_hpc.loops import Slots, all_or_none
from fr_hpc.models.client import Client, Fault, Reply
from fr_hpc.models.client.dialects import MAX_QUESTIONS, Api, Call, Dialect, Messages, Schema
from fr_hpc.servers.health import APIS, WAIT_SCALE, Address, post
from fr_hpc.servers.keeper import ServerState
from fr_hpc.servers.spec import ServerSpec
from fr_hpc.servers.timings import LATEST_API, Meter, ServerTimings

if TYPE_CHECKING:
    from fr_hpc.models.client.connection import Connection

T = TypeVar("T")
AskKeeper = Callable[..., Coroutine[Any, Any, Any]]

_ATTEMPTS = 8  # on a server that is well, before the request gets the blame
_COMPARED_QUESTIONS = 4
_ROUNDING = 0.03  # a batch's shape alone moves kev's half-precision probabilities by up to 0.02


class ServerClient(Client):
    """Can be called from any thread's event loop.

    A call raises a CheckError when its request is at fault, and ServerError when the server is.
    """

    _failure = _lasting_failure = ServerError
    _retries = _ATTEMPTS - 1
    _wait_scale = WAIT_SCALE

    def __init__(self, spec: ServerSpec, name: str, meter: Meter) -> None:
        self.name, self.spec, self._meter = name, spec, meter
        self._state = ServerState(Dialect(spec.model or name))
        self._api = spec.api
        self._loop: asyncio.AbstractEventLoop | None = None
        self._connections: dict[Address, Connection] = {}  # to the replicas that are well
        self._closing: set[asyncio.Task[None]] = set()

    def attach(self, ask_keeper: AskKeeper, number: int = 0, clients: int = 1) -> None:
        """Work on this event loop, as one of `clients` that divide the server's slots.

        `ask_keeper(method, *arguments)` calls the keeper, wherever that is.
        """
        self._ask_keeper, self._number = ask_keeper, number
        self._slots = Slots(len(range(number, self.spec.slots, clients)))
        self._changed, self._finding_out = asyncio.Event(), asyncio.Lock()
        self._loop = asyncio.get_running_loop()

    def update(self, state: ServerState) -> None:
        """Take the keeper's news. Requests to an address that is no longer well fail."""
        from fr_hpc.models.client.connection import Connection  # a job without servers needs none

        if self._state.addresses and state.addresses:  # keep what we have learnt of its questions
            state = state._replace(dialect=self._state.dialect)
        self._state, old = state, self._connections
        self._connections = {
            at: old.pop(at) if at in old else Connection(at.url, state.key)
            for at in state.addresses
            if at.is_well and not state.failure
        }
        for connection in old.values():
            self._closing.add(closing := asyncio.create_task(connection.close()))
            closing.add_done_callback(self._closing.discard)
        self._changed.set()
        self._changed.clear()

    def __str__(self) -> str:
        return f"Server '{self.name}'"

    @property
    def url(self) -> str:
        """The least busy replica's address. A restart changes it, so read it for each request."""
        if not self._state.addresses:
            raise ServerError(f"{self} is not ready yet. Use it in a `with` block.")
        return self._least_busy().url

    @property
    def model(self) -> str:
        """The name that it answers to."""
        return self._state.dialect.model

    @property
    def key(self) -> str | None:
        return self._state.key

    @property
    def restarts(self) -> int:
        """It moves once a restart is over, so what the server then says comes from a new start."""
        return self._state.restarts

    def timings(self) -> ServerTimings:
        return self._meter.read()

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
        if len(questions) > 1 and self._state.dialect.max_questions is None:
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
            if (dialect := self._state.dialect).max_questions is not None:
                return {}
            few = dict(list(questions.items())[:_COMPARED_QUESTIONS])
            groups = [few, *({name: question} for name, question in few.items())]
            calls = [dialect.questions(state, group) for group in groups]
            together, *alone = await all_or_none(map(self._send, calls))
            agree = all(_agree(together[n], each[n]) for n, each in zip(few, alone, strict=True))
            dialect.max_questions = MAX_QUESTIONS if agree else 1
            return {name: answer for each in alone for name, answer in each.items()}

    async def api(self) -> Api:
        """What it speaks. Where the spec doesn't say, the first call finds out."""
        self._api = self._api or await self._on_own_loop(lambda: self._ask_keeper("find_api"))
        return self._api

    async def _on_own_loop(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Do work on the loop that owns the connections."""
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
            return await all_or_none(map(self._send, list(write(self._state.dialect))))

        return await self._on_own_loop(ask)

    def _least_busy(self) -> Address:
        if len(addresses := self._state.addresses) == 1:
            return addresses[0]
        return min(addresses, key=lambda at: (not at.is_well, self._meter.in_flight(at.replica)))

    async def _pick(self) -> Address:
        """The least busy replica that is well, as soon as there is one."""
        while not self._connections:
            if self._state.failure:
                raise ServerError(self._state.failure)
            await self._changed.wait()
        return self._least_busy()

    async def _send(self, call: Call[T]) -> T:
        """Raises ServerLostError if the server dies while it has the request."""
        async with self._slots.hold(1):
            return await self._retry(partial(self._attempt, call))

    async def _attempt(self, call: Call[T]) -> T:
        address, tokens = await self._pick(), None
        self._meter.cells[LATEST_API] = APIS.index(call.api) + 1
        self._meter.count_sent(self._number, address.replica)
        began = time.monotonic()
        try:
            value, tokens = await post(self._connections[address], call)
            return value
        except Fault as error:
            fault = error
        finally:
            waited_s = time.monotonic() - began
            self._meter.count_ended(self._number, address.replica, waited_s, tokens)
        raise await self._diagnose(fault, address, call.api, waited_s)

    async def _diagnose(self, fault: Fault, address: Address, api: Api, waited_s: float) -> Fault:
        """The keeper's canary shows whether the server is to blame."""
        if fault.blames_request:
            return replace(fault, is_endpoint_well=True)
        if fault.is_busy and self._meter.in_flight(address.replica):
            return replace(fault, cost=0)
        has_died, canary = await self._ask_keeper("diagnose", address, api)
        if isinstance(canary, Fault) and canary.lasting_problem():
            return canary
        if has_died and fault.was_sent and not fault.is_busy:
            raise ServerLostError(f"{self} died while it had this request.")
        if has_died or not fault.was_sent:
            return replace(fault, cost=0)
        has_stalled = waited_s > address.stall_timeout_s
        return replace(fault, cost=_ATTEMPTS // 2 if has_stalled else 1, is_endpoint_well=True)


class ServerClients(dict[str, Any]):
    """A task's `servers`, by name."""

    def __missing__(self, name: str) -> Any:
        raise KeyError(f"no server '{name}' among: {', '.join(self) or '(none)'}")


def _agree(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Whether two answers give the same probabilities, but for rounding."""
    first, second = (
        each.get("probabilities") or {"yes": each.get("noul")} for each in (one, other)
    )
    try:
        return all(abs(first[name] - second[name]) <= _ROUNDING for name in first)
    except (LookupError, TypeError):
        return one == other
