"""The supervisor's servers, as a task in a host sees them.

Every call goes to the one real `Server`, so slots, timings and restarts are kept in one place.
"""

import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any

import msgspec

from fr_hpc.runs.worker.link import BlockingLink, Handlers, Link
from fr_hpc.servers import Server, Servers, ServerSpec


def offer_servers(servers: Servers) -> Handlers:
    """The supervisor's end."""

    async def use(name: str, member: str, arguments: Any = None) -> tuple[Any, int]:
        value = getattr(servers[name], member)
        if arguments is not None:
            value = value(*arguments[0], **arguments[1])
        value = await value if inspect.isawaitable(value) else value
        return value, servers[name].restarts

    return {"server": use}


class RemoteServer:
    def __init__(self, name: str, spec: ServerSpec, link: Link, blocking: BlockingLink) -> None:
        self.name, self.spec = name, spec
        self._link, self._blocking = link, blocking
        # Judges read this for every call, so it comes with each answer instead of being asked for.
        self.restarts: int = blocking.call("server", name, "name")[1]

    __str__ = Server.__str__

    def __getattr__(self, member: str) -> Any:
        if member.startswith("_"):
            raise AttributeError(member)
        declared = getattr(Server, member, None)
        if inspect.iscoroutinefunction(declared):
            return partial(self._call, member)
        if inspect.isfunction(declared):
            return lambda *args, **kwargs: self._ask(member, (args, kwargs))
        return self._ask(member, None)

    async def _call(self, member: str, /, *args: Any, **kwargs: Any) -> Any:
        # As plain values, since the supervisor can't import the task's own classes.
        arguments = msgspec.to_builtins((args, kwargs), enc_hook=_plain)
        value, self.restarts = await self._link.call("server", self.name, member, arguments)
        return value

    def _ask(self, member: str, arguments: Any) -> Any:
        value, self.restarts = self._blocking.call("server", self.name, member, arguments)
        return value


class RemoteServers(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        raise KeyError(f"no server '{name}' among: {', '.join(self) or '(none)'}")

    @property
    def restarts(self) -> int:
        return sum(server.restarts for server in self.values())

    def timings(self) -> dict[str, Any]:
        return {name: server.timings() for name, server in self.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str):
        return str.__str__(value)
    if hasattr(value, "tolist"):  # numpy's arrays and numbers
        return value.tolist()
    raise TypeError(f"A {type(value).__name__} can't be sent to a server: it is not JSON.")
