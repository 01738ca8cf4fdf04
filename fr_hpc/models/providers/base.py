"""What every provider shares: the client's rule, over an SDK's sync or async methods."""

import asyncio
import concurrent.futures
import contextvars
import inspect
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Protocol, runtime_checkable

from fr_hpc.errors import ProviderError, RequestError, SettingsError, TurnedAwayError
from fr_hpc.loops import PerLoop
from fr_hpc.models.client import Client, Fault, Reply, Request

RETRIES = 4
THINKING_MAX_TOKENS = 8192
TOP_LOGPROBS = 5  # the most that every hosted model gives


@runtime_checkable
class LLMProvider(Protocol):
    """Any LLM. It needs no retries of its own, and may raise whatever it likes."""

    async def complete(self, system: str, user: str) -> str: ...


class Provider(Client, ABC):
    """One model behind one client.

    `timeout_s` is the deadline of one attempt, and `retries` how many more are made after an
    outage. `concurrency` caps the requests in flight from one event loop.
    """

    _failure, _lasting_failure = ProviderError, TurnedAwayError
    label: ClassVar[str]
    sdk: ClassVar[str]  # its module
    key_variable: ClassVar[str]  # the usual one, which goes only to `maker_host`
    maker_host: ClassVar[str]
    is_local: ClassVar[bool] = False  # where no `url` is given
    default_model: ClassVar[str | None] = None
    default_timeout_s: ClassVar[float] = 120.0
    default_concurrency: ClassVar[int] = 64
    # Parts of a request that some models refuse, and the words by which the refusal names them.
    optional: ClassVar[Mapping[str, str]] = {}

    def __init__(
        self,
        client: Any,
        model: str | None = None,
        *,
        timeout_s: float | None = None,
        retries: int | None = None,
        concurrency: int | None = None,
    ) -> None:
        timeout_s = self.default_timeout_s if timeout_s is None else timeout_s
        retries = RETRIES if retries is None else retries
        concurrency = self.default_concurrency if concurrency is None else concurrency
        if not (model := model or self.default_model):
            raise SettingsError(f'{self.label} has no default model. Name one: model="...".')
        if not (timeout_s > 0 and retries >= 0 and concurrency >= 1):
            raise SettingsError(
                "timeout_s must be above 0, retries at least 0 and concurrency at least 1, "
                f"not {timeout_s}, {retries} and {concurrency}."
            )
        self.model = model
        self._client = client
        self._timeout_s = timeout_s
        self._retries = retries
        self._slots = PerLoop(lambda: asyncio.Semaphore(concurrency))
        self._wanted = frozenset(self.optional) - self._not_taken()
        self._least_tokens = 0

    async def complete(self, system: str, user: str) -> str:
        return (await self.ask(Request(system, user))).text

    async def ask(self, request: Request) -> Reply:
        """The model's whole reply. One that is cut off, refused or empty raises a CheckError."""
        request = request._replace(max_tokens=max(request.max_tokens, self._least_tokens))
        async with self._slots.get():
            reply = await self._retry(lambda: self._attempt(request))
        if request.max_tokens < THINKING_MAX_TOKENS and _spent_on_thought(reply, request):
            reply = await self.ask(request._replace(max_tokens=THINKING_MAX_TOKENS))
            self._least_tokens = THINKING_MAX_TOKENS
        if not reply.whole(self).text.strip():
            raise RequestError(f"{self} gave an empty reply.", reply.text)
        return reply

    def __str__(self) -> str:
        return f"{self.label} '{self.model}'"

    @staticmethod
    def open_client(sdk: Any, url: str | None, key: str | None, **http: Any) -> Any:
        """For a job file: a sync client, which keeps its connections whatever loop calls it."""
        # The SDKs insist on a key. OpenAI's and Anthropic's both call their client `Client`.
        connections = sdk.DefaultHttpxClient(**http)
        return sdk.Client(api_key=key or "none", base_url=url, http_client=connections)

    def _not_taken(self) -> set[str]:
        """The optional parts that this model is known to refuse. Its refusals tell of others."""
        return set()

    @abstractmethod
    async def _send(self, request: Request, wanted: frozenset[str]) -> Reply:
        """Make one attempt, with only those optional parts that are `wanted`."""

    async def _attempt(self, request: Request) -> Reply:
        """A part that the model refuses is left out, now and from then on."""
        wanted = self._wanted
        try:
            return await self._send(request, wanted)
        except Exception as error:
            fault = Fault.of(error)
            # OpenAI's way to say that thinking took all of the token limit.
            if fault.refuses("output limit was reached"):
                return Reply("", cut_off=True)
            refused = {part for part in wanted if fault.refuses(self.optional[part])}
            if not refused:
                raise
        self._wanted -= refused
        return await self._attempt(request)


class PlainProvider(Provider):
    """A user's own LLMProvider, given the deadline and the retries of ours."""

    label = "The LLM provider"
    default_timeout_s = 600.0  # it may be a slow local model, and has no way to name a deadline
    default_concurrency = 1024

    async def _send(self, request: Request, wanted: frozenset[str]) -> Reply:
        text = await call(self._client.complete, system=request.system, user=request.user)
        if not isinstance(text, str):
            raise RequestError(f"{self} returned {type(text).__name__}, not str.", repr(text))
        return Reply(text)


def _spent_on_thought(reply: Reply, request: Request) -> bool:
    """Thoughts count against the limit, whether they are shown or leave too little text for it."""
    return reply.cut_off and (len(reply.text) < request.max_tokens or "<think" in reply.text)


def is_async(function: Callable[..., Any]) -> bool:
    # The SDKs wrap their async methods in plain functions.
    return any(map(inspect.iscoroutinefunction, (function, inspect.unwrap(function))))


def headers_for(function: Callable[..., Any]) -> dict[str, str]:
    """An async client's pooled connections work only in the event loop that opened them.

    The client is the user's, and may serve any number of loops, so we leave none in its pool.
    """
    return {"Connection": "close"} if is_async(function) else {}


def without_retries(client: Any) -> Any:
    """A copy of an OpenAI or Anthropic client that leaves retrying to us."""
    retries = getattr(client, "max_retries", None)
    return client.with_options(max_retries=0) if isinstance(retries, int) else client


async def call(function: Callable[..., Any], /, **arguments: Any) -> Any:
    """Call a sync or an async function without blocking the event loop."""
    if is_async(function):
        return await function(**arguments)
    outcome: concurrent.futures.Future[Any] = concurrent.futures.Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(function(**arguments))
            except Exception as error:
                outcome.set_exception(error)

    # Not a pool's thread: a call abandoned at its deadline would hold it, and block the exit.
    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    result = await asyncio.wrap_future(outcome)
    return await result if inspect.isawaitable(result) else result
