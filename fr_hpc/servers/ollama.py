"""Ollama answers before it has a model, so starting it includes importing and loading one."""

import asyncio
import hashlib
import os
from pathlib import Path
from typing import Any

import aiohttp
import orjson

from fr_hpc.errors import ServerError
from fr_hpc.models import weights
from fr_hpc.servers.protocol import error_in
from fr_hpc.servers.spec import ServerSpec

_IMPORTED_NAME = "frhpc-import"
_IMPORTED_FILES = ("*.safetensors", "*.json", "*.jinja", "tokenizer.model", "*.gguf")


def served_name(spec: ServerSpec) -> str:
    return _IMPORTED_NAME if spec.hub_models() else str(spec.model)


def options(spec: ServerSpec) -> dict[str, Any]:
    """The same for every request, since a change makes Ollama load the model again."""
    if spec.url is not None or spec.api != "chat":
        return {}
    # It would count the node's cores, not the job's.
    threads = spec.variable_texts.get("OMP_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS", "")
    if threads.isdecimal():
        return {"num_thread": int(threads)}
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    return {"num_thread": cores} if cores and cores != os.cpu_count() else {}


async def call(session: aiohttp.ClientSession, url: str, body: Any = None) -> Any:
    """POST JSON or a file, or GET without a body."""
    data = orjson.dumps(body) if isinstance(body, dict) else body
    async with session.request("GET" if body is None else "POST", url, data=data) as response:
        content = await response.read()
    if not response.ok:
        raise ServerError(f"Ollama answered {response.status}: {error_in(content)}.")
    return orjson.loads(content) if content else None


async def load(session: aiohttp.ClientSession, url: str, spec: ServerSpec, on_gpu: bool) -> None:
    name = served_name(spec)
    for model in spec.hub_models():
        await _import(session, url, model)
    try:
        await call(session, f"{url}/api/show", {"model": name})
    except ServerError as error:
        raise ServerError(f"{error} Run `frhpc stage` on a node with internet.") from None
    if spec.api == "chat":
        body = {"model": name, "keep_alive": -1, "stream": False, "options": options(spec)}
        await call(session, f"{url}/api/generate", body)
    else:
        question = {"type": "noul", "instructions": "Is a colour named?"}
        body = {"model": name, "state": "The sky is blue.", "questions": {"colour": question}}
        try:
            await call(session, f"{url}/v1/systemone", body)
        except ServerError as error:
            needs = "/v1/systemone needs Ollama 0.35 or later and a decision model."
            raise ServerError(f"{error} {needs}") from None
    for loaded in (await call(session, f"{url}/api/ps"))["models"] if on_gpu else ():
        if loaded["size_vram"] < loaded["size"]:
            raise ServerError(
                f"only {loaded['size_vram'] / loaded['size']:.0%} of the model is on the GPU; the "
                "rest runs on the CPU. Use a CUDA build of Ollama, lower `concurrency` or "
                "`context_tokens`, or set gpus = [] to mean the CPU."
            )


async def _import(session: aiohttp.ClientSession, url: str, model: str) -> None:
    source = weights.snapshot(model)
    if source is None or not weights.is_staged(model):
        raise ServerError(f"the weights of {model} are not here. Run `frhpc stage`.")
    files = [source] if source.is_file() else [f for p in _IMPORTED_FILES for f in source.glob(p)]
    digests = {}
    for path in files:
        digests[path.name] = await asyncio.to_thread(_digest, path)
        with path.open("rb") as file:
            await call(session, f"{url}/api/blobs/{digests[path.name]}", file)
    body = {"model": _IMPORTED_NAME, "files": digests, "stream": False}
    await call(session, f"{url}/api/create", body)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
