"""Nothing that frhpc writes is open to more people than what it was made from."""

import json
import os
import stat
import struct
from pathlib import Path

import pytest

from fr_hpc.access import NOBODY, Access, keep_within, readers_of
from fr_hpc.files import made_from, publish
from tests.reports.rows import SUPPORTED, UNRELATED, result_row
from tests.store import word_model
from tests.support import call, write_jsonl

USER, GROUP, COLLEAGUE, TEAM = 2, 8, 4321, 8765
RECORD = {"text": "It is red.", "contexts": ["It is red."]}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    usual = os.umask(0o022)
    yield
    os.umask(usual)


def saved(name, mode, rows=(RECORD,)):
    (path := Path(name)).parent.mkdir(exist_ok=True)
    write_jsonl(path, rows).chmod(mode)
    return path


def set_acl(path, *, named, group=0, others=0, attribute="access"):
    entries = [(1, 7, -1), *named, (4, group, -1), (16, 7, -1), (32, others, -1)]
    packed = b"".join(struct.pack("<HHi", *entry) for entry in sorted(entries))
    try:
        os.setxattr(path, f"system.posix_acl_{attribute}", struct.pack("<I", 2) + packed)
    except (OSError, AttributeError):
        pytest.skip("this file system has no POSIX ACLs")


def dry_run(*flags):
    call("submit", "--input", "in.jsonl", "--run", "run", "--scheduler=local", "--dry-run", *flags)
    Path("run/logs/later.log").touch()  # as a scheduler or a script would


def readers_in(*paths):
    files = [file for path in map(Path, paths) for file in (path, *path.rglob("*"))]
    return {Access.of(file).who_may(os.R_OK) for file in files}


@pytest.mark.parametrize(("mode", "readers"), [(0o600, NOBODY), (0o604, NOBODY), (0o644, None)])
def test_a_run_is_as_open_as_its_input(mode, readers):
    saved("in.jsonl", mode)
    dry_run()
    assert readers_in("run") == {readers}


def test_a_closed_folder_above_the_input_counts_unless_the_run_is_in_it_too():
    source = saved("home/in.jsonl", 0o644)
    Path("home").chmod(0o700)
    Path("link.jsonl").symlink_to(source)
    assert readers_of([source], Path("run")) == NOBODY
    assert readers_of([Path("link.jsonl")], Path("run")) == NOBODY
    assert readers_of([source], Path("home/run")) is None


@pytest.mark.skipif(os.getuid() != 0, reason="giving a file to any group needs root")
@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o640), (0o002, 0o640), (0o077, 0o600)])
def test_the_inputs_group_can_read_the_run_and_gains_nothing(umask, mode):
    os.chown(saved("in.jsonl", 0o660), -1, TEAM)
    os.umask(umask)
    dry_run()
    assert readers_in("run") == {frozenset({(GROUP, TEAM)} if mode & 0o040 else ())}
    assert stat.S_IMODE(Path("run/input.jsonl").stat().st_mode) == mode


def test_a_team_that_shares_by_acl_keeps_its_runs_and_no_one_else_gets_them():
    team = [(USER, 7, COLLEAGUE), (GROUP, 7, TEAM)]
    set_acl(".", named=[*team, (USER, 5, 99)], attribute="default")
    set_acl(saved("in.jsonl", 0o600), named=team)
    dry_run()
    assert readers_in("run") == {frozenset({(USER, COLLEAGUE), (GROUP, TEAM)})}
    assert Access.of(Path("run/logs/later.log")).parties[USER, COLLEAGUE] == 6


def test_a_user_who_is_refused_by_name_gets_no_way_in():
    set_acl(source := saved("in.jsonl", 0o644), named=[(USER, 0, COLLEAGUE)], group=4, others=4)
    assert readers_of([source], Path("run")) == NOBODY


def test_without_acls_the_folder_guards_the_run(monkeypatch):
    monkeypatch.delattr(os, "setxattr", raising=False)
    saved("in.jsonl", 0o600)
    dry_run()
    assert stat.S_IMODE(Path("run").stat().st_mode) == 0o700
    assert readers_in("run/input.jsonl") == {NOBODY}


def test_a_private_corpus_closes_its_store_and_every_run_that_quotes_it(monkeypatch):
    monkeypatch.setitem(word_model.embedding._models, (word_model.NAME, None), word_model.Model())
    saved("in.jsonl", 0o644)
    corpus = saved("docs/a.jsonl", 0o644, [{"id": "a", "text": "It is red."}])
    index = ("index", "docs", "--store", "kb", "--embedding-model", word_model.NAME)
    saved("docs/.hidden", 0o600)
    call(*index)
    assert readers_in("kb") == {None}
    corpus.chmod(0o600)
    call(*index)
    assert readers_in("kb") == {NOBODY}
    for flags in (("--store", "kb"), ("--corpus", "docs")):
        dry_run(*flags)
        assert readers_in("run") == {NOBODY}
        Path("run").rename(flags[0].strip("-"))


def test_all_that_is_made_from_a_private_run_is_private():
    saved("in.jsonl", 0o600)
    dry_run()
    labels = [{"gold_labels": ["supports", "unrelated"], "claims": ["a", "b"]}] * 20
    rows = [result_row(str(n), [SUPPORTED, UNRELATED], **gold) for n, gold in enumerate(labels)]
    write_jsonl(Path("run/results.jsonl"), rows)
    for name in ("page.html", "claims.csv", "claims.parquet", "junit.xml"):
        call("report", "run", "--out", f"out/{name}")
    call("compare", "run", "--out", "out/table.md", "--out", "out/method.json")
    call("label", "run", "--sheet", "out/sheet.csv")
    call("label", "run", "--out", "out/labels.jsonl", input="sq")
    call("calibrate", "run", "--out", "out/fit.json")
    call("gather", "run", "--set", "factcheck.min_grounding_score=0.8", expect=None)
    assert len(written := list(Path("out").iterdir())) == 9
    assert readers_in("run", *written) == {NOBODY}
    assert json.loads(Path("out/fit.json").read_text())


def test_a_file_that_the_user_closed_stays_closed_when_it_is_written_again():
    out = saved("labels.jsonl", 0o600)
    with made_from([saved("in.jsonl", 0o644)]):
        publish(out, b"new")
    assert readers_in(out) == {NOBODY}


def test_an_open_folder_that_cannot_be_closed_is_refused(monkeypatch):
    def refuse(*_):
        raise PermissionError(1, "Operation not permitted")

    Path("open").mkdir()
    Path("closed").mkdir(0o700)
    monkeypatch.setattr(Path, "chmod", refuse)
    keep_within(Path("closed"), NOBODY)
    with pytest.raises(Exception, match="open is open to people who can't read your files"):
        keep_within(Path("open"), NOBODY)


def test_a_colleagues_private_run_and_store_are_passed_over(monkeypatch):
    saved("in.jsonl", 0o644)
    saved("docs.jsonl", 0o644, [{"text": "It is red."}])
    dry_run("--corpus", "docs.jsonl")
    theirs = json.loads(Path("run/run.json").read_text())["job"]["tables"]["factcheck"]["stores"][0]
    Path(theirs).mkdir(parents=True)
    closed = {Path(theirs), Path("run").absolute()}
    monkeypatch.setattr(
        os, "access", lambda p, way: way != os.X_OK or Path(p).absolute() not in closed
    )
    dry_run("--corpus", "docs.jsonl")
    assert theirs not in Path("run/run.json").read_text()
    assert "There are no runs" in call("status").stderr
