"""Which of a file's columns is the id, the text, the question and so on."""

import shlex

from fr_hpc.records.advice import offer
from fr_hpc.records.lifts import Lifting
from fr_hpc.records.names import NUMBERED, Wanted, fold, matching
from fr_hpc.records.paths import paths_in
from fr_hpc.records.rows import BadRow, JsonObject
from fr_hpc.settings import suggest


class Columns:
    """The choice for one file. Its first row settles the id and the text for all the others.

    So a row that lacks its `response` is an error, and its `answer` isn't checked instead.
    """

    def __init__(self, wanted: Wanted, first_row: JsonObject) -> None:
        known = Lifting(wanted, first_row)
        self.wanted, self.first_row, self._remarks = wanted, known.row, known.remarks
        self._usual, self.told, self._lifts = known.usual, known.told, known.lifts
        self.answered_in = known.answered_in  # the field whose chat or reply holds the answer
        self.is_adapted = bool(known.lifts or wanted.layout) or known.usual != wanted.usual
        self._by_shape: dict[tuple[str, ...], dict[str, str]] = {}
        if self.told.get("id") == NUMBERED:
            del self.told["id"], self._usual["id"]
        self.id, self.text = self._choose("id"), self._choose("text")
        for role, field in wanted.told().items():
            if role in ("question", "contexts") and field:
                self._choose(role)
        for role, chosen in (self.told | {"id": self.id, "text": self.text}).items():
            if chosen:
                self._usual[role] = (chosen,)

    def lift(self, row: JsonObject) -> JsonObject:
        """The row, with what lies deeper in it, such as a chat's last turn, as fields."""
        for lift in self._lifts:
            row |= lift(row)
        return row

    def of(self, fields: tuple[str, ...]) -> dict[str, str]:
        """Role to field, for a row with these fields."""
        if (found := self._by_shape.get(fields)) is None:
            found = {}
            for role, names in self._usual.items():
                matches = matching(names, [f for f in fields if f not in found.values()])
                if role not in self.told:
                    matches = [field for field in matches if field not in self.told.values()]
                if role == "id" and self.text in matches:
                    continue
                if matches and (role != "text" or self.text or _is_clear(role, matches)):
                    found[role] = matches[0]
            if len(self._by_shape) < 10_000:
                self._by_shape[fields] = found
        return found

    def needs_renaming(self, fields: tuple[str, ...]) -> bool:
        """Whether a row with any of these fields may have a role under another name."""
        chosen = {**self.told, "id": self.id, "text": self.text or "text"}.items()
        found = ((role, field) for field in fields for role in self.of((field,)))
        return any(role != field for role, field in (*chosen, *found))

    def describe(self) -> str:
        found = self.of(tuple(self.first_row))
        layout = self.wanted.layout
        parts = [f"read as {layout}"] * bool(layout) + ["no ids, so numbered"] * (self.id is None)
        for role, field in found.items():
            if "turns" not in role and field != f"{layout}: {role}":
                parts.append(f"{role} from {field!r}")
        remarks = list(self._remarks)
        others = matching(self.wanted.usual["text"], self.first_row.keys() - found.values())
        if others and "text" not in self.told and not layout:
            remarks.append(f"To take {others[0]!r} as the text, use --text-field")
        return ". ".join([", ".join(parts), *remarks])

    def _choose(self, role: str) -> str | None:
        told, row, flag = self.told.get(role), self.first_row, self.wanted.flag(role)
        matches = matching([told] if told else self._usual.get(role, ()), row)
        if told and not matches:
            advice = suggest(told, [path for path, _ in paths_in(row)] if "." in told else row)
            advice += f" {offer(row, role, flag)}"
            raise BadRow(f"there is no field {told!r} ({flag}). {advice}")
        if not matches or told in matches or _is_clear(role, matches):
            return matches[0] if matches else None
        if role == "text" and not self.wanted.need_text:
            return None
        raise BadRow(
            f"the {role} could be {' or '.join(map(repr, matches))}. "
            f"Choose one, as in {flag} {shlex.quote(matches[0])}."
        )


def _is_clear(role: str, matches: list[str]) -> bool:
    """One candidate, or one that has the role's own name."""
    own = [field for field in matches if fold(field) == role]
    return len(matches) == 1 or len(own) == 1 or role in own
