"""The rows of another tool's log as plain ones: one for each answer, with its fields on top."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, starmap
from typing import Any

from fr_hpc.records import chats, replies
from fr_hpc.records.layouts import Layout, is_marked
from fr_hpc.records.lists import as_json
from fr_hpc.records.names import Wanted, matching
from fr_hpc.records.paths import MISSING, follow, look_up, opened, without
from fr_hpc.records.replies import LoggedAnswer
from fr_hpc.records.rows import JsonObject, Note, NumberedRows, RowBatches, plain
from fr_hpc.records.sources import Source


class Log:
    """One file. `wanted` says how to read the rows that `rows` gives."""

    def __init__(self, layout: Layout, wanted: Wanted, source: Source, *, is_alone: bool) -> None:
        self.layout, self.told = layout, wanted.told()
        self.path = source.path
        self.id_prefix = f"{source.name}/" if layout.has_own_ids and not is_alone else ""
        self.labels = {
            role: f"{layout.name}: {role}"
            for role in layout.paths
            if role in wanted.usual and role not in self.told
        }
        usual = {**wanted.usual, **layout.columns}
        for role, label in self.labels.items():
            # A user's own `question` or `contexts` in such a row still counts.
            usual[role] = (label,) if role in ("id", "text") else (label, *usual[role])
        self.wanted = wanted._replace(usual=usual, layout=layout.name)
        self._seen: set[int] = set()

    def rows(self, batches: RowBatches, note: Note) -> NumberedRows:
        text_path = self.told.get("text") or next(iter(self.layout.paths.get("text", ())), "")
        kinds, steps = () if "text" in self.told else self.layout.answers, 0
        for number, logged in chain.from_iterable(starmap(zip, batches)):
            if kinds and not is_marked(logged, kinds):
                steps += 1
                continue
            for sample, row in _each_answer(logged, text_path, by_name="text" in self.told):
                if self._add_fields(row, sample):
                    yield number, row
        if steps:
            note(
                f"{self.path}: {steps:,} rows are steps on the way to an answer, such as searches, "
                "and are left out. With --text-field, every row is read."
            )

    def _add_fields(self, row: JsonObject, sample: str) -> bool:
        """False for an answer that the file has logged before."""
        layout, labels = self.layout, self.labels
        for field in layout.bulk:
            row.pop(field, None)
        if "text" in labels:
            answer = _answer(row, layout)
            if "*" in (path := layout.paths["text"][0]):
                row.pop(path, None)
            row |= answer.as_fields(labels["text"])
            if (within := _first(row, layout.once_in)) is not None:
                if (key := hash((str(within), sample, answer.text, answer.error))) in self._seen:
                    return False
                self._seen.add(key)
        elif "text" in layout.paths and follow(row, self.told["text"]) in (MISSING, None):
            answer = _answer(row, layout)  # a failed request lacks the field that the user named
            row |= answer.as_fields(self.told["text"]) if answer.error else {}
        if "question" in labels:
            asked = map(chats.question_in, _values(row, layout, "question"))
            found = next(filter(None, asked), {})
            row |= {labels.get(role, role): value for role, value in found.items()}
        for role in labels.keys() - {"text", "question"}:
            if (value := _first(row, layout.paths[role])) is not None:
                row[labels[role]] = value
        self._keep_id_apart(row, sample)
        return True

    def _keep_id_apart(self, row: JsonObject, sample: str) -> None:
        if sample:
            row.setdefault("sample", sample)
        if (field := self.labels.get("id", "")) in row:
            if (times := row.get(self.layout.repeat, 1)) not in (1, "1"):
                row[field] = f"{row[field]}_{self.layout.repeat}_{times}"
            if self.id_prefix:
                row[field] = f"{self.id_prefix}{row[field]}"
        else:
            field = self.told.get("id") or next(iter(matching(self.wanted.usual["id"], row)), "")
        if sample and "*" not in field and (value := follow(row, field)) is not MISSING:
            row[field] = f"{value}#{sample}"


def _each_answer(
    row: JsonObject, path: str, done: int = 0, *, by_name: bool
) -> Iterator[tuple[str, JsonObject]]:
    """A row for each item that a `*` in the path stands for, with the item's number or name."""
    steps = path.split(".")
    if "*" not in steps[done:]:
        yield "", row
        return
    star = steps.index("*", done)
    above = ".".join(steps[:star])
    if (items := opened(follow(row, above)) if above else row) is MISSING:
        yield "", row
        return
    if not (by_name and isinstance(items, dict)):
        items = dict(enumerate(items if isinstance(items, list) else [items], 1))
    # A copy of all the answers in each row would make the input grow with their square.
    rest = without(row, above) if above else {}
    if not items:
        yield "", rest | {path: ""}
    for name, item in items.items():
        with_item = rest | {".".join(steps[: star + 1]): item}
        for inner, one in _each_answer(with_item, path, star + 1, by_name=by_name):
            yield ".".join(filter(None, [str(name) * (len(items) > 1), inner])), one


def _first(row: JsonObject, paths: Sequence[str]) -> Any:
    values = (look_up(row, path) for path in paths)
    return next((value for value in values if value not in (MISSING, None, "")), None)


def _values(row: JsonObject, layout: Layout, role: str) -> list[Any]:
    values = [look_up(row, path) if path else row for path in layout.paths[role]]
    for position, value in enumerate(values):
        if layout.quotes_texts and isinstance(value, str) and value.startswith('"'):
            with suppress(ValueError):
                values[position] = plain(json.loads(value))
    return [value for value in values if value is not MISSING]


def _answer(row: JsonObject, layout: Layout) -> LoggedAnswer:
    values = _values(row, layout, "text")
    # A reply or a text is the answer. So are fields, as from a JSON mode, if there is no other.
    readers = [replies.answer_in] if layout.only_replies else [_said, _spelled]
    found = (answer for read in readers for answer in map(read, values) if answer)
    answer = next(found, LoggedAnswer(error="There is no answer in it."))
    failure = _first(row, layout.paths.get("error", ("error", "response.error")))
    if failure not in (None, "succeeded", 200, "200") and not answer.text:
        said = _first(failure, ["message"]) or failure
        return answer._replace(error=f"The request failed: {said}")
    return answer._replace(
        ending=answer.ending or replies.ending_in(values) or replies.ending_in(row)
    )


def _said(value: Any) -> LoggedAnswer | None:
    if isinstance(value, list) and all(isinstance(sentence, str | None) for sentence in value):
        return LoggedAnswer(" ".join(sentence.strip() for sentence in value if sentence))
    if answer := replies.answer_in(value):
        return answer
    is_text = isinstance(value, str) and value != "" and not isinstance(opened(value), dict)
    return LoggedAnswer(value) if is_text else None


def _spelled(value: Any) -> LoggedAnswer | None:
    if value in (None, {}):
        return None
    return LoggedAnswer(value if isinstance(value, str) else as_json(value))
