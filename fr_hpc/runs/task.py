"""What a run needs to know of its task, and the task that is a user's function."""

import ast
import asyncio
import importlib
import importlib.util
import inspect
import re
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fr_hpc.errors import SettingsError
from fr_hpc.runs.job import Job
from fr_hpc.runs.state.directory import Summary
from fr_hpc.settings import suggest

if TYPE_CHECKING:
    from fr_hpc.servers import Server

Record = dict[str, Any]
Row = dict[str, Any]
Note = Callable[[str], None]
# Takes a record and, in a run that reuses another, that run's row for it.
Handler = Callable[[Record, Row | None], Awaitable[Mapping[str, Any]]]

BUILT_IN = {
    "factcheck": "fr_hpc.tasks.factcheck.task:FactCheckTask",
    "index": "fr_hpc.tasks.index:IndexTask",
}


class Task:
    """A kind of work. Only `start` may be slow or import a model's libraries."""

    needs_text = False
    unit = "records"

    def __init__(self, job: Job) -> None:
        self.job = job

    # At submission

    def prepare(self, shared: Path, note: Note) -> tuple[Job, Job | None]:
        """Check the job. Return it as it should run, and a job that must finish first, if any.

        `shared` is a folder for what later runs can use again.
        """
        return self.job, None

    def records(self, note: Note) -> Iterator[Record]:
        from fr_hpc.records import read_records

        job = self.job
        return read_records(
            job.input,
            text_field=job.text_field,
            id_field=job.id_field,
            need_text=self.needs_text,
            note=note,
        )

    def default_in_flight(self) -> int:
        """Enough that a request waits for each slot that falls free, and no more.

        After a crash, each of them is retried alone.
        """
        slots = sum(spec.slots for spec in self.job.servers.values())
        return max(slots, min(2 * slots, 512)) or 32

    def models(self) -> list[str]:
        """The weights that a worker loads or serves."""
        return [model for spec in self.job.servers.values() for model in spec.hub_models()]

    def settings(self) -> dict[str, Any]:
        """The settings that decide the results. A run is never resumed with others."""
        servers = {name: spec.identity() for name, spec in self.job.servers.items()}
        return {"task": self.job.task, "servers": servers}

    def versions(self) -> dict[str, str | None]:
        """The present state of what else decides the results; None where it isn't here yet."""
        from fr_hpc.models.weights import revision

        return {f"the weights of {model}": revision(model) for model in self.models()}

    def in_sweep(self, variants: list[Job]) -> tuple[Job, int | None]:
        """This job as one of a sweep's variants, and the variant whose rows it builds on."""
        return self.job, None

    # In a worker

    async def start(self, servers: Mapping[str, "Server"]) -> Handler:
        """Load what the task needs. The servers are starting meanwhile."""
        raise NotImplementedError

    def error_fields(self, record: Record) -> Row:
        return {}

    def stage_seconds(self) -> dict[str, float]:
        return {}

    # At gather

    def tally(self, row: Row, counts: Counter[str]) -> None:
        """Add a row to the run's summary."""

    def finish(self, results: Path, failed: int) -> None:
        """Act on the complete results. This may be called more than once."""

    def describe(self, summary: Summary) -> list[str]:
        """The closing lines of a run."""
        return []

    def advice(self, stage: str) -> str:
        """What to change when `stage` is the bottleneck."""
        return "raise resources.workers"


class UserTask(Task):
    """`module:function`, importable or beside the job file."""

    def prepare(self, shared: Path, note: Note) -> tuple[Job, Job | None]:
        if self.job.factcheck.get("stores") or self.job.factcheck.get("corpus"):
            raise SettingsError(
                f"A corpus or store is for the factcheck task; {self.job.task} wouldn't get it. "
                "Drop it, and open a LocalVectorDB in your task."
            )
        # Found but not imported: its imports may be slow, or work on compute nodes alone.
        module, _, name = self.job.task.partition(":")
        package, is_dotted, _ = module.partition(".")
        self._look_beside_job_file()
        spec = importlib.util.find_spec(package) if package.isidentifier() else None
        if spec is None or (is_dotted and spec.submodule_search_locations is None):
            raise SettingsError(
                f"{self.job.where}: task: no module '{module}' is installed or in "
                f'{self.job.folder}. For the function f in my_task.py, write "my_task:f".'
            )
        if not is_dotted and spec.origin and spec.origin.endswith(".py"):
            _check_source(Path(spec.origin), name)
        return self.job, None

    async def start(self, servers: Mapping[str, "Server"]) -> Handler:
        function = self._import()
        if inspect.iscoroutinefunction(function):
            return lambda record, _: function(record, servers)
        threads = ThreadPoolExecutor(self.job.in_flight, "task")

        def call(record: Record) -> Any:
            try:
                return function(record, servers)
            except StopIteration as error:  # a future can't carry it, and would wait for ever
                raise RuntimeError("the task raised StopIteration") from error

        async def in_thread(record: Record, _: Row | None) -> Any:
            result = await asyncio.wrap_future(threads.submit(call, record))
            return await result if inspect.isawaitable(result) else result

        return in_thread

    def _look_beside_job_file(self) -> None:
        if self.job.folder not in sys.path:
            sys.path.insert(0, self.job.folder)

    def _import(self) -> Callable[..., Any]:
        module_name, _, name = self.job.task.partition(":")
        self._look_beside_job_file()
        try:
            module = importlib.import_module(module_name)
        except SystemExit:  # asyncio would end the worker on the spot, with its servers up
            raise SettingsError(
                f"{module_name} exits when it is imported. "
                'Put its script part under `if __name__ == "__main__":`.'
            ) from None
        function: Callable[..., Any] | None = getattr(module, name, None)
        if not callable(function):
            functions = [key for key, value in vars(module).items() if inspect.isfunction(value)]
            raise SettingsError(
                f"{module_name} has no function '{name}'. {suggest(name, functions)}"
            )
        try:
            inspect.signature(function).bind("record", "servers")
        except TypeError:
            raise SettingsError(f"{self.job.task} must take (record, servers).") from None
        return function


def _check_source(path: Path, name: str) -> None:
    """Find a slip now, rather than after hours in the queue."""
    try:
        tree = ast.parse(path.read_bytes())
    except SyntaxError as error:
        raise SettingsError(f"{path}, line {error.lineno}: {error.msg}.") from None
    if not {name, "*", "__getattr__"} & set(re.findall(r"\w+|(?<=import )\*", ast.unparse(tree))):
        functions = ast.FunctionDef | ast.AsyncFunctionDef
        names = [node.name for node in tree.body if isinstance(node, functions)]
        raise SettingsError(f"{path} has no function '{name}'. {suggest(name, names)}")


def load_task(job: Job) -> Task:
    if ":" in job.task:
        return UserTask(job)
    if job.task not in BUILT_IN:
        raise SettingsError(
            f"{job.where}: unknown task '{job.task}'. {suggest(job.task, BUILT_IN)} "
            'Your own is named "module:function".'
        )
    module, _, name = BUILT_IN[job.task].partition(":")
    task: Task = getattr(importlib.import_module(module), name)(job)
    return task
