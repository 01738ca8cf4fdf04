"""Replies as the makers' own SDKs save them."""

import json

import pytest

from fr_hpc.records import read_records
from tests.support import write_jsonl

CALL = {"id": "c", "type": "function", "function": {"name": "search", "arguments": "{}"}}


def anthropic(*blocks, stop="end_turn"):
    from anthropic.types import Message

    content = [{"type": "text", "text": each} if isinstance(each, str) else each for each in blocks]
    usage = {"input_tokens": 1, "output_tokens": 1}
    fields = {"id": "m", "model": "m", "role": "assistant", "type": "message", "usage": usage}
    return Message(**fields, content=content, stop_reason=stop)


def completion(content, stop="stop", **more):
    from openai.types.chat import ChatCompletion

    message = {"role": "assistant", "content": content, **more}
    choice = {"index": 0, "finish_reason": stop, "message": message}
    return ChatCompletion(id="c", created=1, model="m", object="chat.completion", choices=[choice])


def response(text, *items, **more):
    from openai.types.responses import Response

    content = [{"type": "output_text", "text": text, "annotations": []}]
    message = {"id": "m", "type": "message", "role": "assistant", "status": "completed"}
    fields = {"id": "r", "created_at": 1, "model": "m", "object": "response", "tools": []}
    return Response(
        **fields | more,
        output=[
            {"id": "t", "type": "reasoning", "summary": []},
            message | {"content": content},
            *items,
        ],
        text={"format": {"type": "text"}},
        parallel_tool_calls=False,
        tool_choice="auto",
    )


def gemini(*parts, stop="STOP"):
    from google.genai.types import GenerateContentResponse

    content = {"role": "model", "parts": parts} if parts else None
    return GenerateContentResponse(candidates=[{"content": content, "finish_reason": stop}])


def ollama(text, stop):
    from ollama import GenerateResponse

    return GenerateResponse(response=text, done=True, done_reason=stop, context=[1, 2])


USE = {"type": "tool_use", "id": "t", "name": "search", "input": {}}
SEARCH = USE | {"type": "server_tool_use", "name": "web_search"}
CALLED = {"type": "function_call", "call_id": "c", "name": "search", "arguments": "{}"}
CUT, ANNOUNCED = {"text": "A", "cut_off": True}, {"text": "", "request_error": "only announces"}
REPLIES = {
    "citations": (
        lambda: anthropic("It cost $", "5", " million."),
        {"text": "It cost $5 million."},
    ),
    "a search": (lambda: anthropic("One.", SEARCH, "Two."), {"text": "One.\n\nTwo."}),
    "window": (lambda: anthropic("A", stop="model_context_window_exceeded"), CUT),
    "refused": (lambda: anthropic("A", stop="refusal"), CUT | {"ended_by": "refusal"}),
    "tool use": (lambda: anthropic("Sure! I'll look it up.", USE, stop="tool_use"), ANNOUNCED),
    "filtered": (lambda: completion("A", "content_filter"), CUT | {"ended_by": "content_filter"}),
    "refusal": (lambda: completion(None, refusal="A"), CUT | {"ended_by": "refusal"}),
    "tool calls": (lambda: completion("Let me check.", "tool_calls", tool_calls=[CALL]), ANNOUNCED),
    "a fact and a call": (
        lambda: completion("It is red. Let me book it.", "tool_calls", tool_calls=[CALL]),
        {"text": "It is red. Let me book it."},
    ),
    "responses": (lambda: response("A"), {"text": "A"}),
    "incomplete": (lambda: response("A", incomplete_details={"reason": "max_output_tokens"}), CUT),
    "function call": (lambda: response("Let me check.", CALLED), ANNOUNCED),
    "thought": (lambda: gemini({"text": "Hm", "thought": True}, {"text": "A"}), {"text": "A"}),
    "tokens": (lambda: gemini({"text": "A"}, stop="MAX_TOKENS"), CUT),
    "blocked": (
        lambda: gemini(stop="SAFETY"),
        {"text": "", "cut_off": True, "ended_by": "safety", "request_error": "ended by: safety"},
    ),
    "gemini calls": (
        lambda: gemini({"text": "Checking now."}, {"function_call": {"name": "f"}}),
        ANNOUNCED,
    ),
    "generate": (lambda: ollama("A", "length"), CUT),
}


@pytest.mark.parametrize("name", REPLIES)
def test_a_reply_is_read_as_its_maker_means_it(tmp_path, name):
    make, expected = REPLIES[name]
    reply = make()
    for dump in (reply.model_dump_json(), reply.model_dump_json(by_alias=True, exclude_none=True)):
        for row in (json.loads(dump), {"response": json.loads(dump)}, {"response": dump}):
            [record] = read_records([write_jsonl(tmp_path / "a.jsonl", [row])])
            found = {key: record[key] for key in ("text", "cut_off", "ended_by") if key in record}
            if error := record.get("request_error"):
                assert expected["request_error"] in error
                found["request_error"] = expected["request_error"]
            assert found == expected


def test_geminis_batch_lines_keep_their_key(tmp_path):
    rows = [
        {"key": "a", "error": {"code": 400, "message": "Too long."}},
        {"key": "b", "response": gemini({"text": "A"}).model_dump(mode="json", by_alias=True)},
    ]
    failed, answered = read_records([write_jsonl(tmp_path / "a.jsonl", rows)])
    assert (failed["id"], failed["request_error"]) == ("a", "The request failed: Too long.")
    assert (answered["id"], answered["text"]) == ("b", "A")


def test_an_announcement_within_a_chat_is_no_record(tmp_path):
    turns = [
        {"role": "user", "content": "Q?"},
        {"role": "assistant", "content": "One moment, let me look.", "tool_calls": [CALL]},
        {"role": "tool", "content": "x"},
        {"role": "assistant", "content": "A."},
    ]
    [record] = read_records([write_jsonl(tmp_path / "a.jsonl", [{"messages": turns}])])
    assert (record["question"], record["text"]) == ("Q?", "A.")
