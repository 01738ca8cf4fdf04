"""A worker's servers, started and stopped together."""

import asyncio
from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path

from fr_hpc.loops import Lifetime, all_or_none
from fr_hpc.servers.replicas import assign_places
from fr_hpc.servers.server import Server
from fr_hpc.servers.spec import ServerSpec
from fr_hpc.servers.timings import Meter, ServerTimings


class Servers(Lifetime, Mapping[str, Server]):
    """Servers by name. Those on different GPUs start together, those on the same one in turn."""

    def __init__(self, specs: Mapping[str, ServerSpec], log_stem: Path | None = None) -> None:
        self._servers = {name: Server(spec, name, log_stem) for name, spec in specs.items()}
        meters: list[Meter] = []
        for server in self.values():
            server._meter = Meter(server.spec.slots, meters)

    def __getitem__(self, name: str) -> Server:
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
        return sum(server.restarts for server in self.values())

    def suspect(self, record: Hashable) -> int:
        """Note that a record whose task has its own HTTP client was in flight at the latest death.

        That death doesn't count against `max_restarts` until the record is settled. Returns how
        many deaths the record has been in flight at.
        """
        ledgers = [server._deaths for server in self.values() if server._deaths.all]
        if latest := max(ledgers, key=lambda deaths: deaths.all[-1].at, default=None):
            latest.suspect(record)
            latest.all[-1].may_be_explained = True
        return sum(deaths.witnessed(record) for deaths in ledgers)

    def settle(self, record: Hashable, *, guilty: bool) -> None:
        """A record has ended. The deaths that a guilty one was in flight at never count."""
        for server in self.values():
            server._deaths.settle(record, guilty=guilty)

    async def recover(self) -> None:
        """Look at every server now, and return once all are ready, restarted where need be."""
        await all_or_none(each._on_own_loop(each._recover) for each in self.values())

    async def _start(self) -> None:
        for name, places in assign_places({name: self[name].spec for name in self}).items():
            self[name]._open(places)
        await all_or_none(map(self._start_one, self.values()))

    async def _start_one(self, server: Server) -> None:
        await server._start_replicas()

    async def _stop(self) -> None:
        await asyncio.gather(*(server._stop() for server in self.values()))
