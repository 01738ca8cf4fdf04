import json
import shutil
from collections import Counter
from pathlib import Path

import psutil
import pytest

from fr_hpc.schedulers.local import Local
from tests.support import call, read_jsonl, wait_until, write_jsonl


class Bench:
    """A folder with a job file, its records and the tasks of tasks.py."""

    def __init__(self, folder):
        self.folder, self.run, self.job = folder, folder / "run", folder / "job.toml"
        shutil.copy(Path(__file__).with_name("tasks.py"), folder / "mine.py")

    def write(self, count, special=None, toml="", task="obey"):
        self.ids = [f"r{n}" for n in range(count)]
        records = [{"id": f"r{n}", "n": n, **(special or {}).get(n, {})} for n in range(count)]
        write_jsonl(self.folder / "in.jsonl", records)
        self.job.write_text(
            f'input = "in.jsonl"\ntask = "mine:{task}"\nscheduler = "local"\n'
            f"stale_after_s = 3\n{toml}\n"
        )

    def submit(self, *args, expect=0):
        return call("submit", self.job, "--run", self.run, *args, expect=expect)

    def call(self, command, *args, expect=0):
        return call(command, self.run, *args, expect=expect)

    def status(self):
        return json.loads(self.call("status", "--json", expect=None).stdout)

    def rows(self):
        """The result, which must hold every id once and in order."""
        wait_until((self.run / "summary.json").exists)
        rows = read_jsonl(self.run / "results.jsonl")
        assert [row["id"] for row in rows] == self.ids
        return rows

    def errors(self):
        return {row["id"]: row["error"] for row in self.rows() if row["status"] == "error"}

    def _starts(self):
        path = self.folder / "starts"
        return [line.split() for line in path.read_text().splitlines()] if path.exists() else []

    def starts(self):
        return Counter(id_ for id_, _ in self._starts())

    def worker_of(self, id_, nth=1):
        return self.process_of(id_, nth).parent().parent()

    def process_of(self, id_, nth=1):
        """The process that makes the nth start on a record, once it has."""
        wait_until(lambda: self.starts()[id_] >= nth)
        return psutil.Process([int(pid) for i, pid in self._starts() if i == id_][nth - 1])

    def open_gate(self, name="go"):
        (self.folder / name).touch()


@pytest.fixture
def bench(tmp_path):
    bench = Bench(tmp_path)
    yield bench
    if bench.run.exists() and not (bench.run / "summary.json").exists():
        bench.call("cancel", expect=None)


@pytest.fixture
def queue(tmp_path, monkeypatch):
    """The scripts given to a local scheduler that starts nothing, and so knows of no job."""
    scripts = []

    def submit(self, job, script, after=()):
        scripts.append(Path(script))
        return str(len(scripts))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Local, "submit", submit)
    monkeypatch.setattr(Local, "check", lambda *_: None)
    return scripts
