"""What a run needs to know of its task, and the task that is a user's function."""

import ast
import asyncio
import importlib.util
import inspect
import re
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Set
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from fr_hpc.errors import InputError, SettingsError
from fr_hpc.registry import Registry
from fr_hpc.runs.findings import Report
from fr_hpc.runs.job import Job, JobFile
from fr_hpc.runs.state.directory import Run, Summary
from fr_hpc.settings import S, parse, suggest

if TYPE_CHECKING:
    from fr_hpc.servers import Server

T = TypeVar("T")
Record = dict[str, Any]
Row = dict[str, Any]
Shares = dict[str, dict[str, float]]  # by row and column, from 0 to 1
Note = Callable[[str], None]
# Takes a record and, in a run that reuses another, that run's row for it.
Handler = Callable[[Record, Row | None], Awaitable[Mapping[str, Any]]]


class Variants(list[Job]):
    """A sweep's jobs. Each of them is asked about all, so what holds for all is worked out once."""

    def __init__(self, jobs: Iterable[Job]) -> None:
        super().__init__(jobs)
        self._found: dict[object, Any] = {}

    def once(self, work_out: Callable[[list[Job]], T]) -> T:
        if work_out not in self._found:
            self._found[work_out] = work_out(self)
        found: T = self._found[work_out]
        return found


class Task:
    """A kind of work. Only `start` may be slow or import a model's libraries."""

    tables: tuple[str, ...] = ()  # those of the job file that it reads
    is_chosen_by_table = False  # a job that has its table and names no task runs it
    needs_text = False
    has_verdicts = False  # its rows are fact-check results, which reports can score
    can_be_sampled = True  # False if doing a record changes something outside the run
    can_reuse = False  # `basis` and a record are all that decide its row
    reads_id = True  # False if a record's row is the same under another id
    unit, verb = "records", "done"  # for a run's closing line
    # Where a record is a long-running bundle, in a slice of its own, progress counts its items.
    item_unit: str | None = None

    def __init__(self, job: Job) -> None:
        self.job = job
        self.on_items_done: Callable[[int], None] = lambda _: None  # the task calls it as it works
        self._tables_read: dict[str, Any] = {}

    @classmethod
    def for_job(cls, job: Job) -> "Task":
        """The task that does this job, which is usually of this class."""
        return cls(job)

    def read_table(self, name: str, kind: type[S]) -> S:
        """Parse one of `tables`. Its values become part of `settings`."""
        table = parse(kind, self.job.table(name), f"{self.job.where}, [{name}]")
        self._tables_read[name] = msgspec.to_builtins(table)
        return table

    # At submission

    @classmethod
    def own_servers(cls, tables: Mapping[str, Any], servers: Mapping[str, Any]) -> dict[str, Any]:
        """The `[servers.NAME]` tables that it adds or completes. Nothing here is parsed yet."""
        return {}

    def prepare(self, shared: Path, note: Note) -> tuple[Job, Job | None]:
        """Check the job. Return it as it should run, and a job that must finish first, if any.

        `shared` is a folder for what later runs can use again.
        """
        return self.job, None

    def records(self, note: Note) -> Iterator[Record]:
        from fr_hpc.records import read_records

        whole = self.job.reading() | {"turns": "last"}
        return read_records(self.job.input, need_text=self.needs_text, note=note, **whole)

    def items_in(self, record: Record) -> int:
        """For a task that has an `item_unit`."""
        raise NotImplementedError

    def sources(self) -> list[Path]:
        """The files whose text may reach its rows. A run is open only to those who can read all."""
        return files_in(self.job.input)

    def default_in_flight(self) -> int:
        """Enough that a request is waiting for each slot of a server that falls free."""
        slots = sum(spec.slots for spec in self.job.servers.values())
        return max(slots, min(2 * slots, 512)) or 32

    def default_processes(self) -> int:
        """How many processes share a worker's records. Each one calls `start`."""
        return 1

    def models(self) -> list[str]:
        """The weights that a worker loads or serves."""
        return [model for spec in self.job.servers.values() for model in spec.hub_models()]

    def settings(self) -> dict[str, Any]:
        """The settings that decide the results. A run is never resumed with others."""
        servers = {name: spec.identity() for name, spec in self.job.servers.items()}
        return {"task": self.job.task, "servers": servers, **self._tables_read}

    def versions(self) -> dict[str, str | None]:
        """The present state of what else decides the results; None where it isn't here yet."""
        from fr_hpc.models.weights import version

        versions = {model: version(model) for model in self.models()}
        for spec in self.job.servers.values():
            versions |= spec.versions()
        return {f"the weights of {model}": each for model, each in versions.items()}

    def basis(self) -> list[Any]:
        """All that decides a row, apart from its record."""
        servers = {name: spec.basis() for name, spec in self.job.servers.items()}
        return [self.settings(), self.versions(), servers]

    def is_hopeless(self, record: Record) -> bool:
        """Whether it fails under any settings."""
        return False

    def keeper_of_unflagged(self, earlier: Run) -> Callable[[Row], Row | None]:
        """For `--only flagged`: from a row of that run to this one's, or None to do it again."""
        return lambda _: None

    def in_sweep(self, variants: Variants) -> tuple[Job, int | None]:
        """This job as one of a sweep's variants, and the variant whose rows it builds on."""
        return self.job, None

    # For `frhpc stage` and `frhpc check`

    def models_to_stage(self) -> list[str]:
        return self.models()

    def check_setup(self, report: Report) -> None:
        """Report on what else a worker will need. Nothing is started."""

    def job_to_check(self, report: Report, up: Set[str], folder: Path) -> Job | None:
        """The job to try with the servers that are `up`, if any. `folder` is for scratch files."""
        is_possible = len(up) == len(self.job.servers)
        return self.prepare(folder.parent, lambda _: None)[0] if is_possible else None

    async def check_results(self, report: Report, handler: Handler) -> None:
        """Try records whose right results are known."""

    # In a worker's task processes; `error_fields` in its supervisor

    def preload(self) -> None:
        """Import slow libraries once, before the processes are forked. Start no thread or GPU."""

    async def start(self, servers: Mapping[str, "Server"]) -> Handler:
        """Load what the task needs. The servers are starting meanwhile."""
        raise NotImplementedError

    async def vouch(self) -> None:
        """Raise UntrustedError if recent results can't be trusted. No slice is done without it."""

    @property
    def vouches(self) -> bool:
        return type(self).vouch is not Task.vouch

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

    def shares(self, stages_s: Mapping[str, float], summary: Summary) -> dict[str, Shares]:
        """Tables of its own for the timing report, by their titles."""
        return {}

    def advice(self, part: str) -> str:
        """What to change when `part` is the bottleneck: "processes", "device", or a stage."""
        job, cpus = self.job, self.job.resources.cpu_count
        if part == "device" and not job.resources.gpus:
            return "Set resources.gpus = 1."
        if part != "processes":
            return "Raise resources.workers."
        if (processes := job.processes or self.default_processes()) < cpus:
            return f"Raise processes from {processes} to the worker's {cpus} cores."
        return f"Raise resources.cpus, and processes with it, from {cpus}."


