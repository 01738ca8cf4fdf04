"""Answers written by one of the job's servers and, if the job has a [factcheck], then checked."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping, Set
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from fr_hpc.errors import CheckError, InputError, SettingsError
from fr_hpc.records import read_prompts
from fr_hpc.runs.findings import Report
from fr_hpc.runs.job import Job, absolute
from fr_hpc.runs.state.directory import Summary
from fr_hpc.runs.task import Handler, Note, Record, Row, Task, Variants, files_in
from fr_hpc.servers import Server
from fr_hpc.store.manifest import StoreInfo, describe, describe_built
from fr_hpc.tasks.factcheck.options import FactCheckOptions
from fr_hpc.tasks.factcheck.task import FactCheckTask, require_contexts
from fr_hpc.tasks.generate.options import GenerateOptions, checking_servers, writing_server
from fr_hpc.tasks.generate.writer import PLACEHOLDER, Writer
from fr_hpc.tasks.index import store_for

# A prompt's own field of one of these names is kept as `original_NAME`.
_OUR_FIELDS = {
    *("model", "seed", "cut_off", "sample", "prompt_id"),
    *("status", "error", "reply"),
}


def _differ_in_samples(variants: list[Job]) -> bool:
    return len({job.table("generate").get("samples") for job in variants}) > 1


class GenerateTask(Task):
    """Its rows are records, so its results can be the input of a later fact-check."""

    tables: tuple[str, ...] = ("generate", "factcheck")
    is_chosen_by_table = can_reuse = True
    unit, verb = "answers", "written"

    @classmethod
    def for_job(cls, job: Job) -> Task:
        return GenerateAndCheck(job) if "factcheck" in job.tables else cls(job)

    def __init__(self, job: Job, checking: FactCheckOptions | None = None) -> None:
        super().__init__(job)
        self._checking = checking
        self.writing = self.read_table("generate", GenerateOptions)
        self.writer = "" if job.is_light else writing_server(job, self.writing)

    @classmethod
    def own_servers(cls, tables: Mapping[str, Any], servers: Mapping[str, Any]) -> dict[str, Any]:
        return FactCheckTask.own_servers(tables, servers)

    def prepare(self, shared: Path, note: Note) -> tuple[Job, Job | None]:
        self._check_settings()
        for path in self._paths("stores"):
            describe(path)
        if not (corpus := self._paths("corpus")):
            return self.job, None
        store, indexing = store_for(self.job, corpus, self.writing.embedding_model, shared)
        stores = [*self._paths("stores"), store]
        return self.job.with_table("generate", stores=stores, corpus=[]), indexing

    def _check_settings(self) -> None:
        writing, where = self.writing, f"{self.job.where}, [generate]"
        has_documents = writing.stores or writing.corpus
        if writing.corpus and self._checking:
            raise SettingsError(f"{where}: move corpus to [factcheck]. Passages are found in that.")
        if writing.searches and not (has_documents or self.checks_against_documents):
            raise SettingsError(f"{where}: passages need a corpus or stores to be found in.")
        if has_documents and not writing.searches:
            raise SettingsError(f"{where}: to show the model these documents, add passages = 3.")
        if writing.prompt and bool(writing.passages) != ("{passages}" in writing.prompt):
            raise SettingsError(f"{where}: passages and {{passages}} in prompt go together.")
        if writing.samples > 1 and not writing.sampling()["temperature"]:
            raise SettingsError(f"{where}: at temperature 0 all samples are the same. Raise it.")
        if taken := writing.request.keys() & {"seed", "messages", "model", "n", "stream"}:
            raise SettingsError(f"{where}: request can't set {min(taken)}, which frhpc fills in.")

    def records(self, note: Note) -> Iterator[Record]:
        """One record for each sample, so that each is saved and resumed by itself."""
        writing = self.writing
        needed = set(PLACEHOLDER.findall(writing.prompt or "")) - {"passages"}
        needed |= {"contexts"} if writing.passages == "contexts" else set()
        taken = _OUR_FIELDS | ({"contexts"} if writing.searches else set())
        for row in read_prompts(self.job.input, note=note, **self.job.reading()):
            prompt = {f"original_{k}" if k in taken else k: value for k, value in row.items()}
            if missing := needed - prompt.keys():
                raise InputError(
                    f"[generate] needs {min(missing)!r}, but prompt {row['id']!r} has only "
                    f"{', '.join(prompt)}."
                )
            if writing.samples == 1:
                yield prompt
                continue
            for sample in range(1, writing.samples + 1):
                name = f"{row['id']}#{sample}"
                yield prompt | {"id": name, "prompt_id": row["id"], "sample": sample}

    def sources(self) -> list[Path]:
        return super().sources() + files_in(self._paths("corpus"), stores=self._paths("stores"))

    def models(self) -> list[str]:
        models = super().models()
        if self.writing.search_type != "keyword":
            models += [info.embedding_model for info in self._searched_stores().values()]
        if self.writing.corpus:
            models.append(self.writing.embedding_model)
        return list(dict.fromkeys(models))

    def versions(self) -> dict[str, str | None]:
        stores = {f"the store {p}": info.revision for p, info in self._searched_stores().items()}
        return super().versions() | stores

    def in_sweep(self, variants: Variants) -> tuple[Job, int | None]:
        """Each variant writes its own answers."""
        if variants.once(_differ_in_samples):
            raise SettingsError(f"{self.job.where}: [sweep] can't vary generate.samples.")
        used = {self.writer, *checking_servers(self.job)}
        servers = {name: spec for name, spec in self.job.servers.items() if name in used}
        return replace(self.job, servers=servers), None

    def job_to_check(self, report: Report, up: Set[str], folder: Path) -> Job | None:
        job = super().job_to_check(report, up, folder) if self.writer in up else None
        if job and self.writing.corpus and not Path(job.table("generate")["stores"][-1]).exists():
            report.skipped("store", "Not built yet: the check's prompts come without passages.")
            return job.with_table("generate", passages=0)
        return job

    async def start(self, servers: Mapping[str, Server]) -> Handler:
        stores = self._stores_to_search()
        writer = await asyncio.to_thread(Writer, self.job, self.writing, self.writer, stores)

        async def write(record: Record, _: Row | None) -> Row:
            return self._labelled(await writer.answer(servers[self.writer], record))

        return write

    def error_fields(self, record: Record) -> Row:
        return self._labelled({"text": ""} | record)

    def tally(self, row: Row, counts: Counter[str]) -> None:
        counts["cut_off"] += row.get("cut_off", False)

    def describe(self, summary: Summary) -> list[str]:
        cut_off = summary.counts.get("cut_off")
        return (
            [f"Answers cut off at their token limit (`cut_off`): {cut_off:,}."] if cut_off else []
        )

    def _labelled(self, record: Record) -> Row:
        spec = self.job.servers.get(self.writer)
        model = {"model": spec.model or self.writer} if spec else {}
        return {key: value for key, value in record.items() if key != "id"} | model

    def _paths(self, key: str) -> tuple[str, ...]:
        paths = getattr(self.writing, key)
        return absolute([paths] if isinstance(paths, str) else paths, self.job.folder)

    @property
    def checks_against_documents(self) -> bool:
        return bool(self._checking and (self._checking.stores or self._checking.corpus))

    def _stores_to_search(self) -> tuple[str, ...]:
        checked = self._checking.stores if self._checking else ()
        return (self._paths("stores") or checked) if self.writing.searches else ()

    def _searched_stores(self) -> dict[str, StoreInfo]:
        return describe_built(() if self.job.is_light else self._stores_to_search())


class GenerateAndCheck(FactCheckTask):
    """A fact-check of what a GenerateTask writes, which its rows hold under `input`."""

    verb = "written and checked"
    reads_id = True  # for its seed

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._writing = GenerateTask(job, self.options)

    def prepare(self, shared: Path, note: Note) -> tuple[Job, Job | None]:
        self._writing.prepare(shared, note)  # it has no corpus of its own, so this only checks
        return super().prepare(shared, note)

    def records(self, note: Note) -> Iterator[Record]:
        task = self._writing
        has_evidence = task.writing.searches or task.checks_against_documents
        return task.records(note) if has_evidence else require_contexts(task.records(note))

    def sources(self) -> list[Path]:
        return super().sources() + self._writing.sources()

    def models(self) -> list[str]:
        return list(dict.fromkeys(super().models() + self._writing.models()))

    def settings(self) -> dict[str, Any]:
        return self._writing.settings() | super().settings()

    def versions(self) -> dict[str, str | None]:
        return super().versions() | self._writing.versions()

    def in_sweep(self, variants: Variants) -> tuple[Job, int | None]:
        """Only variants that differ in nothing but a verdict's thresholds share their answers."""
        job, reused = super().in_sweep(variants)
        return (job, reused) if job.is_light else self._writing.in_sweep(variants)

    def job_to_check(self, report: Report, up: Set[str], folder: Path) -> Job | None:
        return super().job_to_check(report, up, folder) if self._writing.writer in up else None

    async def start(self, servers: Mapping[str, Server]) -> Handler:
        check = await super().start(servers)
        if self.job.is_light:
            return check
        write = await self._writing.start(servers)

        async def write_and_check(record: Record, _: Row | None) -> Mapping[str, Any]:
            if "text" in record:  # the known claims of `frhpc check`
                return await check(record, None)
            answered = {"id": record["id"], **await write(record, None)}
            try:
                return await check(answered, None)
            except CheckError as error:
                error.reply = error.reply or answered["text"]  # so that the error row keeps it
                raise

        return write_and_check

    def error_fields(self, record: Record) -> Row:
        return {"input": self._writing.error_fields(record)}

    def tally(self, row: Row, counts: Counter[str]) -> None:
        if row["status"] == "ok":  # an error row has no text, but is no empty answer
            super().tally(row, counts)
