"""Which of a file's columns is the id, the text, the question and so on."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from fr_hpc.records.rows import BadRow, Row
from fr_hpc.settings import suggest

_IDS = ("id", "_id", "doc_id")
_ANSWERS = ("text", "response", "answer", "output", "claim")

# For each role, its usual names in the order in which they are preferred.
RECORD_COLUMNS = {
    "id": _IDS,
    "text": _ANSWERS,
    "question": ("question", "user_input", "prompt", "input", "query"),
    "sources": ("sources",),
    "claims": ("claims", "atoms"),
    "contexts": ("contexts", "retrieved_contexts", "context"),
}
DOCUMENT_COLUMNS = {
    "id": (*_IDS, "docid"),
    "text": (*_ANSWERS, "contents", "content", "page_content", "body", "passage", "abstract"),
    "title": ("title",),
}
NUMBERED = "#"  # as the id field: number the rows, whatever columns they have


class NoTextColumn(BadRow):
    pass


class Wanted(NamedTuple):
    usual: Mapping[str, tuple[str, ...]]
    text_field: str | None = None
    id_field: str | None = None
    need_text: bool = True
    encoding: str | None = None

    def is_text_blank(self, row: Row) -> bool:
        """Whether the row has a column for the text, and nothing in it."""
        fields = _matching([self.text_field] if self.text_field else self.usual["text"], row)
        return bool(fields) and not any(row[field] for field in fields)

    def known_names(self) -> set[str]:
        told = filter(None, (self.text_field, self.id_field))
        return {name for names in self.usual.values() for name in names} | set(map(_fold, told))


def _fold(name: str) -> str:
    return name.strip().lower()


class Columns:
    """The choice for one file. Its first row settles the id and the text for all the others.

    So a row that lacks its `response` is an error, and its `answer` isn't checked instead.
    """

    def __init__(self, wanted: Wanted, first_row: Iterable[str]) -> None:
        self._wanted = wanted
        self._by_shape: dict[tuple[str, ...], dict[str, str]] = {}
        fields = list(first_row)
        self.id = None if wanted.id_field == NUMBERED else self._choose("id", fields)
        self.text = self._choose("text", fields)
        if self.text is None and wanted.need_text:
            raise NoTextColumn(
                f"no text: none of its fields ({', '.join(fields)[:300]}) is named "
                f"{', '.join(_ANSWERS)}. Name the right one with --text-field."
            )

    def of(self, fields: tuple[str, ...]) -> dict[str, str]:
        """Role to field, for a row with these fields."""
        if (found := self._by_shape.get(fields)) is None:
            usual = dict(self._wanted.usual)
            for role, chosen in (("id", self.id), ("text", self.text)):
                usual[role] = (chosen,) if chosen else usual[role]
            if self._wanted.id_field == NUMBERED:
                del usual["id"]
            found = {}
            for role, names in usual.items():
                matches = _matching(names, [f for f in fields if f not in found.values()])
                if role == "id" and self.text in matches:
                    continue
                if matches and (role != "text" or self.text or _is_clear(role, matches)):
                    found[role] = matches[0]
            if len(self._by_shape) < 10_000:
                self._by_shape[fields] = found
        return found

    def describe(self, fields: tuple[str, ...]) -> str:
        found = self.of(fields)
        parts = [f"{role} from {field!r}" for role, field in found.items()]
        if self.id is None:
            parts.insert(0, "no ids, so numbered")
        others = _matching(self._wanted.usual["text"], set(fields) - set(found.values()))
        if others and not self._wanted.text_field:
            return f"{', '.join(parts)}. To take {others[0]!r} as the text, use --text-field"
        return ", ".join(parts)

    def _choose(self, role: str, fields: list[str]) -> str | None:
        told = self._wanted.id_field if role == "id" else self._wanted.text_field
        matches = _matching([told] if told else self._wanted.usual[role], fields)
        if told and not matches:
            raise BadRow(f"there is no field {told!r} (--{role}-field). {suggest(told, fields)}")
        if not matches or told in matches or _is_clear(role, matches):
            return matches[0] if matches else None
        if role == "text" and not self._wanted.need_text:
            return None
        names = " or ".join(map(repr, matches))
        raise BadRow(f"the {role} could be {names}. Choose one with --{role}-field.")


def _matching(names: Iterable[str], fields: Iterable[str]) -> list[str]:
    """The fields that have one of `names`: by the order of the names, exact spellings first."""
    return [
        field
        for name in names
        for field in sorted(fields, key=name.__ne__)
        if _fold(field) == _fold(name)
    ]


def _is_clear(role: str, matches: list[str]) -> bool:
    """One candidate, or one that has the role's own name."""
    own = [field for field in matches if _fold(field) == role]
    return len(matches) == 1 or len(own) == 1 or role in own
