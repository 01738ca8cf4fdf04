"""Each of the model's turns in a chat is a record, with the conversation before it."""

import csv
import json

import pytest

from fr_hpc.errors import InputError
from fr_hpc.records import read_records
from fr_hpc.reports.scoring.gold import Gold
from tests.support import write_jsonl

ROLES = {"S": "system", "Q": "user", "A": "assistant"}
CALL = {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]}


def chat(names):
    return [{"role": ROLES[name[0]], "content": name} for name in names.split()]


def said(records):
    return [(record["id"], record.get("question"), record["text"]) for record in records]


@pytest.fixture
def read(tmp_path):
    return lambda *rows, **told: list(
        read_records([write_jsonl(tmp_path / "a.jsonl", rows)], **told)
    )


def test_the_last_turn_alone_has_the_id_the_claims_and_the_labels(read):
    shared = {"model": "m", "sources": ["d"], "contexts": [{"id": "p", "text": "P."}]}
    own = {"claims": ["C."], "gold_labels": ["supports"], "Gold_Sources": ["d"], "cut_off": True}
    row = {"id": "c", "messages": chat("S Q1 A1 Q2 A2 Q3 A3"), **shared, **own}
    first, second, last = read(row)
    shared["turn_of"] = "c"
    assert first == {"id": "c#1", "question": "Q1", "text": "A1", **shared}
    assert second == {
        "id": "c#2",
        "question": "Q2",
        "text": "A2",
        "earlier_turns": chat("Q1 A1"),
        **shared,
    }
    assert last == row | {"question": "Q3", "text": "A3", "earlier_turns": chat("Q1 A1 Q2 A2")}
    assert read(row, turns="last") == [last]
    assert read(row, need_text=False) == [row]


def test_labels_under_the_users_own_name_belong_to_the_last_turn(read):
    records = read({"messages": chat("Q1 A1 Q2 A2"), "wrong": True})
    gold = Gold(hallucinated_field="wrong")
    assert [gold.of(record["id"], record).hallucinated for record in records] == [None, True]


def test_a_greeting_turns_in_a_row_and_tool_calls(read):
    turns = [*chat("A1 Q1"), CALL, {"role": "tool", "content": "x"}, *chat("A2 A3 Q2 A4 Q3")]
    records = read({"id": "c", "messages": turns})
    assert said(records) == [
        ("c#1", None, "A1"),
        ("c#2", "Q1", "A2"),
        ("c#3", "Q1", "A3"),
        ("c", "Q2", "A4"),
    ]
    before = [None, chat("A1"), chat("A1"), chat("A1 Q1 A2 A3")]
    assert [record.get("earlier_turns") for record in records] == before


def test_a_chat_that_ends_without_a_text_still_gives_its_earlier_answers(read):
    first, last = read({"messages": [*chat("Q1 A1 Q2"), CALL]})
    assert (first["text"], first.get("request_error")) == ("A1", None)
    assert (last["text"], last["request_error"]) == ("", "The model's last turn has no text.")


def test_a_chat_beside_an_answer_gives_only_the_conversation(read):
    row = {"messages": chat("Q1 A1 Q2"), "response": "A2"}
    [record] = read(row)
    assert (record["text"], record["earlier_turns"]) == ("A2", chat("Q1 A1"))
    with pytest.raises(InputError, match="line 2: no text: the field 'response' is missing"):
        read(row, {"messages": chat("Q1 A1 Q2")})


def test_chats_without_ids_are_numbered_by_their_position(read):
    ids = [record["id"] for record in read(*[{"messages": chat("Q1 A1 Q2 A2")}] * 600)]
    assert ids == [id_ for number in range(1, 601) for id_ in (f"{number}#1", number)]


@pytest.mark.parametrize("order", [1, -1])
def test_a_clash_with_another_id_is_refused_with_both_lines(read, order):
    long = chat("Q1 A1 Q2 A2 Q3 A3")
    one, other = [{"id": "c", "messages": long}, {"id": "c#2", "messages": long[:2]}][::order]
    filler = [{"id": number, "messages": long} for number in range(600)]
    with pytest.raises(InputError, match=r"line 602: duplicate id 'c#2'.*line 600\..*ID#1"):
        read(*filler[1:], one, filler[0], other)
    assert len(read(one, other, turns="last")) == 2


def test_a_bad_row_is_named_by_its_own_line(read):
    row = {"messages": chat("Q1 A1 Q2 A2 Q3 A3")}
    with pytest.raises(InputError, match="line 2: 'claims' must"):
        read(row, row | {"claims": [3]}, row)


def test_the_records_of_a_long_chat_stay_small(read):
    turns = [turn | {"content": f"Start {'x' * 5000} end."} for turn in chat("Q A " * 500)]
    *earlier, last = read({"log": {"model": "m", "turns": turns}}, text_field="log.turns")
    assert len(earlier) == 499
    assert earlier[-1]["log"] == {"model": "m"}
    assert earlier[-1]["earlier_turns"] == last["earlier_turns"]
    cut = [turn["content"] for turn in last["earlier_turns"]]
    assert [(len(words), words[:5], words[-4:]) for words in cut] == [(2000, "Start", "end.")] * 6
    assert max(len(json.dumps(record)) for record in earlier) < 23_000


def test_a_plain_record_may_bring_its_earlier_turns(read):
    row = {"id": 1, "text": "A2"}
    assert read(row | {"earlier_turns": chat("S Q1 A1")})[0]["earlier_turns"] == chat("Q1 A1")
    assert read(row | {"earlier_turns": None}) == [row]
    for bad in ("Q1", ["Q1"], [{"role": "me", "content": "Q1"}], [{"role": "user", "content": 1}]):
        with pytest.raises(InputError, match=r"line 1: 'earlier_turns' must be a list .* item 1"):
            read(row | {"earlier_turns": bad})


def test_a_file_may_mix_chats_and_plain_records(read, tmp_path):
    plain, log = (
        {"id": "p", "question": "Q", "text": "A"},
        {"id": "c", "messages": chat("Q1 A1 A2")},
    )
    expected = [("p", "Q", "A"), ("c#1", "Q1", "A1"), ("c", "Q1", "A2")]
    assert said(read(plain, log)) == expected
    assert said(read(log, plain)) == [*expected[1:], expected[0]]
    with (tmp_path / "a.csv").open("w") as file:
        table = csv.DictWriter(file, [*plain, "messages"])
        table.writeheader()
        table.writerows([plain, log | {"messages": json.dumps(log["messages"])}])
    assert said(read_records([tmp_path / "a.csv"])) == expected
    with pytest.raises(InputError, match=r"line 2: .*Give all ids, or none"):
        read(plain, {"messages": log["messages"]})
    with pytest.raises(InputError, match=r"line 1: 'text' is blank.*put a plain one first"):
        read(log | {"text": None}, plain)
