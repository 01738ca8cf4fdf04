"""A job's judges: installed ones, and those on its servers or at its providers."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from fr_hpc.errors import SettingsError
from fr_hpc.loops import all_or_none
from fr_hpc.models import weights
from fr_hpc.models.digests import digest_of_file
from fr_hpc.runs.job import Job
from fr_hpc.runs.replies import digest
from fr_hpc.runs.task import Note, Shares
from fr_hpc.tasks.factcheck.options import FactCheckOptions
from fr_hpc.tasks.factcheck.reusing import ReusingMemory
from fr_hpc.validation import prompts
from fr_hpc.validation.judges import JUDGES, BaseJudge
from fr_hpc.validation.judges.choice import check_judge_models, named_judge
from fr_hpc.validation.judges.known_pairs import Watch
from fr_hpc.validation.judges.large import LargeJudge
from fr_hpc.validation.judges.together import given_judge
from fr_hpc.validation.judges.trained import require_trained
from fr_hpc.validation.roles import Judge
from fr_hpc.validation.rules_version import RULES_VERSION
from fr_hpc.validation.settings import CheckSettings

if TYPE_CHECKING:
    from fr_hpc.servers import Server


class Judging:
    """Making one loads nothing."""

    def __init__(self, job: Job, options: FactCheckOptions) -> None:
        self._job, self._options = job, options
        self.installed: dict[str, BaseJudge] = {}
        self._watches: list[Watch] = []
        self.basis = cache(self._basis)  # first asked once the weights are there
        # The job's own servers and providers come first, so a new judge never takes their names.
        for name in options.judges:
            is_served = name in job.servers
            if name in options.providers or (is_served and not _is_large(name)):
                continue
            self.installed[name] = named_judge(name, options)

    @property
    def has_embedded(self) -> bool:
        return any(judge.is_embedded for judge in self.installed.values())

    @property
    def uses_our_prompts(self) -> bool:
        return len(self.installed) < len(self._options.judges)

    @property
    def is_two_way(self) -> bool:
        judges = self.installed.values()
        return not self.uses_our_prompts and all(judge.is_two_way for judge in judges)

    def weights(self) -> list[str]:
        return [model for judge in self.installed.values() for model in judge.weights()]

    @property
    def precision(self) -> str:
        """What "auto" means depends on the device, so a run may not move between CPU and GPU."""
        precision, device = self._options.precision, self._options.device
        if precision != "auto" or not (device or self._job.resources.gpus):
            return precision
        return "a CPU's" if device == "cpu" else "a GPU's"

    def _basis(self, name: str, is_judge: bool = True) -> str:
        """A digest of all that decides the replies of a judge, server or provider."""
        spec, provider = self._job.servers.get(name), self._options.providers.get(name)
        parts: list[Any] = [RULES_VERSION, spec and spec.basis(), provider and provider.identity()]
        # A judge that was never tried on the known pairs may not answer for one that is.
        parts.append(is_judge and self._options.known_pairs)
        if not (judge := self.installed.get(name)):
            return digest(*parts, prompts.digest())
        parts += [weights.version(model) or model for model in judge.weights()]
        if type(judge).__module__.partition(".")[0] != "fr_hpc":  # a plug-in may read any setting
            parts.append(self._options.check_settings())
        module = digest_of_file(Path(inspect.getfile(type(judge))))  # which holds its prompt
        return digest(*parts, name, module, judge.is_embedded and self.precision)

    def check_served(self) -> None:
        from fr_hpc.validation.judges.served import check_can_judge

        for name in self._options.judges:
            if name in self._job.servers and name not in self.installed:
                check_can_judge(self._job.servers[name])

    def check(self, note: Note) -> None:
        for name in self.installed.keys() - JUDGES.names():
            require_trained(self._options.judge_models[name])
        check_judge_models(self._options)
        self.check_served()
        for name, judge in self.installed.items():
            if isinstance(judge, LargeJudge):
                judge.check_server(spec := self._job.servers[name])
                if spec.kind == "vllm" and spec.gpus is None and not self._job.resources.gpus:
                    note(f"The judge '{name}' needs a GPU to be quick. Set resources.gpus = 1.")

    def start(
        self, servers: Mapping[str, "Server"], scorer: Callable[[str], Judge], processes: int
    ) -> dict[str, Any]:
        """FactChecker's arguments for them. `scorer` asks a server or provider in our own words."""
        options = self._options
        judges = [
            self.installed.get(name) or given_judge(name, options, scorer(name))
            for name in options.judges
        ]
        if options.known_pairs:
            self._watches = [Watch(judge, servers.get(judge.name), processes) for judge in judges]
        for judge in judges:
            judge.memory = ReusingMemory(judge.memory, partial(self.basis, judge.name))
        large = {name: servers[name] for name in self.installed if name in servers}
        return {"judge": judges, "judge_servers": large}

    def begin_known_pairs(self) -> None:
        for watch in self._watches:
            watch.begin()

    async def vouch(self) -> None:
        await all_or_none(watch.quiz() for watch in self._watches)

    def shares(self, stages_s: Mapping[str, float], counts: Mapping[str, int]) -> dict[str, Shares]:
        if len(names := self._options.judges) == 1:
            return {}

        def share(amounts: Mapping[str, float], name: str) -> float:
            total = sum(amounts.get(f"judge {each}", 0) for each in names)
            return amounts.get(f"judge {name}", 0) / (total or 1)

        return {
            "judges": {n: {"claims": share(counts, n), "time": share(stages_s, n)} for n in names}
        }


def large_judges_servers(table: Any, servers: Mapping[str, Any]) -> dict[str, Any]:
    """The completed `[servers.NAME]` of each large judge that a [factcheck] table names.

    A table with a fault gives none, and `read_options` then reports the fault.
    """
    try:
        wanted = msgspec.convert(table, _Naming)
    except msgspec.ValidationError:
        return {}
    settings, tables = CheckSettings(judge_models=wanted.judge_models), {}
    for name in [wanted.judge] if isinstance(wanted.judge, str) else wanted.judge:
        given = servers.get(name, {})
        if name not in wanted.providers and _is_large(name) and isinstance(given, dict):
            judge: Any = JUDGES.load(name)(name, settings)
            tables[name] = judge.server_table(given)
    return tables


class _Naming(msgspec.Struct):
    judge: str | list[str] = []
    judge_models: dict[str, str] = {}
    providers: dict[str, Any] = {}


def _is_large(name: str) -> bool:
    try:
        return issubclass(JUDGES.load(name), LargeJudge)
    except SettingsError:
        return False
