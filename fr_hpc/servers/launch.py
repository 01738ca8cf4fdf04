"""The command line and the variables that start each kind of server."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from fr_hpc.errors import ServerError
from fr_hpc.files import shipped
from fr_hpc.models import weights
from fr_hpc.servers.spec import ServerSpec

HOST = "127.0.0.1"
_KEY_VARIABLES = {"vllm": "VLLM_API_KEY", "kev": "KEV_API_KEY"}
_PROGRAMS = {"vllm": "vllm", "ollama": "ollama", "kev": "python3"}
# A Unix socket's path has at most 107 characters, and vLLM adds 37 to the scratch folder's.
_LONGEST_TEMP_PATH = 40
_CACHES = ("VLLM_CACHE_ROOT", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "CUDA_CACHE_PATH")
_NO_TELEMETRY = ("DO_NOT_TRACK", "HF_HUB_DISABLE_TELEMETRY", "VLLM_NO_USAGE_STATS")
_PARALLEL_FLAGS = {
    *("--tensor-parallel-size", "--pipeline-parallel-size", "--data-parallel-size"),
    *("-tp", "-pp", "-dp"),
}
_OLLAMA_CONTEXT_TOKENS = 8192


class Place(NamedTuple):
    """Where one replica runs."""

    gpus: tuple[str, ...]  # entries of CUDA_VISIBLE_DEVICES
    memory_share: float


class Launch(NamedTuple):
    command: list[str]
    variables: dict[str, str]
    folder: str | None
    scratch: Path  # the guardian removes it


def plan(spec: ServerSpec, place: Place, port: int, key: str | None, *, pulls: bool) -> Launch:
    """How to start one replica. This makes its scratch folder."""
    command = _command(spec, place, port)
    command[0] = find_program(spec)
    scratch = Path(tempfile.mkdtemp(prefix="frhpc-", dir=_temp_folder()))
    variables = _variables(spec, place, scratch)
    if spec.kind == "ollama":
        variables |= _ollama_variables(spec, port, scratch)
        # It writes these to its log, password and all, and needs them only to pull.
        for name in () if pulls else ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"):
            variables.pop(name, None)
    if spec.kind in _KEY_VARIABLES and key:
        variables[_KEY_VARIABLES[spec.kind]] = key
    for name, value in spec.variable_texts.items():
        variables[name] = os.path.expandvars(_fill(value, spec, port))
    wrapper = [_fill(word, spec, port) for word in spec.wrapper]
    return Launch([*wrapper, *command], variables, spec.folder, scratch)


def key_for(spec: ServerSpec) -> str | None:
    """The user's key, or a new one for a server of ours that takes one."""
    if spec.key_env is None:
        is_ours = spec.url is None and spec.kind in _KEY_VARIABLES
        return secrets.token_urlsafe(24) if is_ours else None
    if not (key := os.environ.get(spec.key_env, "").strip()):
        raise ServerError(f"`key_env` names {spec.key_env}, which is not set. Export it first.")
    return key


def find_program(spec: ServerSpec) -> str:
    """The server's executable. Raises, with the fix, if its environment lacks it."""
    name = _PROGRAMS.get(spec.kind) or _fill(spec.words[0], spec, 0)
    fix = "Correct it"
    if spec.kind in _PROGRAMS:
        script = shipped("envs") / "install.sh"
        fix = f"Build it with `bash {script} {spec.kind} {spec.env or 'FOLDER'}`"
        fix += "" if spec.env else ", and name that folder in `env`"
    if spec.wrapper:  # the program lies in a container, where we can't look
        if _which(_fill(spec.wrapper[0], spec, 0), spec) is None:
            raise ServerError(f"its wrapper '{spec.wrapper[0]}' was not found. Load its module.")
        return f"{spec.env}/bin/{name}" if spec.env and "/" not in name else name
    if spec.env and not _bin_folder(spec).is_dir():
        raise ServerError(f"`env` {spec.env} is no venv or conda prefix. {fix}.")
    if spec.env and spec.kind in _PROGRAMS:
        found = shutil.which(name, path=_bin_folder(spec))
    else:
        found = _which(name, spec)
    if found is None:
        raise ServerError(f"no executable '{name}' in {spec.env or 'PATH'}. {fix}.")
    return found


def _bin_folder(spec: ServerSpec) -> Path:
    return Path(spec.env or "").expanduser().absolute() / "bin"


def _search_path(spec: ServerSpec) -> str:
    path = os.path.expandvars(spec.variable_texts.get("PATH", os.environ.get("PATH", os.defpath)))
    return f"{_bin_folder(spec)}{os.pathsep}{path}" if spec.env else path


def _which(name: str, spec: ServerSpec) -> str | None:
    on_path = None if "/" in name else shutil.which(name, path=_search_path(spec))
    return on_path or shutil.which(Path(spec.folder or "").absolute() / name)


