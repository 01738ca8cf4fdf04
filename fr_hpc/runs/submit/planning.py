"""From a job file and flags to the runs that will be made. Nothing is written here."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from fr_hpc.errors import SettingsError
from fr_hpc.runs.job import Job
from fr_hpc.runs.job_file import load_job
from fr_hpc.runs.state.private import public
from fr_hpc.runs.submit import sweeps
from fr_hpc.runs.task import Note, Variants, load_task
from fr_hpc.schedulers import Site


@dataclass(kw_only=True)
class RunPlan:
    """One run to be."""

    name: str  # its folder within the one that the user named; "." for that folder itself
    job: Job
    job_file: Path | None = None
    overrides: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    variant: dict[str, Any] = field(default_factory=dict)
    given: Job  # before its task prepared it
    needs: list[str] = field(default_factory=list)  # by name
    reuses: str | None = None


def with_in_flight(job: Job, records: int) -> Job:
    # No more than a fair share, or the first worker to start would take everything.
    usual = min(load_task(job).default_in_flight(), math.ceil(records / job.resources.workers))
    return msgspec.structs.replace(job, in_flight=job.in_flight or usual)


def plan_runs(
    file: Path | None, overrides: Mapping[str, Any], site: Site, shared: Path, note: Note
) -> list[RunPlan]:
    """The user's own runs come first, so that a mistake in them needn't wait for a corpus."""
    variants = sweeps.variants_of(file, overrides)
    if fixed := [key for key in variants[0] if key in overrides]:
        raise SettingsError(f"{fixed[0]} is both swept and set by a flag. Drop one of the two.")
    prerequisites: list[RunPlan] = []
    plans: list[RunPlan] = []
    for number, variant in enumerate(variants, 1):
        plan = _plan(file, {**overrides, **variant}, site)
        plan.job, first = load_task(plan.job).prepare(shared, note)
        if first:
            plan.needs.append(_prerequisite(first, plan, prerequisites).name)
        if variant:
            plan.variant = public(variant)
            plan.name = sweeps.folder_name(number, plan.variant)
        plans.append(plan)
    if variants[0]:
        _share_work(plans)
    return plans + prerequisites


def jobs_with_own_models(
    file: Path | None, overrides: Mapping[str, Any], site: Site
) -> dict[str, Job]:
    """By name, the first of a sweep's variants for each set of models and servers that they use."""
    variants = sweeps.variants_of(file, overrides)
    jobs = Variants(load_job(file, {**overrides, **variant}, site) for variant in variants)
    found: dict[str, tuple[str, Job]] = {}
    for number, (variant, given) in enumerate(zip(variants, jobs, strict=True), 1):
        job = load_task(given).in_sweep(jobs)[0] if variant else given
        if not job.is_light:
            name = sweeps.folder_name(number, public(variant))
            found.setdefault(repr((load_task(job).models_to_stage(), job.servers)), (name, job))
    return dict(found.values())


def _share_work(variants: list[RunPlan]) -> None:
    jobs = Variants(plan.job for plan in variants)
    for plan in variants:
        plan.job, other = load_task(plan.job).in_sweep(jobs)
        if other is not None:
            plan.reuses = variants[other].name
            plan.needs.append(plan.reuses)


def _plan(file: Path | None, overrides: dict[str, Any], site: Site) -> RunPlan:
    job = load_job(file, overrides, site)
    task = load_task(job)
    if not job.input:
        raise SettingsError("No input. Give --input FILE, or a job file (`frhpc init` writes one).")
    job_file = file.absolute() if file else None
    settings = public(task.settings())
    return RunPlan(
        name=".", job=job, given=job, job_file=job_file, overrides=overrides, settings=settings
    )


def _prerequisite(job: Job, of: RunPlan, known: list[RunPlan]) -> RunPlan:
    for plan in known:
        if (plan.job.task, plan.job.tables) == (job.task, job.tables):
            return plan
    name = job.task + (f"-{len(known) + 1}" if known else "")
    # With the job file, so that `resume` gives it new resources too.
    known.append(replace(of, name=name, job=job, settings={}, needs=[]))
    return known[-1]
