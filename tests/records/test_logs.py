"""The logs of tools that evaluate and trace models need no flags."""

import csv
import json

import pytest

from fr_hpc.errors import InputError
from fr_hpc.records import read_records
from fr_hpc.records.inspect_rows import zipfile
from tests.support import write_jsonl

ASKED, SAID = {"role": "user", "content": "Q?"}, {"role": "assistant", "content": "A."}


def said(*paths, **told):
    records = read_records(paths, **told)
    return [(r["id"], r.get("question"), r["text"] or r["request_error"]) for r in records]


@pytest.fixture
def save(tmp_path):
    def save(*rows, name="a.jsonl"):
        if name.endswith(".jsonl"):
            return write_jsonl(tmp_path / name, rows)
        with (tmp_path / name).open("w") as file:
            if name.endswith(".json"):
                json.dump(rows[0], file, indent=1)
            else:
                cells = (
                    [v if isinstance(v, str) else json.dumps(v) for v in r.values()] for r in rows
                )
                csv.writer(file).writerows([rows[0], *cells])
        return tmp_path / name

    return save


def harness(number, *answers):
    arguments = {"gen_args_0": {"arg_0": "Q?", "arg_1": {"until": []}}}
    return {
        "doc_id": number,
        "doc": {"answer": "Ideal."},
        "arguments": arguments,
        "resps": [answers],
    }


def test_lm_evaluation_harness(save):
    rows = [harness(0, '{"a": 1}'), harness(1, "A.", "A.")]
    by_filter = save(*(row | {"filter": name} for name in ("strict", "loose") for row in rows))
    assert said(by_filter) == [(0, "Q?", '{"a": 1}'), ("1#1", "Q?", "A."), ("1#2", "Q?", "A.")]
    tasks = [save(harness(0, "A."), name=name) for name in ("a.jsonl", "b.jsonl")]
    assert [id_ for id_, _, _ in said(*tasks)] == ["a.jsonl/0", "b.jsonl/0"]
    with pytest.raises(InputError, match="no written answer"):
        said(save(harness(0, ["-1.5", "False"])))


def sample(epoch, *choices, **more):
    messages = [ASKED | {"content": "An example?"}, SAID | {"content": "Yes."}, ASKED]
    output = {"choices": choices}
    return {"id": 1, "epoch": epoch, "input": "", "messages": messages, "output": output, **more}


