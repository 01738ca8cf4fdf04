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
    """A profile's keys; docs/clusters.md describes each."""

    scheduler: str | None = None
    queue: str | None = None
    gather_queue: str | None = None
    account: str | None = None
    group: str | None = None
    qos: str | None = None
    gpu_type: str | None = None
    gpu_mode: Literal["shared", "exclusive_process"] = "shared"
    modules: tuple[str, ...] = ()
    setup: tuple[str, ...] = ()
    directives: tuple[str, ...] = ()
    gather_directives: tuple[str, ...] | None = None
    max_array: _Count | None = None
    throttle: _Count | None = None
    queued_rounds: Annotated[int, msgspec.Meta(ge=0)] = 0
    # Where these three are unset, the cluster is asked.
    lsf_dialect: Literal["ibm", "openlava"] | None = None
    memory_unit: Literal["KB", "MB", "GB", "TB"] | None = None
    memory_scope: Literal["host", "task"] | None = None
    templates: str | None = None
    resources: dict[str, Any] = {}
    gather_resources: dict[str, Any] = {}
    options: dict[str, Any] = {}  # the settings of a plug-in scheduler, which reads them itself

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

    def queue_for(self, light: bool) -> str | None:
        return (self.gather_queue if light else None) or self.queue


def user_profiles() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "frhpc" / "sites"


def _profiles() -> dict[str, Path]:
    return {
        path.stem: path
        for folder in (shipped("envs") / "sites", user_profiles())
        for path in folder.glob("*.toml")
    }


def profile_exists(name_or_file: str | None) -> bool:
    name = name_or_file or DEFAULT_PROFILE
    return name in _profiles() or bool(name_or_file and Path(name).expanduser().is_file())


def load_site(name_or_file: str | None) -> Site:
    """Load a file, or a profile by name: the user's own before the shipped ones."""
    profiles = _profiles()
    name = DEFAULT_PROFILE if name_or_file is None else name_or_file
    if name in profiles:
        path = profiles[name]
    elif name_or_file is None:
        return Site()
    elif name.endswith(".toml") or os.sep in name or Path(name).is_file():
        path = Path(name).expanduser()
    else:
        raise SettingsError(f"No site profile is called '{name}'. {suggest(name, profiles)}")
    site = parse(Site, read_toml(path), str(path))
    if site.templates is None:
        return site
    templates = (path.parent / Path(site.templates).expanduser()).resolve()
    if not templates.is_dir():
        raise SettingsError(f"{path}: templates must name a folder, and {templates} is none.")
    return msgspec.structs.replace(site, templates=str(templates))
