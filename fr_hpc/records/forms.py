"""The normal form of a record and of a document, made from one row of a file."""

from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from itertools import count, repeat
from operator import itemgetter
from typing import Annotated, Any

import msgspec

from fr_hpc.records.advice import offer
from fr_hpc.records.columns import Columns
from fr_hpc.records.lists import (
    as_claims,
    as_contexts,
    as_id,
    as_sources,
    as_turns,
    between_bars,
)
from fr_hpc.records.names import ANSWERS, DEEPEVAL_PASSAGES
from fr_hpc.records.rows import BadRow, JsonObject, kind_of
from fr_hpc.records.sources import Source

# Names that are also used for other things: such a field is taken only where its value fits.
_LOOSE_NAMES = (
    "user_input",
    "prompt",
    "input",
    "query",
    "context",
    "docs",
    "retrieved_context",
    "source_documents",
)
# A field that was passed over, such as ALCE's ideal `claims`, must not keep one of these names.
_CHECKED = ("text", "question", "claims", "contexts", "sources")
_Filled = Annotated[str, msgspec.Meta(min_length=1)]


class _HasId(msgspec.Struct, gc=False):
    id: int | _Filled


class _NormalRecord(_HasId):
    text: str
    question: _Filled = ""
    sources: list[_Filled] | msgspec.UnsetType = msgspec.UNSET
    claims: list[_Filled] | msgspec.UnsetType = msgspec.UNSET
    contexts: msgspec.UnsetType = msgspec.UNSET  # they always need their ids
    earlier_turns: msgspec.UnsetType = msgspec.UNSET


class Form:
    """Turns the rows of one file into the normal form.

    `container` is "json", "table" or "parquet".
    """

    def __init__(self, columns: Columns, container: str, source: Source) -> None:
        self.columns, self.container, self.source = columns, container, source

    def describe(self, first_row: JsonObject) -> str:
        """What was chosen. It raises BadRow if a field that this form needs wasn't found."""
        return self.columns.describe()

    def normal_rows(self, rows: Sequence[JsonObject], first: int) -> Iterable[JsonObject]:
        """`first` is the position of the first row."""
        return map(self.normal, map(self.columns.lift, rows), count(first))

    def normal(self, row: JsonObject, position: int) -> JsonObject:
        """`position` counts from 1 over all files, and is the id where there is none."""
        raise NotImplementedError

    def _id(self, row: JsonObject, field: str | None, position: int) -> str | int:
        if self.columns.id is None:
            if field is not None:
                raise BadRow(f"has {field!r}, but the first row has no id. Give all ids, or none.")
            return position
        if field is None:
            raise BadRow(f"no id: the field {self.columns.id!r} is missing.")
        try:
            return as_id(row[field])
        except BadRow as problem:
            advice = "Mend it, or remove the row if it only holds units or remarks."
            raise BadRow(f"the id ({field!r}) {problem} {advice}") from None

    def _text(self, row: JsonObject, field: str | None, *, null_is_empty: bool) -> str:
        if field is None:
            raise BadRow(f"no text: the field {self.columns.text!r} is missing.")
        if isinstance(text := row[field], str):
            return text
        if text is None and null_is_empty:
            return ""
        advice = 'Write "" for an empty answer.' if text is None else offer(row, "text")
        raise BadRow(f"no text: {field!r} is {kind_of(text)}. {advice}")

    def _optional(self, row: JsonObject, role: str, field: str) -> Any:
        """None where the row leaves the field blank."""
        value = row[field]
        if value is None or (value == "" and (role != "question" or self.container == "table")):
            return None
        if role == "question":
            if isinstance(value, dict | list):
                raise BadRow(f"must be text, not {kind_of(value)}. {offer(row, role)}")
            return str(value)
        if role == "sources":
            return as_sources(value, split=self.container == "table")
        if role == "contexts":
            if field.lower() in DEEPEVAL_PASSAGES and self.columns.wanted.layout == "DeepEval":
                value = between_bars(value)
            return as_contexts(value, row.get("retrieved_context_ids"))
        if role == "turns":
            return value
        if role == "earlier_turns":
            return as_turns(value) or None
        claims = as_claims(value)
        return claims if claims or field.lower() != "atoms" else None  # not yet atomised

    def _with_the_rest(
        self, record: JsonObject, row: JsonObject, found: dict[str, str]
    ) -> JsonObject:
        for role, field in found.items():
            if role not in ("id", "text"):
                try:
                    if (value := self._optional(row, role, field)) is not None:
                        record[role] = value
                except BadRow as problem:
                    if field.lower() in _LOOSE_NAMES and role not in self.columns.told:
                        continue
                    raise BadRow(f"{field!r} {problem}") from None
            if field.lower() != "atoms":  # they hold labels too
                del row[field]
        return joined(record, row, _CHECKED)


