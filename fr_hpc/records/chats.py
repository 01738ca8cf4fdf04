"""A model's answer and its question, out of a chat log, an API's reply or a batch's output."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from fr_hpc.records.lists import as_list
from fr_hpc.records.paths import MISSING, follow, opened
from fr_hpc.records.rows import BadRow, JsonObject

_SPEAKERS = {
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot", "chatbot", "ai"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
}
_NO_MODEL = re.compile(r"tool|function|observation|python|context|document|knowledge", re.I)
_SPEAKER_FIELDS = ("role", "from", "speaker", "type")
_CONTENT_FIELDS = ("content", "value", "parts", "text", "message")
# Where the text is: OpenAI's chat and Responses APIs, then Gemini and Ollama.
_REPLY_PATHS = ("choices.0.message", "output", "candidates.0.content", "message")
_ENDINGS = (
    "choices.0.finish_reason",
    "stop_reason",
    "incomplete_details.reason",
    "candidates.0.finishReason",
    "done_reason",
)
# Enough to tell what a question is about. All of it would make a long chat's records quadratic.
_EARLIER_TURNS, _EARLIER_CHARS = 6, 2000


class LoggedAnswer(NamedTuple):
    text: str = ""
    error: str | None = None  # why there is none
    cut_off: bool = False


def turns_of(value: Any) -> list[JsonObject]:
    """`{"role", "content"}` for each turn of the user, the model and the system."""
    with suppress(BadRow):
        turns = [(_speaker(turn), turn) for turn in as_list(value)]
        if any(role == "user" for role, _ in turns):  # then other names are those of models
            turns = [(role or _named_model(turn), turn) for role, turn in turns]
        return [{"role": role, "content": _words(turn)} for role, turn in turns if role]
    return []


def is_chat(value: Any) -> bool:
    return any(turn["role"] != "system" for turn in turns_of(value))


def last_of(turns: list[JsonObject], role: str) -> int:
    """The position of that speaker's last turn, or -1. A user's tool result is no turn."""
    fits = [turn["role"] == role and (turn["content"] or role != "user") for turn in turns]
    return max((position for position, fit in enumerate(fits) if fit), default=-1)


def recent(turns: Sequence[JsonObject]) -> list[JsonObject]:
    """The end of a conversation, as a record's `earlier_turns`."""
    return [_shortened(turn) for turn in list(filter(_is_said, turns))[-_EARLIER_TURNS:]]


def earlier_answers(chat: Any) -> list[JsonObject]:
    """`text` and any `question` and `earlier_turns` of each turn of the model but its last."""
    turns = turns_of(chat)
    answers: list[JsonObject] = []
    asked: JsonObject = {}
    before: list[JsonObject] = []
    for turn in filter(_is_said, turns[: max(last_of(turns, "assistant"), 0)]):
        if turn["role"] == "user":
            asked = {"question": turn["content"]} | ({"earlier_turns": before} if before else {})
        else:
            answers.append({"text": turn["content"]} | asked)
        before = recent([*before, turn])
    return answers


def _is_said(turn: JsonObject) -> bool:
    return turn["role"] != "system" and bool(turn["content"].strip())


def _shortened(turn: JsonObject) -> JsonObject:
    """A long turn names its subject at its start or its end."""
    words, half = turn["content"], _EARLIER_CHARS // 2
    if len(words) <= _EARLIER_CHARS:
        return turn
    return turn | {"content": f"{words[: half - 3]} … {words[-half:]}"}


def answer_in(value: Any) -> LoggedAnswer | None:
    """None if `value` is neither a chat, a message nor an API's reply."""
    value = opened(value)
    endings = {str(follow(value, path)).lower() for path in _ENDINGS}
    cut_off = bool(endings & {"length", "max_tokens", "max_output_tokens"})
    if isinstance(value, dict) and not _speaker(value):
        if isinstance(text := follow(value, "choices.0.text"), str):
            return LoggedAnswer(text, None, cut_off)
        for inner in (follow(value, path) for path in _REPLY_PATHS):
            if isinstance(inner, dict | list) and (answer := answer_in(inner)):
                return answer._replace(cut_off=cut_off)
    if not is_chat(value):
        return None
    turns = turns_of(value)
    if (last := last_of(turns, "assistant")) < 0:
        return LoggedAnswer(error="The model has no turn in this chat.")
    if not turns[last]["content"].strip():
        return LoggedAnswer(error="The model's last turn has no text.", cut_off=cut_off)
    return LoggedAnswer(turns[last]["content"], None, cut_off)


def is_batch_output(row: JsonObject) -> bool:
    results = (opened(row.get(field)) for field in ("response", "result", "error"))
    return "custom_id" in row and any(isinstance(result, dict) for result in results)


def answer_in_batch(row: JsonObject) -> LoggedAnswer:
    """A line of OpenAI's or Anthropic's batch output, or of vLLM's, which follows OpenAI's."""
    for path in ("error", "response.body.error", "result.error.error", "result.error"):
        if (error := follow(row, path)) is not MISSING and error:
            said = follow(error, "message")
            return LoggedAnswer(error=f"The request failed: {error if said is MISSING else said}")
    for path, success in (("response.status_code", 200), ("result.type", "succeeded")):
        if (state := follow(row, path)) not in (MISSING, None, success, str(success)):
            return LoggedAnswer(error=f"The request failed: {path} is {state}.")
    bodies = (follow(row, path) for path in ("response.body", "result.message", "response"))
    found = next(filter(None, map(answer_in, bodies)), None)
    return found or LoggedAnswer(error="The request gave no reply with a text.")


def _speaker(turn: Any) -> str | None:
    if not isinstance(turn, dict) or not turn.keys() & {*_CONTENT_FIELDS, "tool_calls"}:
        return None
    name = next((turn[field] for field in _SPEAKER_FIELDS if turn.get(field)), "")
    return _SPEAKERS.get(str(name).strip().lower())


def _named_model(turn: Any) -> str | None:
    name = isinstance(turn, dict) and (turn.get("role") or turn.get("from"))
    return "assistant" if name and not _NO_MODEL.search(str(name)) else None


def _words(turn: JsonObject) -> str:
    """Its text, without pictures, thoughts or tool calls. A refusal is what the model said."""
    content = next(filter(None, map(turn.get, (*_CONTENT_FIELDS, "refusal"))), "")
    text = ""
    for part in content if isinstance(content, list) else [content]:
        if isinstance(part, dict):
            is_said = part.get("type") not in ("thinking", "reasoning") and not part.get("thought")
            part = is_said and (part.get("text") or part.get("refusal"))
        if isinstance(part, str):
            # Anthropic starts a new part at each citation, also in the middle of a sentence.
            is_apart = re.fullmatch(r"\S[^\s.,;:!?)]", text[-1:] + part[:1])
            text += f"\n{part}" if is_apart else part
    return text
