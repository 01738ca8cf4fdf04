"""The part of `frhpc check` that starts nothing: is everything that a worker needs here?"""

import itertools
import random
import shutil
import tempfile
from pathlib import Path

from fr_hpc.errors import InputError
from fr_hpc.files import create_once
from fr_hpc.models import gpus, weights
from fr_hpc.runs.findings import Report
from fr_hpc.runs.job import Job
from fr_hpc.runs.task import Record, Task
from fr_hpc.servers import launch
from fr_hpc.servers.spec import ServerSpec


def check_folder(report: Report, runs: Path) -> None:
    try:
        runs.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".check-", dir=runs) as folder:
            create_once(Path(folder, "probe"), b"probe")
    except OSError as error:
        report.failed(
            "run folder",
            f"Can't write and link files in {runs}: {error.strerror}. Give --run a folder of your "
            "own on a file system that all nodes share.",
        )
    else:
        free_gb = shutil.disk_usage(runs).free / 1e9
        report.passed("run folder", f"{runs} is writable, with {free_gb:,.0f} GB free.")


def check_gpus(report: Report, job: Job) -> None:
    entries, wanted = gpus.allocation(), job.resources.gpus
    if len(entries) < wanted:
        report.failed(
            "GPUs",
            f"A worker needs {wanted}, and {len(entries)} can be seen here. Check on a GPU node "
            "(without --here), see that `nvidia-smi` works there, or lower resources.gpus.",
        )
    elif not wanted:
        report.passed("GPUs", "The job asks for none.")
    elif (driver := gpus.driver()) is None:
        report.failed(
            "GPUs",
            f"The job was given GPU {','.join(entries)}, but no NVIDIA driver answers here. "
            "See that `nvidia-smi` works in the queue's jobs, or set resources.gpus = 0.",
        )
    else:
        names = [gpu.name if (gpu := gpus.identify(entry)) else entry for entry in entries]
        report.passed("GPUs", f"{', '.join(names)}; {driver}.")


def check_input(report: Report, task: Task, size: int) -> tuple[int, list[Record]]:
    """Read all of the input. Returns its number of records and an even sample of them."""
    job, chance = task.job, random.Random(0)
    if not job.input:
        report.skipped("input", "The job names none. For a forecast, add --input FILE.")
        return 0, []
    count, sample = 0, []
    with report.trying("input"):
        records = task.records(lambda _: None)  # remarks on the input are for `submit` to make
        for count, record in enumerate(itertools.islice(records, job.limit), 1):
            if count <= size:
                sample.append(record)
            elif (place := chance.randrange(count)) < size:
                sample[place] = record
        if not count:
            raise InputError(f"{', '.join(job.input)}: there is nothing in it.")
        report.passed("input", f"{count:,} {task.unit}.")
    chance.shuffle(sample)
    return count, sample


def check_weights(report: Report, task: Task, fix: str) -> None:
    served = [model for spec in task.job.servers.values() for model in spec.hub_models()]
    for model in task.models():
        if model not in served:
            _check_model(report, "weights", model, weights.is_staged(model), fix)


def check_server(report: Report, name: str, spec: ServerSpec, fix: str) -> None:
    with report.trying(f"server {name}"):
        launch.key_for(spec.server_kind)
    if spec.url is None:
        with report.trying(f"server {name}"):
            report.passed(f"server {name}", f"Runs {launch.find_program(spec.server_kind)}.")
    missing = spec.missing_weights()
    for model in spec.server_kind.models():
        _check_model(report, f"server {name}", model, model not in missing, fix)


def _check_model(report: Report, subject: str, model: str, is_here: bool, fix: str) -> None:
    name = model.partition("@")[0]
    if is_here:
        report.passed(subject, f"{name} loads offline.")
    elif model.startswith("/"):
        report.failed(subject, f"{model} lacks its weights or its base model. Correct the path.")
    else:
        report.failed(subject, f"The weights of {name} are not downloaded. {fix}")
