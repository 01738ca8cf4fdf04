"""kev, a family of decision models, through its own server."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from fr_hpc.errors import SettingsError
from fr_hpc.models.client.dialects import KevDialect
from fr_hpc.servers.kinds import HOST, Place, ServerKind
from fr_hpc.servers.launch import placed_cache

if TYPE_CHECKING:
    from fr_hpc.models.client.connection import Connection

_WARM_UP = ((1, 1), (100, 8))  # sentences in the state, and questions


class Kev(ServerKind):
    program = "python3"
    loads_model = True
    own_flags = {"--revision": "Set `revision` instead."}
    api = "systemone"
    dialect = KevDialect
    served_name: ClassVar[str] = "kev-latest"
    ready_path = "/v1/models"
    key_variable = "KEV_API_KEY"
    triton_cuda = 12
    concurrency = 128  # it takes 64 requests at a time

    def check(self) -> None:
        super().check()
        if self.spec.api == "chat" and not self.spec.url:
            raise SettingsError('kev generates no text, so its `api` is "systemone".')
        if (count := len(self.spec.gpus or ())) > self.spec.replicas:
            raise SettingsError(f"one kev process uses one GPU. Set replicas = {count}.")

    def arguments(self, place: Place, port: int) -> list[str]:
        # Without --fallback kev quietly serves another checkpoint, and without --device the CPU.
        (model,) = self.models()
        words = ["-m", "kev.serve", "--run", model, "--fallback", model]
        words += ["--host", HOST, "--port", str(port)]
        return [*words, "--device", "cuda"] if place.gpus and self._takes_device() else words

    def _takes_device(self) -> bool:
        """Not every commit has the flag. Without it, NVML still tells if kev runs on the CPU."""
        prefix = Path(self.spec.env or "").expanduser()
        sources = prefix.glob("lib/python3*/site-packages/kev/serve.py")
        return all("--device" in source.read_text() for source in sources)

    def variables(self, port: int, scratch: Path) -> dict[str, str | None]:
        # Its probe of the GPU imports torch, which on a shared disk outlasts the default 30 s.
        probe_s = os.environ.get("KEV_DEVICE_PROBE_TIMEOUT", f"{self.spec.start_timeout_s:g}")
        cache = placed_cache("TRITON_CACHE_DIR") or _lasting_cache(scratch)
        return {"KEV_DEVICE_PROBE_TIMEOUT": probe_s, "TRITON_CACHE_DIR": cache}

    async def prepare(self, connection: "Connection", place: Place) -> None:
        """Its first requests compile kernels for minutes, which would later look like a stall."""
        first = KevDialect(self.served_name).canary("systemone")
        (question,) = first.body["questions"].values()
        for sentences, count in _WARM_UP:
            state = " ".join([first.body["state"]] * sentences)
            questions = {f"q{number}": question for number in range(count)}
            await connection.request(
                first.route, first.body | {"state": state, "questions": questions}
            )


def _lasting_cache(scratch: Path) -> str:
    """On the node's own disk, where later starts find it. On NFS, Triton's cache can hang a job."""
    folder = scratch.with_name(f"triton-frhpc-{os.getuid()}")
    with suppress(OSError):
        folder.mkdir(mode=0o700, exist_ok=True)
        # It holds code that will be run, so one that another user has made is not used.
        if folder.lstat().st_uid == os.getuid() and os.access(folder, os.W_OK):
            return str(folder)
    return str(scratch / "triton")
