"""From what a caller or a job gives as `judge` to the one judge that the pipeline asks."""

from collections.abc import Mapping
from typing import Any

from fr_hpc.errors import SettingsError
from fr_hpc.validation.judges import JUDGES
from fr_hpc.validation.judges.base import BaseJudge, GivenJudge
from fr_hpc.validation.judges.cascade import Cascade
from fr_hpc.validation.judges.large import LargeJudge
from fr_hpc.validation.settings import CheckSettings


def make_judge(choice: Any, settings: CheckSettings, servers: Mapping[str, Any]) -> BaseJudge:
    """`choice` is a name, an object that scores pairs, or a list of these for a cascade.

    `servers` are those of the judges that need one, each running or as a table of settings.
    """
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
    return Cascade(judges, settings) if len(judges) > 1 else judges[0]


def _one_judge(choice: Any, settings: CheckSettings) -> BaseJudge:
    if isinstance(choice, str):
        return JUDGES.load(choice)(choice, settings)
    if not callable(getattr(choice, "judge", None)):
        raise SettingsError("`judge` must be an object with an async `judge` method.")
    if isinstance(choice, BaseJudge):
        return choice
    return GivenJudge(type(choice).__name__, settings, choice)
