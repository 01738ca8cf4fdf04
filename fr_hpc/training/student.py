"""The judge that training starts from."""

from collections.abc import Sequence

from msgspec.structs import replace

from fr_hpc.errors import SettingsError
from fr_hpc.models.classifier import Classifier
from fr_hpc.reports.finished import Finished
from fr_hpc.tasks.factcheck.fit import judging_run
from fr_hpc.tasks.factcheck.judging import Judging
from fr_hpc.tasks.factcheck.options import read_options
from fr_hpc.validation.judges import JUDGES, BaseJudge
from fr_hpc.validation.judges.choice import named_judge
from fr_hpc.validation.judges.grounding import EmbeddedGroundingJudge
from fr_hpc.validation.judges.nli import NLIJudge
from fr_hpc.validation.judges.trained import lineage_of
from fr_hpc.validation.settings import DEFAULT_JUDGE, CheckSettings

USUAL_STUDENT = "nli-fast"

Student = NLIJudge | EmbeddedGroundingJudge


def own_judge(runs: Sequence[Finished], teacher: str | None) -> BaseJudge:
    """The runs' first embedded judge that isn't the teacher, or else the small one."""
    for job in (judging_run(results.run).job for results in runs):
        for judge in Judging(job, read_options(job)).installed.values():
            if judge.is_embedded and judge.name != teacher:
                return judge
    return named_judge(USUAL_STUDENT, CheckSettings())


def judge_called(base: str) -> BaseJudge:
    """By an installed judge's name, a trained one's folder, or an NLI model's name or folder."""
    if base in JUDGES.names() or lineage_of(base) or "/" not in base:
        return named_judge(base, CheckSettings())
    return named_judge(DEFAULT_JUDGE, CheckSettings(nli_model=base))


def as_student(judge: BaseJudge) -> Student:
    if isinstance(judge, Student) and judge.embedded.network is Classifier:
        return judge
    raise SettingsError(
        f"The judge '{judge.name}' is no plain classifier, so it can't be trained here. Give "
        f"--base one that is: {USUAL_STUDENT}, {DEFAULT_JUDGE}, multilingual or factcg."
    )


def kind_of(judge: BaseJudge) -> str:
    """The installed judge that reads as this one does."""
    lineage = lineage_of(judge.weights()[0])
    return lineage.reads_like if lineage else judge.name


def with_weights(kind: str, model: str, settings: CheckSettings) -> Student:
    own = replace(settings, nli_model=model, judge_models={kind: model})
    return as_student(named_judge(kind, own))
