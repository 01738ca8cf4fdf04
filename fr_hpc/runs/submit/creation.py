"""Write planned runs to disk: the input once, in normal form, cut into slices."""

import itertools
import math
import shutil
import tempfile
import time
from array import array
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import orjson
from msgspec.structs import replace

from fr_hpc.access import keep_within, readers_of
from fr_hpc.errors import InputError, UsageError
from fr_hpc.files import create_once, link_or_copy, publishing
from fr_hpc.runs.state.directory import (
    UNSUBMITTED,
    Run,
    is_run,
    is_unsubmitted,
    open_runs,
    save,
    with_needs,
)
from fr_hpc.runs.state.manifest import (
    MANIFEST,
    SWEEP_MANIFEST,
    RunManifest,
    SweepManifest,
    save_manifest,
)
from fr_hpc.runs.state.versions import pin_versions
from fr_hpc.runs.submit.interrupts import Interrupts
from fr_hpc.runs.submit.planning import RunPlan, with_in_flight
from fr_hpc.runs.submit.reuse import reuse, runs_to_reuse
from fr_hpc.runs.submit.site_choice import find_profile, overruled_in
from fr_hpc.runs.task import Note, Task, files_in, load_task
from fr_hpc.schedulers import Scheduler

SLICES_PER_WORKER = 8
MAX_SLICE_SIZE = 1000


def require_free(top: Path) -> None:
    """A run that was submitted is never overwritten, and neither is anything else."""
    if top.is_file():
        raise UsageError(f"{top} is a file. Give --run a new folder.")
    if is_run(top) and not is_unsubmitted(top):
        raise UsageError(
            f"{top} holds a run that was submitted, and is never overwritten. "
            f"Give --run a new folder, or carry on with `frhpc resume {top}`."
        )
    if not is_run(top) and any(top.glob("[!.]*")):
        raise UsageError(f"{top} is not empty. Give --run a new folder.")


def create_runs(
    top: Path, plans: Sequence[RunPlan], scheduler: Scheduler, note: Note, interrupts: Interrupts
) -> None:
    """Everything is drafted first, so that bad input or Ctrl-C leaves nothing behind.

    It returns with `interrupts` held.
    """
    earlier = runs_to_reuse(plans[0].job)
    new_folders = [folder for folder in (top, *top.parents) if not folder.exists()]
    try:
        top.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(
            f"Can't make {top}: {error.strerror}. Give --run another folder."
        ) from None
    try:
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=top) as name:
            draft = Path(name)
            written: dict[object, Run] = {}
            for plan in plans:
                _write_run(draft, plan, scheduler, written, note)
            if variants := [plan.name for plan in plans if plan.variant]:
                save(draft / SWEEP_MANIFEST, SweepManifest(variants=variants))
            sources = {file for plan in plans for file in load_task(plan.given).sources()}
            if earlier:
                reuse(earlier, [Run.open(draft / plan.name) for plan in plans if plan.job.reuse])
                held = (file for run in earlier for file in (run.input, run.results))
                sources.update(filter(Path.exists, held))
            keep_within(top, readers_of(sources, top))
            interrupts.hold()
            _move_in(draft, top)
    finally:
        for folder in new_folders:
            with suppress(OSError):
                folder.rmdir()


def _write_run(
    draft: Path, plan: RunPlan, scheduler: Scheduler, written: dict[object, Run], note: Note
) -> None:
    job, task, folder = plan.job, load_task(plan.job), draft / plan.name
    folder.mkdir(exist_ok=True)
    source = (job.task, job.input, *job.reading().values(), job.limit)
    if plan.variant and (twin := written.get(source)):
        link_or_copy(twin.input, folder / twin.input.name)
        records, size = twin.manifest.records, twin.manifest.slice_size
        offsets, input_bytes = twin.manifest.offsets, twin.manifest.input_bytes
    else:
        # Before the reading, so that a line which is added meanwhile is never missed in silence.
        input_bytes = sum(file.stat().st_size for file in files_in(job.input) if file.exists())
        records, size, offsets = _write_input(folder / "input.jsonl", task, note)
    up = "" if plan.name == "." else "../"
    manifest = RunManifest(
        created_at=time.time(),
        job=with_in_flight(job, records),
        given=plan.given,
        job_file=str(plan.job_file) if plan.job_file else None,
        overrides=plan.overrides,
        overruled=overruled_in(plan.job_file, find_profile(job.site, job.folder), plan.overrides),
        settings=plan.settings,
        variant=plan.variant,
        scheduler=scheduler.name,
        site=scheduler.site,
        top=".." if up else ".",
        needs=[up + name for name in plan.needs],
        reuses=plan.reuses and up + plan.reuses,
        input_bytes=input_bytes,
        records=records,
        slice_size=size,
        offsets=offsets,
    )
    if task.item_unit:
        with (folder / "input.jsonl").open("rb") as lines:
            items = [task.items_in(orjson.loads(line)) for line in lines]
        manifest = replace(manifest, items=items)
    run = written[source] = Run(folder, manifest)
    run.make_folders()
    pin_versions(run, task)
    save_manifest(folder, manifest)


def _write_input(path: Path, task: Task, note: Note) -> tuple[int, int, list[int]]:
    """Returns the number of records, the slice size, and the slices' offsets."""
    job = task.job
    records = itertools.islice(task.records(note), job.limit)
    with publishing(path) as file:
        write, dumps, newline = file.write, orjson.dumps, orjson.OPT_APPEND_NEWLINE
        sizes = array("L", (write(dumps(record, None, newline)) for record in records))
    if not sizes:
        raise InputError(f"{', '.join(job.input)}: there is nothing in it.")
    fair_size = math.ceil(len(sizes) / (SLICES_PER_WORKER * job.resources.workers))
    size = job.slice_size or min(fair_size, MAX_SLICE_SIZE)
    lengths = (sum(sizes[start : start + size]) for start in range(0, len(sizes), size))
    return len(sizes), size, [0, *itertools.accumulate(lengths)]


def _move_in(draft: Path, top: Path) -> None:
    require_free(top)
    if is_run(top):
        _clear_dry_run(top)
    manifest = draft / (SWEEP_MANIFEST if (draft / SWEEP_MANIFEST).exists() else MANIFEST)
    if not create_once(top / manifest.name, manifest.read_bytes()):
        raise UsageError(f"Another submit has just taken {top}. Give --run a new folder.")
    manifest.unlink()
    for entry in draft.iterdir():
        entry.rename(top / entry.name)


def _clear_dry_run(top: Path) -> None:
    """Remove what we wrote, and leave what the user has put beside it."""
    for run in with_needs(open_runs(top)):
        for folder in (*run.folders, top / "scheduler"):
            shutil.rmtree(folder, ignore_errors=True)
        marks, private = (run.cancelled, run.stopped), (run.private_settings, run.private_setup)
        copies = (run.input, run.earlier_replies)
        for file in (*copies, run.versions, *marks, *private, run.path / MANIFEST):
            file.unlink(missing_ok=True)
        if run.path != top:
            with suppress(OSError):
                run.path.rmdir()
    (top / SWEEP_MANIFEST).unlink(missing_ok=True)
    (top / UNSUBMITTED).unlink()
