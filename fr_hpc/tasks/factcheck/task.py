"""The default task: FactChecker over each record."""

import asyncio
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Set
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from fr_hpc.errors import CheckError, InputError, SettingsError
from fr_hpc.records import read_records
from fr_hpc.records.advice import offer
from fr_hpc.runs.findings import Report
from fr_hpc.runs.job import Job
from fr_hpc.runs.state.directory import Run, Summary
from fr_hpc.runs.task import Handler, Note, Record, Row, Shares, Task, Variants, files_in
from fr_hpc.servers import Server
from fr_hpc.store import manifest
from fr_hpc.tasks.factcheck import checks, sharing
from fr_hpc.tasks.factcheck.derive import derive_row
from fr_hpc.tasks.factcheck.fit import judge_models, names_for_other_judges
from fr_hpc.tasks.factcheck.judging import Judging, large_judges_servers
from fr_hpc.tasks.factcheck.options import SENTENCES, read_options
from fr_hpc.tasks.factcheck.pace import Pace
from fr_hpc.tasks.factcheck.reusing import ReusingExtractor
from fr_hpc.tasks.factcheck.summary import describe, tally
from fr_hpc.tasks.index import store_for
from fr_hpc.tasks.placing import place
from fr_hpc.validation import prompts
from fr_hpc.validation.roles import Claim
from fr_hpc.validation.rules_version import RULES_VERSION

if TYPE_CHECKING:
    from fr_hpc.validation import FactChecker

_SPEED_ONLY = ("device", "max_concurrent", "known_pairs")