def test_inspect(save, tmp_path):
    samples = [
        sample(1, error={"message": "Down."}),
        sample(2, {"message": SAID, "stop_reason": "model_length"}, events=[1]),
    ]
    with zipfile.ZipFile(tmp_path / "a.eval", "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("summaries.json", "[]")
        for each in reversed(samples):
            archive.writestr(f"samples/1_epoch_{each['epoch']}.json", json.dumps(each))
    as_json = save({"eval": {}, "samples": samples, "reductions": [{"id": 1}]}, name="a.json")
    for path in (tmp_path / "a.eval", as_json):
        assert said(path) == [(1, "Q?", "The request failed: Down."), ("1_epoch_2", "Q?", "A.")]
        _, record = read_records([path])
        assert record["cut_off"]
        assert "events" not in record


def langchain(kind, content):
    return {"lc": 1, "id": ["langchain", f"{kind}Message"], "kwargs": {"content": content}}


def test_langsmith(save):
    def run(id_, kind, inputs, outputs, **more):
        return {"id": id_, "run_type": kind, "inputs": inputs, "outputs": outputs, **more}

    chat = {"messages": [[langchain("System", "Be brief."), langchain("Human", "Q?")]]}
    reply = {"generations": [[{"text": "A.", "message": langchain("AI", "A.")}]]}
    path = save(
        run("search", "retriever", {"query": "Q?"}, {"documents": []}),
        run("root", "chain", {"question": "Q?"}, {"answer": "A."}, trace_id="t"),
        run("step", "chain", {"input": "Q?"}, {"output": "A passage."}, parent_run_id="root"),
        run("call", "llm", chat, reply, trace_id="t", parent_run_id="root"),
        run("other", "llm", chat, reply, trace_id="u"),
        run("failed", "llm", chat, None, error="Timeout."),
    )
    notes = []
    assert said(path, note=notes.append) == [
        ("root", "Q?", "A."),
        ("other", "Q?", "A."),
        ("failed", "Q?", "The request failed: Timeout."),
    ]
    assert "2 rows are steps" in str(notes)


def test_langsmith_gives_each_generation(save):
    texts = [{"text": "A."}, {"text": "B", "generation_info": {"finish_reason": "length"}}]
    run = {"id": "r", "run_type": "llm", "inputs": {"prompts": ["Q?"]}}
    path = save(run | {"outputs": {"generations": [texts]}})
    assert said(path) == [("r#1", "Q?", "A."), ("r#2", "Q?", "B")]
    assert [record.get("cut_off") for record in read_records([path])] == [None, True]


def test_langfuse_with_its_columns_in_capitals_and_its_texts_as_json(save):
    row = {"Type": "GENERATION", "Input": '"Q?"', "Output": json.dumps("A.\nB.")}
    assert said(save(row, row | {"Type": "EVENT"}, name="a.csv")) == [(1, "Q?", "A.\nB.")]


def test_replies_of_which_the_first_failed(save):
    path = save({"error": {"message": "Down."}}, {"choices": [{"message": SAID}]})
    assert said(path) == [(1, None, "The request failed: Down."), (2, None, "A.")]


@pytest.mark.parametrize(
    "whole",
    [
        {"id": "run", "results": [{"response": "A."}, {"response": "B."}]},
        {"model": "m", "prompt": ["Q?", "R?"], "response": ["A.", "B."]},
        {"data": {"a": {"text": "A."}, "b": {"text": "B."}}},
    ],
)
def test_records_within_an_object(save, whole):
    assert [text for _, _, text in said(save(whole, name="a.json"))] == ["A.", "B."]


def test_promptfoo(save):
    result = {"prompt": {"raw": json.dumps([ASKED])}, "vars": {"context": "P."}}
    results = [
        result | {"response": {"output": "A."}, "error": "Expected the output to contain B"},
        result | {"response": {"output": {"fee": 5}}},
        result | {"error": "No key."},
    ]
    path = save({"evalId": "e", "results": {"prompts": [{}], "results": results}}, name="a.json")
    texts = ["A.", '{"fee": 5}', "The request failed: No key."]
    assert said(path) == [(number, "Q?", text) for number, text in enumerate(texts, 1)]
    assert next(read_records([path]))["contexts"] == [{"id": "context-1", "text": "P."}]


def test_mlflow(save):
    table = {"columns": ["inputs", "ground_truth", "outputs"], "data": [["Q?", "Ideal.", "A."]]}
    assert said(save(table, name="a.json")) == [(1, "Q?", "A.")]


@pytest.mark.parametrize(
    "topic",
    [{"topic_id": "t", "topic": "Q?"}, {"metadata": {"narrative_id": "t", "narrative": "Q?"}}],
)
def test_trec_rag(save, topic):
    path = save(topic | {"references": ["d"], "answer": [{"text": "A."}, {"text": "B."}]})
    assert said(path) == [("t", "Q?", "A. B.")]
    assert next(read_records([path]))["sources"] == ["d"]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("tool", [{}, {"type": "GENERATION"}])
def test_any_row_may_have_a_message_in_a_cell(save, order, tool):
    rows = [
        {"input": "Q?", "output": "A."},
        {"input": [ASKED], "output": SAID},
        {"input": {"messages": [ASKED]}, "output": {"choices": [{"message": SAID}]}},
    ]
    path = save(*(row | tool for row in rows[::order]), name="a.csv")
    assert said(path) == [(number, "Q?", "A.") for number in (1, 2, 3)]


def test_other_json_in_a_cell_is_the_answer(save):
    for answer in ('{"type": "model", "value": "X1"}', '{"role": "user", "content": "Hi."}', "[1]"):
        assert said(save({"output": answer}, name="a.csv")) == [(1, None, answer)]


def test_phoenix(save):
    def span(id_, kind, *values):
        names = ("llm.input_messages", "llm.output_messages", "output.value")
        fields = {f"attributes.{name}": value for name, value in zip(names, values, strict=True)}
        return {"context.span_id": id_, "span_kind": kind, **fields}

    asked, answered = (repr([{f"message.{k}": v for k, v in m.items()}]) for m in (ASKED, SAID))
    spans = span("s", "RETRIEVER", "", "", "P."), span("t", "LLM", asked, answered, "{}")
    assert said(save(*spans, name="a.csv")) == [("t", "Q?", "A.")]


def test_langfuse_traces_and_an_export_that_starts_with_a_tool(save):
    trace = {"timestamp": "2024", "bookmarked": False}
    path = save(
        trace | {"input": {"question": "Q?"}, "output": {"answer": "A."}},
        trace | {"input": {"args": ["Q?"], "kwargs": {}}, "output": "B."},
        trace | {"input": "Q?", "output": None},
    )
    assert said(path) == [(1, "Q?", "A."), (2, "Q?", "B."), (3, "Q?", "There is no answer in it.")]
    tool = {"type": "TOOL", "trace_id": "t", "input": "Q?", "output": "A passage."}
    assert said(save(tool, tool | {"type": "GENERATION", "output": "A."})) == [(1, "Q?", "A.")]


def test_promptfoo_as_lines_and_from_its_library(save):
    result = {"prompt": {"raw": "Answer: Q?"}, "testCase": {"vars": {"question": "Q?"}}}
    results = [result | {"error": "No key."}, result | {"response": {"output": "A."}}]
    whole = {"version": 3, "results": results, "prompts": [{"id": "p"}]}
    for path in (save(*results), save(whole, name="a.json")):
        assert said(path) == [(1, "Q?", "The request failed: No key."), (2, "Q?", "A.")]


def test_a_reply_of_bedrock_that_was_cut_off(save):
    [record] = read_records([save({"output": {"message": SAID}, "stopReason": "max_tokens"})])
    assert (record["text"], record["cut_off"]) == ("A.", True)
