"""Which files are read as what, and how a place in each is named."""

import pytest

from fr_hpc.errors import InputError
from fr_hpc.records import read_documents, read_records
from fr_hpc.records.positions import paged, position_in


@pytest.mark.parametrize(
    ("name", "advice"),
    [("a.bib", "name it .csv"), ("README", ".txt"), ("a.rtf", ".docx"), ("a.xml", "JATS")],
)
def test_an_unknown_kind_is_refused_by_name_and_left_out_of_a_folder(tmp_path, name, advice):
    (tmp_path / name).write_text("id,text\n1,It is red.\n")
    (tmp_path / "b.txt").write_text("It is tall.")
    with pytest.raises(InputError, match=f"isn't read as documents|{advice}") as refusal:
        list(read_documents([tmp_path / name]))
    assert advice in str(refusal.value)
    with pytest.raises(InputError, match="isn't read as records"):
        list(read_records([tmp_path / name]))
    notes = []
    assert [each["id"] for each in read_documents([tmp_path], note=notes.append)] == ["b.txt"]
    assert name in notes[0]


def test_json_shows_itself_under_any_name_but_a_documents(tmp_path):
    for name in ("run.log", "a.ipynb"):
        (tmp_path / name).write_text('{"text": "It is red."}\n', "utf-8-sig")
    assert [record["text"] for record in read_records([tmp_path / "run.log"])] == ["It is red."]
    with pytest.raises(InputError, match="--corpus"):
        list(read_records([tmp_path / "a.ipynb"]))


@pytest.mark.parametrize(
    ("name", "text", "position"),
    [
        ("notes/a.MD.gz", "One.\n\nHere.", "line 3"),
        ("a.pdf", paged(["One\ftwo.", "", "Here."]), "page 3"),
        ("a.pdf", paged(["Here."]), "page 1"),
        ("a.pdf", "As an older store has it.\n\nHere.", ""),
        ("a.html", "One.\n\nHere.", ""),
        ("leave", "One.\nHere.", "line 2"),
        ("faq.csv#2", "A row.\nHere.", ""),
    ],
)
def test_a_position_is_given_only_where_it_is_known(name, text, position):
    assert position_in(name, text, text.index("Here")) == position
