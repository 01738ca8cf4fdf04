import copy
import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fr_hpc.errors import InputError
from fr_hpc.records import read_records, seen
from fr_hpc.records.columns import Columns
from fr_hpc.records.forms import Form, TaskForm
from fr_hpc.records.names import RECORD_COLUMNS, Wanted
from fr_hpc.records.rows import BadRow
from fr_hpc.records.turns import TurnsForm
from tests.support import write_jsonl


@pytest.fixture
def read(tmp_path):
    return lambda *rows, **options: list(
        read_records([write_jsonl(tmp_path / "a.jsonl", rows)], **options)
    )


def test_usual_names_are_mapped_and_the_choice_is_told(read):
    notes = []
    [record] = read({"_ID": 7, "Prompt": "Q?", "OUTPUT": "A.", "Model": "m"}, note=notes.append)
    assert record == {"id": 7, "question": "Q?", "text": "A.", "Model": "m"}
    assert notes[0].endswith("id from '_ID', text from 'OUTPUT', question from 'Prompt'.")


def test_a_doubt_is_settled_by_a_flag_and_no_field_is_lost(read):
    row = {"id": 1, "key": "k", "response": "R.", "answer": "A."}
    with pytest.raises(InputError, match=r"'response' or 'answer'.*--text-field"):
        read(row)
    assert read(row | {"text": "T."}, text_field="Response", id_field="key") == [
        {"id": "k", "text": "R.", "answer": "A.", "original_id": 1, "original_text": "T."}
    ]
    with pytest.raises(InputError, match="Did you mean 'response'"):
        read(row, text_field="responce")
    assert read(*[{"doc_id": "d", "text": ""}] * 2, id_field="#")[1] == {
        "id": 2,
        "doc_id": "d",
        "text": "",
    }


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"id": "1", "text": "b"}, r"duplicate id '1', first seen at .*a.jsonl, line 1"),
        ({"id": 2, "answer": "b"}, "no text"),
        ({"id": 2, "text": None}, "'text' is null"),
        ({"id": 2, "text": ["b"]}, "'text' is a list"),
        ({"text": "b"}, "no id"),
        ({"id": "", "text": "b"}, "is empty"),
        ({"id": True, "text": "b"}, "text or a whole number"),
        ({"id": 1.5, "text": "b"}, "text or a whole number"),
        ({"id": 2, "text": "b", "question": {}}, "'question' must be text"),
        ({"id": 2, "text": "b", "sources": [{"url": "u"}]}, "'sources' must be a list of"),
        ({"id": 2, "text": "b", "claims": ["a", 3]}, "'claims' .* item 2 is a number"),
        ({"id": 2, "text": "b", "claims": '["cut'}, "'claims' starts like a list"),
        ({"id": 2, "text": "b", "contexts": [7]}, "'contexts' must be a list of"),
    ],
)
def test_a_bad_record_is_named_with_file_and_line(read, second, message):
    with pytest.raises(InputError, match=rf"a\.jsonl, line 2: .*{message}"):
        read({"id": 1, "text": "a"}, second)


def test_records_before_a_bad_one_come_out_so_that_a_limit_can_stop_short_of_it(tmp_path):
    for bad in ("{", '{"id": 1, "text": ""}', '{"id": 3}'):
        (tmp_path / "a.jsonl").write_text('{"id": 1, "text": "a"}\n' + bad)
        assert list(itertools.islice(read_records([tmp_path]), 1)) == [{"id": 1, "text": "a"}]


def test_a_repeat_is_found_far_from_the_first_and_a_shared_hash_is_no_repeat(read, monkeypatch):
    rows = [{"id": f"r{n}", "text": "a" * 500} for n in range(1000)]
    with pytest.raises(InputError, match=r"line 1001: duplicate id 'r3', .* line 4\."):
        read(*rows, rows[3])
    monkeypatch.setattr(seen, "hash", len, raising=False)
    assert read(*rows[:20]) == rows[:20]


