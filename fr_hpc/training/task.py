"""Training as a run: its one record is the course, and gather publishes the judge."""

import asyncio
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import orjson

from fr_hpc.access import keep_within, readers_of
from fr_hpc.errors import UsageError
from fr_hpc.files import publish
from fr_hpc.models import gpus
from fr_hpc.models.shared import resolve
from fr_hpc.reports.finished import Finished, open_finished
from fr_hpc.runs.job import Job, absolute
from fr_hpc.runs.replies import digest
from fr_hpc.runs.state.directory import Summary, load, save
from fr_hpc.runs.task import Handler, Note, Record, Row, Task, files_in
from fr_hpc.tasks.placing import place
from fr_hpc.training import outcome, student
from fr_hpc.training.course import Course, plan_course
from fr_hpc.training.exam import Exam
from fr_hpc.training.options import TrainOptions
from fr_hpc.validation.judges.trained import Lineage, lineage_of
from fr_hpc.validation.settings import CheckSettings

if TYPE_CHECKING:
    from fr_hpc.servers import Server

WORK, FIGURES, CONFIG = ".training", "training.json", "config.json"
_TRAINERS_OWN = ("*.pt", "*.pth", "training_args.bin", "trainer_state.json")


class TrainTask(Task):
    tables = ("train",)
    can_be_sampled = False
    unit, verb, item_unit = "judges", "trained", "pairs"

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        options = self.read_table("train", TrainOptions)
        self.options = msgspec.structs.replace(options, labels=absolute(options.labels, job.folder))
        self.out = Path(*absolute([options.out], job.folder))

    @cached_property
    def _runs(self) -> list[Finished]:
        """For submission alone: the job goes on if they are deleted."""
        runs = open_finished(self.job.input, lambda _: None)
        for results in runs:
            results.require_factcheck()
        return runs

    def prepare(self, shared: Path, note: Note) -> tuple[Job, Job | None]:
        if self.out.is_file() or any(self.out.glob("[!.]*")):
            raise UsageError(f"{self.out} is not empty. Give --out a new folder.")
        if base := self.options.base:
            (folder,) = absolute([base], self.job.folder)
            judge = student.judge_called(folder if Path(folder).is_dir() else base)
        else:
            judge = student.own_judge(self._runs, self.options.teacher)
        model = student.as_student(judge).embedded.name
        job = self.job.with_table("train", start=[student.kind_of(judge), model])
        if job.resources.gpus > 1 or job.resources.workers > 1:
            note("Training takes one worker, and one GPU at most.")
        resources = msgspec.structs.replace(job.resources, gpus=min(job.resources.gpus, 1))
        alone = {"processes": 1, "record_timeout_s": job.record_timeout_s or 0}
        return msgspec.structs.replace(job, resources=resources, **alone), None

    def records(self, note: Note) -> Iterator[Record]:
        course = plan_course(self._runs, self.options, self.options.start[1], note)
        try:
            self.out.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"Can't make {self.out}: {error.strerror}.") from None
        # Weights can give away what they were trained on.
        keep_within(self.out, readers_of(self.sources(), self.out))
        yield {"id": "judge", "course": msgspec.to_builtins(course)}

    def items_in(self, record: Record) -> int:
        course = msgspec.convert(record["course"], Course)
        return self.options.epochs * len(course.lessons) + course.claims_to_check()

    def sources(self) -> list[Path]:
        return [*(results.file for results in self._runs), *files_in(self.options.labels)]

    def models(self) -> list[str]:
        return list(self.options.start[1:])

    def settings(self) -> dict[str, Any]:
        table = msgspec.structs.asdict(self.options)
        return {"train": {k: v for k, v in table.items() if k not in ("start", "checkpoint_s")}}

    async def start(self, servers: Mapping[str, "Server"]) -> Handler:
        if len(allotted := gpus.allocation()) > 1:  # The Trainer would spread a batch over all.
            os.environ["CUDA_VISIBLE_DEVICES"] = allotted[0]
        device = resolve(await asyncio.to_thread(place, self.job))
        return lambda record, _: self._train(record, device)

    async def _train(self, record: Record, device: str) -> Row:
        from fr_hpc.training.trainer import train

        course, (kind, base) = msgspec.convert(record["course"], Course), self.options.start
        judge, key = student.with_weights(kind, base, CheckSettings()), digest(record)
        lineage = Lineage(reads_like=kind, knows_only_english=judge.knows_only_english, lessons=key)
        # Another course that was begun here has its own, and is never carried on by mistake.
        (self.out / WORK).mkdir(exist_ok=True)
        (folder := self.out / WORK / key).mkdir(exist_ok=True)
        pairs, counted = self.options.epochs * len(course.lessons), 0

        def on_progress(share: float) -> None:
            nonlocal counted
            self.on_items_done(-counted + (counted := round(share * pairs)))

        model = await asyncio.to_thread(
            train, judge, course.lessons, lineage, self.options, folder, device, on_progress
        )
        exam = Exam(kind, course.runs, device, self.on_items_done)
        after = await exam.check(str(model), course.kept)
        before = await exam.before(base, course.kept)
        fitted = exam.calibrated(
            course.for_a_fit, await exam.before(base, course.for_a_fit), before
        )
        found = outcome.Outcome(
            course.origin,
            len({answer.group for answer in course.kept}),
            outcome.measure(course.kept, before, after, fitted),
            await exam.fault_on_known_pairs(str(model)),
        )
        return {"checkpoint": str(model), "lessons": key, "outcome": msgspec.to_builtins(found)}

    def finish(self, results: Path, failed: int) -> None:
        if failed:
            return
        row = orjson.loads(results.read_bytes())
        if (there := lineage_of(str(self.out))) and there.lessons != row["lessons"]:
            raise UsageError(f"{self.out} has got another judge meanwhile. Move that away.")
        if not there:
            found, checkpoint = msgspec.convert(row["outcome"], outcome.Outcome), row["checkpoint"]
            publish(self.out / "README.md", outcome.card(found).encode())
            save(self.out / FIGURES, found)
            # The config comes last, since it makes the folder a judge.
            for file in sorted(Path(checkpoint).iterdir(), key=lambda file: file.name == CONFIG):
                if not any(map(file.match, _TRAINERS_OWN)):
                    # safetensors writes for its owner alone, which would shut a team out.
                    shutil.copymode(self.out / FIGURES, file)
                    file.rename(self.out / file.name)
        shutil.rmtree(self.out / WORK / row["lessons"], ignore_errors=True)
        with suppress(OSError):  # It holds the checkpoints of another run too.
            (self.out / WORK).rmdir()

    def describe(self, summary: Summary) -> list[str]:
        if summary.failed or not (found := load(self.out / FIGURES, outcome.Outcome)):
            return []
        use = f'To use it: judge = "{self.out}" under [factcheck].'
        paragraphs = [*outcome.describe(found), use if found.is_better else f"It is in {self.out}."]
        return [f"\n{each}" for each in paragraphs]

    def advice(self, part: str) -> str:
        return "Lower train.epochs." if self.job.resources.gpus else "Set resources.gpus = 1."
