"""`frhpc stage`: download everything that a job loads, so that it runs offline."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from fr_hpc.errors import BackendError, FrhpcError, UsageError
from fr_hpc.models import weights
from fr_hpc.runs.submit.planning import jobs_with_own_models
from fr_hpc.runs.submit.site_choice import choose_cluster
from fr_hpc.runs.task import Note, load_task
from fr_hpc.servers import ServerKind


def stage(file: Path | None, overrides: Mapping[str, Any], note: Note) -> Iterator[tuple[str, str]]:
    """Yields each model with the revision that jobs will get. Failures are raised at the end."""
    _, site = choose_cluster(file, overrides, lambda _: None)
    sources: dict[str, ServerKind | None] = {}  # None for an embedded model
    for job in jobs_with_own_models(file, overrides, site).values():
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
