"""A worker's servers, started and stopped together."""

import asyncio
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from fr_hpc.errors import ServerError
from fr_hpc.servers.lifetime import Lifetime, all_or_none
from fr_hpc.servers.spec import ServerSpec
from fr_hpc.servers.timings import Meter, ServerTimings

if TYPE_CHECKING:
    from fr_hpc.servers.replicas import Replicas, Seat
    from fr_hpc.servers.server import Server


class Servers(Lifetime, Mapping[str, "Server"]):
    """Servers by name. Those on different GPUs start together, those on the same one in turn."""

    def __init__(self, specs: Mapping[str, ServerSpec], log_stem: Path | None = None) -> None:
        self._servers: dict[str, Server] = {}
        meters: list[Meter] = []
        for name, spec in specs.items():
            from fr_hpc.servers import server  # a job without servers never imports aiohttp

            self._servers[name] = server.Server(spec, name, log_stem)
            self._servers[name]._meter = Meter(spec.slots, meters)

    def __getitem__(self, name: str) -> "Server":
        if name not in self._servers:
            raise KeyError(f"no server '{name}' among: {', '.join(self) or '(none)'}")
        return self._servers[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._servers)

    def __len__(self) -> int:
        return len(self._servers)

    def timings(self) -> dict[str, ServerTimings]:
        return {name: server.timings() for name, server in self.items()}

    @property
    def restarts(self) -> int:
        return sum(server._meter.totals.restarts for server in self._servers.values())

    async def recover(self) -> None:
        """Look at every server now, and return once all are ready, restarted where need be."""
        await all_or_none(each._at_home(each._running().recover) for each in self.values())

    async def _start(self) -> None:
        if self._servers:
            from fr_hpc.servers.replicas import assign_seats

            seats = assign_seats({name: server.spec for name, server in self.items()})
            opened = {name: server._open() for name, server in self.items()}
            await all_or_none(self._start_one(name, opened[name], seats[name]) for name in self)

    async def _start_one(self, name: str, replicas: "Replicas", seats: list["Seat"]) -> None:
        await replicas.start(seats)

    async def _stop(self) -> None:
        await asyncio.gather(*(server._stop() for server in self.values()))


class TrialServers(Servers):
    """For a check, which wants every problem: one that doesn't start leaves the others going."""

    def __init__(self, specs: Mapping[str, ServerSpec], log_stem: Path | None = None) -> None:
        super().__init__(specs, log_stem)
        self.failures: dict[str, ServerError] = {}

    async def _start_one(self, name: str, replicas: "Replicas", seats: list["Seat"]) -> None:
        try:
            await replicas.start(seats)
        except ServerError as error:
            self.failures[name] = error
