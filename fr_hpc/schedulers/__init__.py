"""Slurm, LSF, local and submitit behind one interface: render, submit, query, cancel."""

import shutil
from pathlib import Path

from fr_hpc.errors import SettingsError
from fr_hpc.schedulers.base import BatchJob, JobStatus, Scheduler, State, log_path
from fr_hpc.schedulers.local import Local
from fr_hpc.schedulers.lsf import Lsf
from fr_hpc.schedulers.resources import Resources
from fr_hpc.schedulers.site import Site, load_site
from fr_hpc.schedulers.slurm import Slurm, slurm_is_set_up
from fr_hpc.schedulers.submitit import SubmititLocal, SubmititSlurm
from fr_hpc.settings import suggest

__all__ = [
    "NAMES",
    "BatchJob",
    "JobStatus",
    "Resources",
    "Scheduler",
    "Site",
    "State",
    "detect",
    "get_scheduler",
    "load_site",
    "log_path",
]

NAMES = ("local", "slurm", "lsf", "submitit")


def detect() -> str:
    """The scheduler that this machine submits to."""
    # Slurm goes first, as its sites often offer a `bsub` that only wraps sbatch.
    if slurm_is_set_up():
        return "slurm"
    return "lsf" if shutil.which("bsub") else "local"


def get_scheduler(name: str, site: Site, state_dir: Path) -> Scheduler:
    """`state_dir` holds the jobs of the schedulers that have no daemon to remember them."""
    match name:
        case "local":
            return Local(site, state_dir)
        case "slurm":
            return Slurm(site)
        case "lsf":
            return Lsf(site)
        case "submitit":
            kind = SubmititSlurm if slurm_is_set_up() else SubmititLocal
            return kind(site, state_dir)
    raise SettingsError(f"Unknown scheduler '{name}'. {suggest(name, NAMES)}")
