"""What Slurm and LSF share: running their commands, and submitting exactly once."""

import re
import shutil
import subprocess
import time
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fr_hpc.errors import SchedulerError, SettingsError
from fr_hpc.schedulers.base import BatchJob, Scheduler
from fr_hpc.schedulers.environment import cluster_environment
from fr_hpc.schedulers.resources import Resources

TIMEOUT_S = 60.0
# A busy daemon may list a job a little after the submission has given up.
LOOK_AGAIN_AFTER_S = (0, 1, 4)


@dataclass(frozen=True)
class Reply:
    status: int | None  # None: it didn't end in time
    stdout: str
    stderr: str

    @property
    def text(self) -> str:
        return f"{self.stdout}\n{self.stderr}".strip()

    def failure(self, what: str) -> SchedulerError:
        words = self.text[-2000:] or f"(nothing, with exit status {self.status})"
        return SchedulerError(f"{what} It said:\n  " + words.replace("\n", "\n  "))


class Cluster(Scheduler):
    is_cluster = True
    submit_program: str
    accepted: re.Pattern[str]  # finds the new job's id, whatever a site prints around it
    refused: re.Pattern[str]  # finds a refusal after which there is surely no job

    @abstractmethod
    def send(self, job: BatchJob, script: Path, after: Sequence[str]) -> Reply:
        """Run the submit program."""

    @abstractmethod
    def find(self, name: str) -> str | None:
        """The id of our newest job of this name."""

    def environment(self) -> dict[str, str]:
        return cluster_environment()

    def call(
        self, *command: str, stdin: bytes = b"", cwd: Path | None = None, timeout_s: float = 0
    ) -> Reply:
        """Run one of the scheduler's programs: with a timeout, and without a shell."""
        timeout_s = timeout_s or TIMEOUT_S
        try:
            done = subprocess.run(
                command,
                input=stdin,
                cwd=cwd,
                env=self.environment(),
                capture_output=True,
                timeout=timeout_s,
            )
        except subprocess.TimeoutExpired as late:
            complaint = f"{_decode(late.stderr)}\n(no answer within {timeout_s:.0f} s)"
            return Reply(None, _decode(late.stdout), complaint)
        except OSError as error:
            raise SchedulerError(f"Can't run {command[0]}: {error}.") from None
        return Reply(done.returncode, _decode(done.stdout), _decode(done.stderr))

    def check(self, resources: Resources) -> None:
        if not shutil.which(self.submit_program):
            raise SettingsError(
                f"{self.submit_program} is not on the PATH. Submit from a login node of the "
                "cluster, or use --scheduler local."
            )

    def submit(self, job: BatchJob, script: Path, after: Sequence[str] = ()) -> str:
        self.check(job.request(self.site))
        # Slurm fails a job without a word if its log's folder is missing.
        job.log_stem.parent.mkdir(parents=True, exist_ok=True)
        return self.settle(job, self.send(job, script.absolute(), after))

    def settle(self, job: BatchJob, reply: Reply) -> str:
        """The id of the job that `reply` is about, even if the reply reports a failure."""
        # The exit status proves nothing: sites have returned 0 for a refusal, and the reverse.
        if accepted := self.accepted.findall(reply.text):
            return str(accepted[-1])
        refused = self.refused.search(reply.text)
        try:
            for pause_s in LOOK_AGAIN_AFTER_S[:1] if refused else LOOK_AGAIN_AFTER_S:
                time.sleep(pause_s)
                if job_id := self.find(job.name):
                    return job_id
        except SchedulerError:
            if not refused:
                raise reply.failure(
                    f"{self.submit_program} failed, and the scheduler can't say whether it has "
                    f"the job. When it answers again, look for one called {job.name}."
                ) from None
        raise reply.failure(f"{self.submit_program} did not accept the job {job.name}.")

    def targets(self, job_ids: Sequence[str], spare: tuple[str, int] | None) -> list[str]:
        """What to name to the cancel program: newest first, lest an ending start a dependent."""
        targets = []
        for job_id in reversed(checked_ids(job_ids)):
            if spare is None or job_id != spare[0]:
                targets.append(job_id)
            elif spare[1]:
                targets += [
                    self.element(job_id, status.index)
                    for status in self.query([job_id])
                    if status.state.alive and status.index and status.index != spare[1]
                ]
        return targets

    @abstractmethod
    def element(self, job_id: str, index: int) -> str:
        """How the scheduler names one element of an array."""


def checked_ids(job_ids: Sequence[str]) -> list[str]:
    """Ids in order and once each. To bkill, 0 would mean every job of the user's."""
    for job_id in job_ids:
        if not re.fullmatch(r"[1-9][0-9]*", job_id):
            raise SchedulerError(f"{job_id!r} is not the id of a cluster job.")
    return list(dict.fromkeys(job_ids))


def _decode(output: bytes | None) -> str:
    return (output or b"").decode(errors="replace").strip()
