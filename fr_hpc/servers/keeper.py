"""The keeping half of a server: it places, starts, watches and restarts the replicas."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

from fr_hpc.cells import new_cells, open_cells
from fr_hpc.errors import ServerError, UntrustedError
from fr_hpc.loops import all_or_none
from fr_hpc.models.client import Fault
from fr_hpc.models.client.dialects import Api, Dialect
from fr_hpc.servers.deaths import Deaths
from fr_hpc.servers.health import Address, Health
from fr_hpc.servers.instance import Instance
from fr_hpc.servers.kinds import Place
from fr_hpc.servers.launch import key_for
from fr_hpc.servers.spec import ServerSpec
from fr_hpc.servers.timings import BEGAN_AT, ENDED_AT, READY_AT, RESTARTS, Meter, ServerTimings

_log = logging.getLogger(__name__)


class ServerState(NamedTuple):
    """What a keeper tells its clients, whenever it changes."""

    dialect: Dialect
    key: str | None = None
    addresses: tuple[Address, ...] = ()
    restarts: int = 0
    failure: str | None = None  # once it will never answer again


class Keeper:
    """The output goes to `<log_stem>-<name>.log`, or without a stem to a temporary file."""

    def __init__(
        self, spec: ServerSpec, name: str, log_stem: Path | None, clients: int, deaths: Deaths
    ) -> None:
        self.name, self.spec, self._log_stem, self._deaths = name, spec, log_stem, deaths
        self.meter_file = new_cells(Meter.size(spec, clients))
        self.meter = Meter(spec, open_cells(self.meter_file.fileno()))
        self.on_change: Callable[[ServerState], None] = lambda _: None
        self.after_load: Callable[[], None] = lambda: None  # may raise to refuse what was loaded
        self.state = ServerState(Dialect(spec.model or name))
        self.version = "unknown"
        self._temporary_logs = ExitStack()
        self._replicas: dict[int, Health] = {}
        self._keeping: list[asyncio.Task[None]] = []
        self._changed = asyncio.Event()

    def __str__(self) -> str:
        return f"Server '{self.name}'"

    def timings(self) -> ServerTimings:
        timings, replicas = self.meter.read(), list(self._replicas.values())
        timings.gpus = sorted({uuid for each in replicas for uuid in each.instance.gpu_uuids or ()})
        return timings

    async def start(self, places: list[Place]) -> None:
        self._places, self._replicas, self._changed = places, {}, asyncio.Event()
        self._announce(key=key_for(self.spec.server_kind), failure=None)
        self._stem = self._log_stem or Path(
            self._temporary_logs.enter_context(TemporaryDirectory(prefix="frhpc-log-")), "server"
        )
        cells = self.meter.cells
        cells[BEGAN_AT], cells[READY_AT], cells[ENDED_AT] = time.monotonic(), 0, 0
        try:
            await all_or_none(map(self._start_one, range(self.spec.replicas)))
        except ServerError as error:
            self._fail(f"didn't start: {error}")
            raise ServerError(self.state.failure) from None
        self.version = await self._replicas[0].instance.find_version()
        cells[READY_AT] = time.monotonic()
        self._keeping = [asyncio.create_task(self._keep(replica)) for replica in self._replicas]

    async def stop(self) -> None:
        self._fail("has been stopped.")
        self.meter.cells[ENDED_AT] = time.monotonic()
        for task in self._keeping:
            task.cancel()
        try:
            await asyncio.gather(*self._keeping, return_exceptions=True)
        finally:
            await asyncio.gather(*(health.close() for health in self._replicas.values()))
            self._temporary_logs.close()

    async def until_well(self) -> None:
        """Look at every replica now, and return once all are ready, restarted where need be."""
        if not self.state.failure:
            await all_or_none(health.examine() for health in self._replicas.values())
        while not self.state.failure:
            if sum(address.is_well for address in self.state.addresses) == self.spec.replicas:
                return
            await self._changed.wait()
        raise ServerError(self.state.failure)

    async def require_same_model(self) -> None:
        """Ollama has no keys, so any user of its node can put another model under the name."""
        for instance in [each.instance for each in self._replicas.values() if not each.trouble]:
            now = instance.digest and await instance.connection.find_digest(self.state.dialect)
            if now not in (None, instance.digest):
                raise UntrustedError(
                    f"The model of {self} was replaced or removed while it ran, as any user of "
                    "its node can do. Put it back, then resume on a node of your own."
                )

    async def answer(self, question: Literal["diagnose", "find_api"], *arguments: Any) -> Any:
        return await getattr(self, question)(*arguments)

    async def diagnose(self, address: Address, api: Api) -> tuple[bool, Fault | None]:
        """Whether the replica at `address` has died, and what was wrong with its canary."""
        health = self._replicas[address.replica]
        if health.address.ready_at != address.ready_at or self.state.failure:
            return True, None
        fault = await health.canary(api)
        return bool(health.trouble), fault

    async def find_api(self) -> Api:
        while True:
            await self.until_well()
            if api := await self._replicas[0].find_api(self):
                return api

    def _announce(self, **changes: Any) -> None:
        addresses = tuple(health.address for health in self._replicas.values())
        restarts = int(self.meter.cells[RESTARTS])
        self.state = self.state._replace(addresses=addresses, restarts=restarts, **changes)
        self.on_change(self.state)
        self._changed.set()
        self._changed.clear()

    def _fail(self, what_happened: str) -> None:
        self._announce(failure=self.state.failure or f"{self} {what_happened}")

    async def _start_one(self, replica: int) -> None:
        kind, place, dialect = self.spec.server_kind, self._places[replica], self.state.dialect
        number = f"-{replica + 1}" if self.spec.replicas > 1 else ""
        log = Path(f"{self._stem}-{quote(self.name, safe='')}{number}.log")
        instance = Instance(kind, place, self.state.key, log)
        try:
            async with AsyncExitStack() as held:
                for lock in place.locks:
                    await held.enter_async_context(lock)
                await instance.start()
            await asyncio.to_thread(self.after_load)
            if replica not in self._replicas:
                dialect = await kind.find_dialect(instance.connection, self.name)
            instance.digest = await instance.connection.find_digest(dialect)
            health = Health(instance, replica, dialect, self.meter)
            if replica in self._replicas:
                # Their number alternates, or else a server that always dies at its nth request
                # would seem to be killed by the same one twice.
                await health.require_answers(1 + self.state.restarts % 2)
                self.meter.cells[RESTARTS] += 1
        except BaseException as error:
            await instance.stop()
            if isinstance(error, ServerError):
                raise ServerError(instance.with_log(error)) from None
            raise
        self._replicas[replica], health.on_change = health, self._announce
        self._announce(dialect=dialect)

    async def _keep(self, replica: int) -> None:
        limit, failed_starts = self.spec.max_restarts, 0
        try:
            while True:
                health = self._replicas[replica]
                trouble = await health.watch()
                await health.close()
                trouble = health.instance.with_log(trouble)
                while self._replicas[replica] is health:
                    if self._deaths.unexplained((self.name, replica)) + failed_starts >= limit:
                        tried = f"{self.meter.cells[RESTARTS]:.0f} restarts"
                        raise ServerError(f"after {tried} (`max_restarts` is {limit}), {trouble}")
                    _log.warning("Restarting server '%s': %s", self.name, trouble)
                    try:
                        await self._start_one(replica)
                    except ServerError as error:
                        trouble, failed_starts = str(error), failed_starts + 1
                        self.meter.cells[RESTARTS] += 1
                self._deaths.mended.append((self.name, replica))
        except Exception as error:  # whatever it is, callers must not wait for ever
            self._fail(f"failed: {error}")
