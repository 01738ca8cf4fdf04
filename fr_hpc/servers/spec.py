"""A `[servers.NAME]` table, and whether a job's servers fit on its GPUs."""

import os
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from msgspec.structs import force_setattr, replace

from fr_hpc.errors import SettingsError
from fr_hpc.models import weights
from fr_hpc.models.client import check_address
from fr_hpc.servers.environments import find_conda_environment
from fr_hpc.servers.kinds import KINDS, ServerKind
from fr_hpc.servers.table import ServerTable
from fr_hpc.settings import WITHHELD

# What is left of a GPU holds the CUDA contexts and the embedded models.
_USABLE_SHARE = 0.9
_SECRET_FLAGS = ("--api-key", "--hf-token", "--token", "--password")
_OUR_FLAGS = {"--host": "Servers listen on loopback.", "--port": "Each start takes a free port."}
_LAUNCH_KEYS = ("command", "env", "wrapper", "args", "variables", "gpus", "gpu_memory")
_load_kind = cache(KINDS.load)


class ServerSpec(ServerTable, frozen=True):
    """One model server: its table, checked by its kind."""

    def __post_init__(self) -> None:
        kind = self.server_kind
        check_address(self.url, self.key_env)
        self._check_keys(kind)
        self._check_numbers()
        self._check_passed_through(kind)
        if WITHHELD not in str((self.wrapper, self.words, self.variables)):
            kind.check()
        force_setattr(self, "api", self.api or kind.api)

    @property
    def server_kind(self) -> ServerKind:
        """All that depends on `kind`."""
        return _load_kind(self.kind)(self)

    def _check_keys(self, kind: ServerKind) -> None:
        given = [key for key in (*_LAUNCH_KEYS, "context_tokens") if getattr(self, key)]
        for key in given + ["replicas"] * (self.replicas != 1):
            if self.url:
                raise SettingsError(f"`{key}` is for a server that frhpc starts. Drop it or `url`.")
            if key in ("command", "context_tokens") and key not in kind.own_keys:
                fix = "Set another `kind`, or use `args` or `wrapper`."
                raise SettingsError(f"a server of kind '{self.kind}' takes no `{key}`. {fix}")

    def _check_numbers(self) -> None:
        counts = ("replicas", "concurrency", "context_tokens")
        for key in (*counts, "start_timeout_s", "stall_timeout_s"):
            if (value := getattr(self, key)) is not None and not value > 0:
                raise SettingsError(f"`{key}` must be above 0, not {value}.")
        if self.max_restarts < 0:
            raise SettingsError("`max_restarts` can't be negative.")
        if self.gpu_memory is not None and not 0 < self.gpu_memory <= 1:
            raise SettingsError("`gpu_memory` is a share of the card, above 0 and at most 1.")
        gpus = self.gpus or ()
        if min(gpus, default=0) < 0 or len(set(gpus)) < len(gpus):
            raise SettingsError("`gpus` are different positions in the allocation, counted from 0.")
        if len(gpus) % self.replicas:
            raise SettingsError(f"{self.replicas} replicas can't share {len(gpus)} `gpus` equally.")

    def _check_passed_through(self, kind: ServerKind) -> None:
        if "CUDA_VISIBLE_DEVICES" in self.variables:
            raise SettingsError("variables.CUDA_VISIBLE_DEVICES undoes the pinning. Set `gpus`.")
        for flag in self.flags:
            if flag in _SECRET_FLAGS:
                raise SettingsError(
                    f"{flag} would show a secret to every user of the node, in `ps`. Remove it, "
                    "and set the variable that the server reads in its place."
                )
            if not self.command and (reason := (_OUR_FLAGS | kind.own_flags).get(flag)):
                raise SettingsError(f"remove {flag} from `args`. {reason}")

    @property
    def slots(self) -> int:
        return self.server_kind.slots

    def positions(self, allocated: int) -> tuple[int, ...]:
        """Its GPUs. Without `gpus`, a model takes the first ones rather than fall to the CPU."""
        if self.gpus is not None:
            return self.gpus
        takes_gpus = allocated and self.url is None and self.server_kind.loads_model
        return tuple(range(self.replicas)) if takes_gpus else ()

    def relative_to(self, folder: Path) -> "ServerSpec":
        """The same server, with the paths of a job file in `folder` made absolute."""
        if self.url is not None:
            return self

        def absolute(path: str) -> str:
            return os.path.normpath(folder.absolute() / Path(os.path.expandvars(path)).expanduser())

        model = self.model
        if model and self.server_kind.loads_model:
            is_path = model.startswith((".", "~", "$")) or Path(absolute(model)).exists()
            model = absolute(model) if is_path else model
        env = self.env and absolute(self.env)
        if env and re.fullmatch(r"\w[\w.+-]*", self.env or "") and not Path(env, "bin").is_dir():
            env = str(find_conda_environment(str(self.env)) or env)
        return replace(self, env=env, model=model, folder=absolute(self.folder or "."))

    def hub_models(self) -> list[str]:
        return self.server_kind.hub_models()

    def missing_weights(self) -> list[str]:
        """What `frhpc stage` has yet to download for it."""
        kind = self.server_kind
        return [model for model in kind.models() if not kind.is_staged(model)]

    def pinned(self) -> "ServerSpec":
        """The same server, held to the staged commit, whatever is downloaded later."""
        commits = [weights.revision(model) for model in self.hub_models()]
        return replace(self, revision=commits[0]) if any(commits) else self

    def versions(self) -> dict[str, str | None]:
        """That of each of its models, by name. None where it isn't here yet."""
        kind = self.server_kind
        if self.url is None and self.model and not kind.models():  # its command may load it
            path = Path(self.folder or "", self.model)
            return {self.model: weights.version(str(path))} if path.exists() else {}
        return {model: kind.version(model) for model in kind.models()}

    def identity(self) -> dict[str, Any]:
        """What changes its answers, as opposed to where and how fast it runs."""
        # `args` stay out: they mostly tune speed and memory, which a resumed run may have to.
        identity = {"kind": self.kind, "model": self.model, "api": self.api}
        if not self.model:  # then only its address says which model answers
            identity["url"] = self.url
        return identity | {"command": self.command, "revision": self.pinned().revision}

    def basis(self) -> list[Any]:
        """All that may change its answers. Even `args` can, as they may set the precision."""
        return [self.identity(), self.versions(), self.args, self.variables, self.context_tokens]


def check_placement(specs: Mapping[str, ServerSpec], gpus: int) -> dict[str, float]:
    """Refuse servers that ask for more than a worker's `gpus` GPUs can give.

    Returns each one's share of its GPUs. Those without `gpu_memory` divide what the others leave.
    """
    problems = [
        f"servers.{name} asks for GPU position {max(positions)}, but a worker has {gpus} "
        f"GPU{'s' * (gpus != 1)}. `gpus` are positions in the job's allocation, counted from 0: "
        f"lower them, or set resources.gpus = {max(positions) + 1}."
        for name, spec in specs.items()
        if (positions := spec.positions(gpus)) and max(positions) >= gpus
    ]
    if problems:
        raise SettingsError("\n".join(problems))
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
