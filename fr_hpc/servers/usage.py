"""What a worker and its servers use: memory and CPU from psutil, GPUs from NVML."""

from contextlib import suppress

import msgspec
import psutil

from fr_hpc.models import gpus

_MB = 1024 * 1024


class GpuUsage(msgspec.Struct):
    name: str
    samples: int = 0
    use_sum: float = 0.0  # of shares from 0 to 1
    peak_mb: float = 0.0


class Usage(msgspec.Struct):
    peak_host_mb: float = 0.0
    cpu_s: float = 0.0
    gpus: dict[str, GpuUsage] = {}


class Sampler:
    """Measures this process, all that it started, and the GPUs of its allocation."""

    def __init__(self) -> None:
        self._nvml = gpus.nvml()
        self._gpus = [gpu for entry in gpus.allocation() if (gpu := gpus.identify(entry))]
        self._cpu_s: dict[psutil.Process, float] = {}
        self.usage = Usage(gpus={gpu.uuid: GpuUsage(gpu.name) for gpu in self._gpus})

    def sample(self) -> float | None:
        """Take one sample into `usage`. Returns the GPUs' mean use now, from 0 to 1, if known."""
        self._sample_processes()
        uses = [use for gpu in self._gpus if (use := self._sample_gpu(gpu)) is not None]
        return sum(uses) / len(uses) if uses else None

    def _sample_processes(self) -> None:
        worker = psutil.Process()
        own = mapped = 0
        for process in (worker, *worker.children(recursive=True)):
            with suppress(psutil.Error):  # it has just ended
                memory = process.memory_info()
                # A worker's processes map the same store and libraries, which must count once.
                shared = getattr(memory, "shared", 0)
                own, mapped = own + memory.rss - shared, max(mapped, shared)
                times = process.cpu_times()
                self._cpu_s[process] = times.user + times.system
        self.usage.peak_host_mb = max(self.usage.peak_host_mb, (own + mapped) / _MB)
        self.usage.cpu_s = sum(self._cpu_s.values())

    def _sample_gpu(self, gpu: gpus.Gpu) -> float | None:
        usage = self.usage.gpus[gpu.uuid]
        try:
            used = self._nvml.nvmlDeviceGetMemoryInfo(gpu.handle).used
            usage.peak_mb = max(usage.peak_mb, used / _MB)
            use: float = self._nvml.nvmlDeviceGetUtilizationRates(gpu.handle).gpu / 100
        except self._nvml.NVMLError:  # a MIG instance reports memory but no use
            return None
        usage.samples += 1
        usage.use_sum += use
        return use
