"""`frhpc init`: a first job file and site profile, from the folder's data and the cluster."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from fr_hpc.errors import InputError, SettingsError
from fr_hpc.files import create_once, shipped
from fr_hpc.records import read_records
from fr_hpc.records.sources import READERS
from fr_hpc.runs.state.directory import is_run
from fr_hpc.runs.task import files_in
from fr_hpc.schedulers import Resources, Scheduler, Site, detect, get_scheduler, load_site
from fr_hpc.schedulers.limits import amount
from fr_hpc.schedulers.script import fill
from fr_hpc.schedulers.site import DEFAULT_PROFILE, user_profiles
from fr_hpc.store.manifest import describe_built

JOB, SITE = "job.toml", "site.toml"
EXAMPLE_ANSWERS, EXAMPLE_DOCUMENTS = "answers.jsonl", "docs.jsonl"
# Less work than this is done on a CPU in minutes, and so sooner than a GPU is found.
ANSWERS_FOR_A_GPU, CORPUS_BYTES_FOR_A_GPU = 500, 20_000_000
ANSWERS_FOR_A_GPU_WORKER, MOST_WORKERS = 10_000, 4
FILES_LOOKED_AT = 1000  # in each folder, which may be a huge one

_TABLE = re.compile(r"(?i)\.(jsonl|ndjson|json|csv|tsv|parquet)(\.(gz|zst|bz2|xz))?$")
_ANSWERS = re.compile(r"(?i)answer|response|generation|prediction|output|claim|record|input")
_DOCUMENTS = re.compile(r"(?i)(?<![a-z])(docs?|kb)(?![a-z])|document|corpus|passage|article|source")


def write_starter(folder: Path, note: Callable[[str], None]) -> list[str]:
    """Write whichever files are missing, and return the commands to run next."""

    def write(name: str, content: str, what: str) -> None:
        is_new = create_once(folder / name, content.encode(errors="replace"))
        note(f"Wrote {name}: {what}." if is_new else f"Kept {name}, which exists.")

    answers, documents = _find_data(folder)
    if not (answers or documents or (folder / JOB).exists()):
        answers, documents = EXAMPLE_ANSWERS, EXAMPLE_DOCUMENTS
        for name in (answers, documents):
            write(name, (shipped("jobs") / "example" / name).read_text("utf-8"), "an example")
    count, has_contexts = _survey_answers(folder / answers) if answers else (0, False)
    is_store = bool(documents) and _is_store(folder / str(documents))
    corpus = files_in([str(folder / documents)]) if documents and not is_store else []
    corpus_bytes = sum(file.stat().st_size for file in corpus if file.is_file())

    scheduler = get_scheduler(detect(), Site(), folder)
    wants_gpu = count >= ANSWERS_FOR_A_GPU or corpus_bytes >= CORPUS_BYTES_FOR_A_GPU
    cluster = _describe_cluster(scheduler, count, note, wants_gpu=wants_gpu)
    usual_profile = user_profiles() / f"{DEFAULT_PROFILE}.toml"
    if usual_profile.exists():
        note(f"Kept your site profile, {usual_profile}.")
    else:
        where = scheduler.name if scheduler.is_cluster else "this machine, where no cluster is"
        write(SITE, fill(f"init/{SITE}", **cluster), f"a profile for {where}")
    job = {
        "input": answers,
        "documents": documents,
        "is_store": is_store,
        "site": None if usual_profile.exists() else SITE,
    }
    against = documents or ("their own contexts" if has_contexts else None)
    what = f"it checks {answers or 'your answers'} against {against or 'your documents'}"
    if not (answers and against) and not (folder / JOB).exists():
        what += f". Set `{'factcheck.corpus' if answers else 'input'}` in it: none was found here"
    write(JOB, fill(f"init/{JOB}", **cluster, **job), what)
    # A cluster's nodes run offline.
    return ["frhpc stage", "frhpc submit"] if scheduler.is_cluster else ["frhpc submit --wait"]


def _find_data(folder: Path) -> tuple[str | None, str | None]:
    """The answers and the documents, by their names; failing that, the larger is the corpus."""
    paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    tables = [path for path in paths if path.is_file() and _TABLE.search(path.name)]
    folders = [path for path in paths if path.is_dir() and not _is_for_programs(path)]
    named = [path for path in tables + folders if _DOCUMENTS.search(path.name)]
    documents = next(iter(named + list(filter(_is_store, folders))), None)
    answers = next((p for p in tables if p != documents and _ANSWERS.search(p.name)), None)
    # Other programs' settings are often .json, so such a file counts only by its name.
    others = [
        path for path in tables if path not in (answers, documents) and path.suffix != ".json"
    ]
    others.sort(key=lambda path: path.stat().st_size)
    answers = answers or (others.pop(0) if others else None)
    documents = documents or _with_most_pages(folders) or (others.pop() if others else None)
    return answers.name if answers else None, documents.name if documents else _loose_pages(paths)


def _is_for_programs(folder: Path) -> bool:
    """An environment, a project's code or frhpc's runs: their text files are no corpus."""
    signs = ("pyvenv.cfg", "conda-meta", "pyproject.toml", "__init__.py", "package.json")
    with suppress(OSError):
        is_code = any((folder / sign).exists() for sign in signs)
        return is_code or folder.name in ("runs", "logs", "node_modules") or is_run(folder)
    return True


def _with_most_pages(folders: list[Path]) -> Path | None:
    def count_pages(folder: Path) -> int:
        files = islice(folder.rglob("[!.]*"), FILES_LOOKED_AT)
        return sum(file.suffix.lower() in READERS for file in files)

    pages = {folder: count for folder in folders if (count := count_pages(folder))}
    return max(pages, key=pages.__getitem__, default=None)


def _loose_pages(paths: list[Path]) -> str | None:
    """A glob for documents that lie right here. Text and Markdown may be a project's own notes."""
    suffixes = [path.suffix for path in paths if path.suffix in (".pdf", ".docx", ".pptx")]
    return f"*{max(suffixes, key=suffixes.count)}" if suffixes else None


