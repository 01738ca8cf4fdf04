"""The HTTP connections to one server."""

import asyncio
from contextlib import suppress
from typing import Any

import aiohttp
from aiohttp.connector import Connection

_DIALLING_AT_ONCE = 16
_FIRST_DIAL_S = 0.02
_LONGEST_DIAL_S = 30.0


class _Connector(aiohttp.TCPConnector):
    """Redials quickly when a server's accept queue is full.

    Python's http.server queues five connections. The kernel drops the rest without a word, and its
    own retries, seconds apart and all together, leave requests waiting for minutes.
    """

    def __init__(self) -> None:
        # Idle for less than uvicorn's 5 s, so that we never write to a connection as it closes.
        super().__init__(limit=0, keepalive_timeout=4)
        self._dialling = asyncio.Semaphore(_DIALLING_AT_ONCE)

    async def connect(self, req: Any, traces: Any, timeout: Any) -> Connection:
        if req.url.host not in ("127.0.0.1", "localhost", "::1"):
            return await super().connect(req, traces, timeout)
        dial_s = _FIRST_DIAL_S
        async with self._dialling:
            while not self.closed:
                with suppress(TimeoutError):
                    limit = aiohttp.ClientTimeout(sock_connect=dial_s)
                    return await super().connect(req, traces, limit)
                dial_s = min(1.5 * dial_s, _LONGEST_DIAL_S)
        raise aiohttp.ClientConnectionError("the connection was closed")


def open_session(key: str | None) -> aiohttp.ClientSession:
    headers = {"Content-Type": "application/json"}
    if key:
        headers["Authorization"] = f"Bearer {key}"
    return aiohttp.ClientSession(
        connector=_Connector(),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers=headers,
        timeout=aiohttp.ClientTimeout(),  # the channel's watch decides what has stalled
        trust_env=False,  # no proxy sees the user's text
    )