def files_in(patterns: Iterable[str], *, stores: Iterable[str] = ()) -> list[Path]:
    """The files that are read for these files, folders and globs, and those of the stores."""
    from fr_hpc.records.sources import find_files

    files = [path for store in stores for path in Path(store).glob("data/*.segment")]
    for pattern in patterns:
        try:
            found = [s.path for s in find_files([pattern]) if not s.why_left_out(as_document=True)]
        except InputError:  # which reading it will report
            found = [Path(pattern)]
        files += found
    return files


class UserTask(Task):
    """`module:function`, importable or beside the job file."""

    def prepare(self, shared: Path, note: Note) -> tuple[Job, Job | None]:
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
            result = await asyncio.wrap_future(threads.submit(copy_context().run, call, record))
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
        except SystemExit:  # asyncio would end the process on the spot, with no reason given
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


TASKS = Registry("frhpc.tasks", "task", Task)


def load_task(job: Job) -> Task:
    try:
        kind = UserTask if ":" in job.task else TASKS.load(job.task)
    except SettingsError as error:
        hint = "" if job.task in TASKS.names() else ' Your own function is "module:function".'
        raise SettingsError(f"{job.where}: {error}{hint}") from error
    for name, table in job.tables.items():
        # Another task's table may stay in the file, so that `--set task=...` can switch tasks.
        if name not in kind.tables and name not in TASKS.names():
            valid = {*JobFile.__struct_fields__, *kind.tables, *TASKS.names()}
            raise SettingsError(f"{job.where}: unknown key '{name}'. {suggest(name, valid)}")
        if not isinstance(table, dict):
            raise SettingsError(f"{job.where}: {name}: Expected a table, written [{name}].")
        if name not in kind.tables and (table.get("stores") or table.get("corpus")):
            raise SettingsError(
                f"A corpus or store is for the {name} task; {job.task} wouldn't get it. "
                "Drop it, and open a LocalVectorDB in your task."
            )
    return kind.for_job(job)
