"""All that a training job needs of the runs, gathered at submission as its one record."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from fr_hpc.errors import InputError, UsageError
from fr_hpc.models import weights
from fr_hpc.reports.finished import Finished
from fr_hpc.reports.labelling.labels import GivenLabels
from fr_hpc.reports.scoring.gold import Gold
from fr_hpc.runs.state.versions import pinned_versions
from fr_hpc.runs.task import load_task
from fr_hpc.settings import suggest
from fr_hpc.store.manifest import describe
from fr_hpc.tasks.factcheck.fit import judge_models_of, judging_run
from fr_hpc.tasks.factcheck.options import read_options
from fr_hpc.training.answers import (
    LEAST_OF_A_CLASS,
    LabelledAnswer,
    labelled_answers,
    people,
    require_enough,
    verdicts_of,
)
from fr_hpc.training.exam import Setting
from fr_hpc.training.lessons import Lesson, lessons_from
from fr_hpc.training.options import TrainOptions
from fr_hpc.training.outcome import Origin
from fr_hpc.training.split import split
from fr_hpc.validation.settings import CheckSettings

CLAIMS_FOR_A_FIT = 300  # A fit has eight numbers, and hardly gains from more.
_RECIPE = ("epochs", "learning_rate", "batch_size", "trained_layers", "seed")


class Course(msgspec.Struct):
    origin: Origin
    lessons: list[Lesson]
    kept: list[LabelledAnswer]
    for_a_fit: list[LabelledAnswer]  # of those that are learned from
    runs: list[Setting]

    def claims_to_check(self) -> int:
        unheard = [a for a in self.kept + self.for_a_fit if not self.runs[a.run].is_by_base]
        return sum(len(answer.claims) for answer in self.kept + unheard)


def plan_course(
    runs: Sequence[Finished], options: TrainOptions, base: str, note: Callable[[str], None]
) -> Course:
    if teacher := options.teacher:
        teaching, in_words = verdicts_of(teacher), f"the verdicts of {_described(teacher, runs)}"
        answers = labelled_answers(runs, teaching, options.most_answers, note)
    else:
        files = [Path(file) for file in options.labels]
        given = GivenLabels(files, Gold(**options.gold))
        in_words = ", ".join(file.name for file in files) or "the records' labels"
        answers = labelled_answers(runs, people(given), options.most_answers, note)
        given.finish(lambda warning: note(f"Warning: {warning}"))
    require_enough(answers, teacher)
    parts = split(answers, options.seed)
    lessons = lessons_from(parts, teacher, [read_options(r.run.job) for r in runs], options.seed)
    true = sum(lesson.answer.supports > 0.5 for lesson in lessons)
    if min(true, len(lessons) - true) < LEAST_OF_A_CLASS // 2:
        raise InputError(
            f"Only {true} supported pairs and {len(lessons) - true} others are left to learn from. "
            "The rest have no passage, none from their `gold_sources`, or one that the part kept "
            "back has too. Add answers about other documents."
        )
    for_a_fit, claims = [], 0
    for answer in parts.learned:
        if claims < CLAIMS_FOR_A_FIT:
            for_a_fit.append(answer)
            claims += len(answer.claims)
    origin = Origin(
        Path(base).name if Path(base).is_dir() else base,
        weights.version(base),
        [results.name for results in runs],
        in_words,
        dict(Counter(label for answer in answers for label in answer.labels).most_common()),
        len(lessons),
        {key: getattr(options, key) for key in _RECIPE},
        parts.by,
        all(answer.is_random for answer in answers)
        and all(_saw_all(teacher, results) for results in runs if teacher),
    )
    kept = sum(len(answer.claims) for answer in parts.kept)
    note(f"{origin.base} will learn from {len(lessons):,} pairs; {kept:,} claims are kept back.")
    return Course(origin, lessons, parts.kept, for_a_fit, [_setting(r, base) for r in runs])


def _described(teacher: str, runs: Sequence[Finished]) -> str:
    judges = [judge_models_of(results.run) for results in runs]
    models = {own[teacher] for own in judges if teacher in own}
    if not models:
        names = {name for own in judges for name in own}
        raise UsageError(
            f"--from {teacher}: no such judge gave verdicts in these runs. "
            + suggest(teacher, sorted(names), show_all=True)
        )
    if len(models) > 1:
        raise UsageError(
            f"--from {teacher}: the runs have different models under that name. Name only the "
            "runs of the one that is to teach."
        )
    return f"'{teacher}' ({Path(model).name})" if (model := models.pop()) else f"'{teacher}'"


def _saw_all(teacher: str, results: Finished) -> bool:
    """A cascade's later judge gets only the claims in doubt, and `--only` the flagged ones."""
    judges = list(judge_models_of(results.run))
    return teacher not in judges or (teacher == judges[0] and not results.run.job.only)


def _setting(results: Finished, base: str) -> Setting:
    run, job = results.run, results.run.job
    # A fit and its thresholds are for the run's judge alone.
    options = read_options(job.with_table("factcheck", calibration=None))
    for store in options.stores:
        describe(store)  # The test needs it, so it is missed now and not after the training.
    settings = replace(
        msgspec.convert(options.check_settings(), CheckSettings),
        judge_models={},
        precision="auto",
        find_faulty_words=False,
    )
    is_by_base = list(judge_models_of(run).values()) == [base] and not job.only
    # What other weights, rules or stores gave would be credited to the training.
    versions = load_task(judging_run(run).job).versions()
    is_unchanged = versions.items() <= pinned_versions(run).items()
    return Setting(options.stores, settings, is_by_base and is_unchanged)
