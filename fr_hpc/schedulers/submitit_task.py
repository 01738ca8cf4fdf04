"""What submitit runs, and how it is handed over. Only this module imports submitit."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil
import submitit
from submitit.core.utils import DelayedSubmission, JobPaths, temporary_save_path

from fr_hpc.files import made_from, publish
from fr_hpc.schedulers.base import BatchJob
from fr_hpc.schedulers.local import DEVICES
from fr_hpc.schedulers.resources import Resources

POLL_S = 0.1
LOCAL_WARNING_S = 20


class Script:
    """Runs a rendered script. Its progress is in the run, so a checkpoint only has to stop it.

    `variables` changes its environment; None removes one.
    """

    def __init__(self, path: Path, variables: dict[str, str | None]) -> None:
        self.path = path
        self.variables = variables
        self.process: subprocess.Popen[bytes] | None = None

    def __call__(self) -> None:
        environment = {**os.environ, **self.variables}
        process = self.process = subprocess.Popen(
            ["bash", self.path],
            env={name: value for name, value in environment.items() if value is not None},
        )
        # submitit ignores TERM, which is how a job is cancelled.
        signal.signal(signal.SIGTERM, lambda *_: process.terminate())
        # Not wait(): checkpoint() interrupts this thread, and would find wait's lock taken.
        _await_end(process)
        if process.wait():
            sys.exit(1)

    def checkpoint(self) -> DelayedSubmission:
        if self.process:
            self.process.terminate()
            _await_end(self.process)
        return DelayedSubmission(Script(self.path, self.variables))


def _await_end(process: "subprocess.Popen[bytes]") -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        while psutil.Process(process.pid).status() != psutil.STATUS_ZOMBIE:
            time.sleep(POLL_S)


def submit_to_slurm(
    job: BatchJob, request: Resources, script: Path, folder: Path, sbatch: Callable[[Path], str]
) -> str:
    """Submit through submitit's Slurm executor, with the directives of `script`."""
    task = Script(script, {})

    class Executor(submitit.SlurmExecutor):
        # submitit's own call has no timeout, and takes a lost reply for a refusal.
        def _submit_command(self, command: str) -> submitit.Job[Any]:
            file = folder / f"{job.name}.sbatch"
            with made_from([script]):
                publish(file, os.fsencode(self._make_submission_file_text(command, job.name)))
            return submitit.SlurmJob(folder, sbatch(file))

    # Without srun, the job may submit others; with exec, the batch shell's signal reaches submitit.
    executor = Executor(folder, python=f"exec {shlex.quote(sys.executable)}")
    executor.update_parameters(
        job_name=job.name,
        time=request.time_min,
        wckey=None,
        use_srun=False,
        stderr_to_stdout=True,
        additional_parameters={
            "signal": f"B:USR2@{0 if job.light else request.warning_s}",
            "output": os.devnull,
        },
        # These come straight after submitit's directives, and so replace them.
        setup=[
            line
            for line in script.read_text().splitlines()
            if line.startswith("#SBATCH") and "--signal=" not in line
        ],
    )
    job_id = executor.submit(task).job_id
    # submitit's own arrays count from 0, and one of a single element is none. So the array is
    # ours, and each element gets the task under the name that submitit looks for.
    submission = DelayedSubmission(task)
    submission.set_timeout(request.time_min, executor.max_num_timeout)
    for index in range(1, (job.array or 0) + 1):
        with temporary_save_path(JobPaths(folder, f"{job_id}_{index}").submitted_pickle) as draft:
            submission.dump(draft)
    return job_id


def run_locally(script: Path, time_min: int) -> bool:
    """Run one element through submitit's local executor, and say whether it succeeded."""
    executor = submitit.LocalExecutor(script.parent / f"submitit-{os.environ['FRHPC_INDEX']}")
    executor.update_parameters(timeout_min=time_min, signal_delay_s=LOCAL_WARNING_S)
    # That executor would number the GPUs afresh, so we hand our share on.
    job = executor.submit(Script(script, {DEVICES: os.environ.get(DEVICES)}))

    def forward(*_: object) -> None:
        if not job.done():
            os.kill(int(job.job_id), signal.SIGTERM)  # a local job's id is its controller's pid

    signal.signal(signal.SIGTERM, forward)
    while not job.done():
        time.sleep(POLL_S)
    return job.paths.result_pickle.exists()


if __name__ == "__main__":
    sys.exit(0 if run_locally(Path(sys.argv[1]), int(sys.argv[2])) else 1)
