"""Kills, rival writers, damage, and stores written by other versions."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fr_hpc import LocalVectorDB, StoreError
from fr_hpc.store import Document, arrays, database, manifest
from fr_hpc.store.build import build_store
from tests.support import ROOT

PRELUDE = """
import os, signal, sys
from fr_hpc import LocalVectorDB
from fr_hpc.store.build import build_store
from tests.store import word_model
word_model.install()
"""
# For each line read, a copy of this process does the write and is killed at that file operation.
KILLED_WRITER = """
import scipy.sparse
for line in sys.stdin:
    left = int(line)
    def count(event, _):
        global left
        if event in ("open", "os.rename", "os.link", "os.remove", "os.mkdir"):
            if (left := left - 1) < 0:
                os.kill(os.getpid(), signal.SIGKILL)
    if not (child := os.fork()):
        sys.addaudithook(count)
        exec(sys.argv[2])
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


def start(program, *arguments, **options):
    command = [sys.executable, "-c", PRELUDE + program, *map(str, arguments)]
    return subprocess.Popen(command, cwd=ROOT, text=True, **options)


def contents(path):
    hits = LocalVectorDB(path, create=False).query("old new", k=100)
    return {hit.document_id: hit.content for hit in hits}


def files(path):
    return {file: file.stat().st_mtime_ns for file in [path, *path.rglob("*")]}


@pytest.mark.parametrize(
    "write",
    [
        "LocalVectorDB(sys.argv[1]).upsert(['new', 'new'], ids=['a', 'b'])",
        "build_store(sys.argv[1], [{'id': i, 'text': 'new'} for i in 'ab'], "
        "embedding_model=word_model.NAME)",
    ],
    ids=["upsert", "build"],
)
def test_a_write_killed_at_any_step_leaves_the_old_store_or_the_new(store, tmp_path, write):
    store.upsert("old", ids="a")
    copy, seen = tmp_path / "copy", []
    with start(KILLED_WRITER, copy, write, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        for step in itertools.count():
            shutil.copytree(store.path, copy)
            print(step, file=writer.stdin, flush=True)
            status = int(writer.stdout.readline())
            seen.append(contents(copy))
            LocalVectorDB(copy).upsert("later", ids="c")
            assert contents(copy) == {**seen[-1], "c": "later"}
            shutil.rmtree(copy)
            if status != -signal.SIGKILL:
                break
    assert status == 0 and step > 8
    assert [state for state, _ in itertools.groupby(seen)] == [
        {"a": "old"},
        {"a": "new", "b": "new"},
    ]


def test_writers_in_several_processes_lose_nothing(tmp_path, words_model):
    program = """
store = LocalVectorDB(sys.argv[1], embedding_model=word_model.NAME)
for n in range(15):
    store.upsert("new", ids=f"{sys.argv[2]}{n}")
"""
    writers = [start(program, tmp_path / "kb", name) for name in "abc"]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert set(contents(tmp_path / "kb")) == {f"{name}{n}" for name in "abc" for n in range(15)}


@pytest.mark.parametrize("rival_writes", [1, 20], ids=["its number is taken", "and swept away"])
def test_a_writer_that_is_overtaken_starts_again(store, monkeypatch, rival_writes):
    rival, create_once = LocalVectorDB(store.path), manifest.create_once

    def overtaken(*arguments):
        monkeypatch.setattr(manifest, "create_once", create_once)
        for n in range(rival_writes):
            rival.upsert("old", ids=n)
        return create_once(*arguments)

    monkeypatch.setattr(manifest, "create_once", overtaken)
    store.upsert("new", ids="slow")
    assert set(contents(store.path)) == {"slow", *map(str, range(rival_writes))}


def test_threads_share_one_store(store):
    def write_and_read(n):
        store.upsert(f"item{n}", ids=n)
        LocalVectorDB(store.path)
        return store.query(f"item{n}", k=1)[0].document_id

    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(write_and_read, range(30))) == [str(n) for n in range(30)]


