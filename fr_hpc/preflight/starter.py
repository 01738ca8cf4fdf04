"""`frhpc init`: a first job file and site profile, from the folder's data and the cluster."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from fr_hpc.errors import SettingsError, StoreError
from fr_hpc.files import create_once, shipped
from fr_hpc.schedulers import BatchJob, Resources, Scheduler, Site, detect, get_scheduler, load_site
from fr_hpc.schedulers.limits import amount
from fr_hpc.schedulers.script import fill
from fr_hpc.schedulers.site import DEFAULT_PROFILE, user_profiles
from fr_hpc.store.build import describe

JOB, SITE = "job.toml", "site.toml"
EXAMPLE_ANSWERS, EXAMPLE_DOCUMENTS = "answers.jsonl", "docs.jsonl"

_TABLE = re.compile(r"(?i)\.(jsonl|ndjson|json|csv|tsv|parquet)(\.(gz|zst|bz2|xz))?$")
_ANSWERS = re.compile(r"(?i)answer|response|generation|prediction|output|claim|record|input")
_DOCUMENTS = re.compile(r"(?i)(?<![a-z])(docs?|kb)(?![a-z])|document|corpus|passage|article|source")


def write_starter(folder: Path, note: Callable[[str], None]) -> list[str]:
    """Write whichever files are missing, and return the commands to run next."""

    def write(name: str, content: str, what: str) -> None:
        is_new = create_once(folder / name, content.encode(errors="replace"))
        note(f"Wrote {name}: {what}." if is_new else f"Kept {name}, which exists.")

    answers, documents = _find_data(folder)
    if not (folder / JOB).exists():
        if not answers and not documents:
            for name in (EXAMPLE_ANSWERS, EXAMPLE_DOCUMENTS):
                write(name, (shipped("jobs") / "example" / name).read_text("utf-8"), "an example")
        elif not answers or not documents:
            key = "factcheck.corpus" if answers else "input"
            note(f"Found only {answers or documents}. Set `{key}` in {JOB} before you submit.")
    answers, documents = answers or EXAMPLE_ANSWERS, documents or EXAMPLE_DOCUMENTS

    scheduler = get_scheduler(detect(), Site(), folder)
    cluster = _describe_cluster(scheduler, note)
    usual_profile = user_profiles() / f"{DEFAULT_PROFILE}.toml"
    if usual_profile.exists():
        note(f"Kept your site profile, {usual_profile}.")
    else:
        where = scheduler.name if scheduler.is_cluster else "this machine, where no cluster is"
        write(SITE, fill(f"init/{SITE}", **cluster), f"a profile for {where}")
    job = {
        "input": answers,
        "documents": documents,
        "is_store": _is_store(folder / documents),
        "site": None if usual_profile.exists() else SITE,
    }
    write(JOB, fill(f"init/{JOB}", **cluster, **job), f"it checks {answers} against {documents}")
    # A cluster's nodes run offline.
    return ["frhpc stage", "frhpc submit"] if scheduler.is_cluster else ["frhpc submit --wait"]


def _find_data(folder: Path) -> tuple[str | None, str | None]:
    """The answers and the documents, by their names; failing that, the larger is the corpus."""
    paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    tables = [path for path in paths if path.is_file() and _TABLE.search(path.name)]
    folders = [path for path in paths if path.is_dir()]
    named = [path for path in tables + folders if _DOCUMENTS.search(path.name)]
    documents = next(iter(named + list(filter(_is_store, folders))), None)
    answers = next((p for p in tables if p != documents and _ANSWERS.search(p.name)), None)
    # Other programs' settings are often .json, so such a file counts only by its name.
    others = [
        path for path in tables if path not in (answers, documents) and path.suffix != ".json"
    ]
    others.sort(key=lambda path: path.stat().st_size)
    answers = answers or (others.pop(0) if others else None)
    documents = documents or (others.pop() if others else None)
    return answers.name if answers else None, documents.name if documents else None


def _is_store(path: Path) -> bool:
    try:
        describe(path)
    except StoreError:
        return False
    return True


def _describe_cluster(scheduler: Scheduler, note: Callable[[str], None]) -> dict[str, Any]:
    """The values of the two templates: a queue for each kind of job, and what fits in it."""
    queues, keys = scheduler.survey()
    queues.sort(key=lambda queue: not queue.is_default)
    gpu_queue = next((queue for queue in queues if queue.has_gpus), None)
    gpus = 1 if gpu_queue else 0
    site = load_site(None)
    if site == Site():
        site = Site(queue=gpu_queue.name if gpu_queue else None)

    def fit(queue: str | None, *, light: bool) -> tuple[Resources, list[str]]:
        job = BatchJob("init", [], Path(), Path(), Resources(gpus=gpus), light=light)
        scheduler.site = msgspec.structs.replace(site, queue=queue)
        return scheduler.fit(job)

    gather_queue = None
    if gpu_queue:
        # One with no GPUs is best. Failing that, any that takes a job which asks for none.
        ranked = sorted(queues, key=lambda queue: (queue.has_gpus, queue is not gpu_queue))
        gather_queue = next((q for q in ranked if not fit(q.name, light=True)[0].gpus), gpu_queue)
    try:
        request, remarks = fit(site.queue, light=False)
    except SettingsError as error:
        request, remarks = Resources(), [str(error)]
    workers = min(4, scheduler.max_array) if scheduler.is_cluster else 1
    time = amount("time", request.time_min)
    if scheduler.is_cluster:
        where = f"the queue {site.queue}" if site.queue else "the default queue"
        note(f"Chose {where}: workers = {workers}, gpus = {gpus}, time = {time}.")
    for remark in remarks:
        note(remark)
    return {
        "scheduler": scheduler,
        "queues": queues,
        "keys": keys,
        "gpu_queue": gpu_queue,
        "gather_queue": None if gather_queue is gpu_queue else gather_queue,
        "workers": workers,
        "gpus": gpus,
        "time": time,
    }
