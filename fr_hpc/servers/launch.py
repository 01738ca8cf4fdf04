"""The command line and the variables that start a server of any kind."""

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
from fr_hpc.servers.kinds import HOST, Place, ServerKind
from fr_hpc.servers.table import ServerTable

# A Unix socket's path has at most 107 characters, and vLLM adds 37 to the scratch folder's.
_LONGEST_TEMP_PATH = 40
_CACHES = ("VLLM_CACHE_ROOT", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "CUDA_CACHE_PATH")
_NO_TELEMETRY = ("DO_NOT_TRACK", "HF_HUB_DISABLE_TELEMETRY", "VLLM_NO_USAGE_STATS")


class Launch(NamedTuple):
    command: list[str]
    variables: dict[str, str]
    folder: str | None
    scratch: Path  # the guardian removes it


def plan(kind: ServerKind, place: Place, port: int, key: str | None) -> Launch:
    """How to start one replica. This makes its scratch folder."""
    spec = kind.spec
    words = [_fill(word, spec, port) for word in spec.words]
    command = [_fill(word, spec, port) for word in spec.wrapper]
    command += [find_program(kind), *kind.arguments(place, port), *words[bool(spec.command) :]]
    scratch = Path(tempfile.mkdtemp(prefix="frhpc-", dir=_temp_folder()))
    variables = own_variables(kind, place, port, scratch)
    if kind.key_variable and key:
        variables[kind.key_variable] = key
    for name, value in spec.variable_texts.items():
        variables[name] = os.path.expandvars(_fill(value, spec, port))
    return Launch(command, variables, spec.folder, scratch)


def own_variables(kind: ServerKind, place: Place, port: int, scratch: Path) -> dict[str, str]:
    """A server's environment, before its key and the table's `variables`."""
    wanted = _variables(kind, place, scratch) | kind.variables(port, scratch)
    return {name: value for name, value in wanted.items() if value is not None}


def key_for(kind: ServerKind) -> str | None:
    """The user's key, or a new one for a server of ours that takes one."""
    spec = kind.spec
    if spec.key_env is None:
        return secrets.token_urlsafe(24) if kind.key_variable and not spec.url else None
    if not (key := os.environ.get(spec.key_env, "").strip()):
        raise ServerError(f"`key_env` names {spec.key_env}, which is not set. Export it first.")
    return key


def find_program(kind: ServerKind) -> str:
    """The server's executable. Raises, with the fix, if its environment lacks it."""
    spec = kind.spec
    name = _fill(spec.words[0], spec, 0) if spec.command else kind.program
    fix = "Correct it"
    if (shipped("envs") / f"{spec.kind}.txt").exists():
        script = shipped("envs") / "install.sh"
        fix = f"Build it with `bash {script} {spec.kind} {spec.env or 'FOLDER'}`"
        fix += "" if spec.env else ", and name that folder in `env`"
    if spec.wrapper:  # the program lies in a container, where we can't look
        if _which(_fill(spec.wrapper[0], spec, 0), spec) is None:
            raise ServerError(f"its wrapper '{spec.wrapper[0]}' was not found. Load its module.")
        return f"{spec.env}/bin/{name}" if spec.env and "/" not in name else name
    if spec.env and not _bin_folder(spec).is_dir():
        raise ServerError(f"`env` {spec.env} is no venv or conda prefix or name. {fix}.")
    is_in_env = spec.env and not spec.command
    found = shutil.which(name, path=_bin_folder(spec)) if is_in_env else _which(name, spec)
    if found is None:
        raise ServerError(f"no executable '{name}' in {spec.env or 'PATH'}. {fix}.")
    return found


def _bin_folder(spec: ServerTable) -> Path:
    return Path(spec.env or "").expanduser().absolute() / "bin"


def _search_path(spec: ServerTable) -> str:
    path = os.path.expandvars(spec.variable_texts.get("PATH", os.environ.get("PATH", os.defpath)))
    return f"{_bin_folder(spec)}{os.pathsep}{path}" if spec.env else path


def _which(name: str, spec: ServerTable) -> str | None:
    on_path = None if "/" in name else shutil.which(name, path=_search_path(spec))
    return on_path or shutil.which(Path(spec.folder or "").absolute() / name)


def _fill(word: str, spec: ServerTable, port: int) -> str:
    """Braces that aren't ours stay, since arguments often hold JSON."""
    word = word.replace("{port}", str(port)).replace("{model}", spec.model or "")
    return str(Path.home()) + word[1:] if word.startswith("~/") else word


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


def placed_cache(variable: str) -> str | None:
    """The folder that the user has named for a cache, if this node can write there."""
    if not (folder := os.environ.get(variable)):
        return None
    path = Path(folder).absolute()
    nearest = next(each for each in (path, *path.parents) if os.access(each, os.F_OK))
    return folder if nearest.is_dir() and os.access(nearest, os.W_OK) else None


def _variables(kind: ServerKind, place: Place, scratch: Path) -> dict[str, str]:
    spec = kind.spec
    variables = os.environ | {
        name: placed_cache(name) or str(scratch / name.lower()) for name in _CACHES
    }
    variables |= without_proxy(variables) | dict.fromkeys(_NO_TELEMETRY, "1")
    variables |= {"TMPDIR": str(scratch), "VLLM_RPC_BASE_PATH": str(scratch)}
    variables |= {"PATH": _search_path(spec), "PYTHONUNBUFFERED": "1"}
    # Servers that inherit one VLLM_PORT race for the same internal ports. Like the variables above,
    # this holds for every kind, since a `command` may run vLLM or kev.
    dropped = ["VLLM_PORT", "KEV_TRUNCATE_STATES"]
    if place.gpus or spec.gpus is not None:
        variables["CUDA_VISIBLE_DEVICES"] = ",".join(place.gpus)
        dropped.append("ROCR_VISIBLE_DEVICES")  # Slurm sets it too, and it misleads vLLM
    if spec.env:
        prefix = _bin_folder(spec).parent
        is_conda = (prefix / "conda-meta").is_dir()
        variables["CONDA_PREFIX" if is_conda else "VIRTUAL_ENV"] = str(prefix)
        dropped += ["PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV" if is_conda else "CONDA_PREFIX"]
    if (models := kind.hub_models()) and all(map(weights.is_staged, models)):
        variables["HF_HUB_OFFLINE"] = "1"
    return {name: value for name, value in variables.items() if name not in dropped}
