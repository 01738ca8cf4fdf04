"""A model's answer and how it ended, out of an API's reply, a message or a chat."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from fr_hpc.records import chats
from fr_hpc.records.paths import MISSING, follow, opened
from fr_hpc.records.rows import JsonObject

# Where a reply keeps its message, or else its bare text.
_MESSAGES = (
    *("choices.0.message", "output", "message"),
    *("generations.0.0.message", "generations.0.message"),
)
_TEXTS = ("choices.0.text", "generations.0.0.text", "generations.0.text")
_ENDING_FIELDS = {"finish_reason", "finishReason", "stop_reason", "done_reason", "reason"}
_ENDING_FIELDS |= {"stopReason", "blockReason", "block_reason"}
_ENDINGS_ARE_IN = {
    *("choices", "candidates", "generations", "response", "message", "kwargs"),
    *("incomplete_details", "generation_info", "response_metadata"),
    *("promptFeedback", "prompt_feedback"),
}
_LIMITS = {
    *("length", "max_tokens", "max_output_tokens", "model_length"),
    *("model_context_window_exceeded", "pause_turn"),
}
_FILTERS = {
    *("content_filter", "refusal", "safety", "recitation", "language", "blocklist"),
    *("prohibited_content", "spii", "image_safety", "content_filtered", "guardrail_intervened"),
}


class LoggedAnswer(NamedTuple):
    text: str = ""
    error: str | None = None  # why there is none
    ending: str | None = None  # the API's word for a limit or a filter that ended it early

    def as_fields(self, text_field: str) -> JsonObject:
        ended_by = self.ending if self.ending in _FILTERS else None
        error = self.error and self.error + f" It was ended by: {self.ending}." * bool(self.ending)
        marks = {"request_error": error, "cut_off": bool(self.ending), "ended_by": ended_by}
        return {text_field: self.text} | {name: mark for name, mark in marks.items() if mark}


_NO_TURN = LoggedAnswer(error="The model has no turn in this chat.")


def answer_in(value: Any) -> LoggedAnswer | None:
    """None if `value` is neither a chat, a message nor an API's reply."""
    value = opened(value)
    if isinstance(value, dict):
        answer = _last_turn(value) or _in_reply(value)
        return answer and answer._replace(ending=ending_in(value) or answer.ending)
    if not isinstance(value, list | str):
        return None
    return _last_turn(_as_one_turn(value) if _are_output_items(value) else value)


def spelled_answer(text: str) -> LoggedAnswer | None:
    """The model's message or reply that a cell spells in JSON. Any other JSON is the answer."""
    value = opened(text)
    turns = value if isinstance(value, list) else [value]
    if any(isinstance(turn, dict) and turn.keys() & {"value", "from", "speaker"} for turn in turns):
        return None
    answer = answer_in(value)
    return None if answer == _NO_TURN else answer


def ending_in(reply: Any) -> str | None:
    return next((word for word in _endings(reply) if word in _LIMITS or word in _FILTERS), None)


def _endings(value: Any) -> Iterator[str]:
    if isinstance(value, list) and value:
        yield from _endings(value[0])
    for name, item in value.items() if isinstance(value, dict) else ():
        if name in _ENDINGS_ARE_IN:
            yield from _endings(item)
        elif name in _ENDING_FIELDS and isinstance(item, str):
            yield item.rpartition(".")[2].lower()  # an enum prints as FinishReason.SAFETY
        elif name == "refusal" and item:
            yield name


def _in_reply(reply: JsonObject) -> LoggedAnswer | None:
    is_gemini = follow(reply, "candidates.0.content.parts") is not MISSING
    if is_gemini or (reply.keys() & {"candidates", "promptFeedback"} and ending_in(reply)):
        parts = follow(reply, "candidates.0.content.parts")
        return _last_turn({"role": "model", "parts": parts if is_gemini else []})
    for inner in (follow(reply, path) for path in _MESSAGES):
        if isinstance(inner, dict | list) and (answer := answer_in(inner)):
            return answer
    for text in (follow(reply, path) for path in (*_TEXTS, *["response"] * ("done" in reply))):
        if isinstance(text, str):
            return LoggedAnswer(text)
    is_empty = reply.get("choices") == [] or reply.get("object") == "response"
    return LoggedAnswer(error="There is no answer in the reply.") if is_empty else None


def _are_output_items(value: Any) -> bool:
    """Those of OpenAI's Responses API, or the blocks of one of Anthropic's messages."""
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        return False
    kinds = {item.get("type") for item in value if isinstance(item.get("type"), str)}
    is_models = all(item.get("role") in (None, "assistant") for item in value)
    return is_models and bool(kinds & {"message", "reasoning", "function_call", "text"})


def _as_one_turn(items: Any) -> JsonObject:
    parts = [
        part
        for item in items
        for part in ([*chats.parts_of(item), {}] if item.get("type") == "message" else [item])
    ]
    return {"role": "assistant", "content": parts}


def _last_turn(chat: Any) -> LoggedAnswer | None:
    turns = chats.turns_of(chat)
    if all(turn["role"] == "system" for turn in turns):
        return None
    if (last := chats.last_of(turns, "assistant")) < 0:
        return _NO_TURN
    turn = turns[last]
    if turn.get("announces"):
        return LoggedAnswer(error="The model's last turn only announces a tool call.")
    if not turn["content"].strip():
        return LoggedAnswer(error="The model's last turn has no text.")
    is_refusal = any(follow(part, "type") == "refusal" for part in chats.parts_of(chat))
    return LoggedAnswer(turn["content"], None, "refusal" if is_refusal else None)
