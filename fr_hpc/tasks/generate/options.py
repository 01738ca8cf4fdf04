"""A job file's [generate] table."""

from typing import Annotated, Any, Literal

import msgspec

from fr_hpc.errors import SettingsError
from fr_hpc.runs.job import Count, Job
from fr_hpc.settings import Settings, suggest
from fr_hpc.store.manifest import DEFAULT_MODEL

SAMPLING_TEMPERATURE = 0.7


class GenerateOptions(Settings, frozen=True):
    # Who writes. Default: the only chat server that `[factcheck]` doesn't use.
    server: str | None = None
    # Answers for each prompt. `limit` counts answers.
    samples: Count = 1
    # Each request's seed follows from this, the prompt's id and the sample's number.
    seed: int = 0
    # Of each request. Default: 0; with several samples, 0.7.
    temperature: Annotated[float, msgspec.Meta(ge=0)] | None = None
    # A reply that reaches it is kept, and marked `cut_off`. One that was still thinking is an error
    # row.
    max_tokens: Count = 1024
    # More fields of the request, such as `{ top_p = 0.9 }`.
    request: dict[str, Any] = {}
    # The system message.
    system: str | None = None
    # A template with `{question}`, `{passages}` and any field of the record. Default: the question,
    # after any passages.
    prompt: str | None = None
    # How many to find and show to the model, or "contexts" for the record's own.
    passages: Annotated[int, msgspec.Meta(ge=0)] | Literal["contexts"] = 0
    # How they are found.
    search_type: Literal["hybrid", "vector", "keyword"] = "hybrid"
    # Where they are found. Default: as in `[factcheck]`.
    stores: str | tuple[str, ...] = ()
    # Documents to build a store from, in a job without `[factcheck]`.
    corpus: str | tuple[str, ...] = ()
    # For that store.
    embedding_model: str = DEFAULT_MODEL
    # Where the embedder that finds passages runs. Default: as in `[factcheck]`.
    device: str | None = None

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
