"""How a fact-check is spread over a worker's cores, and what to change when it is slow."""

from collections.abc import Iterable
from importlib import import_module

from fr_hpc.models.shared import is_large
from fr_hpc.runs.job import Job
from fr_hpc.store.manifest import StoreInfo
from fr_hpc.tasks.factcheck.judging import Judging
from fr_hpc.tasks.factcheck.options import FactCheckOptions

# A task process takes about half of this. The rest is for the shared models and the servers.
_MB_A_PROCESS = 1024
# From here on, exact vector search on a CPU costs more than all the rest of a claim's way.
_BIG_STORE_CHUNKS = 200_000
_BY_STAGE = {
    "claims": "Raise the concurrency of what factcheck.claims names, or in_flight.",
    "search": "Raise in_flight, so that more claims are searched together.",
    "evidence": "Lower factcheck.top_k, or raise resources.workers.",
    "judge": "Raise in_flight, or the concurrency of what factcheck.judge names.",
}


class Pace:
    def __init__(self, job: Job, options: FactCheckOptions, judging: Judging) -> None:
        self._job, self._options, self._judging = job, options, judging
        self._has_gpu = job.resources.gpus > 0 and options.device != "cpu"

    def processes(self) -> int:
        options, judges = self._options, self._judging.installed.values()
        # Each process would apply these limits, or load such a judge's weights, for itself.
        if options.providers or options.max_concurrent or not all(j.suits_hosts for j in judges):
            return 1
        # A large judge fills every core by itself, and leaves more processes nearly nothing to do.
        embedded = (model for judge in judges if judge.is_embedded for model in judge.weights())
        if self._job.is_light or (not self._has_gpu and any(map(is_large, embedded))):
            return 1
        resources = self._job.resources
        return max(1, min(resources.cpu_count, resources.memory_mb // _MB_A_PROCESS))

    def preload(self) -> None:
        modules = ["fr_hpc.validation.checker", "fr_hpc.store.database", "scipy.sparse"]
        modules.append("markdown_it")
        if self._options.stores and self._options.search_type != "keyword":
            modules.append("torch" if self._has_gpu else "sentence_transformers")
        if self._judging.has_embedded:
            modules.append("transformers.models.auto.tokenization_auto")
        for module in modules:
            import_module(module)

    def stage_advice(self, stage: str) -> str:
        return _BY_STAGE[stage.split()[0]]  # "judge NAME" is a member of a cascade

    def processes_advice(self, stores: Iterable[StoreInfo], usual: str) -> str:
        cpus = self._job.resources.cpu_count
        if not self._job.processes and self.processes() == cpus:
            usual = f"Raise resources.cpus from {cpus}."
        is_exact = any(not each.approximate and each.chunks > _BIG_STORE_CHUNKS for each in stores)
        if is_exact and self._options.search_type != "keyword" and not self._has_gpu:
            return f"Index the store with --approximate. {usual}"
        return usual

    def device_advice(self) -> str:
        options = self._options
        ways = ["raise resources.workers" if self._has_gpu else "set resources.gpus = 1"]
        if not self._judging.has_embedded:
            ways.append('set factcheck.search_type = "keyword", which embeds nothing')
        else:
            if not self._has_gpu and options.precision not in ("auto", "int8"):
                ways.append('set factcheck.precision = "int8"')
            if options.preset != "fast":
                ways.append('set factcheck.preset = "fast"')
        return ", or ".join(ways).capitalize() + "."