def _fill(word: str, spec: ServerSpec, port: int) -> str:
    """Braces that aren't ours stay, since arguments often hold JSON."""
    word = word.replace("{port}", str(port)).replace("{model}", spec.model or "")
    return str(Path.home()) + word[1:] if word.startswith("~/") else word


def _command(spec: ServerSpec, place: Place, port: int) -> list[str]:
    words = [_fill(word, spec, port) for word in spec.words]
    if spec.kind == "command":
        return words
    if spec.kind == "ollama":
        return ["ollama", "serve", *words]
    address = ["--host", HOST, "--port", str(port)]
    (model,) = spec.hub_models()
    if spec.kind == "kev":
        # Without --fallback kev quietly serves another checkpoint, and without --device the CPU.
        device = ["--device", "cuda"] if place.gpus else []
        run = ["--run", model, "--fallback", model]
        return ["python3", "-m", "kev.serve", *run, *address, *device, *words]
    name, _, revision = model.partition("@")
    if weights.is_staged(model):
        source = [str(weights.snapshot(model))]
    else:
        source = [name, "--revision", revision] if revision else [name]
    flags = ["--served-model-name", str(spec.model), "--generation-config", "vllm"]
    if place.gpus:  # left unset, newer versions take the whole card
        flags += ["--gpu-memory-utilization", str(place.memory_share)]
    if len(place.gpus) > 1 and not _PARALLEL_FLAGS.intersection(spec.flags):
        flags += ["--tensor-parallel-size", str(len(place.gpus))]
    if spec.context_tokens:
        flags += ["--max-model-len", str(spec.context_tokens)]
    return ["vllm", "serve", *source, *address, *flags, *words]


def _temp_folder() -> str:
    folder = tempfile.gettempdir()
    in_home = Path.home() != Path("/") and Path(folder).is_relative_to(Path.home())
    return "/tmp" if in_home or len(folder) > _LONGEST_TEMP_PATH else folder


def without_proxy(variables: Mapping[str, str]) -> dict[str, str]:
    """The variables that keep a proxy away from loopback, beside the exceptions already made."""
    listed = variables.get("no_proxy") or variables.get("NO_PROXY") or ""
    if listed == "*":
        return {}
    hosts = dict.fromkeys([*filter(None, listed.split(",")), HOST, "localhost"])
    return dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(hosts))


def _variables(spec: ServerSpec, place: Place, scratch: Path) -> dict[str, str]:
    # A cache that the user has placed stays where it is.
    variables = {name: str(scratch / name.lower()) for name in _CACHES} | dict(os.environ)
    variables |= without_proxy(variables) | dict.fromkeys(_NO_TELEMETRY, "1")
    variables |= {"TMPDIR": str(scratch), "VLLM_RPC_BASE_PATH": str(scratch)}
    variables |= {"PATH": _search_path(spec), "PYTHONUNBUFFERED": "1"}
    # Servers that inherit one VLLM_PORT race for the same internal ports.
    dropped = ["VLLM_PORT", "KEV_TRUNCATE_STATES"]
    if spec.env:
        dropped += ["PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "CONDA_PREFIX"]
    if place.gpus:
        variables["CUDA_VISIBLE_DEVICES"] = ",".join(place.gpus)
        dropped.append("ROCR_VISIBLE_DEVICES")  # Slurm sets it too, and it misleads vLLM
    elif spec.gpus is not None:
        # Ollama reads an empty value as "all".
        variables["CUDA_VISIBLE_DEVICES"] = "-1" if spec.kind == "ollama" else ""
    for name in dropped:
        variables.pop(name, None)
    if spec.env:
        prefix = _bin_folder(spec).parent
        is_conda = (prefix / "conda-meta").is_dir()
        variables["CONDA_PREFIX" if is_conda else "VIRTUAL_ENV"] = str(prefix)
    if spec.kind == "vllm":
        variables |= {"VLLM_HOST_IP": HOST, "GLOO_SOCKET_IFNAME": "lo"}
    if (models := spec.hub_models()) and all(map(weights.is_staged, models)):
        variables["HF_HUB_OFFLINE"] = "1"
    return variables


def _ollama_variables(spec: ServerSpec, port: int, scratch: Path) -> dict[str, str]:
    variables = {
        "OLLAMA_HOST": f"{HOST}:{port}",
        "OLLAMA_MODELS": str(scratch / "models" if spec.hub_models() else spec.ollama_store),
        "OLLAMA_NOPRUNE": "1",  # pruning at start-up would delete another process's download
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_VULKAN": "0",  # that backend ignores CUDA_VISIBLE_DEVICES
        "OLLAMA_KEEP_ALIVE": "-1",
        "OLLAMA_NUM_PARALLEL": str(-(-spec.slots // spec.replicas)),
        "OLLAMA_CONTEXT_LENGTH": str(spec.context_tokens or _OLLAMA_CONTEXT_TOKENS),
    }
    # It writes a key pair under HOME. A wrapper may need the real one.
    return (
        variables if spec.wrapper or not spec.hub_models() else variables | {"HOME": str(scratch)}
    )
