"""Ollama. It answers before it has a model, so starting it includes importing and loading one."""

import asyncio
import os
import re
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fr_hpc.errors import ServerError, SettingsError
from fr_hpc.models import weights
from fr_hpc.models.client import Fault
from fr_hpc.models.client.dialects import Dialect, OllamaDialect
from fr_hpc.models.digests import digest_of_file
from fr_hpc.servers.instance import Instance
from fr_hpc.servers.kinds import HOST, Place, ServerKind

if TYPE_CHECKING:
    from fr_hpc.models.client.connection import Connection

_CONTEXT_TOKENS = 8192
_IMPORTED_NAME = "frhpc-import"
_IMPORTED_FILES = ("*.safetensors", "*.json", "*.jinja", "tokenizer.model", "*.gguf")
# From here on it keeps safetensors for its MLX engine, and no longer converts them (its PR 14969).
_NEEDS_GGUF_FROM = [0, 34, 1]
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")


class Ollama(ServerKind):
    program = "ollama"
    loads_model = True
    own_keys = ("context_tokens",)
    api = "chat"
    dialect = OllamaDialect
    ready_path = "/api/version"
    concurrency = 4  # it sets aside a whole context for each parallel request

    def arguments(self, place: Place, port: int) -> list[str]:
        return ["serve"]

    def variables(self, port: int, scratch: Path) -> dict[str, str | None]:
        spec = self.spec
        # It would write the proxies to its log, password and all, and needs them only to pull.
        variables = dict.fromkeys(_PROXIES) | {
            "OLLAMA_HOST": f"{HOST}:{port}",
            "OLLAMA_MODELS": str(scratch / "models" if self.hub_models() else spec.ollama_store),
            "OLLAMA_NOPRUNE": "1",  # pruning at start-up would delete another process's download
            "OLLAMA_NO_CLOUD": "1",
            "OLLAMA_VULKAN": "0",  # that backend ignores CUDA_VISIBLE_DEVICES
            "OLLAMA_KEEP_ALIVE": "-1",
            "OLLAMA_NUM_PARALLEL": str(-(-self.slots // spec.replicas)),
            "OLLAMA_CONTEXT_LENGTH": str(spec.context_tokens or _CONTEXT_TOKENS),
        }
        if spec.gpus == ():
            variables["CUDA_VISIBLE_DEVICES"] = "-1"  # it reads an empty value as "all"
        # It writes a key pair under HOME. A wrapper may need the real one.
        if self.hub_models() and not spec.wrapper:
            variables["HOME"] = str(scratch)
        return variables

    async def prepare(self, connection: "Connection", place: Place) -> None:
        for model in self.hub_models():
            if problem := _why_not_imported(model, await connection.request("/api/version")):
                raise ServerError(problem)
            await _import(connection, model)
        dialect = await self.find_dialect(connection, "")
        first = dialect.canary(self.spec.api or "chat")
        try:
            await connection.request("/api/show", {"model": dialect.model})
        except Fault as fault:
            raise ServerError(f"{fault}. Run `frhpc stage` on a node with internet.") from None
        try:
            await connection.request(first.route, first.body)  # which loads the model
        except Fault as fault:
            needs = " /v1/systemone needs Ollama 0.35 or later and a decision model."
            raise ServerError(f"{fault}.{needs if first.api == 'systemone' else ''}") from None
        for loaded in (await connection.request("/api/ps"))["models"] if place.gpus else ():
            if loaded["size_vram"] < loaded["size"]:
                raise ServerError(
                    f"only {loaded['size_vram'] / loaded['size']:.0%} of the model is on the GPU; "
                    "the rest runs on the CPU. Use a CUDA build of Ollama, lower `concurrency` or "
                    "`context_tokens`, or set gpus = [] to mean the CPU."
                )

    async def find_dialect(self, connection: "Connection", name: str) -> Dialect:
        if self.spec.url:
            return await super().find_dialect(connection, name)
        model = _IMPORTED_NAME if self.hub_models() else str(self.spec.model)
        return OllamaDialect(model, **self._threads())

    def _threads(self) -> dict[str, int]:
        """Left alone, Ollama would count the node's cores and not the job's."""
        threads = (os.environ | self.spec.variable_texts).get("OMP_NUM_THREADS", "")
        if threads.isdecimal():
            return {"num_thread": int(threads)}
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
        return {"num_thread": cores} if cores and cores != os.cpu_count() else {}

    def models(self) -> list[str]:
        return [] if self.spec.url else self.hub_models() or [str(self.spec.model)]

    def hub_models(self) -> list[str]:
        """A path or `owner/name` is imported. Any other name is one of Ollama's own."""
        is_imported = re.fullmatch(r"[/.].*|[\w.-]+/[\w.-]+(@.+)?", self.spec.model or "")
        return super().hub_models() if is_imported else []

    def is_staged(self, model: str) -> bool:
        return super().is_staged(model) if self.hub_models() else self._manifest(model).is_file()

    def version(self, model: str) -> str | None:
        if self.hub_models():
            return super().version(model)
        return digest_of_file(self._manifest(model)) if self.is_staged(model) else None

    def stage(self, model: str) -> str:
        without_model = _WithoutModel(self.spec)
        if self.hub_models():
            with suppress(ServerError, Fault):  # where Ollama doesn't run here, a worker will tell
                version = asyncio.run(without_model.request("/api/version"))
                if problem := _why_not_imported(model, version):
                    raise SettingsError(problem)
            return super().stage(model)
        if not self.is_staged(model):
            try:
                asyncio.run(without_model.request("/api/pull", {"model": model, "stream": False}))
            except (ServerError, Fault) as error:
                raise ServerError(f"Can't pull {model} into Ollama: {error}") from None
        if not self.is_staged(model):
            raise ServerError(f"Ollama pulled {model}, but not into {self.spec.ollama_store}.")
        return digest_of_file(self._manifest(model))

    def _manifest(self, model: str) -> Path:
        """The file that Ollama writes last when it pulls a model."""
        *folders, last = model.split("/")
        name, _, tag = last.partition(":")
        folders = ["registry.ollama.ai", "library"][: max(0, 2 - len(folders))] + folders
        return self.spec.ollama_store.joinpath("manifests", *folders, name, tag or "latest")


class _WithoutModel(Ollama):
    """Started for one request, since only a running Ollama can download."""

    def variables(self, port: int, scratch: Path) -> dict[str, str | None]:
        return {k: v for k, v in super().variables(port, scratch).items() if k not in _PROXIES}

    async def prepare(self, connection: "Connection", place: Place) -> None:
        """There is no model to load yet."""

    async def request(self, route: str, body: Any = None) -> Any:
        with tempfile.TemporaryDirectory(prefix="frhpc-log-") as folder:
            instance = Instance(self, Place(), None, Path(folder, "ollama.log"))
            try:
                await instance.start()
                return await instance.connection.request(route, body)
            finally:
                await instance.stop()


def _why_not_imported(model: str, about: Any) -> str | None:
    """`about` is the reply to /api/version. A model that isn't here yet is told by its name."""
    version = [int(number) for number in re.findall(r"\d+", about["version"])[:3]]
    source = weights.snapshot(model)
    is_gguf = any(source.glob("*.gguf")) or source.is_file() if source else "gguf" in model.lower()
    if is_gguf or version < _NEEDS_GGUF_FROM or sys.platform == "darwin":
        return None
    return (
        f"Ollama {about['version']} no longer converts safetensors, so it can't run {model}. Name "
        'one of its own models, a GGUF file, or one on the hub, as "hf.co/OWNER/NAME-GGUF:Q8_0". '
        'Or serve these weights with kind = "vllm".'
    )


async def _import(connection: "Connection", model: str) -> None:
    source = weights.snapshot(model)
    if source is None or not weights.is_staged(model):
        raise ServerError(f"the weights of {model} are not here. Run `frhpc stage`.")
    files = [source] if source.is_file() else [f for p in _IMPORTED_FILES for f in source.glob(p)]
    digests = {}
    for path in files:
        digests[path.name] = f"sha256:{await asyncio.to_thread(digest_of_file, path)}"
        with path.open("rb") as file:
            await connection.request(f"/api/blobs/{digests[path.name]}", file)
    body = {"model": _IMPORTED_NAME, "files": digests, "stream": False}
    await connection.request("/api/create", body)
