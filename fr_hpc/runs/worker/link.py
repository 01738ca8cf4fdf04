"""Calls in both directions between a supervisor and a task process, over a private socket."""

import asyncio
import itertools
import pickle
import socket
import struct
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

Handlers = Mapping[str, Callable[..., Awaitable[Any]]]

_HEADER = struct.Struct("!BQQ")  # the kind of message, the call's number, the size of the rest
_CALL, _RESULT, _ERROR = range(3)


class LinkLost(Exception):
    """The process at the other end has gone."""


class Link:
    """`handlers` are what the other end may call. Arguments, results and errors must pickle."""

    def __init__(self, handlers: Handlers) -> None:
        self.loop = asyncio.get_running_loop()
        self._handlers = handlers
        self._numbers = itertools.count()
        self._asked: dict[int, asyncio.Future[Any]] = {}
        self._answering: dict[int, asyncio.Task[None]] = {}

    async def connect(self, connection: socket.socket) -> None:
        reader, self._writer = await asyncio.open_unix_connection(sock=connection)
        self.listening = asyncio.create_task(self._listen(reader))  # ends when the link is lost

    def tell(self, name: str, *args: Any) -> int:
        """Call without waiting for the answer. Returns the call's number."""
        self._send(_CALL, number := next(self._numbers), (name, args))
        return number

    async def call(self, name: str, *args: Any) -> Any:
        """Works from any thread's event loop."""
        if asyncio.get_running_loop() is not self.loop:
            calling = asyncio.run_coroutine_threadsafe(self.call(name, *args), self.loop)
            return await asyncio.wrap_future(calling)
        if self.listening.done():
            raise LinkLost
        answer = self._asked[self.tell(name, *args)] = self.loop.create_future()
        return await answer

    def close(self) -> None:
        self._writer.transport.abort()

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        with suppress(EOFError, OSError):
            while True:
                kind, number, size = _HEADER.unpack(await reader.readexactly(_HEADER.size))
                body = await reader.readexactly(size)
                if kind == _CALL:
                    self._answering[number] = asyncio.create_task(self._answer(number, body))
                elif (answer := self._asked.pop(number, None)) and not answer.done():
                    settle = answer.set_result if kind == _RESULT else answer.set_exception
                    try:
                        settle(pickle.loads(body))
                    except Exception as error:  # some exceptions pickle, but can't be rebuilt
                        answer.set_exception(error)
        for answer in self._asked.values():
            if not answer.done():
                answer.set_exception(LinkLost())
        for task in self._answering.values():
            task.cancel()

    async def _answer(self, number: int, body: bytes) -> None:
        try:
            name, args = pickle.loads(body)
            self._send(_RESULT, number, await self._handlers[name](*args))
        except Exception as error:
            try:
                self._send(_ERROR, number, error)
            except Exception:
                self._send(_ERROR, number, RuntimeError(f"{type(error).__name__}: {error}"))
        finally:
            self._answering.pop(number, None)

    def _send(self, kind: int, number: int, content: Any) -> None:
        if not self._writer.is_closing():
            body = pickle.dumps(content, pickle.HIGHEST_PROTOCOL)
            self._writer.write(_HEADER.pack(kind, number, len(body)) + body)
