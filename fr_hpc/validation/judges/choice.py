"""From what a caller or a job gives as `judge` to the one judge that the pipeline asks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from fr_hpc.errors import SettingsError
from fr_hpc.settings import suggest
from fr_hpc.validation.fit import Fit
from fr_hpc.validation.judges import JUDGES
from fr_hpc.validation.judges.base import BaseJudge, GivenJudge
from fr_hpc.validation.judges.cascade import Cascade
from fr_hpc.validation.judges.large import LargeJudge
from fr_hpc.validation.judges.together import given_judge
from fr_hpc.validation.judges.trained import lineage_of, require_trained
from fr_hpc.validation.settings import DEFAULT_JUDGE, CheckSettings


def make_judge(choice: Any, settings: CheckSettings, servers: Mapping[str, Any]) -> BaseJudge:
    """`choice` is a name, a folder, an object that scores pairs, or a list of these for a cascade.

    `servers` are those of the judges that need one, each running or as a table of settings.
    """
    check_judge_models(settings)
    choices = choice if isinstance(choice, list | tuple) else [choice]
    judges = [_one_judge(each, settings) for each in choices]
    if not judges:
        raise SettingsError("`judge` is an empty list. Name at least one judge.")
    if unused := servers.keys() - {judge.name for judge in judges if isinstance(judge, LargeJudge)}:
        raise SettingsError(f"`judge_servers` has '{min(unused)}', but no such judge needs one.")
    names: set[str] = set()
    for number, judge in enumerate(judges, 1):
        if isinstance(judge, LargeJudge):
            judge.use(servers.get(judge.name, {}))
        if judge.name in names:  # two objects of one class
            judge.name = f"{judge.name} {number}"
        names.add(judge.name)
    if settings.calibration:
        _check_fit(settings.calibration, judges)
    return Cascade(judges, settings) if len(judges) > 1 else judges[0]


def named_judge(name: str, settings: CheckSettings) -> BaseJudge:
    """An installed judge, or a trained one: by its folder, or by its name in `judge_models`."""
    folder = settings.judge_models.get(name, str(Path(name).expanduser()))
    if name in JUDGES.names() or not (name in settings.judge_models or Path(folder).is_dir()):
        return JUDGES.load(name)(name, settings)
    # A run must still open once its judge's folder has gone.
    kind = lineage.reads_like if (lineage := lineage_of(folder)) else DEFAULT_JUDGE
    models = settings.judge_models | {name: folder}
    return JUDGES.load(kind)(name, replace(settings, nli_model=folder, judge_models=models))


def check_judge_models(settings: CheckSettings) -> None:
    valid = [name for name in JUDGES.names() if name != DEFAULT_JUDGE]
    for name in settings.judge_models.keys() - valid:
        if name == DEFAULT_JUDGE or not lineage_of(settings.judge_models[name]):
            hint = "Set `nli_model`." if name == DEFAULT_JUDGE else suggest(name, valid)
            raise SettingsError(f"`judge_models` takes no '{name}'. {hint}")


def _check_fit(fit: Fit, judges: list[BaseJudge]) -> None:
    models = {judge.name: ", ".join(judge.weights()) for judge in judges}
    # An object that scores pairs doesn't tell its model, so any server's fit is taken on trust.
    for judge, (name, made_for) in zip(judges, fit.judges.items(), strict=False):
        if isinstance(judge, GivenJudge) and (name == judge.name or name not in JUDGES.names()):
            if len(fit.judges) == len(judges) == 1:
                return
            models[judge.name] = made_for.model
    fit.require_made_for(models)


def _one_judge(choice: Any, settings: CheckSettings) -> BaseJudge:
    if isinstance(choice, str | Path):
        judge = named_judge(str(choice), settings)
        if judge.name not in JUDGES.names():
            require_trained(*judge.weights())
        return judge
    if not callable(getattr(choice, "judge", None)):
        raise SettingsError("`judge` must be an object with an async `judge` method.")
    if isinstance(choice, BaseJudge):
        return choice
    return given_judge(type(choice).__name__, settings, choice)
