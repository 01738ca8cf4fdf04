"""Logs and other tools' files are read as they are."""

import csv
import json
import re
import shlex

import pyarrow as pa
import pytest

from fr_hpc.errors import InputError
from fr_hpc.records import read_documents, read_prompts, read_records
from tests.support import write_jsonl


@pytest.fixture
def read(tmp_path):
    def read(*rows, reader=read_records, **options):
        return list(reader([write_jsonl(tmp_path / "a.jsonl", rows)], **options))

    return read


def chat(*turns, speaker="role", words="content"):
    return [{speaker: role, words: content} for role, content in turns]


def texts(record):
    return [context["text"] for context in record.get("contexts", [])]


EARLIER = [("system", "Be brief."), ("user", "Hi"), ("assistant", "Hello")]
PARTS = [
    {"type": "thinking", "thinking": "Hm."},
    {"type": "text", "text": "It is "},
    {"type": "text", "text": "red", "citations": []},
    {"type": "text", "text": "."},
]
ASKED = [{"type": "image_url", "image_url": {}}, {"type": "text", "text": "Q?"}]
TOOL_USE = [("assistant", None), ("tool", "x"), ("user", [{"type": "tool_result", "content": "x"}])]
SAID = {"role": "assistant", "content": "It is red."}
COMPLETION = {"choices": [{"message": SAID, "finish_reason": "stop"}]}
LOGS = {
    "texts": {"messages": chat(*EARLIER, ("user", "Q?"), ("assistant", "It is red."))},
    "parts": {"messages": chat(("user", ASKED), *TOOL_USE, ("assistant", PARTS), ("user", "Ok"))},
    "first prompt": {"prompt": "Hi", "messages": [*chat(*EARLIER, ("user", "Q?")), SAID]},
    "bare": [*chat(("user", "Q?")), SAID],
    "sharegpt": {
        "conversations": chat(("human", "Q?"), ("gpt", "It is red."), speaker="from", words="value")
    },
    "own name": {
        "messages": chat(*EARLIER, ("user", "Q?"), ("Vicuna", "It is red."), ("tool", "x"))
    },
    "by column": {"conversations": {"from": ["human", "gpt"], "value": ["Q?", "It is red."]}},
    "in a cell": {"messages": json.dumps([*chat(("user", "Q?")), SAID])},
    "answer apart": {"messages": chat(*EARLIER, ("user", "Q?")), "response": "It is red."},
    "request and reply": {"request": {"messages": chat(("user", "Q?"))}, "response": COMPLETION},
    "reply": {"question": "Q?", **COMPLETION},
}


@pytest.mark.parametrize("name", LOGS)
def test_a_chat_gives_the_models_last_turn_and_the_users_before_it(read, tmp_path, name):
    [record] = read(LOGS[name], turns="last")
    assert (record["text"], record["question"]) == ("It is red.", "Q?")
    if name != "bare":
        (tmp_path / "a.json").write_text(json.dumps(LOGS[name], indent=1))
        assert list(read_records([tmp_path / "a.json"]))[-1] == record


def test_a_chat_without_an_answer_is_marked_and_an_earlier_answer_is_not_taken(read):
    unanswered, silent = read(
        {"messages": chat(("user", "Q?"))},
        {"messages": chat(*EARLIER, ("user", "Q?"), ("assistant", None))},
        turns="last",
    )
    assert unanswered["text"] == silent["text"] == ""
    assert "no turn" in unanswered["request_error"]
    assert "no text" in silent["request_error"]


def openai(name, body, status=200):
    return {"id": "batch_req", "custom_id": name, "response": {"status_code": status, "body": body}}


def anthropic(name, kind, **result):
    return {"custom_id": name, "result": {"type": kind, **result}}


def test_batch_output(read):
    message = {"type": "message", "role": "assistant", "content": PARTS}
    rows = [
        {"id": "batch_req", "custom_id": "a", "response": None, "error": {"message": "Expired."}},
        openai("b", {"error": {"message": "Too long."}}, 400),
        anthropic("c", "errored", error={"type": "error", "error": {"message": "Overloaded."}}),
        anthropic("d", "canceled"),
        openai("e", COMPLETION),
        openai("f", {"output": [{"type": "reasoning", "summary": []}, message]}),
        openai("g", {"choices": [{"text": "It is red.", "finish_reason": "length"}]}),
        anthropic("h", "succeeded", message=message | {"stop_reason": "max_tokens"}),
    ]
    records = read(*rows)
    assert [record["id"] for record in records] == list("abcdefgh")
    for record, cause in zip(records, ["Expired", "Too long", "Overl", "canceled"], strict=False):
        assert cause in record["request_error"]
    assert [record["text"] for record in records] == [""] * 4 + ["It is red."] * 4
    assert [record["id"] for record in records if record.get("cut_off")] == ["g", "h"]
    named = read(*rows[:5], text_field="response.body.choices.0.message.role")
    assert [record["text"] for record in named] == [""] * 4 + ["assistant"]


