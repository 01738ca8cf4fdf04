"""A document from a row of a table or of JSON, with none of its fields lost."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache, partial
from itertools import count
from typing import Any

from fr_hpc.records.forms import Form, joined
from fr_hpc.records.lists import as_json, as_list
from fr_hpc.records.names import DOCUMENT_COLUMNS, PLAIN_TEXTS, fold, matching
from fr_hpc.records.paths import opened
from fr_hpc.records.rows import JsonObject, OuterFields

_HEADINGS = ("heading", "header", "title", "section", "section_title", "section_name", "name")
_PROSE = re.compile(r"\s*+(?:\S++\s++){7}\S|.*\w[.!?。]\W{0,3}\Z", re.DOTALL)


class DocumentForm(Form):
    """A row without a text, such as a product's data, is a document too: its text is its JSON."""

    _done = 0

    def describe(self, first_row: JsonObject) -> str:
        row = self.columns.first_row
        if not (fields := self._text_fields(row)):
            return "no field is a plain text, so each row is read whole"
        found = self.columns.of(tuple(row))
        ids = f"id from {self.columns.id!r}" if self.columns.id else "no ids, so numbered"
        choice = f"{ids}, text from {' and '.join(map(repr, fields))}"
        if rest := [field for field in self._others(row, found) if field not in fields]:
            choice += (
                f". Only kept as metadata: {', '.join(rest)[:200]}. To check against every field, "
                "use --corpus-text-field '*'"
            )
        return choice

    def normal_rows(self, rows: Sequence[JsonObject], first: int) -> Iterable[JsonObject]:
        start, self._done = self._done + 1, self._done + len(rows)
        return map(self._document, rows, count(first), count(start))

    def _document(self, row: JsonObject, position: int, number: int) -> JsonObject:
        columns, name = self.columns, self.source.name
        if isinstance(row, OuterFields):
            return {"id": name, "text": as_json(row)}
        row = columns.lift(row)
        found = columns.of(tuple(row))
        # Named after the file, since the ids of unrelated tables in a folder would clash.
        has_ids = columns.id and (not self.source.in_folder or columns.wanted.id_field)
        if has_ids or self._has_texts:
            document = {"id": str(self._id(row, found.get("id"), position))}
        else:
            document = {"id": f"{name}#{number}" if self._done > 1 else name}
        title = row.get(found.get("title", ""))
        if title not in (None, ""):
            document["title"] = str(title)
        fields = self._text_fields(row)
        if not fields and (not self._has_texts or self._others(row, found)):
            return document | {"text": as_json(row)}
        texts = [_labelled(field, row[field], is_alone=len(fields) == 1) for field in fields]
        # Some documents in BEIR's corpora have only a title.
        document["text"] = "\n\n".join(texts) or document.get("title", "")
        taken = {*fields, *found.values()}
        rest = {field: value for field, value in row.items() if field not in taken}
        if isinstance(rest.get("metadata"), dict):
            rest = joined(rest.pop("metadata"), rest)
        return {**document, "metadata": rest} if rest else document

    @cached_property
    def _has_texts(self) -> bool:
        return bool(self.columns.text or self._named_texts(tuple(self.columns.first_row)))

    @cached_property
    def _named_texts(self) -> Callable[[tuple[str, ...]], list[str]]:
        wanted = self.columns.wanted
        names = [self.columns.text or ""] if wanted.text_field else wanted.usual["text"]
        return lru_cache(1000)(partial(matching, names))

    def _text_fields(self, row: JsonObject) -> list[str]:
        """None where the whole row is the document."""
        named = [field for field in self._named_texts(tuple(row)) if not _is_blank(row[field])]
        if not named or self.columns.wanted.text_field:
            return named
        if fold(named[0]) not in PLAIN_TEXTS:
            # A `body` may be a car's, and beside an `abstract` there may be a `conclusion`.
            others = self._others(row, self.columns.of(tuple(row)))
            prose = [field for field in others if _is_prose(row[field])]
            if set(others) - set(named) and set(prose).isdisjoint(named):
                return []
            named = [field for field in row if field in named or field in prose]
        values = [row[field] for field in named]
        return [field for at, field in enumerate(named) if values.index(row[field]) == at]

    def _others(self, row: JsonObject, found: dict[str, str]) -> list[str]:
        """The fields that say something, apart from the id and the title."""
        known = found.get("id"), found.get("title"), "metadata"
        return [
            field for field, value in row.items() if field not in known and not _is_blank(value)
        ]


def _is_blank(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else value in (None, [], {})


def _is_prose(value: Any) -> bool:
    if isinstance(value := opened(value), dict | list):
        return any(map(_is_prose, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and bool(_PROSE.match(value))


def _labelled(field: str, value: Any, *, is_alone: bool) -> str:
    if isinstance(value, str) and isinstance(sections := opened(value), list):
        value = sections if set(map(type, sections)) <= {str, dict, list} else value
    if is_alone or fold(field) in PLAIN_TEXTS:
        return _as_text(value, 2)
    return f"## {field}\n\n{_as_text(value, 3)}"


def _as_text(value: Any, level: int) -> str:
    """A text, or sections: texts, or objects with a heading and a text. The rest is JSON."""
    if isinstance(value, dict) and (items := as_list(value)) != [value]:
        value = items
    if isinstance(value, list):
        return "\n\n".join(_as_text(item, level) for item in value if not _is_blank(item))
    if not isinstance(value, dict):
        return str(value)
    if not (bodies := matching(DOCUMENT_COLUMNS["text"], value)):
        return as_json(value)
    headings = [field for field in matching(_HEADINGS, value) if isinstance(value[field], str)][:1]
    rest = {k: v for k, v in value.items() if k not in bodies + headings and not _is_blank(v)}
    # Even an empty heading is written, since it ends the section before it.
    parts = [f"{'#' * min(level, 6)} {' '.join(value[field].split())}" for field in headings]
    parts += [as_json(rest)] if rest else []
    return "\n\n".join([*parts, _as_text([value[field] for field in bodies], level + 1)])
