"""From nothing to a server that answers: its process, its port, its model and its GPU."""

import asyncio
import re
import time
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path

from fr_hpc.errors import ServerError
from fr_hpc.models import gpus
from fr_hpc.models.client import Fault
from fr_hpc.servers import launch, node
from fr_hpc.servers.kinds import HOST, Place, ServerKind
from fr_hpc.servers.process import ProcessTree, free_port, is_listening

_PORT_TRIES = 4
_ABSENT_URL_S = 10.0


class _PortTakenError(ServerError):
    pass


class Instance:
    """One start of one replica: what was started, or for a `url` only what was found."""

    def __init__(self, kind: ServerKind, place: Place, key: str | None, log: Path) -> None:
        from fr_hpc.models.client.connection import Connection  # a job without servers needs none

        spec = kind.spec
        self.connection = Connection(re.sub(r"(/v1)?/*$", "", spec.url or ""), key)
        self.tree: ProcessTree | None = None
        self.gpu_uuids: list[str] | None = None  # None until confirmed
        self.digest: str | None = None  # of its model at the start, where it tells that
        is_on_cpu = kind.loads_model and not (spec.url or place.gpus)
        self.stall_timeout_s = spec.stall_timeout_s or (600 if is_on_cpu else 120)
        self._kind, self._place, self._key, self._log = kind, place, key, log
        self._is_path_a_guess = not (spec.ready or kind.ready_path)
        self._ready_path = "/" + (spec.ready or kind.ready_path or "health").lstrip("/")

    async def start(self) -> None:
        spec = self._kind.spec
        try:
            async with asyncio.timeout(spec.start_timeout_s):
                await (self._await_url() if spec.url else self._start_process())
        except TimeoutError:
            fix = "Raise `start_timeout_s`."
            raise ServerError(f"not ready after {spec.start_timeout_s:g} s. {fix}") from None
        except (Fault, OSError) as error:
            raise ServerError(f"{error}.") from None

    async def stop(self) -> None:
        try:
            await self.connection.close()
        finally:
            if self.tree:
                await self.tree.stop()

    async def _await_url(self) -> None:
        began = time.monotonic()
        while not self._means_ready(status := await self.connection.status(self._ready_path)):
            # 503 is a server that is still loading.
            if status != 503 and time.monotonic() - began > _ABSENT_URL_S:
                what = f"answers {status}" if status else "doesn't answer"
                origin = "/".join(self.connection.url.split("/")[:3])  # a path may hold a token
                raise ServerError(
                    f"{origin} {what} at {self._ready_path}. Start the server, or correct `url`, "
                    "`ready` or `key_env`."
                )
            await asyncio.sleep(0.2)
        self.gpu_uuids = []

    async def _start_process(self) -> None:
        for tries_left in reversed(range(_PORT_TRIES)):
            port = free_port()
            self.connection.url = f"http://{HOST}:{port}"
            plan = launch.plan(self._kind, self._place, port, self._key)
            self.tree = ProcessTree(plan, self._log)
            try:
                await self._await_process(self.tree, port)
                break
            except _PortTakenError:
                if not tries_left:
                    raise
                await self.tree.stop()
        await self._kind.prepare(self.connection, self._place)
        try:
            await self.confirm_gpus()
        except ServerError:
            # Other servers may load a model at the first request, and get a second look then.
            if self._kind.loads_model:
                raise

    async def _await_process(self, tree: ProcessTree, port: int) -> None:
        strangers, began = 0, time.monotonic()
        while not tree.has_ended:
            # The key goes to no listener before that is known to be ours.
            if is_listening(port):
                if not tree.holds(port):
                    strangers += 1  # once may be our own server, dying between the two looks
                elif self._means_ready(await self.connection.status(self._ready_path)):
                    return
            if strangers > 2:
                raise _PortTakenError(
                    f"a process that it didn't start holds its port {port}. A server must stay "
                    "in the foreground; for one that a daemon runs, such as Docker, use `url`."
                )
            await asyncio.sleep(0.03 if time.monotonic() - began < 5 else 0.25)
        if "address already in use" in tree.log_tail().lower():
            raise _PortTakenError("its port was taken at every try.")
        is_lasting = node.is_jobs_fault(tree.log_tail(200))
        raise ServerError(f"it exited. {node.NO_NODE_WOULD_DO}" if is_lasting else "it exited.")

    async def confirm_gpus(self) -> None:
        pids = [process.pid for process in self.tree.processes()] if self.tree else []
        self.gpu_uuids = await asyncio.to_thread(gpus.confirm, pids, self._place.gpus)

    async def find_version(self) -> str:
        """As vLLM and Ollama tell it, or else that of the Python package of the kind's name."""
        for route in ("/version", "/api/version"):
            with suppress(Fault, LookupError, TypeError):
                return str((await self.connection.request(route, timeout_s=5))["version"])
        spec = self._kind.spec
        if spec.url or spec.wrapper or spec.command:
            return "unknown"
        prefix = Path(launch.find_program(self._kind)).parents[1]
        folders = prefix.glob("lib/python3*/site-packages")
        packages = distributions(name=spec.kind, path=list(map(str, folders)))
        return next((package.version for package in packages), "unknown")

    def _means_ready(self, status: int) -> bool:
        return 200 <= status < (500 if self._is_path_a_guess else 300)

    async def is_alive(self) -> bool:
        """A quick look that costs the model nothing, and so proves little."""
        for _ in range(3):
            if self.tree and self.tree.has_ended:
                break
            if self._means_ready(await self.connection.status(self._ready_path)):
                return True
            await asyncio.sleep(0.1)
        return False

    def with_log(self, trouble: object) -> str:
        """What went wrong, followed by the end of what the server wrote."""
        if self.tree is None:
            return str(trouble)
        tail = self.tree.log_tail()
        tail = tail.replace(self._key, "(key)") if self._key else tail
        trouble = (
            f"{trouble} {cure}" if (cure := node.cure_in(self.tree.log_tail(200))) else trouble
        )
        return f"{trouble}\nIts log, {self._log}, " + (f"ends:\n{tail}" if tail else "is empty.")
