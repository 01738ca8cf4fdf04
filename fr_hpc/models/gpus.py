"""The GPUs that this process was given, and what NVML says of them."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any, NamedTuple

import psutil

from fr_hpc.errors import ServerError


class Gpu(NamedTuple):
    uuid: str
    name: str
    handle: Any


def nvml() -> Any:
    """The NVML library, or None on a machine without NVIDIA's driver."""
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return None
    return pynvml


def _describe(library: Any, handle: Any) -> Gpu:
    return Gpu(library.nvmlDeviceGetUUID(handle), library.nvmlDeviceGetName(handle), handle)


def _visible(library: Any) -> list[Gpu]:
    gpus = []
    for index in range(library.nvmlDeviceGetCount() if library else 0):
        with suppress(library.NVMLError):  # another job's GPU, hidden by a cgroup
            gpus.append(_describe(library, library.nvmlDeviceGetHandleByIndex(index)))
    return gpus


def allocation(variables: Mapping[str, str] = os.environ) -> list[str]:
    """The entries of CUDA_VISIBLE_DEVICES, as they stand; without it, all of the machine's GPUs."""
    value = variables.get("CUDA_VISIBLE_DEVICES")
    if value is None:
        return [gpu.uuid for gpu in _visible(nvml())]
    entries = [entry.strip() for entry in value.split(",")]
    # CUDA reads no further than an invalid entry. Some Slurm versions say "NoDevFiles" for none.
    return list(takewhile(lambda e: e not in ("", "-1", "NoDevFiles", "none", "void"), entries))


def identify(entry: str) -> Gpu | None:
    """The GPU that an entry of CUDA_VISIBLE_DEVICES means, where NVML can tell for certain."""
    if (library := nvml()) is None:
        return None
    if entry.startswith("MIG-"):
        with suppress(library.NVMLError):
            return _describe(library, library.nvmlDeviceGetHandleByUUID(entry))
        return None
    gpus = _visible(library)
    if not entry.isdecimal():  # CUDA accepts the beginning of a UUID
        return next((gpu for gpu in gpus if gpu.uuid.startswith(entry)), None)
    # NVML counts in bus order; CUDA puts the fastest first unless told otherwise.
    same_order = os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    if (same_order or len({gpu.name for gpu in gpus}) == 1) and int(entry) < len(gpus):
        return gpus[int(entry)]
    return None


def _pids_on(library: Any, gpu: Gpu) -> set[int] | None:
    try:
        processes = list(library.nvmlDeviceGetComputeRunningProcesses(gpu.handle))
    except library.NVMLError:
        return None
    with suppress(library.NVMLError):
        processes += library.nvmlDeviceGetMPSComputeRunningProcesses(gpu.handle)
    return {process.pid for process in processes}


def confirm(pids: Collection[int], entries: Sequence[str]) -> list[str]:
    """The UUIDs of a server's GPUs. Raises if NVML shows its processes elsewhere, or on none."""
    if not entries or (library := nvml()) is None:
        return []
    expected = [gpu for entry in entries if (gpu := identify(entry))]
    certain = len(expected) == len(entries)
    is_mig = any(entry.startswith("MIG-") for entry in entries)
    listed = {g.uuid: _pids_on(library, g) for g in (expected if is_mig else _visible(library))}
    found = [uuid for uuid, there in listed.items() if there and there & set(pids)]
    uuids = [gpu.uuid for gpu in expected]
    if certain and found and not set(found) <= set(uuids):
        raise ServerError(
            f"runs on {', '.join(found)} but was given {', '.join(uuids)}. Its wrapper or "
            "environment must pass CUDA_VISIBLE_DEVICES through unchanged."
        )
    # Inside a container NVML reports the host's process ids, which prove nothing either way.
    candidates = [listed.get(uuid) for uuid in (uuids if certain else listed)]
    unknown = any(there is None or not all(map(psutil.pid_exists, there)) for there in candidates)
    if candidates and not found and not unknown:
        raise ServerError(
            f"was given GPU {','.join(entries)} but runs on the CPU. Install a CUDA build that "
            "suits the driver (`nvidia-smi`), or set gpus = [] to mean the CPU."
        )
    return found or uuids


def driver() -> str | None:
    """NVIDIA's driver and the newest CUDA that it runs, in words."""
    if (library := nvml()) is None:
        return None
    cuda = library.nvmlSystemGetCudaDriverVersion()
    return (
        f"driver {library.nvmlSystemGetDriverVersion()} (CUDA {cuda // 1000}.{cuda % 1000 // 10})"
    )
