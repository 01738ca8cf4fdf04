"""What clusters share: fitting a job to the site, running its commands, submitting exactly once."""

import json
import os
import re
import shutil
import subprocess
import time
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from fr_hpc.errors import SchedulerError, SettingsError
from fr_hpc.files import publish
from fr_hpc.schedulers.base import BatchJob, JobStatus, Scheduler
from fr_hpc.schedulers.directives import SIZES, Directives
from fr_hpc.schedulers.environment import own_environment
from fr_hpc.schedulers.limits import Limits, fit
from fr_hpc.schedulers.resources import Resources
from fr_hpc.schedulers.site import Site

TIMEOUT_S = 60.0
# A busy daemon may list a job a little after the submission has given up.
LOOK_AGAIN_AFTER_S = (0, 1, 4)
_GPU_VARIABLES = "CUDA_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|ROCR_VISIBLE_DEVICES|CUDA_MPS_"


@dataclass(frozen=True)
class CommandOutput:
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
    """A scheduler that is driven through its own commands."""

    is_cluster = True
    submit_program: str
    accepted: re.Pattern[str]  # finds the new job's id, whatever a site prints around it
    refused: re.Pattern[str]  # finds a refusal after which there is surely no job
    element_form: str  # names one element of an array, given its id and index
    job_id_variable: str
    job_variables: re.Pattern[str]  # matches those that a job must not hand on to the next
    advice: Mapping[str, str] = {}  # a pattern of the scheduler's words, and what to do about them

    def __init__(self, site: Site, state_dir: Path = Path("scheduler")) -> None:
        super().__init__(site, state_dir)
        self._answers: dict[str, str] = {}
        self._saved_answers = self.state_dir / "answers.json"

    @property
    def directives(self) -> Directives:
        """By default they are not read, and the template writes them as they stand."""
        return Directives(self.site)

    def limits(self, light: bool) -> Limits:
        """The site's limits on a worker, or on a gather job."""
        return Limits()

    @abstractmethod
    def send(self, job: BatchJob, script: Path, after: list[str]) -> CommandOutput:
        """Run the submit program."""

    @abstractmethod
    def find(self, name: str) -> str | None:
        """The id of our newest job of this name."""

    @abstractmethod
    def statuses(self, job_ids: list[str]) -> list[JobStatus]:
        """Run the query program."""

    @abstractmethod
    def kill(self, targets: list[str]) -> None:
        """Run the cancel program."""

    def environment(self) -> dict[str, str]:
        """The environment for the scheduler's commands, and so for the jobs that they submit."""
        inherited = own_environment()
        # Sites give each job a temporary folder named after it, and remove that when it ends.
        if (parent := inherited.get(self.job_id_variable)) and parent in os.getenv("TMPDIR", ""):
            del inherited["TMPDIR"]
        stale = re.compile(f"{self.job_variables.pattern}|{_GPU_VARIABLES}")
        return {name: value for name, value in inherited.items() if not stale.match(name)}

    def call(
        self, *command: str, stdin: bytes = b"", cwd: Path | None = None, timeout_s: float = 0
    ) -> CommandOutput:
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
                start_new_session=True,  # so that Ctrl-C can't end it half-way through a request
            )
        except subprocess.TimeoutExpired as late:
            complaint = f"{_decode(late.stderr)}\n(no answer within {timeout_s:.0f} s)"
            return CommandOutput(None, _decode(late.stdout), complaint)
        except OSError as error:
            raise SchedulerError(f"Can't run {command[0]}: {error}.") from None
        return CommandOutput(done.returncode, _decode(done.stdout), _decode(done.stderr))

    def ask(self, *command: str) -> str:
        """The answer to a question about the site, which is asked only once. It may be empty.

        Compute nodes often can't ask, so they get the answer that the last submission got.
        """
        if (question := " ".join(command)) not in self._answers:
            reply = self.call(*command, timeout_s=15) if shutil.which(command[0]) else None
            self._answers[question] = reply.stdout if reply and reply.status == 0 else ""
            with suppress(OSError, ValueError, KeyError):
                if not self._answers[question]:
                    self._answers[question] = json.loads(self._saved_answers.read_bytes())[question]
        return self._answers[question]

    def advise(self, words: str) -> str:
        return next((cure for sign, cure in self.advice.items() if re.search(sign, words)), "")

    def fit(self, resources: Resources, light: bool) -> tuple[Resources, list[str]]:
        asked, theirs = self.site.request_for(resources, light), self.directives.of(light)
        said = {k: v for option in theirs for k, v in self.directives.as_resources(option).items()}
        chosen = self.site.gather_resources if light else msgspec.structs.asdict(asked)
        limits = self.limits(light)
        request, remarks = fit(
            msgspec.structs.replace(asked, **said),
            limits,
            light=light,
            fixed={key for key in SIZES if chosen.get(key) is not None} | set(said),
            skip={option.subject for option in theirs} - set(said),
        )
        return request, remarks + [limits.unknown] * bool(limits.unknown)

    def render(self, job: BatchJob, **values: Any) -> str:
        directives, request = self.directives, self.fit(job.resources, job.light)[0]
        if not directives.mark:
            return super().render(job, **values)
        # The user's directives stand, but for a time limit that had to be cut to the site's.
        theirs = [
            option
            for option in directives.of(job.light)
            if directives.as_resources(option).get("time", request.time) == request.time
        ]
        if job.sends_mail:
            theirs = [o for o in theirs if o.name != directives.recipient]
            theirs += directives.for_last_job()
        return directives.add_to(super().render(job, directives=(), **values), theirs, request)

    @property
    def wants_mail(self) -> bool:
        return bool(self.directives.for_last_job())

    def overruling(self, key: str) -> str | None:
        subject = self.directives.keys.get(key, key.removeprefix("resources."))
        return next((o.name for o in self.directives.of(False) if o.subject == subject), None)

    def check(self, resources: Resources) -> None:
        if not shutil.which(self.submit_program):
            raise SettingsError(
                f"{self.submit_program} is not on the PATH. Submit from a login node of the "
                "cluster, or use --scheduler local."
            )

    def submit(self, job: BatchJob, script: Path, after: Sequence[str] = ()) -> str:
        self.check(self.site.request_for(job.resources, job.light))
        # Slurm fails a job without a word if its log's folder is missing.
        job.log_stem.parent.mkdir(parents=True, exist_ok=True)
        self.state_dir.mkdir(parents=True, exist_ok=True)
        publish(self._saved_answers, json.dumps(self._answers).encode(), durable=False)
        reply = self.send(job, script.absolute(), _checked_ids(after))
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
        refusal = reply.failure(f"{self.submit_program} did not accept the job {job.name}.")
        cure = self.advise(reply.text)
        raise SchedulerError(f"{refusal}\nWhat to do: {cure}.") if cure else refusal

    def query(self, job_ids: Sequence[str]) -> list[JobStatus]:
        found = self.statuses(_checked_ids(job_ids)) if job_ids else []
        return sorted(found, key=lambda status: (int(status.job_id), status.index or 0))

    def cancel(self, job_ids: Sequence[str], spare: tuple[str, int] | None = None) -> None:
        targets = []
        # Newest first: if a job ended first, the one that waits for it could start.
        for job_id in reversed(_checked_ids(job_ids)):
            if spare is None or job_id != spare[0]:
                targets.append(job_id)
            elif spare[1]:
                targets += [
                    self.element_form.format(job_id, status.index)
                    for status in self.query([job_id])
                    if status.state.alive and status.index and status.index != spare[1]
                ]
        if targets:
            self.kill(targets)


def _checked_ids(job_ids: Sequence[str]) -> list[str]:
    """Ids in order and once each. To bkill, 0 would mean every job of the user's."""
    for job_id in job_ids:
        if not re.fullmatch(r"[1-9][0-9]*", job_id):
            raise SchedulerError(f"{job_id!r} is not the id of a cluster job.")
    return list(dict.fromkeys(job_ids))


def _decode(output: bytes | None) -> str:
    return (output or b"").decode(errors="replace").strip()