PASSAGES = [{"doc_id": "7", "title": "T", "text": "P."}, {"doc_id": "9", "text": "R."}]
RAG = {
    "ragas": {
        "user_input": "Q?",
        "response": "A.",
        "reference": "Ideal.",
        "reference_contexts": ["Ideal."],
        "retrieved_contexts": ["P.", "R."],
    },
    "deepeval": {
        "input": "Q?",
        "actual_output": "A.",
        "expected_output": "Ideal.",
        "context": ["Ideal."],
        "retrieval_context": "P.|R.",
    },
    "deepeval run": {
        "testCases": [{"input": "Q?", "actualOutput": "A.", "retrievalContext": ["P.", "R."]}],
        "metricsScores": [{"metric": "m"}],
    },
    "ragchecker": {
        "results": [
            {
                "query_id": "q",
                "query": "Q?",
                "gt_answer": "Ideal.",
                "response": "A.",
                "retrieved_context": PASSAGES,
            }
        ]
    },
    "refchecker": [{"question": "Q?", "response": "A.", "reference": ["P.", "R."]}],
    "alce": {
        "args": {"shot": 2},
        "data": [
            {
                "question": "Q?",
                "answer": "Ideal.",
                "claims": ["I."],
                "output": "A.",
                "docs": PASSAGES,
            }
        ],
    },
}


@pytest.mark.parametrize("name", RAG)
def test_what_was_retrieved_is_taken_and_never_the_ideal(tmp_path, name):
    (tmp_path / "a.json").write_text(json.dumps(RAG[name]))
    [record] = read_records([tmp_path], need_contexts=True)
    assert (record["text"], record["question"], texts(record)) == ("A.", "Q?", ["P.", "R."])
    assert record["id"] == ("q" if name == "ragchecker" else 1)
    assert "claims" not in record


def test_the_ideal_is_not_taken_where_nothing_was_retrieved(read):
    for name, retrieved in (("ragas", "retrieved_contexts"), ("deepeval", "retrieval_context")):
        row = {key: value for key, value in RAG[name].items() if key != retrieved}
        assert texts(read(row, need_contexts=True)[0]) == []
    notes = []
    assert texts(read(*RAG["refchecker"], note=notes.append)[0]) == []  # there is a corpus
    assert "--contexts-field reference" in notes[0]


NESTED = {"in": {"q": "Q?"}, "out": {"gens": ["The first answer.", "B."]}, "hits": [{"t": "P."}]}


def test_dotted_paths_reach_into_json_and_into_cells(read, tmp_path):
    told = {"text_field": "out.gens.-1", "question_field": "in.q", "contexts_field": "hits.t"}
    notes = []
    [record] = read(NESTED, **told, note=notes.append)
    assert (record["text"], record["question"], texts(record)) == ("B.", "Q?", ["P."])
    assert record["out"] == NESTED["out"]
    assert "text from 'out.gens.-1', question from 'in.q', contexts from 'hits.t'" in notes[0]
    with (tmp_path / "a.csv").open("w") as file:
        csv.writer(file).writerows([NESTED, map(json.dumps, NESTED.values())])
    assert next(read_records([tmp_path / "a.csv"], **told))["text"] == "B."
    with pytest.raises(InputError, match=r"line 2: .*'out.gens.-1' is missing"):
        read(NESTED, NESTED | {"out": {"gens": []}}, **told)


@pytest.mark.parametrize(
    ("row", "told"),
    [
        (NESTED, {}),
        (NESTED, {"text_field": "out.gen.0"}),
        (NESTED, {"text_field": "out"}),
        ({"response": {"my words": "The first answer."}}, {}),
        ({"response": "The first answer.", "answer": "B."}, {}),
    ],
)
def test_in_doubt_the_message_has_a_flag_that_works(read, row, told):
    with pytest.raises(InputError) as error:
        read(row, **told)
    [field] = shlex.split(re.search(r"as in --text-field (.*)\.$", str(error.value))[1])
    assert read(row, text_field=field)[0]["text"] == "The first answer."