def _survey_answers(file: Path) -> tuple[int, bool]:
    """How many there are, as far as that matters, and whether they bring their own contexts."""
    count, has_contexts = 0, False
    with suppress(InputError):  # `submit` says what is wrong with it
        records = read_records([file], note=lambda _: None)
        for record in islice(records, MOST_WORKERS * ANSWERS_FOR_A_GPU_WORKER):
            count, has_contexts = count + 1, has_contexts or "contexts" in record
    return count, has_contexts


def _is_store(path: Path) -> bool:
    return bool(describe_built([str(path)]))


def _describe_cluster(
    scheduler: Scheduler, answers: int, note: Callable[[str], None], *, wants_gpu: bool
) -> dict[str, Any]:
    """The values of the two templates: a queue for each kind of job, and what fits in it."""
    queues, keys = scheduler.survey()
    queues.sort(key=lambda queue: not queue.is_default)
    gpu_queue = next((queue for queue in queues if queue.has_gpus), None)
    profile = load_site(None)

    def fit(queue: str | None, gpus: int, *, light: bool) -> tuple[Resources, list[str]]:
        scheduler.site = msgspec.structs.replace(profile, queue=queue)
        return scheduler.fit(Resources(gpus=gpus), light)

    # One with no GPUs is best. Failing that, any that takes a job which asks for none.
    ranked = sorted(queues, key=lambda queue: (queue.has_gpus, queue is not gpu_queue))
    cpu_queue = next((q for q in ranked if not fit(q.name, 0, light=True)[0].gpus), None)
    gpus = int(bool(gpu_queue) and (wants_gpu or not cpu_queue))
    chosen = (gpu_queue if gpus else cpu_queue) if gpu_queue else None
    queue = profile.queue if profile != Site() else chosen.name if chosen else None
    try:
        request, remarks = fit(queue, gpus, light=False)
    except SettingsError as error:
        request, remarks = Resources(), [str(error)]
    enough = math.ceil(answers / (ANSWERS_FOR_A_GPU_WORKER if gpus else ANSWERS_FOR_A_GPU)) or 1
    workers = min(enough, MOST_WORKERS, scheduler.max_array) if scheduler.is_cluster else 1
    time = amount("time", request.time_min)
    if scheduler.is_cluster:
        where = f"the queue {queue}" if queue else "the default queue"
        note(f"Chose {where}: workers = {workers}, gpus = {gpus}, time = {time}.")
    for remark in remarks:
        note(remark)
    return {
        "scheduler": scheduler,
        "queues": queues,
        "keys": keys,
        "gpu_queue": gpu_queue,
        "queue": queue,
        "gather_queue": cpu_queue if gpu_queue and cpu_queue is not gpu_queue else None,
        "workers": workers,
        "gpus": gpus,
        "time": time,
    }
