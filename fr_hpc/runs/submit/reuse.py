"""`--reuse`: copy into new runs the rows that still hold, and the models' replies for the rest."""

import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import msgspec
import orjson

from fr_hpc.errors import SchedulerError, UsageError
from fr_hpc.files import link_or_copy, publish
from fr_hpc.runs.control import recovery, rounds
from fr_hpc.runs.replies import digest
from fr_hpc.runs.state.directory import Run, open_runs, with_needs
from fr_hpc.runs.state.history import REUSED, Provenance, read_history, read_provenance
from fr_hpc.runs.state.leases import take_lease
from fr_hpc.runs.state.versions import basis_of
from fr_hpc.runs.task import Record, Row, Task, load_task

# Each file has one writer, and is thrown away after a failure.
_SETUP = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -16000;"


class Reuse:
    def __init__(self, path: Path, *, only_flagged: bool) -> None:
        self.path, self.only_flagged = path.absolute(), only_flagged
        self._named = [Run.open(path)] if only_flagged else open_runs(path)
        # A sweep's variant may have its claims or its evidence from another.
        self._runs = [run for run in with_needs(self._named) if not run.is_prerequisite]
        for run in self._runs:
            has_rows = run.results.exists() or any(run.path.glob("slices/*.jsonl"))
            if has_rows and not any(run.path.glob("slices/*.replies")):
                raise UsageError(
                    f"{path} holds no replies of models to reuse: an earlier release or another "
                    "task made it, or its slices/ are gone. Submit without --reuse."
                )

    def check(self, task: Task) -> None:
        if not task.can_reuse:
            raise UsageError(
                f"--reuse can't tell what decides the rows of the task {task.job.task}. Drop it."
            )
        if self.only_flagged and not (
            task.has_verdicts and load_task(self._named[0].job).has_verdicts
        ):
            raise UsageError(f"--only flagged needs both {self.path} and this job to fact-check.")

    def sources(self) -> list[Path]:
        return [run.input for run in self._runs]

    def fill(self, runs: Sequence[Run], scratch: Path) -> None:
        """The runs are yet to be submitted. Afterwards they need nothing of the earlier ones."""
        bases = [basis_of(run) for run in runs]
        rows_file, replies_file = scratch / "rows", scratch / "replies"
        # Those that it had yet to use.
        for left in [run.earlier_replies for run in self._runs if run.earlier_replies.exists()][:1]:
            shutil.copyfile(left, replies_file)
        try:
            with closing(_create(rows_file)) as rows, closing(_create(replies_file)) as replies:
                self._collect(rows, replies, set(bases), load_task(runs[0].job))
                for run, basis in zip(runs, bases, strict=True):
                    self._copy_rows(run, basis, rows)
                    link_or_copy(replies_file, run.earlier_replies)
        except sqlite3.Error as error:
            raise UsageError(
                f"Can't copy what {self.path} holds: {error}. Is there room, also in $TMPDIR?"
            ) from None
        rows_file.unlink()
        replies_file.unlink()

    def _collect(
        self, rows: sqlite3.Connection, replies: sqlite3.Connection, bases: set[str], task: Task
    ) -> None:
        rows.execute("CREATE TABLE rows (record, basis, may_stay, row, replies)")
        replies.executescript("CREATE TABLE IF NOT EXISTS replies (key, reply)")
        for run in self._runs:
            may_stay = self.only_flagged and run.path == self._named[0].path
            for line, row, source in _trusted_rows(run):
                said = msgspec.json.decode(source.replies, type=dict[str, msgspec.Raw])
                pairs = [(bytes.fromhex(key), bytes(reply)) for key, reply in said.items()]
                replies.executemany("INSERT INTO replies VALUES (?, ?)", pairs)
                # An error has no basis.
                if row and (may_stay or source.basis in bases or not source.basis):
                    key = _key(orjson.loads(line), task)
                    values = key, source.basis, may_stay, row, bytes(source.replies)
                    rows.execute("INSERT INTO rows VALUES (?, ?, ?, ?, ?)", values)
        rows.executescript("CREATE INDEX by_record ON rows (record)")
        replies.executescript("CREATE INDEX IF NOT EXISTS by_key ON replies (key)")

    def _copy_rows(self, run: Run, basis: str, rows: sqlite3.Connection) -> None:
        """They become the first attempt at each slice."""
        task = load_task(run.job)
        unflagged = task.keeper_of_unflagged(self._named[0]) if self.only_flagged else None

        def find(record: Record) -> tuple[Row, str, bytes] | None:
            query = "SELECT * FROM rows WHERE record = ? ORDER BY basis != ?"
            for _, its_basis, may_stay, line, said in rows.execute(
                query, [_key(record, task), basis]
            ):
                row = orjson.loads(line) | {"id": record["id"]}
                if its_basis == basis or task.would_fail_again(row):
                    return row, basis, said
                if may_stay and unflagged and (kept := unflagged(row)):
                    return kept, "", said  # no later run may take it for one of this job
            return None

        for slice_ in range(run.slices):
            lines, sources, failed = [], [], 0
            for position, line in enumerate(run.input_lines(slice_)):
                if found := find(orjson.loads(line)):
                    row, its_basis, said = found
                    lines.append(orjson.dumps(row) + b"\n")
                    sources.append(Provenance(position, its_basis, 0, msgspec.Raw(said)).line())
                    failed += row["status"] != "ok"
            if lines:
                publish(run.attempt_file(slice_, 1, "jsonl"), b"".join(lines))
                publish(run.attempt_file(slice_, 1, "replies"), b"".join(sources), durable=False)
                take_lease(run, slice_, 1, REUSED)
            if len(lines) == run.size_of(slice_):
                run.mark_done(slice_, failed)


def _create(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(f"{path.as_uri()}?nolock=1", uri=True)
    database.executescript(_SETUP)
    return database


def _key(record: Record, task: Task) -> str:
    return digest(record if task.reads_id else record | {"id": None})


def _trusted_rows(run: Run) -> Iterator[tuple[bytes, bytes | None, Provenance]]:
    """Each record's line, its row and where that came from.

    An unfinished slice lends only replies, so that the judge must pass again before they count.
    """
    done, attempts = run.done(), run.latest_attempts()
    try:
        is_moving = not run.is_over and recovery.is_moving(run, rounds.read_rounds(run))
    except SchedulerError:
        is_moving = True
    for slice_ in done if is_moving or run.distrusted.exists() else attempts:
        history = read_history(run, slice_, attempts.get(slice_, 0))
        sources = read_provenance(run, slice_, history)
        for position, row in history.rows.items():
            source = sources.get(position) or Provenance(position, "", 0, msgspec.Raw(b"{}"))
            is_vouched = slice_ in done or history.is_copied(position)
            yield history.inputs[position], row.line if is_vouched else None, source
