"""A job file's [factcheck] table: FactChecker's settings, and where its parts come from."""

from pathlib import Path
from typing import Any

import msgspec

from fr_hpc.errors import SettingsError
from fr_hpc.models.providers import ProviderSpec
from fr_hpc.runs.job import Job, absolute
from fr_hpc.settings import parse, suggest
from fr_hpc.store.manifest import DEFAULT_MODEL
from fr_hpc.validation.fit import with_fit
from fr_hpc.validation.judges import JUDGES
from fr_hpc.validation.settings import DEFAULT_JUDGE, CheckSettings, embedded_judge

SENTENCES = "sentences"


class FactCheckOptions(CheckSettings, frozen=True):
    # Stores to check against. Records that bring their own `contexts` need none.
    stores: tuple[str, ...] = ()
    # Documents to build a store from on the way.
    corpus: tuple[str, ...] = ()
    # For that store.
    embedding_model: str = DEFAULT_MODEL
    # Who finds the claims: "sentences", or the name of a chat server or a provider.
    claims: str = SENTENCES
    # The name of an installed judge, a server or a provider, or a folder from `frhpc train`.
    # Several make a cascade.
    judge: str | tuple[str, ...] = DEFAULT_JUDGE
    # Stop the run if a judge fails on pairs with known answers.
    known_pairs: bool = True
    providers: dict[str, ProviderSpec] = {}
    # Claims under way at once; 0 leaves that to `in_flight` and each server's `concurrency`.
    max_concurrent: int = 0

    def check_settings(self) -> dict[str, Any]:
        settings = {name: getattr(self, name) for name in CheckSettings.__struct_fields__}
        return settings | {"max_concurrent": self.max_concurrent or 1_000_000}

    @property
    def judges(self) -> tuple[str, ...]:
        return (self.judge,) if isinstance(self.judge, str) else self.judge


def read_options(job: Job) -> FactCheckOptions:
    where = f"{job.where}, [factcheck]"
    table = with_fit(job.table("factcheck"), job.folder)
    for key in ("stores", "corpus"):
        if isinstance(table.get(key), str):
            table[key] = [table[key]]
    if isinstance(table.get("providers"), dict):
        table["providers"] = {
            name: parse(ProviderSpec, provider, f"{job.where}, [factcheck.providers.{name}]")
            for name, provider in table["providers"].items()
        }
    options = parse(FactCheckOptions, table, where)
    if twice := options.providers.keys() & job.servers.keys():
        raise SettingsError(f"{where}: '{min(twice)}' is both a server and a provider. Rename one.")
    if not options.judges or len(set(options.judges)) < len(options.judges):
        raise SettingsError(f"{where}: judge: a cascade names at least one judge, and each once.")
    known = {*JUDGES.names(), *job.servers, *options.providers}
    folders = {name: _model(name, job) for name in options.judges if name not in known}
    models = {n: f for n, f in folders.items() if Path(f).is_absolute()} | options.judge_models
    for key, name in (("claims", options.claims), *(("judge", name) for name in options.judges)):
        own = [*JUDGES.names(), *models] if key == "judge" else [SENTENCES]
        valid = [*own, *job.servers, *options.providers]
        if name not in valid:
            or_folder = f", nor a folder in {job.folder}" * (key == "judge")
            raise SettingsError(
                f"{where}: {key}: no server or provider is called '{name}', and nothing that is "
                f"installed{or_folder}. {suggest(name, valid, show_all=True)}"
            )
    if options.claims in job.servers and job.servers[options.claims].api == "systemone":
        raise SettingsError(
            f"{where}: claims: '{options.claims}' is a decision model, which writes no text. "
            f'Name a chat server, or "{SENTENCES}".'
        )
    return msgspec.structs.replace(
        options,
        stores=absolute(options.stores, job.folder),
        corpus=absolute(options.corpus, job.folder),
        nli_model=_model(embedded_judge(options), job),
        judge_models={name: _model(model, job) for name, model in models.items()},
        embedding_model=_model(options.embedding_model, job),
    )


def _model(name: str, job: Job) -> str:
    """A hub name as it is; a folder, relative to the job file."""
    (path,) = absolute([name], job.folder)
    return path if Path(path).is_dir() else name