class FactCheckTask(Task):
    tables: tuple[str, ...] = ("factcheck",)
    needs_text = has_verdicts = can_reuse = True
    reads_id = False
    unit, verb = "answers", "checked"

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.options = read_options(job)
        self._judging = Judging(job, self.options)
        self._pace = Pace(job, self.options, self._judging)
        self._checker: FactChecker | None = None

    @classmethod
    def own_servers(cls, tables: Mapping[str, Any], servers: Mapping[str, Any]) -> dict[str, Any]:
        return large_judges_servers(tables.get("factcheck", {}), servers)

    def prepare(self, shared: Path, note: Note) -> tuple[Job, Job | None]:
        options, job = self.options, self.job
        for path in options.stores:
            manifest.describe(path)  # A missing or damaged store is refused before any queuing.
        for name in options.providers.keys() & {options.claims, *options.judges}:
            options.providers[name].key()
        self._judging.check(note)
        if fit := options.calibration:
            if not job.is_light:
                fit.require_made_for(judge_models(job))
            # The run keeps its own copy, so that the file may change or go.
            job = job.with_table("factcheck", calibration=msgspec.to_builtins(fit))
        if options.judge_models:  # so that the run opens wherever a trained judge's folder goes
            job = job.with_table("factcheck", judge_models=options.judge_models)
        position = re.fullmatch(r"cuda:(\d+)", options.device or "")
        if position and int(position[1]) >= job.resources.gpus:
            raise SettingsError(
                f"{job.where}: factcheck.device is {options.device}, a position among a worker's "
                f"GPUs, but resources.gpus is {job.resources.gpus}. Raise that."
            )
        if not options.corpus:
            return job, None
        store, indexing = store_for(job, options.corpus, options.embedding_model, shared)
        if not indexing:
            note(f"The corpus is unchanged: using its store, {store}.")
        return job.with_table("factcheck", stores=[*options.stores, store], corpus=[]), indexing

    def records(self, note: Note) -> Iterator[Record]:
        alone = not (self.options.stores or self.options.corpus)
        records = read_records(self.job.input, need_contexts=alone, note=note, **self.job.reading())
        return require_contexts(records) if alone else records

    def sources(self) -> list[Path]:
        return super().sources() + files_in(self.options.corpus, stores=self.options.stores)

    def default_in_flight(self) -> int:
        if self.job.servers:
            return super().default_in_flight()
        # Large batches speed up a GPU. On a CPU they only add to the work that a crash loses.
        return 256 if self.job.resources.gpus or self.options.providers else 16

    def default_processes(self) -> int:
        return self._pace.processes()

    def preload(self) -> None:
        self._pace.preload()

    def models(self) -> list[str]:
        if self.job.is_light:
            return []
        models = super().models() + self._judging.weights()
        if self.options.search_type != "keyword":
            models += [info.embedding_model for info in self._built_stores().values()]
        if self.options.corpus:
            models.append(self.options.embedding_model)
        return list(dict.fromkeys(models))

    def settings(self) -> dict[str, Any]:
        table = msgspec.structs.asdict(self.options)
        table["providers"] = {name: p.identity() for name, p in self.options.providers.items()}
        table = {key: value for key, value in table.items() if key not in _SPEED_ONLY}
        return super().settings() | {"factcheck": table}

    def versions(self) -> dict[str, str | None]:
        versions = super().versions()
        versions |= {f"the store {p}": info.revision for p, info in self._built_stores().items()}
        versions["the rules"] = RULES_VERSION
        if self._judging.has_embedded and not self.job.is_light:
            versions["the precision"] = self._judging.precision
        if self.options.claims != SENTENCES or self._judging.uses_our_prompts:
            versions["the prompts"] = prompts.digest()
        return versions

    def basis(self) -> list[Any]:
        judges = () if self.job.is_light else self.options.judges
        return [*super().basis(), self._built_stores(), *map(self._judging.basis, judges)]

    def is_hopeless(self, record: Record) -> bool:
        return record.get("text", "?").strip() == "" and not record.get("claims")

    def keeper_of_unflagged(self, earlier: Run) -> Callable[[Row], Row | None]:
        renamed = names_for_other_judges(earlier, self.job)

        def keep(row: Row) -> Row | None:
            if row["status"] != "ok" or not all(claim["grounded"] for claim in row["claims"]):
                return None
            for evidence in (each for claim in row["claims"] for each in claim["evidence"]):
                evidence["judge"] = renamed.get(evidence["judge"], evidence["judge"])
            return row

        return keep

    def in_sweep(self, variants: Variants) -> tuple[Job, int | None]:
        return sharing.share(variants, self.job)

    def models_to_stage(self) -> list[str]:
        if self.options.stores and all(Path(store).exists() for store in self.options.stores):
            return self.models()
        return [*self.models(), self.options.embedding_model]  # for a store yet to be built

    def check_setup(self, report: Report) -> None:
        checks.check_stores(report, self.job)
        with report.trying("judge"):
            self._judging.check_served()

    def job_to_check(self, report: Report, up: Set[str], folder: Path) -> Job | None:
        is_down = (self.job.servers.keys() - up).intersection(self.options.judges)
        if is_down or report.has_problem("judge"):
            return None
        job = checks.without_broken_parts(report, self.job, up)
        prepared, indexing = FactCheckTask(job).prepare(folder.parent, lambda _: None)
        return checks.with_sample_store(report, job, folder / "store") if indexing else prepared

    async def check_results(self, report: Report, handler: Handler) -> None:
        await checks.judge_known_claims(report, handler, is_two_way=self._judging.is_two_way)

    async def start(self, servers: Mapping[str, Server]) -> Handler:
        if self.job.is_light:
            return self._derive
        has_judge = self._judging.has_embedded
        if has_judge or (self.options.stores and self.options.search_type != "keyword"):
            device = await asyncio.to_thread(
                place, self.job, self.options.device, "factcheck.device", has_judge=has_judge
            )
            self.options = msgspec.structs.replace(self.options, device=device)
        checker = self._checker = await asyncio.to_thread(self.make_checker, servers)

        async def check(record: Record, reused: Row | None) -> Row:
            if record.get("request_error") and not record["text"]:
                raise CheckError(str(record["request_error"]))
            self._judging.begin_known_pairs()
            claims = record.get("claims") or None
            if reused and claims is None:
                if not _if_ok(reused)["claims"]:
                    return reused  # given no claims, the checker would find its own
                claims = [
                    Claim(claim["claim"], claim["span"] and tuple(claim["span"]))
                    for claim in reused["claims"]
                ]
            result = await checker.check_async(
                record["text"],
                record.get("sources"),
                question=record.get("question"),
                claims=claims,
                contexts=record.get("contexts"),
                earlier_turns=record.get("earlier_turns"),
            )
            return result.to_dict() | self.error_fields(record)

        return check

    def make_checker(self, servers: Mapping[str, Server]) -> "FactChecker":
        """The job's checker, with its embedded models loaded."""
        from fr_hpc.store import LocalVectorDB
        from fr_hpc.validation import FactChecker
        from fr_hpc.validation.claims.llm import LLMExtractor
        from fr_hpc.validation.judges.llm import LLMJudge
        from fr_hpc.validation.judges.served import ServedJudge, served_extractor

        options = self.options
        names = options.providers.keys() & {options.claims, *options.judges}
        providers = {name: options.providers[name].connect() for name in names}

        def part(name: str, served: Any, hosted: Any) -> Any:
            if name in servers:
                return served(servers[name])
            return hosted(providers[name]) if name in providers else None

        scorer = partial(part, served=ServedJudge, hosted=LLMJudge)
        if extractor := part(options.claims, served_extractor, LLMExtractor):
            extractor = ReusingExtractor(
                extractor, partial(self._judging.basis, options.claims, False)
            )
        checker = FactChecker(
            [LocalVectorDB(path, device=options.device, create=False) for path in options.stores],
            extractor=extractor,
            **self._judging.start(servers, scorer, self.job.processes or self.default_processes()),
            **options.check_settings(),
        )
        checker.load()
        return checker

    async def vouch(self) -> None:
        await self._judging.vouch()

    async def _derive(self, record: Record, reused: Row | None) -> Row:
        return derive_row(_if_ok(reused or {}), self.options)

    def error_fields(self, record: Record) -> Row:
        return {"input": {key: value for key, value in record.items() if key != "id"}}

    def stage_seconds(self) -> dict[str, float]:
        return self._checker.stage_seconds if self._checker else {}

    def tally(self, row: Row, counts: Counter[str]) -> None:
        tally(row, counts, is_cascade=len(self.options.judges) > 1)

    def describe(self, summary: Summary) -> list[str]:
        return describe(summary.counts)

    def shares(self, stages_s: Mapping[str, float], summary: Summary) -> dict[str, Shares]:
        return self._judging.shares(stages_s, summary.counts)

    def advice(self, part: str) -> str:
        if part == "processes":
            return self._pace.processes_advice(self._built_stores().values(), super().advice(part))
        return self._pace.device_advice() if part == "device" else self._pace.stage_advice(part)

    def _built_stores(self) -> dict[str, manifest.StoreInfo]:
        return manifest.describe_built(self.options.stores)


def require_contexts(records: Iterator[Record]) -> Iterator[Record]:
    """Without a store, the first record shows whether there is anything to check against."""
    for first in records:
        if "contexts" not in first:
            raise InputError(
                f"There is nothing to check record {first['id']!r} against. Give --corpus DOCS "
                "or --store DIR, or give each record its own `contexts`. "
                + offer(first, "contexts")
            )
        yield first
        yield from records


def _if_ok(reused: Row) -> Row:
    if reused.get("status") != "ok":
        raise CheckError(f"It failed in the variant that this one builds on: {reused.get('error')}")
    return reused