def test_numbers_run_on_over_the_files_of_a_glob(tmp_path):
    folder = tmp_path / "runs [new]"
    folder.mkdir()
    (folder / "part-2.csv").write_text("answer\nc\n")
    write_jsonl(folder / "part-1.jsonl", [{"text": "a"}, {"text": "b"}])
    found = read_records([folder / "part-*", folder / "part-2.csv"])
    assert [(r["id"], r["text"]) for r in found] == [(1, "a"), (2, "b"), (3, "c")]
    with pytest.raises(InputError, match="No file matches"):
        list(read_records([folder / "*.parquet"]))


def test_factreasoner_records(read):
    atoms = [{"id": "a0", "text": "It is red.", "label": "S", "contexts": ["c0"]}]
    context = {"id": "c0", "title": "Tower", "text": "", "snippet": "A red tower.", "link": "l"}
    first, second = read(
        {"input": "Q?", "output": "A.", "topic": "t", "atoms": atoms, "contexts": [context]},
        {"input": "Q?", "output": "B.", "atoms": []},
    )
    assert first == {
        "id": 1,
        "question": "Q?",
        "text": "A.",
        "claims": ["It is red."],
        "contexts": [{"id": "c0", "title": "Tower", "text": "A red tower.", "link": "l"}],
        "topic": "t",
        "atoms": atoms,
    }
    assert "claims" not in second


def test_ragas_records(read):
    row = {"user_input": "Q?", "response": "A.", "retrieved_contexts": ["P.", "[2] R."]}
    first, second = read(row, row | {"retrieved_context_ids": [4, 9]})
    assert first["question"] == "Q?"
    assert first["contexts"] == [
        {"id": "context-1", "text": "P."},
        {"id": "context-2", "text": "[2] R."},
    ]
    assert [context["id"] for context in second["contexts"]] == ["4", "9"]


def test_near_misses_of_the_normal_form(read):
    chat = [{"role": "user", "content": "Q?"}]
    row = {"id": 12.0, "text": "", "prompt": chat, "sources": [7], "claims": "[1] It is red."}
    assert read(row | {"contexts": None}) == [
        row | {"id": 12, "question": "Q?", "sources": ["7"], "claims": ["[1] It is red."]}
    ]


def test_a_users_task_gets_any_object_with_the_usual_names_added(read):
    odd = {"id": 1, "text": 5, "claims": {"n": 2}, "contexts": ["kept"]}
    assert read(odd, need_text=False) == [odd]
    assert read({"Prompt": "Q?", "response": "A."}, {"n": 2}, need_text=False) == [
        {"id": 1, "question": "Q?", "text": "A.", "Prompt": "Q?", "response": "A."},
        {"id": 2, "n": 2},
    ]
    doubt = {"id": 1, "response": "R.", "answer": "A."}
    assert read(doubt, need_text=False) == [doubt]


def test_a_users_task_keeps_blank_cells(tmp_path):
    (tmp_path / "a.csv").write_text("id,question,sources\n1,,a;b\n")
    [record] = read_records([tmp_path], need_text=False)
    assert record == {"id": "1", "question": "", "sources": ["a", "b"]}


VALUES = st.sampled_from(["a", "a", "", 7, None, [], ["a"], [""], [7], {"text": "a"}])
FIELDS = st.sampled_from(["question", "prompt", "sources", "claims", "atoms", "contexts", "Text"])


@settings(max_examples=300)
@given(
    st.sampled_from([("id", "text"), ("_id", "output"), ("n", "text"), ("id", "answer")]),
    st.lists(st.dictionaries(FIELDS, VALUES, max_size=2), min_size=1, max_size=2),
    st.sampled_from([TurnsForm, TaskForm]),
    st.sampled_from([{}, {"text_field": "prompt"}, {"id_field": "#"}]),
)
def test_the_fast_path_gives_what_the_slow_one_would(names, extras, form, told):
    rows = [{names[0]: n, names[1]: "a", **extra} for n, extra in enumerate(extras)]
    wanted = Wanted(RECORD_COLUMNS, need_text=form is TurnsForm, **told)
    outcomes = []
    for normal_rows in (form.normal_rows, Form.normal_rows):
        try:
            made = form(Columns(wanted, rows[0]), "json", None)
            outcomes.append(list(normal_rows(made, copy.deepcopy(rows), 1)))
        except BadRow as problem:
            outcomes.append(str(problem))
    assert outcomes[0] == outcomes[1]
