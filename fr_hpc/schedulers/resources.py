"""What one worker asks of the scheduler."""

import math
import re
from typing import Annotated

import msgspec

from fr_hpc.settings import Settings

_MB_IN = {"m": 1, "g": 1024, "t": 1024**2}
_MINUTES_IN = {"d": 1440, "h": 60, "m": 1, "s": 1 / 60}
_NUMBER = r"\d+(?:\.\d+)?"
_TIME_PART = rf"({_NUMBER})\s*(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*"


class Resources(Settings, frozen=True):
    """A job file's [resources]."""

    # Jobs that share the work. Held to the number of slices, and to the site's limits.
    workers: Annotated[int, msgspec.Meta(ge=1)] = 1
    # For each worker, like the keys below. A worker never spans nodes.
    gpus: Annotated[int, msgspec.Meta(ge=0)] = 0
    # Cores. Also sets `OMP_NUM_THREADS` and the like. Default: 4 for each GPU, or 2.
    cpus: Annotated[int, msgspec.Meta(ge=1)] | None = None
    # With a unit: "500MB", "1.5GB". Default: 8 GB, and 12 GB for each GPU.
    memory: str | None = None
    # As in "1h30m", "01:30:00" or "1-00:00:00". "1:30" is ambiguous. Default: 4 hours.
    time: str | None = None

    def __post_init__(self) -> None:
        if self.memory_mb < 1:
            raise ValueError("memory must be more than zero.")
        if self.time_min < 1:
            raise ValueError("time must be more than zero.")

    @property
    def cpu_count(self) -> int:
        return self.cpus or max(2, 4 * self.gpus)

    @property
    def memory_mb(self) -> int:
        if self.memory is None:
            # The embedded models need a few GB; a server loads its weights through the host.
            return (8 + 12 * self.gpus) * 1024
        size = re.fullmatch(rf"({_NUMBER})\s*([mgt])(?:i?b)?", self.memory.strip().lower())
        if not size:
            raise ValueError(f'memory {self.memory!r} needs a size and a unit, as in "16GB".')
        return math.ceil(float(size[1]) * _MB_IN[size[2]])

    @property
    def time_min(self) -> int:
        """Whole minutes, which is all that either scheduler keeps."""
        if self.time is None:
            return 240
        text = self.time.strip().lower()
        if clock := re.fullmatch(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)", text):
            parts = list(zip(clock.groups("0"), "dhms", strict=True))
        elif re.fullmatch(f"(?:{_TIME_PART})+", text):
            parts = re.findall(_TIME_PART, text)
        else:
            # "1:30" is 90 minutes to LSF and 90 seconds to Slurm, so we don't guess.
            raise ValueError(f'time {self.time!r} needs units, as in "4h", "90m" or "01:30:00".')
        return math.ceil(round(sum(float(n) * _MINUTES_IN[unit[0]] for n, unit in parts), 6))

    @property
    def warning_s(self) -> int:
        """How long before the time limit a worker is told to save and stop; 0 for no warning.

        Slurm may warn a minute early (man sbatch, --signal), which would leave a very short job
        no time to work. Such a job saves on the signal that comes at the limit itself.
        """
        return 0 if self.time_min < 3 else min(120, 6 * self.time_min)
