"""The turns of a chat, in the forms in which APIs and tools log them."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from fr_hpc.records.lists import as_list
from fr_hpc.records.paths import follow, opened
from fr_hpc.records.rows import BadRow, JsonObject

_SPEAKERS = {
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot", "chatbot", "ai"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
}
_NO_MODEL = re.compile(r"tool|function|observation|python|context|document|knowledge", re.I)
_SPEAKER_FIELDS = ("role", "from", "speaker", "type")
_CONTENT_FIELDS = ("content", "value", "parts", "contents", "text", "message")
_CALL_FIELDS = ("tool_calls", "function_call", "functionCall")
_CALL_TYPES = ("tool_use", "tool_call", "function_call", "custom_tool_call")
# A sentence that says what the model is about to do. Whatever else it says is checked.
_ANNOUNCES = re.compile(
    r"(?:[^\d,]{0,30}, )?(?:(?:now|first|next) )?(?:let me|let['’]s|I['’]ll|I will|I need to"
    r"|I(?:['’]m| am) (?:now )?\w+ing|I can (?:help|check|look)|I['’]d be happy"
    r"|(?:check|search|look|fetch|call|retriev)ing)\b"
    r"|(?:sure|of course|certainly|ok|okay|(?:one|just a) (?:moment|second)\W*(?:please)?)\W*$",
    re.IGNORECASE,
)
# Enough to tell what a question is about. All of it would make a long chat's records quadratic.
_EARLIER_TURNS, _EARLIER_CHARS = 6, 2000


def turns_of(value: Any) -> list[JsonObject]:
    """`{"role", "content"}` for each turn of the user, the model and the system.

    A turn that only announces a tool call has no content, and has `announces`.
    """
    try:
        items = as_list(value)
    except BadRow:
        return []
    if len(items) == 1 and isinstance(items[0], dict) and "role" not in items[0]:
        items = inner if isinstance(inner := items[0].get("messages"), list) else items  # a request
    if len(items) == 1 and isinstance(items[0], list):  # LangChain's batch of one
        items = items[0]
    logged = [_unwrapped(item) for item in items if isinstance(item, dict)]
    roles = list(map(_speaker, logged))
    if "user" in roles:  # then other names are those of models
        roles = [role or _named_model(turn) for role, turn in zip(roles, logged, strict=True)]
    followers = [*logged[1:], {}]
    return [_turn(*each) for each in zip(roles, logged, followers, strict=False) if each[0]]


def question_in(value: Any, *, is_answered: bool = False) -> JsonObject:
    """The `question` and any `earlier_turns` in a text, a request or a chat."""
    value = opened(value)
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], str):
        value = opened(value[0])
    if turns := up_to_question(value, is_answered=is_answered):
        return _asked(turns[-1], recent(turns[:-1]))
    return {"question": value} if isinstance(value, str) and value and not is_chat(value) else {}


def up_to_question(chat: Any, *, is_answered: bool = False) -> list[JsonObject]:
    """Up to the user's last turn; if the answer is in the chat, the last one before that."""
    turns = turns_of(chat)
    if is_answered and (answer := last_of(turns, "assistant")) >= 0:
        turns = turns[:answer]
    return turns[: last_of(turns, "user") + 1]


def _asked(turn: JsonObject, earlier: list[JsonObject]) -> JsonObject:
    return {"question": turn["content"]} | ({"earlier_turns": earlier} if earlier else {})


def parts_of(turn: Any) -> list[Any]:
    """A refusal is what the model said, too."""
    fields = map(turn.get, (*_CONTENT_FIELDS, "refusal")) if isinstance(turn, dict) else ()
    content: Any = next(filter(None, fields), [])
    return content if isinstance(content, list) else [content]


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
            asked = _asked(turn, before)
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


def _unwrapped(turn: JsonObject) -> JsonObject:
    """A message as LangChain or Phoenix logs it, in the usual form."""
    if "role" in turn:
        return turn
    if isinstance(inner := turn.get("kwargs"), dict) and isinstance(turn.get("id"), list):
        kind = "".join(map(str, turn["id"][-1:])).partition("Message")[0]  # such as AIMessage
        return inner | {"role": inner.get("role") or kind}
    if isinstance(inner := turn.get("data"), dict) and "type" in turn:
        return inner | {"role": turn["type"]}
    if isinstance(role := follow(turn, "message.role"), str) and len(turn) == 1:
        return {"role": role, **turn.get("message", {})}
    if "message.role" in turn:
        return {key.removeprefix("message."): value for key, value in turn.items()}
    return turn


def _speaker(turn: JsonObject) -> str | None:
    if not turn.keys() & {*_CONTENT_FIELDS, *_CALL_FIELDS, "refusal"}:
        return None
    name = next((turn[field] for field in _SPEAKER_FIELDS if turn.get(field)), "")
    return _SPEAKERS.get(str(name).strip().lower())


def _named_model(turn: JsonObject) -> str | None:
    name = turn.get("role") or turn.get("from")
    return "assistant" if name and not _NO_MODEL.search(str(name)) else None


def _turn(role: str | None, logged: JsonObject, following: JsonObject) -> JsonObject:
    parts = parts_of(logged)
    words = _words(parts, "" if role == "assistant" else "\n")
    # In the Responses API the call is an item of its own.
    calls = any(map(_is_call, [logged, *parts])) or following.get("type") in _CALL_TYPES
    if role == "assistant" and calls and words.strip():
        sentences = re.split(r"(?<=[.!?:…])\s+|\n+", words.strip())
        if all(map(_ANNOUNCES.match, sentences)):
            return {"role": role, "content": "", "announces": True}
    return {"role": role, "content": words}


def _is_call(part: Any) -> bool:
    return isinstance(part, dict) and (
        part.get("type") in _CALL_TYPES or any(map(part.get, _CALL_FIELDS))
    )


def _words(parts: list[Any], between: str) -> str:
    """Without pictures, thoughts or tool calls.

    A model's parts are joined as they are, since a citation starts a new one even within a word.
    Only those with something else between them, such as a search, are paragraphs.
    """
    stretches = (between.join(filter(None, said)) for _, said in groupby(map(_said, parts), type))
    return "\n\n".join(filter(None, stretches))


def _said(part: Any) -> str | None:
    if isinstance(part, dict):
        if part.get("type") in ("thinking", "reasoning") or part.get("thought"):
            return None
        texts = map(part.get, ("text", "refusal", "message_content.text"))
        part = next((text for text in texts if isinstance(text, str)), None)
    return part if isinstance(part, str) else None
