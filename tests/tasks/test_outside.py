"""A task from another package, with tables of its own."""

import os

import pytest

from tests.support import frhpc, read_jsonl, write_jsonl

PLUGIN = """
from fr_hpc.runs.task import Task
from fr_hpc.settings import Settings

class Options(Settings, frozen=True):
    times: int = 1

class Repeat(Task):
    tables = ("repeat", "after")

    def __init__(self, job):
        super().__init__(job)
        self.times = self.read_table("repeat", Options).times + job.table("after").get("more", 0)

    def check_setup(self, report):
        report.failed("repeat", f"{self.times} is too many.")

    async def start(self, servers):
        async def repeat(record, reused):
            return {"text": record["text"] * self.times}
        return repeat
"""
JOB = 'input = "in.jsonl"\ntask = "repeat"\nscheduler = "local"\nafter.more = 1\nrepeat.times = {}'


@pytest.fixture
def call(tmp_path):
    info = tmp_path / "site/outside-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: outside\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[frhpc.tasks]\nrepeat = outside:Repeat\nbad = gone:X")
    (tmp_path / "site/outside.py").write_text(PLUGIN)
    (tmp_path / "job.toml").write_text(JOB.format(2))
    write_jsonl(tmp_path / "in.jsonl", [{"id": 1, "text": "ab"}, {"id": 2}])
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    return lambda *args, expect: frhpc(*args, expect=expect, cwd=tmp_path, env=environment)


def test_it_runs_is_checked_and_resumes_only_with_the_same_settings(call, tmp_path):
    call("submit", "--run", "run", "--wait", expect=1)
    assert read_jsonl(tmp_path / "run/results.jsonl")[0]["text"] == "ababab"
    assert "3 is too many" in call("check", "--here", expect=1).stdout
    (tmp_path / "job.toml").write_text(JOB.format(5))
    assert "repeat.times (2, now 5)" in call("resume", "run", "--retry-failed", expect=2).stderr


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("task=unheard", "repeat, train. Your own function is"),
        ("task=bad", "can't be loaded: ModuleNotFoundError"),
        ("aftre.more=1", "Did you mean 'after'?"),
        ("repeat.time=1", "[repeat]: unknown key 'time'"),
        ("repeat=1", "Expected a table"),
    ],
)
def test_a_slip_is_named(call, setting, words):
    assert words in call("submit", "--set", setting, expect=2).stderr
