"""What frhpc must know about a kind of server. Each kind is one module beside this one."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from fr_hpc.errors import SettingsError
from fr_hpc.models import weights
from fr_hpc.models.client.dialects import Api, Dialect
from fr_hpc.registry import Registry
from fr_hpc.servers.table import ServerTable

if TYPE_CHECKING:
    from fr_hpc.models.client.connection import Connection

HOST = "127.0.0.1"


class Place(NamedTuple):
    """Where one replica runs."""

    gpus: tuple[str, ...] = ()  # entries of CUDA_VISIBLE_DEVICES
    memory_share: float = 1
    # One for each GPU, held while it starts: vLLM measures free memory then, and gives up if a
    # neighbour's use changes meanwhile.
    locks: tuple[asyncio.Lock, ...] = ()


class ServerKind:
    """Subclass it, and name the subclass in the entry-point group `frhpc.servers`."""

    program: ClassVar[str] = ""  # looked for in the table's `env`, or else on PATH
    # Whether it loads the table's `model` as it starts. If so, that is staged and gets a GPU.
    loads_model: ClassVar[bool] = False
    own_keys: ClassVar[tuple[str, ...]] = ()  # which of `command` and `context_tokens` it takes
    own_flags: ClassVar[dict[str, str]] = {}  # that `args` may not hold, each with the reason
    api: ClassVar[Api | None] = None  # None: found out at first use
    dialect: ClassVar[type[Dialect] | None] = None  # None: found out once it is ready
    served_name: ClassVar[str | None] = None  # where it does not answer to `model`
    ready_path: ClassVar[str | None] = None  # None: any answer to /health short of a 5xx
    key_variable: ClassVar[str | None] = None  # through which it takes an API key
    # For one that compiles Triton kernels on a GPU: the CUDA major version of its usual build.
    triton_cuda: ClassVar[int | None] = None
    # Twice a batch of some 256, so that the next request is already waiting at the server.
    concurrency: ClassVar[int] = 512

    def __init__(self, spec: ServerTable) -> None:
        self.spec = spec

    @property
    def slots(self) -> int:
        """The most requests in flight, over all replicas."""
        return self.spec.concurrency or self.concurrency * self.spec.replicas

    def check(self) -> None:
        """Raise SettingsError if the table makes no sense for this kind."""
        if self.loads_model and not (self.spec.model or self.spec.url):
            raise SettingsError(f"a {self.spec.kind} server needs `model`.")

    def arguments(self, place: Place, port: int) -> list[str]:
        """What goes between the program and the table's `args`. It must listen on 127.0.0.1."""
        return []

    def variables(self, port: int, scratch: Path) -> dict[str, str | None]:
        """Its environment, beyond what all servers get. None removes a variable."""
        return {}

    async def prepare(self, connection: "Connection", place: Place) -> None:
        """What a newly started server needs, once it answers, before it counts as ready."""

    async def find_dialect(self, connection: "Connection", name: str) -> Dialect:
        """How to speak to it. `name`, its table's, stands in for a model that has none."""
        model = self.spec.model if self.spec.url else self.served_name or self.spec.model
        found = await connection.find_dialect(model, name)
        return self.dialect(found.model) if self.dialect else found

    def models(self) -> list[str]:
        """What `frhpc stage` must download for it."""
        return self.hub_models()

    def hub_models(self) -> list[str]:
        """Those of its models that are folders or on Hugging Face: `name` or `name@revision`."""
        model, revision = self.spec.model, self.spec.revision
        if not (self.loads_model and model) or self.spec.url:
            return []
        is_pinned = revision and not Path(model).exists()
        return [f"{model.partition('@')[0]}@{revision}" if is_pinned else model]

    def is_staged(self, model: str) -> bool:
        return weights.is_staged(model)

    def version(self, model: str) -> str | None:
        """What a run pins of one of its models, once that is staged."""
        return weights.version(model)

    def stage(self, model: str) -> str:
        """Download what is missing of one of its models. Returns the revision."""
        return weights.stage(model)


KINDS = Registry("frhpc.servers", "server kind", ServerKind)
