"""What a sweep's fact-check variants needn't each do: judge again, or extract claims again."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import asdict, replace

from fr_hpc.runs.job import Job
from fr_hpc.tasks.factcheck.options import SENTENCES, read_options
from fr_hpc.validation.settings import DEFAULT_JUDGE, VERDICT_SETTINGS


def share(variants: Sequence[Job], position: int) -> tuple[Job, int | None]:
    """That variant with only what it needs, and the variant whose rows it builds on."""
    job = variants[position]
    if (judging := _judging_variant(variants, job)) != position:
        light = replace(job, resources=replace(job.resources, gpus=0), is_light=True)
        return _using_only(light, claims=SENTENCES, judge=DEFAULT_JUDGE), judging
    options = read_options(job)
    first = next(other for other in variants if _extraction(other) == _extraction(job))
    if (
        options.claims != SENTENCES
        and (extracting := _judging_variant(variants, first)) != position
    ):
        return _using_only(job, claims=SENTENCES, judge=options.judge), extracting
    return _using_only(job, claims=options.claims, judge=options.judge), None


def _judging_variant(variants: Sequence[Job], job: Job) -> int:
    """The strictest of the variants that differ from `job` only in thresholds.

    It searches widest, so the others' verdicts can be derived from its evidence.
    """

    def strictness(position: int) -> tuple[float, ...]:
        o = read_options(variants[position])
        against = (o.contradiction_wins, -o.min_contradiction_score, not o.require_same_subject)
        return (o.min_grounding_score, *against)

    wanted = _judging(job)
    return max((p for p, other in enumerate(variants) if _judging(other) == wanted), key=strictness)


def _judging(job: Job) -> tuple[Any, ...]:
    """All but the thresholds. Resources count too, since a sweep over them is run for timings."""
    options = asdict(read_options(job))
    rest = {key: value for key, value in options.items() if key not in VERDICT_SETTINGS}
    return rest, replace(job, tables=job.tables | {"factcheck": {}})


def _extraction(job: Job) -> tuple[Any, ...]:
    options = read_options(job)
    extractor = job.servers.get(options.claims) or options.providers.get(options.claims)
    return job.input, job.reading(), job.limit, job.in_flight, extractor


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
