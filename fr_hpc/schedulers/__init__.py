"""Schedulers behind one interface: render, submit, query, cancel. Entry points name them."""

from contextlib import suppress
from pathlib import Path

from fr_hpc.registry import Registry
from fr_hpc.schedulers.base import BatchJob, JobStatus, Scheduler, State, log_path
from fr_hpc.schedulers.cluster import Cluster
from fr_hpc.schedulers.resources import Resources
from fr_hpc.schedulers.site import Site, load_site

__all__ = [
    "BatchJob",
    "Cluster",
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

SCHEDULERS = Registry("frhpc.schedulers", "scheduler", Scheduler)  # type: ignore[type-abstract]


def detect() -> str:
    """The scheduler that this machine submits to."""
    ranks = {"local": 0}  # first, so that it wins where no other is found
    for name in SCHEDULERS.names():
        with suppress(Exception):  # a broken plug-in must spoil only the jobs that name it
            # Only a class's own `detect` counts, or a variant of Slurm would displace Slurm.
            if "detect" in vars(kind := SCHEDULERS.load(name)):
                ranks[name] = int(kind.detect())
    return max(ranks, key=ranks.__getitem__)


def get_scheduler(name: str, site: Site, state_dir: Path) -> Scheduler:
    scheduler = SCHEDULERS.load(name)(site, state_dir)
    scheduler.name = name
    return scheduler