@pytest.mark.parametrize(
    "whole",
    [
        {"prompt_text": "A long prompt, longer than any answer?", "gens": ["A.", "B.", "C."]},
        {
            "run": {
                "items": [{"ask": "A long question?", "said": said} for said in ("A.", "B.", "C.")]
            }
        },
        {"question": "Q?", "outputs": {"small": "A.", "large": "B.", "ours": "C."}},
        {"q1": "A.", "q2": "B.", "q3": "C."},
        {"id": 7, "answer": [{"text": "A."}, {"text": "B."}, {"text": "C."}], "gold": "The ideal."},
    ],
)
def test_the_flag_that_is_offered_loses_no_answer(tmp_path, whole):
    (tmp_path / "a.json").write_text(json.dumps(whole))
    with pytest.raises(InputError) as error:
        list(read_records([tmp_path]))
    [field] = shlex.split(re.search(r"as in --text-field (.*)\.$", str(error.value))[1])
    records = list(read_records([tmp_path], text_field=field))
    assert [record["text"] for record in records] == ["A.", "B.", "C."]
    assert "B." not in json.dumps(records[0])
    assert "id" not in whole or [record["id"] for record in records] == ["7#1", "7#2", "7#3"]


def test_no_flag_is_offered_where_each_would_lose_answers(read):
    with pytest.raises(InputError, match=r"'answer_a' \(A.\), 'answer_b' \(B.\).*a run for each"):
        read({"prompt": "Which is it?", "answer_a": "A.", "answer_b": "B."})


@pytest.mark.parametrize("name", ["text", "actual_output"])
@pytest.mark.parametrize(
    "passage", ["| Plan | Fee |\n|---|---|\n| Gold | 55 |", "a|b\n-|-\n1|2", "Home | Fees"]
)
def test_a_bar_in_a_passage_does_not_cut_it(read, name, passage):
    assert texts(read({name: "A.", "retrieval_context": passage})[0]) == [passage]


def test_an_object_without_a_text_is_passed_on_as_json(read, tmp_path):
    shop = {"name": "Zoë's", "wifi": False}
    spelled = '{"name": "Zoë\'s", "wifi": false}'
    assert texts(read({"text": "A.", "contexts": [shop, "P."]})[0]) == [spelled, "P."]
    assert texts(read({"text": "A.", "context": shop})[0]) == [spelled]
    [document] = read({"id": 7} | shop, reader=read_documents)
    assert (document["id"], json.loads(document["text"])) == ("7", {"id": 7} | shop)
    (tmp_path / "b.csv").write_text("id,price\n7,2\n7,3\n")
    assert [d["id"] for d in read_documents([tmp_path])] == ["a.jsonl", "b.csv#1", "b.csv#2"]


def test_a_folder_saved_by_hugging_face(tmp_path):
    (split := tmp_path / "test").mkdir()
    for name in ("../dataset_dict.json", "dataset_info.json", "state.json"):
        (split / name).write_text('{"features": {}}')
    for name in ("data-00000-of-00002", "data-00001-of-00002", "cache-1f"):
        table = pa.table({"id": [name], "answer": ["A."]})
        with pa.ipc.new_stream(split / f"{name}.arrow", table.schema) as writer:
            writer.write(table)
    expected = [{"id": f"data-0000{n}-of-00002", "text": "A."} for n in (0, 1)]
    notes = []
    assert list(read_records([tmp_path], note=notes.append)) == expected
    assert list(read_documents([split], text_field="answer")) == expected
    assert "test/cache-1f.arrow" in notes[0]


def test_prompts(read):
    plain, gold = read({"text": "Q?"}, {"prompt": "Q?", "answer": "Ideal."}, reader=read_prompts)
    assert plain == {"id": 1, "question": "Q?"}
    assert gold == {"id": 2, "question": "Q?", "answer": "Ideal."}
    [logged] = read(LOGS["texts"], reader=read_prompts)
    assert logged["turns"] == chat(*EARLIER, ("user", "Q?"))
    assert logged["earlier_turns"] == chat(*EARLIER[1:])
    with pytest.raises(InputError, match=r"no prompt.*--question-field ask"):
        read({"ask": "Q?"}, reader=read_prompts)
