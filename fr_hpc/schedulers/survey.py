"""What a cluster says of its queues, as a first draft of a site profile."""

import contextlib
import os
import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from fr_hpc.errors import SchedulerError
from fr_hpc.schedulers.lsf import Lsf
from fr_hpc.schedulers.resources import Resources
from fr_hpc.schedulers.site import Site
from fr_hpc.schedulers.slurm import Slurm


@dataclass
class Queue:
    name: str
    is_default: bool = False
    has_gpus: bool = False
    gpu_types: set[str] = field(default_factory=set)
    limit_min: int | None = None


@dataclass
class Survey:
    queues: list[Queue] = field(default_factory=list)
    is_openlava: bool = False
    memory_unit: str | None = None
    reserves_per_task: bool = False

    def choose(self, *, gpus: bool) -> Queue | None:
        """A queue with GPUs or one without: the cluster's default where that suits."""
        suitable = [queue for queue in self.queues if queue.has_gpus == gpus]
        return max(suitable, key=lambda queue: queue.is_default, default=None)


def survey(scheduler: str) -> Survey:
    """Whatever can't be found out is left empty."""
    with contextlib.suppress(SchedulerError):
        if scheduler == "slurm":
            return Survey(_slurm_queues())
        if scheduler == "lsf":
            return _survey_lsf()
    return Survey()


def _slurm_queues() -> list[Queue]:
    table = Slurm(Site()).call("sinfo", "--noheader", "--format=%P|%a|%l|%G", timeout_s=15).stdout
    queues: dict[str, Queue] = {}
    # A partition has a row for each kind of node. Its GRES read "gpu:4" or "gpu:h100:4(S:0-1)".
    for name, star, limit, gres in re.findall(r"^(\w[\w.-]*)(\*?)\|up\|(.*)\|(.*)", table, re.M):
        queue = queues.setdefault(name, Queue(name, is_default=bool(star)))
        queue.has_gpus |= "gpu:" in gres
        queue.gpu_types.update(re.findall(r"gpu:([\w.-]+):\d", gres))
        with contextlib.suppress(ValueError):  # "infinite"
            queue.limit_min = Resources(time=f"0:{limit}" if len(limit) < 6 else limit).time_min
    return list(queues.values())


def _survey_lsf() -> Survey:
    lsf = Lsf(Site())

    def ask(*command: str) -> str:
        return lsf.call(*command, timeout_s=15).text if shutil.which(command[0]) else ""

    parameters = ask("bparams", "-a")
    defaults = " ".join(re.findall(r"DEFAULT_QUEUE\s*=(.*)", parameters)).split()
    # LSF doesn't list GPUs by queue, so the name has to tell.
    queues = [
        Queue(name, is_default=name in defaults, has_gpus="gpu" in name.lower())
        for name in re.findall(r"^(\w[\w.-]*)\s+\d+\s+Open:", ask("bqueues", "-w"), re.M)
    ]
    unit = None
    with contextlib.suppress(OSError):
        conf = Path(os.environ.get("LSF_ENVDIR", "/etc"), "lsf.conf").read_text(errors="replace")
        unit = re.search(r'^\s*LSF_UNIT_FOR_LIMITS\s*=\s*"?([KMGT])', conf, re.M)
    return Survey(
        queues,
        is_openlava=bool(re.search(r"(?i)openlava|volclava", ask("lsid"))),
        memory_unit=f"{unit[1]}B" if unit else None,
        reserves_per_task=bool(re.search(r"(?i)RESERVE_PER_(TASK|SLOT)\s*=\s*y", parameters)),
    )
