"""The keepers of servers that share an allocation, started and stopped together."""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from fr_hpc.errors import ServerError
from fr_hpc.loops import Lifetime, all_or_none
from fr_hpc.models import gpus
from fr_hpc.servers import node
from fr_hpc.servers.deaths import Deaths
from fr_hpc.servers.keeper import Keeper
from fr_hpc.servers.kinds import Place
from fr_hpc.servers.launch import without_proxy
from fr_hpc.servers.process import allow_many_open_files
from fr_hpc.servers.spec import ServerSpec, check_placement
from fr_hpc.servers.timings import BUSY_S, OVERLAP_S, READY_AT

_SAMPLE_S = 0.05


class Keepers(Lifetime, dict[str, Keeper]):
    """By name. Servers on different GPUs start together, those on the same one in turn."""

    def __init__(
        self, specs: Mapping[str, ServerSpec], log_stem: Path | None, clients: int = 1
    ) -> None:
        """Make it before the processes that will call the servers, which inherit its settings."""
        allow_many_open_files()
        if specs and any(name.lower() in ("http_proxy", "all_proxy") for name in os.environ):
            os.environ.update(without_proxy(os.environ))  # for callers that use `url` themselves
        self.deaths = Deaths()
        self._sampling: asyncio.Task[None] | None = None
        for name, spec in specs.items():
            self[name] = Keeper(spec, name, log_stem, clients, self.deaths)

    async def until_well(self) -> None:
        await all_or_none(keeper.until_well() for keeper in self.values())

    async def require_same_models(self) -> None:
        await all_or_none(keeper.require_same_model() for keeper in self.values())

    async def _start(self) -> None:
        if self:
            places = _assign_places({name: keeper.spec for name, keeper in self.items()})
            self._sampling = asyncio.create_task(self._sample())
            await all_or_none(self._start_one(self[name], places[name]) for name in self)

    async def _start_one(self, keeper: Keeper, places: list[Place]) -> None:
        await keeper.start(places)

    async def _stop(self) -> None:
        if self._sampling:
            self._sampling.cancel()
        await asyncio.gather(*(keeper.stop() for keeper in self.values()))

    async def _sample(self) -> None:
        """Busy time doesn't add up over the clients, so it is sampled."""
        while True:
            began = time.monotonic()
            await asyncio.sleep(_SAMPLE_S)
            now = time.monotonic()
            busy = [keeper.meter for keeper in self.values() if keeper.meter.is_busy]
            for meter in busy:
                passed_s = now - max(began, meter.cells[READY_AT])
                meter.cells[BUSY_S] += passed_s
                meter.cells[OVERLAP_S] += passed_s * (len(busy) > 1)


def _assign_places(specs: Mapping[str, ServerSpec]) -> dict[str, list[Place]]:
    """A place for each replica, within this process's allocation."""
    entries = gpus.allocation()
    shares = check_placement(specs, len(entries))
    for position, names in node.exclusive_gpus(specs).items():
        if len(names) > 1:
            raise ServerError(f"Servers {', '.join(names)} share GPU {position}. {node.SHARE_GPU}")
    locks = [asyncio.Lock() for _ in entries]
    places: dict[str, list[Place]] = defaultdict(list)
    for name, spec in specs.items():
        positions = spec.positions(len(entries))
        size = len(positions) // spec.replicas
        for replica in range(spec.replicas):
            own = positions[replica * size : (replica + 1) * size]
            own_locks = tuple(locks[position] for position in sorted(own))
            places[name].append(Place(tuple(entries[p] for p in own), shares[name], own_locks))
    return places
