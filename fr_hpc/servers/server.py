"""Servers for a program of the user's own: a keeper and its client in one process."""

import asyncio
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TypeVar

from fr_hpc.errors import FatalRequestError, ServerLostError
from fr_hpc.loops import Lifetime
from fr_hpc.models.client.dialects import Call
from fr_hpc.servers.client import ServerClient, ServerClients
from fr_hpc.servers.keepers import Keepers
from fr_hpc.servers.spec import ServerSpec
from fr_hpc.servers.timings import ServerTimings

T = TypeVar("T")

_THINNING = 8  # after one death, an eighth as many requests go together


class Server(ServerClient, Lifetime):
    """Started by `with` or `async with`, and then called from any thread's event loop.

    The output goes to `<log_stem>-<name>.log`, or without a stem to a temporary file.
    """

    def __init__(
        self,
        spec: ServerSpec,
        name: str = "server",
        log_stem: Path | None = None,
        *,
        _keepers: Keepers | None = None,
    ) -> None:
        self._keepers = _keepers or Keepers({name: spec}, log_stem)
        self._keeper = self._keepers[name]
        self._keeper.on_change = self.update
        super().__init__(spec, name, self._keeper.meter)

    def timings(self) -> ServerTimings:
        return self._keeper.timings()

    async def _start(self) -> None:
        self.attach(self._keeper.answer)
        await self._keepers.__aenter__()

    async def _stop(self) -> None:
        await self._keepers.__aexit__()
        await asyncio.gather(*self._closing)

    async def _send(self, call: Call[T]) -> T:
        """After a death it is sent again with fewer others, and then twice alone."""
        deaths, suspect, is_killer = self._keepers.deaths, object(), False
        every = self._slots.count
        try:
            for slots, tries in ((1, 1), (min(_THINNING, every), 1), (every, 2)):
                async with self._slots.hold(slots):
                    for _ in range(tries):
                        since = len(deaths.mended)
                        try:
                            return await self._retry(partial(self._attempt, call))
                        except ServerLostError:
                            await self._keeper.until_well()
                            deaths.suspect(suspect, since)
            is_killer = True
            raise FatalRequestError(f"This request killed {self} twice while it ran alone.")
        finally:
            deaths.settle(suspect, is_killer=is_killer)


class Servers(ServerClients, Lifetime):
    """Servers by name. Those on different GPUs start together, those on the same one in turn."""

    def __init__(self, specs: Mapping[str, ServerSpec], log_stem: Path | None = None) -> None:
        self._keepers = Keepers(specs, log_stem)
        for name, spec in specs.items():
            self[name] = Server(spec, name, _keepers=self._keepers)

    async def _start(self) -> None:
        for name, server in self.items():
            server.attach(self._keepers[name].answer)
        await self._keepers.__aenter__()

    async def _stop(self) -> None:
        await self._keepers.__aexit__()
        await asyncio.gather(*(task for server in self.values() for task in server._closing))
