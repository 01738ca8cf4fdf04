"""`frhpc stage`: download everything that a job loads, so that it runs offline."""

import asyncio
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from fr_hpc.errors import BackendError, FrhpcError, UsageError
from fr_hpc.models import weights
from fr_hpc.runs.job import Job, load_job, read_table
from fr_hpc.runs.submit import sweeps
from fr_hpc.runs.submit.planning import choose_cluster
from fr_hpc.runs.task import Note, load_task
from fr_hpc.servers.spec import ServerSpec
from fr_hpc.tasks.factcheck.task import FactCheckTask


def stage(file: Path | None, overrides: Mapping[str, Any], note: Note) -> Iterator[tuple[str, str]]:
    """Yields each model with the revision that jobs will get. Failures are raised at the end."""
    _, site = choose_cluster(file, overrides, lambda _: None)
    sweep = read_table(file, overrides).get("sweep")
    variants = [{}] if sweep is None else sweeps.expand(sweep, str(file or "Settings"))
    jobs = [load_job(file, {**overrides, **variant}, site) for variant in variants]
    sources: dict[str, ServerSpec | None] = {}  # the Ollama that pulls it, or None for the hub
    for job in jobs:
        sources |= dict.fromkeys(_hub_models(job))
        sources |= {model: spec for spec in job.servers.values() for model in spec.ollama_models()}
    failures: list[FrhpcError] = []
    for model, ollama in sources.items():
        if ollama.missing_weights() if ollama else not weights.is_staged(model):
            note(f"Downloading {model}...")
        try:
            yield model.partition("@")[0], _pull(ollama) if ollama else weights.stage(model)
        except FrhpcError as error:
            failures.append(error)
    if failures:
        is_our_call = all(isinstance(failure, UsageError) for failure in failures)
        raise (UsageError if is_our_call else BackendError)("\n".join(map(str, failures)))


def _hub_models(job: Job) -> list[str]:
    task = load_task(job)
    if isinstance(task, FactCheckTask):
        options = task.options
        # A store that is yet to be built, here or by `frhpc index`, will need its model too.
        if options.corpus or not (options.stores and all(Path(s).exists() for s in options.stores)):
            return [*task.models(), options.embedding_model]
    return task.models()


def _pull(spec: ServerSpec) -> str:
    from fr_hpc.servers.instance import pull_into_ollama

    if spec.missing_weights():
        asyncio.run(pull_into_ollama(spec))
    if (digest := weights.ollama_digest(str(spec.model), spec.ollama_store)) is None:
        raise BackendError(f"Ollama pulled {spec.model}, but not into {spec.ollama_store}.")
    return digest
