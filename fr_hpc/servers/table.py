"""The keys of a `[servers.NAME]` table, as a kind of server reads them."""

import os
from pathlib import Path

from fr_hpc.models.client.dialects import Api
from fr_hpc.settings import Settings


class ServerTable(Settings, frozen=True):
    # "vllm", "ollama", "kev", "command" for any program, "url" for one that is running, or a
    # plug-in's name.
    kind: str = "url"
    # A Hugging Face name or a folder; for Ollama also one of its own names, or a GGUF file.
    model: str | None = None
    # A branch, tag or commit of a Hugging Face model. Default: the staged commit.
    revision: str | None = None
    # How it judges. Default: by its kind, or found out at first use.
    api: Api | None = None
    # The address of a running server, with or without `/v1`.
    url: str | None = None
    # The variable that holds its key.
    key_env: str | None = None
    # For the kind "command". `{port}` and `{model}` are filled in.
    command: tuple[str | int | float, ...] = ()
    # A path that answers 200 once it is ready. Default: by its kind.
    ready: str | None = None
    # The venv or conda prefix to run it from, or a conda environment's name. Default: `PATH`.
    env: str | None = None
    # Words before the command, such as `["apptainer", "exec", "--nv", "vllm.sif"]`.
    wrapper: tuple[str, ...] = ()
    # More arguments.
    args: tuple[str | int | float, ...] = ()
    # More environment variables. `$NAME` is read on the node.
    variables: dict[str, str | int | float] = {}
    # Its working folder. Default: the job file's.
    folder: str | None = None
    # Positions among the worker's GPUs; `[]` for the CPU. Default: the first; all for a command.
    gpus: tuple[int, ...] | None = None
    # Copies, which divide `gpus` equally. The least busy takes the next request.
    replicas: int = 1
    # Its share of each card. Default: 0.9, divided among a GPU's servers.
    gpu_memory: float | None = None
    # The longest prompt and reply. Default: the model's; Ollama 8192.
    context_tokens: int | None = None
    # The most requests in flight. Default: for each replica 512; kev 128; Ollama 4.
    concurrency: int | None = None
    # How long it may take to be ready.
    start_timeout_s: float = 1200
    # How long it may answer nothing. Default: 120; 600 without a GPU.
    stall_timeout_s: float | None = None
    # For each replica of each worker, apart from those that a bad record explains.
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
