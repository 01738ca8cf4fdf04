"""A `[servers.NAME]` table, and whether a job's servers fit on its GPUs."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from msgspec.structs import force_setattr, replace

from fr_hpc.errors import SettingsError
from fr_hpc.models import weights
from fr_hpc.settings import Settings

Api = Literal["chat", "systemone"]

# What is left of a GPU holds the CUDA contexts and the embedded models.
_USABLE_SHARE = 0.9
_DEFAULT_API: dict[str, Api] = {"vllm": "chat", "ollama": "chat", "kev": "systemone"}
# Twice a batch, so that the next request is already waiting at the server: kev takes 64 at a time,
# and vLLM some 256. Ollama sets aside a whole context for each parallel request.
_DEFAULT_CONCURRENCY = {"ollama": 4, "kev": 128}
_SECRET = re.compile(r"(^|_)(key|apikey|token|secret|password)$", re.IGNORECASE)
_SECRET_FLAGS = ("--api-key", "--hf-token", "--token", "--password")
_REFERENCE = re.compile(r"\$\w+|\$\{\w+\}")
_OUR_FLAGS = {
    "--host": "Servers listen on loopback.",
    "--port": "A free port is chosen at each start.",
    "--served-model-name": "The server answers to the name in `model`.",
    "--revision": "Set `revision` instead.",
    "--gpu-memory-utilization": "Set `gpu_memory` instead.",
}


class ServerSpec(Settings, frozen=True):
    """One model server. docs/servers.md describes each key."""

    kind: Literal["vllm", "ollama", "kev", "command", "url"] = "url"
    model: str | None = None
    revision: str | None = None
    api: Api | None = None
    url: str | None = None
    key_env: str | None = None
    command: tuple[str | int | float, ...] = ()
    ready: str | None = None
    env: str | None = None
    wrapper: tuple[str, ...] = ()
    args: tuple[str | int | float, ...] = ()
    variables: dict[str, str | int | float] = {}
    folder: str | None = None
    gpus: tuple[int, ...] | None = None
    replicas: int = 1
    gpu_memory: float | None = None
    context_tokens: int | None = None
    concurrency: int | None = None
    start_timeout_s: float = 1200
    stall_timeout_s: float | None = None
    max_restarts: int = 3

    def __post_init__(self) -> None:
        self._check_kind()
        self._check_numbers()
        self._check_passed_through()
        if self.api is None:
            force_setattr(self, "api", _DEFAULT_API.get(self.kind))

    def _check_kind(self) -> None:
        if self.url is not None:
            return self._check_url(self.url)
        if self.kind == "url":
            raise SettingsError("needs `kind` (vllm, ollama, kev or command) or a running `url`.")
        if self.kind == "command":
            if not any("{port}" in word for word in [*self.words, *self.variable_texts.values()]):
                raise SettingsError('needs a command with its port: ["prog", "--port", "{port}"].')
            if not self.command:
                raise SettingsError('needs `command`, such as ["prog", "--port", "{port}"].')
        elif not self.model:
            raise SettingsError(f"a {self.kind} server needs `model`.")
        elif self.command:
            raise SettingsError('`command` goes with kind = "command". Use `args` or `wrapper`.')
        if self.kind == "kev" and self.api == "chat":
            raise SettingsError('kev generates no text, so its `api` is "systemone".')
        return None

    def _check_url(self, url: str) -> None:
        parts = urlsplit(url)
        if parts.username or parts.password or parts.query:
            raise SettingsError(
                "`url` is saved in the run folder, so it may hold no password or query. Export "
                'the key in your shell and name its variable: key_env = "MY_KEY".'
            )
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise SettingsError(f"url '{url}' should look like http://127.0.0.1:8000.")
        for key in ("command", "env", "wrapper", "args", "variables", "gpus", "gpu_memory"):
            if getattr(self, key):
                raise SettingsError(f"`{key}` is for a server that frhpc starts. Drop it or `url`.")
        if self.replicas != 1:
            raise SettingsError("`replicas` is for a server that frhpc starts. Drop it or `url`.")

    def _check_numbers(self) -> None:
        for key in ("replicas", "concurrency", "context_tokens", "start_timeout_s"):
            if (value := getattr(self, key)) is not None and not value > 0:
                raise SettingsError(f"`{key}` must be above 0, not {value}.")
        if self.stall_timeout_s is not None and not self.stall_timeout_s > 0:
            raise SettingsError(f"`stall_timeout_s` must be above 0, not {self.stall_timeout_s}.")
        if self.max_restarts < 0:
            raise SettingsError("`max_restarts` can't be negative.")
        if self.gpu_memory is not None and not 0 < self.gpu_memory <= 1:
            raise SettingsError("`gpu_memory` is a share of the card, above 0 and at most 1.")
        if self.context_tokens and (self.url or self.kind not in ("vllm", "ollama")):
            raise SettingsError(
                "`context_tokens` is for a vllm or ollama server that frhpc starts."
            )
        gpus = self.gpus or ()
        if min(gpus, default=0) < 0 or len(set(gpus)) < len(gpus):
            raise SettingsError("`gpus` are different positions in the allocation, counted from 0.")
        if len(gpus) % self.replicas:
            raise SettingsError(f"{self.replicas} replicas can't share {len(gpus)} `gpus` equally.")
        if self.kind == "kev" and len(gpus) > self.replicas:
            raise SettingsError(f"one kev process uses one GPU. Set replicas = {len(gpus)}.")

    def _check_passed_through(self) -> None:
        if self.key_env is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", self.key_env):
            raise SettingsError("`key_env` is the name of a variable, such as MY_KEY, not the key.")
        for name, value in self.variable_texts.items():
            if _SECRET.search(name) and value and not _REFERENCE.fullmatch(value):
                raise SettingsError(
                    f"variables.{name} looks like a secret, and settings are saved in the run "
                    f"folder. Remove it and `export {name}=...` before you submit: servers "
                    "inherit it."
                )
        if "CUDA_VISIBLE_DEVICES" in self.variables:
            raise SettingsError(
                "variables.CUDA_VISIBLE_DEVICES would undo the pinning. Set `gpus`."
            )
        for flag in self.flags:
            if flag in _SECRET_FLAGS:
                raise SettingsError(
                    f"{flag} would put a secret in the run folder and in `ps`. Remove it, and "
                    "export the variable that the server reads in its place."
                )
            if flag in _OUR_FLAGS and self.kind != "command":
                raise SettingsError(f"remove {flag} from `args`. {_OUR_FLAGS[flag]}")

    @property
    def words(self) -> list[str]:
        """`command` and then `args`."""
        return [str(word) for word in (*self.command, *self.args)]

    @property
    def flags(self) -> list[str]:
        names = (word.partition("=")[0] for word in self.words if word.startswith("-"))
        return [name.replace("_", "-") for name in names]

    @property
    def variable_texts(self) -> dict[str, str]:
        return {name: str(value) for name, value in self.variables.items()}

    @property
    def slots(self) -> int:
        """The most requests in flight, over all replicas."""
        return self.concurrency or _DEFAULT_CONCURRENCY.get(self.kind, 512) * self.replicas

    def positions(self, allocated: int) -> tuple[int, ...]:
        """Its GPUs. Without `gpus`, a model takes the first ones rather than fall to the CPU."""
        if self.gpus is not None:
            return self.gpus
        takes_gpus = allocated and self.url is None and self.kind != "command"
        return tuple(range(self.replicas)) if takes_gpus else ()

    def relative_to(self, folder: Path) -> "ServerSpec":
        """The same server, with the paths of a job file in `folder` made absolute."""
        if self.url is not None:
            return self

        def absolute(path: str) -> str:
            return os.path.normpath(folder.absolute() / Path(os.path.expandvars(path)).expanduser())

        model = self.model
        if model and self.kind != "command":
            is_path = model.startswith((".", "~", "$")) or Path(absolute(model)).exists()
            model = absolute(model) if is_path else model
        env = self.env and absolute(self.env)
        return replace(self, env=env, model=model, folder=absolute(self.folder or "."))

    def hub_models(self) -> list[str]:
        """What `weights.stage` must fetch for it: `name` or `name@revision`."""
        if self.url is not None or self.kind == "command" or self.model is None:
            return []
        if self.kind == "ollama" and not weights.is_importable(self.model):
            return []
        if self.revision and not Path(self.model).exists():
            return [f"{self.model.partition('@')[0]}@{self.revision}"]
        return [self.model]

    @property
    def ollama_store(self) -> Path:
        """Where Ollama keeps the models that it pulls."""
        folder = self.variable_texts.get("OLLAMA_MODELS") or os.environ.get("OLLAMA_MODELS")
        return Path(os.path.expandvars(folder or "~/.ollama/models")).expanduser()

    def ollama_models(self) -> list[str]:
        """What Ollama must pull for it from its own library."""
        is_pulled = self.kind == "ollama" and self.url is None and not self.hub_models()
        return [str(self.model)] if is_pulled else []

    def missing_weights(self) -> list[str]:
        """What `frhpc stage` has yet to download for it."""
        missing = [model for model in self.hub_models() if not weights.is_staged(model)]
        store = self.ollama_store
        return missing + [m for m in self.ollama_models() if not weights.ollama_digest(m, store)]

    def pinned(self) -> "ServerSpec":
        """The same server, held to the staged commit, whatever is downloaded later."""
        commits = [weights.revision(model) for model in self.hub_models()]
        return replace(self, revision=commits[0]) if any(commits) else self

    def identity(self) -> dict[str, Any]:
        """What changes its answers, as opposed to where and how fast it runs."""
        # `args` stay out: they mostly tune speed and memory, which a resumed run may have to.
        identity = {"kind": self.kind, "model": self.model, "api": self.api}
        return identity | {"command": self.command, "revision": self.pinned().revision}


def check_placement(specs: Mapping[str, ServerSpec], gpus: int) -> None:
    """Refuse servers that ask for more than a worker's `gpus` GPUs can give."""
    problems = [
        f"servers.{name} asks for GPU position {max(positions)}, but a worker has {gpus} "
        f"GPU{'s' * (gpus != 1)}. `gpus` are positions in the job's allocation, counted from 0: "
        f"lower them, or set resources.gpus = {max(positions) + 1}."
        for name, spec in specs.items()
        if (positions := spec.positions(gpus)) and max(positions) >= gpus
    ]
    if problems:
        raise SettingsError("\n".join(problems))
    memory_shares(specs, gpus)


def memory_shares(specs: Mapping[str, ServerSpec], gpus: int) -> dict[str, float]:
    """Each server's share of its GPUs. Those without `gpu_memory` divide what the others leave."""
    shares = {name: spec.gpu_memory or _USABLE_SHARE for name, spec in specs.items()}
    for position in range(gpus):
        here = {n: spec.gpu_memory for n, spec in specs.items() if position in spec.positions(gpus)}
        taken = sum(share or 0 for share in here.values())
        unset = [name for name, share in here.items() if share is None]
        if taken > 1 + 1e-9 or (unset and taken > _USABLE_SHARE - 0.01):
            raise SettingsError(
                f"Servers {', '.join(here)} share GPU {position}, and their `gpu_memory` adds up "
                f"to {taken:g}{f', leaving {unset[0]} nothing' if unset else ''}. Lower the "
                "shares, or move one to another GPU."
            )
        for name in unset:
            shares[name] = min(shares[name], round((_USABLE_SHARE - taken) / len(unset), 3))
    return shares
