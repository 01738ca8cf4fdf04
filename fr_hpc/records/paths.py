"""Dotted paths into a row, such as `choices.0.text`."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from fr_hpc.records.names import fold
from fr_hpc.records.rows import JsonObject, plain

MISSING: Any = object()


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
        dot = -1
        while (dot := path.find(".", dot + 1)) >= 0:  # a key may have dots of its own
            if (
                path[:dot] in value
                and (found := follow(value[path[:dot]], path[dot + 1 :])) is not MISSING
            ):
                return found
        return MISSING
    if not isinstance(value, list):
        return MISSING
    step, _, rest = path.partition(".")
    if path == "*":
        return value
    if not re.fullmatch(r"-?[0-9]+", step):
        found = [follow(item, path.removeprefix("*.")) for item in value]
        return MISSING if MISSING in found else found
    if not -len(value) <= int(step) < len(value):
        return MISSING
    return follow(value[int(step)], rest) if rest else value[int(step)]


def look_up(row: JsonObject, path: str) -> Any:
    """As `follow`, with the column's name in any letter case."""
    if (value := follow(row, path)) is not MISSING:
        return value
    column, _, rest = path.partition(".")
    value = next((row[name] for name in row if fold(name) == fold(column)), MISSING)
    return follow(value, rest) if rest else value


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
