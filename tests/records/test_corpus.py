"""A corpus loses no file, and its tables lose no field."""

import json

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


@pytest.mark.parametrize(
    ("glob", "kept"),
    [("b*", "a"), ("b*/*.txt", "a deep"), ("docs/**/deep.txt", "a c"), ("docs/b*", "a")],
)
def test_a_glob_to_leave_out_matches_no_folder_above_the_corpus(tmp_path, glob, kept):
    docs = tmp_path / "bob/docs"
    (docs / "books/old").mkdir(parents=True)
    for name in ("a", "books/c", "books/old/deep"):
        (docs / f"{name}.txt").write_text(name.rpartition("/")[2])
    assert [each["text"] for each in read_documents([docs], leave_out=[glob])] == kept.split()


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


@pytest.fixture
def read(tmp_path):
    def read(name, content, **told):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return list(read_documents([tmp_path / name], **told))

    return read


@pytest.mark.parametrize(
    "row",
    [
        {"id": "1", "question": "How long is leave?", "answer": "12 weeks"},
        {"sku": "P1", "name": "Aqua pump", "output": "500 W"},
        {"model": "Rover", "body": "saloon", "price": "9000"},
        {"name": "Shampoo", "content": "500 ml"},
    ],
)
def test_a_row_with_no_plain_text_is_read_whole(read, row):
    [document] = read("a.csv", ",".join(row) + "\n" + ",".join(row.values()))
    assert json.loads(document["text"]) == row


def test_an_object_keeps_what_stands_beside_its_list(read):
    company = {"company": "Acme", "offices": [{"city": "Oslo"}, {"city": "Lima"}]}
    assert [json.loads(document["text"]) for document in read("a.json", company)] == [company]
    pages = {"version": 2, "pages": [{"id": "p", "text": "It is red."}]}
    assert read("a.json", pages) == pages["pages"]
    outer = {"id": "a.json", "text": '{"owner": "Ann"}'}
    assert read("a.json", pages | {"owner": "Ann"}) == [*pages["pages"], outer]


def test_every_text_of_a_row_is_kept_unless_one_is_named(read):
    paper = {"id": "p", "abstract": "Short one.", "body": "All of it.", "limits": "It is small."}
    paper |= {"year": 2020}
    notes = []
    [document] = read("a.jsonl", paper, note=notes.append)
    assert document == {
        "id": "p",
        "text": "## abstract\n\nShort one.\n\n## body\n\nAll of it.\n\n## limits\n\nIt is small.",
        "metadata": {"year": 2020},
    }
    assert "metadata: year. To check against every field, use --corpus-text-field '*'" in notes[0]
    assert json.loads(read("a.jsonl", paper, text_field="*")[0]["text"]) == paper
    assert read("a.jsonl", paper, text_field="body")[0]["text"] == "All of it."
    with pytest.raises(InputError, match=r"--corpus-text-field\)\. Did you mean 'body'"):
        read("a.jsonl", paper, text_field="bodi")


@pytest.mark.parametrize(
    ("sections", "text"),
    [
        (["One.", "", "Two."], "One.\n\nTwo."),
        ('["One.", "Two."]', "One.\n\nTwo."),
        ("[1] is a note.", "[1] is a note."),
        ([{"heading": "Fees", "paragraphs": ["One.", "Two."]}], "## Fees\n\nOne.\n\nTwo."),
        ({"title": ["Fees"], "text": ["One."], "page": [3]}, '## Fees\n\n{"page": 3}\n\nOne.'),
    ],
)
def test_a_text_may_be_a_list_of_sections(read, sections, text):
    assert read("a.jsonl", {"text": sections}) == [{"id": "1", "text": text}]