class RecordForm(Form):
    """A record to check."""

    def describe(self, first_row: JsonObject) -> str:
        if self.columns.text is None:
            raise BadRow(
                f"no text: none of its fields ({', '.join(first_row)[:300]}) is named "
                f"{', '.join(ANSWERS)}. {offer(first_row, 'text')}"
            )
        return super().describe(first_row)

    def normal(self, row: JsonObject, position: int) -> JsonObject:
        found = self.columns.of(tuple(row))
        record = {
            "id": self._id(row, found.get("id"), position),
            # Parquet has no way to leave a field out, and pandas saves an empty cell as null.
            "text": self._text(row, found.get("text"), null_is_empty=self.container == "parquet"),
        }
        return self._with_the_rest(record, row, found)

    def all_at_once(self, rows: Sequence[JsonObject], first: int) -> Sequence[JsonObject]:
        """The rows, if they need no more than other names; otherwise none. It is much quicker."""
        if self.columns.is_adapted:
            return []
        fields = tuple(set().union(*rows))
        if self.columns.needs_renaming(fields):
            is_uniform = sum(map(len, rows)) == len(rows) * len(fields)
            rows = self._renamed(rows, first) if is_uniform else []
        return rows if _are_all(_NormalRecord, rows) else []

    def _renamed(self, rows: Sequence[JsonObject], first: int) -> list[JsonObject]:
        found = self.columns.of(fields := tuple(rows[0]))
        renamed = {field: role for role, field in found.items() if role != field}
        rest = [field for field in fields if field not in found.values()]
        if (
            not set(renamed.values()) <= {"id", "text", "question"}
            or not set(rest).isdisjoint(("id", "earlier_turns", *_CHECKED))
            or found.get("id") != self.columns.id
        ):
            return []
        cells = {field: list(map(itemgetter(field), rows)) for field in fields}
        for texts in (cells[field] for field, role in renamed.items() if role != "id"):
            if set(map(type, texts)) != {str} or {text[:1] for text in texts} & {"", "{", "["}:
                return []  # a cell may spell a message
        columns = {"id": range(first, first + len(rows))} | {
            renamed.get(field, field): cells[field] for field in (*found.values(), *rest)
        }
        return list(map(dict, map(zip, repeat(list(columns)), zip(*columns.values(), strict=True))))


class PromptForm(Form):
    """A record whose answer is yet to be written."""

    def normal(self, row: JsonObject, position: int) -> JsonObject:
        found = self.columns.of(tuple(row))
        record = self._with_the_rest({"id": self._id(row, found.get("id"), position)}, row, found)
        if not record.get("question", "").strip():
            raise BadRow(f"no prompt. {offer(row, 'question')}")
        return record


class TaskForm(Form):
    """A record for a user's task, which may want a column under its own name, or of any type."""

    def normal_rows(self, rows: Sequence[JsonObject], first: int) -> Iterable[JsonObject]:
        is_plain = self.container != "table" and not self.columns.is_adapted
        is_named = is_plain and not self.columns.needs_renaming(tuple(set().union(*rows)))
        return rows if is_named and _are_all(_HasId, rows) else super().normal_rows(rows, first)

    def normal(self, row: JsonObject, position: int) -> JsonObject:
        found = self.columns.of(tuple(row))
        record: JsonObject = {"id": self._id(row, found.get("id"), position)}
        for role, field in found.items():
            if role == "text" or (role == field and self.container != "table"):
                record.setdefault(role, row[field])
            elif role != "id":
                with suppress(BadRow):
                    if (value := self._optional(row, role, field)) is not None:
                        record[role] = value
            if role in record and field.strip().lower() == role:
                del row[field]
        return joined(record, row)


def _are_all(shape: Any, rows: Sequence[JsonObject]) -> bool:
    try:
        return bool(msgspec.convert(rows, list[shape]))
    except msgspec.ValidationError:
        return False


def joined(record: JsonObject, others: JsonObject, reserved: Container[str] = ()) -> JsonObject:
    """`record` with the other fields; one whose name is taken becomes `original_NAME`."""
    for name, value in others.items():
        if name in record or name in reserved:
            while name in record or name in others:
                name = f"original_{name}"
        record[name] = value
    return record
