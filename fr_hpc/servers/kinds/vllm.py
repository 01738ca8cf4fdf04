"""vLLM, which is run as a program and never imported."""

import os
from pathlib import Path

from fr_hpc.models import weights
from fr_hpc.models.client.dialects import VllmDialect
from fr_hpc.servers.kinds import HOST, Place, ServerKind

_PARALLEL_FLAGS = {"--tensor-parallel-size", "--pipeline-parallel-size", "--data-parallel-size"}
_PARALLEL_FLAGS |= {"-tp", "-pp", "-dp"}
# By default a schema allows any white space, in which a model can run on to its token limit.
_COMPACT_JSON = '{"backend": "xgrammar", "disable_any_whitespace": true}'


class Vllm(ServerKind):
    program = "vllm"
    loads_model = True
    own_keys = ("context_tokens",)
    own_flags = {
        "--served-model-name": "The server answers to the name in `model`.",
        "--revision": "Set `revision` instead.",
        "--gpu-memory-utilization": "Set `gpu_memory` instead.",
    }
    api = "chat"
    dialect = VllmDialect
    ready_path = "/health"
    key_variable = "VLLM_API_KEY"
    triton_cuda = 13

    def arguments(self, place: Place, port: int) -> list[str]:
        spec, (model,) = self.spec, self.models()
        name, _, revision = model.partition("@")
        if weights.is_staged(model):
            words = ["serve", str(weights.snapshot(model))]
        else:
            words = ["serve", name, "--revision", revision] if revision else ["serve", name]
        words += ["--host", HOST, "--port", str(port)]
        words += ["--served-model-name", str(spec.model), "--generation-config", "vllm"]
        if place.gpus:  # left unset, newer versions take the whole card
            words += ["--gpu-memory-utilization", str(place.memory_share)]
        if len(place.gpus) > 1 and not _PARALLEL_FLAGS.intersection(spec.flags):
            words += ["--tensor-parallel-size", str(len(place.gpus))]
        if spec.context_tokens:
            words += ["--max-model-len", str(spec.context_tokens)]
        if not any(flag.startswith("--structured-outputs-config") for flag in spec.flags):
            words += ["--structured-outputs-config", _COMPACT_JSON]
        return words

    def variables(self, port: int, scratch: Path) -> dict[str, str | None]:
        return {
            "VLLM_HOST_IP": HOST,
            "GLOO_SOCKET_IFNAME": "lo",
            # FlashInfer's sampler is compiled at start-up, for minutes and with nvcc.
            "VLLM_USE_FLASHINFER_SAMPLER": os.environ.get("VLLM_USE_FLASHINFER_SAMPLER", "0"),
        }
