"""Keeps a server's replicas running: placed, started in turn, watched and restarted."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import NamedTuple

from fr_hpc.errors import ServerError
from fr_hpc.models import gpus
from fr_hpc.servers.channel import Channel
from fr_hpc.servers.instance import Instance
from fr_hpc.servers.launch import Place
from fr_hpc.servers.lifetime import all_or_none
from fr_hpc.servers.protocol import Dialect
from fr_hpc.servers.spec import ServerSpec, check_placement, memory_shares
from fr_hpc.servers.timings import Meter

_log = logging.getLogger(__name__)


class Seat(NamedTuple):
    place: Place
    # vLLM measures free memory as it starts, and gives up if a neighbour's share moves meanwhile.
    turns: list[asyncio.Lock]


def assign_seats(specs: Mapping[str, ServerSpec]) -> dict[str, list[Seat]]:
    """A seat for each replica, within this process's allocation."""
    entries = gpus.allocation()
    check_placement(specs, len(entries))
    shares = memory_shares(specs, len(entries))
    turns: dict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
    seats: dict[str, list[Seat]] = defaultdict(list)
    for name, spec in specs.items():
        positions = spec.positions(len(entries))
        size = len(positions) // spec.replicas
        for replica in range(spec.replicas):
            own = positions[replica * size : (replica + 1) * size]
            place = Place(tuple(entries[position] for position in own), shares[name])
            seats[name].append(Seat(place, [turns[position] for position in sorted(own)]))
    return seats


class Replicas:
    """Lives on the event loop that made it."""

    def __init__(
        self, name: str, spec: ServerSpec, key: str | None, logs: list[Path], meter: Meter
    ) -> None:
        self.loop = asyncio.get_running_loop()
        self.dialect = Dialect(spec.kind, spec.model or name)
        self.channels: dict[int, Channel] = {}
        self._name, self._spec, self._key, self._logs, self._meter = name, spec, key, logs, meter
        self._keepers: list[asyncio.Task[None]] = []
        self._failure: str | None = None
        self._changed = asyncio.Event()

    async def start(self, seats: list[Seat]) -> None:
        self._meter.enter("starting")
        try:
            await all_or_none(self._start_one(index, seat) for index, seat in enumerate(seats))
        except ServerError as error:
            self._fail(f"Server '{self._name}' didn't start: {error}")
            raise ServerError(self._failure) from None
        self._meter.enter("serving")
        self._keepers = [asyncio.create_task(self._keep(*each)) for each in enumerate(seats)]

    async def stop(self) -> None:
        self._fail(f"Server '{self._name}' has been stopped.")
        self._meter.enter("idle")
        for keeper in self._keepers:
            keeper.cancel()
        try:
            await asyncio.gather(*self._keepers, return_exceptions=True)
        finally:
            await asyncio.gather(*(channel.close() for channel in self.channels.values()))

    async def pick(self) -> Channel:
        """The least busy replica that is well, as soon as there is one."""
        while self._failure is None:
            if well := [channel for channel in self.channels.values() if not channel.trouble]:
                return min(well, key=lambda channel: channel.in_flight)
            await self._changed.wait()
        raise ServerError(self._failure)

    async def recover(self) -> None:
        for channel in list(self.channels.values()):
            if not channel.trouble and not await channel.instance.is_alive():
                channel.condemn("it no longer answers.")
        while self._failure is None and any(each.trouble for each in self.channels.values()):
            await self._changed.wait()
        await self.pick()

    def _announce(self) -> None:
        self._changed.set()
        self._changed.clear()

    def _fail(self, message: str) -> None:
        self._failure = self._failure or message
        self._announce()

    async def _start_one(self, index: int, seat: Seat) -> None:
        instance = Instance(self._spec, seat.place, self._key, self._logs[index])
        try:
            async with AsyncExitStack() as turns:
                for turn in seat.turns:
                    await turns.enter_async_context(turn)
                await instance.start()
            if not self.channels:
                self.dialect = await instance.find_dialect(self._name)
        except BaseException as error:
            await instance.stop()
            if isinstance(error, ServerError):
                raise ServerError(self._with_log(str(error), instance, index)) from None
            raise
        on_cpu = self._spec.kind not in ("command", "url") and instance.tree and not seat.place.gpus
        stall_timeout_s = self._spec.stall_timeout_s or (600 if on_cpu else 120)
        self.channels[index] = Channel(instance, self.dialect, stall_timeout_s)
        self._announce()

    @property
    def gpu_uuids(self) -> list[str]:
        channels = list(self.channels.values())
        return sorted({uuid for each in channels for uuid in each.instance.gpu_uuids or ()})

    def _with_log(self, trouble: str, instance: Instance, index: int) -> str:
        if instance.tree is None:
            return trouble
        tail = instance.tree.log_tail()
        tail = tail.replace(self._key, "(key)") if self._key else tail
        return f"{trouble}\nIts log, {self._logs[index]}, " + (
            f"ends:\n{tail}" if tail else "is empty."
        )

    async def _keep(self, index: int, seat: Seat) -> None:
        try:
            await self._restart_while_allowed(index, seat)
        except Exception as error:  # whatever it is, callers must not wait for ever
            self._fail(f"Server '{self._name}' failed: {error}")

    async def _restart_while_allowed(self, index: int, seat: Seat) -> None:
        trouble = None
        for _ in range(self._spec.max_restarts + 1):
            if trouble:
                _log.warning("Restarting server '%s': %s", self._name, trouble)
                try:
                    await self._start_one(index, seat)
                except ServerError as error:
                    trouble = str(error)
                    continue
                finally:
                    # Only now, so that whoever used the old address meanwhile sees the count move.
                    self._meter.totals.restarts += 1
            channel = self.channels[index]
            trouble = await channel.watch()
            await channel.close()
            trouble = self._with_log(trouble, channel.instance, index)
        raise ServerError(f"after {self._spec.max_restarts} restarts (`max_restarts`), {trouble}")
