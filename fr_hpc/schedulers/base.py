"""What every scheduler is given, and what it answers."""

import enum
import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from fr_hpc.errors import SettingsError
from fr_hpc.schedulers.environment import THREAD_VARIABLES
from fr_hpc.schedulers.resources import Resources
from fr_hpc.schedulers.script import fill, quote
from fr_hpc.schedulers.site import Site


@dataclass(frozen=True)
class BatchJob:
    """One submission: `command`, run once or as elements 1 to `array`.

    `name` must be unique to it, because a submission whose reply is lost is found by name.
    A `light` job is a gather: it gets no GPU and goes to the gather queue.
    """

    name: str
    command: list[str]
    folder: Path
    log_stem: Path
    resources: Resources
    array: int | None = None
    light: bool = False
    variables: dict[str, str] = field(default_factory=dict)
    setup_file: Path | None = None  # holds the site's `setup`, which then stays out of the script
    comments: Sequence[str] = ()  # lines for whoever reads the script
    sends_mail: bool = False  # the profile's directives for mail apply to this job alone

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9._-]*", self.name):
            raise SettingsError(f"The job name {self.name!r} may hold only A-Z, a-z, 0-9 and ._-")
        for name in self.variables:
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
                raise SettingsError(f"{name!r} can't be the name of an environment variable.")


def log_path(log_stem: Path, index: int | None) -> Path:
    """The file that a job appends to while it runs."""
    return Path(f"{log_stem}-{index}.log" if index else f"{log_stem}.log")


class State(enum.StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    SUSPENDED = "suspended"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def alive(self) -> bool:
        return self in (State.PENDING, State.RUNNING, State.SUSPENDED)


@dataclass(frozen=True)
class JobStatus:
    """A plain job, or one element of an array. `reason` says why it waits or how it ended."""

    job_id: str
    index: int | None
    state: State
    reason: str = ""
    node: str = ""
    is_stuck: bool = False  # it is pending and can never start; `reason` names the cure


@dataclass
class Queue:
    name: str
    is_default: bool = False
    has_gpus: bool = False
    gpu_types: set[str] = field(default_factory=set)


class Scheduler(ABC):
    """One scheduler. `state_dir` can hold its jobs, if it has no daemon to remember them."""

    name: str  # that of its entry point
    template: str  # the file name of its script's template, which may lie beside its module
    is_cluster = False  # whether jobs run on other machines
    runs_to_come = 1  # how many runs are about to share the user's places in the queue

    def __init__(self, site: Site, state_dir: Path = Path("scheduler")) -> None:
        self.site, self.state_dir = site, state_dir.absolute()

    @classmethod
    def detect(cls) -> int:
        """Above 0 if this machine submits to it. Of several, the highest is chosen."""
        return 0

    def survey(self) -> tuple[list[Queue], dict[str, str]]:
        """For `frhpc init`: the queues, and the site profile's keys that can be found out."""
        return [], {}

    @property
    def max_array(self) -> int:
        """The most elements that one array may have."""
        return self.site.max_array or 1000

    def places(self) -> int | None:
        """How many jobs the next round may have, where the site caps a user's jobs."""
        return None

    def has_spare_place(self) -> bool:
        """Whether the next round can afford a job beyond its workers and its gather job."""
        return (places := self.places()) is None or places >= 6

    def fit(self, resources: Resources, light: bool) -> tuple[Resources, list[str]]:
        """What a worker or gather job asks for within the limits, and a sentence for each change.

        Raises SettingsError if the job could never start.
        """
        return self.site.request_for(resources, light), []

    @property
    def script_suffix(self) -> str:
        return Path(self.template).suffix

    @property
    def wants_mail(self) -> bool:
        """Whether the site profile asks for mail. A run then ends with a job that sends it."""
        return False

    def overruling(self, key: str) -> str | None:
        """The profile's directive that beats a key such as `site.queue`, if there is one."""
        return None

    def check(self, resources: Resources) -> None:  # noqa: B027
        """Raise SettingsError if a job with these resources can't be submitted from here."""

    def render(self, job: BatchJob, **values: Any) -> str:
        """The job's script. It exports FRHPC_JOB and FRHPC_INDEX, then execs the command."""
        site, own_folder = self.site, Path(inspect.getfile(type(self))).parent
        if job.setup_file:
            source = f"source {quote(job.setup_file)} || exit"
            site = msgspec.structs.replace(site, setup=("# shellcheck source=/dev/null", source))
        has_own_directives = job.light and site.gather_directives is not None
        usual = {
            "job": job,
            "site": site,
            "request": self.fit(job.resources, job.light)[0],
            "queue": site.queue_for(job.light),
            "directives": site.gather_directives if has_own_directives else site.directives,
            "folder": job.folder.absolute(),
            "log_stem": job.log_stem.absolute(),
            "thread_variables": THREAD_VARIABLES,
        }
        return fill(self.template, [site.templates, own_folder], **usual | values)

    @abstractmethod
    def submit(self, job: BatchJob, script: Path, after: Sequence[str] = ()) -> str:
        """Queue `script` to start once the jobs `after` have ended in any way; return its id."""

    @abstractmethod
    def query(self, job_ids: Sequence[str]) -> list[JobStatus]:
        """Ask once about these jobs. Forgotten ones are absent; a failed query raises."""

    @abstractmethod
    def cancel(self, job_ids: Sequence[str], spare: tuple[str, int] | None = None) -> None:
        """End these jobs, except the element `spare`: (id, index), with 0 for a plain job."""
