"""JSON over HTTP to one endpoint. Only this module imports aiohttp, which is slow to load."""

import asyncio
import time
from contextlib import suppress
from typing import Any

import aiohttp
import orjson

from fr_hpc.errors import RequestError
from fr_hpc.models.client.dialects import Dialect, KevDialect, OllamaDialect, VllmDialect
from fr_hpc.models.client.faults import Fault, without_path

_DIALLING_AT_ONCE = 16
_FREE_DIAL = aiohttp.ClientTimeout(sock_connect=0.9)  # the kernel's first retry is after 1 s
_CROWDED_S = 10.0
_FIRST_DIAL_S = 0.02
_LONGEST_DIAL_S = 30.0
_LOOK_S = 10.0


class _Connector(aiohttp.TCPConnector):
    """Redials quickly when a server's accept queue is full.

    Python's http.server queues five connections. The kernel drops the rest without a word, and its
    own retries, seconds apart and all together, leave requests waiting for minutes.
    """

    def __init__(self) -> None:
        # Idle for less than uvicorn's 5 s, so that we never write to a connection as it closes.
        super().__init__(limit=0, keepalive_timeout=4)
        self._dialling = asyncio.Semaphore(_DIALLING_AT_ONCE)
        self._crowded_until = 0.0

    async def connect(self, req: Any, traces: Any, timeout: Any) -> Any:
        if req.url.host not in ("127.0.0.1", "localhost", "::1"):
            return await super().connect(req, traces, timeout)
        # Dialling a few at a time would take a busy event loop seconds to fill a server's slots.
        if time.monotonic() > self._crowded_until:
            with suppress(TimeoutError):
                return await super().connect(req, traces, _FREE_DIAL)
            self._crowded_until = time.monotonic() + _CROWDED_S
        dial_s = _FIRST_DIAL_S
        async with self._dialling:
            while not self.closed:
                with suppress(TimeoutError):
                    limit = aiohttp.ClientTimeout(sock_connect=dial_s)
                    return await super().connect(req, traces, limit)
                dial_s = min(1.5 * dial_s, _LONGEST_DIAL_S)
        raise aiohttp.ClientConnectionError("the connection was closed")


class Connection:
    def __init__(self, url: str, key: str | None) -> None:
        self.url = url
        self._headers = {"Content-Type": "application/json"}
        if key:
            self._headers["Authorization"] = f"Bearer {key}"
        self._session: aiohttp.ClientSession | None = None

    async def request(self, route: str, body: Any = None, timeout_s: float | None = None) -> Any:
        """POST a dict or a file, or GET without a body. Returns the reply's JSON, if it has any."""
        self._session = self._session or aiohttp.ClientSession(
            connector=_Connector(),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers=self._headers,
            trust_env=False,  # no proxy sees the user's text
        )
        try:
            async with self._session.request(
                "GET" if body is None else "POST",
                self.url + route,
                data=orjson.dumps(body) if isinstance(body, dict) else body,
                timeout=aiohttp.ClientTimeout(timeout_s),
                allow_redirects=False,
            ) as response:
                content = await response.read()
        except orjson.JSONEncodeError as error:
            raise RequestError(f"The request can't be written as JSON: {error}.") from None
        except aiohttp.ClientConnectorError as error:
            raise Fault(str(error), was_sent=False) from None
        except (aiohttp.ClientError, OSError) as error:
            words = without_path(str(error), self.url) or type(error).__name__
            raise Fault(f"no reply ({words})") from None
        try:
            reply = orjson.loads(content)
        except orjson.JSONDecodeError:
            reply = content.decode(errors="replace")
        if response.status >= 300:
            words = f"{error_in(reply, self.url)} (status {response.status} from {route})"
            raise Fault(words, response.status, response.headers.get("Retry-After"))
        return reply

    async def status(self, route: str) -> int:
        """200 for any success, and 0 without a reply."""
        try:
            await self.request(route, timeout_s=_LOOK_S)
        except Fault as fault:
            return fault.status or 0
        return 200

    async def find_dialect(self, model: str | None, fallback_model: str) -> Dialect:
        """Ask an unknown server what it is, and for its model's name unless that is given."""
        dialect: type[Dialect] = Dialect
        with suppress(Fault, LookupError, TypeError, AttributeError):
            listing = await self.request("/v1/models", timeout_s=_LOOK_S)
            first = (listing.get("data") or listing["models"])[0]
            model = model or first.get("id") or first["name"]
            if first.get("owned_by") == "vllm":
                dialect = VllmDialect
            elif first.get("name") == "kev-latest":
                dialect = KevDialect
        with suppress(Fault, TypeError):
            if list(await self.request("/api/version", timeout_s=_LOOK_S)) == ["version"]:
                dialect = OllamaDialect
        return dialect(model or fallback_model)

    async def find_digest(self, dialect: Dialect) -> str | None:
        """Of the model that Ollama has under the name: "" for none, None if it doesn't tell."""
        if isinstance(dialect, OllamaDialect):
            with suppress(Fault, LookupError, TypeError):
                listed = (await self.request("/api/tags", timeout_s=_LOOK_S))["models"]
                digests = {model["name"].lower(): str(model["digest"]) for model in listed}
                name = dialect.model.lower()
                return digests.get(name) or digests.get(f"{name}:latest", "")
        return None

    async def close(self) -> None:
        """Requests in flight fail. A later one connects anew."""
        session, self._session = self._session, None
        if session:
            await session.close()


def error_in(reply: Any, url: str = "") -> str:
    """The server's own words for an error, in any of its shapes."""
    for key in ("error", "detail", "message"):
        if isinstance(reply, dict):
            reply = reply.get(key, reply)
    return " ".join(without_path(str(reply), url).split())[:400]
