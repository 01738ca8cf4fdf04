"""`frhpc stage`: download everything that a job loads, so that it runs offline."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from fr_hpc.errors import BackendError, FrhpcError, UsageError
from fr_hpc.models import weights
from fr_hpc.runs.job_file import load_job
from fr_hpc.runs.submit import sweeps
from fr_hpc.runs.submit.site_choice import choose_cluster
from fr_hpc.runs.task import Note, load_task
from fr_hpc.servers import ServerKind


def stage(file: Path | None, overrides: Mapping[str, Any], note: Note) -> Iterator[tuple[str, str]]:
    """Yields each model with the revision that jobs will get. Failures are raised at the end."""
    _, site = choose_cluster(file, overrides, lambda _: None)
    variants = sweeps.variants_of(file, overrides)
    jobs = [load_job(file, {**overrides, **variant}, site) for variant in variants]
    sources: dict[str, ServerKind | None] = {}  # None for an embedded model
    for job in jobs:
        sources |= dict.fromkeys(load_task(job).models_to_stage())
        kinds = [spec.server_kind for spec in job.servers.values()]
        sources |= {model: kind for kind in kinds for model in kind.models()}
    failures: list[FrhpcError] = []
    for model, kind in sources.items():
        source = kind or weights
        if not source.is_staged(model):
            note(f"Downloading {model}...")
        try:
            yield model.partition("@")[0], source.stage(model)
        except FrhpcError as error:
            failures.append(error)
    if failures:
        is_our_call = all(isinstance(failure, UsageError) for failure in failures)
        raise (UsageError if is_our_call else BackendError)("\n".join(map(str, failures)))
