"""Calls in both directions between a supervisor and a task process, over a private socket."""

import asyncio
import itertools
import pickle
import socket
import struct
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

Handlers = Mapping[str, Callable[..., Awaitable[Any]]]

_HEADER = struct.Struct("!BQQ")  # the kind of message, the call's number, the size of the rest
_CALL, _RESULT, _ERROR, _CANCEL = range(4)


class LinkLost(Exception):
    """The process at the other end has gone."""


class Link(asyncio.Protocol):
    """`handlers` are what the other end may call. Arguments, results and errors must pickle."""

    def __init__(self, handlers: Handlers) -> None:
        self.loop = asyncio.get_running_loop()
        self.lost = asyncio.Event()
        self._handlers = handlers
        self._numbers = itertools.count()
        self._asked: dict[int, asyncio.Future[Any]] = {}
        self._answering: dict[int, asyncio.Task[None]] = {}
        self._received = bytearray()

    async def connect(self, connection: socket.socket) -> None:
        await self.loop.create_unix_connection(lambda: self, sock=connection)

    def tell(self, name: str, *args: Any) -> None:
        """Call without waiting for the answer."""
        self._send(_CALL, next(self._numbers), (name, args))

    async def call(self, name: str, *args: Any) -> Any:
        """Works from any thread's event loop. Cancelling it cancels the handler too."""
        if asyncio.get_running_loop() is not self.loop:
            calling = asyncio.run_coroutine_threadsafe(self.call(name, *args), self.loop)
            return await asyncio.wrap_future(calling)
        if self.lost.is_set():
            raise LinkLost
        number = next(self._numbers)
        self._send(_CALL, number, (name, args))
        answer = self._asked[number] = self.loop.create_future()
        try:
            return await answer
        finally:
            del self._asked[number]
            if answer.cancelled():
                self._send(_CANCEL, number, None)

    def close(self) -> None:
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._transport = transport

    def connection_lost(self, exc: Exception | None) -> None:
        self.lost.set()
        for answer in self._asked.values():
            if not answer.done():
                answer.set_exception(LinkLost())
        for task in self._answering.values():
            task.cancel()

    def data_received(self, data: bytes) -> None:
        self._received += data
        while len(self._received) >= _HEADER.size:
            kind, number, size = _HEADER.unpack_from(self._received)
            if len(self._received) < (end := _HEADER.size + size):
                break
            body = self._received[_HEADER.size : end]
            del self._received[:end]
            self._receive(kind, number, body)

    def _receive(self, kind: int, number: int, body: bytearray) -> None:
        if kind == _CALL:
            self._answering[number] = self.loop.create_task(self._answer(number, body))
        elif kind == _CANCEL:
            if task := self._answering.pop(number, None):
                task.cancel()
        elif (answer := self._asked.get(number)) and not answer.done():
            try:
                (answer.set_result if kind == _RESULT else answer.set_exception)(pickle.loads(body))
            except Exception as error:  # some libraries' exceptions pickle, but can't be rebuilt
                answer.set_exception(error)

    async def _answer(self, number: int, body: bytearray) -> None:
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
        if not self._transport.is_closing():
            body = pickle.dumps(content, pickle.HIGHEST_PROTOCOL)
            self._transport.write(_HEADER.pack(kind, number, len(body)) + body)
