"""Site profiles: what is true of a cluster, whatever the job."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from fr_hpc.errors import SettingsError
from fr_hpc.files import shipped
from fr_hpc.schedulers.resources import Resources
from fr_hpc.settings import Settings, parse, read_toml, suggest

DEFAULT_PROFILE = "default"
_Count = Annotated[int, msgspec.Meta(ge=1)]


class Site(Settings, frozen=True):
    """A profile's keys."""

    # As in a job file, which beats it. Default: detected.
    scheduler: str | None = None
    # The workers' queue: Slurm's `--partition`, LSF's `-q`.
    queue: str | None = None
    # The gather job's, as a GPU queue may refuse a job without a GPU. Default: `queue`.
    gather_queue: str | None = None
    # Who pays: Slurm's `--account`, LSF's `-P`.
    account: str | None = None
    # The fair-share group: LSF's `-G`. Refused on Slurm.
    group: str | None = None
    # The class of service: Slurm's `--qos`, LSF's `-sla`.
    qos: str | None = None
    # Such as "h100". On LSF, a model that `lshosts -gpu` lists, or a part of just one.
    gpu_type: str | None = None
    # LSF's `mode=`. Either keeps other jobs off your GPUs.
    gpu_mode: Literal["shared", "exclusive_process"] = "shared"
    # Loaded before the command.
    modules: tuple[str, ...] = ()
    # Lines of bash that follow the modules.
    setup: tuple[str, ...] = ()
    # Further options, without `#SBATCH` or `#BSUB`.
    directives: tuple[str, ...] = ()
    # The gather job's. Default: `directives`, less those for a worker's size and node.
    gather_directives: tuple[str, ...] | None = None
    # The largest job array, if below the cluster's limit. Default: that limit, or 1000.
    max_array: _Count | None = None
    # The most workers that run at once (`%N`). LSF's manual says slots, so check it if `cpus` is
    # above 1.
    throttle: _Count | None = None
    # Where compute nodes may not submit: the rounds to queue beforehand. Those not needed are
    # cancelled.
    queued_rounds: Annotated[int, msgspec.Meta(ge=0)] = 0
    # Which LSF it is. Default: what `lsid` says.
    lsf_dialect: Literal["ibm", "openlava"] | None = None
    # Of OpenLava's `rusage[mem=]`. Default: `LSF_UNIT_FOR_LIMITS` in `lsf.conf`, or MB.
    memory_unit: Literal["KB", "MB", "GB", "TB"] | None = None
    # "task" where LSF reserves for each slot: memory is divided by `cpus`. Default: what `bparams`
    # and `lsb.resources` say.
    memory_scope: Literal["host", "task"] | None = None
    # A folder of your own templates, relative to the profile.
    templates: str | None = None
    # Defaults for the job file's `[resources]`.
    resources: dict[str, Any] = {}
    # The gather job's. Default: 1 CPU, no GPU, and a worker's memory and time up to 8 GB and 1
    # hour.
    gather_resources: dict[str, Any] = {}
    # The settings of a plug-in scheduler, which reads them itself.
    options: dict[str, Any] = {}

    def __post_init__(self) -> None:
        # These stand unquoted in directives.
        for key in ("queue", "gather_queue", "account", "group", "qos", "gpu_type"):
            value = getattr(self, key)
            if value is not None and not re.fullmatch(r"\w[\w.,:+@/-]*", value, re.ASCII):
                raise ValueError(f"{key} {value!r} may hold only letters, digits and _.,:+@/-")
        for directive in (*self.directives, *(self.gather_directives or ())):
            if not directive.startswith("-") or not directive.isprintable():
                raise ValueError(
                    f"directive {directive!r} must be one line of options, such as "
                    '"--constraint=nvlink", without #SBATCH or #BSUB.'
                )
        for key in ("resources", "gather_resources"):
            parse(Resources, getattr(self, key), key)

    @property
    def has_private_options(self) -> bool:
        """Whether a script may hold a secret: a scheduler reads these from the script itself."""
        return bool(self.directives or self.gather_directives or self.options)

    def request_for(self, worker: Resources, light: bool) -> Resources:
        """A gather job asks for no more than a worker, whose request is known to suit the site."""
        modest = {
            "cpus": 1,
            "memory": f"{min(worker.memory_mb, 8192)}MB",
            "time": f"{min(worker.time_min, 60)}m",
        }
        return parse(Resources, modest | self.gather_resources, "gather") if light else worker

    def queue_for(self, light: bool) -> str | None:
        return (self.gather_queue if light else None) or self.queue


def user_profiles() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "frhpc" / "sites"


def _profiles() -> dict[str, Path]:
    folders = (shipped("envs") / "sites", user_profiles())  # the user's own come last, and win
    return {path.stem: path for folder in folders for path in folder.glob("*.toml")}


def find_site(name_or_file: str | None, folder: str | Path = "") -> Path | None:
    """A file relative to `folder`, or else the profile of that name. None asks for the default."""
    if name_or_file and (file := folder / Path(name_or_file).expanduser()).is_file():
        return file
    return _profiles().get(name_or_file or DEFAULT_PROFILE)


def load_site(name_or_file: str | None, folder: str | Path = "") -> Site:
    if not (path := find_site(name_or_file, folder)):
        if not name_or_file:
            return Site()
        problem = f"No site profile or file is called '{name_or_file}'."
        raise SettingsError(f"{problem} {suggest(name_or_file, _profiles())}")
    site = parse(Site, read_toml(path), str(path))
    if site.templates is None:
        return site
    templates = (path.parent / Path(site.templates).expanduser()).resolve()
    if not templates.is_dir():
        raise SettingsError(f"{path}: templates must name a folder, and {templates} is none.")
    return msgspec.structs.replace(site, templates=str(templates))
