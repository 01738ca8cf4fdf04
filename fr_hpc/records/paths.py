"""Dotted paths into a row, such as `choices.0.text`, and those worth offering to the user."""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from fr_hpc.records.names import CHATS
from fr_hpc.records.rows import JsonObject, plain

MISSING: Any = object()
_OFFERED = 5
# Lists that hold the answer itself, which would ground every claim, or only ids.
_NOT_PASSAGES = (
    *(*CHATS, "earlier_turns", "choices", "content", "output", "parts"),
    *("claims", "atoms", "sources"),
)


def opened(value: Any) -> Any:
    """What a text spells in JSON, since that is how a table's cell holds a list or an object."""
    if isinstance(value, str) and re.match(r"\s*[\[{]", value):
        with suppress(ValueError, RecursionError):
            return plain(json.loads(value))
    return value


def follow(value: Any, path: str) -> Any:
    """The value at `path`, or MISSING. In a list, -1 is the last item and a name is each item's."""
    value = opened(value)
    if isinstance(value, dict):
        if path in value:
            return value[path]
        key = next((key for key in value if path.startswith(f"{key}.")), None)
        return MISSING if key is None else follow(value[key], path[len(key) + 1 :])
    if not isinstance(value, list):
        return MISSING
    step, _, rest = path.partition(".")
    if not re.fullmatch(r"-?[0-9]+", step):
        found = [follow(item, path) for item in value]
        return MISSING if MISSING in found else found
    if not -len(value) <= int(step) < len(value):
        return MISSING
    return follow(value[int(step)], rest) if rest else value[int(step)]


def without(row: JsonObject, path: str) -> JsonObject:
    """A copy that lacks the value at `path`. A list on the way to it goes whole."""
    rest = {}
    for key, value in row.items():
        if not f"{path}.".startswith(f"{key}."):
            rest[key] = value
        elif key != path and isinstance(inner := opened(value), dict):
            rest[key] = without(inner, path[len(key) + 1 :])
    return rest


def paths_in(value: Any, above: str = "") -> Iterator[tuple[str, Any]]:
    """Each path with its value. Of a long list, the first items stand for all."""
    value = opened(value)
    items = enumerate(value[:3]) if isinstance(value, list) else ()
    for key, item in value.items() if isinstance(value, dict) else items:
        yield f"{above}{key}", opened(item)
        yield from paths_in(item, f"{above}{key}.")


def _may_be_passages(path: str, value: Any) -> bool:
    is_list = isinstance(value, list) and isinstance(value[0], str | dict)
    return is_list and path.rpartition(".")[2] not in _NOT_PASSAGES


def offer(row: JsonObject, role: str) -> str:
    """Advice that names the fields that could serve as `role`, and a flag that works."""
    fits = _may_be_passages if role == "contexts" else lambda _, value: isinstance(value, str)
    sizes = {path: len(str(value)) for path, value in paths_in(row) if value and fits(path, value)}
    best = sorted(sizes, key=lambda path: -sizes[path])[:_OFFERED]
    if not best or role == "id":
        return f"Name the right one with --{role}-field."
    names = ", ".join(map(repr, best))
    return f"The {role} could be in {names}. Name it, as in --{role}-field {shlex.quote(best[0])}."
