"""`--reuse`: copy into new runs the rows that still hold, and the models' replies for the rest."""

import shutil
import sqlite3
from collections.abc import Sequence
from contextlib import closing

import msgspec
import orjson

from fr_hpc.errors import UsageError
from fr_hpc.files import link_or_copy, publish
from fr_hpc.runs.job import Job
from fr_hpc.runs.replies import digest
from fr_hpc.runs.state.directory import Run, open_runs, with_needs
from fr_hpc.runs.state.history import REUSED, Provenance, read_history, read_provenance
from fr_hpc.runs.state.leases import take_lease
from fr_hpc.runs.state.versions import basis_of
from fr_hpc.runs.task import Record, Row, Task, load_task

# The file has one writer, and is thrown away after a failure.
_TABLES = """PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -32000;
CREATE TABLE IF NOT EXISTS replies (key, reply); DROP INDEX IF EXISTS by_key;
DROP TABLE IF EXISTS rows; CREATE TABLE rows (record, basis, may_stay, row, replies)"""
_INDEXES = "CREATE INDEX by_record ON rows (record); CREATE INDEX by_key ON replies (key)"
_ROWS_OF = "SELECT basis, may_stay, row, replies FROM rows WHERE record = ? ORDER BY basis != ?"


def runs_to_reuse(job: Job) -> list[Run]:
    """Those that it names, after the variants that they have their claims or evidence from."""
    if not job.reuse:
        return []
    if not (task := load_task(job)).can_reuse:
        raise UsageError(f"--reuse can't tell what decides the rows of the task {job.task}.")
    named = [Run.open(job.reuse)] if job.only else open_runs(job.reuse)
    runs = [run for run in with_needs(named) if not run.is_prerequisite]
    for run in runs:
        has_rows = run.results.exists() or any(run.path.glob("slices/*.jsonl"))
        if has_rows and not any(run.path.glob("slices/*.replies")):
            raise UsageError(
                f"{job.reuse} holds no replies of models to reuse: an earlier release or another "
                "task made it, or its slices/ are gone. Submit without --reuse."
            )
    if job.only and not (task.has_verdicts and load_task(runs[-1].job).has_verdicts):
        raise UsageError(f"--only flagged needs both {job.reuse} and this job to fact-check.")
    return runs


def reuse(earlier: Sequence[Run], runs: Sequence[Run]) -> None:
    """The runs are yet to be submitted. Afterwards they need nothing of the earlier ones."""
    file, task = runs[0].earlier_replies, load_task(runs[0].job)
    bases = [basis_of(run) for run in runs]
    if earlier[0].earlier_replies.exists():  # it has yet to use some of them
        shutil.copyfile(earlier[0].earlier_replies, file)
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?nolock=1", uri=True)) as held:
            held.executescript(_TABLES)
            for run in earlier:
                _collect(run, held, task, bases, bool(task.job.only) and run is earlier[-1])
            held.executescript(_INDEXES)
            for run, basis in zip(runs, bases, strict=True):
                _copy_rows(held, run, basis, earlier[-1])
    except sqlite3.Error as error:
        raise UsageError(f"Can't copy {task.job.reuse}: {error}. Has $TMPDIR room too?") from None
    for run in runs[1:]:
        link_or_copy(file, run.earlier_replies)


def _key(record: Record, task: Task) -> str:
    return digest(record if task.reads_id else record | {"id": None})


def _collect(run: Run, held: sqlite3.Connection, task: Task, bases: list[str], stays: bool) -> None:
    """An unfinished slice lends only replies, so that the judge must pass before they count."""
    done, attempts = run.done(), run.latest_attempts()
    for slice_ in done if run.distrusted.exists() else attempts:
        history = read_history(run, slice_, attempts.get(slice_, 0))
        sources = read_provenance(run, slice_, history)
        for position, row in history.rows.items():
            source = sources.get(position) or Provenance(position)
            said = msgspec.json.decode(source.replies, type=dict[str, msgspec.Raw])
            pairs = [(bytes.fromhex(key), bytes(reply)) for key, reply in said.items()]
            held.executemany("INSERT INTO replies VALUES (?, ?)", pairs)
            is_wanted = stays or source.basis in bases or not row.ok
            if is_wanted and (slice_ in done or history.is_copied(position)):
                key = _key(orjson.loads(history.inputs[position]), task)
                values = key, source.basis, stays, row.line, bytes(source.replies)
                held.execute("INSERT INTO rows VALUES (?, ?, ?, ?, ?)", values)


def _copy_rows(held: sqlite3.Connection, run: Run, basis: str, earlier: Run) -> None:
    """They become the first attempt at each slice."""
    task = load_task(run.job)
    if_unflagged = task.keeper_of_unflagged(earlier) if run.job.only else lambda _: None

    def find(record: Record) -> tuple[Row, str, bytes] | None:
        for its_basis, stays, line, said in held.execute(_ROWS_OF, [_key(record, task), basis]):
            row = orjson.loads(line) | {"id": record["id"]}
            if its_basis == basis or (row["status"] != "ok" and task.is_hopeless(record)):
                return row, basis, said
            if stays and (kept := if_unflagged(row)):
                return kept, "", said  # no later run may take it for one of this job
        return None

    for slice_ in range(run.slices):
        rows, sources = [], []
        for position, line in enumerate(run.input_lines(slice_)):
            if found := find(orjson.loads(line)):
                rows.append(found[0])
                sources.append(Provenance(position, found[1], 0, msgspec.Raw(found[2])).line())
        if rows:
            lines = b"".join(orjson.dumps(row) + b"\n" for row in rows)
            publish(run.attempt_file(slice_, 1, "jsonl"), lines)
            publish(run.attempt_file(slice_, 1, "replies"), b"".join(sources), durable=False)
            take_lease(run, slice_, 1, REUSED)
        if len(rows) == run.size_of(slice_):
            run.mark_done(slice_, sum(row["status"] != "ok" for row in rows))
