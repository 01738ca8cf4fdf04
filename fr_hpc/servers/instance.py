"""From nothing to a server that answers: its process, its port, its model and its GPU."""

import asyncio
import re
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import aiohttp
import orjson

from fr_hpc.errors import ServerError
from fr_hpc.models import gpus
from fr_hpc.servers import launch, ollama
from fr_hpc.servers.process import ProcessTree, free_port, is_listening
from fr_hpc.servers.protocol import Dialect
from fr_hpc.servers.session import open_session
from fr_hpc.servers.spec import ServerSpec

_READY_PATHS = {"vllm": "/health", "ollama": "/api/version", "kev": "/v1/models"}
_PORT_TRIES = 4
_ABSENT_URL_S = 10.0
_GET_TIMEOUT = aiohttp.ClientTimeout(total=10)


class _PortTakenError(ServerError):
    pass


class Instance:
    """One life of one replica: what was started, or for a `url` only what was found."""

    def __init__(self, spec: ServerSpec, place: launch.Place, key: str | None, log: Path) -> None:
        self.url = re.sub(r"(/v1)?/*$", "", spec.url or "")
        self.tree: ProcessTree | None = None
        self.gpu_uuids: list[str] | None = None  # None until confirmed
        self._spec, self._place, self._key, self._log = spec, place, key, log
        self.session = open_session(key)

    async def drop_requests(self) -> None:
        session, self.session = self.session, open_session(self._key)
        await session.close()

    async def start(self, *, with_model: bool = True) -> None:
        limit_s = self._spec.start_timeout_s
        try:
            async with asyncio.timeout(limit_s):
                await (self._await_url() if self._spec.url else self._start_process(with_model))
        except TimeoutError:
            raise ServerError(f"not ready after {limit_s:g} s. Raise `start_timeout_s`.") from None
        except (aiohttp.ClientError, OSError) as error:
            raise ServerError(f"{error}.") from None

    async def stop(self) -> None:
        try:
            await self.session.close()
        finally:
            if self.tree:
                await self.tree.stop()

    async def _await_url(self) -> None:
        began = time.monotonic()
        while not self._is_ready(status := (await self.get(self._ready_path))[0]):
            # 503 is a server that is still loading.
            if status != 503 and time.monotonic() - began > _ABSENT_URL_S:
                what = f"answers {status}" if status else "doesn't answer"
                raise ServerError(
                    f"{self.url}{self._ready_path} {what}. Start the server, or correct `url`, "
                    "`ready` or `key_env`."
                )
            await asyncio.sleep(0.2)
        self.gpu_uuids = []

    async def _start_process(self, with_model: bool) -> None:
        for tries_left in reversed(range(_PORT_TRIES)):
            port = free_port()
            self.url = f"http://{launch.HOST}:{port}"
            plan = launch.plan(self._spec, self._place, port, self._key, pulls=not with_model)
            self.tree = ProcessTree(plan, self._log)
            try:
                await self._await_process(self.tree, port)
                break
            except _PortTakenError:
                if not tries_left:
                    raise
                stopping, self.tree = self.tree, None
                await stopping.stop()
        if self._spec.kind == "ollama" and with_model:
            await ollama.load(self.session, self.url, self._spec, bool(self._place.gpus))
        try:
            await self.confirm_gpus()
        except ServerError:
            # A command may load its model at the first request, so it gets a second look then.
            if self._spec.kind != "command":
                raise

    async def _await_process(self, tree: ProcessTree, port: int) -> None:
        strangers, began = 0, time.monotonic()
        while not tree.has_ended:
            # The key goes to no listener before that is known to be ours.
            if is_listening(port):
                if not tree.holds(port):
                    strangers += 1  # once may be our own server, dying between the two looks
                elif self._is_ready((await self.get(self._ready_path))[0]):
                    return
            if strangers > 2:
                raise _PortTakenError(
                    f"a process that it didn't start holds its port {port}. A server must stay "
                    "in the foreground; for one that a daemon runs, such as Docker, use `url`."
                )
            await asyncio.sleep(0.03 if time.monotonic() - began < 5 else 0.25)
        if "address already in use" in tree.log_tail().lower():
            raise _PortTakenError("its port was taken at every try.")
        raise ServerError("it exited.")

    async def confirm_gpus(self) -> None:
        pids = [process.pid for process in self.tree.processes()] if self.tree else []
        self.gpu_uuids = await asyncio.to_thread(gpus.confirm, pids, self._place.gpus)

    @property
    def _ready_path(self) -> str:
        path = self._spec.ready or _READY_PATHS.get(self._spec.kind, "/health")
        return f"/{path.lstrip('/')}"

    def _is_ready(self, status: int) -> bool:
        is_guess = not self._spec.ready and self._spec.kind not in _READY_PATHS
        return 200 <= status < (500 if is_guess else 300)

    async def is_alive(self) -> bool:
        """A quick look that costs the model nothing, and so proves little."""
        for _ in range(3):
            if self.tree and self.tree.has_ended:
                break
            if self._is_ready((await self.get(self._ready_path))[0]):
                return True
            await asyncio.sleep(0.1)
        return False

    async def get(self, path: str) -> tuple[int, Any]:
        """The status, which is 0 without a reply, and the JSON if there is any."""
        status, content = 0, None
        with suppress(aiohttp.ClientError, OSError, ValueError):
            options: Any = {"timeout": _GET_TIMEOUT, "allow_redirects": False}
            async with self.session.get(self.url + path, **options) as response:
                status = response.status
                content = orjson.loads(await response.read())
        return status, content

    async def find_dialect(self, fallback_model: str) -> Dialect:
        """A vLLM or an Ollama behind `command` or `url` needs the same care as our own."""
        spec = self._spec
        flavour: str = spec.kind
        if spec.kind == "ollama" and spec.url is None:
            return Dialect(flavour, ollama.served_name(spec), ollama.options(spec))
        model = "kev-latest" if spec.kind == "kev" and spec.url is None else spec.model
        if model is None or spec.kind in ("command", "url"):
            with suppress(LookupError, TypeError, AttributeError):
                listing = (await self.get("/v1/models"))[1]
                first = (listing.get("data") or listing["models"])[0]
                model = model or first.get("id") or first["name"]
                flavour = "vllm" if first.get("owned_by") == "vllm" else flavour
        if flavour in ("command", "url"):
            status, version = await self.get("/api/version")
            if status == 200 and isinstance(version, dict) and list(version) == ["version"]:
                flavour = "ollama"
        return Dialect(flavour, model or fallback_model)


async def pull_into_ollama(spec: ServerSpec) -> None:
    """Only a running Ollama can download, so one is started for the purpose."""
    with tempfile.TemporaryDirectory(prefix="frhpc-log-") as folder:
        instance = Instance(spec, launch.Place((), 1), None, Path(folder, "ollama.log"))
        try:
            await instance.start(with_model=False)
            body = {"model": spec.model, "stream": False}
            await ollama.call(instance.session, f"{instance.url}/api/pull", body)
        except (ServerError, aiohttp.ClientError) as error:
            raise ServerError(f"Can't pull {spec.model} into Ollama: {error}") from None
        finally:
            await instance.stop()
