"""Where a file's first row has a chat, a reply or a path, and so what to lift out of each row."""

from collections.abc import Callable
from functools import partial

from fr_hpc.records import chats, replies
from fr_hpc.records.lists import as_list
from fr_hpc.records.names import (
    CHATS,
    DEEPEVAL_ANSWERS,
    PROMPT_COLUMNS,
    RETRIEVED,
    Wanted,
    matching,
)
from fr_hpc.records.paths import MISSING, follow
from fr_hpc.records.rows import JsonObject

# Gives the fields to add to a row.
Lift = Callable[[JsonObject], JsonObject]

_REQUESTS = ("request.messages", "body.messages", "request.contents")
_ASKED_IN = ("user_input", "prompt", "input", *_REQUESTS)
_REPLY, _TURNS = "the reply", "the turns so far"


class Lifting:
    """`usual` and `told` give each role's names, once `lifts` have been applied to a row."""

    def __init__(self, wanted: Wanted, first_row: JsonObject) -> None:
        self.usual, self.told = dict(wanted.usual), wanted.told()
        self.row, self._is_laid_out = dict(first_row), bool(wanted.layout)
        self.lifts: list[Lift] = []
        self.remarks: list[str] = []
        self.answered_in: str | None = None
        for path in self.told.values():
            if "." in path:
                self._add(partial(_lift_path, path))
        if wanted.usual is PROMPT_COLUMNS:
            self._find_prompt()
        elif wanted.need_text:
            self._find_passages(wanted.need_contexts)
            self.answered_in = self._find_answer()
            self._find_question()

    def _has(self, *names: str) -> list[str]:
        return matching(names, self.row)

    def _add(self, lift: Lift, **labels: str) -> None:
        self.lifts.append(lift)
        self.row |= lift(self.row)
        self.told |= labels

    def _find_passages(self, need_contexts: bool) -> None:
        if self._has("reference") and not self._has(*self.usual["contexts"], "user_input"):
            # RefChecker's passages. To most other tools, `reference` is the ideal answer.
            if need_contexts and self._has("response") and not self._has("reference_contexts"):
                self.usual["contexts"] = ("reference",)
            elif "contexts" not in self.told:
                self.remarks.append("To check against 'reference', use --contexts-field reference")

    def _find_answer(self) -> str | None:
        """Returns the field whose chat or reply holds the answer, if one does."""
        told = self.told.get("text")
        named = self._has(told) if told else self._has(*self.usual["text"])
        chat = self._chat(*CHATS)
        if (
            named
            and chat
            and not (told or self._is_laid_out)
            and chats.last_of(chats.turns_of(self.row[chat]), "assistant") > 0
        ):
            self.remarks.append(f"To take the answers in {chat!r}, use --text-field {chat}")
        fields = named or ([] if told else [chat] if chat else [""])
        if len(fields) == 1:
            value = self.row.get(fields[0], self.row)
            answer = (fields[0] == chat or not isinstance(value, str)) and replies.answer_in(value)
            if answer and (fields[0] or answer.text or answer.ending or _is_reply(value)):
                label = f"{fields[0]}: the model's last turn" if fields[0] else _REPLY
                if isinstance(others := follow(value, "choices"), list) and others[1:]:
                    every = f"{fields[0]}.choices.*".lstrip(".")
                    self.remarks.append(f"To check every choice, use --text-field '{every}'")
                self._add(partial(_lift_answer, fields[0], label), text=label)
                return fields[0]
        return None

    def _find_question(self) -> None:
        answered_in = self.answered_in
        if told := self.told.get("question"):
            chat = self._chat(told)
        elif answered_in and chats.up_to_question(self.row[answered_in], is_answered=True):
            chat = answered_in
        elif any(self._is_text(field) for field in self._has(*self.usual["question"])):
            chat = None
        else:
            chat = self._chat(*CHATS, *_ASKED_IN)
        if chat:
            self._add_question(chat)

    def _add_question(self, chat: str) -> None:
        label = f"{chat}: the user's turn"
        self._add(partial(_lift_question, chat, label, chat == self.answered_in), question=label)

    def _find_prompt(self) -> None:
        told = self.told.get("question")
        if chat := self._chat(told) if told else self._chat(*CHATS, *_ASKED_IN):
            self._add_question(chat)
            self._add(partial(_lift_turns, chat), turns=_TURNS)
        elif not self._has(*self.usual["contexts"]) and _are_passages(self.row.get("docs")):
            self.usual["contexts"] = ("docs",)
        if self._has("expected_output", *DEEPEVAL_ANSWERS):
            self.usual["contexts"] = RETRIEVED

    def _chat(self, *paths: str) -> str | None:
        fields = (next(iter(self._has(path)), path) for path in paths)
        return next((field for field in fields if chats.is_chat(follow(self.row, field))), None)

    def _is_text(self, field: str) -> bool:
        value = self.row[field]
        return isinstance(value, str) and value != "" and not replies.spelled_answer(value)


def _is_reply(row: JsonObject) -> bool:
    """Whether a row without a text in it is still a reply, such as one that calls a tool."""
    return bool(row.keys() & {"choices", "candidates", "stop_reason", "done"})


def _are_passages(value: object) -> bool:
    items = as_list(value) if isinstance(value, list | dict) else []
    return bool(items) and isinstance(items[0], dict) and "text" in items[0]


def _lift_path(path: str, row: JsonObject) -> JsonObject:
    value = follow(row, path)
    return {} if value is MISSING else {path: value}


def _lift_answer(field: str, label: str, row: JsonObject) -> JsonObject:
    """An empty `field` stands for the row itself."""
    value = row.get(field) if field else row
    if answer := replies.answer_in(value):
        # A reply that is the row says beside its message how that ended.
        return answer._replace(ending=answer.ending or replies.ending_in(row)).as_fields(label)
    if isinstance(value, str):
        return {label: value}
    said = follow(row, "error.message")
    error = f"The request failed: {said}" if said is not MISSING else "There is no reply in it."
    return replies.LoggedAnswer(error=error).as_fields(label)


def _lift_question(path: str, label: str, is_answered: bool, row: JsonObject) -> JsonObject:
    asked = chats.question_in(follow(row, path), is_answered=is_answered)
    question = {label: asked.pop("question", None)}
    return question if row.get("earlier_turns") else question | asked


def _lift_turns(path: str, row: JsonObject) -> JsonObject:
    return {_TURNS: [turn for turn in chats.up_to_question(follow(row, path)) if turn["content"]]}
