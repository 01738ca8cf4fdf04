"""A job file's [generate] table."""

from typing import Annotated, Any, Literal

import msgspec

from fr_hpc.errors import SettingsError
from fr_hpc.runs.job import Count, Job
from fr_hpc.settings import Settings, suggest
from fr_hpc.store.embedding import DEFAULT_MODEL

SAMPLING_TEMPERATURE = 0.7


class GenerateOptions(Settings, frozen=True):
    server: str | None = None
    samples: Count = 1
    seed: int = 0
    temperature: Annotated[float, msgspec.Meta(ge=0)] | None = None
    max_tokens: Count = 1024
    request: dict[str, Any] = {}  # more fields of the request, such as top_p
    system: str | None = None
    prompt: str | None = None
    # How many to find for each prompt, or "contexts" for those that the record brings.
    passages: Annotated[int, msgspec.Meta(ge=0)] | Literal["contexts"] = 0
    search_type: Literal["hybrid", "vector", "keyword"] = "hybrid"
    stores: str | tuple[str, ...] = ()
    corpus: str | tuple[str, ...] = ()
    embedding_model: str = DEFAULT_MODEL
    device: str | None = None  # of the embedder that finds passages, if not factcheck.device

    @property
    def searches(self) -> bool:
        return self.passages not in (0, "contexts")

    def sampling(self) -> dict[str, Any]:
        """The fields of every request but its seed."""
        usual = SAMPLING_TEMPERATURE if self.samples > 1 else 0
        temperature = usual if self.temperature is None else self.temperature
        return {"temperature": temperature, "max_tokens": self.max_tokens} | self.request


def checking_servers(job: Job) -> set[str]:
    """The servers that [factcheck] names."""
    table = job.table("factcheck")
    values = (table.get("claims"), table.get("judge"))
    named = [name for v in values for name in (v if isinstance(v, list | tuple) else [v])]
    return {name for name in job.servers if name in named}


def writing_server(job: Job, options: GenerateOptions) -> str:
    """The one named, or else the only one that could be meant."""
    where = f"{job.where}, [generate]"
    chats = [name for name, spec in job.servers.items() if spec.api != "systemone"]
    if options.server in chats:
        return options.server
    if not chats:
        raise SettingsError(f"{where}: no server can write. Add a chat model as [servers.writer].")
    if options.server:
        problem = f"no chat server is called '{options.server}'"
        raise SettingsError(f"{where}: server: {problem}. {suggest(options.server, chats)}")
    free = [name for name in chats if name not in checking_servers(job)] or chats
    if len(free) > 1:
        raise SettingsError(
            f'{where}: which of {", ".join(free)} writes? Add server = "{free[0]}".'
        )
    return free[0]
