"""A record for each of the model's turns in a chat, also in a file that has plain records too."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, count
from operator import methodcaller
from typing import TypeGuard

from fr_hpc.records import chats, replies
from fr_hpc.records.columns import Columns
from fr_hpc.records.forms import RecordForm
from fr_hpc.records.names import ANSWERS, CHATS, TURN_OF, fold, matching
from fr_hpc.records.paths import without
from fr_hpc.records.rows import BadRow, JsonObject

_OF_THE_LAST_TURN = re.compile(
    r"gold(_.*)?|claims|atoms|cut_off|ended_by|request_error|(finish|stop|done)_reason"
)


class EarlierTurn(JsonObject):
    """A record that has no row of its own. It comes before that of its chat's last turn."""


class TurnsForm(RecordForm):
    _other: "TurnsForm | None" = None  # for chats among plain records, or the reverse

    def describe(self, first_row: JsonObject) -> str:
        columns = self.columns
        if columns.text and "text" not in columns.told and self._is_blank(first_row[columns.text]):
            for chat in matching(CHATS, first_row):
                if [turn["role"] for turn in chats.turns_of(first_row[chat])[-1:]] == ["assistant"]:
                    raise BadRow(
                        f"{columns.text!r} is blank, and {chat!r} ends with an answer. Name one "
                        "with --text-field. If the file mixes chats and plain records, put a "
                        "plain one first."
                    )
        return super().describe(first_row)

    def normal(self, row: JsonObject, position: int) -> JsonObject:
        """A cell of any row may spell a message. Under a role's own name it is left as it is."""
        field = self.columns.text or ""
        if field != "text" and _may_be_json(text := row.get(field)):
            row |= answer.as_fields(field) if (answer := replies.spelled_answer(text)) else {}
        is_own = "question" in row
        record = super().normal(row, position)
        if not is_own and _may_be_json(question := record.get("question")):
            record |= chats.question_in(question)
        return record

    def _is_blank(self, value: object) -> bool:
        return value is None or (value == "" and self.container == "table")

    def normal_rows(self, rows: Sequence[JsonObject], first: int) -> Iterable[JsonObject]:
        if ready := self.all_at_once(rows, first):
            return ready
        if not self.columns.answered_in and all(map(methodcaller("get", self.columns.text), rows)):
            return super().normal_rows(rows, first)
        return chain.from_iterable(map(self._records, rows, count(first)))

    def _records(self, row: JsonObject, position: int) -> list[JsonObject]:
        form = self._form_for(row)
        row = form.columns.lift(row)
        earlier = form._earlier(row, position) if self.columns.wanted.turns != "last" else []
        return [*earlier, form.normal(row, position)]

    def _form_for(self, row: JsonObject) -> "TurnsForm":
        """The row loses its blank field for the answer if it is of the other kind."""
        columns = self.columns
        usual = columns.answered_in or columns.text or ""
        if not self._is_blank(row.get(usual)) or columns.wanted.text_field:
            return self
        if columns.answered_in:
            is_other = fold(usual) in CHATS and any(row[name] for name in matching(ANSWERS, row))
        else:
            # Where chats only give the question, a lost answer isn't replaced by an older one.
            is_other = _has_chat(row) and not _has_chat(columns.first_row)
        if not is_other:
            return self
        row.pop(usual, None)
        if self._other is None:
            self._other = TurnsForm(Columns(columns.wanted, row), self.container, self.source)
            self._other.describe(row)
            if (self._other.columns.id is None) != (columns.id is None):
                raise BadRow("only one of this row and the first has an id. Give all ids, or none.")
        return self._other

    def _earlier(self, row: JsonObject, position: int) -> list[EarlierTurn]:
        field = self.columns.answered_in
        if not field or not (answers := chats.earlier_answers(row.get(field))):
            return []
        # A copy of the chat in each of its records would make the input grow with its square.
        rest = without(row, field).items()
        shared = self.normal(
            {k: v for k, v in rest if not _OF_THE_LAST_TURN.fullmatch(fold(k))}, position
        )
        if chats.last_of(chats.turns_of(row[field]), "user") >= 0:
            shared = {k: v for k, v in shared.items() if k not in ("question", "earlier_turns")}
        return [
            EarlierTurn(shared | answer | {"id": f"{shared['id']}#{number}", TURN_OF: shared["id"]})
            for number, answer in enumerate(answers, 1)
        ]


def _may_be_json(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and value.startswith(("{", "["))


def _has_chat(row: JsonObject) -> bool:
    return any(chats.is_chat(row[name]) for name in matching(CHATS, row))
