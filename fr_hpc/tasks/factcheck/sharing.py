"""What a sweep's fact-check variants needn't each do: judge again, or extract claims again."""

from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from fr_hpc.runs.job import Job
from fr_hpc.runs.task import Variants
from fr_hpc.tasks.factcheck.options import SENTENCES, FactCheckOptions, read_options
from fr_hpc.validation.settings import DEFAULT_JUDGE, VERDICT_SETTINGS


def share(variants: Variants, job: Job) -> tuple[Job, int | None]:
    """That variant with only what it needs, and the variant whose rows it builds on."""
    return variants.once(_share_all)[_key(job)]


def _share_all(variants: list[Job]) -> dict[bytes, tuple[Job, int | None]]:
    options = [read_options(job) for job in variants]
    ways = [_judging(job, own) for job, own in zip(variants, options, strict=True)]
    # Of the variants that differ only in thresholds, the strictest judges. It searches widest, so
    # the others' verdicts can be derived from its evidence.
    judges: dict[bytes, int] = {}
    for position in sorted(range(len(ways)), key=lambda at: _strictness(options[at]), reverse=True):
        judges.setdefault(ways[position], position)
    extractors: dict[bytes, int] = {}
    shared: dict[bytes, tuple[Job, int | None]] = {}
    for position, (job, own) in enumerate(zip(variants, options, strict=True)):
        judging = judges[ways[position]]
        extracting = extractors.setdefault(_extraction(job, own), judging)
        plan: tuple[Job, int | None]
        if judging != position:
            light = replace(job, resources=replace(job.resources, gpus=0), is_light=True)
            plan = _using_only(light, claims=SENTENCES, judge=DEFAULT_JUDGE), judging
        elif own.claims != SENTENCES and extracting != position:
            plan = _using_only(job, claims=SENTENCES, judge=own.judge), extracting
        else:
            plan = _using_only(job, claims=own.claims, judge=own.judge), None
        shared.setdefault(_key(job), plan)
    return shared


def _strictness(o: FactCheckOptions) -> tuple[float, ...]:
    against = (o.contradiction_wins, -o.min_contradiction_score, not o.require_same_subject)
    return (o.min_grounding_score, *against)


def _judging(job: Job, options: FactCheckOptions) -> bytes:
    """All but the thresholds. Resources count too, since a sweep over them is run for timings."""
    rest = {key: value for key, value in asdict(options).items() if key not in VERDICT_SETTINGS}
    return _key([rest, replace(job, tables=job.tables | {"factcheck": {}})])


def _extraction(job: Job, options: FactCheckOptions) -> bytes:
    extractor = job.servers.get(options.claims) or options.providers.get(options.claims)
    return _key([job.input, job.reading(), job.limit, job.in_flight, extractor])


def _key(settings: Any) -> bytes:
    return msgspec.json.encode(settings, order="deterministic")


def _using_only(job: Job, *, claims: str, judge: str | tuple[str, ...]) -> Job:
    """Drop the servers that this variant won't call, and the GPUs that only they had."""
    gpus = job.resources.gpus
    job = job.with_table("factcheck", claims=claims, judge=judge)
    called = (claims, *read_options(job).judges)
    servers = {name: spec for name, spec in job.servers.items() if name in called}
    if gpus and servers.keys() != job.servers.keys() and not read_options(job).device:
        used = sorted({gpu for spec in servers.values() for gpu in spec.positions(gpus)})
        for name, spec in servers.items():
            if spec.positions(gpus):
                servers[name] = replace(spec, gpus=tuple(map(used.index, spec.positions(gpus))))
        gpus = max(len(used), 1)  # the embedded models may still want one
    return replace(job, servers=servers, resources=replace(job.resources, gpus=gpus))
