"""Keeps a server's replicas running: placed, started in turn, watched and restarted."""

import asyncio
import logging
import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from urllib.parse import quote

from fr_hpc.errors import ServerError
from fr_hpc.loops import Lifetime, Slots, all_or_none
from fr_hpc.models import gpus
from fr_hpc.models.client.dialects import Dialect
from fr_hpc.servers import node
from fr_hpc.servers.channel import Channel
from fr_hpc.servers.deaths import Deaths
from fr_hpc.servers.instance import Instance
from fr_hpc.servers.kinds import Place
from fr_hpc.servers.launch import key_for, without_proxy
from fr_hpc.servers.process import allow_many_open_files
from fr_hpc.servers.spec import ServerSpec, check_placement
from fr_hpc.servers.timings import Meter, ServerTimings

_log = logging.getLogger(__name__)


def assign_places(specs: Mapping[str, ServerSpec]) -> dict[str, list[Place]]:
    """A place for each replica, within this process's allocation."""
    entries = gpus.allocation() if specs else []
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


class Replicas(Lifetime):
    """The half of `Server` that keeps it running. It lives on the event loop that started it."""

    def __init__(self, spec: ServerSpec, name: str = "server", log_stem: Path | None = None):
        self.name, self.spec = name, spec
        self.key: str | None = None  # for callers with an HTTP client of their own
        self._log_stem = log_stem
        self._temporary_logs: str | None = None
        self._meter = Meter(spec.slots, [])
        self._dialect = Dialect(spec.model or name)
        self._loop: asyncio.AbstractEventLoop | None = None
        self._channels: dict[int, Channel] = {}
        self._deaths = Deaths()
        self._keepers: list[asyncio.Task[None]] = []

    def __str__(self) -> str:
        return f"Server '{self.name}'"

    @property
    def url(self) -> str:
        """The least busy replica's address. A restart changes it, so read it for each request."""
        if (channel := self._least_busy()) is None:
            raise ServerError(f"{self} is not ready yet. Use it in a `with` block.")
        return channel.instance.connection.url

    @property
    def model(self) -> str:
        """The name that it answers to."""
        return self._dialect.model

    @property
    def restarts(self) -> int:
        """It moves once a restart is over, so what the server then says comes from its new life."""
        return self._meter.totals.restarts

    def timings(self) -> ServerTimings:
        timings, channels = self._meter.read(), list(self._channels.values())
        timings.gpus = sorted({uuid for each in channels for uuid in each.instance.gpu_uuids or ()})
        return timings

    def _open(self, places: list[Place]) -> None:
        """From here on, calls wait for the server to be ready."""
        self.key = key_for(self.spec)
        self._places, self._channels = places, {}
        self._failure_message: str | None = None
        self._changed, self._finding_out = asyncio.Event(), asyncio.Lock()
        self._slots = Slots(self.spec.slots)
        self._loop = asyncio.get_running_loop()
        if any(name.lower() in ("http_proxy", "all_proxy") for name in os.environ):
            os.environ.update(without_proxy(os.environ))  # for callers that use `url` themselves
        allow_many_open_files()

    async def _start(self) -> None:
        self._open(assign_places({self.name: self.spec})[self.name])
        await self._start_replicas()

    async def _start_replicas(self) -> None:
        self._temporary_logs = None if self._log_stem else tempfile.mkdtemp(prefix="frhpc-log-")
        self._meter.enter("starting")
        try:
            await all_or_none(map(self._start_one, range(self.spec.replicas)))
        except ServerError as error:
            self._fail(f"didn't start: {error}")
            raise ServerError(self._failure_message) from None
        self._meter.enter("serving")
        self._keepers = [asyncio.create_task(self._keep(index)) for index in self._channels]

    async def _stop(self) -> None:
        if self._loop is None:
            return
        self._fail("has been stopped.")
        self._meter.enter("idle")
        for keeper in self._keepers:
            keeper.cancel()
        try:
            await asyncio.gather(*self._keepers, return_exceptions=True)
        finally:
            await asyncio.gather(*(channel.close() for channel in self._channels.values()))
            if self._temporary_logs:
                shutil.rmtree(self._temporary_logs, ignore_errors=True)

    def _least_busy(self) -> Channel | None:
        channels = list(self._channels.values())  # a copy, since any thread may ask
        return min(channels, key=lambda each: (bool(each.trouble), each.in_flight), default=None)

    async def _pick(self) -> Channel:
        """The least busy replica that is well, as soon as there is one."""
        while self._failure_message is None:
            if (channel := self._least_busy()) and not channel.trouble:
                return channel
            await self._changed.wait()
        raise ServerError(self._failure_message)

    async def _recover(self) -> None:
        await all_or_none(channel.examine() for channel in list(self._channels.values()))
        while not self._failure_message and any(each.trouble for each in self._channels.values()):
            await self._changed.wait()
        await self._pick()

    def _announce(self) -> None:
        self._changed.set()
        self._changed.clear()

    def _fail(self, what_happened: str) -> None:
        self._failure_message = self._failure_message or f"{self} {what_happened}"
        self._announce()

    async def _start_one(self, index: int) -> None:
        kind, place = self.spec.server_kind, self._places[index]
        stem = self._log_stem or Path(f"{self._temporary_logs}/server")
        number = f"-{index + 1}" if self.spec.replicas > 1 else ""
        log = Path(f"{stem}-{quote(self.name, safe='')}{number}.log")
        instance = Instance(kind, place, self.key, log)
        try:
            async with AsyncExitStack() as held:
                for lock in place.locks:
                    await held.enter_async_context(lock)
                await instance.start()
            if not self._channels:
                self._dialect = await kind.find_dialect(instance.connection, self.name)
        except BaseException as error:
            await instance.stop()
            if isinstance(error, ServerError):
                raise ServerError(instance.with_log(error)) from None
            raise
        on_death = partial(self._deaths.note, index)
        self._channels[index] = Channel(instance, self._dialect, self._meter, on_death)
        self._announce()

    async def _keep(self, index: int) -> None:
        try:
            while True:
                channel = self._channels[index]
                trouble = await channel.watch()
                await channel.close()
                await self._restart(index, channel.instance.with_log(trouble))
        except Exception as error:  # whatever it is, callers must not wait for ever
            self._fail(f"failed: {error}")

    async def _restart(self, index: int, trouble: str) -> None:
        limit = self.spec.max_restarts
        while limit and self._deaths.unexplained(index) <= limit:
            _log.warning("Restarting server '%s': %s", self.name, trouble)
            try:
                return await self._start_one(index)
            except ServerError as error:
                trouble = str(error)
                self._deaths.note(index, 0, set())
            finally:
                # Only now, so that whoever used the old address meanwhile sees the count move.
                self._meter.totals.restarts += 1
        raise ServerError(f"after {self.restarts} restarts (`max_restarts` is {limit}), {trouble}")
