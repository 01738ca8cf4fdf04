"""A corpus loses no file, and its tables lose no field."""

import pytest
from click.testing import CliRunner

from fr_hpc.cli import index
from fr_hpc.errors import InputError
from fr_hpc.records import fingerprint, read_documents


def test_files_that_cannot_be_read_stop_a_corpus_until_they_are_left_out(tmp_path):
    (docs := tmp_path / "docs").mkdir()
    for name, content in {"a.txt": b"Fine.", "b [1].txt": b"caf\xe9", "c.json": b"{"}.items():
        (docs / name).write_bytes(content)
    stopped = CliRunner().invoke(index.command, [str(docs), "--store", str(tmp_path / "kb")])
    assert not (tmp_path / "kb").exists()
    assert f"--leave-out '{docs}/b [1].txt' --leave-out {docs}/c.json" in str(stopped.exception)
    with pytest.raises(InputError, match=r"c\.json"):
        list(read_documents([docs], leave_out=["b [1].txt", "son"]))
    for names in ([f"{docs}/b [1].txt", "./docs/c.json"], ["b*", "*.json"]):
        notes = []
        [document] = read_documents([docs], leave_out=names, note=notes.append)
        assert document["id"] == "a.txt"
        assert notes == ["Files left out, as you asked: b [1].txt, c.json"]


def test_the_fingerprint_follows_names_and_settings(tmp_path):
    (tmp_path / "a.json").write_text('{"wifi": true}')
    prints = {fingerprint([tmp_path])}
    (tmp_path / "a.json").rename(tmp_path / "b.json")
    for told in ({}, {"text_field": "wifi"}, {"encoding": "cp1252"}, {"leave_out": ["b.json"]}):
        prints.add(fingerprint([tmp_path], **told))
    assert len(prints) == 5


@pytest.mark.parametrize(
    ("start", "saved", "named"),
    [
        ('<meta charset="iso-8859-1">', "cp1252", "cp1251"),  # browsers read that label so
        ('<meta charset="iso-8859-1">', "utf-8", None),
        ('<?xml version="1.0" encoding="macintosh"?>', "mac_roman", None),
        ('<meta charset="utf-8">', "cp1252", "cp1252"),
    ],
)
def test_a_page_is_read_as_it_declares(tmp_path, start, saved, named):
    (tmp_path / "a.html").write_text(f"{start}<p>A café – €5</p>", saved)
    assert next(read_documents([tmp_path], encoding=named))["text"] == "A café – €5"
