"""The keys of a `[servers.NAME]` table, as a kind of server reads them."""

import os
from pathlib import Path

from fr_hpc.models.client.dialects import Api
from fr_hpc.settings import Settings


class ServerTable(Settings, frozen=True):
    """docs/servers.md describes each key."""

    kind: str = "url"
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
    def ollama_store(self) -> Path:
        folder = (os.environ | self.variable_texts).get("OLLAMA_MODELS")
        return Path(os.path.expandvars(folder or "~/.ollama/models")).expanduser()
