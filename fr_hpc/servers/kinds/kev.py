"""kev, a family of decision models, through its own server."""

from fr_hpc.errors import SettingsError
from fr_hpc.servers.kinds import HOST, Place, ServerKind


class Kev(ServerKind):
    program = "python3"
    loads_model = True
    own_flags = {"--revision": "Set `revision` instead."}
    api = "systemone"
    served_name = "kev-latest"
    ready_path = "/v1/models"
    key_variable = "KEV_API_KEY"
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
        return [*words, "--device", "cuda"] if place.gpus else words
