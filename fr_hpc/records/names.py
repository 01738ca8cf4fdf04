"""The names that columns usually have, and those that the user gave."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, NamedTuple

from fr_hpc.records.rows import JsonObject
from fr_hpc.records.sources import Source

_IDS = ("id", "_id", "doc_id")
ANSWERS = ("text", "response", "answer", "output", "claim")
_QUESTIONS = ("question", "user_input", "prompt", "input", "query")
DEEPEVAL_ANSWERS = ("actual_output", "actualoutput", "actual output")
DEEPEVAL_PASSAGES = ("retrieval_context", "retrievalcontext", "retrieval context")
RETRIEVED = ("retrieved_contexts", "retrieved_context", *DEEPEVAL_PASSAGES)
CHATS = ("messages", "conversations", "conversation", "chat", "turns")
TURN_OF = "turn_of"  # in the record of a chat's earlier turn: the chat's id

# For each role, its usual names in the order in which they are preferred.
RECORD_COLUMNS = {
    "id": _IDS,
    "text": ANSWERS,
    "question": _QUESTIONS,
    "sources": ("sources",),
    "claims": ("claims", "atoms"),
    "contexts": ("contexts", *RETRIEVED, "context"),
    "earlier_turns": ("earlier_turns",),
}
PROMPT_COLUMNS = {
    "id": (*_IDS, "custom_id"),
    "text": (),
    "question": (*_QUESTIONS, "instruction", "text"),
    "sources": ("sources",),
    "contexts": RECORD_COLUMNS["contexts"],
    "earlier_turns": ("earlier_turns",),
}
PLAIN_TEXTS = ("text", "contents", "page_content")  # names that tables use for nothing else
DOCUMENT_COLUMNS = {
    "id": (*_IDS, "docid"),
    "text": (*PLAIN_TEXTS, "content", "body", "passage", "abstract", "sections", "paragraphs"),
    "title": ("title",),
}
WHOLE_ROW = "*"  # as a corpus's text field
NUMBERED = "#"  # as the id field: number the rows, whatever columns they have


class Wanted(NamedTuple):
    """How files are to be read. Each `_field` is a column's name or a dotted path."""

    usual: Mapping[str, tuple[str, ...]]
    text_field: str | None = None
    id_field: str | None = None
    need_text: bool = True
    question_field: str | None = None
    contexts_field: str | None = None
    need_contexts: bool = False  # there is no store, so records must bring their passages
    encoding: str | None = None
    leave_out: Sequence[str] = ()  # files or folders, by the end of their paths; globs too
    turns: Literal["all", "last"] = "all"  # which of the model's turns in a chat become records
    layout: str = ""  # the name of the file's known layout

    @property
    def is_corpus(self) -> bool:
        return "title" in self.usual

    def flag(self, role: str) -> str:
        return f"--{'corpus-' * self.is_corpus}{role}-field"

    def told(self) -> dict[str, str]:
        """Role to field, for the roles that the user named."""
        fields = {role: getattr(self, f"{role}_field", None) for role in self.usual}
        return {role: field for role, field in fields.items() if field}

    def known_names(self) -> set[str]:
        """In lower case. They tell a header from data, and a record from a wrapper."""
        names = {name for names in self.usual.values() for name in names}
        if not self.is_corpus:
            names |= {*DEEPEVAL_ANSWERS, "custom_id"}
        told = list(map(fold, self.told().values()))
        return names | {*told, *(path.partition(".")[0] for path in told)}

    def leaves_out(self, source: Source) -> bool:
        """A glob must end in the folder that was named: `b*` doesn't mean all in /home/bob."""
        if not self.leave_out:
            return False
        places = [path := source.path.absolute(), *path.parents]
        inside = places[: source.name.count("/") + 1]
        ends = [Path(name).as_posix().lstrip("/") for name in self.leave_out]
        return any(str(place).endswith(f"/{end}") for place in places for end in ends) or any(
            fnmatchcase(str(place), f"*/{end}") if "**" in end else place.match(end)
            for place in inside
            for end in ends
            if end not in ("", ".")
        )

    def is_text_blank(self, row: JsonObject) -> bool:
        """Whether the row has a column for the text, and nothing in it."""
        fields = matching([self.text_field] if self.text_field else self.usual["text"], row)
        return bool(fields) and not any(row[field] for field in fields)


def how_to_leave_out(paths: Iterable[Path]) -> str:
    flags = " ".join(f"--leave-out {shlex.quote(str(path))}" for path in paths)
    return f"To go on without, add: {flags}"


def fold(name: str) -> str:
    return name.strip().lower()


def matching(names: Iterable[str], fields: Iterable[str]) -> list[str]:
    """The fields that have one of `names`: by the order of the names, exact spellings first."""
    return [
        field
        for name in names
        for field in sorted(fields, key=name.__ne__)
        if fold(field) == fold(name)
    ]
