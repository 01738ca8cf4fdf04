import gzip

import pytest

from fr_hpc.errors import InputError
from fr_hpc.records import fingerprint, read_documents
from tests.support import write_jsonl
from tests.support.pdfs import pdf_of, words

HTML = """<title>The  tower</title><style>p {}</style><nav>Home <script>x()</script></nav>
<h1>Tower</h1><p>It is <b>12</b>&nbsp;m
tall &amp; r<i>e</i>d.<br>Really.<table><tr><td>Built<td>1901</table><script>y()</script>"""


def write_pdf(path, *pages):
    path.write_bytes(pdf_of(*(words(20, 200, text) for text in pages)))


def test_a_folder_gives_documents_by_relative_path_and_reports_the_rest(tmp_path):
    (tmp_path / "web").mkdir()
    (tmp_path / "web/tower.HTML").write_text(HTML)
    (tmp_path / "web/ru.htm").write_bytes('<meta charset="koi8-r"><p>Башня'.encode("koi8-r"))
    (tmp_path / "web/loop").symlink_to(tmp_path)
    (tmp_path / "notes.md").write_bytes("# Café\r\n\r\nIt is open.".encode("utf-16"))
    (tmp_path / "old.txt.gz").write_bytes(gzip.compress(b"It is old."))
    write_pdf(tmp_path / "paper.pdf", "It is red.", "", "It is tall.")
    write_pdf(tmp_path / "scan.pdf", "")
    left_out = {"blank.txt": " \n", "bad.pdf": "%PDF", "photo.png": "", ".hidden.txt": "No."}
    for name, text in {**left_out, "meta.json": '{"v": 1}'}.items():
        (tmp_path / name).write_text(text)

    notes = []
    assert list(read_documents([tmp_path], note=notes.append, leave_out=["bad.*", "scan.pdf"])) == [
        {"id": "meta.json", "text": '{"v": 1}'},
        {"id": "notes.md", "title": "Café", "text": "# Café\n\nIt is open."},
        {"id": "old.txt.gz", "text": "It is old."},
        {"id": "paper.pdf", "text": "It is red.\n\n\f\n\n\n\n\f\n\nIt is tall.\n\n\f"},
        {"id": "web/ru.htm", "text": "Башня"},
        {
            "id": "web/tower.HTML",
            "title": "The tower",
            "text": "# Tower\n\nIt is 12 m tall & red.  \nReally.\n\nBuilt; 1901",
        },
    ]
    for said in [*left_out, "scan.pdf", "1 of its 3 pages"]:
        assert said in "\n".join(notes)
    assert next(read_documents([tmp_path / "w*/t*.HTML"]))["id"] == "web/tower.HTML"
    with pytest.raises(InputError, match="No document"):
        list(read_documents([tmp_path / "blank.txt"]))


def test_a_beir_corpus(tmp_path):
    rows = [
        {"_id": 4983, "title": "Towers", "text": "It is red.", "metadata": {"url": "u"}, "n": 1},
        {"_id": "007", "title": "Only a title", "text": "", "metadata": {}},
        {"_id": "none", "title": "", "text": None},
    ]
    notes = []
    write_jsonl(tmp_path / "corpus.jsonl", rows)
    write_jsonl(tmp_path / "queries.jsonl", [{"_id": "q", "text": "Is it red?"}])
    assert list(read_documents([tmp_path], note=notes.append)) == [
        {"id": "4983", "title": "Towers", "text": "It is red.", "metadata": {"url": "u", "n": 1}},
        {"id": "007", "title": "Only a title", "text": "Only a title"},
    ]
    assert "line 3: the document 'none' gave no text" in notes[2]


def test_the_same_name_in_two_folders_is_a_duplicate(tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "x.txt").write_text("Text.")
    with pytest.raises(InputError, match=r"b/x.txt: duplicate id 'x.txt', first seen at .*a/x.txt"):
        list(read_documents([tmp_path / "a", tmp_path / "b"]))


def test_the_fingerprint_follows_what_is_read(tmp_path):
    (folder := tmp_path / "docs").mkdir()
    (folder / "a.txt").write_text("One.")
    before = fingerprint([folder])
    (folder / "photo.png").write_text("")
    folder = folder.rename(tmp_path / "moved")
    assert fingerprint([folder]) == before
    (folder / "a.txt").rename(folder / "b.txt")
    renamed = fingerprint([folder])
    (folder / "b.txt").write_text("Two.")
    assert len({before, renamed, fingerprint([folder])}) == 3