@pytest.mark.parametrize("mapped", [False, True])
def test_an_open_reader_survives_a_rebuild(store, monkeypatch, mapped):
    if mapped:
        monkeypatch.setattr(arrays, "MAPPED_FROM_BYTES", 0)
        monkeypatch.setattr(manifest, "MAPPED_FROM_BYTES", 0)
    store.upsert("old", ids="a")
    (old_file,) = (store.path / "data").iterdir()
    reader = LocalVectorDB(store.path)
    build_store(store.path, [{"id": "b", "text": "new"}], embedding_model=store.embedder.model)
    assert old_file.exists() == mapped  # NFS would take a mapped file from under the reader

    monkeypatch.setattr(manifest, "_RETIRED_S", 0)
    store.upsert("new", ids="c")
    assert not old_file.exists()
    assert [hit.content for hit in reader.query("old new")] == ["old"]


def test_a_writer_notices_a_rebuild_with_another_model(store):
    build_store(store.path, [], embedding_model="other/model")
    with pytest.raises(StoreError, match="other/model"):
        store.upsert("text")


def test_reading_writes_nothing(store):
    store.upsert("old", ids="a")
    before = files(store.path)
    assert LocalVectorDB(store.path).query("old")
    assert files(store.path) == before


def test_a_full_disk_is_explained_and_leaves_the_store(store, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    store.upsert("old", ids="a")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(StoreError, match=r"Can't write to the store .*No space left"):
        store.upsert("new", ids="a")
    assert contents(store.path) == {"a": "old"}


def test_many_small_writes_stay_small(store, monkeypatch):
    rewritten, edit = [], database.edit

    def counting(snapshot, *arguments):
        changed = edit(snapshot, *arguments)
        rewritten.extend(
            p.documents for p in changed.parts if p.file not in snapshot.manifest.files
        )
        return changed

    monkeypatch.setattr(database, "edit", counting)
    for n in range(200):
        store.upsert(f"version {n}", ids=n % 100)
    assert (len(store), store.get(7).content) == (100, "version 107")
    assert len(files(store.path)) < 25
    assert sum(rewritten) < 200 * 8


@pytest.mark.parametrize("other", ["thesis.tex", "data/results.csv", "manifests/pod.yaml"])
def test_a_folder_of_other_things_is_left_alone(tmp_path, other):
    (tmp_path / other).parent.mkdir(exist_ok=True)
    (tmp_path / other).write_text("mine")
    before = files(tmp_path)
    for place, message in ((tmp_path, "holds other things"), (tmp_path / other, "is a file")):
        with pytest.raises(StoreError, match=message):
            LocalVectorDB(place)
        with pytest.raises(StoreError, match=message):
            build_store(place, [{"id": "a", "text": "text"}])
    assert files(tmp_path) == before


def test_a_newer_format_is_neither_read_nor_replaced(store):
    (store.path / "manifests" / f"{99:012}.json").write_text(json.dumps({"format": 2}))
    for use in (LocalVectorDB, lambda path: build_store(path, []), lambda _: store.upsert("x")):
        with pytest.raises(StoreError, match=r"format 2, which is newer .* Upgrade"):
            use(store.path)


@pytest.mark.parametrize(
    ("folder", "kept"), [("data", None), ("data", 0), ("data", 40), ("data", -1), ("manifests", 20)]
)
def test_a_missing_or_cut_file_is_reported(store, folder, kept):
    store.upsert("text")
    file = max((store.path / folder).iterdir())
    file.unlink() if kept is None else file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(StoreError, match=f"is damaged: {folder}/{file.name}"):
        LocalVectorDB(store.path)


def test_a_store_of_format_1_still_opens_and_takes_writes(tmp_path, words_model):
    """Never write this store again: it stands for those on users' disks."""
    store = LocalVectorDB(shutil.copytree(Path(__file__).parent / "format-1", tmp_path / "kb"))
    assert len(store) == 3 and "deleted" not in store
    assert store.get("café") == Document(
        "café", "Crème brûlée is baked.", "Sweets", {"title": "Sweets"}
    )
    found = store.query_many(["baking creme", "首都", "sweet"], search_type="keyword")
    assert [[hit.id for hit in hits] for hits in found] == [["café:0"], ["tokyo:0"], ["café:0"]]
    (hit,) = store.query("Owls hunt at night.", search_type="vector", k=1)
    assert (hit.id, hit.score) == ("owls:0", pytest.approx(1, abs=1e-4))
    store.upsert(["one", "two", "three"])
    assert len(store) == 6 and store.query("首都", search_type="keyword")
